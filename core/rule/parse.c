/* SPDX-License-Identifier: BSD-3-Clause */
/* From text to a rule: [priority N] [egress] [dont-trap] [TYPE] MATCH... => ACTION[, ACTION...] */
#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "internal.h"

enum { WORD_SIZE = 128, MAX_PLACES = SPW_FLOW_MAX_MATCHES + 2 * SPW_FLOW_MAX_SETTINGS + 16 };

struct parser {
    struct spw_flow_rule *rule;
    const char *at; /* the token */
    size_t length;  /* 0 at the end */
    char word[WORD_SIZE];
    int last_change; /* the rank of the latest action that changes the frame */
    /* Where each part of the rule was written, to point at the one that a later check refuses. */
    struct place {
        const void *part;
        const char *at;
    } places[MAX_PLACES];
    size_t place_count;
};

/* No-break spaces come with text pasted from a page, and byte-order marks with joined files. */
static size_t blank_length(const char *text)
{
    if (*text && strchr(" \t\r\n\f\v", *text))
        return 1;
    return !strncmp(text, "\xc2\xa0", 2) ? 2 : !strncmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
}

const char *flow_skip_blanks(const char *text)
{
    for (size_t length; (length = blank_length(text));)
        text += length;
    return text;
}

size_t flow_word_length(const char *text)
{
    size_t length = 0;

    while (!strchr("=,#", text[length]) && !blank_length(text + length))
        length++;
    return length;
}

static void advance(struct parser *parser)
{
    const char *at = flow_skip_blanks(parser->at + parser->length);

    while (*at == '#' && strchr(at, '\n'))
        at = flow_skip_blanks(strchr(at, '\n'));
    parser->at = at;
    if (*at == '=' || *at == ',')
        parser->length = strncmp(at, "=>", 2) ? 1 : 2;
    else
        parser->length = flow_word_length(at);
    /* No good word is so long, and none is empty. */
    size_t kept = parser->length < WORD_SIZE ? parser->length : 0;
    memcpy(parser->word, at, kept);
    parser->word[kept] = '\0';
}

static bool is(const struct parser *parser, const char *word)
{
    return !strcasecmp(parser->word, word);
}

static bool take(struct parser *parser, const char *word)
{
    bool found = is(parser, word);

    if (found)
        advance(parser);
    return found;
}

static int expected(const struct parser *parser, const char *what, const char *remedy)
{
    char found[48] = "";

    if (!parser->length)
        return fail(EINVAL, "expected %s, but the rule ends; %s", what, remedy);
    for (size_t i = 0; i < parser->length && i < sizeof(found) - 1; i++)
        found[i] = (char)(isprint((unsigned char)parser->at[i]) ? parser->at[i] : '?');
    return fail(EINVAL, "expected %s, found '%s'; %s", what, found, remedy);
}

static const char *place_of(const struct parser *parser, const void *part)
{
    for (size_t i = 0; i < parser->place_count; i++)
        if (parser->places[i].part == part)
            return parser->places[i].at;
    return NULL;
}

/* Steps past the word that starts a part of the rule, which may come only once. */
static int begin(struct parser *parser, const void *part)
{
    if (place_of(parser, part))
        return fail(EINVAL, "'%s' repeats or contradicts an earlier word; leave one of them out",
                    parser->word);
    parser->places[parser->place_count++] = (struct place){part, parser->at};
    advance(parser);
    return 0;
}

static int take_number(struct parser *parser, const char *what, uint32_t min, uint32_t max,
                       uint32_t *number)
{
    char remedy[48];

    if (flow_parse_number(parser->word, max, number) && *number >= min) {
        advance(parser);
        return 0;
    }
    snprintf(remedy, sizeof(remedy), "give %u to %u", min, max);
    return expected(parser, what, remedy);
}

static int expected_value(const struct parser *parser, const struct flow_field *field, bool mask)
{
    static const char *const examples[] = {
        [AS_MAC] = "02:00:00:00:00:01", [AS_IPV4] = "192.0.2.1", [AS_IPV6] = "2001:db8::1"};
    char what[48], remedy[128] = "give ";

    snprintf(what, sizeof(what), "a %s for %s", mask ? "mask" : "value", field->name);
    if (mask && flow_longest_prefix(field))
        append_text(remedy, sizeof(remedy), "a prefix length up to %u, or ", field->bits);
    if (is_address(field))
        append_text(remedy, sizeof(remedy), "an address such as %s", examples[field->notation]);
    else if (mask)
        append_text(remedy, sizeof(remedy), "the mask in hex, up to %#x",
                    flow_prefix(field, field->bits).number);
    else
        append_text(remedy, sizeof(remedy), "0 to %u, with no leading zero, or in hex after 0x",
                    flow_prefix(field, field->bits).number);
    return expected(parser, what, remedy);
}

