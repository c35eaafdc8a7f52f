/* SPDX-License-Identifier: BSD-3-Clause */
/* The checked build stops at a broken rule, and only then. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rings.h"

typedef void *action(void *ring);

static void *push(void *ring)
{
    uint64_t number = 0;

    spw_ring_push(ring, &number);
    return NULL;
}

static void *pop(void *ring)
{
    uint64_t number;

    spw_ring_pop(ring, &number);
    return NULL;
}

static void *reserve_two(void *ring)
{
    void *slots;

    spw_ring_push_reserve(ring, &slots, 2);
    return NULL;
}

static void *commit_too_many(void *ring)
{
    reserve_two(ring);
    spw_ring_push_commit(ring, 3);
    return NULL;
}

static void *commit_after_push(void *ring)
{
    reserve_two(ring);
    push(ring);
    spw_ring_push_commit(ring, 1);
    return NULL;
}

static void *commit_unreserved_pop(void *ring)
{
    spw_ring_pop_commit(ring, 1);
    return NULL;
}

static void in_new_thread(action *act, struct spw_ring *ring)
{
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, act, ring), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

/* In a child, does `first` if given, and then `second` in another thread, which must abort. */
static void assert_stops(unsigned mode, action *first, action *second, const char *words)
{
    struct spw_ring *ring = make_ring(mode, 4, 0);
    FILE *errors = tmpfile();
    char message[512] = "";
    int status;

    assert_non_null(errors);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        dup2(fileno(errors), STDERR_FILENO);
        if (first)
            first(ring);
        in_new_thread(second, ring);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    assert_true(pread(fileno(errors), message, sizeof(message) - 1, 0) > 0);
    assert_non_null(strstr(message, words));
    fclose(errors);
    spw_ring_destroy(ring);
}

static void second_thread_on_a_single_side(void **state)
{
    (void)state;
    assert_stops(SINGLE_PRODUCER, push, push, "ring 'trial' has a second producer");
    assert_stops(SINGLE_PRODUCER, push, reserve_two, "ring 'trial' has a second producer");
    assert_stops(SINGLE_CONSUMER, pop, pop, "ring 'trial' has a second consumer");
}

static void commit_beyond_the_reservation(void **state)
{
    (void)state;
    assert_stops(SINGLE_PRODUCER, NULL, commit_too_many, "producer commits 3 slots but has 2");
    assert_stops(SINGLE_PRODUCER, NULL, commit_after_push, "producer commits 1 slots but has 0");
    assert_stops(0, push, commit_unreserved_pop, "consumer commits 1 slots but has 0");
}

static void shared_sides_take_any_thread(void **state)
{
    struct spw_ring *ring = make_ring(0, 4, 0);

    (void)state;
    push(ring);
    in_new_thread(push, ring);
    assert_int_equal(spw_ring_count(ring), 2);
    pop(ring);
    in_new_thread(pop, ring);
    assert_empty(ring);
    spw_ring_destroy(ring);
}

static void single_sides_can_be_handed_over(void **state)
{
    struct spw_ring *ring = make_ring(SINGLE_PRODUCER | SINGLE_CONSUMER, 4, 0);

    (void)state;
    in_new_thread(push, ring);
    in_new_thread(pop, ring);
    spw_ring_hand_over(ring);
    push_numbers(ring, 0, 4);
    pop_numbers(ring, 0, 4);
    spw_ring_destroy(ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(second_thread_on_a_single_side),
        cmocka_unit_test(commit_beyond_the_reservation),
        cmocka_unit_test(shared_sides_take_any_thread),
        cmocka_unit_test(single_sides_can_be_handed_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
