/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of an app, in the order that it happens. Here the layers are connected. */
#include <sys/stat.h>

#include "base/history.h"
#include "base/lasting.h"
#include "base/log.h"
#include "file/file.h"
#include "mem/pool.h"
#include "options.h"
#include "port/rules.h"
#include "sched/manual.h"
#include "sched/rcu.h"
#include "sched/watchdog.h"
#include "signals.h"
#include "telemetry/report.h"
#include "telemetry/telemetry.h"

static struct {
    /* STUCK is for good: a worker that never ended may yet use anything. */
    _Atomic enum { ABSENT, READY, RUNNING, STOPPED, STUCK } phase;
    struct lock turn; /* of whoever starts or stops */
    struct options options;
    struct file *stats_file;
    bool has_moved; /* the calling thread, off the workers' CPUs */
    cpu_set_t allowed_cpus;
    uint64_t started_ns, stopped_ns;
} runtime = {.turn.allows_callbacks = true};

/* Undoes spw_init(), whole or in part, all but the control thread. */
static void dismantle(void)
{
    signals_return();
    watchdog_end();
    for (unsigned id = 0; id < spw_port_count(); id++)
        port_end_tending(port_get(id));
    flows_unload();
    ports_forget_listener();
    ports_destroy();
    lasting_finish();
    registry_clear();
    workers_destroy();
    files_release();
    runtime.stats_file = NULL;
    if (is_manual()) /* Otherwise a thread of the app may be reading it. */
        manual_clock = 0;
    runtime.phase = ABSENT;
}

static int choose_cpus(struct options *options, bool has_command_line)
{
    if (sched_getaffinity(0, sizeof(runtime.allowed_cpus), &runtime.allowed_cpus))
        return fail(ENOTSUP, "this host has more than %d CPUs, which Spinwire cannot number",
                    MAX_LCORES);
    if (!options->lcores_option && has_command_line)
        lcores_default(&options->lcores, &runtime.allowed_cpus);
    return lcores_check(&options->lcores, &runtime.allowed_cpus, &spare_cpus);
}

/* Every output has been claimed by now, and a rule file is read only once. */
static int load_rules(const struct flow_option *option)
{
    const char *path = option->argument;
    struct file *file = NULL;
    int err = 0;

    /* To the reader of rules, "-" is a name like any other. */
    if (option->is_file)
        err = file_claim(&file, "--flows", strcmp(path, "-") ? path : "./-", FILE_INPUT);
    file_release(file);
    return err ? err : flows_load(option->argument, option->is_file);
}

/* Long files take a while. But a pipe may stay quiet, so then a signal must end the process. */
static bool may_take_signals_early(const struct options *options)
{
    struct stat status;

    for (unsigned i = 0; i < options->flow_count; i++)
        if (options->flows[i].is_file &&
            (stat(options->flows[i].argument, &status) || !S_ISREG(status.st_mode)))
            return false;
    return true;
}

static int assemble(struct options *options, bool has_command_line, bool takes_signals)
{
    const bool early = may_take_signals_early(options);
    int err = options->no_threads ? 0 : choose_cpus(options, has_command_line);

    if (!err && options->stats_json)
        err = file_claim(&runtime.stats_file, "--stats-json", options->stats_json, FILE_REPORT);
    if (err)
        return err;
    if (options->no_threads)
        manual_clock = MANUAL_CLOCK_START;
    else
        clock_calibrate();
    memory_init(&options->memory);
    device_hooks = &port_device_hooks;
    options->ports.finds_cards = (has_command_line || options->probing) &&
                                 !options->ports.allowed.count && !options->no_pci &&
                                 !options->no_probing;
    err = workers_create(&options->lcores, &options->workers, &port_worker_hooks);
    if (!err)
        err = ports_create(&options->ports);
    if (!err)
        err = watchdog_start();
    if (takes_signals && early)
        signals_take();
    for (unsigned i = 0; !err && i < options->flow_count; i++)
        err = load_rules(&options->flows[i]);
    if (takes_signals && !early)
        signals_take();
    files_limit_waits(stop_fd, options->duration_ns);
    return err ? err : control_start(pools_tend);
}

static int check_absent(void)
{
    if (runtime.phase == STUCK)
        return fail(EIO,
                    "a worker of the last run is still stuck; end this process, and start again");
    if (runtime.phase != ABSENT)
        return fail(EALREADY, "spw_init() has been called already; call spw_cleanup() first");
    return 0;
}

int spw_init(int *argc, char ***argv, const struct spw_config *given)
{
    const bool has_command_line = argc || argv || !given;
    struct spw_config config;
    int err = check_absent();

    if (err)
        return err;
    if (has_command_line && (!argc || !argv || *argc < 1))
        return fail(EINVAL, "spw_init() has no command line; pass &argc and &argv from main(), or "
                            "NULL for both and a spw_config");
    if ((err = sized_in(&config, sizeof(config), given, "spw_config")))
        return err;
    log_reset(config.log);
    history_clear();
    const int first =
        options_parse(&runtime.options, &config, argc ? *argc : 0, argv ? *argv : NULL);
    if (first < 0)
        return first;
    const bool owns_process = has_command_line && !runtime.options.no_threads;

    if ((err = assemble(&runtime.options, has_command_line, owns_process && !config.own_signals))) {
        dismantle();
        return err;
    }
    runtime.phase = READY;
    runtime.started_ns = runtime.stopped_ns = 0;
    runtime.has_moved = owns_process;
    if (!runtime.options.no_telemetry)
        telemetry_start(runtime.options.instance);
    if (!has_command_line)
        return 0;
    if (runtime.has_moved)
        sched_setaffinity(0, sizeof(spare_cpus), &spare_cpus);

    /* The program's name takes the place of the last word that was ours. */
    (*argv)[first - 1] = (*argv)[0];
    *argv += first - 1;
    *argc -= first - 1;
    return 0;
}

