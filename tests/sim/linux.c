/* SPDX-License-Identifier: BSD-3-Clause */
/* What Linux's driver relies on, kept true without a guest. */
#include "client.h"

#define COUNTER_START 0xfffffff0ull

static uint8_t frame[2048];

static const uint8_t *pass(uint32_t length)
{
    inject(frame, length);
    return expect_frame(frame, length);
}

static void add_tag(uint32_t length, uint32_t tag)
{
    memmove(frame + 16, frame + 12, length - 12);
    store32(frame + 12, tag);
}

static void the_top_bit_of_a_length_is_a_flag(void)
{
    start_port(CX6DX, NULL, EDITS(WQ(log_wq_stride, 5)));
    set_segment(client.rq.ring, 0x80000000 | 128, client.mr->lkey, rx_buffer(0));
    set_segment(client.rq.ring + 16, 0x80000000 | 128, client.mr->lkey, rx_buffer(1));
    write_record(&client.rq, 0, 1);
    inject(make_frame(frame, 200, UDP), 200);
    next_cqe(&client.rx_cq, RECEIVED);
    assert_memory_equal(rx_buffer(1), frame + 128, 72);
}

static void end_padding_fills_the_cache_line(void)
{
    static const uint8_t zeros[28];

    start_port(CX5, NULL, EDITS(WQ(end_padding_mode, 1)));
    memset(rx_buffer(0), 0xff, SLOT_BYTES);
    post_buffers(1);
    make_frame(frame, 100, UDP);
    pass(100);
    assert_memory_equal(rx_buffer(0) + 100, zeros, sizeof(zeros));
    assert_int_equal(rx_buffer(0)[128], 0xff);
}

static void a_linked_rq_follows_its_links(void)
{
    static const unsigned order[] = {0, 5, 2};

    /* 8 strides of 512 bytes. */
    start_port(CX6DX, NULL,
               EDITS(WQ(wq_type, 2), WQ(log_wq_stride, 5), WQ(log_wqe_num_of_strides, 0xa),
                     WQ(log_wqe_stride_size, 3)));
    for (unsigned i = 0; i < COUNT_OF(order); i++) {
        uint8_t *wqe = client.rq.ring + order[i] * 32;

        store16(wqe + 2, order[(i + 1) % COUNT_OF(order)]);
        set_segment(wqe + 16, 4096, client.mr->lkey, rx_buffer(2 * order[i]));
    }
    write_record(&client.rq, 0, COUNT_OF(order));
    for (unsigned i = 0; i < 4 * COUNT_OF(order); i++) {
        inject(make_frame(frame, 1000 + i, UDP), 1000 + i);
        assert_int_equal(load16(next_cqe(&client.rx_cq, RECEIVED) + 2), order[i / 4]);
        assert_memory_equal(rx_buffer(2 * order[i / 4]) + i % 4 * 1024, frame, 1000 + i);
    }
}

static void an_rq_without_a_pd_can_only_drop(void)
{
    start_port(CX6DX, NULL, EDITS(WQ(pd, 0)));
    inject(make_frame(frame, 60, UDP), 60);
    WAIT_FOR(COUNTED(dropped[DROP_OUT_OF_BUFFER]));
    post_buffers(1);
    inject(frame, 60);
    expect_violation("another PD");
}

static void an_sq_without_a_tis_sends_no_packets(void)
{
    start_port(CX6DX, NULL, NULL);
    run(modify_command(&client.sq, RDY, RST), NULL);
    client.sq.id =
        create(sq_command(), EDITS(CONTEXT(sqc, tis_lst_sz, 0), CONTEXT(sqc, reg_umr, 1)));
    run(modify_command(&client.sq, RST, RDY), NULL);
    struct wqe wqe = new_wqe(SEND, ALWAYS, make_frame(frame, 60, UDP), 60);

    send_wqe(&wqe);
    next_cqe(&client.tx_cq, TX_ERROR);
    expect_violation("no TIS");
}

static void an_sq_restarts_with_a_stale_record(void)
{
    start_port(CX6DX, NULL, NULL);
    for (unsigned wqes = 3; wqes > 0; wqes--) {
        for (client.sq.index = 0; client.sq.index < wqes;) {
            struct wqe wqe = new_wqe(NOP, ALWAYS, NULL, 0);

            send_wqe(&wqe);
            assert_int_equal(load16(next_cqe(&client.tx_cq, SENT) + 60), client.sq.index - 1);
        }
        run(modify_command(&client.sq, RDY, RST), NULL);
        run(modify_command(&client.sq, RST, RDY), NULL);
    }
    assert_int_equal(COUNTED(wqes[WQE_NOP]), 6);
}

