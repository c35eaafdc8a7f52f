/* SPDX-License-Identifier: BSD-3-Clause */
/* The RSS hash in software, and its defaults. */
#ifndef CORE_NET_RSS_H
#define CORE_NET_RSS_H

#include <spinwire/rss.h>

#include "headers.h"

enum {
    RSS_ADDRESSES = SPW_RSS_SOURCE_ADDRESS | SPW_RSS_DESTINATION_ADDRESS,
    RSS_PORTS = SPW_RSS_SOURCE_PORT | SPW_RSS_DESTINATION_PORT,
};

/* What these settings hash with. They may be NULL. */
const uint8_t *rss_key(const struct spw_rss *rss);
uint16_t rss_fields(const struct spw_rss *rss);

/* The hash of a frame with these headers; if `inner`, that of any IP packet in its tunnel. */
uint32_t rss_hash(const uint8_t *key, unsigned fields, bool inner, const uint8_t *frame,
                  uint32_t len, const struct spw_headers *headers);

#endif
