/* SPDX-License-Identifier: BSD-3-Clause */
/* The matcher through its public face: order, changes under traffic, and refusals. */
#include <arpa/inet.h>

#include "base/util.h"
#include "support.h"

struct frame {
    struct spw_eth eth;
    struct spw_ipv4 ip;
    struct spw_udp udp;
};

enum { PACKETS = 100 };

static struct spw_acl *acl;
static struct spw_pool *pool;
static struct spw_packet *packets[PACKETS];

static void address_to(struct spw_packet *packet, uint32_t address, uint16_t port)
{
    *(struct frame *)spw_packet_data(packet) =
        (struct frame){.eth.type = htons(SPW_ETH_IPV4),
                       .ip = {.version_ihl = 0x45, .proto = 17, .dst = htonl(address)},
                       .udp.dst_port = htons(port)};
}

static int set_up(void **state)
{
    (void)state;
    init_workers(2, "--no-pci");
    pool = make_pool(2048, 0);
    assert_int_equal(spw_packet_alloc_bulk(pool, packets, PACKETS), PACKETS);
    for (size_t i = 0; i < PACKETS; i++) {
        spw_packet_append(packets[i], sizeof(struct frame));
        address_to(packets[i], 0x0a000001, 53);
    }
    return spw_acl_create(&acl);
}

static int tear_down(void **state)
{
    spw_packet_free_bulk(packets, PACKETS);
    spw_acl_destroy(acl);
    return clean_up(state);
}

static uint32_t verdict_of(struct spw_packet *packet)
{
    uint32_t verdict;

    spw_acl_classify(acl, &packet, 1, &verdict);
    return verdict;
}

struct listed {
    uint64_t id; /* 0 while it is not in the ACL */
    uint32_t priority, address, prefix, port;
};

static bool is_before(const struct listed *rule, const struct listed *other)
{
    return rule->priority != other->priority ? rule->priority < other->priority
                                             : rule->id < other->id;
}

static uint32_t first_in_list(const struct listed *rules, size_t n, uint32_t address, uint32_t port)
{
    const struct listed *first = NULL;

    for (const struct listed *rule = rules; rule < rules + n; rule++)
        if (rule->id && !((rule->address ^ address) >> (32 - rule->prefix)) &&
            (!rule->port || rule->port == port) && (!first || is_before(rule, first)))
            first = rule;
    return first ? (uint32_t)(first - rules) + 1 : 0;
}

/* Tables grow, empty and come back, and many rules share a value. */
static void rules_that_come_and_go_match_as_a_list_does(void **state)
{
    static struct listed rules[3000];
    uint32_t expected[PACKETS], verdicts[PACKETS], hits = 0;
    uint64_t seed = 1;
    char text[200];

    (void)state;
    for (unsigned round = 0; round < 40; round++) {
        const unsigned percent_in = round % 10 == 9 ? 0 : round % 10 * 12 + 1;

        for (struct listed *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
            const bool is_wanted = next_random(&seed) % 100 < percent_in;

            if (rule->id && !is_wanted) {
                assert_ok(spw_acl_remove(acl, rule->id));
                rule->id = 0;
            } else if (!rule->id && is_wanted) {
                *rule = (struct listed){0, next_random(&seed) % 4, next_random(&seed) % 4096,
                                        32 - next_random(&seed) % 4, next_random(&seed) % 3};
                snprintf(text, sizeof(text),
                         "priority %u ipv4.dst=0.0.%u.%u/%u udp.dst=%u/%u => mark %td",
                         rule->priority, rule->address >> 8, rule->address & 255, rule->prefix,
                         rule->port, rule->port ? 16 : 0, rule - rules + 1);
                const int err = spw_acl_add(acl, text, &rule->id);

                assert_true(!err || err == -EEXIST);
            }
        }
        for (size_t i = 0; i < PACKETS; i++) {
            const uint32_t address = next_random(&seed) % 4096, port = next_random(&seed) % 3 + 1;

            address_to(packets[i], address, (uint16_t)port);
            hits += !!(expected[i] = first_in_list(rules, ARRAY_SIZE(rules), address, port));
        }
        spw_acl_classify(acl, packets, PACKETS, verdicts);
        assert_memory_equal(verdicts, expected, sizeof(expected));
    }
    assert_in_range(hits, 1000, 3000);
}

static atomic_uint bursts, misses;

static unsigned classify(void *unused)
{
    uint32_t verdicts[PACKETS];

    (void)unused;
    spw_acl_classify(acl, packets, PACKETS, verdicts);
    for (size_t i = 0; i < PACKETS; i++)
        misses += verdicts[i] != SPW_ACL_DROP;
    bursts++;
    return 1;
}

/* Each lies in another table, which is searched before or after that of the one it replaces. */
static void no_frame_slips_between_a_rule_and_its_successor(void **state)
{
    static const char *const rules[] = {"udp.dst=53 => drop", "ipv4.dst=10.0.0.0/8 => drop",
                                        "ipv4.dst=10.0.0.1 => drop"};
    uint64_t old, new;

    (void)state;
    assert_ok(spw_acl_add(acl, "udp.dst=1 => pass", NULL));
    assert_ok(spw_acl_add(acl, "ipv4.dst=11.0.0.0/8 => pass", NULL));
    assert_ok(spw_acl_add(acl, rules[0], &old));
    assert_ok(spw_poller_add(0, classify, NULL) || spw_start());
    for (unsigned i = 1; i < 200; i++, old = new) {
        const unsigned before = bursts;

        assert_ok(spw_acl_add(acl, rules[i % ARRAY_SIZE(rules)], &new));
        assert_ok(spw_acl_remove(acl, old));
        wait_until(bursts > before + 1);
    }
    assert_ok(spw_poller_remove(0, classify, NULL));
    assert_int_equal(misses, 0);
}

