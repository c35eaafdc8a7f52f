/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * The conventions that the whole API follows, and the message of the last error.
 *
 * **Errors.** A call that can fail returns a negative errno, and leaves a message for spw_error().
 * Each function lists its own errors. Any call that allocates may also give -ENOMEM, and a call
 * that reaches a device or a file may pass on an error of the firmware or the kernel.
 *
 * **Structs.** Most structs of options or results start with their own size, so that a later
 * release can add fields. Set the size before the call, even in a struct that the call fills in:
 * @code
 * struct spw_port_config config = {.size = sizeof(config), .promiscuous = true};
 * @endcode
 * A field that is left zero takes its default, and a NULL pointer to options means all defaults. A
 * call gives -EINVAL if the size is not set, and -E2BIG if a program that was built for a later
 * release sets an option that this library lacks.
 *
 * **Threads.** Each function names the threads that may call it. A worker is a thread that handles
 * packets, and it must never block. A function that may block is marked \@not_workers in the
 * headers. Such a function fails with -EDEADLK on a worker, and with -EINVAL before spw_init(). A
 * worker can use spw_control_call() to have another thread make the call.
 *
 * **Private names.** Names that end in an underscore belong to the library. Do not use them.
 */
#ifndef SPINWIRE_BASE_H
#define SPINWIRE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SPW_BEGIN_DECLS \
    extern "C" {        \
    _Pragma("GCC visibility push(default)")
#define SPW_END_DECLS             \
    _Pragma("GCC visibility pop") \
    }
#else
/** Opens a header's declarations, and gives them C linkage and default visibility. */
#define SPW_BEGIN_DECLS _Pragma("GCC visibility push(default)")
#define SPW_END_DECLS _Pragma("GCC visibility pop") /**< Closes what SPW_BEGIN_DECLS opened. */
#endif

/* For what is called in every turn: the call goes straight to the library, and not by a stub. */
#if defined(__GNUC__) && !defined(__clang__)
#define SPW_HOT_ __attribute__((noplt))
#else
#define SPW_HOT_
#endif

SPW_BEGIN_DECLS

/**
 * Tells why this thread's last failed call failed.
 * @return One line with the cause and the remedy. The thread's next failure replaces it.
 * @threads Any thread.
 */
const char *spw_error(void);

/**
 * Gives the library's version.
 * @return Constant text, such as "0.1.0".
 * @threads Any thread.
 */
const char *spw_version(void);

SPW_END_DECLS
#endif
