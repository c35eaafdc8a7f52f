/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The promise about threads frozen in mid-call. A thread's array lies in a page that it may not
 * touch, so it faults inside the copy, and the handler keeps it there until the test thaws it.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ring/layout.h"
#include "rings.h"

enum { CAPACITY = 10, RUN = 2, ARRAY_BYTES = RUN * sizeof(uint64_t) };

/* A call that moves the numbers from `first` to `first + RUN`. */
struct call {
    struct spw_ring *ring;
    enum ring_role role;
    uint64_t first;
    uint64_t *array;
    pthread_t thread;
    atomic_bool frozen, thawed;
    unsigned moved;
};

static _Thread_local struct call *this_call;

static void wait_for(atomic_bool *flag)
{
    while (!atomic_load(flag))
        give_way();
}

static void hold_thread(int signal_number)
{
    (void)signal_number;
    if (!this_call || atomic_exchange(&this_call->frozen, true))
        abort();
    wait_for(&this_call->thawed);
}

static void *make_call(void *argument)
{
    struct call *call = this_call = argument;

    call->moved = call->role == PRODUCER ? spw_ring_push_burst(call->ring, call->array, RUN)
                                         : spw_ring_pop_burst(call->ring, call->array, RUN);
    return NULL;
}

static void freeze(struct call *call, struct spw_ring *ring, enum ring_role role, uint64_t first)
{
    *call = (struct call){.ring = ring, .role = role, .first = first};
    call->array = mmap(NULL, ARRAY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    assert_ptr_not_equal(call->array, MAP_FAILED);
    for (unsigned i = 0; i < RUN; i++)
        call->array[i] = role == PRODUCER ? first + i : UINT64_MAX;
    assert_int_equal(mprotect(call->array, ARRAY_BYTES, PROT_NONE), 0);
    assert_int_equal(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = hold_thread}, NULL), 0);
    assert_int_equal(pthread_create(&call->thread, NULL, make_call, call), 0);
    wait_for(&call->frozen);
}

static void thaw(struct call *call)
{
    assert_int_equal(mprotect(call->array, ARRAY_BYTES, PROT_READ | PROT_WRITE), 0);
    atomic_store(&call->thawed, true);
    assert_int_equal(pthread_join(call->thread, NULL), 0);
    assert_int_equal(call->moved, RUN);
    for (unsigned i = 0; i < RUN; i++)
        assert_int_equal(call->array[i], call->first + i);
    munmap(call->array, ARRAY_BYTES);
}

/* Plays a scene in each mode with the given bits set and clear, each time across index wraps. */
static void play(void (*scene)(struct spw_ring *), unsigned set, unsigned clear)
{
    const uint64_t starts[] = {0, UINT32_MAX - 3, UINT64_MAX - 3};

    for (unsigned mode = 0; mode < MODES; mode++) {
        if ((mode & (set | clear)) != set)
            continue;
        for (size_t i = 0; i < LENGTH(starts); i++) {
            struct spw_ring *ring = make_ring(mode, CAPACITY, 0);

            ring_reset(ring, starts[i]);
            scene(ring);
            /* Nothing is left over, and notes from the scene mislead no later lap. */
            for (int lap = 0; lap < 4; lap++) {
                assert_empty(ring);
                push_numbers(ring, 0, CAPACITY);
                assert_full(ring);
                pop_numbers(ring, 0, CAPACITY);
            }
            spw_ring_destroy(ring);
        }
    }
}

static void others_fill_and_earlier_drain(struct spw_ring *ring)
{
    struct call call;

    push_numbers(ring, 0, 3);
    freeze(&call, ring, PRODUCER, 3);
    push_numbers(ring, 3 + RUN, CAPACITY);
    assert_full(ring);
    pop_numbers(ring, 0, 3);
    assert_empty(ring);
    push_numbers(ring, CAPACITY, CAPACITY + 3);
    assert_full(ring);
    thaw(&call);
    assert_int_equal(spw_ring_count(ring), CAPACITY);
    pop_numbers(ring, 3, CAPACITY + 3);
}

/* Runs that were still unfinished when the last thread froze count as earlier too. */
static void producers_thaw_out_of_order(struct spw_ring *ring)
{
    struct call calls[3];

    for (unsigned i = 0; i < LENGTH(calls); i++)
        freeze(&calls[i], ring, PRODUCER, i * RUN);
    thaw(&calls[1]);
    assert_empty(ring);
    thaw(&calls[0]);
    pop_numbers(ring, 0, 2 * RUN);
    assert_empty(ring);
    thaw(&calls[2]);
    pop_numbers(ring, 2 * RUN, 3 * RUN);
}

static void others_drain_and_earlier_refill(struct spw_ring *ring)
{
    struct call call;

    push_numbers(ring, 0, CAPACITY);
    pop_numbers(ring, 0, 3);
    freeze(&call, ring, CONSUMER, 3);
    push_numbers(ring, CAPACITY, CAPACITY + 3);
    pop_numbers(ring, 3 + RUN, CAPACITY + 3);
    assert_empty(ring);
    assert_full(ring);
    thaw(&call);
}

static void consumers_thaw_out_of_order(struct spw_ring *ring)
{
    struct call calls[3];

    push_numbers(ring, 0, CAPACITY);
    for (unsigned i = 0; i < LENGTH(calls); i++)
        freeze(&calls[i], ring, CONSUMER, i * RUN);
    thaw(&calls[1]);
    assert_full(ring);
    thaw(&calls[0]);
    push_numbers(ring, CAPACITY, CAPACITY + 2 * RUN);
    assert_full(ring);
    thaw(&calls[2]);
    pop_numbers(ring, 3 * RUN, CAPACITY + 2 * RUN);
}

static void consumers_go_on_alone(struct spw_ring *ring)
{
    struct call call;

    push_numbers(ring, 0, 3);
    spw_ring_hand_over(ring);
    freeze(&call, ring, PRODUCER, 3);
    pop_numbers(ring, 0, 3);
    assert_empty(ring);
    thaw(&call);
    spw_ring_hand_over(ring);
    pop_numbers(ring, 3, 3 + RUN);
}

static void producers_go_on_alone(struct spw_ring *ring)
{
    struct call call;

    push_numbers(ring, 0, 3);
    freeze(&call, ring, CONSUMER, 0);
    push_numbers(ring, 3, CAPACITY);
    assert_full(ring);
    thaw(&call);
    spw_ring_hand_over(ring);
    pop_numbers(ring, RUN, CAPACITY);
}

static void one_of_many_producers(void **state)
{
    (void)state;
    play(others_fill_and_earlier_drain, 0, SINGLE_PRODUCER);
    play(producers_thaw_out_of_order, 0, SINGLE_PRODUCER);
}

static void one_of_many_consumers(void **state)
{
    (void)state;
    play(others_drain_and_earlier_refill, 0, SINGLE_CONSUMER);
    play(consumers_thaw_out_of_order, 0, SINGLE_CONSUMER);
}

static void a_single_side(void **state)
{
    (void)state;
    play(consumers_go_on_alone, SINGLE_PRODUCER, 0);
    play(producers_go_on_alone, SINGLE_CONSUMER, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_of_many_producers),
        cmocka_unit_test(one_of_many_consumers),
        cmocka_unit_test(a_single_side),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
