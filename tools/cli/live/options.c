/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading a command's arguments, and ending it. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>

#include <spinwire/base.h>

#include "../../../core/base/text.h"
#include "../commands.h"
#include "live.h"

enum { PREFIX = 0x1000, PID, TIMEOUT, VERSION, MAX_OPTIONS = 24 };

struct target target = {.timeout_s = 10};
static const char *command;

void die(const char *format, ...)
{
    char message[sizeof(app_error)];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    fprintf(stderr, "spinwire %s: ", command);
    print_text(stderr, message);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

int finish_output(void)
{
    if (fflush(stdout) || ferror(stdout))
        die("cannot write the output: %s; send it somewhere else", strerror(errno));
    return EXIT_SUCCESS;
}

uint64_t number_argument(const char *option, uint64_t min, uint64_t max)
{
    uint64_t number;

    if (!parse_number(optarg, min, max, &number))
        die("%s cannot be '%s'; give a number from %" PRIu64 " to %" PRIu64, option, optarg, min,
            max);
    return number;
}

void allow_arguments(int argc, char **argv, int most)
{
    if (argc - optind > most)
        die("'%s' is one argument too many; see \"spinwire %s --help\"", argv[optind + most],
            command);
}

char *join_words(char *const *words)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    for (char *const *word = words; out && *word; word++)
        fprintf(out, "%s%s", word == words ? "" : " ", *word);
    if (!out || fclose(out))
        die("out of memory; free some");
    return text;
}

static _Noreturn void print_help(const char *usage)
{
    printf("%s"
           "  --file-prefix NAME  the app, if more than one is running\n"
           "  --pid PID           the same, by its process id\n"
           "  --timeout SECONDS   how long to wait for its answer. Default %d\n",
           usage, target.timeout_s);
    exit(finish_output());
}

int next_live_option(int argc, char **argv, const char *letters, const struct option *options,
                     const char *usage)
{
    struct option all[MAX_OPTIONS] = {{"file-prefix", required_argument, NULL, PREFIX},
                                      {"pid", required_argument, NULL, PID},
                                      {"timeout", required_argument, NULL, TIMEOUT},
                                      {"version", no_argument, NULL, VERSION},
                                      {"help", no_argument, NULL, 'h'}};
    const bool in_order = *letters == '+' || *letters == '-';
    char all_letters[32];

    if (!command)
        setlocale(LC_CTYPE, "");
    command = argv[0];
    for (struct option *next = &all[5]; options && options->name;)
        *next++ = *options++;
    snprintf(all_letters, sizeof(all_letters), "%.*s:h%s", in_order, letters, letters + in_order);
    for (;;) {
        const int option = getopt_long(argc, argv, all_letters, all, NULL);
        const char *repeat = option == PLAIN_WORD ? NULL : check_repeat(option, all);

        if (repeat)
            die("%s", repeat);
        switch (option) {
        case PREFIX:
            target.prefix = optarg;
            break;
        case PID:
            target.pid = (unsigned)number_argument("--pid", 1, INT32_MAX);
            break;
        case TIMEOUT:
            target.timeout_s = (int)number_argument("--timeout", 1, 86400);
            break;
        case VERSION:
            printf("spinwire %s\n", spw_version());
            exit(finish_output());
        case 'h':
            print_help(usage);
        case ':':
            die("%s needs a value; see \"spinwire %s --help\"", argv[optind - 1], command);
        case '?':
            if (optopt && strncmp(argv[optind - 1], "--", 2) != 0)
                die("-%c is not an option; see \"spinwire %s --help\"", optopt, command);
            die("'%s' is not an option; see \"spinwire %s --help\"", argv[optind - 1], command);
        default:
            return option;
        }
    }
}
