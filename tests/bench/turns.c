/* SPDX-License-Identifier: BSD-3-Clause */
#include "turns.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/callgrind.h>
#include <x86intrin.h>

#include "../../tools/sim/host/exchange.h"

enum { AUDITED_FRAMES = 8192, LEAD_IN_FRAMES = 4096, LEAD_IN_TURNS = 1024, SAMPLE_FRAMES = 8192 };
enum { MOST_WAITING = 256, MOST_WRITES = 8 * MOST_WAITING, MOST_FRUITLESS_TURNS = 1000, LINE = 64 };
/* No turn's own work takes so long. */
enum { INTERRUPTED_CYCLES = 20000, INTERRUPTED_CYCLES_A_FRAME = 500 };

const uint8_t forwarded_macs[12] = {2, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0x77, 1};
bool auditing = true;
bool (*hand_over)(uint64_t turn);

static struct work work;
static __typeof__(spinwire_sim_exchange) *exchange;
static struct stream arriving = {.macs = {2, 0, 0, 0, 0x77, 1, 2, 1, 1, 1, 1, 1}};
static struct stream leaving, audited;

static struct {
    unsigned room; /* for frames in this turn */
    unsigned fruitless, write_count;
    struct {
        const uint8_t *from, *end;
    } writes[MOST_WRITES];
} turn;

struct timing {
    uint64_t cycles, turns, interrupted;
};

static struct {
    bool cold;
    uint64_t first, end; /* frames, or empty polls */
    struct timing host, clock;
} sample = {.first = AUDITED_FRAMES, .end = AUDITED_FRAMES};

static bool counting;
static uint64_t empty_polls;
static __thread uint64_t began;

void give_up(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(1);
}

static const struct routing *read_routing(const char *path)
{
    const int fd = open(path, O_RDONLY);
    const void *routing = fd < 0 ? MAP_FAILED
                                 : mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ,
                                        MAP_PRIVATE | MAP_POPULATE, fd, 0);

    if (routing == MAP_FAILED)
        give_up("cannot read %s", path);
    close(fd);
    return routing;
}

const struct work *turns_begin(char **arguments)
{
    work = (struct work){.app = !strcmp(arguments[0], "metadata")     ? APP_METADATA
                                : !strcmp(arguments[0], "timestamps") ? APP_TIMESTAMPS
                                : !strcmp(arguments[0], "route")      ? APP_ROUTE
                                                                      : APP_FORWARD,
                         .waiting = (unsigned)strtoul(arguments[1], NULL, 10),
                         .burst = (unsigned)strtoul(arguments[2], NULL, 10),
                         .descriptors = (unsigned)strtoul(arguments[3], NULL, 10),
                         .mixed = !strcmp(arguments[4], "imix")};
    if (work.waiting > MOST_WAITING || work.waiting & (work.waiting - 1))
        give_up("%u frames cannot wait; give a power of two up to %u", work.waiting, MOST_WAITING);
    *(void **)&exchange = dlsym(RTLD_DEFAULT, "spinwire_sim_exchange");
    if (!exchange)
        give_up("there is no simulated card; run this under spinwire-sim --lock-step");
    arriving.mixed = leaving.mixed = audited.mixed = work.mixed;
    if (work.app == APP_ROUTE)
        work.routing = arriving.routing = read_routing(arguments[4]);
    memcpy(leaving.macs, forwarded_macs, sizeof(forwarded_macs));
    return &work;
}

void audit_packet(const struct metadata *packet)
{
    static uint64_t last_timestamp;
    static uint32_t last_hash;

    stream_advance(&audited);
    if (packet->length != audited.length || !packet->ipv4 || packet->tcp != audited.tcp ||
        packet->udp == audited.tcp)
        give_up("packet %" PRIu64 " has the wrong length or type", audited.count);
    /* Each frame is of another flow than the one before. */
    if (packet->has_offloads && (!packet->good_checksums || packet->hash == last_hash))
        give_up("packet %" PRIu64 " lacks its checksum status or its own hash", audited.count);
    last_hash = packet->hash;
    if (work.app == APP_TIMESTAMPS && (!packet->timestamp || packet->timestamp < last_timestamp))
        give_up("packet %" PRIu64 " has no timestamp, or an early one", audited.count);
    last_timestamp = packet->timestamp;
}

/* Frames arrive only once all before them have left, so that every poll finds as many. */
static const uint8_t *next_frame(void *unused, uint32_t *length)
{
    (void)unused;
    if (!turn.room || (turn.room == work.waiting && leaving.count != arriving.count))
        return NULL;
    turn.room--;
    stream_advance(&arriving);
    *length = arriving.length;
    return arriving.frame;
}

/* A router keeps the order only among the frames of one output. */
static const struct stream *expect_routed(const uint8_t *frame)
{
    static struct stream outputs[OUTPUTS];
    struct stream *output = &outputs[frame[5] % OUTPUTS];

    if (frame_number(frame) < output->count || frame_number(frame) >= arriving.count)
        give_up("frame %" PRIu64 " came out twice, or out of turn", frame_number(frame));
    output->routing = work.routing;
    output->is_routed = true;
    output->count = frame_number(frame);
    stream_advance(output);
    leaving.count++;
    return output;
}

