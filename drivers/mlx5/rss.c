/* SPDX-License-Identifier: BSD-3-Clause */
/* Spreading flows over queues. A TIR hashes one kind of packet, so a table sorts them by kind. */
#include "flow_table.h"

#include <net/ethernet.h>
#include <netinet/in.h>

enum { LOG_RQT_SIZE = 9, RQT_ENTRY_SIZE = 4, TIR_INDIRECT = 1, HASH_TOEPLITZ = 2 };
enum { HASH_ADDRESSES = 1 | 2, HASH_PORTS = 4 | 8, PROTOCOL_KINDS = 4 };

/* The key of Microsoft's RSS specification, which most drivers default to. */
static const uint8_t default_key[40] = {
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
    0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
    0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

/* Those with a protocol come first. */
static const struct kind {
    uint16_t ethertype;
    uint8_t protocol;
} kinds[RSS_TIRS] = {
    {ETHERTYPE_IP, IPPROTO_TCP},   {ETHERTYPE_IP, IPPROTO_UDP}, {ETHERTYPE_IPV6, IPPROTO_TCP},
    {ETHERTYPE_IPV6, IPPROTO_UDP}, {ETHERTYPE_IP, 0},           {ETHERTYPE_IPV6, 0},
};

static int create_rqt(struct device *device)
{
    enum { HEAD = PRM_SIZE_create_rqt_in };
    PRM_COMMAND(in, HEAD + (RQT_ENTRY_SIZE << LOG_RQT_SIZE), CREATE_RQT);
    uint8_t *context = prm_at(in, create_rqt_in, rqt_context);
    uint32_t queues = device->port->config.rx_queues;
    uint32_t size = 1U << min_u32(LOG_RQT_SIZE, min_u32(general_cap(device, log_max_rqt_size),
                                                        ethernet_cap(device, rss_ind_tbl_cap)));

    if (queues > size)
        return fail(EINVAL, "%s cannot spread flows over %u queues; ask for at most %u",
                    device->address, queues, size);
    prm_set(context, rqtc, rqt_max_size, size);
    prm_set(context, rqtc, rqt_actual_size, size);
    for (uint32_t i = 0; i < size; i++)
        store_be32(in + HEAD + i * RQT_ENTRY_SIZE, mlx5_rqn(device, i % queues));
    return mlx5_create(device, in, HEAD + size * RQT_ENTRY_SIZE, &device->steering.rqt, NULL);
}

static void describe_hash(uint8_t *context, const struct kind *kind)
{
    uint8_t *fields = prm_at(context, tirc, rx_hash_field_selector_outer);

    prm_set(context, tirc, rx_hash_fn, HASH_TOEPLITZ);
    memcpy(prm_at(context, tirc, rx_hash_toeplitz_key), default_key, sizeof(default_key));
    prm_set(fields, rx_hash_field_select, l3_prot_type, kind->ethertype == ETHERTYPE_IPV6);
    prm_set(fields, rx_hash_field_select, l4_prot_type, kind->protocol == IPPROTO_UDP);
    prm_set(fields, rx_hash_field_select, selected_fields,
            HASH_ADDRESSES | (kind->protocol ? HASH_PORTS : 0));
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
        describe_hash(context, kind);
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
