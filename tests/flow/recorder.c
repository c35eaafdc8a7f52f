/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Prints each packet that port 0 receives, and at the end its rules and their counts. What no rule
 * steers comes to queue 0. Its options: "marks-only" reads no hashes; "strict" is not promiscuous;
 * "churn" first takes out half of the rules and puts them back in another order.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <spinwire/spinwire.h>

enum { QUEUES = 8, MAX_RULES = 1000 };

static unsigned record(void *unused)
{
    struct spw_packet *packets[64];
    unsigned total = 0;

    (void)unused;
    for (unsigned queue = 0; queue < QUEUES; queue++) {
        unsigned n = spw_rx_burst(spw_port_rxq(0, queue), packets, 64);

        for (unsigned i = 0; i < n; i++) {
            const uint8_t *data = spw_packet_data(packets[i]);

            printf("packet %u %u %u ", queue, spw_packet_mark(packets[i]),
                   spw_packet_hash(packets[i]));
            for (uint32_t at = 0; at < spw_packet_len(packets[i]); at++)
                printf("%02x", data[at]);
            printf("\n");
        }
        spw_packet_free_bulk(packets, n);
        total += n;
    }
    return total;
}

static int churn(void)
{
    static struct spw_flow_rule rules[MAX_RULES];
    uint64_t ids[MAX_RULES];
    int count = spw_flow_list(0, ids, MAX_RULES), taken = 0;

    for (int i = 0; i < count; i += 2, taken++) {
        rules[taken].size = sizeof(*rules);
        if (spw_flow_get(0, ids[i], &rules[taken]) || spw_flow_remove(0, ids[i]))
            return -1;
    }
    while (taken--)
        if (spw_flow_add(0, &rules[taken], NULL))
            return -1;
    return 0;
}

static int show_rules(void)
{
    uint64_t ids[MAX_RULES];
    int count = spw_flow_list(0, ids, MAX_RULES);

    for (int i = 0; i < count; i++) {
        struct spw_flow_counters counters = {.size = sizeof(counters)};
        struct spw_flow_rule rule = {.size = sizeof(rule)};
        char text[SPW_FLOW_TEXT_SIZE];

        if (spw_flow_get(0, ids[i], &rule) || spw_flow_format(&rule, text, sizeof(text)) < 0 ||
            (rule.count && spw_flow_query(0, ids[i], &counters)))
            return -1;
        printf("rule %" PRIu64 " %" PRIu64 " %s\n", counters.packets, counters.bytes, text);
    }
    return 0;
}

static int run(const char *option)
{
    const struct spw_port_config config = {
        .size = sizeof(config),
        .promiscuous = strcmp(option, "strict") != 0,
        .rx_queues = QUEUES,
        .rx_descriptors = 256,
        .rx_metadata = strcmp(option, "marks-only") ? 0 : SPW_RX_MARK,
    };
    const struct spw_rss to_queue_0 = {
        .size = sizeof(to_queue_0), .symmetric = true, .table_size = 1};

    return spw_port_open(0, &config) || spw_port_set_rss(0, &to_queue_0) ||
           (!strcmp(option, "churn") && churn()) || spw_poller_add(0, record, NULL) || spw_run() ||
           show_rules();
}

int main(int argc, char **argv)
{
    bool failed = spw_init(&argc, &argv, NULL) || run(argc > 1 ? argv[1] : "");

    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return 0;
}
