/* SPDX-License-Identifier: BSD-3-Clause */
/* The app's own metrics and commands. No lock is held while the app's function runs. */
#include <spinwire/telemetry.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"
#include "internal.h"
#include "sched/worker.h"
#include "series.h"
#include "telemetry.h"

enum { MAX_OUTPUT = 1 << 20 };
enum kind { METRIC, COMMAND };

#define METRICS_PATIENCE_NS NS_PER_SECOND
#define COMMAND_PATIENCE_NS (5 * NS_PER_SECOND)
#define DOUBT_NS (50 * NS_PER_MS) /* how often a caller in the line looks for its client */

struct entry {
    struct entry *next;
    uint64_t serial; /* rises along the list */
    enum kind kind;
    bool busy;
    char *name; /* with a metric's labels */
    void *arg;

    spw_command_fn *run;
    char *help;

    spw_metric_fn *read;
    bool gauge, has_been_read;
    int64_t last_read;
    json_t *series; /* NULL if spw_metric_add() made it */
};

struct spw_metric {
    struct entry entry;
    /* One for all threads that are not workers, and then each worker's. */
    struct {
        _Alignas(CACHE_LINE) counter_t sum;
    } lines[];
};

static const char *const kind_names[] = {"metric", "command"};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct event calls_ended;
static struct entry *entries;
static uint64_t last_serial;
static _Thread_local const struct entry *running;

/* The link to it, or the list's end. */
static struct entry **find(enum kind kind, const char *name)
{
    struct entry **link = &entries;

    while (*link && ((*link)->kind != kind || strcmp((*link)->name, name) != 0))
        link = &(*link)->next;
    return link;
}

static void free_parts(const struct entry *entry)
{
    json_decref(entry->series);
    free(entry->name);
    free(entry->help);
}

static void free_entry(struct entry *entry)
{
    free_parts(entry);
    free(entry);
}

/* Under the lock. */
static int append(struct entry *entry)
{
    struct entry **link = &entries;

    for (; *link; link = &(*link)->next) {
        const struct entry *other = *link;

        if (other->kind == entry->kind && !strcmp(other->name, entry->name))
            return fail(EEXIST, "there is a %s '%s' already; choose another name",
                        kind_names[entry->kind], entry->name);
        if (entry->series && other->series && series_agree(entry->series, other->series))
            return -EINVAL;
    }
    entry->serial = ++last_serial;
    *link = entry;
    return 0;
}

/* It takes over the model's parts, even if it fails. `metric` may be NULL. */
static int add(const struct entry *model, struct spw_metric **metric)
{
    const size_t lines = model->kind == METRIC ? spw_worker_count() + 1 : 0;
    struct spw_metric *made = alloc_lines(sizeof(*made) + lines * sizeof(*made->lines));

    if (!made || !model->name || (model->kind == COMMAND && !model->help)) {
        free_parts(model);
        free(made);
        return fail_no_memory();
    }
    made->entry = *model;
    pthread_mutex_lock(&lock);
    const int err = append(&made->entry);
    pthread_mutex_unlock(&lock);
    if (err)
        free_entry(&made->entry);
    else if (metric)
        *metric = made;
    return err;
}

static int check_function(enum kind kind, const char *name, bool has_function)
{
    if (!name || !*name || strlen(name) > MAX_NAME_LEN || !is_utf8(name))
        return fail(EINVAL, "a %s cannot have that name; give 1 to %d bytes of UTF-8",
                    kind_names[kind], MAX_NAME_LEN);
    if (!has_function)
        return fail(EINVAL, "the function of the %s '%s' is NULL; pass one", kind_names[kind],
                    name);
    return 0;
}

static int check_type(enum spw_metric_type type)
{
    if (type != SPW_METRIC_COUNTER && type != SPW_METRIC_GAUGE)
        return fail(EINVAL, "%u is no type of metric; pass SPW_METRIC_COUNTER or _GAUGE", type);
    return 0;
}

