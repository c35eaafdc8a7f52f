/* SPDX-License-Identifier: BSD-3-Clause */
#include "options.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/util.h"
#include "host/size.h"

static const char usage[] =
    "Runtime options, before \"--\":\n"
    "  -l, --lcores LIST         workers' CPUs: 0-3,8 or ID@CPU,... Default: all but the lowest\n"
    "  -c MASK                   the same, as a hex mask\n"
    "  --main-lcore ID           the lcore that is worker 0\n"
    "  -a, --allow PCI[,K=V...]  a card to use. Default: those in PCIDEVICE_* variables,\n"
    "                            or else every ConnectX on vfio-pci\n"
    "  -b, --block PCI           a card to leave out of that default\n"
    "  -A, --no-auto-probing     use no cards but those of -a\n"
    "  --no-pci                  use no cards\n"
    "  --vdev NAME[,K=V...]      a software port\n"
    "  --flow 'PORT RULE'        a rule for the card, as in '0 udp.dst=53 => count, drop'\n"
    "  --flows FILE              the same, one a line\n"
    "  --no-huge                 do not use hugetlb pages\n"
    "  --require-huge            fail if there are too few of them\n"
    "  -m SIZE                   use at most this much memory (MiB, or with M or G)\n"
    "  --socket-mem SIZE,...     the same for each NUMA node\n"
    "  --socket-limit SIZE,...   the same, and it wins; 0 leaves a node as it is\n"
    "  --force-max-simd-bitwidth BITS\n"
    "                            128: do not use AVX2; 64: nor NEON\n"
    "  --file-prefix NAME        this instance's name\n"
    "  --no-telemetry            serve no socket, so that \"spinwire\" cannot reach the app\n"
    "  --log-level [PART:]LEVEL  error, warning, notice (the default), info, debug or trace\n"
    "  --duration SECONDS        stop after that long\n"
    "  --link-wait SECONDS       how long to wait for links at the start. Default 9\n"
    "  --stats-json FILE         write the counters there at exit\n"
    "  --service-interval US     how often an owner serves its card's events. Default 1000\n"
    "  --idle spin|sleep         what a worker does with no traffic. Default spin\n"
    "  --no-threads              for unit tests, which make each turn and move the clock\n"
    "  -v                        log the version, and go on\n"
    "  -h, --help, --version\n"
    "\n"
    "DPDK's other names for these work too: --coremask, --master-lcore, -w, --pci-whitelist,\n"
    "--pci-blacklist, --memory-size, --numa-mem, --numa-limit.\n"
    "\n"
    "These options of DPDK's are accepted and change nothing: -d, --driver-path, -n,\n"
    "--memory-channels, -r, --memory-ranks, --auto-probing, --base-virtaddr, --create-uio-dev,\n"
    "--huge-dir, --huge-unlink, --huge-worker-stack, --in-memory, --iova-mode, --legacy-mem,\n"
    "--log-color, --match-allocations, --mbuf-pool-ops-name, --no-hpet, --no-shconf, --proc-type,\n"
    "--single-file-segments, --telemetry, --vfio-intr, --vmware-tsc-map.";

const char *spw_usage(void)
{
    return usage;
}

/* `name` is the option as it is written in the table below, with its dashes. */
typedef int option_handler(struct options *options, const char *name, const char *value);

static int fail_twice(const char *name, const char *remedy)
{
    return fail(EINVAL, "%s is given twice; %s", name, remedy);
}

static int take_lcores(struct options *options, const char *name, const char *value)
{
    if (options->lcores_option && !strcmp(options->lcores_option, name))
        return fail_twice(name, "give it once, with all the CPUs");
    if (options->lcores_option)
        return fail(EINVAL, "%s and %s both choose the CPUs; give only one", options->lcores_option,
                    name);
    options->lcores_option = name;
    if (!strcmp(name, "-c"))
        return lcores_parse_mask(&options->lcores, value);
    return lcores_parse_list(&options->lcores, name, value);
}

