/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Access control lists, which are flow rules that an app applies to packets itself.
 *
 * The rules have the same text and order as a port's, which `docs/reference/flows.md` describes.
 * Their actions are mark, count, pass and drop. A packet costs one hash lookup for each different
 * mask among the rules, however many rules there are.
 */
#ifndef SPINWIRE_ACL_H
#define SPINWIRE_ACL_H

#include <spinwire/flow.h>

SPW_BEGIN_DECLS

#define SPW_ACL_DROP UINT32_MAX /**< The verdict of a rule that drops. */

/**
 * @struct spw_acl
 * An access control list.
 */
struct spw_acl;

struct spw_packet;

/**
 * Makes an empty list.
 * @param acl Receives the list.
 * @return 0, or -EINVAL if `acl` is NULL.
 * @not_workers
 */
int spw_acl_create(struct spw_acl **acl);

/**
 * Frees a list and its rules.
 * @param acl The list. NULL does nothing.
 * @threads Any thread, once no other uses the list.
 */
void spw_acl_destroy(struct spw_acl *acl);

/**
 * Adds a rule to a list, even under traffic.
 * @param acl The list.
 * @param rule Text such as `priority 1 ipv4.src=10.0.0.0/8 tcp.dst=22 => count, drop`.
 * @param id Receives the rule's id, which is above 0. It may be NULL.
 * @return 0, or a negative errno, which may be one of spw_flow_parse().
 * @retval -ENOTSUP The rule needs a port, as it does if it names a queue or changes the frame.
 * @retval -EEXIST A rule of the same priority has the same matches.
 * @not_workers
 */
int spw_acl_add(struct spw_acl *acl, const char *rule, uint64_t *id);

/**
 * Removes a rule from a list, even under traffic.
 * @param acl The list.
 * @param id The rule's id.
 * @return 0, or -ENOENT if there is no such rule.
 * @not_workers
 */
int spw_acl_remove(struct spw_acl *acl, uint64_t id);

/**
 * Reads what a rule has matched since it was added.
 * @param acl The list.
 * @param id The rule's id.
 * @param counters Receives the counts.
 * @return 0, -ENOENT if there is no such rule, or -EINVAL if it has no count action.
 * @not_workers
 */
int spw_acl_query(struct spw_acl *acl, uint64_t id, struct spw_flow_counters *counters);

/**
 * Gives each packet the verdict of the first rule that it matches. The verdict is SPW_ACL_DROP or
 * the rule's mark. It is 0 if no rule matches, or if the rule has no mark.
 * @param acl The list.
 * @param packets Ethernet frames, which stay unchanged and stay the caller's.
 * @param n How many there are.
 * @param verdicts Receives the verdict of each packet.
 * @threads Any thread. A worker takes no lock.
 */
SPW_HOT_ void spw_acl_classify(struct spw_acl *acl, struct spw_packet *const *packets, unsigned n,
                               uint32_t *verdicts);

SPW_END_DECLS
#endif
