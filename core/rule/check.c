/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a rule makes sense, whatever port it is for. */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "internal.h"

enum { MAX_VLAN_ID = 4095, MAX_PCP = 7 };

#define blame(part, ...) (*culprit = (part), fail(EINVAL, __VA_ARGS__))

static int check_number(const struct spw_flow_item *item)
{
    const struct flow_field *field = &flow_fields[item->field];
    uint32_t max = flow_prefix(field, field->bits).number, mask = flow_item_mask(item).number;

    if (item->value.number > max)
        return fail(EINVAL, "%s cannot be %u; give 0 to %u", field->name, item->value.number, max);
    if ((item->field == SPW_FLOW_VLAN_TPID || item->field == SPW_FLOW_VLAN2_TPID) &&
        (mask != max || (item->value.number && item->value.number != ETHERTYPE_VLAN &&
                         item->value.number != SPW_ETH_QINQ)))
        return fail(EINVAL,
                    "%s is one of two types, and takes no mask; give 0x8100 for 802.1Q, 0x88a8 "
                    "for 802.1ad, or 0 for no tag",
                    field->name);
    if (item->value.number & ~mask)
        return fail(EINVAL,
                    "%s=%u has bits outside its mask, 0x%x; clear them, or write the mask in hex, "
                    "since a decimal number is a prefix length",
                    field->name, item->value.number, mask);
    return 0;
}

static struct spw_flow_item with_opposite_mask(struct spw_flow_item item)
{
    for (size_t i = 0; i < sizeof(item.mask); i++)
        item.mask.address[i] ^= UINT8_MAX;
    item.mask = flow_item_mask(&item);
    return item;
}

int flow_fail_wildcard(const struct spw_flow_item *item)
{
    const struct spw_flow_item opposite = with_opposite_mask(*item);
    char meant[SPW_FLOW_TEXT_SIZE], written[SPW_FLOW_TEXT_SIZE];

    flow_format_item(&opposite, meant);
    flow_format_item(item, written);
    return fail(EINVAL,
                "%s has bits outside its mask, whose ones are the bits that must match; if that is "
                "a wildcard mask, write %s, and otherwise %s",
                flow_field_name(item->field), meant, written);
}

/* A whole MAC address is often given with a mask that picks a few of its bits. */
static int check_address(const struct spw_flow_item *item)
{
    const struct flow_field *field = &flow_fields[item->field];
    const struct spw_flow_item opposite = with_opposite_mask(*item);
    const union spw_flow_value mask = flow_item_mask(item), outside = flow_item_value(&opposite);

    if (!item->masked || is_zero(&outside) || flow_is_prefix(field, &mask) ||
        (field->notation == AS_MAC && !flow_is_prefix(field, &opposite.mask)))
        return 0;
    return flow_fail_wildcard(item);
}

/* `use` is 0 for a match. */
static int check_item(const struct spw_flow_item *list, const struct spw_flow_item *item,
                      unsigned use)
{
    if ((unsigned)item->field >= FLOW_FIELDS)
        return fail(ENOTSUP, "Spinwire %s has no flow field %u; use an SPW_FLOW_ name, or upgrade",
                    SPW_VERSION, item->field);
    const struct flow_field *field = &flow_fields[item->field];
    const char *action = use == CAN_SET ? "set" : "vxlan-encap";

    if (use && (item->inner || item->masked))
        return fail(EINVAL, "%s takes whole outer fields; leave out the mask or 'inner.'", action);
    if (!item->masked && !is_zero(&item->mask))
        return fail(EINVAL, "%s has a mask that would be ignored; set `masked`", field->name);
    if (use && !(field->uses & use))
        return fail(ENOTSUP, "%s cannot write %s; leave it out", action, field->name);
    if (item->inner && field->header > IN_UDP)
        return fail(ENOTSUP, "%s cannot be matched inside a tunnel; leave out 'inner.'",
                    field->name);
    for (; list < item; list++)
        if (list->field == item->field && list->inner == item->inner)
            return fail(EINVAL, "%s is given twice; give it once, or write two rules", field->name);
    return is_address(field) ? check_address(item) : check_number(item);
}

static int check_list(const struct spw_flow_item *list, size_t room, unsigned use,
                      const void **culprit)
{
    int err = 0;

    for (size_t i = 0; !err && i < room; i++) {
        if (!list[i].field)
            continue;
        *culprit = &list[i];
        err =
            i && !list[i - 1].field
                ? fail(EINVAL,
                       "item %zu of a list follows its end, and would be ignored; close the gap", i)
                : check_item(list, &list[i], use);
    }
    return err;
}

