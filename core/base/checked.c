/* SPDX-License-Identifier: BSD-3-Clause */
/* See checked.h. */
const _Bool is_checked_library = SPW_CHECKED;