static void a_service_tag_is_inserted(void)
{
    start_port(CX6DX, NULL, NULL);
    post_buffers(1);
    struct wqe wqe = new_wqe(SEND, ALWAYS, NULL, 0);

    add_pointer(&wqe, make_frame(tx_buffer(0), 100, UDP), 100);
    store32(wqe.bytes + 28, 0x80010123);
    send_wqe(&wqe);
    make_frame(frame, 100, UDP);
    add_tag(100, 0x88a80123);
    expect_frame(frame, 104);
}

static uint32_t sum_of(uint32_t from, uint32_t to)
{
    uint32_t sum = 0;

    for (uint32_t at = from; at < to; at += 2)
        sum += load16(frame + at);
    return (sum - 1) % 0xffff + 1;
}

static void only_a_full_checksum_covers_tags_and_trailers(void)
{
    for (unsigned card = CX6DX; card <= CX5; card++) {
        start_port(card, NULL, NULL);
        post_buffers(1);
        make_frame(frame, 100, UDP);
        add_tag(100, 0x81000123);
        store16(frame + 104, 0x1234);
        assert_int_equal(load16(pass(106) + 20), card == CX6DX ? sum_of(14, 106) : sum_of(18, 104));
        client_close();
    }
}

#define HASH(field, value)                                                           \
    EDIT_AT(OFFSET(create_tir_in, ctx) + OFFSET(tirc, rx_hash_field_selector_outer), \
            rx_hash_field_select, field, value)

static void start_hashing(unsigned function, unsigned fields)
{
    start_port(CX6DX, NULL, NULL);
    post_buffers(RING);
    uint32_t rqt = create(rqt_command(), NULL);
    struct command tir = tir_command();

    memcpy(AT(tirc, AT(create_tir_in, tir.in, ctx), rx_hash_toeplitz_key),
           make_frame(frame, 100, TCP) + 60, 40);
    client.tir =
        create(tir, EDITS(CONTEXT(tirc, disp_type, 1), CONTEXT(tirc, indirect_table, rqt),
                          CONTEXT(tirc, rx_hash_fn, function), CONTEXT(tirc, rx_hash_symmetric, 1),
                          HASH(selected_fields, fields)));
    create(entry_command(), EDITS(EDIT(set_fte_in, flow_index, 14)));
}

static uint32_t hash(void)
{
    return load32(pass(100) + 12);
}

static void a_symmetric_hash_ignores_direction(void)
{
    start_hashing(2, 15);
    uint32_t forward = hash();

    store64(frame + IP_AT + 12, 0xa18e6450420995bb);
    store32(frame + L4_AT, 1766 << 16 | 2794);
    assert_int_equal(hash(), forward);
    frame[L4_AT]++;
    assert_int_not_equal(hash(), forward);
}

static void xor8_hashes_addresses_and_the_spi(void)
{
    start_hashing(1, 19);
    store64(frame + IP_AT + 12, 0x0100000000000200);
    assert_int_equal(hash(), 0xc0);
    frame[IP_AT + 9] = 50;
    store32(frame + L4_AT, 0x10);
    assert_int_equal(hash(), 0xc8);
}

static void moderation_holds_an_event_back(void)
{
    start_port(CX6DX, NULL, NULL);
    post_buffers(RING);
    run(new_command(0x403, BYTES(create_cq_in), 16),
        EDITS(EDIT(create_cq_out, cqn, client.rx_cq.id), {96, 32, 0x13}, CQC(cq_period, 4000),
              CQC(cq_max_count, 100), CQC(cq_period_mode, 1)));
    arm_cq(1);
    make_frame(frame, 60, UDP);
    uint64_t arrival = load64(pass(60) + 48);
    const uint8_t *bar = (uint8_t *)client.uar->base_addr - client.uar->page_id * 4096;

    /* With a polled BAR, the SQ's CQ may raise a spare event. */
    while (load32(next_event(0x00) + 0x38) != client.rx_cq.id)
        continue;
    /* This card's timer counts nanoseconds. */
    assert_true(be64toh(*(const volatile uint64_t *)(bar + 0x1000)) - arrival >= 4000000);
}