/*
 * Many masks make a search slow, so that the writer overtakes it again and again. The rule for all
 * the frames moves between the last table and the first.
 */
static void no_frame_slips_past_a_writer_that_never_rests(void **state)
{
    static const char *const rules[] = {"udp.dst=53 => drop", "ipv4.dst=10.0.0.1 => drop"};
    uint64_t old, new;
    char text[100];

    (void)state;
    assert_ok(spw_acl_add(acl, "udp.dst=1 => pass", NULL));
    for (unsigned mask = 1; mask < 200; mask++) {
        snprintf(text, sizeof(text), "udp.src=%u/%#x => pass", mask, mask);
        assert_ok(spw_acl_add(acl, text, NULL));
    }
    assert_ok(spw_acl_add(acl, "ipv4.dst=11.0.0.1 => pass", NULL));
    assert_ok(spw_acl_add(acl, rules[0], &old));
    bursts = misses = 0;
    assert_ok(spw_poller_add(0, classify, NULL) || spw_start());
    for (unsigned i = 1; bursts < 300; i++, old = new) {
        assert_ok(spw_acl_add(acl, rules[i % ARRAY_SIZE(rules)], &new));
        assert_ok(spw_acl_remove(acl, old));
    }
    assert_ok(spw_poller_remove(0, classify, NULL));
    assert_int_equal(misses, 0);
}

static void a_rule_counts_the_frames_of_every_thread(void **state)
{
    struct spw_flow_counters counters = {.size = sizeof(counters)};
    uint64_t rule;

    (void)state;
    bursts = 0;
    assert_ok(spw_acl_add(acl, "udp.dst=53 => count, drop", &rule));
    assert_ok(spw_poller_add(0, classify, NULL) || spw_poller_add(1, classify, NULL) ||
              spw_start());
    while (bursts < 3000)
        classify(NULL);
    assert_ok(spw_poller_remove(0, classify, NULL) || spw_poller_remove(1, classify, NULL));
    assert_ok(spw_acl_query(acl, rule, &counters));
    assert_int_equal(counters.packets, (uint64_t)bursts * PACKETS);
    assert_int_equal(counters.bytes, counters.packets * sizeof(struct frame));
}

static void verdicts_counts_and_defaults(void **state)
{
    struct spw_flow_counters counters = {.size = sizeof(counters)};
    uint64_t dns, rest;

    (void)state;
    assert_int_equal(verdict_of(packets[0]), 0);
    assert_ok(spw_acl_add(acl, "all-default => drop", &rest));
    assert_ok(spw_acl_add(acl, "priority 9 udp.dst=53 => count, pass", &dns));
    address_to(packets[1], 1, 54);
    assert_int_equal(verdict_of(packets[0]), 0);
    assert_int_equal(verdict_of(packets[1]), SPW_ACL_DROP);

    /* The same frame, with its headers split over two segments. */
    struct spw_packet *head = spw_packet_alloc(pool), *tail = spw_packet_alloc(pool);

    spw_packet_read(packets[0], 0, spw_packet_append(head, 20), 20);
    spw_packet_read(packets[0], 20, spw_packet_append(tail, 22), 22);
    assert_ok(spw_packet_chain(head, tail));
    assert_int_equal(verdict_of(head), 0);
    spw_packet_free(head);
    assert_ok(spw_acl_query(acl, dns, &counters));
    assert_true(counters.packets == 2 && counters.bytes == 2 * sizeof(struct frame));
    assert_refused(spw_acl_query(acl, rest, &counters), EINVAL, "does not count");
}

static void bad_rules_are_refused(void **state)
{
    (void)state;
    assert_ok(spw_acl_add(acl, "udp.dst=53 => drop", NULL));
    assert_refused(spw_acl_add(acl, "ip.proto=17 udp.dst=53 => pass", NULL), EEXIST, "already");
    assert_refused(spw_acl_add(acl, "udp.dst=5x => drop", NULL), EINVAL, "column 9");
    assert_refused(spw_acl_add(acl, NULL, NULL), EINVAL, "NULL");
    assert_refused(spw_acl_add(acl, "egress udp.dst=5 => drop", NULL), ENOTSUP, "no direction");
    assert_refused(spw_acl_add(acl, "udp.dst=5 => queue 1", NULL), ENOTSUP, "no queues");
    assert_refused(spw_acl_add(acl, "udp.dst=5 => set udp.src=1", NULL), ENOTSUP, "no frame");
    assert_refused(spw_acl_remove(acl, 99), ENOENT, "no rule 99");
    assert_int_equal(verdict_of(packets[0]), SPW_ACL_DROP);
}

#define case_of(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        case_of(rules_that_come_and_go_match_as_a_list_does),
        case_of(no_frame_slips_between_a_rule_and_its_successor),
        case_of(no_frame_slips_past_a_writer_that_never_rests),
        case_of(a_rule_counts_the_frames_of_every_thread),
        case_of(verdicts_counts_and_defaults),
        case_of(bad_rules_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
