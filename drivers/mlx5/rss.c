/* SPDX-License-Identifier: BSD-3-Clause */
/* Spreading flows over queues. A TIR hashes one kind of packet, so a table sorts them by kind. */
#include "flow_table.h"

#include <net/ethernet.h>
#include <netinet/in.h>

enum { RQT_ENTRY_SIZE = 4, TIR_INDIRECT = 1, HASH_TOEPLITZ = 2 };
enum { HASH_ADDRESSES = 1 | 2, PROTOCOL_KINDS = 4 };

/* Those with a protocol come first. */
static const struct kind {
    uint16_t ethertype;
    uint8_t protocol;
} kinds[RSS_TIRS] = {
    {ETHERTYPE_IP, IPPROTO_TCP},   {ETHERTYPE_IP, IPPROTO_UDP}, {ETHERTYPE_IPV6, IPPROTO_TCP},
    {ETHERTYPE_IPV6, IPPROTO_UDP}, {ETHERTYPE_IP, 0},           {ETHERTYPE_IPV6, 0},
};

/* The card's table keeps its size, and the app's is repeated to fill it. Returns its bytes. */
static size_t describe_table(const struct device *device, uint8_t *context)
{
    const struct port *port = device->port;

    prm_set(context, rqtc, rqt_actual_size, port->rss_table_max);
    for (size_t i = 0; i < port->rss_table_max; i++)
        store_be32(context + PRM_SIZE(rqtc) + i * RQT_ENTRY_SIZE,
                   mlx5_rqn(device, port->rss.table[i % port->rss.table_size]));
    return (size_t)port->rss_table_max * RQT_ENTRY_SIZE;
}

static int create_rqt(struct device *device)
{
    PRM_COMMAND(in, PRM_SIZE(create_rqt_in) + RQT_ENTRY_SIZE * SPW_RSS_TABLE_MAX, CREATE_RQT);
    uint8_t *context = prm_at(in, create_rqt_in, rqt_context);
    uint32_t log_limit =
        min_u32(general_cap(device, log_max_rqt_size), ethernet_cap(device, rss_ind_tbl_cap));

    device->port->rss_table_max = min_u32(1U << log_limit, SPW_RSS_TABLE_MAX);
    int err = port_default_rss(device->port);
    if (err)
        return err;
    prm_set(context, rqtc, rqt_max_size, device->port->rss_table_max);
    size_t size = PRM_SIZE(create_rqt_in) + describe_table(device, context);
    return mlx5_create(device, in, size, &device->steering.rqt, NULL);
}

/* The card numbers the four fields as SPW_RSS_ does. */
static void describe_hash(const struct spw_rss *rss, uint8_t *context, const struct kind *kind)
{
    uint8_t *fields = prm_at(context, tirc, rx_hash_field_selector_outer);

    prm_set(context, tirc, rx_hash_fn, HASH_TOEPLITZ);
    memcpy(prm_at(context, tirc, rx_hash_toeplitz_key), rss->key, sizeof(rss->key));
    prm_set(fields, rx_hash_field_select, l3_prot_type, kind->ethertype == ETHERTYPE_IPV6);
    prm_set(fields, rx_hash_field_select, l4_prot_type, kind->protocol == IPPROTO_UDP);
    prm_set(fields, rx_hash_field_select, selected_fields,
            kind->protocol ? rss->fields : rss->fields & HASH_ADDRESSES);
}

static int modify_tir(struct device *device, size_t kind)
{
    PRM_COMMAND(in, PRM_SIZE(modify_tir_in), MODIFY_TIR);

    prm_set(in, modify_tir_in, tirn, device->steering.tirs[kind]);
    prm_set(prm_at(in, modify_tir_in, bitmask), modify_tir_bitmask, hash, 1);
    describe_hash(&device->port->rss, prm_at(in, modify_tir_in, ctx), &kinds[kind]);
    return mlx5_command(device, in, sizeof(in), NULL, 0);
}

