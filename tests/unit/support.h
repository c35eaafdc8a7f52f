/* SPDX-License-Identifier: BSD-3-Clause */
/* What the unit tests share. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <dirent.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <spinwire/spinwire.h>

#include <cmocka.h>

#define assert_ok(call)                             \
    do {                                            \
        if ((call) != 0)                            \
            fail_msg("%s: %s", #call, spw_error()); \
    } while (0)

#define assert_refused(call, code, words)                       \
    do {                                                        \
        assert_int_equal(call, -(code));                        \
        if (!strstr(spw_error(), words))                        \
            fail_msg("'%s' is not in: %s", words, spw_error()); \
    } while (0)

/* The deadline is there only so that a broken test ends. */
#define wait_until(condition)                             \
    for (time_t limit = time(NULL) + 60; !(condition);) { \
        if (time(NULL) > limit)                           \
            fail_msg("never happened: %s", #condition);   \
        usleep(200);                                      \
    }

/* Calls spw_init() with a command line whose words are split at spaces. */
static inline int init_with(const char *options, const struct spw_config *config)
{
    static char text[2048], *words[64];
    char **argv = words;
    int argc = 0;

    snprintf(text, sizeof(text), "test %s", options);
    for (char *word = strtok(text, " "); word; word = strtok(NULL, " "))
        words[argc++] = word;
    words[argc] = NULL;
    return spw_init(&argc, &argv, config);
}

static inline unsigned count_entries(const char *path)
{
    DIR *directory = opendir(path);
    unsigned count = 0;

    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Starts the runtime with that many workers, which float over all the CPUs that we may use. */
void init_workers(unsigned count, const char *more_options);

/* Moves to a network namespace of our own, and runs a command. Returns the test's exit status. */
enum { SKIPPED = 77 };
int enter_namespace(const char *preparation);

/* Runs `fault` in a process of its own, which must abort with these words. */
void assert_stops(void (*fault)(void), const char *words);

/* A teardown for any test. */
int clean_up(void **state);

static inline uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33);
}

struct spw_pool *make_pool(uint32_t packets, uint32_t data_room);
struct spw_pool_stats pool_stats(struct spw_pool *pool);
struct spw_port_stats port_stats(unsigned port);
struct spw_port_info port_info(unsigned port);
uint64_t port_counter(unsigned port, const char *name);

/* Whether the library has logged these words since init_workers(). */
bool logged(const char *words);

#endif