static int check_ranges(const struct spw_flow_rule *rule, const void **culprit)
{
    if ((unsigned)rule->type > SPW_FLOW_SNIFFER || (unsigned)rule->fate > SPW_FLOW_DROP)
        return blame(rule, "the rule's type or fate is unknown; use an SPW_FLOW_ name");
    if (memcmp(rule->reserved, (uint8_t[sizeof(rule->reserved)]){0}, sizeof(rule->reserved)) != 0)
        return blame(rule, "spw_flow_rule's reserved field is set; leave it 0");
    if (rule->rss_inner && rule->fate != SPW_FLOW_RSS)
        return blame(&rule->fate, "the rule has rss_inner, which its fate does not use; set the "
                                  "fate to SPW_FLOW_RSS");
    if (rule->mark > SPW_FLOW_MAX_MARK)
        return blame(&rule->mark, "a mark has 24 bits; give 1 to %u", SPW_FLOW_MAX_MARK);
    if (rule->push_id > MAX_VLAN_ID || rule->push_pcp > MAX_PCP)
        return blame(&rule->vlan_push, "vlan-push is out of range; give an id up to 4095 and a "
                                       "priority up to 7");
    if (!rule->vlan_push && (rule->push_id || rule->push_pcp))
        return blame(&rule->vlan_push, "the rule has a tag that it does not push; set vlan_push");
    if (rule->fate == SPW_FLOW_RSS && rule->queue > rule->last_queue)
        return blame(&rule->fate, "rss %u-%u runs backwards; put the lower queue first",
                     rule->queue, rule->last_queue);
    if ((rule->last_queue && rule->fate != SPW_FLOW_RSS) ||
        (rule->queue && rule->fate != SPW_FLOW_RSS && rule->fate != SPW_FLOW_QUEUE))
        return blame(&rule->fate, "the rule names a queue that its fate does not use; set the fate "
                                  "to SPW_FLOW_QUEUE or SPW_FLOW_RSS");
    return 0;
}

bool flow_changes_frames(const struct spw_flow_rule *rule)
{
    return rule->vxlan_decap || rule->vlan_pop || rule->set[0].field || rule->dec_ttl ||
           rule->vlan_push || rule->vxlan_encap[0].field;
}

static int check_kind(const struct spw_flow_rule *rule, const void **culprit)
{
    const char *type = flow_type_names[rule->type];
    bool sniffer = rule->type == SPW_FLOW_SNIFFER;

    if (rule->type && (rule->priority || rule->egress || rule->dont_trap || rule->match[0].field))
        return blame(&rule->type,
                     "%s takes no priority, egress, dont-trap or match; leave them out, or write a "
                     "normal rule",
                     type);
    if (rule->egress && rule->dont_trap)
        return blame(&rule->dont_trap, "dont-trap is for received frames; leave out egress");
    if (rule->egress && (rule->fate == SPW_FLOW_QUEUE || rule->fate == SPW_FLOW_RSS))
        return blame(&rule->fate, "an egress rule cannot reach a queue; use pass or drop");
    if (rule->egress && rule->mark)
        return blame(&rule->mark, "mark is for received frames; leave it out of an egress rule");
    if ((sniffer || rule->dont_trap) && (rule->fate != SPW_FLOW_QUEUE || flow_changes_frames(rule)))
        return blame(&rule->fate,
                     "%s copies frames, unchanged, to one queue; give it 'queue N', and at most "
                     "count and mark",
                     sniffer ? type : "dont-trap");
    if (sniffer && rule->mark)
        return blame(&rule->mark,
                     "a sniffer cannot mark; leave out mark, and tell its frames by their queue");
    if (rule->fate == SPW_FLOW_DROP && (rule->mark || flow_changes_frames(rule)))
        return blame(&rule->fate, "a frame that is dropped cannot be marked or changed; leave out "
                                  "drop, or all else but count");
    return 0;
}

/* NULL if every frame that matches has the header; otherwise a match that would see to that. */
static const char *missing_match(const struct flow_layer *layer, enum flow_header header)
{
    switch (header) {
    case IN_VLAN:
        return layer->tagged ? NULL : "vlan.id=0/0";
    case IN_IPV4:
        return layer->ip_version == 4 ? NULL : "eth.type=0x0800";
    case IN_IPV6:
        return layer->ip_version == 6 ? NULL : "eth.type=0x86dd";
    case IN_IP:
        return layer->ip_version ? NULL : "eth.type=0x0800";
    case IN_TCP:
        return flow_layer_has(layer, SPW_FLOW_IP_PROTO, IPPROTO_TCP) ? NULL : "ip.proto=6";
    case IN_UDP:
        return flow_layer_has(layer, SPW_FLOW_IP_PROTO, IPPROTO_UDP) ? NULL : "ip.proto=17";
    default:
        return NULL;
    }
}

