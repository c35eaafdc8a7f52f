/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The work that both sides of the soft_ rows do: take TCP packets from a pool whose buffers hold
 * them already, finish them as a card would, and free them. A packet that is longer than a frame is
 * cut. Each side defines send_burst().
 */
#ifndef BENCH_OFFLOAD_WORK_H
#define BENCH_OFFLOAD_WORK_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HEADERS_LEN = 54, MSS = 1460, MAX_FRAME = HEADERS_LEN + MSS, BURST = 32, POOL_SIZE = 511 };

static uint32_t packet_len, burst_size, checked_bytes;

/* If `checked`, it gives each frame to check_frame(). Returns false if one was not sent. */
static bool send_burst(bool checked);

static void choose_work(const char *len)
{
    packet_len = (uint32_t)strtoul(len, NULL, 10);
    burst_size = packet_len > MAX_FRAME ? 1 : BURST;
}

static uint8_t payload_byte(uint32_t offset)
{
    return (uint8_t)(offset * 2654435761U >> 24);
}

static void write_packet(uint8_t *to)
{
    static const uint8_t headers[HEADERS_LEN] = {
        [12] = 8, [14] = 0x45, [22] = 64, 6, 0x5a, 0x5a, 192,         0,    2,           1,   192,
        0,        2,           2,         4, 0,    0,    [46] = 0x50, 0x18, [50] = 0x5a, 0x5a};

    memcpy(to, headers, sizeof(headers));
    to[16] = (uint8_t)((packet_len - 14) >> 8);
    to[17] = (uint8_t)(packet_len - 14);
    for (uint32_t i = HEADERS_LEN; i < packet_len; i++)
        to[i] = payload_byte(i - HEADERS_LEN);
}

static bool sums_to_ones(uint32_t sum, const uint8_t *bytes, uint32_t len)
{
    for (uint32_t i = 0; i < len; i++)
        sum += (uint32_t)bytes[i] << (i % 2 ? 0 : 8);
    return sum % 0xffff == 0;
}

/* Counts its payload in checked_bytes, if it is the next one and is right. */
static void check_frame(const uint8_t *frame, uint32_t len)
{
    const uint32_t payload = packet_len - HEADERS_LEN, offset = checked_bytes % payload;
    bool is_right = len == (payload - offset > MSS ? MSS : payload - offset) + HEADERS_LEN &&
                    (uint32_t)(frame[16] << 8 | frame[17]) == len - 14 &&
                    (uint32_t)(frame[40] << 8 | frame[41]) == offset &&
                    sums_to_ones(0, frame + 14, 20) &&
                    sums_to_ones(6 + len - 34, frame + 26, len - 26);

    for (uint32_t i = HEADERS_LEN; i < len; i++)
        is_right &= frame[i] == payload_byte(offset + i - HEADERS_LEN);
    checked_bytes += is_right ? len - HEADERS_LEN : 0;
}

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Prints the frames that it makes in a second. */
static int measure(void)
{
    const uint32_t payload = packet_len - HEADERS_LEN;
    const uint32_t frames = burst_size * ((payload + MSS - 1) / MSS), rounds = (1 << 21) / frames;

    if (!send_burst(true) || checked_bytes != burst_size * payload) {
        fprintf(stderr, "the frame after %u bytes of payload is wrong\n", checked_bytes);
        return 1;
    }
    const double start = cpu_seconds();

    for (uint32_t round = 0; round < rounds; round++)
        if (!send_burst(false))
            return 1;
    printf("%.0f\n", (double)frames * rounds / (cpu_seconds() - start));
    return 0;
}

#endif