int spw_start(void)
{
    MAY_BLOCK_OR_RETURN();
    lock_take(&runtime.turn);
    struct lock *const held HELD_TO_END = &runtime.turn;

    if (runtime.phase != READY)
        return fail(EALREADY, "the workers have been started already; call spw_start() once");
    runtime.phase = RUNNING;
    flows_warn_of_closed_ports();
    files_spare(true);
    int err = workers_spawn();
    if (!err)
        err = ports_start(runtime.options.link_wait_ns);
    files_spare(err);
    if (err)
        spw_stop();
    runtime.started_ns = now_ns();
    if (runtime.options.duration_ns)
        stop_at(runtime.started_ns + runtime.options.duration_ns);
    workers_release();
    telemetry_note_running();
    return err;
}

/* Workers end first, so that nothing feeds a queue that is being emptied. Sets *is_stuck if one
 * never did. */
static int stop_workers_and_ports(bool *is_stuck)
{
    lock_take(&runtime.turn);
    struct lock *const held HELD_TO_END = &runtime.turn;
    const int err = workers_join();

    *is_stuck = err;
    if (runtime.phase == RUNNING)
        runtime.stopped_ns = now_ns();
    runtime.phase = STOPPED;
    if (!err)
        return ports_stop();
    KEEPING_ERROR(ports_stop());
    return err;
}

/* An app may move packets without spw_start(). One that did neither has failed to start. */
static bool has_run(void)
{
    for (unsigned id = 0; !runtime.started_ns && id < spw_port_count(); id++) {
        struct spw_port_stats stats = {.size = sizeof(stats)};

        if (!spw_port_stats(id, &stats) && (stats.rx_packets || stats.tx_packets))
            return true;
    }
    return runtime.started_ns;
}

/* The app's metrics are asked now, as by spw_cleanup() it may have freed what they look at. */
static int finish_run(bool *is_stuck)
{
    const bool is_first = runtime.phase != STOPPED;
    const int err = stop_workers_and_ports(is_stuck);

    if (is_first && !*is_stuck && runtime.stats_file && has_run())
        KEEPING_ERROR(registry_call_metrics());
    return err;
}

int spw_wait(int timeout_ms)
{
    MAY_BLOCK_OR_RETURN();
    bool is_stuck;

    if (runtime.phase == READY)
        return fail(EINVAL, "there is nothing to wait for; call spw_start() first");
    if (is_manual() && timeout_ms < 0 && !spw_stopping())
        return fail(EDEADLK, "under --no-threads nothing happens during a wait; leave that option "
                             "out, or call spw_test_turn() and then spw_stop()");
    if (!WAIT_UNTIL(&any_change, spw_stopping(),
                    timeout_ms < 0 ? FOREVER : now_ns() + (uint64_t)timeout_ms * NS_PER_MS))
        return fail_with_text(ETIMEDOUT, "the workers are still running; wait again");
    return finish_run(&is_stuck);
}

int spw_run(void)
{
    int err = spw_start();

    return err ? err : spw_wait(-1);
}

/* NULL if there is no --stats-json. */
static json_t *take_last_figures(void)
{
    if (!runtime.stats_file)
        return NULL;
    for (unsigned id = 0; id < spw_port_count(); id++)
        if (port_get(id)->state != PORT_CLOSED)
            port_await_refresh(port_get(id));
    if (!has_run())
        files_spare(true);
    return report_begin(runtime.options.instance, runtime.stopped_ns - runtime.started_ns);
}

/* Closes the ports and frees the pools, and writes down what became of the packets. */
static int settle_accounts(void)
{
    json_t *report = take_last_figures();

    ports_close();
    lock_take(&setup_lock);
    const struct lost_buffers lost = pools_finish();
    regions_finish();
    lock_release(&setup_lock);
    const int err = report ? report_write(report, runtime.stats_file, &lost) : 0;
    const int failure = ports_stop();

    return failure ? failure : err;
}

/* Closes what no stuck worker is using, and frees nothing. */
static void give_up(void)
{
    json_t *report = take_last_figures();

    ports_close();
    if (report)
        report_write(report, runtime.stats_file, NULL);
    signals_return();
    runtime.phase = STUCK;
}

int spw_cleanup(void)
{
    int err = refuse_worker(__func__);
    bool is_stuck;

    if (err || runtime.phase == ABSENT)
        return err;
    if (runtime.phase == STUCK)
        return check_absent();
    spw_stop();
    err = finish_run(&is_stuck);
    KEEPING_ERROR(telemetry_stop());
    if (is_stuck) {
        KEEPING_ERROR(give_up());
        return err;
    }
    control_stop_thread();
    rcu_finish();
    err = settle_accounts();
    control_finish();
    dismantle();
    if (runtime.has_moved)
        sched_setaffinity(0, sizeof(runtime.allowed_cpus), &runtime.allowed_cpus);
    return err;
}
