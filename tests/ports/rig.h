/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The port under test is port 0, on worker 0. What is at the far end of its wire depends on its
 * kind. Frames are numbered, and a frame's length and bytes follow from its number.
 */
#ifndef TESTS_PORTS_RIG_H
#define TESTS_PORTS_RIG_H

#include "support.h"

enum { NEAR, FAR, MAX_FRAME = 1514, MAX_BURST = 512 };

enum far_end {
    NOTHING,   /* frames of 64 bytes come for ever, and those sent vanish */
    FILES,     /* all that will come is there from the start */
    MEMORY,    /* spw_test_put() and spw_test_take() */
    INTERFACE, /* a packet socket on the interface far0 */
    PORT,      /* port 1, on worker 1 */
};

struct kind {
    const char *name;
    const char *options;
    enum far_end far_end;
    const char *preparation; /* a command, run once in a network namespace of our own */
};

extern const struct kind *kind;

/* rig.c */

/* Sets `kind`, and prepares for it. Returns 0, or the program's exit status. */
int rig_choose(const char *name);

uint32_t frame_len(unsigned number);
uint64_t frames_len(unsigned count);
uint32_t write_frame(uint8_t *to, unsigned number);
bool is_frame(const uint8_t *bytes, uint32_t len, unsigned number);
struct spw_packet *make_packet(struct spw_pool *pool, unsigned number);

/* Starts the runtime and opens the wire. `to_come` is how many frames the test will offer. */
void rig_start(struct spw_port_config config, unsigned to_come);
void rig_open(void);
void rig_open_alone(void); /* with no wait for the far end or the link */
void rig_close(void);
void rig_reopen_with(struct spw_pool *pool);
bool has_link(unsigned port);

/* A teardown, which fails if a buffer has leaked. */
int rig_finish(void **state);

/* One burst, made by the port's worker. */
unsigned rx_burst(unsigned port, unsigned queue, struct spw_packet **packets, unsigned n);
unsigned tx_burst(unsigned port, unsigned queue, struct spw_packet **packets, unsigned n);

/* As many bursts as it takes. */
void send_all(unsigned port, unsigned queue, struct spw_packet **packets, unsigned n);

/* far_end.c */

/* With FRAMES_GIVEN, a file of frames to come is there already. */
enum { FRAMES_GIVEN = 1 << 30 };
void far_prepare(unsigned to_come);
void far_open(const struct spw_port_config *config);
void far_close(void);

/* Puts frames on the wire, and returns how many: a wire with flow control may not take all. */
unsigned far_offer(unsigned first, unsigned count);

/* For frames of any kind. The second gives 0 if the port has sent no more yet. */
void far_put(const uint8_t *frame, uint32_t len);
uint32_t far_take(uint8_t *frame, uint32_t room);

/* Waits for these frames, and fails if others come. */
void far_expect(unsigned first, unsigned count);

#endif