int mlx5_set_rss(struct port *port)
{
    PRM_COMMAND(in, PRM_SIZE(modify_rqt_in) + RQT_ENTRY_SIZE * SPW_RSS_TABLE_MAX, MODIFY_RQT);
    struct device *device = device_of(port);
    size_t size = PRM_SIZE(modify_rqt_in) + describe_table(device, prm_at(in, modify_rqt_in, ctx));

    prm_set(in, modify_rqt_in, rqtn, device->steering.rqt);
    prm_set(prm_at(in, modify_rqt_in, bitmask), rqt_bitmask, rqn_list, 1);
    int err = mlx5_command(device, in, size, NULL, 0);
    for (size_t kind = 0; !err && kind < RSS_TIRS; kind++)
        err = modify_tir(device, kind);
    return err;
}

/* With no kind, the TIR leads straight to queue 0. */
static int create_tir(struct device *device, const struct kind *kind, uint32_t *tir)
{
    PRM_COMMAND(in, PRM_SIZE(create_tir_in), CREATE_TIR);
    uint8_t *context = prm_at(in, create_tir_in, ctx);

    prm_set(context, tirc, transport_domain, device->transport_domain);
    if (kind) {
        prm_set(context, tirc, disp_type, TIR_INDIRECT);
        prm_set(context, tirc, indirect_table, device->steering.rqt);
        describe_hash(&device->port->rss, context, kind);
    } else {
        prm_set(context, tirc, inline_rqn, mlx5_rqn(device, 0));
    }
    return mlx5_create(device, in, sizeof(in), tir, NULL);
}

/* One group, with a TIR and a rule for each of kinds[first] to kinds[end - 1]. */
static int sort_kinds(struct device *device, struct flow_group *next, const struct match *mask,
                      uint32_t first, uint32_t end)
{
    struct flow_group group;
    int err = mlx5_create_group(device, next, end - first, mask, &group);

    for (uint32_t i = first; !err && i < end; i++) {
        uint32_t *tir = &device->steering.tirs[i];
        struct match value = {0};

        match_set(&value, ethertype, kinds[i].ethertype);
        match_set(&value, ip_protocol, kinds[i].protocol);
        err = create_tir(device, &kinds[i], tir);
        if (!err)
            err = mlx5_create_rule(device, &group, i - first, &value,
                                   (struct destination){TO_TIR, *tir}, NULL);
    }
    return err;
}

static int take_the_rest(struct device *device, struct flow_group *next)
{
    struct flow_group group;
    uint32_t tir;
    int err = mlx5_create_group(device, next, 1, NULL, &group);

    if (!err)
        err = create_tir(device, NULL, &tir);
    return err ? err
               : mlx5_create_rule(device, &group, 0, NULL, (struct destination){TO_TIR, tir}, NULL);
}

int mlx5_create_rss(struct device *device)
{
    const uint8_t *supported =
        prm_at(device->caps.receive_tables, flow_table_prop_layout, ft_field_support);
    struct match by_type = {0};
    struct flow_group next;

    match_set(&by_type, ethertype, UINT16_MAX);
    struct match by_protocol = by_type;
    match_set(&by_protocol, ip_protocol, UINT8_MAX);
    /* Only a first fragment has ports, so all fragments are left to hash on addresses. */
    match_set(&by_protocol, frag, prm_get(supported, flow_table_fields_supported, outer_frag));

    int err = create_rqt(device);
    if (!err)
        err = mlx5_create_table(device, RSS_TABLE, RSS_TIRS + 1, &next);
    if (err)
        return err;
    device->steering.rss_table = next.table;
    err = sort_kinds(device, &next, &by_protocol, 0, PROTOCOL_KINDS);
    if (!err)
        err = sort_kinds(device, &next, &by_type, PROTOCOL_KINDS, RSS_TIRS);
    return err ? err : take_the_rest(device, &next);
}
