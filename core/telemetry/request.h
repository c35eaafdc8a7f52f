/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading what a client sent, none of which is trusted. Failures leave a message. */
#ifndef CORE_TELEMETRY_REQUEST_H
#define CORE_TELEMETRY_REQUEST_H

#include <spinwire/change.h>

#include "port/capture.h"
#include "port/phy.h"
#include "protocol.h"

struct request {
    int count;
    char *words[MAX_REQUEST_WORDS + 1]; /* ends with NULL */
};

int request_check_header(const struct frame_header *header);

/* The words point into `body`. There is at least one. */
int request_split(struct request *request, char *body, size_t size);

/* What "spinwire port" asks for. */
struct port_request {
    struct port_change of_link;
    struct spw_port_change in_place; /* with no RSS, and no tx_queues */
    struct spw_rss rss;              /* those parts that the next four name */
    bool has_rss_key, has_rss_fields, has_rss_table, has_rss_inner;
    bool is_of_link, is_in_place;
};

/* Reads pairs such as "fec" "rs", up to a NULL. */
int request_port_change(struct port_request *request, char *const *words);

/* Accepts only a program that a worker can run: one that surely ends, and stays in its bounds. */
int request_filter(struct filter *filter, const char *hex);

#endif
