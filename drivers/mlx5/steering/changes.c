/* SPDX-License-Identifier: BSD-3-Clause */
/* The actions that change a frame: new header fields, VLAN tags and VXLAN tunnels. */
#include "rules.h"

#include "match/edit.h"

enum { STEP_SET = 1, STEP_ADD = 2, FIELD_HOP_LIMIT = 0x47, MAX_STEPS = 4 * SPW_FLOW_MAX_SETTINGS };
enum { REFORMAT_L2_TUNNEL = 2 };

/* A step writes up to 32 bits. The pieces of an address have the numbers that follow its first. */
static const struct {
    uint8_t first, bits;
    bool is_address;
} settable[FLOW_FIELDS] = {
    [SPW_FLOW_ETH_SRC] = {0x01, 48, true},   [SPW_FLOW_ETH_DST] = {0x04, 48, true},
    [SPW_FLOW_IPV4_SRC] = {0x15, 32, true},  [SPW_FLOW_IPV4_DST] = {0x16, 32, true},
    [SPW_FLOW_IPV6_SRC] = {0x0d, 128, true}, [SPW_FLOW_IPV6_DST] = {0x11, 128, true},
    [SPW_FLOW_VLAN_ID] = {0x17, 12, false},  [SPW_FLOW_IP_DSCP] = {0x06, 6, false},
    [SPW_FLOW_IP_TTL] = {0x0a, 8, false},    [SPW_FLOW_TCP_SRC] = {0x08, 16, false},
    [SPW_FLOW_TCP_DST] = {0x09, 16, false},  [SPW_FLOW_UDP_SRC] = {0x0b, 16, false},
    [SPW_FLOW_UDP_DST] = {0x0c, 16, false},
};

static bool sets_fields(const struct spw_flow_rule *rule)
{
    return rule->set[0].field || rule->dec_ttl;
}

static uint32_t first_piece(const struct flow_layer *layer, enum spw_flow_field field)
{
    return field == SPW_FLOW_IP_TTL && layer->ip_version == 6 ? FIELD_HOP_LIMIT
                                                              : settable[field].first;
}

/* Returns how many. */
static uint32_t describe_steps(const struct flow_spec *spec, uint8_t *steps)
{
    const struct flow_layer *layer = spec->rule.vxlan_decap ? &spec->inner : &spec->outer;
    uint32_t count = 0;

    FOR_EACH_ITEM(item, spec->rule.set)
    {
        uint32_t first = first_piece(layer, item->field);

        for (uint32_t done = 0; done < settable[item->field].bits; done += 32) {
            uint8_t *step = steps + count++ * PRM_SIZE(set_action_in);
            uint32_t bits = min_u32(settable[item->field].bits - done, 32);

            prm_set(step, set_action_in, action_type, STEP_SET);
            prm_set(step, set_action_in, field, first + done / 32);
            prm_set(step, set_action_in, length, bits % 32);
            prm_set(step, set_action_in, data,
                    settable[item->field].is_address
                        ? load_be32(item->value.address + done / 8) >> (32 - bits)
                        : item->value.number);
        }
    }
    /* The card cannot subtract, but a sum wraps round within its field. */
    if (spec->rule.dec_ttl) {
        uint8_t *step = steps + count++ * PRM_SIZE(set_action_in);

        prm_set(step, set_action_in, action_type, STEP_ADD);
        prm_set(step, set_action_in, field, first_piece(layer, SPW_FLOW_IP_TTL));
        prm_set(step, set_action_in, data, UINT8_MAX);
    }
    return count;
}

static int create_settings(struct device *device, const struct flow_spec *spec, struct rule *rule)
{
    PRM_COMMAND(in, PRM_SIZE(alloc_modify_header_context_in) + MAX_STEPS * PRM_SIZE(set_action_in),
                ALLOC_MODIFY_HEADER_CONTEXT);
    uint32_t count = describe_steps(spec, prm_at(in, alloc_modify_header_context_in, actions));
    size_t size = PRM_SIZE(alloc_modify_header_context_in) + count * PRM_SIZE(set_action_in);

    prm_set(in, alloc_modify_header_context_in, table_type, rule->key.type);
    prm_set(in, alloc_modify_header_context_in, num_of_actions, count);
    return mlx5_create_action(device, spec->rule.set[0].field ? "set" : "dec-ttl", in, size,
                              &rule->actions.modify_header, &rule->modify_header);
}

