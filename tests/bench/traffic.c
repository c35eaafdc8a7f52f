/* SPDX-License-Identifier: BSD-3-Clause */
#include "traffic.h"

#include <netinet/in.h>
#include <string.h>

/* Past HEADERS_END a frame is all zeros, which add nothing to a checksum. */
enum { IP = 14, ADDRESSES = 26, L4 = 34, NUMBER = 54, HEADERS_END = 60, FLOWS = 1024 };

static void put16(uint8_t *at, uint64_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static uint16_t checksum(uint32_t sum, const uint8_t *from, const uint8_t *end)
{
    for (; from < end; from += 2)
        sum += (uint32_t)from[0] << 8 | from[1];
    return (uint16_t)(0xffff - sum % 0xffff);
}

/* SplitMix64's output function. */
static uint64_t scramble(uint64_t number)
{
    number *= 0x9e3779b97f4a7c15;
    number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
    number = (number ^ number >> 27) * 0x94d049bb133111eb;
    return number ^ number >> 31;
}

static void choose_kind(struct stream *stream)
{
    stream->length = HEADERS_END;
    if (!stream->mixed)
        return;
    const uint64_t random = scramble(stream->count), twelfth = random / 8 % 12;

    stream->tcp ^= random % 8 == 0;
    if (twelfth >= 7)
        stream->length = twelfth == 11 ? LONGEST_FRAME : 590;
}

void gateway_macs(unsigned gateway, uint8_t macs[12])
{
    memcpy(macs, (uint8_t[]){2, 0, 0, 0, 1, gateway, 2, 0, 0, 0, 0x77, 1 + gateway % OUTPUTS}, 12);
}

static void choose_destination(struct stream *stream)
{
    const struct routing *routing = stream->routing;
    const struct prefix *destination =
        &routing->prefixes[routing->route_count + stream->count % routing->destination_count];

    memcpy(stream->frame + ADDRESSES + 4, destination->address, 4);
    if (stream->is_routed) {
        gateway_macs(destination->gateway, stream->frame);
        stream->frame[IP + 8]--;
    }
}

uint64_t frame_number(const uint8_t *frame)
{
    uint64_t number = 0;

    memcpy(&number, frame + NUMBER, HEADERS_END - NUMBER);
    return number;
}

void stream_advance(struct stream *stream)
{
    static const uint8_t model[HEADERS_END] = {
        [12] = 8, 0, 0x45, [IP + 8] = 64, [ADDRESSES] = 198, 18, 0, 1, 198, 19, 0, 1, 0, 0, 0, 9};
    uint8_t *frame = stream->frame;

    choose_kind(stream);
    const uint8_t protocol = stream->tcp ? IPPROTO_TCP : IPPROTO_UDP;

    memcpy(frame, model, sizeof(model));
    memcpy(frame, stream->macs, sizeof(stream->macs));
    if (stream->routing)
        choose_destination(stream);
    put16(frame + IP + 2, stream->length - IP);
    frame[IP + 9] = protocol;
    put16(frame + IP + 10, checksum(0, frame + IP, frame + L4) % 0xffff);
    put16(frame + L4, 1024 + stream->count % FLOWS);
    if (stream->tcp)
        put16(frame + L4 + 12, 0x5010); /* no options; ACK */
    else
        put16(frame + L4 + 4, stream->length - L4);
    memcpy(frame + NUMBER, &stream->count, HEADERS_END - NUMBER);
    put16(frame + L4 + (stream->tcp ? 16 : 6),
          checksum(protocol + stream->length - L4, frame + ADDRESSES, frame + HEADERS_END));
    stream->count++;
}