static int take_main_lcore(struct options *options, const char *name, const char *value)
{
    uint64_t id;

    if (!parse_number(value, 0, MAX_LCORES - 1, &id))
        return fail(EINVAL, "%s '%s' is not an lcore; give one of the ids in -l", name, value);
    options->workers.main_lcore = (int)id;
    return 0;
}

static int add_to_list(struct device_list *list, const char *name, const char *value)
{
    if (list->count == ARRAY_SIZE(list->items))
        return fail(E2BIG, "%s is given more than %d times; use fewer ports", name, SPW_MAX_PORTS);
    list->items[list->count++] = value;
    return 0;
}

static int take_allow(struct options *options, const char *name, const char *value)
{
    return add_to_list(&options->ports.allowed, name, value);
}

static int take_block(struct options *options, const char *name, const char *value)
{
    return add_to_list(&options->ports.blocked, name, value);
}

static int take_vdev(struct options *options, const char *name, const char *value)
{
    return add_to_list(&options->ports.vdevs, name, value);
}

static int take_flow(struct options *options, const char *name, const char *value)
{
    if (options->flow_count == MAX_FLOW_OPTIONS)
        return fail(E2BIG,
                    "--flow and --flows are given more than %d times; put the rules in one file",
                    MAX_FLOW_OPTIONS);
    options->flows[options->flow_count++] = (struct flow_option){value, !strcmp(name, "--flows")};
    return 0;
}

static int take_memory(struct options *options, const char *name, const char *value)
{
    int err = size_parse(name, value, &options->memory.limit);

    if (!err && !options->memory.limit)
        return fail(EINVAL, "%s '%s' is not a size; give more than zero, as in 512 or 2G", name,
                    value);
    return err;
}

static int take_node_sizes(size_t sizes[MAX_NODES], const char *name, const char *value)
{
    const char *at = value;

    if (sizes[0] != SIZE_MAX)
        return fail_twice(name, "give it once, with a size for each node, as in 1024,1024");
    for (size_t node = 0; node < MAX_NODES; node++, at++) {
        if (!size_scan(&at, &sizes[node]))
            break;
        if (!*at)
            return 0;
        if (*at != ',')
            break;
    }
    return fail(EINVAL,
                "%s '%s' is not a list of sizes; give megabytes for each node, as in 0,1024", name,
                value);
}

static int take_socket_memory(struct options *options, const char *name, const char *value)
{
    return take_node_sizes(options->memory.node_limit, name, value);
}

static int take_socket_limit(struct options *options, const char *name, const char *value)
{
    return take_node_sizes(options->socket_limit, name, value);
}

static int take_seconds(uint64_t *nanoseconds, const char *name, const char *value)
{
    if (!parse_seconds(value, nanoseconds))
        return fail(EINVAL, "%s '%s' is not a time; give seconds, as in 10 or 0.5", name, value);
    return 0;
}

static int take_duration(struct options *options, const char *name, const char *value)
{
    int err = take_seconds(&options->duration_ns, name, value);

    if (!err && !options->duration_ns)
        return fail(EINVAL, "%s is zero; leave it out to run until a signal", name);
    return err;
}

static int take_link_wait(struct options *options, const char *name, const char *value)
{
    return take_seconds(&options->link_wait_ns, name, value);
}

static int take_service_interval(struct options *options, const char *name, const char *value)
{
    uint64_t microseconds;

    if (!parse_number(value, 0, 1000000, &microseconds))
        return fail(EINVAL, "%s '%s' is out of range; give microseconds from 0 to 1000000", name,
                    value);
    options->workers.service_interval_ns = microseconds * NS_PER_US;
    return 0;
}

static int take_idle(struct options *options, const char *name, const char *value)
{
    options->workers.sleep = !strcmp(value, "sleep");
    if (!options->workers.sleep && strcmp(value, "spin") != 0)
        return fail(EINVAL, "%s '%s' is not a way to be idle; give spin or sleep", name, value);
    return 0;
}