/* The card fills in the lengths, the IPv4 checksum and the UDP source port. */
static int create_tunnel(struct device *device, const struct flow_spec *spec, struct rule *rule)
{
    enum { HEAD = PRM_SIZE_alloc_packet_reformat_context_in };
    PRM_COMMAND(in, HEAD + MAX_WRAPPING + 4, ALLOC_PACKET_REFORMAT_CONTEXT);
    uint8_t *context = prm_at(in, alloc_packet_reformat_context_in, packet_reformat_context);
    uint8_t headers[MAX_WRAPPING];
    const uint32_t size = make_wrapping(&spec->rule, headers);

    prm_set(context, packet_reformat_context_in, reformat_type, REFORMAT_L2_TUNNEL);
    prm_set(context, packet_reformat_context_in, reformat_data_size, size);
    memcpy(prm_at(context, packet_reformat_context_in, reformat_data), headers, size);
    return mlx5_create_action(device, "vxlan-encap", in, round_up(HEAD + size, 4),
                              &rule->actions.reformat, &rule->reformat);
}

/* NULL if the card can do it. */
static const char *tunnel_trouble(const struct device *device, enum table_type type,
                                  const struct spw_flow_rule *rule)
{
    if (type != TABLE_TX || !table_cap(device, type, reformat) ||
        !steering_cap(device, encap_general_header) ||
        make_wrapping(rule, (uint8_t[MAX_WRAPPING]){0}) >
            steering_cap(device, max_encap_header_size))
        return "vxlan-encap";
    if (sets_fields(rule) && !table_cap(device, type, reformat_and_modify_action))
        return rule->dec_ttl ? "dec-ttl together with vxlan-encap"
                             : "set together with vxlan-encap";
    if ((rule->vlan_push || rule->vlan_pop) && !table_cap(device, type, reformat_and_vlan_action))
        return "change a VLAN tag together with vxlan-encap";
    return NULL;
}

int mlx5_check_changes(const struct device *device, enum table_type type,
                       const struct flow_spec *spec)
{
    const struct spw_flow_rule *rule = &spec->rule;
    uint8_t steps[MAX_STEPS * PRM_SIZE(set_action_in)] = {0};
    uint32_t most_steps = table_cap(device, type, max_modify_header_actions);
    const char *trouble = rule->vxlan_encap[0].field ? tunnel_trouble(device, type, rule) : NULL;

    if (rule->vxlan_decap && (type != TABLE_RX || !table_cap(device, type, decap)))
        trouble = "vxlan-decap";
    if (rule->vlan_pop && !table_cap(device, type, pop_vlan))
        trouble = "vlan-pop";
    if (rule->vlan_push && !table_cap(device, type, push_vlan))
        trouble = "vlan-push";
    if (describe_steps(spec, steps) > most_steps)
        trouble = most_steps      ? "set so many fields"
                  : rule->dec_ttl ? "dec-ttl"
                                  : "set header fields";
    return trouble ? mlx5_lacks(device, type, trouble) : 0;
}

int mlx5_create_changes(struct device *device, const struct flow_spec *spec, struct rule *rule)
{
    const struct spw_flow_rule *wanted = &spec->rule;
    int err = sets_fields(wanted) ? create_settings(device, spec, rule) : 0;

    if (!err && wanted->vxlan_encap[0].field)
        err = create_tunnel(device, spec, rule);
    rule->actions.bits |=
        (wanted->vxlan_decap ? ACTION_DECAP : 0U) | (wanted->vlan_pop ? ACTION_POP_VLAN : 0U) |
        (rule->modify_header ? ACTION_MODIFY_HEADER : 0U) |
        (wanted->vlan_push ? ACTION_PUSH_VLAN : 0U) | (rule->reformat ? ACTION_REFORMAT : 0U);
    rule->actions.vlan_id = wanted->push_id;
    rule->actions.vlan_pcp = wanted->push_pcp;
    return err;
}
