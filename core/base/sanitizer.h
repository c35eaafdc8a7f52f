/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Telling a sanitizer of memory that did not come from malloc(). The references are weak, so this
 * works in a program that has one, however the library was built.
 */
#ifndef CORE_BASE_SANITIZER_H
#define CORE_BASE_SANITIZER_H

#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak)) void __lsan_register_root_region(const void *start, size_t size);
__attribute__((weak)) void __lsan_unregister_root_region(const void *start, size_t size);
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *start, size_t size);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *start, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* AddressSanitizer reports any use of what is poisoned, even by the library's own memcpy(). */
static inline void poison(const void *start, size_t size)
{
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(start, size);
}

static inline void unpoison(const void *start, size_t size)
{
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(start, size);
}

#endif