static int take_stats_json(struct options *options, const char *name, const char *value)
{
    if (options->stats_json)
        return fail_twice(name, "give one file, and copy it afterwards");
    options->stats_json = value;
    return 0;
}

static int take_simd_width(struct options *options, const char *name, const char *value)
{
    uint64_t bits;

    (void)options;
    if (!parse_number(value, 0, UINT16_MAX, &bits) || (bits && bits < 64) || bits & (bits - 1))
        return fail(EINVAL, "%s '%s' is not a width; give 64, 128, 256 or 512, or 0 for any", name,
                    value);
    max_simd_bits = (unsigned)bits;
    return 0;
}

/* The options that need no more than a line. */
static int take_simple(struct options *options, const char *name, const char *value)
{
    if (!strcmp(name, "--no-pci"))
        options->no_pci = true;
    else if (!strcmp(name, "--no-threads"))
        options->no_threads = true;
    else if (!strcmp(name, "--auto-probing"))
        options->probing = true;
    else if (!strcmp(name, "-A"))
        options->no_probing = true;
    else if (!strcmp(name, "--telemetry"))
        options->telemetry = true;
    else if (!strcmp(name, "--no-telemetry"))
        options->no_telemetry = true;
    else if (!strcmp(name, "--no-huge"))
        options->memory.no_huge = true;
    else if (!strcmp(name, "--require-huge"))
        options->memory.require_huge = true;
    else if (!strcmp(name, "--file-prefix"))
        options->instance = value;
    else if (!strcmp(name, "--log-level"))
        return log_set_level(value);
    else if (!strcmp(name, "-v"))
        log_notice("version %s", SPW_VERSION);
    else if (!strcmp(name, "--version"))
        return fail(ECANCELED, "Spinwire %s", SPW_VERSION);
    else if (!strcmp(name, "--help"))
        return fail_with_text(ECANCELED, usage);
    return 0;
}

/* A value that has no use is checked all the same: a bad one is often the next option, swallowed.
 */
static int check_count(struct options *options, const char *name, const char *value)
{
    uint64_t count;

    (void)options;
    if (value && !parse_number(value, 1, UINT32_MAX, &count))
        return fail(EINVAL, "%s '%s' is not a number above zero; give one, or leave the option out",
                    name, value);
    return 0;
}

static int check_address(struct options *options, const char *name, const char *value)
{
    char *end;

    (void)options;
    (void)!strtoull(value, &end, 16);
    if (!isxdigit((unsigned char)*value) || *end)
        return fail(EINVAL, "%s '%s' is not an address; write it in hex, or leave the option out",
                    name, value);
    return 0;
}

static int check_not_secondary(struct options *options, const char *name, const char *value)
{
    (void)options;
    if (!strcasecmp(value, "secondary"))
        return fail(ENOTSUP,
                    "Spinwire has no secondary processes; leave out %s, and look inside a running "
                    "app with the spinwire command",
                    name);
    return 0;
}

static int check_word(const char *name, const char *value, const char *words)
{
    for (const char *word = words; *word; word += *word == '|') {
        size_t len = strcspn(word, "|");

        if (strlen(value) == len && !strncasecmp(value, word, len))
            return 0;
        word += len;
    }
    return fail(EINVAL, "%s cannot be '%s'; give %s, or leave the option out", name, value, words);
}

#define OPTION(name, alias, value, take) {name, alias, value, take, NULL, NULL},
#define NEEDLESS(name, alias, value, check, words) {name, alias, value, check, words, NULL},
#define REFUSED(name, alias, why) {name, alias, MAYBE_VALUE, NULL, NULL, why},

