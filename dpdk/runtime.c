/* SPDX-License-Identifier: BSD-3-Clause */
/* The Spinwire inside a DPDK program. It starts with the first device, and ends with the last. */
#include <errno.h>
#include <pthread.h>
#include <rte_vect.h>
#include <rte_version.h>
#include <stdarg.h>
#include <wordexp.h>

#include "device.h"
#include "queue.h"

RTE_LOG_REGISTER(log_type, pmd.net.spinwire, NOTICE)

#define OPTIONS "SPINWIRE_OPTIONS"

/* Attaching and detaching hold `turn`, and wait for the control thread, which takes `list`. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER, list = PTHREAD_MUTEX_INITIALIZER;

static struct {
    unsigned users;
    struct device *devices[SPW_MAX_PORTS];
    struct device *coming; /* whose attachment is under way */
    wordexp_t options;
} runtime;

void device_log(const char *name, uint32_t level, const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    rte_log(level, (uint32_t)log_type, "%s: %s\n", name, text);
}

int logged(const struct rte_eth_dev *dev, int result)
{
    if (result < 0)
        device_log(dev->data->name, RTE_LOG_ERR, "%s", spw_error());
    return result;
}

/* The levels have the same numbers, but DPDK's end with debug. */
static void pass_message(enum spw_log_level level, const char *message)
{
    device_log("net_spinwire", RTE_MIN((uint32_t)level, RTE_LOG_DEBUG), "%s", message);
}

static int follow_port(unsigned port, enum spw_port_event event, void *unused __rte_unused)
{
    int err = 0;

    pthread_mutex_lock(&list);
    struct device *device = runtime.devices[port];

    if (event == SPW_PORT_DETACHING && device) {
        device->is_gone = true;
        link_update(device->dev, false);
        events_post(device, RTE_ETH_EVENT_INTR_LSC);
        events_post(device, RTE_ETH_EVENT_INTR_RMV);
    } else if (event == SPW_PORT_ATTACHED && runtime.coming) {
        if (device)
            device->port = SPW_NO_PORT;
        runtime.devices[port] = runtime.coming;
        runtime.coming->port = port;
        runtime.coming = NULL;
    } else if (event == SPW_PORT_ATTACHED) {
        pass_message(SPW_LOG_ERROR, "a DPDK program chooses its own ports; attach this one through "
                                    "the program, as net_spinwireN,pci=ADDRESS");
        err = -ENOTSUP;
    }
    pthread_mutex_unlock(&list);
    return err;
}

/* The rest are about ports, CPUs or the time to stop, which are the DPDK program's to choose. */
static bool is_allowed(const char *option)
{
    static const char *const allowed[] = {"--file-prefix",  "--log-level",    "--no-huge",
                                          "--no-telemetry", "--require-huge", "--stats-json"};
    const size_t len = strcspn(option, "=");

    for (size_t i = 0; i < RTE_DIM(allowed); i++)
        if (strlen(allowed[i]) == len && !strncmp(option, allowed[i], len))
            return true;
    return false;
}

/* What follows from DPDK's own options comes first, so that the user's words can overrule it. */
static int gather_options(const struct rte_eth_dev *dev, wordexp_t *words)
{
    static char level[4], width[40];
    const char *given = secure_getenv(OPTIONS), *prefix = basename(rte_eal_get_runtime_dir());
    const char *const first[] = {
        "--log-level", level, "--file-prefix", *prefix ? prefix : "rte", width, "--no-huge"};

    snprintf(width, sizeof(width), "--force-max-simd-bitwidth=%u",
             rte_vect_get_max_simd_bitwidth());
    snprintf(level, sizeof(level), "%u",
             (uint8_t)RTE_MAX(rte_log_get_level((uint32_t)log_type), 1));
    words->we_offs = RTE_DIM(first) - (rte_eal_has_hugepages() ? 1 : 0);
    if (wordexp(given ? given : "", words, WRDE_DOOFFS | WRDE_NOCMD))
        return REFUSE(dev, EINVAL, OPTIONS " cannot be split into words; quote it as for a shell");
    memcpy(words->we_wordv, first, words->we_offs * sizeof(*first));
    for (char **word = words->we_wordv + words->we_offs; *word; word++)
        if (**word == '-' && !is_allowed(*word)) {
            const int err = REFUSE(dev, EINVAL,
                                   OPTIONS " has %s, which is not for a DPDK program; "
                                           "docs/learning/from-dpdk.md lists the options that are",
                                   *word);
            wordfree(words);
            return err;
        }
    return 0;
}

