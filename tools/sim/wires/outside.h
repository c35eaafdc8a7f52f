/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The launcher's end of a card's wire: capture files and a TAP interface. They stay in the
 * launcher, so that they span the processes that open the card and outlive a killed one.
 */
#pragma once

#include "shared.h"

#include <pthread.h>

struct outside {
    const char *in_path, *out_path, *tap_name;
    struct nic *nic;
    struct pcap *capture;
    struct pcap_dumper *recording;
    int tap;
    pthread_t reader, writer;
    bool has_reader, has_writer;
    atomic_bool stopping, failed;
};

/* These say what is wrong, on stderr, before they return false. */
bool outside_open_input(struct outside *outside);
bool outside_open_output(struct outside *outside);
bool outside_start(struct outside *outside, struct nic *nic);
/* Writes out what the card has sent, and closes everything. */
bool outside_finish(struct outside *outside);