static const struct known_option {
    const char *name;
    const char *alias;
    enum { NO_VALUE, WITH_VALUE, MAYBE_VALUE /* only if it is joined on */ } value;
    option_handler *take;
    const char *words; /* that the value may be, with | between them */
    const char *refusal;
} known_options[] = {
    /* clang-format off */
    OPTION("-l", NULL, WITH_VALUE, take_lcores)
    OPTION("--lcores", NULL, WITH_VALUE, take_lcores)
    OPTION("-c", "--coremask", WITH_VALUE, take_lcores)
    OPTION("--main-lcore", "--master-lcore", WITH_VALUE, take_main_lcore)
    OPTION("-a", "--allow", WITH_VALUE, take_allow)
    OPTION("-w", "--pci-whitelist", WITH_VALUE, take_allow)
    OPTION("-b", "--block", WITH_VALUE, take_block)
    OPTION("--pci-blacklist", NULL, WITH_VALUE, take_block)
    OPTION("--vdev", NULL, WITH_VALUE, take_vdev)
    OPTION("--flow", NULL, WITH_VALUE, take_flow)
    OPTION("--flows", NULL, WITH_VALUE, take_flow)
    OPTION("-m", "--memory-size", WITH_VALUE, take_memory)
    OPTION("--socket-mem", "--numa-mem", WITH_VALUE, take_socket_memory)
    OPTION("--socket-limit", "--numa-limit", WITH_VALUE, take_socket_limit)
    OPTION("--duration", NULL, WITH_VALUE, take_duration)
    OPTION("--link-wait", NULL, WITH_VALUE, take_link_wait)
    OPTION("--service-interval", NULL, WITH_VALUE, take_service_interval)
    OPTION("--idle", NULL, WITH_VALUE, take_idle)
    OPTION("--stats-json", NULL, WITH_VALUE, take_stats_json)
    OPTION("--force-max-simd-bitwidth", NULL, WITH_VALUE, take_simd_width)
    OPTION("--no-pci", NULL, NO_VALUE, take_simple)
    OPTION("--no-threads", NULL, NO_VALUE, take_simple)
    OPTION("--auto-probing", NULL, NO_VALUE, take_simple)
    OPTION("-A", "--no-auto-probing", NO_VALUE, take_simple)
    OPTION("--telemetry", NULL, NO_VALUE, take_simple)
    OPTION("--no-telemetry", NULL, NO_VALUE, take_simple)
    OPTION("--no-huge", NULL, NO_VALUE, take_simple)
    OPTION("--require-huge", NULL, NO_VALUE, take_simple)
    OPTION("--file-prefix", NULL, WITH_VALUE, take_simple)
    OPTION("--log-level", NULL, WITH_VALUE, take_simple)
    OPTION("-v", NULL, NO_VALUE, take_simple)
    OPTION("--version", NULL, NO_VALUE, take_simple)
    OPTION("--help", "-h", NO_VALUE, take_simple)
#include "dpdk_options.def"
    /* clang-format on */
};

/* Whether `argument` is this option. *value is what is joined on, as in -l0-3 or --vdev=X. */
static bool is_option(const char *argument, const char *name, const char **value)
{
    if (!name || strncmp(argument, name, strlen(name)) != 0)
        return false;
    const char *rest = argument + strlen(name);
    bool is_long = name[1] == '-';

    *value = !*rest ? NULL : is_long ? rest + 1 : rest;
    return !*rest || !is_long || *rest == '=';
}

/* Takes the option at argv[*index], and steps past it. */
static int take_option(struct options *options, int argc, char **argv, int *index)
{
    const char *argument = argv[(*index)++], *value;

    for (size_t i = 0; i < ARRAY_SIZE(known_options); i++) {
        const struct known_option *known = &known_options[i];

        if (!is_option(argument, known->name, &value) && !is_option(argument, known->alias, &value))
            continue;
        if (known->refusal)
            return fail(ENOTSUP, "%s is not supported, as %s", argument, known->refusal);
        if (value && known->value == NO_VALUE)
            return fail(EINVAL, "%s takes no value, but '%s' gives one; see --help", known->name,
                        argument);
        if (!value && known->value == WITH_VALUE) {
            if (*index == argc || !strcmp(argv[*index], "--"))
                return fail(EINVAL, "%s needs a value; see --help", argument);
            value = argv[(*index)++];
        }
        int err = known->take ? known->take(options, known->name, value) : 0;
        return err || !value || !known->words ? err : check_word(known->name, value, known->words);
    }
    return fail(EINVAL,
                "'%s' is not a runtime option; see --help, and if it is the app's own, put it "
                "after \"--\"",
                argument);
}