static void check_frame(void *unused, const uint8_t *frame, uint32_t length)
{
    const struct stream *expected = work.routing ? expect_routed(frame) : &leaving;

    (void)unused;
    if (!work.routing)
        stream_advance(&leaving);
    if (length != expected->length || memcmp(frame, expected->frame, length) != 0)
        give_up("frame %" PRIu64 " did not come out as it should", leaving.count);
    turn.fruitless = 0;
}

static void note_write(void *unused, const uint8_t *memory, uint32_t length)
{
    (void)unused;
    if (!sample.cold)
        return;
    if (turn.write_count == MOST_WRITES)
        give_up("the card made more than %u writes in a turn", MOST_WRITES);
    turn.writes[turn.write_count].from = memory - (uintptr_t)memory % LINE;
    turn.writes[turn.write_count++].end = memory + length;
}

/* Only after the card's last write, which might make the processor fetch its neighbours again. */
__attribute__((target("clflushopt"))) static void flush_writes(void)
{
    _mm_mfence();
    for (unsigned i = 0; i < turn.write_count; i++)
        for (const uint8_t *line = turn.writes[i].from; line < turn.writes[i].end; line += LINE)
            _mm_clflushopt((void *)line);
    turn.write_count = 0;
}

static void run_card(unsigned frames)
{
    static const struct exchange wire = {NULL, next_frame, check_frame, note_write};

    turn.room = frames;
    while (!exchange(&wire)) {
    }
    flush_writes();
    if (leaving.count != arriving.count && ++turn.fruitless > MOST_FRUITLESS_TURNS)
        give_up("frame %" PRIu64 " never came out", leaving.count + 1);
}

/* Every load and store before it is done, and none after it has begun. */
static inline uint64_t read_clock(void)
{
    _mm_mfence();
    _mm_lfence();
    const uint64_t now = __rdtsc();

    _mm_lfence();
    return now;
}

static void add_turn(struct timing *timing, uint64_t cycles)
{
    timing->turns++;
    if (cycles > INTERRUPTED_CYCLES + INTERRUPTED_CYCLES_A_FRAME * (uint64_t)work.waiting)
        timing->interrupted++;
    else
        timing->cycles += cycles;
}

/* Not a number if all were interrupted, as they seem to be under callgrind. */
static double mean(const struct timing *timing)
{
    return (double)timing->cycles / (double)(timing->turns - timing->interrupted);
}

static void answer(void)
{
    if (work.waiting && !work.routing && audited.count != AUDITED_FRAMES)
        give_up("%" PRIu64 " packets were audited, not %u", audited.count, AUDITED_FRAMES);
    printf("%" PRIu64 " %.0f\n", sample.end - sample.first,
           (mean(&sample.host) - mean(&sample.clock)) * (double)sample.host.turns);
    fflush(stdout);
}

/* After another side's sample, a CPU takes some 10 ms and many laps of the rings to get warm. */
static uint64_t lead_in(void)
{
    const uint64_t turns = RUNNING_ON_VALGRIND ? 0 : hand_over ? 4 * LEAD_IN_TURNS : LEAD_IN_TURNS;

    return LEAD_IN_FRAMES + turns * work.waiting;
}

static bool begin_sample(uint64_t done)
{
    if (!auditing)
        answer();
    const int request = getchar();

    CALLGRIND_START_INSTRUMENTATION;
    auditing = false;
    sample.cold = request == 'c';
    sample.first = done + lead_in();
    sample.end = sample.first + SAMPLE_FRAMES;
    sample.host = sample.clock = (struct timing){0};
    return request != EOF;
}

static bool play_card(void)
{
    const uint64_t offered = work.waiting ? arriving.count : empty_polls++;

    /* The lead-in's last frames must have left before the count begins, as must the sample's. */
    if (offered == sample.first || offered == sample.end) {
        run_card(0);
        if (leaving.count != arriving.count)
            return true;
        counting = offered != sample.end;
        if (!counting && !begin_sample(offered))
            return false;
    }
    if (work.waiting)
        run_card(work.waiting);
    if (counting) {
        const uint64_t before = read_clock();

        add_turn(&sample.clock, read_clock() - before);
    }
    return true;
}

/* Nothing but the clock is counted here, and its cycles are taken off again. */
__attribute__((noinline)) static bool between_turns(uint64_t ended)
{
    if (counting)
        add_turn(&sample.host, ended - began);
    if (hand_over) {
        /* Here, so that the card's reading takes no line from the other thread's cache. */
        run_card(0);
        if (!hand_over(arriving.count / work.waiting))
            return false;
    }
    return play_card();
}

bool card_turn(void)
{
    if (counting)
        CALLGRIND_TOGGLE_COLLECT;
    const bool goes_on = between_turns(read_clock());

    began = read_clock();
    if (counting)
        CALLGRIND_TOGGLE_COLLECT;
    return goes_on;
}
