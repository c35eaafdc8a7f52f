/* SPDX-License-Identifier: BSD-3-Clause */
/* The rules of --flow and --flows: read at spw_init(), and added whenever their port opens. */
#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include <spinwire/runtime.h>

#include "base/log.h"
#include "port.h"
#include "rule/internal.h"
#include "rules.h"
#include "steer.h"

enum { COUNTS_AT_NOTICE = 20 };

struct given_rule {
    struct given_rule *next;
    const char *source; /* the file, or with line 0 the argument of --flow */
    unsigned line, column;
    uint64_t id;
    char text[];
};

static struct given_rules {
    struct given_rule *first, *last;
    unsigned count;
    atomic_bool in_force;
} given[SPW_MAX_PORTS];

static const char *name_place(char place[ERROR_MAX], const char *source, unsigned line,
                              size_t column)
{
    if (line)
        snprintf(place, ERROR_MAX, "%s:%u:%zu", source, line, column);
    else
        snprintf(place, ERROR_MAX, "--flow '%.200s', column %zu", source, column);
    return place;
}

/* Puts the place in front of the message. */
static int locate(int err, const char *source, unsigned line, size_t column)
{
    char place[ERROR_MAX];

    return fail(-err, "%s: %s", name_place(place, source, line, column), spw_error());
}

static int find_port(const char *word, size_t length)
{
    char name[64];

    snprintf(name, sizeof(name), "%.*s", (int)min_u64(length, sizeof(name)), word);
    int id = spw_port_find(name);
    for (unsigned i = 0; id < 0 && i < spw_port_count(); i++)
        if (!strcasecmp(port_get(i)->name, name) || !strcasecmp(port_get(i)->device, name))
            id = (int)i;
    for (char *at = name; *at; at++)
        *at = (char)(isprint((unsigned char)*at) ? *at : '?');
    if (id < 0)
        return fail(ENODEV,
                    "expected a port, found '%s'; start the rule with the name of a port, or its "
                    "number, below %u",
                    name, spw_port_count());
    return id;
}

static int keep(struct given_rules *rules, const struct given_rule *place,
                const struct spw_flow_rule *parsed)
{
    char text[SPW_FLOW_TEXT_SIZE];

    if (rules->count == SPW_FLOW_MAX_RULES)
        return fail(E2BIG, "a port takes at most %d rules; use fewer", SPW_FLOW_MAX_RULES);
    flow_format(parsed, text);
    struct given_rule *rule = malloc(sizeof(*rule) + strlen(text) + 1);
    if (!rule)
        return fail_no_memory();
    *rule = *place;
    memcpy(rule->text, text, strlen(text) + 1);
    *(rules->last ? &rules->last->next : &rules->first) = rule;
    rules->last = rule;
    rules->count++;
    return 0;
}

static int take_rule(const char *source, unsigned number, const char *line)
{
    const char *at = flow_skip_blanks(line), *rest = flow_skip_blanks(at + flow_word_length(at));
    const struct given_rule place = {
        .source = source, .line = number, .column = (unsigned)(rest - line + 1)};
    struct flow_spec spec;

    if (number && !*at)
        return 0;
    int id = find_port(at, flow_word_length(at));
    int err = id < 0 ? id : flow_parse(rest, &spec, &at);
    if (!err) {
        at = flow_skip_blanks(line);
        err = keep(&given[id], &place, &spec.rule);
    }
    return err ? locate(err, source, number, (size_t)(at - line + 1)) : 0;
}

static unsigned count_given(void)
{
    unsigned count = 0;

    for (size_t id = 0; id < SPW_MAX_PORTS; id++)
        count += given[id].count;
    return count;
}

int flows_load(const char *argument, bool is_file)
{
    const unsigned before = count_given();
    const int err =
        is_file ? flow_read_lines(argument, take_rule) : take_rule(argument, 0, argument);

    if (!err && count_given() == before)
        log_warning("%s has no rules; check that it is the file that you meant", argument);
    return err;
}

void flows_unload(void)
{
    for (size_t id = 0; id < SPW_MAX_PORTS; id++) {
        for (struct given_rule *rule = given[id].first, *next; rule; rule = next) {
            next = rule->next;
            free(rule);
        }
    }
    memset(given, 0, sizeof(given));
}

bool flows_are_missing(const struct port *port)
{
    return given[port->id].count && !given[port->id].in_force;
}

void flows_warn_of_closed_ports(void)
{
    for (unsigned id = 0; id < spw_port_count(); id++)
        if (flows_are_missing(port_get(id)) && !spw_stopping())
            log_warning("port %u has flow rules, but the app has not opened it with queues; check "
                        "their port number, and the app's options",
                        id);
}

/* Such a rule is not refused, since it takes over when the other is removed. */
static void warn_of_first_hidden_rule(struct port *port)
{
    for (const struct given_rule *rule = given[port->id].first; rule && !spw_stopping();
         rule = rule->next) {
        const char *hider = flows_hidden_by(port, rule->id);
        char place[ERROR_MAX];

        if (hider) {
            log_warning("%s: no frame reaches this rule, because '%.200s' takes them first; put it "
                        "before that rule, with no higher a priority, or leave it out",
                        name_place(place, rule->source, rule->line, rule->column), hider);
            return;
        }
    }
}

static int add_given(struct port *port)
{
    for (struct given_rule *rule = given[port->id].first; rule; rule = rule->next) {
        struct flow_spec spec;
        const char *at;
        int err = flow_parse(rule->text, &spec, &at);

        if (!err)
            err = spw_stopping() ? -ECANCELED : flows_add(port, &spec, &rule->id);
        if (err == -ECANCELED && spw_stopping()) {
            log_notice("port %u takes no traffic, as the stop came before all its rules were in",
                       port->id);
            return 0;
        }
        if (err)
            return locate(err, rule->source, rule->line, rule->column);
    }
    warn_of_first_hidden_rule(port);
    given[port->id].in_force = true;
    return 0;
}

int flows_open(struct port *port)
{
    const int err = steerer_open(port);

    return err ? err : add_given(port);
}

/* An app that knows nothing of these rules would never show what they have counted. */
static void log_counts(struct port *port)
{
    unsigned shown = 0;

    /* A port that stopped during a recovery has the counts that were last read. */
    if (!given[port->id].count ||
        (port->condition == DEVICE_WELL ? port->driver->flows->refresh(port, NULL) : port->failed))
        return;
    for (const struct given_rule *rule = given[port->id].first; rule; rule = rule->next) {
        struct flow_copy copy;
        char line[ERROR_MAX];

        if (!flows_copy(port, rule->id, &copy) || copy.id != rule->id || !copy.count.packets)
            continue;
        snprintf(line, sizeof(line), "port %u: %" PRIu64 " packets, %" PRIu64 " bytes: %s",
                 port->id, copy.count.packets, copy.count.bytes, rule->text);
        if (shown < COUNTS_AT_NOTICE)
            log_notice("%s", line);
        else
            log_info("%s", line);
        if (shown++ == COUNTS_AT_NOTICE)
            log_notice("port %u has more rules that matched; --log-level info shows them",
                       port->id);
    }
}

void flows_close(struct port *port)
{
    if (given[port->id].in_force)
        log_counts(port);
    given[port->id].in_force = false;
    flows_remove_all(port);
}
