/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire call */
#include <unistd.h>

#include "live.h"

static const char usage[] = "Usage: spinwire call [OPTION]... [COMMAND [ARGUMENT]...]\n"
                            "Runs a command that a running app has added, or lists them.\n\n";

static int list_commands(void)
{
    json_t *commands = app_must_answer(WORDS("commands")), *help;
    const char *name;

    if (!json_object_size(commands))
        fputs("The app has no commands of its own.\n", stderr);
    json_object_foreach (commands, name, help) {
        print_text(stdout, name);
        printf("%*s  ", strlen(name) < 16 ? 16 - (int)strlen(name) : 0, "");
        print_text(stdout, text_in(commands, name));
        putchar('\n');
    }
    json_decref(commands);
    return finish_output();
}

int call_main(int argc, char **argv)
{
    static struct frame answer;

    next_live_option(argc, argv, "+", NULL, usage);
    if (optind == argc)
        return list_commands();

    const char **words = (const char **)argv + optind - 1, *displaced = *words;
    *words = "call";
    const int fd = app_request(words);
    *words = displaced;
    if (fd < 0 || !app_read(fd, &answer, false))
        die("%s", app_error);
    if (isatty(STDOUT_FILENO))
        print_lines(stdout, answer.data, answer.size);
    else
        fwrite(answer.data, 1, answer.size, stdout);
    return finish_output();
}
