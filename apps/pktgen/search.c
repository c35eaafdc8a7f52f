/* SPDX-License-Identifier: BSD-3-Clause */
#include "search.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "rig.h"

/* The preamble and the gap between frames. */
enum { WIRE_OVERHEAD = 20 };
/* Where a search starts on ports that have no speed. */
#define ASSUMED_SPEED 100e9

/* How long a device gets to take in the learning frames: RFC 2544's time, or less with --settle. */
#define LONGEST_LEARNING_S 2.0
#define SHORTEST_LEARNING_S 0.01

static void rest(double seconds)
{
    const uint64_t until = clock_ns(CLOCK_MONOTONIC) + (uint64_t)(seconds * 1e9);

    while (clock_ns(CLOCK_MONOTONIC) < until && !spw_stopping())
        rig_pause();
}

static void teach_device(double seconds)
{
    rig_enter(TEACHING, NULL);
    rest(MAX(SHORTEST_LEARNING_S, MIN(seconds, LONGEST_LEARNING_S)));
}

/* The steps of RFC 2544's section 23 that come between one trial's frames and the next's. */
static void prepare_device(void)
{
    static bool is_first = true;

    if (!is_first)
        rest(options.settle_s);
    is_first = false;
    teach_device(options.settle_s);
}

static int check_links(void)
{
    for (unsigned port = 0; port < spw_port_count(); port++) {
        struct spw_link link = {.size = sizeof(link)};

        if (rig.port_mask >> port & 1 && !spw_port_link(port, &link) && (!link.up || link.failed))
            return app_fail("port %u %s, so the search cannot go on; check %s", port,
                            link.failed ? "has failed" : "has no link",
                            link.failed ? "the log" : "the cable and its other end");
    }
    return 0;
}

/* Sends single frames until one from each port is back: the device is then up. */
static int await_device(void)
{
    struct plan plan = {
        .size = options.sizes[0], .count = 1, .limit_ns = ENDLESS, .wait_s = options.wait_s / 64};
    double waited = 0;

    while (!spw_stopping()) {
        if (check_links())
            return -1;
        teach_device(0);
        const uint64_t lost = run_trial(&plan).lost;

        if (rig.is_stuck)
            return -1;
        rig_note_switching();
        if (!lost)
            break;
        waited += plan.wait_s;
        if (waited >= 10 * options.wait_s)
            return app_fail("frames have not come back in %.1f s; check the cables, --dst-mac and "
                            "--listen, and that the forwarder runs",
                            waited);
        if (plan.wait_s < options.wait_s)
            plan.wait_s *= 2;
    }
    return 0;
}

static void show_trial(const struct finding *finding, double pps, const struct outcome *outcome,
                       enum limit limit)
{
    /* The very first trial may meet the frames that waited for the device. */
    static bool is_first = true;
    char size[16] = "imix";

    if (finding->size != SIZE_IMIX)
        snprintf(size, sizeof(size), "%u", finding->size);
    fprintf(stderr,
            "size %s, trial %u at %.0f pps: sent %" PRIu64 ", lost %" PRIu64 ", lag %.0f us: ",
            size, finding->trials, pps, outcome->sent, outcome->lost, outcome->max_lag_us);
    if (limit != LIMIT_GENERATOR)
        fprintf(stderr, "%s\n", limit == LIMIT_LOSS ? "loss" : "pass");
    else if (has_copies(outcome))
        fprintf(stderr, "void, as copies came back\n");
    else if (outcome->own_fault)
        fprintf(stderr, "void, as pktgen's own queue broke\n");
    else if (outcome->lost)
        fprintf(stderr, "void, as pktgen's own ports dropped %" PRIu64 "\n", outcome->own_drops);
    else
        fprintf(stderr, "void, as pktgen reached only %.0f pps\n", outcome->pps);
    if (outcome->late && !is_first)
        fprintf(stderr,
                "spinwire-pktgen: %" PRIu64 " frames came back after their trial had counted "
                "them lost; raise --wait\n",
                outcome->late);
    is_first = false;
}

/* Tries one rate until a trial is not void, and returns LIMIT_MAX if that passed. */
static enum limit try_rate(struct finding *finding, double pps, double *reached)
{
    const uint64_t count = (uint64_t)(pps * options.trial_s + 0.5);
    const uint64_t longest_share = (count + options.queues - 1) / options.queues;
    const double seconds = (double)(longest_share * options.queues) / pps;
    const struct plan plan = {.size = finding->size,
                              .pps = pps,
                              .count = count,
                              .limit_ns = (uint64_t)(seconds * (1 + RATE_TOLERANCE) * 1e9),
                              .wait_s = options.wait_s};
    enum limit limit = LIMIT_GENERATOR;

    *reached = 0;
    for (unsigned attempt = 0; attempt < options.attempts && limit == LIMIT_GENERATOR; attempt++) {
        prepare_device();
        if (spw_stopping())
            break;
        const struct outcome outcome = run_trial(&plan);

        if (spw_stopping())
            break;
        if (outcome.lost > outcome.own_drops && !outcome.own_fault) {
            limit = LIMIT_LOSS;
        } else if (outcome.received == outcome.sent && outcome.sent == count * rig.sending_ports) {
            limit = LIMIT_MAX;
            finding->best = outcome;
        }
        if (outcome.pps > *reached)
            *reached = outcome.pps;
        finding->trials++;
        show_trial(finding, pps, &outcome, limit);
    }
    return limit;
}

static int search_size(unsigned size, struct finding *finding)
{
    const double frame_bits = 8 * (mean_size(size) + (double)WIRE_OVERHEAD);
    const double speed = rig_line_speed();
    double low = 0, high = (speed > 0 ? speed : ASSUMED_SPEED) / frame_bits;

    *finding = (struct finding){.size = size, .line_pps = speed / frame_bits};
    if (options.pps > 0 && (options.pps < high || speed == 0))
        high = options.pps;
    for (double pps = high;;) {
        double reached;
        const enum limit limit = try_rate(finding, pps, &reached);

        if (spw_stopping())
            return 0;
        if (check_links())
            return -1;
        if (limit == LIMIT_MAX) {
            low = pps;
        } else {
            finding->limit = limit;
            /* Rates far beyond what pktgen has just managed need no trial. */
            high = limit == LIMIT_GENERATOR && 2 * reached > low && 2 * reached < pps ? 2 * reached
                                                                                      : pps;
        }
        /* Nor can trials tell rates apart that differ by less than a frame. */
        if (high - low <= high * options.resolution_percent / 100 ||
            (high - low) * options.trial_s < 2)
            return 0;
        pps = (low + high) / 2;
    }
}

int search_sizes(struct finding *findings, unsigned *count)
{
    *count = 0;
    if (await_device())
        return -1;
    while (*count < options.size_count && !spw_stopping()) {
        if (search_size(options.sizes[*count], &findings[*count]))
            return -1;
        *count += !spw_stopping();
    }
    if (*count < options.size_count)
        fprintf(stderr, "spinwire-pktgen: stopped with %u of %u sizes done\n", *count,
                options.size_count);
    return 0;
}
