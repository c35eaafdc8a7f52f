/* SPDX-License-Identifier: BSD-3-Clause */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "host/lcores.h"

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[1 << 16];

static void keep_message(enum spw_log_level level, const char *message)
{
    pthread_mutex_lock(&log_lock);
    size_t used = strlen(log_text);
    snprintf(log_text + used, sizeof(log_text) - used, "%d %s\n", level, message);
    pthread_mutex_unlock(&log_lock);
}

bool logged(const char *words)
{
    pthread_mutex_lock(&log_lock);
    bool found = strstr(log_text, words);
    pthread_mutex_unlock(&log_lock);
    return found;
}

void init_workers(unsigned count, const char *more_options)
{
    const struct spw_config config = {.size = sizeof(config), .log = keep_message};
    char cpus[256], options[1024];
    cpu_set_t allowed;

    sched_getaffinity(0, sizeof(allowed), &allowed);
    cpu_set_format(&allowed, cpus, sizeof(cpus));
    snprintf(options, sizeof(options), "--no-huge --lcores (0-%u)@(%s) %s", count - 1, cpus,
             more_options);
    log_text[0] = '\0';
    assert_ok(init_with(options, &config));
}

int clean_up(void **state)
{
    (void)state;
    return spw_cleanup();
}

struct spw_pool *make_pool(uint32_t packets, uint32_t data_room)
{
    const struct spw_pool_config config = {
        .size = sizeof(config), .packets = packets, .data_room = data_room};
    struct spw_pool *pool = NULL;

    assert_ok(spw_pool_create(&pool, &config));
    return pool;
}

struct spw_pool_stats pool_stats(struct spw_pool *pool)
{
    struct spw_pool_stats stats = {.size = sizeof(stats)};

    assert_ok(spw_pool_stats(pool, &stats));
    return stats;
}

struct spw_port_stats port_stats(unsigned port)
{
    struct spw_port_stats stats = {.size = sizeof(stats)};

    assert_ok(spw_port_stats(port, &stats));
    return stats;
}

struct spw_port_info port_info(unsigned port)
{
    struct spw_port_info info = {.size = sizeof(info)};

    assert_ok(spw_port_info(port, &info));
    return info;
}

uint64_t port_counter(unsigned port, const char *name)
{
    struct spw_counter counters[64];

    for (int i = spw_port_counters(port, counters, 64); i--;)
        if (!strcmp(counters[i].name, name))
            return counters[i].value;
    fail_msg("there is no counter %s", name);
    return 0;
}

/* IPv6 is turned off, or the kernel would send frames of its own. */
int enter_namespace(const char *preparation)
{
    if (unshare(CLONE_NEWNET)) {
        printf("making a network namespace needs root\n");
        return SKIPPED;
    }
    return system("f=/proc/sys/net/ipv6/conf/default/disable_ipv6; [ ! -e $f ] || echo 1 >$f") ||
           system(preparation);
}

void assert_stops(void (*fault)(void), const char *words)
{
    char said[256] = "";
    int channel[2], status;

    if (!SPW_CHECKED) {
        print_message("skipped: it needs the checked build, as in tools/test --sanitize\n");
        skip();
    }
    assert_ok(pipe(channel));
    if (!fork()) {
        dup2(channel[1], STDERR_FILENO);
        fault();
        _exit(0);
    }
    close(channel[1]);
    wait(&status);
    assert_true(read(channel[0], said, sizeof(said) - 1) > 0);
    close(channel[0]);
    assert_int_equal(WTERMSIG(status), SIGABRT);
    assert_non_null(strstr(said, words));
}