static int check_changes(const struct flow_spec *spec, const void **culprit)
{
    const struct spw_flow_rule *rule = &spec->rule;
    const struct flow_layer *layer = rule->vxlan_decap ? &spec->inner : &spec->outer;
    const char *inner = rule->vxlan_decap ? "inner." : "";

    if (rule->vxlan_decap && !flow_layer_has(&spec->outer, SPW_FLOW_UDP_DST, VXLAN_PORT))
        return blame(&rule->vxlan_decap, "vxlan-decap would meet frames that are not VXLAN; match "
                                         "vxlan.vni or udp.dst=4789");
    if (rule->vlan_pop && !layer->tagged)
        return blame(&rule->vlan_pop,
                     "vlan-pop would meet frames with no tag; match %svlan.id, with 0/0 for any",
                     inner);
    if (rule->dec_ttl && !layer->ip_version)
        return blame(&rule->dec_ttl,
                     "dec-ttl is for one version of IP; add a match such as %seth.type=0x0800, and "
                     "write another rule for 0x86dd",
                     inner);
    if (rule->dec_ttl && flow_setting(rule->set, SPW_FLOW_IP_TTL))
        return blame(&rule->dec_ttl, "dec-ttl and set both change ip.ttl; use one of them");
    FOR_EACH_ITEM(item, rule->set)
    {
        const struct flow_field *field = &flow_fields[item->field];
        const char *missing = missing_match(layer, field->header);

        if (missing)
            return blame(item, "set would meet frames that have no %s; add a match such as %s%s",
                         field->name, inner, missing);
        if (field->header >= IN_TCP && flow_layer_has(layer, SPW_FLOW_IP_FRAGMENT, 1))
            return blame(item, "the card finds no %s in a fragment; leave out one of the two",
                         field->name);
        if (field->header == IN_VLAN && rule->vlan_pop)
            return blame(item, "vlan-pop removes the tag that set would change; use one of them");
    }
    return 0;
}

static int check_inner_rss(const struct flow_spec *spec, const void **culprit)
{
    const struct spw_flow_rule *rule = &spec->rule;

    if (rule->rss_inner && rule->vxlan_decap)
        return blame(&rule->rss_inner, "after vxlan-decap, rss spreads by the packet that was "
                                       "inside; leave out 'inner'");
    if (rule->rss_inner && !spec->tunnels)
        return blame(&rule->rss_inner, "no frame that the rule matches has an inner packet to "
                                       "spread by; leave out 'inner', or match a tunnel");
    return 0;
}

static int check_tunnel(const struct spw_flow_rule *rule, const void **culprit)
{
    const struct spw_flow_item *list = rule->vxlan_encap;
    bool ipv4 = flow_setting(list, SPW_FLOW_IPV4_SRC) || flow_setting(list, SPW_FLOW_IPV4_DST);
    bool ipv6 = flow_setting(list, SPW_FLOW_IPV6_SRC) || flow_setting(list, SPW_FLOW_IPV6_DST);
    const enum spw_flow_field needed[] = {
        SPW_FLOW_ETH_SRC, SPW_FLOW_ETH_DST, ipv6 ? SPW_FLOW_IPV6_SRC : SPW_FLOW_IPV4_SRC,
        ipv6 ? SPW_FLOW_IPV6_DST : SPW_FLOW_IPV4_DST, SPW_FLOW_VXLAN_VNI};

    if (ipv4 && ipv6)
        return blame(list, "vxlan-encap has both IPv4 and IPv6 addresses; give one kind");
    for (size_t i = 0; list->field && i < ARRAY_SIZE(needed); i++)
        if (!flow_setting(list, needed[i]))
            return blame(list,
                         "vxlan-encap lacks %s; give both MAC addresses, both IP addresses and "
                         "vxlan.vni",
                         flow_field_name(needed[i]));
    return 0;
}

int flow_check(struct flow_spec *spec, const void **culprit)
{
    const struct spw_flow_rule *rule = &spec->rule;
    int err = check_ranges(rule, culprit);

    if (!err)
        err = check_list(rule->match, ARRAY_SIZE(rule->match), 0, culprit);
    if (!err)
        err = check_list(rule->set, ARRAY_SIZE(rule->set), CAN_SET, culprit);
    if (!err)
        err = check_list(rule->vxlan_encap, ARRAY_SIZE(rule->vxlan_encap), CAN_ENCAP, culprit);
    if (!err)
        err = check_kind(rule, culprit);
    if (!err)
        err = flow_find_pattern(spec, culprit);
    if (!err)
        err = check_changes(spec, culprit);
    if (!err)
        err = check_inner_rss(spec, culprit);
    return err ? err : check_tunnel(rule, culprit);
}

int flow_take(struct flow_spec *spec, const struct spw_flow_rule *rule)
{
    const void *culprit;

    if (!rule)
        return fail(EINVAL, "the rule is NULL; pass a struct spw_flow_rule");
    int err = sized_in(&spec->rule, sizeof(spec->rule), rule, "spw_flow_rule");
    return err ? err : flow_check(spec, &culprit);
}
