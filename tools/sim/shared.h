/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the launcher shares with every process under it: a directory that holds the made-up sysfs
 * and /dev/vfio, and in it one file that all of them map.
 */
#pragma once

#include "device/interface/device.h"
#include "wires/lane.h"

#include <sched.h>
#include <time.h>

#define DIRECTORY_VARIABLE "SPINWIRE_SIM_DIRECTORY"
#define SHARED_FILE "/state"
#define MODEL_THREAD_NAME "spinwire-model"
#define UNLIMITED UINT64_MAX

enum { MAX_NICS = 32, FIRST_IOMMU_GROUP = 900, KEPT_VIOLATIONS = 200, VIOLATION_BYTES = 288 };

enum source { SOURCE_NONE, SOURCE_CAPTURE, SOURCE_GENERATOR, SOURCE_TAP, SOURCE_CABLE };

enum { MAX_FAULTS = 32 };

/* Times are nanoseconds on the card's fault clock. */
struct planned_fault {
    enum fault kind;
    uint64_t first, period;
};

struct nic_config {
    char pci[16];
    unsigned card; /* in cards[] */
    uint32_t flex_profile;
    uint64_t mac;
    uint64_t boot_ns;
    struct delays delays;
    bool shares_port, lacks_remapping, runs_end_with_ring, lacks_reset;
    bool trusted;
    bool served; /* on a socket, and so hidden from the preloaded library */
    int numa_node;
    enum source source;
    bool sends_to_launcher; /* for a capture or a TAP */
    unsigned peer;
    uint32_t frame_bytes, flows;
    uint64_t count, pps;
    uint64_t fail_command, fail_map, fault_limit;
    unsigned fault_count;
    struct planned_fault faults[MAX_FAULTS];
};

enum phase {
    PHASE_CLOSED,
    PHASE_STARTING, /* open, and not yet ready for traffic: every source waits for it */
    PHASE_RUNNING,
    PHASE_STOPPED,
};

struct nic {
    struct nic_config config;
    /* The process that has it open, times 256, plus its phase. */
    _Atomic uint64_t holder;
    /* Frames that a cable or a paced source brought while it was closed. */
    _Atomic uint64_t missed;
    atomic_bool capture_read, source_spent;
    /* A new open cures a failure, as its reset would. An unplugged card stays away. */
    atomic_bool failed, unplugged;
    /* The host has asked for the function back, and then has got it. */
    atomic_bool unbinding, unbound;

    /* For --until-drained. The model counts its turns, and those that moved or held a frame. */
    alignas(64) _Atomic uint64_t turns, busy_turns;
    atomic_bool has_unread_rx;

    /* These belong to the holder. */
    alignas(64) uint64_t played; /* frames of gen= or in= */
    uint64_t paced_since;
    uint64_t fault_clock, faults_done[MAX_FAULTS];
    struct tally tally;

    struct lane in, out;
};

struct settings {
    bool trap_mmio, lock_step, until_drained;
    uint64_t memlock, seed;
    cpu_set_t cpus;
};

struct shared {
    struct settings settings;
    atomic_uint violation_count;
    char violations[KEPT_VIOLATIONS][VIOLATION_BYTES];
    unsigned nic_count;
    struct nic nics[];
};

static inline uint64_t holder_of(int pid, enum phase phase)
{
    return (uint64_t)pid << 8 | phase;
}

static inline enum phase nic_phase(const struct nic *nic)
{
    return atomic_load(&nic->holder) & 0xff;
}

static inline int nic_pid(const struct nic *nic)
{
    return (int)(atomic_load(&nic->holder) >> 8);
}

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
