/* SPDX-License-Identifier: BSD-3-Clause */
#include "frames.h"

#include "stamp.h"

enum { IP_AT = 14, UDP_AT = 34, TTL = 64, PROTOCOL_UDP = 17, IMIX_STEPS = 12 };

/* The simple IMIX, 7:4:1, with the large frames spread out. */
static const unsigned imix[IMIX_STEPS] = {64, 594, 64, 64, 594, 64, 1518, 64, 594, 64, 64, 594};

double mean_size(unsigned size)
{
    unsigned sum = 0;

    for (unsigned i = 0; i < IMIX_STEPS; i++)
        sum += size == SIZE_IMIX ? imix[i] : size;
    return (double)sum / (double)IMIX_STEPS;
}

unsigned largest_size(unsigned size)
{
    return size == SIZE_IMIX ? 1518 : size;
}

static void put16(uint8_t *to, uint32_t value)
{
    const uint16_t big = htobe16((uint16_t)value);

    memcpy(to, &big, sizeof(big));
}

static void put32(uint8_t *to, uint32_t value)
{
    const uint32_t big = htobe32(value);

    memcpy(to, &big, sizeof(big));
}

void frames_init(struct frames *frames, const uint8_t *source_mac, const uint8_t *destination_mac)
{
    *frames = (struct frames){
        .headers = {[12] = 0x08, [IP_AT] = 0x45, [IP_AT + 8] = TTL, [IP_AT + 9] = PROTOCOL_UDP}};
    memcpy(frames->headers, destination_mac, SPW_MAC_LEN);
    memcpy(frames->headers + SPW_MAC_LEN, source_mac, SPW_MAC_LEN);
}

void frames_seek(struct frames *frames, unsigned size, uint64_t number)
{
    frames->size = size;
    frames->imix_step = (unsigned)(number % IMIX_STEPS);
    frames->flow = number %= options.flows;
    for (int field = 0; field < FIELDS; field++) {
        const struct range *range = &options.ranges[field];
        const uint64_t width = (uint64_t)range->last - range->first + 1;

        frames->values[field] = range->first + (uint32_t)(number % width);
        number /= width;
    }
}

static void next_flow(struct frames *frames)
{
    if (++frames->flow == options.flows) {
        frames->flow = 0;
        for (int field = 0; field < FIELDS; field++)
            frames->values[field] = options.ranges[field].first;
        return;
    }
    for (int field = 0; field < FIELDS && frames->values[field]++ == options.ranges[field].last;
         field++)
        frames->values[field] = options.ranges[field].first;
}

static uint32_t next_len(struct frames *frames)
{
    if (frames->size != SIZE_IMIX)
        return frames->size - FCS_LEN;
    const unsigned size = imix[frames->imix_step];

    frames->imix_step = (frames->imix_step + 1) % IMIX_STEPS;
    return size - FCS_LEN;
}

static uint32_t ip_checksum(uint32_t ip_len, uint32_t source, uint32_t destination)
{
    uint32_t sum = 0x4500 + (TTL << 8 | PROTOCOL_UDP) + ip_len + (source >> 16) +
                   (source & 0xffff) + (destination >> 16) + (destination & 0xffff);

    sum = (sum >> 16) + (sum & 0xffff);
    return ~(sum + (sum >> 16));
}

/* The UDP checksum stays 0, for "none", so that a stamp can be written at the last moment. */
void frames_build(struct frames *frames, struct spw_packet *const *packets, unsigned n)
{
    const uint32_t *values = frames->values;

    for (unsigned i = 0; i < n; i++) {
        const uint32_t len = next_len(frames);
        uint8_t *frame = spw_packet_append(packets[i], len);

        memcpy(frame, frames->headers, HEADERS_LEN);
        put16(frame + IP_AT + 2, len - IP_AT);
        put16(frame + IP_AT + 10,
              ip_checksum(len - IP_AT, values[SOURCE_IP], values[DESTINATION_IP]));
        put32(frame + IP_AT + 12, values[SOURCE_IP]);
        put32(frame + IP_AT + 16, values[DESTINATION_IP]);
        put16(frame + UDP_AT, values[SOURCE_PORT]);
        put16(frame + UDP_AT + 2, values[DESTINATION_PORT]);
        put16(frame + UDP_AT + 4, len - UDP_AT);
        if (len > HEADERS_LEN + STAMP_LEN)
            memset(frame + HEADERS_LEN, 0, len - HEADERS_LEN - STAMP_LEN);
        next_flow(frames);
    }
}
