/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing cards, and living in somebody else's process. */
#include "client.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

static int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;

    while (directory && readdir(directory))
        count++;
    if (directory)
        closedir(directory);
    return count;
}

static int open_and_close(unsigned card)
{
    struct ibv_device **list;
    struct ibv_context *context = open_context(card, &list);
    int error = context ? ibv_close_device(context) : errno;

    ibv_free_device_list(list);
    return error;
}

static void a_hundred_opens_leak_nothing(void)
{
    int descriptors = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");

    for (int i = 0; i < 100; i++)
        assert_int_equal(open_and_close(VF), 0);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    WAIT_FOR(count_entries("/proc/self/task") <= threads);
    assert_int_equal(shared->nics[VF].tally.objects_live, 0);
}

static void a_second_opener_is_turned_away(void)
{
    client_open(CX5);
    assert_int_equal(open_and_close(CX5), EBUSY);
    assert_int_equal(open_and_close(CX4LX), 0);
    assert_false(has_link());
}

static void *open_with_signals_blocked(void *result)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    *(int *)result = open_and_close(CX6DX);
    return NULL;
}

static void any_thread_may_open(void)
{
    pthread_t thread;
    int result = -1;

    pthread_create(&thread, NULL, open_with_signals_blocked, &result);
    pthread_join(thread, NULL);
    assert_int_equal(result, 0);
}

static sigjmp_buf after_fault;

static void leave_fault(int number)
{
    siglongjmp(after_fault, number);
}

static void other_faults_reach_the_earlier_handler(void)
{
    volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    signal(SIGSEGV, leave_fault);
    client_open(CX6DX);
    if (!sigsetjmp(after_fault, 1)) {
        *page = 1;
        fail();
    }
    assert_false(has_link());
    client_close();
    munmap((void *)page, 4096);
}

int test_host(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_hundred_opens_leak_nothing),
        CASE(a_second_opener_is_turned_away),
        CASE(any_thread_may_open),
        CASE(other_faults_reach_the_earlier_handler),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
