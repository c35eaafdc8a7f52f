/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives from a null port with COUNT rules over 8 masks, and prints the nanoseconds for each
 * frame. Such a port gives back what its buffers last held, so each is left with a frame for a rule
 * picked at random, whose mark it must then get. The packets stay in the cache, so that only the
 * rules' own memory can make a difference.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <spinwire/spinwire.h>

enum { MASKS = 8, BURST = 32, FRAMES = 1600000, FIRST_PORT = 1024 };

/* The prefix lengths of the source and destination addresses and ports. */
static const unsigned masks[MASKS][4] = {{0, 32, 0, 0},    {0, 24, 0, 0},  {32, 0, 0, 0},
                                         {24, 0, 0, 16},   {32, 32, 0, 0}, {0, 28, 0, 16},
                                         {32, 32, 16, 16}, {24, 24, 16, 0}};

struct frame {
    struct spw_eth eth;
    struct spw_ipv4 ip;
    struct spw_udp udp;
};

static unsigned rule_count;
static bool is_right;

/* An odd factor gives each rule networks of its own. */
static void address_to(struct frame *frame, uint32_t rule)
{
    frame->ip.src = htonl(rule * 2654435761U << 8 | 17);
    frame->ip.dst = htonl(rule * 2246822519U << 8 | 99);
    frame->udp.src_port = htons((uint16_t)(FIRST_PORT + rule));
    frame->udp.dst_port = htons((uint16_t)(1 + rule % 1000));
}

static int add_rule(uint32_t rule)
{
    const unsigned *mask = masks[rule % MASKS];
    char text[200], src[INET_ADDRSTRLEN], dst[INET_ADDRSTRLEN];
    struct spw_flow_rule parsed = {.size = sizeof(parsed)};
    struct frame frame;

    address_to(&frame, rule);
    inet_ntop(AF_INET, &(uint32_t){frame.ip.src}, src, sizeof(src));
    inet_ntop(AF_INET, &(uint32_t){frame.ip.dst}, dst, sizeof(dst));
    snprintf(text, sizeof(text),
             "ipv4.src=%s/%u ipv4.dst=%s/%u udp.src=%u/%u udp.dst=%u/%u => mark %u", src, mask[0],
             dst, mask[1], mask[2] ? ntohs(frame.udp.src_port) : 0, mask[2],
             mask[3] ? ntohs(frame.udp.dst_port) : 0, mask[3], rule + 1);
    return spw_flow_parse(text, &parsed) || spw_flow_add(0, &parsed, NULL);
}

static double cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static unsigned receive(void *queue)
{
    const struct frame model = {.eth.type = htons(SPW_ETH_IPV4),
                                .ip = {.version_ihl = 0x45, .total_len = htons(28), .proto = 17}};
    struct spw_packet *packets[BURST];
    unsigned n = spw_rx_burst(queue, packets, BURST), received = 0, right = 0, spoilt = 0;
    uint64_t chance = 1;
    const double start = cpu_ns();

    spw_packet_free_bulk(packets, n);
    if (!n || spw_stopping())
        return 0;
    for (; received < FRAMES; received += n) {
        n = spw_rx_burst(queue, packets, BURST);
        for (unsigned i = 0; i < n; i++) {
            struct frame *frame = (struct frame *)spw_packet_data(packets[i]);

            if (!memcmp(&frame->eth, &model.eth, sizeof(model.eth))) {
                right +=
                    spw_packet_mark(packets[i]) == ntohs(frame->udp.src_port) - FIRST_PORT + 1U;
            } else { /* It is new, or the pool has kept a list in it. */
                *frame = model;
                spoilt++;
            }
            chance = chance * 6364136223846793005U + 1442695040888963407U;
            address_to(frame, (uint32_t)((chance >> 32) * rule_count >> 32));
        }
        spw_packet_free_bulk(packets, n);
    }
    printf("%f\n", (cpu_ns() - start) / received);
    is_right = right + spoilt == received && spoilt < received / 16;
    spw_stop();
    return 1;
}

static int run(void)
{
    int err = spw_port_open(0, NULL);

    for (uint32_t rule = 0; !err && rule < rule_count; rule++)
        err = add_rule(rule);
    return err || spw_poller_add(0, receive, spw_port_rxq(0, 0)) || spw_run();
}

int main(int argc, char **argv)
{
    const bool failed = spw_init(&argc, &argv, NULL) || argc != 2 ||
                        !(rule_count = (unsigned)strtoul(argv[1], NULL, 10)) || run();

    if (spw_cleanup() || failed || !is_right) {
        fprintf(stderr, "%s\n", failed || is_right ? spw_error() : "a frame got the wrong mark");
        return 1;
    }
    return 0;
}
