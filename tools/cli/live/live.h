/* SPDX-License-Identifier: BSD-3-Clause */
/* What the commands that look inside a running app share. */
#ifndef CLI_LIVE_H
#define CLI_LIVE_H

#include <getopt.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../../core/telemetry/protocol.h"

int top_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int exporter_main(int argc, char **argv);
int capture_main(int argc, char **argv);
int flow_main(int argc, char **argv);
int port_main(int argc, char **argv);
int attach_main(int argc, char **argv);
int detach_main(int argc, char **argv);
int health_main(int argc, char **argv);
int call_main(int argc, char **argv);

/* options.c */

/* Which app, and how long to wait for it. */
extern struct target {
    const char *prefix;
    unsigned pid;
    int timeout_s;
} target;

/*
 * getopt_long() with the options that all have. It exits at --help and at a bad option. If the
 * letters start with '-', a word that is no option gives PLAIN_WORD.
 */
enum { PLAIN_WORD = 1 };
int next_live_option(int argc, char **argv, const char *letters, const struct option *options,
                     const char *usage);

/* These exit if the argument is bad, or if more than `most` arguments follow the options. */
uint64_t number_argument(const char *option, uint64_t min, uint64_t max);
void allow_arguments(int argc, char **argv, int most);

/* The words with spaces between, for free(). */
char *join_words(char *const *words);

/* Prints one line, with the command's name in front, and exits with status 1. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A command's exit status, once its output has been written. */
int finish_output(void);

/* app.c. A failure leaves its message in app_error. */

extern char app_error[4096];

struct frame {
    enum frame_type type;
    size_t size;
    char *data; /* with a NUL after it. The next read replaces it; free() the last */
};

/* Finds the app and sends it the words, up to a NULL. Returns the connection, or -1. */
int app_request(const char *const *words);

/* An error from the app is a failure. With `patient`, it waits for as long as it takes. */
bool app_read(int fd, struct frame *frame, bool patient);

/* A request with its answer. The first gives NULL if it fails; the second exits. */
json_t *app_ask(const char *const *words);
json_t *app_must_answer(const char *const *words);
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* show.c */

/* False for null too. */
bool has_count(const json_t *object, const char *key);

/* What is missing reads as 0, or as "". */
long long count_in(const json_t *object, const char *key);
const char *text_in(const json_t *object, const char *key);

/*
 * Writes text with a question mark for whatever a terminal might obey. print_column() also cuts or
 * pads it to that width; print_lines() lets tabs and newlines through.
 */
void print_text(FILE *out, const char *text);
void print_column(FILE *out, const char *text, int width);
void print_lines(FILE *out, const char *text, size_t size);

/* In ASCII, and then frees it. Returns the exit status. */
int print_json(json_t *value);

/* Such as "up 100G". */
enum { LINK_TEXT_SIZE = 32 };
const char *link_text(const json_t *port, char text[LINK_TEXT_SIZE]);

/* Loops over the array under a key. */
#define FOR_EACH_IN(item, object, key)                                                  \
    for (size_t item##_index = 0;                                                       \
         ((item) = json_array_get(json_object_get(object, key), item##_index)) != NULL; \
         item##_index++)

/* prometheus.c. With no stats it says only that the app is not up. */
void print_metrics(FILE *out, json_t *stats);

/* top_screen.c */

/* Each new sample must pass through this, which adds to it what the rates need. */
void follow_caches(json_t *now, const json_t *before);

/* Lines of at most `width` columns, which is 80 or more. */
void print_screen(FILE *out, json_t *now, json_t *before, int width);

#endif
