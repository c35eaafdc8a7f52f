/* SPDX-License-Identifier: BSD-3-Clause */
/* Getting pages from the kernel: hugetlb pages if it has them, or else transparent ones. */
#ifndef CORE_PAGES_H
#define CORE_PAGES_H

#include <spinwire/base.h>

struct pages {
    uint8_t *base;
    size_t size;
    bool huge;
};

/*
 * Map at least `size` bytes, zeroed and faulted in, on `node` if it has them. When hugetlb pages
 * are not to be had, the message says why and how to get them.
 */
int pages_map_huge(struct pages *pages, size_t size, int node);
int pages_map_transparent(struct pages *pages, size_t size, int node);
void pages_unmap(const struct pages *pages);

/* The CPU's NUMA node, or 0 if the kernel has no NUMA. */
int node_of_cpu(unsigned cpu);

#endif
