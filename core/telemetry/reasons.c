/* SPDX-License-Identifier: BSD-3-Clause */
/* Which drops a capture is of, and which of those have no packet to see. */
#include "internal.h"
#include "port/port.h"

enum { MAX_LIST_LEN = 3500 }; /* the command shows 4 KiB of an error */

const char *reasons_choose(struct capture *capture, char *names)
{
    for (const char *name = names ? strsep(&names, ",") : "all"; name; name = strsep(&names, ",")) {
        const int reason = drop_reason_find(name);

        if (!strcmp(name, "all")) /* with those that the app has yet to add */
            memset(capture->reasons, true, sizeof(capture->reasons));
        else if (reason < 0)
            return name;
        else
            capture->reasons[reason] = true;
    }
    return NULL;
}

int reasons_refuse(struct client *client, const char *unknown)
{
    char text[MAX_LIST_LEN + 256];
    int len = sprintf(text, "the app has no drop reason '%.64s'; give all, or any of", unknown);

    FOR_EACH_DROP_REASON (reason) {
        if (len > MAX_LIST_LEN) {
            len += sprintf(text + len, ", and the others in \"spinwire stats --json\"");
            break;
        }
        len += sprintf(text + len, "%s %s", reason ? "," : "", spw_drop_name(reason));
    }
    return client_send(client, FRAME_ERROR, text, (size_t)len);
}

/* As a mask of the library's reasons. */
static uint32_t unseen_on(struct port *port)
{
    pthread_mutex_lock(&port->view);
    const uint32_t unseen = port->driver->unseen_drops;
    pthread_mutex_unlock(&port->view);
    return unseen;
}

static bool covers(const struct capture *capture, const struct port *port)
{
    return capture->port ? capture->port == port : !port->is_detached && port->state != PORT_CLOSED;
}

static void explain(const struct port *port, uint32_t reasons)
{
    char list[SPW_MAX_DROP_REASONS * (MAX_REASON_LEN + 2)] = "";
    int len = 0;

    for (unsigned reason = 0; spw_drop_name(reason); reason++)
        if (reasons >> reason & 1)
            len += sprintf(list + len, "%s%s", len ? ", " : "", spw_drop_name(reason));
    error_set("on port %u, the %s only counts %s, so there is no packet to see; \"spinwire stats\" "
              "has the count",
              port->id, port->driver->pci ? "card" : "device", list);
}

static uint32_t wanted_of_library(const struct capture *capture)
{
    uint32_t wanted = 0;

    for (unsigned reason = 0; spw_drop_name(reason); reason++)
        wanted |= (uint32_t)capture->reasons[reason] << reason;
    return wanted;
}

int reasons_check_seen(const struct capture *capture)
{
    const uint32_t wanted = wanted_of_library(capture);
    const struct port *first = NULL;

    if (memchr(capture->reasons + SPW_MAX_DROP_REASONS, true, SPW_MAX_APP_DROP_REASONS))
        return 0;
    for (unsigned id = 0; id < spw_port_count(); id++) {
        struct port *port = port_get(id);

        if (!covers(capture, port))
            continue;
        if (wanted & ~unseen_on(port))
            return 0;
        first = first ? first : port;
    }
    if (first)
        explain(first, wanted);
    return first ? -ENOTSUP : 0;
}

/* Of "all", only those that have occurred are worth a word. */
static uint32_t worth_telling(const struct capture *capture, struct port *port)
{
    struct spw_port_stats stats;
    uint32_t occurred = 0;

    if (memchr(capture->reasons, false, sizeof(capture->reasons)))
        return wanted_of_library(capture);
    pthread_mutex_lock(&port->view);
    port_read_stats(port, &stats);
    pthread_mutex_unlock(&port->view);
    for (unsigned reason = 0; reason < SPW_MAX_DROP_REASONS; reason++)
        occurred |= (uint32_t)(stats.drops[reason] > 0) << reason;
    return occurred;
}

json_t *reasons_describe_unseen(const struct capture *capture)
{
    json_t *sentences = json_array();

    for (unsigned id = 0; id < spw_port_count(); id++) {
        struct port *port = port_get(id);
        const uint32_t unseen =
            covers(capture, port) ? unseen_on(port) & worth_telling(capture, port) : 0;

        if (!unseen)
            continue;
        explain(port, unseen);
        json_array_append_new(sentences, json_string(spw_error()));
    }
    return sentences;
}
