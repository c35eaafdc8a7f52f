/* SPDX-License-Identifier: BSD-3-Clause */
/* Events, interrupts, and the overrun of CQs and EQs. */
#include "client.h"

#include <sys/eventfd.h>

static uint8_t frame[60];

static bool interrupted(void)
{
    eventfd_t count;

    return !eventfd_read(client.vector->fd, &count);
}

static void set_admin_status(unsigned status)
{
    run(register_command(0x5006, true),
        EDITS(REGISTER(paos_reg, ase, 1), REGISTER(paos_reg, admin_status, status)));
}

static void the_link_comes_up_late(void)
{
    client_open(CX5);
    ring_eq(true);
    uint64_t asked = clock_ns(CLOCK_MONOTONIC);

    set_admin_status(1);
    assert_int_equal(next_event(0x09)[3], 4);
    assert_true(clock_ns(CLOCK_MONOTONIC) - asked > 20000000);
    WAIT_FOR(interrupted());
    const uint8_t *out =
        run(register_command(0x5004, false), EDITS(REGISTER(ptys_reg, proto_mask, 4)));

    assert_int_equal(GET(ptys_reg, out + 16, eth_proto_oper), 1 << 20);
    set_admin_status(2);
    assert_int_equal(next_event(0x09)[3], 1);
    assert_false(has_link());
    assert_int_equal(interrupted(), !shared->settings.trap_mmio);
}

static void firmware_borrows_and_returns_pages(void)
{
    start_port(CX6DX, NULL, NULL);
    WAIT_FOR(COUNTED(page_requests) >= 2);
    assert_true(has_link());
}

static void an_armed_cq_raises_one_event(void)
{
    start_port(CX6DX, NULL, NULL);
    post_buffers(RING);
    for (uint32_t round = 0; round < 10; round++) {
        bool late = round % 2;

        if (!late)
            arm_cq(round);
        inject(frame, sizeof(frame));
        inject(frame, sizeof(frame));
        WAIT_FOR(COUNTED(delivered) == 2 * round + 2);
        if (late)
            arm_cq(round);
        assert_int_equal(load32(next_event(0x00) + 0x38), client.rx_cq.id);
        next_cqe(&client.rx_cq, RECEIVED);
        next_cqe(&client.rx_cq, RECEIVED);
    }
    assert_true(has_link());
    assert_int_equal(COUNTED(completion_events), 10);
}

static void completions_go_to_the_cqs_own_eq_and_vector(void)
{
    client_open(CX6DX);
    struct mlx5dv_devx_msi_vector *first = client.vector;
    struct mlx5dv_devx_eq *first_eq = client.eq;

    client.vector = mlx5dv_devx_alloc_msi_vector(client.context);
    client.eq = make_eq(4, 0, &client.eqn);
    start_port(CX6DX, NULL, NULL);
    post_buffers(1);
    ring_eq(true);
    arm_cq(0);
    assert_false(interrupted());
    inject(frame, sizeof(frame));
    WAIT_FOR(interrupted());
    assert_int_equal(load32(next_event(0x00) + 0x38), client.rx_cq.id);
    assert_int_equal(mlx5dv_devx_destroy_eq(first_eq), 0);
    assert_int_equal(mlx5dv_devx_free_msi_vector(first), 0);
}

static void expect_cq_error(unsigned syndrome, unsigned status, const char *violation)
{
    const uint8_t *eqe = next_event(0x04);

    assert_int_equal(load32(eqe + 0x20), client.rx_cq.id);
    assert_int_equal(eqe[0x2b], syndrome);
    expect_violation(violation);
    const uint8_t *out = run(new_command(0x402, 16, BYTES(query_cq_out)),
                             EDITS(EDIT(create_cq_out, cqn, client.rx_cq.id)));

    assert_int_equal(GET(cqc, out + 16, status), status);
}

static void a_full_cq_dies_unless_told_to_ignore_it(void)
{
    for (unsigned ignore = 0; ignore < 2; ignore++) {
        start_port(CX6DX, EDITS(CQC(log_cq_size, 2), CQC(oi, ignore)), NULL);
        post_buffers(RING);
        for (int i = 0; i < 5; i++)
            inject(frame, sizeof(frame));
        WAIT_FOR(COUNTED(wire_in) == 5);
        if (!ignore)
            expect_cq_error(1, 9, "overrun");
        assert_int_equal(COUNTED(delivered), 4 + ignore);
        client_close();
    }
}

static void a_cq_needs_write_access(void)
{
    client_open(CX6DX);
    make_ring(&client.rx_cq, 0);
    start_port(CX6DX, NULL, NULL);
    post_buffers(1);
    inject(frame, sizeof(frame));
    expect_cq_error(2, 10, "no write access");
}

static void an_eq_overruns(void)
{
    need_trapping();
    start_port(CX6DX, NULL, NULL);
    while (!shared->violation_count) {
        struct wqe wqe = new_wqe(NOP, WITH_EVENT, NULL, 0);

        send_wqe(&wqe);
        next_cqe(&client.tx_cq, SENT);
        assert_in_range(client.sq.index, 0, 258);
    }
    expect_violation("overrun");
    assert_int_equal(((uint8_t *)client.uar->base_addr - client.uar->page_id * 4096)[0x23d], 0x0c);
}

/* With command completions it would be the same, but then this test could never end. */
static void an_eq_can_starve_the_provider(void)
{
    uint32_t eqn;

    client_open(CX6DX);
    struct mlx5dv_devx_eq *thief = make_eq(4, 1 << 0x0b, &eqn);

    expect_violation("starve");
    start_port(CX6DX, NULL, NULL);
    WAIT_FOR(((volatile uint8_t *)thief->vaddr)[1] == 0x0b);
    assert_true(has_link());
    assert_int_equal(COUNTED(page_requests), 0);
    assert_int_equal(mlx5dv_devx_destroy_eq(thief), 0);
}

int test_events(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_link_comes_up_late),        CASE(firmware_borrows_and_returns_pages),
        CASE(an_armed_cq_raises_one_event),  CASE(a_full_cq_dies_unless_told_to_ignore_it),
        CASE(a_cq_needs_write_access),       CASE(an_eq_overruns),
        CASE(an_eq_can_starve_the_provider), CASE(completions_go_to_the_cqs_own_eq_and_vector),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