int spw_metric_create(struct spw_metric **metric, const struct spw_metric_config *given)
{
    MAY_BLOCK_OR_RETURN();
    struct spw_metric_config config;
    json_t *series;
    int err;

    if (!metric)
        return fail(EINVAL, "spw_metric_create() was given NULL; pass a place for the metric");
    if ((err = sized_in(&config, sizeof(config), given, "spw_metric_config")) ||
        (err = check_type(config.type)) || (err = series_describe(&config, &series)))
        return err;
    return add(&(struct entry){.kind = METRIC,
                               .name = series_key(series),
                               .series = series,
                               .gauge = config.type == SPW_METRIC_GAUGE,
                               .read = config.fn,
                               .arg = config.arg},
               metric);
}

int spw_metric_add(const char *name, enum spw_metric_type type, spw_metric_fn *fn, void *arg)
{
    MAY_BLOCK_OR_RETURN();

    if (check_type(type) || check_function(METRIC, name, fn))
        return -EINVAL;
    return add(&(struct entry){.kind = METRIC,
                               .name = strdup(name),
                               .gauge = type == SPW_METRIC_GAUGE,
                               .read = fn,
                               .arg = arg},
               NULL);
}

int spw_command_add(const char *name, const char *help, spw_command_fn *fn, void *arg)
{
    MAY_BLOCK_OR_RETURN();

    if (check_function(COMMAND, name, fn))
        return -EINVAL;
    return add(&(struct entry){.kind = COMMAND,
                               .name = strdup(name),
                               .help = strdup(help ? help : ""),
                               .run = fn,
                               .arg = arg},
               NULL);
}

void spw_metric_count(struct spw_metric *metric, int64_t n)
{
    check_use(n >= 0 || metric->entry.gauge, "spw_metric_count() would lower the counter '%s'",
              metric->entry.name);
    if (likely(this_worker))
        counter_add(&metric->lines[(size_t)this_worker->index + 1].sum, (uint64_t)n);
    else
        atomic_fetch_add_explicit(&metric->lines[0].sum, (uint64_t)n, memory_order_relaxed);
}

int64_t spw_metric_value(const struct spw_metric *metric)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i <= spw_worker_count(); i++)
        sum += counter_read(&metric->lines[i].sum);
    return (int64_t)sum;
}

/* Under the lock, which it lets go of meanwhile: until a call ends, or the deadline. */
static void wait_for_a_call(uint64_t deadline_ns)
{
    const unsigned seen = calls_ended.count;

    pthread_mutex_unlock(&lock);
    event_sleep(&calls_ended, seen, deadline_ns);
    pthread_mutex_lock(&lock);
}

static int remove_entry(enum kind kind, const char *name, const char *caller)
{
    int err = refuse_worker(caller);

    if (err)
        return err;
    name = name ? name : "";
    pthread_mutex_lock(&lock);
    struct entry **link = find(kind, name), *entry = *link;
    if (!entry) {
        err = fail(ENOENT, "there is no %s '%s'; pass the name that was added", kind_names[kind],
                   name);
    } else if (entry->busy && (entry == running || is_control_thread())) {
        err = fail(EDEADLK, "the %s '%s' is running; remove it from a thread of the app's own",
                   kind_names[kind], name);
    } else {
        *link = entry->next;
        while (entry->busy)
            wait_for_a_call(FOREVER);
        free_entry(entry);
    }
    pthread_mutex_unlock(&lock);
    return err;
}

int spw_metric_remove(const char *name)
{
    return remove_entry(METRIC, name, __func__);
}

int spw_metric_destroy(struct spw_metric *metric)
{
    return metric ? remove_entry(METRIC, metric->entry.name, __func__) : 0;
}

int spw_command_remove(const char *name)
{
    return remove_entry(COMMAND, name, __func__);
}

void registry_clear(void)
{
    pthread_mutex_lock(&lock);
    for (struct entry *entry; (entry = entries);) {
        entries = entry->next;
        free_entry(entry);
    }
    pthread_mutex_unlock(&lock);
}

/* Between these two the lock is free, and the entry is this thread's to call. */
static void begin_call(struct entry *entry)
{
    entry->busy = true;
    running = entry;
    work_for(NULL, NULL); /* The app's function must not fail half way because its client left. */
    pthread_mutex_unlock(&lock);
}

static void end_call(struct entry *entry)
{
    pthread_mutex_lock(&lock);
    entry->busy = false;
    running = NULL;
    event_raise(&calls_ended);
}

