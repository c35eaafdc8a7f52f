/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules that come and go under traffic. It runs under spinwire-sim, with port 0 cabled to port 1.
 */
#include "support.h"

#include "../../drivers/mlx5/fw/command.h"

enum { QUEUES = 3, BACKGROUND_PORT = 7, IN_FLIGHT = 8, FRAME_LEN = 60, DST_PORT_AT = 36 };
enum { NOWHERE = -1, CURRENT_TABLE_CAPS = 0x0f };

/* If it is set, the driver is told that tables can be no larger. */
static unsigned log_table_size;

/* This thread's firmware commands. Those that destroy are never made to fail. */
static _Thread_local long commands, commands_until_failure, objects;

int __real_mlx5_call(struct device *device, struct call *call);
int __real_mlx5_command(struct device *device, const uint8_t *in, size_t in_size, uint8_t *out,
                        size_t out_size);

static void keep_traffic_flowing(void);

int __wrap_mlx5_call(struct device *device, struct call *call)
{
    commands++;
    keep_traffic_flowing();
    if (call->in && !--commands_until_failure)
        return -EREMOTEIO;
    objects += call->in ? 1 : -1;
    return __real_mlx5_call(device, call);
}

int __wrap_mlx5_command(struct device *device, const uint8_t *in, size_t in_size, uint8_t *out,
                        size_t out_size)
{
    commands++;
    keep_traffic_flowing();
    if (!--commands_until_failure)
        return -EREMOTEIO;
    int err = __real_mlx5_command(device, in, in_size, out, out_size);

    if (log_table_size && prm_get(in, mbox_in, opcode) == OP_QUERY_HCA_CAP &&
        prm_get(in, mbox_in, op_mod) == CURRENT_TABLE_CAPS)
        prm_set(prm_at(prm_at(out, query_hca_cap_out, capability), flow_table_nic_cap,
                       flow_table_properties_nic_receive),
                flow_table_prop_layout, log_max_ft_size, log_table_size);
    return err;
}

static struct spw_pool *pool;

static void send_to(unsigned udp_port)
{
    static const uint8_t head[] = {2, 0, 0,  0, 0, 9, 2, 0,  0,  0, 0, 8,  8, 0, 0x45,
                                   0, 0, 46, 0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 0, 1};
    struct spw_packet *packet = spw_packet_alloc(pool);
    uint8_t *data = memset(spw_packet_append(packet, FRAME_LEN), 0, FRAME_LEN);

    memcpy(data, head, sizeof(head));
    data[DST_PORT_AT] = (uint8_t)(udp_port >> 8);
    data[DST_PORT_AT + 1] = (uint8_t)udp_port;
    wait_until(spw_tx_burst(spw_port_txq(0, 0), &packet, 1));
}

/* A flow that no rule under test matches. Some of it is sent before every command. */
static _Thread_local bool flowing;
static struct {
    uint64_t sent, received[QUEUES], marked;
    int probe_queue;
    uint32_t probe_mark;
} traffic;

static uint64_t in_flight(void)
{
    struct spw_packet *packet;
    uint64_t received = 0;

    for (int queue = 0; queue < QUEUES; queue++) {
        while (spw_rx_burst(spw_port_rxq(1, queue), &packet, 1)) {
            const uint8_t *port = (const uint8_t *)spw_packet_data(packet) + DST_PORT_AT;

            if ((port[0] << 8 | port[1]) == BACKGROUND_PORT) {
                traffic.received[queue]++;
                traffic.marked += spw_packet_mark(packet) == BACKGROUND_PORT;
            } else {
                traffic.probe_queue = queue;
                traffic.probe_mark = spw_packet_mark(packet);
            }
            spw_packet_free(packet);
        }
        received += traffic.received[queue];
    }
    return traffic.sent - received;
}

static void send_background(void)
{
    send_to(BACKGROUND_PORT);
    traffic.sent++;
}

static void keep_traffic_flowing(void)
{
    if (flowing && in_flight() < IN_FLIGHT)
        send_background();
}

