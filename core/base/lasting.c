/* SPDX-License-Identifier: BSD-3-Clause */
#include "lasting.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sanitizer.h"
#include "util.h"

/* Things start at different places in their pages, so as to fall in different cache sets. */
enum { PLACES = 61, PLACE_STEP = 7 };
#define STRETCH_SIZE (2 * MIB)

/* Addresses, which are given out in whole pages. A thing's first page starts with their size. */
struct stretch {
    struct stretch *older;
    uint8_t *start;
    size_t size, used;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stretch *newest;
static size_t place;

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static bool add_stretch(size_t size)
{
    struct stretch *stretch = malloc(sizeof(*stretch));
    uint8_t *start = stretch ? mmap(NULL, size, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                             : MAP_FAILED;

    if (start == MAP_FAILED) {
        free(stretch);
        return false;
    }
    madvise(start, size, MADV_NOHUGEPAGE);
    if (__lsan_register_root_region)
        __lsan_register_root_region(start, size);
    *stretch = (struct stretch){newest, start, size, 0};
    newest = stretch;
    return true;
}

void *lasting_alloc(size_t size)
{
    uint8_t *pages = NULL;

    pthread_mutex_lock(&lock);
    place = (place + PLACE_STEP) % PLACES;
    const size_t offset = (1 + place) * CACHE_LINE, whole = round_up(offset + size, page_size());

    if ((newest && whole <= newest->size - newest->used) ||
        add_stretch(round_up(whole, STRETCH_SIZE))) {
        pages = newest->start + newest->used;
        newest->used += whole;
    }
    pthread_mutex_unlock(&lock);
    if (!pages)
        return NULL;
    memset(pages, 0, whole); /* so that no worker takes the page faults */
    memcpy(pages, &whole, sizeof(whole));
    poison(pages + offset + size, whole - offset - size);
    return pages + offset;
}

void lasting_retire(void *memory)
{
    size_t whole;

    if (!memory)
        return;
    uint8_t *pages = (uint8_t *)memory - (uintptr_t)memory % page_size();

    memcpy(&whole, pages, sizeof(whole));
    unpoison(pages, whole);
    /* The kernel refuses to drop pages that mlockall() has locked. */
    munlock(pages, whole);
    if (madvise(pages, whole, MADV_DONTNEED))
        memset(pages, 0, whole);
}

void lasting_finish(void)
{
    for (struct stretch *older; newest; newest = older) {
        older = newest->older;
        if (__lsan_unregister_root_region)
            __lsan_unregister_root_region(newest->start, newest->size);
        munmap(newest->start, newest->size);
        free(newest);
    }
}
