/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The build puts this before each file that is compiled once for both libraries. Such a file should
 * have no checks. One that has is right all the same, but asks at run time which library it is in.
 */
#ifndef CORE_BASE_CHECKED_H
#define CORE_BASE_CHECKED_H

extern const _Bool is_checked_library;

#undef SPW_CHECKED
#define SPW_CHECKED is_checked_library

#endif