/* The queue that a frame reaches. Background follows it, to show when it would have come. */
static int probe(unsigned udp_port)
{
    traffic.probe_queue = NOWHERE;
    send_to(udp_port);
    /* The card may complete two frames of one batch in either order, if their queues differ. */
    for (int i = 0; i < 2; i++) {
        send_background();
        wait_until(!in_flight());
    }
    return traffic.probe_queue;
}

static void open_receiver(void)
{
    const struct spw_port_config config = {
        .size = sizeof(config), .promiscuous = true, .rx_queues = QUEUES, .rx_descriptors = 64};
    const struct spw_rss to_queue_0 = {.size = sizeof(to_queue_0), .table_size = 1};

    assert_ok(spw_port_open(1, &config));
    assert_ok(spw_port_set_rss(1, &to_queue_0));
}

static void start(const char *options)
{
    char all[256];

    snprintf(all, sizeof(all), "-a 7f:00.0 -a 7f:00.1 --idle sleep %s", options);
    init_workers(1, all);
    assert_ok(spw_port_open(0, NULL));
    open_receiver();
    pool = port_info(0).pool;
    memset(&traffic, 0, sizeof(traffic));
    assert_ok(spw_start());
    flowing = true;
}

static int finish(void **state)
{
    flowing = false;
    commands_until_failure = log_table_size = 0;
    return clean_up(state);
}