static int take_value(struct parser *parser, struct spw_flow_item *item)
{
    const struct flow_field *field = &flow_fields[item->field];
    char *slash = strchr(parser->word, '/');

    if (slash)
        *slash = '\0';
    if (!flow_parse_value(field, parser->word, &item->value))
        return expected_value(parser, field, false);
    item->masked = slash;
    if (slash && !flow_parse_mask(field, slash + 1, &item->mask)) {
        parser->at += slash + 1 - parser->word;
        parser->length = strlen(slash + 1);
        return expected_value(parser, field, true);
    }
    /* A mask of no bits is a good prefix, but to a router 0.0.0.0 means a single host. */
    if (slash && is_address(field) && strpbrk(slash + 1, ".:-") && is_zero(&item->mask) &&
        !is_zero(&item->value))
        return flow_fail_wildcard(item);
    advance(parser);
    return 0;
}

/* Names the fields of the header that the word seems to mean, or else the headers. */
static int expected_field(const struct parser *parser, const char *what, const char *name)
{
    size_t header = strcspn(name, ".");
    char remedy[160] = "";

    for (size_t i = 1; i < FLOW_FIELDS; i++)
        if (!strncasecmp(flow_fields[i].name, name, header) && flow_fields[i].name[header] == '.')
            append_text(remedy, sizeof(remedy), "%s%s", *remedy ? ", " : "use one of ",
                        flow_fields[i].name);
    return expected(parser, what,
                    *remedy
                        ? remedy
                        : "write FIELD=VALUE, as in udp.dst=53, with a field of eth, vlan, vlan2, "
                          "ip, ipv4, ipv6, tcp, udp, icmp, vxlan, geneve, gtp, gre, mpls or esp");
}

static int take_item(struct parser *parser, const char *what, struct spw_flow_item *list,
                     size_t room)
{
    bool inner = !strncasecmp(parser->word, "inner.", strlen("inner."));
    const char *name = parser->word + (inner ? strlen("inner.") : 0);
    enum spw_flow_field field = FLOW_FIELDS - 1;
    struct spw_flow_item *item = list;

    while (field && strcasecmp(flow_fields[field].name, name) != 0)
        field--;
    if (!field)
        return expected_field(parser, what, name);
    while (item < list + room && item->field)
        item++;
    if (item == list + room)
        return fail(E2BIG, "there is room for only %zu fields here; use fewer", room);
    item->field = field;
    item->inner = inner;
    begin(parser, item);
    if (!take(parser, "="))
        return expected(parser, "'='", "write FIELD=VALUE, as in udp.dst=53");
    return take_value(parser, item);
}

static int take_flag(struct parser *parser, bool *flag)
{
    *flag = true;
    return begin(parser, flag);
}

static int take_condition(struct parser *parser)
{
    struct spw_flow_rule *rule = parser->rule;
    uint32_t priority = 0;

    if (is(parser, "priority")) {
        int err = begin(parser, &rule->priority);

        if (!err)
            err = take_number(parser, "a priority", 0, UINT16_MAX, &priority);
        rule->priority = (uint16_t)priority;
        return err;
    }
    if (is(parser, "egress"))
        return take_flag(parser, &rule->egress);
    if (is(parser, "dont-trap"))
        return take_flag(parser, &rule->dont_trap);
    for (enum spw_flow_type type = SPW_FLOW_MULTICAST_DEFAULT; type <= SPW_FLOW_SNIFFER; type++) {
        if (is(parser, flow_type_names[type])) {
            rule->type = type;
            return begin(parser, &rule->type);
        }
    }
    return take_item(parser, "a match or '=>'", rule->match, ARRAY_SIZE(rule->match));
}

static int take_queues(struct parser *parser)
{
    struct spw_flow_rule *rule = parser->rule;
    char *dash = strchr(parser->word, '-');

    if (dash)
        *dash = '\0';
    if (!dash || !flow_parse_number(parser->word, UINT32_MAX, &rule->queue) ||
        !flow_parse_number(dash + 1, UINT32_MAX, &rule->last_queue))
        return expected(parser, "a range of queues", "write it as in rss 0-3");
    advance(parser);
    return is(parser, "inner") ? take_flag(parser, &rule->rss_inner) : 0;
}

static int take_fate(struct parser *parser, enum spw_flow_fate fate)
{
    struct spw_flow_rule *rule = parser->rule;
    int err = begin(parser, &rule->fate);

    rule->fate = fate;
    if (!err && fate == SPW_FLOW_QUEUE)
        return take_number(parser, "a queue", 0, UINT32_MAX, &rule->queue);
    return !err && fate == SPW_FLOW_RSS ? take_queues(parser) : err;
}

static int take_settings(struct parser *parser, struct spw_flow_item *list)
{
    int err;

    advance(parser);
    do
        err = take_item(parser, "a field or ','", list, SPW_FLOW_MAX_SETTINGS);
    while (!err && parser->length && !is(parser, ","));
    return err;
}

