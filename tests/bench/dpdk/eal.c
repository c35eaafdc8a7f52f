/* SPDX-License-Identifier: BSD-3-Clause */
#include "eal.h"

#include <err.h>
#include <errno.h>
#include <sys/mman.h>

#include <rte_eal.h>
#include <rte_memory.h>

/* The linker sends EAL here. Without this call its memory is private, and can have hugepages. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __wrap_memfd_create(const char *name, unsigned flags);
int __wrap_memfd_create(const char *name, unsigned flags)
{
    (void)name;
    (void)flags;
    errno = ENOSYS;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int ask_for_hugepages(const struct rte_memseg_list *list, void *unused)
{
    (void)unused;
    return madvise(list->base_va, list->len, MADV_HUGEPAGE);
}

int start_dpdk(int argc, char **argv)
{
    const int taken = rte_eal_init(argc, argv);

    if (taken < 0)
        errx(1, "DPDK did not start");
    if (rte_memseg_list_walk(ask_for_hugepages, NULL))
        err(1, "DPDK's memory cannot have transparent hugepages");
    return taken;
}