static struct entry *function_after(uint64_t serial)
{
    struct entry *entry = entries;

    while (entry && (!entry->read || entry->serial <= serial))
        entry = entry->next;
    return entry;
}

void registry_call_metrics(void)
{
    const uint64_t deadline_ns = now_ns() + METRICS_PATIENCE_NS;
    uint64_t done = 0;

    pthread_mutex_lock(&lock);
    for (struct entry *entry; (entry = function_after(done));) {
        if (entry->busy && now_ns() < deadline_ns) {
            wait_for_a_call(deadline_ns);
            continue;
        }
        done = entry->serial;
        if (entry->busy) {
            entry->has_been_read = false;
            continue;
        }
        begin_call(entry);
        const int64_t value = entry->read(entry->arg);
        end_call(entry);
        entry->last_read = value;
        entry->has_been_read = true;
    }
    pthread_mutex_unlock(&lock);
}

json_t *registry_describe_metrics(void)
{
    json_t *counters = json_object(), *gauges = json_object(), *all_series = json_object();

    pthread_mutex_lock(&lock);
    for (const struct entry *entry = entries; entry; entry = entry->next) {
        if (entry->kind != METRIC || (entry->read && !entry->has_been_read))
            continue;
        const uint64_t value = (uint64_t)spw_metric_value((const struct spw_metric *)entry) +
                               (uint64_t)entry->last_read;
        json_t *series = json_deep_copy(entry->series);

        set_count(entry->gauge ? gauges : counters, entry->name, value);
        if (series) {
            set_count(series, "value", value);
            json_object_set_new(all_series, entry->name, series);
        }
    }
    pthread_mutex_unlock(&lock);
    return json_pack("{so,so,so}", "counters", counters, "gauges", gauges, "series", all_series);
}

int answer_commands(struct client *client, int count, char **words)
{
    json_t *commands = json_object();

    (void)count, (void)words;
    pthread_mutex_lock(&lock);
    for (const struct entry *entry = entries; entry; entry = entry->next)
        if (entry->kind == COMMAND)
            set_text(commands, entry->name, entry->help);
    pthread_mutex_unlock(&lock);
    return client_send_json(client, commands);
}

static int run_command(int count, char **words, FILE *out, int *result)
{
    const uint64_t deadline_ns = now_ns() + COMMAND_PATIENCE_NS;
    struct entry *entry;
    int err = 0;

    pthread_mutex_lock(&lock);
    while ((entry = *find(COMMAND, words[0])) && entry->busy && now_ns() < deadline_ns &&
           !work_is_unwanted())
        wait_for_a_call(now_ns() + DOUBT_NS);
    if (work_is_unwanted()) {
        err =
            fail(ECANCELED, "nobody waits for '%.128s' any more, so it was not run; call it again",
                 words[0]);
    } else if (!entry) {
        err =
            fail(ENOENT, "the app has no command '%.128s'; \"spinwire call\" lists them", words[0]);
    } else if (entry->busy) {
        err = fail(EBUSY, "'%s' is still running for another caller; try again later", words[0]);
    } else {
        begin_call(entry);
        *result = entry->run(count, words, out, entry->arg);
        end_call(entry);
    }
    pthread_mutex_unlock(&lock);
    return err;
}

int answer_call(struct client *client, int count, char **words)
{
    /* A byte to show that there was too much, and one for the stream's NUL. */
    char *text = malloc(MAX_OUTPUT + 2);
    FILE *out = text ? fmemopen(text, MAX_OUTPUT + 2, "w") : NULL;
    int result = 0, err = out ? setvbuf(out, NULL, _IONBF, 0) : fail_no_memory();

    if (!err)
        err = run_command(count, words, out, &result);
    const long size = out ? ftell(out) : 0;
    if (out)
        fclose(out);
    if (!err && size > MAX_OUTPUT)
        err = fail(E2BIG, "the command ran, but wrote over 1 MiB; ask it for less");
    if (!err && result && size <= 0)
        err = fail(EIO, "the command failed and gave no reason; see the app's log");
    if (!err)
        err = client_send(client, result ? FRAME_ERROR : FRAME_TEXT, text, (size_t)size);
    free(text);
    return err;
}
