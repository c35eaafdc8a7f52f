/* SPDX-License-Identifier: BSD-3-Clause */
#include "launcher/launcher.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: spinwire-sim [OPTION]... --nic PCI[,KEY=VALUE]... -- COMMAND...\n"
    "Run COMMAND with simulated ConnectX cards beneath libmlx5.\n"
    "\n"
    "  --nic PCI,...     add a card; may be repeated\n"
    "  --trap-mmio       see every doorbell, in order (x86-64; slower and stricter)\n"
    "  --until-drained   send SIGTERM once the sources are spent and the queues quiet\n"
    "  --cpu N           run the model's thread on this CPU\n"
    "  --report FILE     write counts and violations as JSON\n"
    "  --memlock BYTES   show this RLIMIT_MEMLOCK, and hold DMA mappings to it\n"
    "  --seed N          vary how CQEs are compressed\n"
    "  --lock-step       move frames only in spinwire_sim_step()\n"
    "  --help, --version\n"
    "\n"
    "Keys of --nic:\n"
    "  card=KIND         cx6dx (default), cx4lx, cx5, cx7, cx8, vf, bf2, bf2-arm or ib\n"
    "  mac=ADDRESS       the permanent address\n"
    "  numa=N            the card's NUMA node\n"
    "  flex_profile=N    what it parses: 0 IP-in-IP and GENEVE, 1 GENEVE, 2 ICMP, 3 GTP-U\n"
    "  trust=on          let a VF be promiscuous\n"
    "  port-owner=off    refuse a PF what would set up the physical port\n"
    "  intremap=off      let VFIO refuse the card, as with no interrupt remapping\n"
    "  wrap-runs=off     end each run of compressed CQEs at the end of the ring\n"
    "  reset=off         let VFIO have no way to reset the function\n"
    "  boot=SECONDS      how long firmware is initialising after each reset\n"
    "  command-latency=SECONDS\n"
    "                    how long each firmware command takes\n"
    "  command-frames=N  answer a command only once N frames have arrived\n"
    "  late=SECONDS      how long frames still go where an RQT used to lead\n"
    "  socket=PATH       serve the card there by vfio-user, for QEMU, instead\n"
    "  in=FILE           play a capture once, losing nothing\n"
    "  out=FILE          record what is sent, as pcap\n"
    "  gen=BYTES         generate UDP frames of this size, with FCS\n"
    "  flows=N, count=N  how many flows and frames to generate\n"
    "  pps=N             send at this rate; a full queue then drops\n"
    "  tap=IFNAME        cable the port to a kernel TAP interface\n"
    "  peer=PCI          cable the port to another card, or to itself\n"
    "  fault=KIND@SECONDS[+PERIOD]\n"
    "                    link-flap, rx-error, tx-error, cq-overrun, fw-pause,\n"
    "                    fw-stall, fw-fatal, cmd-hang, page-refusal,\n"
    "                    cmd-page-refusal, reset, aer, unbind or unplug; may be repeated\n"
    "  fault-limit=N     let each kind of fault take effect at most N times\n"
    "  fail-command=N    refuse the Nth firmware command after the open\n"
    "  fail-map=N        fail the Nth DMA mapping after the open\n"
    "\n"
    "The exit status is COMMAND's, or 1 if that is 0 and the model saw a violation.\n";

static const struct option known[] = {
    {"nic", required_argument, NULL, 'n'},
    {"trap-mmio", no_argument, NULL, 't'},
    {"until-drained", no_argument, NULL, 'u'},
    {"cpu", required_argument, NULL, 'c'},
    {"report", required_argument, NULL, 'r'},
    {"memlock", required_argument, NULL, 'm'},
    {"seed", required_argument, NULL, 's'},
    {"lock-step", no_argument, NULL, 'l'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

bool take_number(const char *name, const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
    if (parse_number(text, least, most, value))
        return true;
    return complain("%s cannot be '%s'; give a whole number from %" PRIu64 " to %" PRIu64, name,
                    text, least, most);
}

static bool choose_cpu(cpu_set_t *cpus, const char *text)
{
    cpu_set_t allowed;
    uint64_t cpu;

    if (!take_number("--cpu", text, 0, CPU_SETSIZE - 1, &cpu))
        return false;
    CPU_ZERO(cpus);
    CPU_SET(cpu, cpus);
    /* The CPU need not be in the launcher's own set, so ask the kernel by trying it. */
    sched_getaffinity(0, sizeof(allowed), &allowed);
    if (sched_setaffinity(0, sizeof(*cpus), cpus))
        return complain(
            "--cpu %s is offline or outside the cpuset; choose one that 'taskset -p $$' "
            "shows",
            text);
    sched_setaffinity(0, sizeof(allowed), &allowed);
    return true;
}

static bool choose_trapping(struct settings *settings)
{
#ifdef __x86_64__
    settings->trap_mmio = true;
#endif
    return settings->trap_mmio || complain("--trap-mmio works only on x86-64; leave it out");
}

static bool take_option(struct options *options, int letter, const char *word)
{
    struct settings *settings = &options->settings;

    switch (letter) {
    case 'n':
        return nic_parse(options, optarg);
    case 't':
        return choose_trapping(settings);
    case 'u':
        return settings->until_drained = true;
    case 'l':
        return settings->lock_step = true;
    case 'c':
        if (options->has_cpu)
            return complain("--cpu is given twice; give one, as the model has one thread");
        options->has_cpu = true;
        return choose_cpu(&settings->cpus, optarg);
    case 'm':
        return take_number("--memlock", optarg, 0, INT64_MAX, &settings->memlock);
    case 's':
        return take_number("--seed", optarg, 0, UINT64_MAX, &settings->seed);
    case 'r':
        if (options->report)
            return complain("--report is given twice; give one file, and copy it");
        options->report = optarg;
        return true;
    case 'h':
        exit(fputs(usage, stdout) < 0);
    case 'v':
        exit(puts("spinwire-sim " SPW_VERSION) < 0);
    case ':':
        return complain("%s needs a value; see --help", word);
    default:
        return complain("unknown option %s; see --help", word);
    }
}

static bool can_drain(const struct options *options)
{
    for (unsigned i = 0; i < options->nic_count; i++)
        if (options->nics[i].source == SOURCE_GENERATOR && options->nics[i].count == UNLIMITED)
            return complain("--until-drained would never end, as the generator of %s has no limit; "
                            "add count=N",
                            options->nics[i].pci);
    return true;
}

static bool can_step(const struct options *options)
{
    for (unsigned i = 0; i < options->nic_count; i++)
        if (options->nics[i].served)
            return complain(
                "--lock-step cannot step %s, which is on a socket; leave one of them out",
                options->nics[i].pci);
    return true;
}

bool options_parse(struct options *options, int argc, char **argv)
{
    options->settings.memlock = UNLIMITED;
    sched_getaffinity(0, sizeof(options->settings.cpus), &options->settings.cpus);
    for (int letter, at = 1; (letter = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
         at = optind)
        if (!take_option(options, letter, argv[at]))
            return false;
    options->command = argv + optind;
    if (!options->nic_count)
        return complain("no card is given; add --nic 0000:7f:00.0, or see --help");
    if (!*options->command)
        return complain("no command is given; put one after --");
    return nics_connect(options) && (!options->settings.until_drained || can_drain(options)) &&
           (!options->settings.lock_step || can_step(options));
}