struct beginning {
    const struct rte_eth_dev *dev;
    int err;
};

static void begin(struct beginning *beginning)
{
    const struct rte_eth_dev *dev = beginning->dev;
    const struct spw_config config = {.size = sizeof(config),
                                      .log = pass_message,
                                      .options = (const char *const *)runtime.options.we_wordv,
                                      .own_workers = QUEUE_THREADS};
    int err = logged(dev, spw_init(NULL, NULL, &config));

    if (!err) {
        err = logged(dev, spw_on_ports(follow_port, NULL));
        err = err ? err : logged(dev, spw_start());
        err = err ? err : queues_init();
        if (err)
            spw_cleanup();
    }
    beginning->err = err;
}

/*
 * Spinwire's threads take the CPUs of the thread that starts it. The caller is pinned to an lcore,
 * but a control thread of DPDK's has the CPUs that the lcores leave.
 */
#if RTE_VERSION >= RTE_VERSION_NUM(23, 11, 0, 0)
static uint32_t run_beginning(void *beginning)
{
    begin(beginning);
    return 0;
}

static int begin_off_the_lcores(struct beginning *beginning)
{
    rte_thread_t thread;
    const int err = rte_thread_create_control(&thread, "spinwire", run_beginning, beginning);

    return err ? err : rte_thread_join(thread, NULL);
}
#else
static void *run_beginning(void *beginning)
{
    begin(beginning);
    return NULL;
}

static int begin_off_the_lcores(struct beginning *beginning)
{
    pthread_t thread;
    const int err = rte_ctrl_thread_create(&thread, "spinwire", NULL, run_beginning, beginning);

    return err ? err : pthread_join(thread, NULL);
}
#endif

static int enter(const struct rte_eth_dev *dev)
{
    struct beginning beginning = {dev, 0};

    if (!runtime.users) {
        int err = gather_options(dev, &runtime.options);

        if (err)
            return err;
        if ((err = abs(begin_off_the_lcores(&beginning))))
            beginning.err =
                REFUSE(dev, err, "cannot start a thread: %s; check ulimit -u", strerror(err));
        if (beginning.err)
            wordfree(&runtime.options);
    }
    runtime.users += !beginning.err;
    return beginning.err;
}

static void leave(const struct rte_eth_dev *dev)
{
    if (--runtime.users)
        return;
    queues_finish();
    logged(dev, spw_cleanup());
    wordfree(&runtime.options);
}

static void expect(struct device *device)
{
    pthread_mutex_lock(&list);
    runtime.coming = device;
    pthread_mutex_unlock(&list);
}

int runtime_attach(struct device *device, const char *devargs)
{
    pthread_mutex_lock(&turn);
    int err = enter(device->dev);

    if (!err) {
        expect(device);
        err = logged(device->dev, spw_port_attach(devargs));
        expect(NULL);
        if (err < 0)
            leave(device->dev);
    }
    pthread_mutex_unlock(&turn);
    return RTE_MIN(err, 0);
}

void runtime_detach(struct device *device)
{
    pthread_mutex_lock(&turn);
    pthread_mutex_lock(&list);
    if (device->port != SPW_NO_PORT)
        runtime.devices[device->port] = NULL;
    pthread_mutex_unlock(&list);
    spw_port_on_change(device->port, NULL, NULL);
    /* If the host is taking the card just now, this fails once that is done. */
    if (spw_port_detach(device->port) && !device->is_gone)
        logged(device->dev, -EIO);
    leave(device->dev);
    pthread_mutex_unlock(&turn);
}
