/* SPDX-License-Identifier: BSD-3-Clause */
/* rte_flow's actions. A rule does them in a fixed order, so DPDK's order must be that one. */
#include <netinet/in.h>
#include <string.h>

#include "flow_rule.h"
#include "queue.h"

enum stage { ANYWHERE, DECAP, EDIT, ENCAP };
/* A rule has at most one action of each of these. */
enum role { OWN_ROLE, FATE, MARK };

struct kind {
    enum rte_flow_action_type type;
    enum stage stage;
    enum role role;
    bool has_conf;
    enum spw_flow_field field; /* that it sets, from so many bits at the start of its conf */
    unsigned bits;
};

#define ACTION(name) .type = RTE_FLOW_ACTION_TYPE_##name
#define SETS(name, size) .stage = EDIT, .has_conf = true, .field = SPW_FLOW_##name, .bits = size

static const struct kind kinds[] = {
    {ACTION(QUEUE), .role = FATE, .has_conf = true},
    {ACTION(RSS), .role = FATE, .has_conf = true},
    {ACTION(DROP), .role = FATE},
    {ACTION(PASSTHRU)},
    {ACTION(MARK), .role = MARK, .has_conf = true},
    {ACTION(FLAG), .role = MARK},
    {ACTION(COUNT)},
    {ACTION(VXLAN_DECAP), .stage = DECAP},
    {ACTION(OF_POP_VLAN), .stage = EDIT},
    {ACTION(OF_PUSH_VLAN), .stage = EDIT, .has_conf = true},
    {ACTION(OF_SET_VLAN_PCP), .stage = EDIT, .has_conf = true},
    {ACTION(OF_SET_VLAN_VID), SETS(VLAN_ID, 16)},
    {ACTION(SET_MAC_SRC), SETS(ETH_SRC, 48)},
    {ACTION(SET_MAC_DST), SETS(ETH_DST, 48)},
    {ACTION(SET_IPV4_SRC), SETS(IPV4_SRC, 32)},
    {ACTION(SET_IPV4_DST), SETS(IPV4_DST, 32)},
    {ACTION(SET_IPV6_SRC), SETS(IPV6_SRC, 128)},
    {ACTION(SET_IPV6_DST), SETS(IPV6_DST, 128)},
    {ACTION(SET_IPV4_DSCP), SETS(IP_DSCP, 8)},
    {ACTION(SET_IPV6_DSCP), SETS(IP_DSCP, 8)},
    {ACTION(SET_TTL), SETS(IP_TTL, 8)},
    {ACTION(SET_TP_SRC), SETS(TCP_SRC, 16)},
    {ACTION(SET_TP_DST), SETS(TCP_DST, 16)},
    {ACTION(DEC_TTL), .stage = EDIT},
    {ACTION(VXLAN_ENCAP), .stage = ENCAP, .has_conf = true},
};

struct reader {
    struct draft *draft;
    const struct rte_flow_action *action;
    size_t settings;
    bool lacks_id; /* of a tag that is pushed */
};

#define refuse(reader, code, part, ...)                                                     \
    flow_refuse((reader)->draft->error, code, RTE_FLOW_ERROR_TYPE_##part, (reader)->action, \
                __VA_ARGS__)

static const char *name_of(const struct rte_flow_action *action)
{
    const char *name = "this action";

    rte_flow_conv(RTE_FLOW_CONV_OP_ACTION_NAME_PTR, &name, sizeof(name),
                  (const void *)(uintptr_t)action->type,
                  NULL); /* NOLINT(performance-no-int-to-ptr) */
    return name;
}

/*
 * Whether a rule's RSS types hash what it matches as the port's do. A port that hashes at all
 * hashes every IP packet's addresses, so only the use of ports can differ.
 */