static int check_conflicts(const struct options *options)
{
    const struct {
        bool found;
        const char *names;
    } conflicts[] = {
        {options->memory.no_huge && options->memory.require_huge, "--no-huge and --require-huge"},
        {options->ports.allowed.count && options->no_pci, "-a and --no-pci"},
        {options->ports.allowed.count && options->ports.blocked.count, "-a and -b"},
        {options->probing && options->no_probing, "--auto-probing and --no-auto-probing"},
        {options->telemetry && options->no_telemetry, "--telemetry and --no-telemetry"},
        {options->no_threads && options->telemetry, "--no-threads and --telemetry"},
        {options->no_threads && options->duration_ns, "--no-threads and --duration"},
        {options->no_threads && options->ports.allowed.count, "--no-threads and -a"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(conflicts); i++)
        if (conflicts[i].found)
            return fail(EINVAL, "%s contradict each other; give only one", conflicts[i].names);
    return 0;
}

static int take_each(struct options *options, const char *name, const char *const *values)
{
    int err = 0;

    for (; !err && values && *values; values++)
        err = take_option(options, 2, (char *[]){(char *)name, (char *)*values}, &(int){0});
    return err;
}

/* Each field is an option by another name. */
static int take_config(struct options *options, const struct spw_config *config)
{
    int count = 0, err = take_each(options, "-a", config->cards);

    options->workers.registered = config->own_workers;
    if (config->reserved)
        return fail(EINVAL, "spw_config's reserved field is set; leave it 0");
    if (!err)
        err = take_each(options, "--vdev", config->vdevs);
    if (!err)
        err = take_each(options, "--lcores", (const char *[]){config->lcores, NULL});
    while (config->options && config->options[count])
        count++;
    for (int index = 0; !err && index < count;)
        err = take_option(options, count, (char **)config->options, &index);
    return err;
}

static void warn_of_unknown_parts(void)
{
    const char *names[16] = {0};

    for (size_t i = 0; drivers[i] && i < ARRAY_SIZE(names) - 1; i++)
        names[i] = drivers[i]->name;
    log_warn_of_unknown_parts(names);
}

/* A test needs nothing of the host, and has one worker unless it asks for others. */
static int keep_off_the_host(struct options *options)
{
    options->no_pci = options->no_telemetry = true;
    options->memory.no_huge = !options->memory.require_huge;
    options->workers.sleep = false;
    if (options->lcores_option || options->workers.registered)
        return 0;
    return take_lcores(options, "-l", "0");
}

int options_parse(struct options *options, const struct spw_config *config, int argc, char **argv)
{
    int index = 1;

    memset(options, 0, sizeof(*options));
    options->workers.main_lcore = -1;
    options->instance = "spinwire";
    options->link_wait_ns = 9 * NS_PER_SECOND;
    options->workers.service_interval_ns = NS_PER_MS;
    memory_default_options(&options->memory);
    memcpy(options->socket_limit, options->memory.node_limit, sizeof(options->socket_limit));
    max_simd_bits = 0;

    int err = take_config(options, config);
    while (!err && index < argc && strcmp(argv[index], "--") != 0)
        err = take_option(options, argc, argv, &index);
    if (err)
        return err;
    /* DPDK starts with --socket-mem and may grow to --socket-limit, where 0 is no limit. */
    for (size_t node = 0; node < MAX_NODES && options->socket_limit[node] != SIZE_MAX; node++)
        if (options->socket_limit[node])
            options->memory.node_limit[node] = options->socket_limit[node];
    warn_of_unknown_parts();
    err = check_conflicts(options);
    if (!err && options->no_threads)
        err = keep_off_the_host(options);
    return err ? err : index < argc ? index + 1 : argc;
}
