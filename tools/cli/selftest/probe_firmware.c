/* SPDX-License-Identifier: BSD-3-Clause */
/* Open questions that commands alone can answer. The driver is built to suit either answer. */
#include <errno.h>
#include <stdlib.h>

#include "card.h"
#include "checks.h"
#include "host.h"
#include "report.h"

enum { CREATE_CQ = 0x400, CREATE_FLOW_TABLE = 0x930 };
enum { TIMED_COMMANDS = 101, UMEM_SIZE = 2 << 20, RECORD_SIZE = 64, LOG_CQ_SIZE = 6 };

#define PFCC_PPTX FIELD(0x40, 1)
#define PFCC_PPRX FIELD(0x60, 1)

static const char *on_or_off(bool on)
{
    return on ? "on" : "off";
}

static enum verdict probe_pause(const void *unused)
{
    uint32_t sends, obeys;

    (void)unused;
    if (read_port_field(REGISTER_PFCC, PFCC_PPTX, &sends) ||
        read_port_field(REGISTER_PFCC, PFCC_PPRX, &obeys))
        return conclude(ANSWER, "%s", spw_error());
    return conclude(ANSWER, "sending is %s, obeying is %s", on_or_off(sends), on_or_off(obeys));
}

static int compare_times(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;

    return (first > second) - (first < second);
}

static enum verdict probe_latency(const void *unused)
{
    double times[TIMED_COMMANDS];
    bool roce;

    (void)unused;
    for (unsigned i = 0; i < TIMED_COMMANDS; i++) {
        const double start = seconds_now();

        if (read_roce(&roce))
            return library_failed();
        times[i] = (seconds_now() - start) * 1e6;
    }
    qsort(times, TIMED_COMMANDS, sizeof(times[0]), compare_times);
    return conclude(ANSWER, "a query takes %.0f us at least, %.0f as a rule, %.0f at most",
                    times[0], times[TIMED_COMMANDS / 2], times[TIMED_COMMANDS - 1]);
}

static int create_table(struct spw_mlx5_object **table, uint32_t level, uint32_t log_size)
{
    COMMAND(in, 0x40, CREATE_FLOW_TABLE);

    set_field(in, FIELD(0xc8, 8), level);
    set_field(in, FIELD(0xd8, 8), log_size);
    return spw_mlx5_create(PORT, table, in, sizeof(in), NULL, 0);
}

/* Turns the outcome of a creation into an answer, and destroys what it made. */
static enum verdict answer_for(int err, struct spw_mlx5_object *object, const char *what)
{
    if (err == -EREMOTEIO)
        return conclude(ANSWER, "%s: %s", what, spw_error());
    if (err || spw_mlx5_destroy(object))
        return library_failed();
    return conclude(ANSWER, "%s: accepted", what);
}

static enum verdict probe_table_sizes(const void *unused)
{
    struct spw_mlx5_object *table = NULL;
    char what[64];

    (void)unused;
    for (uint32_t log_size = 0; log_size <= 12; log_size++) {
        int err = create_table(&table, 1, log_size);

        snprintf(what, sizeof(what), "a level-1 table of %u entries", 1U << log_size);
        if (err)
            return answer_for(err, table, what);
        if (spw_mlx5_destroy(table))
            return library_failed();
    }
    return conclude(ANSWER, "level-1 tables of each power of two up to 4096 entries: accepted");
}

static enum verdict probe_second_root(const void *unused)
{
    struct spw_mlx5_object *first, *second = NULL;

    (void)unused;
    if (create_table(&first, 0, 0))
        return library_failed();
    int err = create_table(&second, 0, 0);
    enum verdict verdict = answer_for(err, second, "a second level-0 table");

    return spw_mlx5_destroy(first) ? library_failed() : verdict;
}

static int create_cq(struct spw_mlx5_object **cq, const struct spw_mlx5_object *umem,
                     const struct spw_mlx5_object *uar, uint32_t offset)
{
    COMMAND(in, 0x110, CREATE_CQ);
    uint8_t *context = in + 0x10;
    int eq = spw_mlx5_channel_eq(PORT);

    set_field(in, FIELD(0x2a0, 32), offset);                       /* cq_umem_offset */
    set_field(in, FIELD(0x2c0, 32), spw_mlx5_id(umem));            /* cq_umem_id */
    set_field(in, FIELD(0x2e0, 1), 1);                             /* cq_umem_valid */
    set_field(context, FIELD(0x6, 1), 1);                          /* dbr_umem_valid */
    set_field(context, FIELD(0x20, 32), spw_mlx5_id(umem));        /* dbr_umem_id */
    set_field(context, FIELD(0x63, 5), LOG_CQ_SIZE);               /* log_cq_size */
    set_field(context, FIELD(0x68, 24), spw_mlx5_id(uar));         /* uar_page */
    set_field(context, FIELD(0xa0, 32), (uint32_t)eq);             /* c_eqn */
    set_field(context, FIELD(0x1e0, 32), UMEM_SIZE - RECORD_SIZE); /* dbr_addr */
    return eq < 0 ? eq : spw_mlx5_create(PORT, cq, in, sizeof(in), NULL, 0);
}

/* No queue uses the CQ, so the card never writes to it, wherever it takes it to be. */
static enum verdict probe_umem_offset(const void *arg)
{
    /* Static, as it must outlive a UMEM that only closing the port can destroy. */
    static uint8_t memory[2 * UMEM_SIZE];
    uint8_t *aligned = memory + -(uintptr_t)memory % UMEM_SIZE;
    const uint32_t offset = *(const uint32_t *)arg;
    struct spw_mlx5_object *umem, *uar, *cq = NULL;
    char what[64];

    if (spw_mlx5_create_umem(PORT, &umem, aligned, UMEM_SIZE) || spw_mlx5_create_uar(PORT, &uar))
        return library_failed();
    snprintf(what, sizeof(what), "a CQ %u KiB into a UMEM of 2 MiB", offset / 1024);

    int err = create_cq(&cq, umem, uar, offset);
    enum verdict verdict = answer_for(err, cq, what);

    return spw_mlx5_destroy(uar) || spw_mlx5_destroy(umem) ? library_failed() : verdict;
}

const struct check firmware_probes[] = {
    {"probe.pause-as-found", probe_pause, NULL, OWN_PORT},
    {"probe.command-latency", probe_latency, NULL, 0},
    {"probe.table-sizes", probe_table_sizes, NULL, 0},
    {"probe.second-root", probe_second_root, NULL, INVALID_COMMANDS},
    {"probe.umem-offset", probe_umem_offset, &(const uint32_t){UMEM_SIZE / 64}, 0},
    {"probe.umem-offset-odd", probe_umem_offset, &(const uint32_t){4096}, INVALID_COMMANDS},
    {0},
};
