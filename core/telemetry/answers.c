/* SPDX-License-Identifier: BSD-3-Clause */
/* The requests that there are. */
#include "base/error.h"
#include "base/util.h"
#include "internal.h"
#include "port/port.h"

static const struct {
    const char *name;
    answer_fn *fn;
    int least, most; /* words after the name */
} answers[] = {
    {"stats", answer_stats, 0, 1}, /* ["brief"]: without flow rules */
    {"health", answer_health, 0, 0},
    {"capture", answer_capture, 4, 5},                   /* see protocol.h */
    {"flow-add", answer_flow_add, 2, 2},                 /* PORT RULE */
    {"flow-del", answer_flow_del, 2, 2},                 /* PORT ID */
    {"flow-list", answer_flow_list, 0, 1},               /* [PORT] */
    {"port", answer_port, 0, 1},                         /* [PORT] */
    {"port-set", answer_port_set, 3, MAX_REQUEST_WORDS}, /* PORT KEY VALUE... */
    {"attach", answer_attach, 1, 1},                     /* DEVARGS */
    {"detach", answer_detach, 1, 1},                     /* PORT */
    {"commands", answer_commands, 0, 0},
    {"call", answer_call, 1, MAX_REQUEST_WORDS}, /* NAME ARGUMENT... */
};

int answer(struct client *client, struct request *request)
{
    const int count = request->count - 1;

    for (size_t i = 0; i < ARRAY_SIZE(answers); i++)
        if (!strcmp(request->words[0], answers[i].name) && count >= answers[i].least &&
            count <= answers[i].most)
            return answers[i].fn(client, count, request->words + 1);
    return fail(EINVAL,
                "the app knows no request '%.64s' of %d words; use the spinwire command of its own "
                "version, " SPW_VERSION,
                request->words[0], count);
}

int answer_attach(struct client *client, int count, char **words)
{
    const int id = port_attach(words[0], ASKER_CLIENT);

    (void)count;
    return id < 0 ? id : client_send_json(client, json_pack("{si}", "id", id));
}

int answer_detach(struct client *client, int count, char **words)
{
    const int err = port_detach_named(words[0], ASKER_CLIENT);

    (void)count;
    return err ? err : client_send_json(client, json_object());
}

int answer_by_port(struct client *client, const char *name,
                   int (*describe)(unsigned port, json_t *list))
{
    const int only = name ? spw_port_find(name) : 0;

    if (only < 0)
        return only;
    json_t *list = json_array();
    int err = 0;
    for (unsigned port = 0; !err && port < spw_port_count(); port++)
        if (name ? port == (unsigned)only : !port_get(port)->is_detached)
            err = describe(port, list);
    if (!err)
        return client_send_json(client, list);
    json_decref(list);
    return err;
}
