/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An access control list: flow rules that an app applies to packets of its own. They have the text
 * and the order of a port's (docs/reference/flows.md), and the actions mark, count, pass and drop.
 * A packet costs one hash lookup for each different mask among the rules, however many rules there
 * are.
 */
#ifndef SPINWIRE_ACL_H
#define SPINWIRE_ACL_H

#include <spinwire/flow.h>

SPW_BEGIN_DECLS

#define SPW_ACL_DROP UINT32_MAX

struct spw_acl;
struct spw_packet;

/* After spw_init(). Not workers. */
int spw_acl_create(struct spw_acl **acl);

/* NULL is fine. Any thread, once no other uses the list. */
void spw_acl_destroy(struct spw_acl *acl);

/*
 * Adds a rule such as "priority 1 ipv4.src=10.0.0.0/8 tcp.dst=22 => count, drop", and fails as
 * spw_flow_add() does. Its id, which may be NULL, is above 0. Under traffic too. Not workers.
 */
int spw_acl_add(struct spw_acl *acl, const char *rule, uint64_t *id);
int spw_acl_remove(struct spw_acl *acl, uint64_t id);

/* What a rule that counts has matched since it was added. Not workers. */
int spw_acl_query(struct spw_acl *acl, uint64_t id, struct spw_flow_counters *counters);

/*
 * Gives each of n Ethernet frames the verdict of the first rule that it matches: SPW_ACL_DROP, or
 * else the rule's mark. It is 0 if there is no such rule, or no mark. The packets stay as they are,
 * and stay the caller's. Any thread; a worker takes no lock.
 */
SPW_HOT_ void spw_acl_classify(struct spw_acl *acl, struct spw_packet *const *packets, unsigned n,
                               uint32_t *verdicts);

SPW_END_DECLS
#endif
