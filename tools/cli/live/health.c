/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire health */
#include "live.h"

static const char usage[] =
    "Usage: spinwire health [--ready | --live] [OPTION]...\n"
    "Exits with status 0 if a running app is well, and otherwise says why not.\n\n"
    "  --live              no worker is stuck, and no port has failed\n"
    "  --ready             it is live and running, and its links are up. The default\n";

static void gather(char *reasons, size_t size, const json_t *health, const char *key)
{
    const json_t *reason;

    FOR_EACH_IN (reason, health, key) {
        const size_t used = strlen(reasons);

        snprintf(reasons + used, size - used, "%s%s", used ? ", " : "", json_string_value(reason));
    }
}

int health_main(int argc, char **argv)
{
    static const struct option options[] = {{"ready", 0, NULL, 'r'}, {"live", 0, NULL, 'l'}, {0}};
    bool live = false, ready = false;
    char reasons[2048] = "";

    for (int option; (option = next_live_option(argc, argv, "", options, usage)) != -1;)
        *(option == 'l' ? &live : &ready) = true;
    allow_arguments(argc, argv, 0);
    ready |= !live;

    json_t *health = app_must_answer(WORDS("health"));
    gather(reasons, sizeof(reasons), health, "faults");
    if (ready)
        gather(reasons, sizeof(reasons), health, "waits");
    json_decref(health);
    if (*reasons)
        die("the app is not %s: %s; see its log, and \"spinwire port\"", ready ? "ready" : "live",
            reasons);
    puts(ready ? "ready" : "live");
    return finish_output();
}
