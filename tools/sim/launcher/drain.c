/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * --until-drained. Quiet queues prove little, since a thread may be off its CPU with packets in
 * hand. So the quiet must last through several rounds, and a round ends only when the model has
 * looked again and every thread of the holders has either run for a while or been seen asleep.
 */
#include "launcher/launcher.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 3, RUN_NS = 3000000, TURNS = 2 };

#define QUIET_NS 40000000ull
/* Longer, when nothing says that the app is done: it is the only source, or leaves frames unread.
 */
#define QUIET_WITHOUT_SOURCE_NS 1000000000ull
#define QUIET_WITH_UNREAD_NS 3000000000ull

static bool read_task_file(const struct watched_thread *thread, const char *name, char *text,
                           int size)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", thread->pid, thread->tid, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool read = fgets(text, size, file);

    fclose(file);
    return read;
}

/* False if the thread is gone, asleep, or the model's own. Else gives the CPU time it has had. */
static bool wants_to_run(const struct watched_thread *thread, uint64_t *cpu_ns)
{
    enum { STATE_TO_USER_TIME = 11, TICK_NS = 10000000 };
    char text[512], schedule[64];

    if (!read_task_file(thread, "stat", text, sizeof(text)) ||
        strstr(text, "(" MODEL_THREAD_NAME ")"))
        return false;
    char *field = strrchr(text, ')');

    if (!field || strchr("SZX", field[2]))
        return false;
    if (read_task_file(thread, "schedstat", schedule, sizeof(schedule)) &&
        (*cpu_ns = strtoull(schedule, NULL, 10)))
        return true;
    for (int i = 0; field && i <= STATE_TO_USER_TIME; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        return false;
    uint64_t user_ticks = strtoull(field, &field, 10);

    *cpu_ns = (user_ticks + strtoull(field, NULL, 10)) * TICK_NS;
    return true;
}

static void watch_process(struct drain *drain, int pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        return;
    for (struct dirent *task; drain->thread_count < DRAIN_THREADS && (task = readdir(tasks));) {
        struct watched_thread thread = {pid, (int)strtol(task->d_name, NULL, 10), 0};

        if (thread.tid && wants_to_run(&thread, &thread.cpu_ns))
            drain->threads[drain->thread_count++] = thread;
    }
    closedir(tasks);
}

static void begin_round(struct drain *drain, const struct shared *shared)
{
    drain->in_round = true;
    drain->thread_count = 0;
    for (unsigned i = 0; i < shared->nic_count; i++) {
        int pid = nic_pid(&shared->nics[i]);

        drain->turns[i] = shared->nics[i].turns;
        if (pid && (!i || pid != nic_pid(&shared->nics[i - 1])))
            watch_process(drain, pid);
    }
}

static bool round_is_over(struct drain *drain, const struct shared *shared)
{
    for (; drain->thread_count; drain->thread_count--) {
        const struct watched_thread *thread = &drain->threads[drain->thread_count - 1];
        uint64_t cpu_ns;

        if (wants_to_run(thread, &cpu_ns) && cpu_ns < thread->cpu_ns + RUN_NS)
            return false;
    }
    for (unsigned i = 0; i < shared->nic_count; i++)
        if (nic_pid(&shared->nics[i]) && shared->nics[i].turns < drain->turns[i] + TURNS)
            return false;
    return true;
}

/* How long the cards must stay quiet, or 0 while more is to come. */
static uint64_t quiet_needed(const struct shared *shared)
{
    bool running = false, has_source = false, unread = false;

    for (unsigned i = 0; i < shared->nic_count; i++) {
        const struct nic *nic = &shared->nics[i];
        bool finite =
            nic->config.source == SOURCE_CAPTURE || nic->config.source == SOURCE_GENERATOR;
        enum phase phase = nic_phase(nic);
        bool given_up = nic->failed && phase != PHASE_RUNNING;

        if ((finite && !nic->source_spent && !given_up) || phase == PHASE_STARTING)
            return 0;
        has_source |= finite;
        running |= phase == PHASE_RUNNING || given_up;
        unread |= phase == PHASE_RUNNING && nic->has_unread_rx;
    }
    if (!running)
        return 0;
    return unread ? QUIET_WITH_UNREAD_NS : has_source ? QUIET_NS : QUIET_WITHOUT_SOURCE_NS;
}

/* Changes whenever a frame moves or waits, and when the last unread completion is read. */
static uint64_t activity(const struct shared *shared)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < shared->nic_count; i++)
        sum += shared->nics[i].busy_turns + ((uint64_t)shared->nics[i].has_unread_rx << 48);
    return sum;
}

bool drain_is_done(struct drain *drain, const struct shared *shared)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), needed = quiet_needed(shared);

    if (drain->in_round && round_is_over(drain, shared)) {
        drain->in_round = false;
        drain->rounds++;
    }
    uint64_t seen = activity(shared);

    if (!needed || seen != drain->activity || !drain->quiet_since) {
        drain->activity = seen;
        drain->quiet_since = now;
        drain->rounds = 0;
        drain->in_round = false;
        return false;
    }
    if (drain->rounds >= ROUNDS)
        return now - drain->quiet_since >= needed;
    if (!drain->in_round)
        begin_round(drain, shared);
    return false;
}
