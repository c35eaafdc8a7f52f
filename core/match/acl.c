/* SPDX-License-Identifier: BSD-3-Clause */
#include <inttypes.h>
#include <pthread.h>
#include <search.h>

#include <spinwire/acl.h>

#include "base/error.h"
#include "matcher.h"
#include "rule/internal.h"
#include "sched/control.h"

struct spw_acl {
    struct matcher matcher;
    pthread_mutex_t lock; /* over changes, and the rest of this struct */
    void *by_id;
    uint64_t last_id;
};

struct listed {
    uint64_t id;
    struct match *match;
};

static int compare_ids(const void *a, const void *b)
{
    const uint64_t first = ((const struct listed *)a)->id, second = ((const struct listed *)b)->id;

    return (first > second) - (first < second);
}

int spw_acl_create(struct spw_acl **acl)
{
    MAY_BLOCK_OR_RETURN();
    if (!acl)
        return fail(EINVAL, "spw_acl_create() got NULL; pass the address of an ACL pointer");
    *acl = calloc(1, sizeof(**acl));
    if (!*acl)
        return fail_no_memory();
    pthread_mutex_init(&(*acl)->lock, NULL);
    return 0;
}

void spw_acl_destroy(struct spw_acl *acl)
{
    if (!acl)
        return;
    matcher_clear(&acl->matcher);
    tdestroy(acl->by_id, free);
    pthread_mutex_destroy(&acl->lock);
    free(acl);
}

static int parse(const char *text, struct flow_spec *spec)
{
    const struct spw_flow_rule *rule = &spec->rule;
    const char *at;

    if (!text)
        return fail(EINVAL, "the rule is NULL; pass its text");
    const int err = flow_parse(text, spec, &at);

    if (err)
        return fail(-err, "column %td: %s", at - text + 1, spw_error());
    if (rule->egress)
        return fail(ENOTSUP, "an ACL has no direction; leave out egress");
    if (rule->fate == SPW_FLOW_QUEUE || rule->fate == SPW_FLOW_RSS || flow_changes_frames(rule))
        return fail(ENOTSUP, "an ACL has no queues and changes no frame; use only mark, count, "
                             "pass and drop, or give the rule to a port");
    return 0;
}

static int add(struct spw_acl *acl, const struct flow_spec *spec, uint64_t *id)
{
    if (matcher_has(&acl->matcher, spec))
        return fail(EEXIST, "the ACL has a rule with the same priority and matches already; join "
                            "their actions, or give one another priority");
    struct listed *entry = malloc(sizeof(*entry));

    if (entry)
        entry->id = ++acl->last_id;
    if (!entry || !tsearch(entry, &acl->by_id, compare_ids)) {
        free(entry);
        return fail_no_memory();
    }
    const int err = matcher_add(&acl->matcher, spec, &entry->match);

    if (err) {
        tdelete(entry, &acl->by_id, compare_ids);
        free(entry);
    } else if (id) {
        *id = entry->id;
    }
    return err;
}

int spw_acl_add(struct spw_acl *acl, const char *rule, uint64_t *id)
{
    MAY_BLOCK_OR_RETURN();
    struct flow_spec spec;
    int err = parse(rule, &spec);

    if (err)
        return err;
    pthread_mutex_lock(&acl->lock);
    err = add(acl, &spec, id);
    pthread_mutex_unlock(&acl->lock);
    return err;
}

/* NULL, with a message, if there is none. */
static struct listed *find(const struct spw_acl *acl, uint64_t id)
{
    struct listed *const *found = tfind(&(struct listed){.id = id}, &acl->by_id, compare_ids);

    if (!found)
        error_set("the ACL has no rule %" PRIu64 "; pass an id from spw_acl_add()", id);
    return found ? *found : NULL;
}

int spw_acl_remove(struct spw_acl *acl, uint64_t id)
{
    MAY_BLOCK_OR_RETURN();
    pthread_mutex_lock(&acl->lock);
    struct listed *entry = find(acl, id);
    const int err = entry ? 0 : -ENOENT;

    if (entry) {
        matcher_remove(entry->match);
        tdelete(entry, &acl->by_id, compare_ids);
        free(entry);
    }
    pthread_mutex_unlock(&acl->lock);
    return err;
}

static int query(const struct spw_acl *acl, uint64_t id, struct spw_flow_counters *counters)
{
    const struct listed *entry = find(acl, id);

    if (!entry)
        return -ENOENT;
    if (!entry->match->tallies)
        return fail(EINVAL, "rule %" PRIu64 " does not count; add it with the count action", id);
    const struct spw_flow_counters ours = match_total(entry->match);

    return sized_out(counters, &ours, sizeof(ours), "spw_flow_counters");
}

int spw_acl_query(struct spw_acl *acl, uint64_t id, struct spw_flow_counters *counters)
{
    MAY_BLOCK_OR_RETURN();
    pthread_mutex_lock(&acl->lock);
    const int err = query(acl, id, counters);

    pthread_mutex_unlock(&acl->lock);
    return err;
}

void spw_acl_classify(struct spw_acl *acl, struct spw_packet *const *packets, unsigned n,
                      uint32_t *verdicts)
{
    READ_RULES_TO_END();

    for (unsigned count; n; n -= count, packets += count, verdicts += count) {
        struct spw_headers headers[MATCH_BURST];
        struct match *found[MATCH_BURST];

        count = min_u32(n, MATCH_BURST);
        spw_parse_burst(packets, count, headers, NULL);
        matcher_find(&acl->matcher, packets, headers, count, 0, found);
        for (unsigned i = 0; i < count; i++) {
            struct match *match = found[i];

            if (match)
                match_count(match, 1, spw_packet_total_len(packets[i]));
            verdicts[i] = !match ? 0 : match->fate == SPW_FLOW_DROP ? SPW_ACL_DROP : match->mark;
        }
    }
}
