/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory in hugepages, for pools, queue rings and tables. Any thread but a worker. */
#ifndef CORE_HOST_MEMORY_H
#define CORE_HOST_MEMORY_H

#include <spinwire/base.h>

enum { MAX_NODES = 64, MEMORY_ALIGN = 4096 };

struct memory_options {
    bool no_huge;
    bool require_huge;
    size_t limit;                 /* bytes; SIZE_MAX: none */
    size_t node_limit[MAX_NODES]; /* 0 sends a node's needs to another */
};

void memory_default_options(struct memory_options *options);
void memory_init(const struct memory_options *options);

/* Zeroed and aligned to MEMORY_ALIGN. */
int memory_alloc(void **memory, size_t size, int node);
void memory_free(void *memory);

/* Bytes now mapped, and whether all of them are in hugetlb pages. */
size_t memory_mapped(void);
bool memory_all_huge(void);

#endif
