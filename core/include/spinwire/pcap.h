/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Reading the Ethernet frames of a capture file.
 *
 * The file may be pcap or pcapng, plain or compressed with gzip. These calls need no spw_init().
 * They wait for the file, so keep them off a worker.
 */
#ifndef SPINWIRE_PCAP_H
#define SPINWIRE_PCAP_H

#include <spinwire/base.h>

SPW_BEGIN_DECLS

/**
 * @struct spw_pcap
 * A capture that is open for reading.
 */
struct spw_pcap;

/** One frame of a capture. */
struct spw_pcap_frame {
    size_t size;         /**< The size of this struct, which the caller sets. */
    const uint8_t *data; /**< Its bytes, which last until the next call on the capture. */
    size_t len;       /**< Its length, at least 14. It leaves out an FCS that the file declares. */
    uint64_t time_ns; /**< When it was captured, in nanoseconds since 1970. */
};

/**
 * Opens a capture. A file of no bytes is a capture of no frames.
 * @param capture Receives the capture.
 * @param path The file, or "-" for standard input.
 * @param option Where the path came from, such as `--replay`, for messages. It may be NULL.
 * @return 0, or a negative errno, such as -ENOENT from opening the file.
 * @retval -EINVAL The file is not a capture, or `capture` or `path` is NULL.
 * @retval -EBADMSG The file is damaged.
 * @retval -EBUSY The file is also an output of a Spinwire program.
 * @retval -ECANCELED The app stopped while this was waiting for a pipe.
 * @threads Any thread.
 */
int spw_pcap_open(struct spw_pcap **capture, const char *path, const char *option);

/**
 * Reads the next frame. After any failure but -ENOMSG, the rest of the file cannot be read.
 * @param capture The capture.
 * @param frame Receives the frame.
 * @return 1 with a frame, 0 at the end, or a negative errno.
 * @retval -ENOMSG This record holds no whole Ethernet frame. Reading may go on.
 * @retval -EBADMSG The file is damaged.
 * @retval -ECANCELED The app stopped while this was waiting for a pipe.
 * @threads One thread at a time for each capture.
 */
int spw_pcap_read(struct spw_pcap *capture, struct spw_pcap_frame *frame);

/**
 * Closes a capture.
 * @param capture The capture. NULL does nothing.
 * @threads Any thread, once no other uses the capture.
 */
void spw_pcap_close(struct spw_pcap *capture);

SPW_END_DECLS
#endif
