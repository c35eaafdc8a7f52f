/* SPDX-License-Identifier: BSD-3-Clause */
/* Page lists, each kind of memory key, and UMR, as a kernel driver uses them. */
#include "client.h"

enum { PHYSICAL, MTT, KLM, KSM };
enum { UMR = 0x25, PAGE = 4096, FRAME = 600 };
enum { HAS_OFFSET = 0x10, INLINE = 0x80, MASK_FREE = 1 << 29 };

#define MKC(field, value) EDIT_AT(OFFSET(create_mkey_in, memory_key_mkey_entry), mkc, field, value)

/* libmlx5 hides IOVAs, but the key of its region is one large page. */
static uint64_t iova_of(const void *memory)
{
    const uint8_t *out =
        run(new_command(0x201, 16, BYTES(query_mkey_out)), EDITS({0x48, 24, client.mr->lkey >> 8}));
    uint32_t shift = GET(mkc, AT(query_mkey_out, out, memory_key_mkey_entry), log_page_size);

    return (GET64(query_mkey_out, out, bsf0_klm0_pas_mtt0_1) & ~0xffull) +
           ((uintptr_t)memory & ((1ull << shift) - 1));
}

static struct command key_command(unsigned mode, unsigned octwords)
{
    struct command command = new_command(0x200, BYTES(create_mkey_in) + octwords * 16, 16);

    apply(&command, EDITS(MKC(access_mode_1_0, mode), MKC(lw, 1), MKC(lr, 1), MKC(pd, client.pdn),
                          MKC(qpn, 0xffffff), MKC(length64, mode == PHYSICAL), MKC(umr_en, 1),
                          MKC(len, 2 * PAGE), MKC(log_page_size, 12),
                          MKC(translations_octword_size, octwords),
                          EDIT(create_mkey_in, translations_octword_actual_size, octwords)));
    return command;
}

static uint8_t *table_of(struct command *command)
{
    return AT(create_mkey_in, command->in, klm_pas_mtt);
}

static void start(void)
{
    start_port(CX6DX, NULL, NULL);
    post_buffers(RING);
    make_ring(&client.sq, IBV_ACCESS_LOCAL_WRITE);
    client.sq.id = create(sq_command(), EDITS(CONTEXT(sqc, reg_umr, 1)));
    run(modify_command(&client.sq, RST, RDY), NULL);
}

static void send_through(uint32_t key, uint64_t address)
{
    struct wqe wqe = new_wqe(SEND, ALWAYS, NULL, 0);

    add_pointer(&wqe, NULL, FRAME);
    store32(wqe.bytes + 36, key);
    store64(wqe.bytes + 40, address);
    send_wqe(&wqe);
}

static void expect_sent(const uint8_t *frame)
{
    next_cqe(&client.tx_cq, SENT);
    expect_frame(frame, FRAME);
}

/* Lays a frame across the end of page 3 and the start of page 1 of the send buffers. */
static const uint8_t *split_frame(void)
{
    const uint8_t *frame = make_frame(tx_buffer(0), FRAME, UDP);

    memcpy(tx_buffer(0) + 4 * PAGE - 100, frame, 100);
    memcpy(tx_buffer(0) + PAGE, frame + 100, FRAME - 100);
    return frame;
}

static void list_pages(uint8_t *table)
{
    store64(table, iova_of(tx_buffer(0) + 3 * PAGE));
    store64(table + 8, iova_of(tx_buffer(0) + PAGE));
}

static void each_kind_of_key_translates(void)
{
    start();
    const uint8_t *frame = split_frame();
    struct command mtt = key_command(MTT, 1), klm = key_command(KLM, 2), ksm = key_command(KSM, 2);

    send_through(create(key_command(PHYSICAL, 0), NULL) << 8, iova_of(frame));
    expect_sent(frame);
    list_pages(table_of(&mtt));
    uint32_t paged = create(mtt, NULL) << 8;

    send_through(paged, PAGE - 100);
    expect_sent(frame);
    set_segment(table_of(&klm), 31, client.mr->lkey, frame - 1);
    set_segment(table_of(&klm) + 16, FRAME, paged, NULL);
    store64(table_of(&klm) + 24, PAGE - 70);
    send_through(create(klm, NULL) << 8, 1);
    expect_sent(frame);
    set_segment(table_of(&ksm), 0, client.mr->lkey, frame + 3 * PAGE);
    set_segment(table_of(&ksm) + 16, 0, client.mr->lkey, frame + PAGE);
    send_through(create(ksm, NULL) << 8, PAGE - 100);
    expect_sent(frame);
}