static void a_miss_can_be_redirected(void)
{
    start_port(CX6DX, NULL, NULL);
    post_buffers(RING);
    uint32_t root = client.table;
    struct command modify = new_command(0x93c, BYTES(modify_flow_table_in), 16);

    client.table = create(table_command(), EDITS(TABLE(level, 255)));
    client.group = create(group_command(), NULL);
    create(entry_command(), EDITS(EDIT(set_fte_in, flow_index, 0), FLOW(flow_tag, 7)));
    uint32_t empty = create(table_command(), NULL);

    run(new_command(0x92f, 64, 16), EDITS(EDIT(set_fte_in, table_id, empty)));
    apply(&modify, EDITS(EDIT(set_fte_in, table_id, empty),
                         EDIT(modify_flow_table_in, modify_field_select, 1)));
    run(modify, EDITS(TABLE(table_miss_action, 1), TABLE(table_miss_id, client.table)));
    inject(make_frame(frame, 60, UDP), 60);
    assert_int_equal(load32(expect_frame(frame, 60) + 56), 7);
    run(new_command(0x92f, 64, 16), EDITS(EDIT(set_fte_in, table_id, root)));
    run(modify, NULL);
}

static void a_deep_root_starts_the_port(void)
{
    client_open(CX6DX);
    make_queues(NULL, NULL);
    client.table = create(table_command(), EDITS(TABLE(level, 60)));
    run(new_command(0x92f, 64, 16), EDITS(EDIT(set_fte_in, table_id, client.table)));
    client.group = create(group_command(), NULL);
    assert_int_equal(COUNTED(starts), 0);
    create(entry_command(), EDITS(EDIT(set_fte_in, flow_index, 0)));
    assert_int_equal(COUNTED(starts), 1);
}

static const uint8_t *port_counters(unsigned group, unsigned priority)
{
    return run(register_command(0x5008, false),
               EDITS(REGISTER(ppcnt_reg, grp, group), REGISTER(ppcnt_reg, prio_tc, priority))) +
           24;
}

static void the_port_counts_by_size_and_priority(void)
{
    start_port(CX5, NULL, NULL);
    post_buffers(RING);
    make_frame(frame, 124, UDP);
    pass(60);
    add_tag(120, 0x8100a001);
    pass(124);
    const uint8_t *sizes =
        AT(eth_2819_cntrs_grp_data_layout, port_counters(2, 0), ether_stats_pkts64octets_high);

    for (unsigned i = 0; i < 10; i++)
        assert_int_equal(load64(sizes + i * 8), COUNTER_START + (i == 0 || i == 2));
    assert_int_equal(GET64(eth_per_prio_grp_data_layout, port_counters(0x10, 5), rx_octets_high),
                     COUNTER_START + 128);
}

static void a_vf_writes_paos_to_no_effect(void)
{
    start_port(VF, NULL, NULL);
    run(register_command(0x5006, true),
        EDITS(REGISTER(paos_reg, ase, 1), REGISTER(paos_reg, admin_status, 2)));
    assert_true(has_link());
}

static void a_pf_has_an_eswitch_that_offers_nothing(void)
{
    static const uint8_t empty[0x1000];

    client_open(CX5);
    for (unsigned page = 8; page <= 9; page++)
        assert_memory_equal(
            run(new_command(0x100, 16, 0x1010), EDITS(EDIT(mbox_in, op_mod, 2 * page + 1))) + 16,
            empty, sizeof(empty));
}

int test_linux(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_top_bit_of_a_length_is_a_flag),
        CASE(end_padding_fills_the_cache_line),
        CASE(a_linked_rq_follows_its_links),
        CASE(an_rq_without_a_pd_can_only_drop),
        CASE(an_sq_without_a_tis_sends_no_packets),
        CASE(an_sq_restarts_with_a_stale_record),
        CASE(a_service_tag_is_inserted),
        CASE(only_a_full_checksum_covers_tags_and_trailers),
        CASE(a_symmetric_hash_ignores_direction),
        CASE(xor8_hashes_addresses_and_the_spi),
        CASE(moderation_holds_an_event_back),
        CASE(a_miss_can_be_redirected),
        CASE(a_deep_root_starts_the_port),
        CASE(the_port_counts_by_size_and_priority),
        CASE(a_vf_writes_paos_to_no_effect),
        CASE(a_pf_has_an_eswitch_that_offers_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
