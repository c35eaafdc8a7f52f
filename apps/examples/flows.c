/* SPDX-License-Identifier: BSD-3-Clause */
/* Steers port 0's DNS to a queue of its own, drops a network, and shows what each rule counted. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include <spinwire/spinwire.h>

enum { DNS_MARK = 53 };

static uint64_t marked;
static enum spw_drop_reason inspected;

static unsigned receive(void *queue)
{
    struct spw_packet *packets[64];
    unsigned n = spw_rx_burst(queue, packets, 64);

    for (unsigned i = 0; i < n; i++)
        marked += spw_packet_mark(packets[i]) == DNS_MARK;
    spw_drop(0, inspected, packets, n);
    return n;
}

static int show(uint64_t id)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};
    struct spw_flow_counters counters = {.size = sizeof(counters)};
    char text[SPW_FLOW_TEXT_SIZE];

    if (spw_flow_get(0, id, &rule) || spw_flow_format(&rule, text, sizeof(text)) < 0 ||
        spw_flow_query(0, id, &counters))
        return -1;
    printf("%" PRIu64 " packets: %s\n", counters.packets, text);
    return 0;
}

static int run(void)
{
    const struct spw_port_config config = {
        .size = sizeof(config), .promiscuous = true, .rx_queues = 2};
    const struct spw_flow_rule dns = {
        .size = sizeof(dns),
        .priority = 1,
        .match = {{.field = SPW_FLOW_UDP_DST, .value.number = 53}},
        .count = true,
        .mark = DNS_MARK,
        .fate = SPW_FLOW_QUEUE,
        .queue = 1,
    };
    const struct spw_rss all_to_queue_0 = {.size = sizeof(all_to_queue_0), .table_size = 1};
    struct spw_flow_rule block = {.size = sizeof(block)};
    uint64_t dns_id, block_id;

    if (spw_port_open(0, &config) || spw_port_set_rss(0, &all_to_queue_0) ||
        spw_flow_add(0, &dns, &dns_id) ||
        spw_flow_parse("ipv4.src=192.0.2.0/24 => count, drop", &block) ||
        spw_flow_add(0, &block, &block_id))
        return -1;
    if (spw_drop_reason_add("inspected", &inspected) ||
        spw_poller_add(0, receive, spw_port_rxq(0, 0)) ||
        spw_poller_add(0, receive, spw_port_rxq(0, 1)) || spw_run())
        return -1;
    printf("%" PRIu64 " packets were marked\n", marked);
    return show(dns_id) || show(block_id);
}

int main(int argc, char **argv)
{
    int err = spw_init(&argc, &argv, NULL);

    if (err == -ECANCELED) /* --help or --version */
        return puts(spw_error()) == EOF;
    bool failed = err || run();
    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return 0;
}