static void a_key_that_names_itself_is_too_deep(void)
{
    start();
    struct command klm = key_command(KLM, 1);
    uint32_t next = (create(klm, NULL) + 1) << 8;

    set_segment(table_of(&klm), FRAME, next, NULL);
    send_through(create(klm, NULL) << 8, 0);
    next_cqe(&client.tx_cq, TX_ERROR);
    expect_violation("max_indirection");
}

/* As Linux maps a striding WQE's pages: eight entries, from the eighth on. */
static struct wqe umr_wqe(uint32_t key)
{
    struct wqe wqe = new_wqe(UMR, ALWAYS, NULL, 0);

    wqe.size = 192;
    wqe.bytes[7] = 192 / 16;
    store32(wqe.bytes + 12, key);
    wqe.bytes[16] = INLINE | HAS_OFFSET;
    store16(wqe.bytes + 20, 4);
    store16(wqe.bytes + 22, 4);
    store64(wqe.bytes + 24, MASK_FREE);
    list_pages(wqe.bytes + 128);
    return wqe;
}

static uint32_t make_free_key(void)
{
    return create(key_command(MTT, 8), EDITS(MKC(free, 1), MKC(len, 16 * PAGE))) << 8;
}

static void umr_maps_pages_and_frees_the_key(void)
{
    start();
    const uint8_t *frame = split_frame();
    uint32_t key = make_free_key();
    struct wqe wqe = umr_wqe(key);

    send_wqe(&wqe);
    next_cqe(&client.tx_cq, SENT);
    send_through(key, 9 * PAGE - 100);
    expect_sent(frame);
    wqe = umr_wqe(key);
    SET(mkc, wqe.bytes + 64, free, 1);
    send_wqe(&wqe);
    next_cqe(&client.tx_cq, SENT);
    send_through(key, 9 * PAGE - 100);
    next_cqe(&client.tx_cq, TX_ERROR);
    expect_violation("lkey is free");
}

static void bad_umrs_are_refused(void)
{
    static const struct {
        unsigned at;
        uint8_t value;
        const char *text;
    } faults[] = {
        {23, 8, "beyond the key's"}, {23, 2, "multiples of 64"}, {7, 9, "beyond DS"},
        {12, 0xff, "names no key"},  {31, 4, "mask selects"},    {16, INLINE | 0x40, "is free"},
    };

    for (unsigned i = 0; i < COUNT_OF(faults); i++) {
        start();
        struct wqe wqe = umr_wqe(make_free_key());

        wqe.bytes[faults[i].at] = faults[i].value;
        send_wqe(&wqe);
        next_cqe(&client.tx_cq, TX_ERROR);
        expect_violation(faults[i].text);
        client_close();
    }
}

static void a_ring_may_be_a_list_of_pages(void)
{
    start();
    uint8_t *first = tx_buffer(0) + 5 * PAGE, *second = first - 2 * PAGE, *record = first + PAGE;
    struct command command = sq_command();
    uint8_t *shape = AT(sqc, AT(create_sq_in, command.in, ctx), wq);

    command.in_bytes += 16;
    store64(AT(wq, shape, pas), iova_of(first));
    store64(AT(wq, shape, pas) + 8, iova_of(second));
    SET64(wq, shape, dbr_addr, iova_of(record));
    memset(record, 0, 8);
    client.sq = (struct queue){.ring = first, .record = record};
    client.sq.id = create(command, EDITS(WQ(wq_umem_valid, 0), WQ(wq_umem_id, 0), WQ(log_wq_sz, 7),
                                         WQ(dbr_umem_valid, 0), WQ(dbr_umem_id, 0)));
    run(modify_command(&client.sq, RST, RDY), NULL);
    for (uint32_t i = 0; i < 2 * RING; i++) {
        struct wqe wqe = new_wqe(NOP, ALWAYS, NULL, 0);

        client.sq.ring = i < RING ? first : second;
        send_wqe(&wqe);
        assert_int_equal(load16(next_cqe(&client.tx_cq, SENT) + 60), i);
    }
}

int test_keys(void)
{
    const struct CMUnitTest tests[] = {
        CASE(each_kind_of_key_translates),      CASE(a_key_that_names_itself_is_too_deep),
        CASE(umr_maps_pages_and_frees_the_key), CASE(bad_umrs_are_refused),
        CASE(a_ring_may_be_a_list_of_pages),
    };

    return cmocka_run_group_tests_name("keys", tests, NULL, NULL);
}
