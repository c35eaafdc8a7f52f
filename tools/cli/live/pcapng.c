/* SPDX-License-Identifier: BSD-3-Clause */
#include "pcapng.h"

#include <time.h>

enum { SECTION = 0x0a0d0d0a, INTERFACE = 1, STATISTICS = 5, PACKET = 6 };
enum { SHB_USERAPPL = 4, IF_NAME = 2, IF_TSRESOL = 9, EPB_FLAGS = 2, EPB_DROPCOUNT = 4 };
enum { COMMENT = 1, ISB_OSDROP = 7, ISB_USRDELIV = 8 };
enum { BYTE_ORDER_MAGIC = 0x1a2b3c4d, LINKTYPE_ETHERNET = 1, MAX_NAME = 1024 };

/* The body of the block that is being made. */
static struct {
    uint32_t size;
    uint8_t bytes[MAX_SNAP_LEN + 256];
} body;

static void put(const void *data, size_t size)
{
    memcpy(body.bytes + body.size, data, size);
    for (body.size += (uint32_t)size; body.size % 4;)
        body.bytes[body.size++] = 0;
}

static void put_word(uint32_t word)
{
    put(&word, sizeof(word));
}

static void put_halves(uint16_t first, uint16_t second)
{
    put((uint16_t[]){first, second}, 4);
}

static void put_option(uint16_t code, const void *data, size_t size)
{
    put_halves(code, (uint16_t)size);
    put(data, size);
}

static void put_interface_and_time(uint32_t interface, uint64_t wall_ns)
{
    put_word(interface);
    put_word((uint32_t)(wall_ns >> 32));
    put_word((uint32_t)wall_ns);
}

static void write_block(struct records *out, uint32_t type)
{
    const uint32_t header[] = {type, body.size + 16};

    put_word(0); /* the end of the options */
    put_word(header[1]);
    uint8_t *block = records_add(out, header[1], type == PACKET);

    memcpy(block, header, sizeof(header));
    memcpy(block + sizeof(header), body.bytes, body.size);
    body.size = 0;
}

void pcapng_begin(struct records *out)
{
    static const char program[] = "spinwire " SPW_VERSION;

    put_word(BYTE_ORDER_MAGIC);
    put_halves(1, 0);
    put(&(int64_t){-1}, sizeof(int64_t)); /* the section's length is not known */
    put_option(SHB_USERAPPL, program, strlen(program));
    write_block(out, SECTION);
}

uint32_t pcapng_add_interface(struct records *out, const char *name, uint32_t snap_len)
{
    static uint32_t count;

    put_halves(LINKTYPE_ETHERNET, 0);
    put_word(snap_len);
    put_option(IF_NAME, name, strnlen(name, MAX_NAME));
    put_option(IF_TSRESOL, &(uint8_t){9}, 1);
    write_block(out, INTERFACE);
    return count++;
}

void pcapng_add(struct records *out, uint32_t interface, const struct record *record)
{
    const uint32_t flags = record->direction == CAPTURE_IN ? 1 : 2;

    put_interface_and_time(interface, record->wall_ns);
    put_word(record->kept);
    put_word(record->len);
    put(record + 1, record->kept);
    if (record->reason_len)
        put_option(COMMENT, (const uint8_t *)(record + 1) + record->kept, record->reason_len);
    put_option(EPB_FLAGS, &flags, sizeof(flags));
    if (record->lost_before)
        put_option(EPB_DROPCOUNT, &record->lost_before, sizeof(record->lost_before));
    write_block(out, PACKET);
}

void pcapng_end(struct records *out, uint64_t written, uint64_t lost)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    put_interface_and_time(0, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
    put_option(ISB_OSDROP, &lost, sizeof(lost));
    put_option(ISB_USRDELIV, &written, sizeof(written));
    write_block(out, STATISTICS);
}
