/* SPDX-License-Identifier: BSD-3-Clause */
/* RFC 2544's throughput: the highest rate at which no frame is lost. */
#ifndef PKTGEN_SEARCH_H
#define PKTGEN_SEARCH_H

#include "trial.h"

/* What keeps a rate from being higher. */
enum limit {
    LIMIT_MAX,       /* nothing: it is the line rate, or --pps */
    LIMIT_LOSS,      /* the device under test */
    LIMIT_GENERATOR, /* pktgen could not send or receive faster */
};

struct finding {
    unsigned size, trials;
    enum limit limit;
    double line_pps;     /* 0 if it is unknown */
    struct outcome best; /* the fastest trial that passed; zeros if none did */
};

/* Searches at each size, and sets *count to how many it finished before any stop or failure. */
int search_sizes(struct finding *findings, unsigned *count);

#endif
