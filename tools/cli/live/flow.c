/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire flow */
#include "live.h"

static const char usage[] =
    "Usage: spinwire flow add PORT RULE\n"
    "       spinwire flow del PORT ID\n"
    "       spinwire flow list [PORT] [--json]\n"
    "Changes a running app's flow rules. \"add\" prints the new rule's id. Quote the\n"
    "rule, as in: spinwire flow add 0 'udp.dst=53 => count, drop'\n\n"
    "  --json              print JSON\n";

/* The port may be in one argument with the rule, as it is for --flow. */
static int add(char **arguments, bool json)
{
    char *space = arguments[1] ? NULL : strchr(arguments[0], ' ');

    if (!arguments[1] && !space)
        die("no rule was given; write one after the port, in quotes");
    if (space)
        *space = '\0';
    char *rule = join_words(space ? (char *[]){space + 1, NULL} : arguments + 1);
    json_t *added = app_ask(WORDS("flow-add", arguments[0], rule));
    free(rule);
    if (!added)
        die("%s", app_error);
    if (json)
        return print_json(added);
    printf("%lld\n", count_in(added, "id"));
    json_decref(added);
    return finish_output();
}

static int list(const char *port, bool json)
{
    json_t *rules = app_must_answer(WORDS("flow-list", port)), *rule;
    size_t i;

    if (json)
        return print_json(rules);
    printf("PORT %6s %12s %15s  RULE\n", "ID", "PACKETS", "BYTES");
    json_array_foreach (rules, i, rule) {
        printf("%4lld %6lld ", count_in(rule, "port"), count_in(rule, "id"));
        if (json_object_get(rule, "packets"))
            printf("%12lld %15lld  ", count_in(rule, "packets"), count_in(rule, "bytes"));
        else
            printf("%12s %15s  ", "-", "-");
        print_text(stdout, text_in(rule, "rule"));
        putchar('\n');
    }
    json_decref(rules);
    return finish_output();
}

int flow_main(int argc, char **argv)
{
    static const struct option options[] = {{"json", 0, NULL, 'j'}, {0}};
    bool json = false;

    while (next_live_option(argc, argv, "", options, usage) != -1)
        json = true;
    const char *verb = optind < argc ? argv[optind++] : "";
    char **arguments = argv + optind;

    if (!strcmp(verb, "list")) {
        allow_arguments(argc, argv, 1);
        return list(arguments[0], json);
    }
    if (!strcmp(verb, "add") && arguments[0])
        return add(arguments, json);
    if (strcmp(verb, "del") != 0 || argc - optind != 2)
        die("that is not a whole command; give add PORT RULE, del PORT ID, or list");
    json_decref(app_must_answer(WORDS("flow-del", arguments[0], arguments[1])));
    return EXIT_SUCCESS;
}