static int take_push(struct parser *parser)
{
    uint32_t id = 0, pcp = 0;
    int err = take_flag(parser, &parser->rule->vlan_push);

    if (!err)
        err = take_number(parser, "a VLAN id", 0, 4095, &id);
    if (!err && take(parser, "pcp"))
        err = take_number(parser, "a VLAN priority", 0, 7, &pcp);
    parser->rule->push_id = (uint16_t)id;
    parser->rule->push_pcp = (uint8_t)pcp;
    return err;
}

enum change { DECAP, POP, SET, DEC_TTL, PUSH, ENCAP, CHANGES };

/* The order is fixed, so text that suggests another would mislead. SET and DEC_TTL are one step. */
static int take_change(struct parser *parser, int change)
{
    struct spw_flow_rule *rule = parser->rule;

    if (change < parser->last_change)
        return fail(EINVAL,
                    "'%s' comes too late; write changes in the order that they are made: "
                    "vxlan-decap, vlan-pop, set and dec-ttl, vlan-push, vxlan-encap",
                    parser->word);
    parser->last_change = change == DEC_TTL ? SET : change;
    if (change == DEC_TTL)
        return take_flag(parser, &rule->dec_ttl);
    if (change == SET || change == ENCAP)
        return take_settings(parser, change == SET ? rule->set : rule->vxlan_encap);
    if (change == PUSH)
        return take_push(parser);
    return take_flag(parser, change == POP ? &rule->vlan_pop : &rule->vxlan_decap);
}

static int take_action(struct parser *parser)
{
    static const char *const fates[] = {"pass", "queue", "rss", "drop"};
    static const char *const changes[CHANGES] = {"vxlan-decap", "vlan-pop",  "set",
                                                 "dec-ttl",     "vlan-push", "vxlan-encap"};
    struct spw_flow_rule *rule = parser->rule;

    for (enum spw_flow_fate fate = SPW_FLOW_PASS; fate <= SPW_FLOW_DROP; fate++)
        if (is(parser, fates[fate]))
            return take_fate(parser, fate);
    for (int change = 0; change < CHANGES; change++)
        if (is(parser, changes[change]))
            return take_change(parser, change);
    if (is(parser, "count"))
        return take_flag(parser, &rule->count);
    if (!is(parser, "mark"))
        return expected(parser, "an action",
                        "use queue, rss, drop, pass, mark, count, set, dec-ttl, vlan-push, "
                        "vlan-pop, vxlan-encap or vxlan-decap");
    int err = begin(parser, &rule->mark);
    return err ? err : take_number(parser, "a mark", 1, SPW_FLOW_MAX_MARK, &rule->mark);
}

static int take_rule(struct parser *parser)
{
    int err = 0;

    advance(parser);
    while (!err && !take(parser, "=>"))
        err = take_condition(parser);
    if (err)
        return err;
    do
        err = take_action(parser);
    while (!err && take(parser, ","));
    if (!err && parser->length)
        return expected(parser, "',' or the end of the rule", "put commas between actions");
    return err;
}

int flow_parse(const char *text, struct flow_spec *spec, const char **at)
{
    struct parser parser = {.rule = &spec->rule, .at = text};
    const void *culprit = NULL;

    memset(&spec->rule, 0, sizeof(spec->rule));
    spec->rule.size = sizeof(spec->rule);
    *at = text;
    if (strnlen(text, SPW_FLOW_TEXT_SIZE) == SPW_FLOW_TEXT_SIZE)
        return fail(E2BIG, "the rule is longer than %d bytes; write one rule a line",
                    SPW_FLOW_TEXT_SIZE - 1);
    int err = take_rule(&parser);
    *at = parser.at;
    if (!err && (err = flow_check(spec, &culprit)))
        *at = place_of(&parser, culprit) ? place_of(&parser, culprit) : flow_skip_blanks(text);
    for (size_t i = 0; !err && i < SPW_FLOW_MAX_MATCHES && spec->rule.match[i].field; i++)
        spec->rule.match[i].value = flow_item_value(&spec->rule.match[i]);
    return err;
}

int spw_flow_parse(const char *text, struct spw_flow_rule *rule)
{
    struct flow_spec spec;
    const char *at;

    if (!text || !rule)
        return fail(EINVAL, "spw_flow_parse() was given NULL; pass a text and a rule");
    int err = flow_parse(text, &spec, &at);
    if (err)
        return fail(-err, "column %td: %s", at - text + 1, spw_error());
    if (rule->size <= offsetof(struct spw_flow_rule, dec_ttl) &&
        (spec.rule.dec_ttl || spec.rule.rss_inner))
        return fail(E2BIG, "this program's struct spw_flow_rule has no room for %s; rebuild it",
                    spec.rule.dec_ttl ? "dec-ttl" : "rss inner");
    return sized_out(rule, &spec.rule, sizeof(spec.rule), "spw_flow_rule");
}