__attribute__((format(printf, 1, 2))) static const struct spw_flow_rule *rule(const char *format,
                                                                              ...)
{
    static struct spw_flow_rule parsed = {.size = sizeof(parsed)};
    char text[SPW_FLOW_TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    assert_ok(spw_flow_parse(text, &parsed));
    return &parsed;
}

static uint64_t add(unsigned port, const struct spw_flow_rule *wanted)
{
    uint64_t id = 0;

    assert_ok(spw_flow_add(port, wanted, &id));
    return id;
}

static struct spw_flow_counters counted(unsigned port, uint64_t id)
{
    struct spw_flow_counters counters = {.size = sizeof(counters)};

    assert_ok(spw_flow_query(port, id, &counters));
    return counters;
}

static void rules_are_validated_added_listed_and_removed(void **state)
{
    struct spw_flow_rule got = {.size = sizeof(got)};
    struct spw_flow_counters counters = {.size = sizeof(counters)};
    uint64_t ids[3] = {0};

    (void)state;
    start("--vdev net_null0");
    long before = commands;
    assert_ok(spw_flow_validate(1, rule("udp.dst=53 => count, drop")));
    assert_int_equal(commands, before);
    assert_int_equal(probe(53), 0);

    uint64_t late = add(1, rule("priority 9 udp.dst=53 => mark 5, queue 2"));
    assert_true(probe(53) == 2 && traffic.probe_mark == 5);
    uint64_t early = add(1, rule("priority 3 udp.dst=52/15 => count, drop"));
    assert_true(probe(53) == NOWHERE && probe(52) == NOWHERE && probe(54) == 0);
    assert_true(counted(1, early).packets == 2 && counted(1, early).bytes == 2 * FRAME_LEN);
    assert_int_equal(spw_flow_list(1, ids, 3), 2);
    assert_true(ids[0] == late && ids[1] == early && !ids[2]);
    assert_ok(spw_flow_get(1, late, &got));
    assert_memory_equal(&got, rule("priority 9 udp.dst=53 => mark 5, queue 2"), sizeof(got));

    assert_refused(spw_flow_validate(1, rule("priority 9 ip.proto=17 udp.dst=53 => drop")), EEXIST,
                   "same priority and matches");
    assert_refused(spw_flow_add(1, rule("=> rss 0-3"), NULL), EINVAL, "no receive queue 3");
    assert_refused(spw_flow_query(1, late, &counters), EINVAL, "does not count");
    assert_refused(spw_flow_remove(0, late), ENOENT, "has no rule");
    assert_ok(spw_port_open(2, NULL));
    assert_ok(spw_flow_add(2, rule("=> drop"), NULL));

    assert_ok(spw_flow_remove(1, early));
    assert_refused(spw_flow_remove(1, early), ENOENT, "has no rule");
    assert_int_equal(probe(53), 2);
    assert_ok(spw_flow_remove(1, late));
    assert_int_equal(probe(53), 0);
    assert_int_equal(port_stats(1).drops[SPW_DROP_RX_RULE], 2);
    assert_int_equal(port_stats(1).dropped, 2);
}

static void closing_a_port_removes_its_rules(void **state)
{
    (void)state;
    start("--flow=1\tudp.dst=80=>queue\t1");
    uint64_t id = add(1, rule("udp.dst=53 => drop"));
    add(1, rule("udp.dst=54 => count, set udp.dst=55, rss 1-2"));
    add(1, rule("egress => drop"));
    assert_true(probe(53) == NOWHERE && probe(80) == 1);

    flowing = false;
    assert_ok(spw_port_close(1));
    assert_refused(spw_flow_list(1, NULL, 0), ENODEV, "port 1");
    open_receiver();
    assert_ok(spw_port_start(1));
    struct spw_link link = {.size = sizeof(link)};
    for (unsigned port = 0; port < 2; port++)
        wait_until(!spw_port_link(port, &link) && link.up);
    assert_int_equal(spw_flow_list(1, NULL, 0), 1);
    assert_refused(spw_flow_remove(1, id), ENOENT, "has no rule");
    assert_true(probe(53) == 0 && probe(80) == 1);
    assert_int_equal(port_stats(1).drops[SPW_DROP_RX_RULE], 1);
}

/* Makes each of the rule's commands fail in turn, and then none. */
static void add_with_failures(unsigned port, const char *text, unsigned udp_port, int queue)
{
    int rules = spw_flow_list(port, NULL, 0), queue_before = probe(udp_port);
    long failures = 0;
    uint64_t id;

    for (;; failures++) {
        commands_until_failure = failures + 1;
        if (!spw_flow_add(port, rule("%s", text), &id))
            break;
        assert_int_equal(spw_flow_list(port, NULL, 0), rules);
        assert_int_equal(probe(udp_port), queue_before);
    }
    commands_until_failure = 0;
    assert_true(failures > 0);
    assert_int_equal(probe(udp_port), queue);
}

static void remove_all(unsigned port)
{
    uint64_t id;

    while (spw_flow_list(port, &id, 1))
        assert_ok(spw_flow_remove(port, id));
}

static void a_rule_goes_in_whole_or_not_at_all(void **state)
{
    long objects_after[2];

    (void)state;
    start("");
    for (int round = 0; round < 2; round++) {
        add_with_failures(1, "priority 5 udp.dst=50 => count, set udp.src=1, rss 2-2", 50, 2);
        add_with_failures(1, "priority 6 udp.dst=51 => drop", 51, NOWHERE);
        add_with_failures(1, "priority 1 dont-trap udp.dst=51 => queue 1", 51, 1);
        add_with_failures(0, "egress udp.dst=52 => count, drop", 52, NOWHERE);
        add_with_failures(0, "egress udp.dst=53 => set udp.dst=50", 53, 2);
        add_with_failures(1, "priority 7 inner.udp.dst=54 => count, rss 1-2 inner", 54, 0);
        assert_int_equal(probe(50), 2);
        remove_all(0);
        remove_all(1);
        objects_after[round] = objects;
    }
    /* What the first round made to be shared stays. */
    assert_int_equal(objects_after[0], objects_after[1]);
    wait_until(!in_flight());
    assert_int_equal(traffic.received[0], traffic.sent);
}

static void inner_rss_goes_on_whole_or_not_at_all(void **state)
{
    struct spw_rss rss = {.size = sizeof(rss), .table_size = 1, .inner = true};
    long failures = 0;

    (void)state;
    start("");
    const long before = objects;

    for (; commands_until_failure = failures + 1, spw_port_set_rss(1, &rss); failures++)
        assert_int_equal(objects, before);
    commands_until_failure = 0;
    assert_true(failures > 0 && objects > before);
    rss.inner = false;
    assert_ok(spw_port_set_rss(1, &rss));
    assert_int_equal(objects, before);
    wait_until(!in_flight());
    assert_int_equal(traffic.received[0], traffic.sent);
}

/* Returns how many commands it took. */
static long add_and_remove(unsigned count)
{
    static uint64_t ids[10000];
    long before = commands;

    for (unsigned i = 0; i < count; i++)
        ids[i] = add(1, rule("priority %u udp.dst=%u => mark %u, queue 1", i % 3, 1000 + i, i + 1));
    assert_int_equal(spw_flow_list(1, NULL, 0), count + 1);
    for (unsigned i = 0; i < count; i += count / 25 - 1)
        assert_true(probe(1000 + i) == 1 && traffic.probe_mark == i + 1);
    for (unsigned i = 0; i < count; i++)
        assert_ok(spw_flow_remove(1, ids[i * 7919 % count]));
    assert_int_equal(probe(1000), 0);
    return commands - before;
}

static void ten_thousand_rules_come_and_go_with_no_loss(void **state)
{
    long cost[2];

    (void)state;
    start("");
    for (int round = 0; round < 2; round++) {
        wait_until(!in_flight());
        flowing = false;
        uint64_t id = add(1, rule("priority 1 udp.dst=6/15 => count, mark 7, queue 2"));
        uint64_t sent = traffic.sent;

        flowing = true;
        cost[round] = add_and_remove(round ? 10000 : 1000);
        flowing = false;
        wait_until(!in_flight());
        assert_int_equal(counted(1, id).packets, traffic.sent - sent);
        assert_ok(spw_flow_remove(1, id));
    }
    print_message("%ld commands for 1,000 rules, %ld for 10,000\n", cost[0], cost[1]);
    assert_in_range(cost[1], 7 * cost[0], 11 * cost[0]);
    assert_true(traffic.sent > 1000);
    assert_true(traffic.received[2] == traffic.sent && traffic.marked == traffic.sent);
    assert_int_equal(port_stats(1).dropped + port_stats(0).dropped, 0);
}

static void no_order_of_priorities_keeps_rebuilding_the_tables(void **state)
{
    enum { RULES = 200 };

    (void)state;
    start("");
    flowing = false;
    for (unsigned order = 0; order < 3; order++) {
        long before = commands;

        for (unsigned i = 0; i < RULES; i++) {
            unsigned converging = i % 2 ? RULES - i / 2 : i / 2;

            add(1, rule("priority %u udp.dst=9 => queue 1", order == 0   ? i
                                                            : order == 1 ? RULES - i
                                                                         : converging));
        }
        assert_in_range(commands - before, 2 * RULES, 6 * RULES);
        remove_all(1);
    }
}

/* Small tables stand in for a list that fills large ones. */
static void a_list_with_many_masks_is_not_rebuilt_over_and_over(void **state)
{
    enum { RULES = 2000, MASKS = 16 };
    uint64_t seed = 1;

    (void)state;
    log_table_size = 11;
    start("");
    flowing = false;
    long before = commands;
    for (unsigned i = 0; i < RULES; i++)
        add(1, rule("udp.dst=%u ipv4.src=10.0.0.0/%u => mark %u", 1000 + i,
                    8 + (unsigned)(next_random(&seed) % MASKS), i + 1));
    assert_in_range(commands - before, RULES, 6 * RULES);
}

/* Rule [p][k] has priority p and matches UDP port 100 + k; the first in force must always win. */
static void order_holds_as_rules_outgrow_the_largest_table(void **state)
{
    enum { PRIORITIES = 6, KEYS = 100 };
    uint64_t ids[PRIORITIES][KEYS] = {0}, seed = 1;

    (void)state;
    log_table_size = 8;
    start("");
    for (unsigned step = 1; step <= 1500; step++) {
        unsigned priority = next_random(&seed) % PRIORITIES, key = next_random(&seed) % KEYS;
        uint64_t *id = &ids[priority][key];
        bool filling = step <= 700 || step > 1300;

        if (*id && !filling)
            assert_ok(spw_flow_remove(1, *id));
        if (!filling)
            *id = 0;
        else if (!*id)
            *id = add(1, rule("priority %u udp.dst=%u %s => mark %u", priority, 100 + key,
                              key % 5 ? "" : "ip.ttl=64", priority + 1));
        if (step == 700)
            assert_true(spw_flow_list(1, NULL, 0) > 1 << log_table_size);
        for (priority = 0; priority < PRIORITIES && !ids[priority][key];)
            priority++;
        if (step % 3 == 0)
            assert_true(probe(100 + key) == 0 &&
                        traffic.probe_mark == (priority + 1) % (PRIORITIES + 1));
    }
    assert_int_equal(port_stats(1).dropped, 0);
}

/* Rule [bits][k] matches the UDP ports from FIRST on whose offset, less its last bits, is k. */
static void the_earlier_rule_wins_as_rules_come_and_go(void **state)
{
    enum { FIRST = 256, PORTS = 128, WIDTHS = 4, MARKS = 5 };
    struct {
        uint64_t id;
        uint32_t mark;
    } rules[WIDTHS][PORTS] = {0}, *chosen;
    uint64_t seed = 1;

    (void)state;
    log_table_size = 8;
    start("");
    for (unsigned step = 0; step < 600; step++) {
        unsigned width = next_random(&seed) % WIDTHS, port = next_random(&seed) % PORTS;

        chosen = &rules[width][port >> width];
        if (chosen->id) {
            assert_ok(spw_flow_remove(1, chosen->id));
            chosen->id = 0;
        } else {
            chosen->mark = 1 + next_random(&seed) % MARKS;
            chosen->id = add(1, rule("udp.dst=%u/%u => mark %u", FIRST + (port >> width << width),
                                     16 - width, chosen->mark));
        }
        chosen = NULL;
        for (width = 0; width < WIDTHS; width++)
            if (rules[width][port >> width].id &&
                (!chosen || rules[width][port >> width].id < chosen->id))
                chosen = &rules[width][port >> width];
        assert_int_equal(probe(FIRST + port), 0);
        assert_int_equal(traffic.probe_mark, chosen ? chosen->mark : 0);
    }
    assert_int_equal(port_stats(1).dropped, 0);
}

static void the_limits_are_refused_by_name(void **state)
{
    unsigned i;

    (void)state;
    start("");
    flowing = false;
    for (i = 0;
         !spw_flow_add(1, rule("priority %u dont-trap udp.dst=%u => queue 1", i, 100 + i), NULL);)
        i++;
    assert_true(i == 45 && strstr(spw_error(), "dont-trap"));
    assert_int_equal(probe(144), 1);
    long before = commands;
    for (i = 0; !spw_flow_add(0, rule("priority %u udp.dst=1 => drop", i), NULL);)
        i++;
    assert_true(i == 1024 && strstr(spw_error(), "share a priority"));
    assert_in_range(commands - before, 2 * 1024, 20 * 1024);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(rules_are_validated_added_listed_and_removed, finish),
        cmocka_unit_test_teardown(closing_a_port_removes_its_rules, finish),
        cmocka_unit_test_teardown(a_rule_goes_in_whole_or_not_at_all, finish),
        cmocka_unit_test_teardown(inner_rss_goes_on_whole_or_not_at_all, finish),
        cmocka_unit_test_teardown(ten_thousand_rules_come_and_go_with_no_loss, finish),
        cmocka_unit_test_teardown(no_order_of_priorities_keeps_rebuilding_the_tables, finish),
        cmocka_unit_test_teardown(a_list_with_many_masks_is_not_rebuilt_over_and_over, finish),
        cmocka_unit_test_teardown(order_holds_as_rules_outgrow_the_largest_table, finish),
        cmocka_unit_test_teardown(the_earlier_rule_wins_as_rules_come_and_go, finish),
        cmocka_unit_test_teardown(the_limits_are_refused_by_name, finish),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