static bool hash_alike(const struct draft *draft, uint64_t ports, uint64_t rules)
{
    static const struct {
        uint16_t type;
        uint8_t protocol;
        uint64_t by_addresses, by_ports;
    } packets[] = {
        {RTE_ETHER_TYPE_IPV4, IPPROTO_TCP, RTE_ETH_RSS_IPV4, RTE_ETH_RSS_NONFRAG_IPV4_TCP},
        {RTE_ETHER_TYPE_IPV4, IPPROTO_UDP, RTE_ETH_RSS_IPV4, RTE_ETH_RSS_NONFRAG_IPV4_UDP},
        {RTE_ETHER_TYPE_IPV4, IPPROTO_ICMP, RTE_ETH_RSS_IPV4, 0},
        {RTE_ETHER_TYPE_IPV6, IPPROTO_TCP, RTE_ETH_RSS_IPV6, RTE_ETH_RSS_NONFRAG_IPV6_TCP},
        {RTE_ETHER_TYPE_IPV6, IPPROTO_UDP, RTE_ETH_RSS_IPV6, RTE_ETH_RSS_NONFRAG_IPV6_UDP},
        {RTE_ETHER_TYPE_IPV6, IPPROTO_ICMPV6, RTE_ETH_RSS_IPV6, 0},
    };
    const uint64_t halves = RTE_ETH_RSS_L3_SRC_ONLY | RTE_ETH_RSS_L3_DST_ONLY |
                            RTE_ETH_RSS_L4_SRC_ONLY | RTE_ETH_RSS_L4_DST_ONLY;
    const bool inner = draft->rule.rss_inner || draft->rule.vxlan_decap;
    bool alike = !(rules & ~(halves | RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP)) &&
                 !((ports ^ rules) & halves);

    for (size_t i = 0; i < RTE_DIM(packets); i++)
        if (flow_allows(draft, inner, SPW_FLOW_ETH_TYPE, packets[i].type) &&
            flow_allows(draft, inner, SPW_FLOW_IP_PROTO, packets[i].protocol))
            alike &= !((ports ^ rules) & packets[i].by_ports) &&
                     rules & (packets[i].by_addresses | packets[i].by_ports);
    return alike;
}

static int read_rss(struct reader *reader, const struct rte_flow_action_rss *rss)
{
    struct rte_eth_dev *dev = reader->draft->dev;
    struct spw_flow_rule *rule = &reader->draft->rule;
    uint8_t key[SPW_RSS_KEY_LEN] = {0};
    struct rte_eth_rss_conf own = {.rss_key = key, .rss_key_len = sizeof(key)};
    bool in_a_row = rss->queue_num && rss->queue;

    for (uint32_t i = 1; in_a_row && i < rss->queue_num; i++)
        in_a_row = rss->queue[i] == rss->queue[0] + i;
    if (!in_a_row)
        return refuse(reader, ENOTSUP, ACTION_CONF,
                      "RSS spreads over consecutive queues; give one or more, in rising order");
    if (rss->level > 2 ||
        (rss->func != RTE_ETH_HASH_FUNCTION_DEFAULT && rss->func != RTE_ETH_HASH_FUNCTION_TOEPLITZ))
        return refuse(
            reader, ENOTSUP, ACTION_CONF,
            "RSS is Toeplitz's hash, at level 1 or 2; leave func and level at their defaults");
    rule->fate = SPW_FLOW_RSS;
    rule->queue = rss->queue[0];
    rule->last_queue = rss->queue[rss->queue_num - 1];
    rule->rss_inner = rss->level == 2;
    if (dev->dev_ops->rss_hash_conf_get(dev, &own) ||
        (rss->types && !hash_alike(reader->draft, own.rss_hf, rss->types)) ||
        (rss->key_len &&
         (rss->key_len != sizeof(key) || !rss->key || memcmp(rss->key, key, sizeof(key)) != 0)))
        return refuse(reader, ENOTSUP, ACTION_CONF,
                      "a rule hashes with the port's RSS types and key, and these differ; leave "
                      "them 0, or first give the port the same ones");
    return 0;
}

static int read_setting(struct reader *reader, const struct kind *kind)
{
    struct spw_flow_rule *rule = &reader->draft->rule;
    struct spw_flow_item setting = {
        .field = kind->field,
        .value = flow_value_at(kind->field, reader->action->conf, 0, kind->bits)};
    const uint32_t other_version = kind->type == RTE_FLOW_ACTION_TYPE_SET_IPV4_DSCP
                                       ? RTE_ETHER_TYPE_IPV6
                                       : RTE_ETHER_TYPE_IPV4;

    if (kind->field == SPW_FLOW_VLAN_ID && rule->vlan_push) {
        rule->push_id = (uint16_t)setting.value.number;
        reader->lacks_id = false;
        return 0;
    }
    if (kind->field == SPW_FLOW_IP_DSCP &&
        flow_allows(reader->draft, rule->vxlan_decap, SPW_FLOW_ETH_TYPE, other_version))
        return refuse(reader, EINVAL, ACTION, "%s is for one version of IP; match that version",
                      name_of(reader->action));
    if (!flow_allows(reader->draft, rule->vxlan_decap, SPW_FLOW_IP_PROTO, IPPROTO_TCP)) {
        if (kind->field == SPW_FLOW_TCP_SRC)
            setting.field = SPW_FLOW_UDP_SRC;
        if (kind->field == SPW_FLOW_TCP_DST)
            setting.field = SPW_FLOW_UDP_DST;
    }
    /* Each kind comes once, and the two for DSCP exclude each other, so there is room. */
    rule->set[reader->settings++] = setting;
    return 0;
}

#define CONF(name) ((const struct rte_flow_action_##name *)conf)

