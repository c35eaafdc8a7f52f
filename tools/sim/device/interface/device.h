/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One simulated ConnectX function, as its host and its wire see it. The device has no thread and
 * no lock: the host makes one call at a time.
 */
#pragma once

#include "device/interface/cards.h"
#include "device/interface/tally.h"

enum { DEVICE_BAR_BYTES = 1 << 20, DEVICE_VECTORS = 64, MIN_FRAME = 60, FCS_BYTES = 4 };

struct device_host {
    void *context;
    /* BAR0, zeroed. Unless the host reports writes, the device polls it for doorbells. */
    uint8_t *bar;
    bool reports_writes;
    /* The memory at an IOVA and how many bytes of its mapping follow, or NULL. */
    uint8_t *(*translate)(void *context, uint64_t iova, uint64_t *length);
    void (*interrupt)(void *context, unsigned vector);
    void (*violation)(void *context, const char *text);
};

struct device_wire {
    void *context;
    /* Whether to start on another WQE. */
    bool (*has_room)(void *context);
    bool (*send)(void *context, const uint8_t *frame, uint32_t length);
};

/* Is told of each frame that leaves, and of the CQEs and buffers that a card would have written. */
struct device_watcher {
    void *context;
    void (*sent)(void *context, const uint8_t *frame, uint32_t length);
    void (*wrote)(void *context, const uint8_t *memory, uint32_t length);
};

/* How slow a card is. Zero is not at all. */
struct delays {
    uint64_t command_ns;
    uint64_t command_frames; /* that arrive during each command, while the port takes traffic */
    uint64_t steering_ns;    /* for which frames follow an RQT's old entries */
};

struct device_setup {
    const struct card *card;
    uint32_t flex_profile;
    uint64_t mac;
    bool trusted;     /* a VF whose promiscuous flags count */
    bool shares_port; /* a PF that may not set it up, as in a multi-host card */
    uint64_t boot_ns; /* for which firmware is initialising */
    struct delays delays;
    bool steady; /* nothing that would make instruction counts vary */
    uint64_t seed;
    bool runs_end_with_ring;
    uint64_t fail_command; /* the number of one to refuse, or 0 */
    struct device_host host;
    struct device_wire wire;
    struct tally *tally;
};

struct device;

/* Times are nanoseconds of the host's monotonic clock. */
struct device *device_create(const struct device_setup *setup, uint64_t now);
void device_destroy(struct device *device);

void device_bar_write(struct device *device, uint32_t offset, const uint8_t *bytes, unsigned size);
/* NULL ends the watch. */
void device_watch(struct device *device, const struct device_watcher *watcher);
/*
 * Takes the send doorbells and their records into the caller's cache. The model reads those of all
 * queues, from whichever core runs it; on a card, one queue's doorbell costs the others nothing.
 */
void device_fetch_doorbells(struct device *device);
/* Voids every pointer that `translate` has returned. */
void device_forget_mappings(struct device *device);

/* Moves the clock on and serves doorbells, commands and events. True if a command ran. */
bool device_serve(struct device *device, uint64_t now);
/* Carries out the WQEs that were rung. True if there were any. */
bool device_transmit(struct device *device);

enum arrival {
    ARRIVE_NOW,         /* a full queue drops the frame */
    ARRIVE_WITH_BUFFER, /* it waits for a buffer */
    ARRIVE_GENTLY,      /* it also waits while the driver has many completions to read */
};

/* Offers a frame of at least MIN_FRAME bytes. False if it has to wait, and is to be offered again.
 */
bool device_receive(struct device *device, const uint8_t *frame, uint32_t length, enum arrival how);
/* Writes the completions that were held back for compression, and raises their events. */
void device_end_burst(struct device *device);

enum { FLAP_MILLISECONDS = 100, PAUSE_MILLISECONDS = 12000 };

/* A fault of a queue or a command waits for its victim. False if the card is past caring. */
bool device_inject(struct device *device, enum fault fault);
/* A failed card answers no command. A dead one moves no frame either. */
bool device_has_failed(const struct device *device);
bool device_is_dead(const struct device *device);
/* Whether firmware itself is down, which a reset of one function does not mend. */
bool device_lacks_firmware(const struct device *device);
/* Readies the device for its end by such a reset, which takes all its objects along. */
void device_abandon(struct device *device);
/* Whether a fault may have made the driver give up on a queue. */
bool device_may_be_left(const struct device *device);
/* Brings up to date the tally of frames that lie in a failed card's rings. */
void device_count_stranded(struct device *device);

/* Whether the driver has an EQ for commands, with which the provider's open ends. */
bool device_is_open(struct device *device);
/* Whether the root table has the rule that lets traffic in. */
bool device_awaits_frames(const struct device *device); /* for delays.command_frames */
bool device_admits_traffic(const struct device *device);
bool device_has_link(const struct device *device);
bool device_has_tx_work(const struct device *device);
bool device_has_unread_rx(struct device *device);
/* The unicast address that the function answers to. */
uint64_t device_address(const struct device *device);