static int read_action(struct reader *reader, const struct kind *kind)
{
    struct spw_flow_rule *rule = &reader->draft->rule;
    const void *conf = reader->action->conf;

    switch (kind->type) {
    case RTE_FLOW_ACTION_TYPE_QUEUE:
        rule->fate = SPW_FLOW_QUEUE;
        rule->queue = CONF(queue)->index;
        return 0;
    case RTE_FLOW_ACTION_TYPE_RSS:
        return read_rss(reader, conf);
    case RTE_FLOW_ACTION_TYPE_DROP:
        rule->fate = SPW_FLOW_DROP;
        return 0;
    case RTE_FLOW_ACTION_TYPE_PASSTHRU:
        rule->dont_trap = true;
        return 0;
    case RTE_FLOW_ACTION_TYPE_MARK:
        if (CONF(mark)->id >= QUEUE_MARK_OF_FLAG - 1)
            return refuse(reader, EINVAL, ACTION_CONF, "that mark is too large; give 0 to 0x%x",
                          QUEUE_MARK_OF_FLAG - 2);
        rule->mark = CONF(mark)->id + 1;
        return 0;
    case RTE_FLOW_ACTION_TYPE_FLAG:
        rule->mark = QUEUE_MARK_OF_FLAG;
        return 0;
    case RTE_FLOW_ACTION_TYPE_COUNT:
        rule->count = true;
        return 0;
    case RTE_FLOW_ACTION_TYPE_VXLAN_DECAP:
        rule->vxlan_decap = true;
        return 0;
    case RTE_FLOW_ACTION_TYPE_OF_POP_VLAN:
        if (rule->vlan_push)
            return refuse(reader, ENOTSUP, ACTION,
                          "a rule pops before it pushes; put OF_POP_VLAN first");
        rule->vlan_pop = true;
        return 0;
    case RTE_FLOW_ACTION_TYPE_OF_PUSH_VLAN:
        if (CONF(of_push_vlan)->ethertype != RTE_BE16(RTE_ETHER_TYPE_VLAN))
            return refuse(reader, ENOTSUP, ACTION_CONF,
                          "a rule pushes only 802.1Q tags; give ethertype 0x8100");
        rule->vlan_push = reader->lacks_id = true;
        return 0;
    case RTE_FLOW_ACTION_TYPE_OF_SET_VLAN_PCP:
        if (!rule->vlan_push)
            return refuse(
                reader, ENOTSUP, ACTION,
                "only a new tag takes a priority; put OF_PUSH_VLAN before OF_SET_VLAN_PCP");
        rule->push_pcp = CONF(of_set_vlan_pcp)->vlan_pcp;
        return 0;
    case RTE_FLOW_ACTION_TYPE_DEC_TTL:
        rule->dec_ttl = true;
        return 0;
    case RTE_FLOW_ACTION_TYPE_VXLAN_ENCAP:
        return flow_read_tunnel(reader->draft, CONF(vxlan_encap)->definition);
    default:
        return read_setting(reader, kind);
    }
}

int flow_read_actions(struct draft *draft, const struct rte_flow_action *actions)
{
    struct reader reader = {.draft = draft, .action = actions};
    bool seen[RTE_DIM(kinds)] = {0}, filled[MARK + 1] = {0};
    enum stage stage = ANYWHERE;

    for (; reader.action->type != RTE_FLOW_ACTION_TYPE_END; reader.action++) {
        const struct rte_flow_action *action = reader.action;
        size_t i = 0;

        if (action->type == RTE_FLOW_ACTION_TYPE_VOID)
            continue;
        while (i < RTE_DIM(kinds) && kinds[i].type != action->type)
            i++;
        if (i == RTE_DIM(kinds))
            return refuse(&reader, ENOTSUP, ACTION, "rules cannot do %s; leave it out",
                          name_of(action));
        const struct kind *kind = &kinds[i];

        if (seen[i] || (kind->role && filled[kind->role]))
            return refuse(&reader, ENOTSUP, ACTION,
                          "%s repeats or overrides an earlier action; keep one of them",
                          name_of(action));
        if (kind->stage && kind->stage < stage)
            return refuse(&reader, ENOTSUP, ACTION,
                          "%s comes too late; put VXLAN_DECAP before the other changes, and "
                          "VXLAN_ENCAP after them",
                          name_of(action));
        if (kind->has_conf && !action->conf)
            return refuse(&reader, EINVAL, ACTION_CONF, "%s has no conf; give one",
                          name_of(action));
        seen[i] = filled[kind->role] = true;
        stage = RTE_MAX(stage, kind->stage);
        const int err = read_action(&reader, kind);

        if (err)
            return err;
    }
    if (reader.lacks_id)
        return refuse(&reader, ENOTSUP, ACTION,
                      "the new tag has no id; put OF_SET_VLAN_VID after OF_PUSH_VLAN");
    return 0;
}
