/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Spreading flows over queues. A TIR hashes one kind of packet, so a table sorts them by kind. Its
 * first entries are for the kinds of inner packet, and are there only while they are asked for.
 */
#include "mlx5/rx/rx.h"
#include "steering.h"

#include <net/ethernet.h>
#include <netinet/in.h>

enum { RQT_ENTRY_SIZE = 4, TIR_INDIRECT = 1, HASH_TOEPLITZ = 2, LOOP_UNICAST = 1 };
enum { HASH_ADDRESSES = 1 | 2, PROTOCOL_KINDS = 4 };

/* Those with a protocol come first. */
static const struct kind {
    uint16_t ethertype;
    uint8_t protocol;
} kinds[RSS_TIRS] = {
    {ETHERTYPE_IP, IPPROTO_TCP},   {ETHERTYPE_IP, IPPROTO_UDP}, {ETHERTYPE_IPV6, IPPROTO_TCP},
    {ETHERTYPE_IPV6, IPPROTO_UDP}, {ETHERTYPE_IP, 0},           {ETHERTYPE_IPV6, 0},
};

static struct object **next_object(struct spread *spread)
{
    return &spread->objects[spread->object_count++];
}

/* What an RQT holds: these queues, repeated to fill it. With none, the port's own table. */
struct queue_list {
    uint32_t first, count;
    uint32_t size;
};

static struct queue_list list_of(const struct device *device, const struct spread *spread)
{
    return (struct queue_list){spread->first_queue, spread->queues, device->port->rss_table_max};
}

/* Returns the bytes of its entries. */
static size_t describe_table(const struct device *device, struct queue_list list, uint8_t *context)
{
    const struct spw_rss *rss = &device->port->rss;

    prm_set(context, rqtc, rqt_actual_size, list.size);
    for (uint32_t i = 0; i < list.size; i++) {
        uint32_t queue = list.count ? list.first + i % list.count : rss->table[i % rss->table_size];

        store_be32(context + PRM_SIZE(rqtc) + i * RQT_ENTRY_SIZE, mlx5_rqn(device, queue));
    }
    return (size_t)list.size * RQT_ENTRY_SIZE;
}

static int create_rqt(struct device *device, struct queue_list list, uint32_t *rqt,
                      struct object **object)
{
    PRM_COMMAND(in, PRM_SIZE(create_rqt_in) + RQT_ENTRY_SIZE * SPW_RSS_TABLE_MAX, CREATE_RQT);
    uint8_t *context = prm_at(in, create_rqt_in, rqt_context);

    prm_set(context, rqtc, rqt_max_size, list.size);
    size_t size = PRM_SIZE(create_rqt_in) + describe_table(device, list, context);
    return mlx5_create(device, in, size, rqt, object);
}

static int modify_rqt(struct device *device, struct queue_list list, uint32_t rqt)
{
    PRM_COMMAND(in, PRM_SIZE(modify_rqt_in) + RQT_ENTRY_SIZE * SPW_RSS_TABLE_MAX, MODIFY_RQT);
    size_t size =
        PRM_SIZE(modify_rqt_in) + describe_table(device, list, prm_at(in, modify_rqt_in, ctx));

    prm_set(in, modify_rqt_in, rqtn, rqt);
    prm_set(prm_at(in, modify_rqt_in, bitmask), rqt_bitmask, rqn_list, 1);
    return mlx5_command(device, in, size, NULL, 0);
}

int mlx5_follow_rxqs(struct device *device, uint32_t first, uint32_t end)
{
    int err = 0;

    for (uint32_t queue = first; !err && queue < end; queue++) {
        const struct object *own = rxq_of(device, queue)->rqt;

        err = own ? modify_rqt(device, (struct queue_list){queue, 1, 1}, own->id) : 0;
    }
    for (const struct spread *spread = &device->steering->spread; !err && spread;
         spread = spread->next)
        if (!spread->queues ||
            (first < spread->first_queue + spread->queues && spread->first_queue < end))
            err = modify_rqt(device, list_of(device, spread), spread->rqt);
    return err;
}

/* The card numbers the four fields as SPW_RSS_ does. */
static void describe_hash(const struct spw_rss *rss, uint8_t *context, bool inner,
                          const struct kind *kind)
{
    uint8_t *fields = inner ? prm_at(context, tirc, rx_hash_field_selector_inner)
                            : prm_at(context, tirc, rx_hash_field_selector_outer);

    prm_set(context, tirc, rx_hash_fn, HASH_TOEPLITZ);
    memcpy(prm_at(context, tirc, rx_hash_toeplitz_key), rss->key, sizeof(rss->key));
    prm_set(fields, rx_hash_field_select, l3_prot_type, kind->ethertype == ETHERTYPE_IPV6);
    prm_set(fields, rx_hash_field_select, l4_prot_type, kind->protocol == IPPROTO_UDP);
    prm_set(fields, rx_hash_field_select, selected_fields,
            kind->protocol ? rss->fields : rss->fields & HASH_ADDRESSES);
}

static int modify_tir(struct device *device, const struct spread *spread, bool inner, size_t kind)
{
    PRM_COMMAND(in, PRM_SIZE(modify_tir_in), MODIFY_TIR);

    prm_set(in, modify_tir_in, tirn, spread->tirs[inner][kind]);
    prm_set(prm_at(in, modify_tir_in, bitmask), modify_tir_bitmask, hash, 1);
    describe_hash(&device->port->rss, prm_at(in, modify_tir_in, ctx), inner, &kinds[kind]);
    return mlx5_command(device, in, sizeof(in), NULL, 0);
}

/* Despite its name, a set bit of self_lb_block lets the domain's own frames in. */
static void describe_domain(const struct device *device, uint8_t *context)
{
    prm_set(context, tirc, transport_domain, device->transport_domain);
    prm_set(context, tirc, self_lb_block, device->settings.self_loopback ? LOOP_UNICAST : 0);
}

/* A TIR that named the RQ itself could not follow a rebuilt queue, so it goes by a table of one. */
int mlx5_create_queue_tir(struct device *device, uint32_t queue, uint32_t *tir,
                          struct object **object)
{
    PRM_COMMAND(in, PRM_SIZE(create_tir_in), CREATE_TIR);
    uint8_t *context = prm_at(in, create_tir_in, ctx);
    struct object **rqt = &rxq_of(device, queue)->rqt;
    int err = *rqt ? 0 : create_rqt(device, (struct queue_list){queue, 1, 1}, NULL, rqt);

    if (err)
        return err;
    describe_domain(device, context);
    prm_set(context, tirc, disp_type, TIR_INDIRECT);
    prm_set(context, tirc, indirect_table, (*rqt)->id);
    prm_set(context, tirc, rx_hash_fn, HASH_TOEPLITZ);
    return mlx5_create(device, in, sizeof(in), tir, object);
}

static int create_hashing_tir(struct device *device, struct spread *spread, bool inner, size_t kind)
{
    PRM_COMMAND(in, PRM_SIZE(create_tir_in), CREATE_TIR);
    uint8_t *context = prm_at(in, create_tir_in, ctx);

    describe_domain(device, context);
    prm_set(context, tirc, disp_type, TIR_INDIRECT);
    prm_set(context, tirc, indirect_table, spread->rqt);
    prm_set(context, tirc, tunneled_offload_en, inner);
    describe_hash(&device->port->rss, context, inner, &kinds[kind]);
    return mlx5_create(device, in, sizeof(in), &spread->tirs[inner][kind], next_object(spread));
}

/* The value for a kind, or its mask. An inner packet may have no Ethernet header, and so no type.
 */
static struct match match_kind(const struct device *device, bool inner, const struct kind *kind,
                               bool is_mask)
{
    const uint8_t *supported = supported_fields(device, TABLE_RX);
    const uint32_t all = is_mask ? UINT32_MAX : 0;
    struct match match = {0};
    uint8_t *headers = inner ? prm_at(match.bytes, fte_match_param, inner_headers) : match.bytes;

    if (inner)
        prm_set(headers, fte_match_set_lyr_2_4, ip_version,
                all | (kind->ethertype == ETHERTYPE_IP ? 4 : 6));
    else
        prm_set(headers, fte_match_set_lyr_2_4, ethertype, all | kind->ethertype);
    if (!kind->protocol)
        return match;
    prm_set(headers, fte_match_set_lyr_2_4, ip_protocol, all | kind->protocol);
    /* Only a first fragment has ports, so all fragments are left to hash on addresses. */
    if (inner ? prm_get(supported, flow_table_fields_supported, inner_frag)
              : prm_get(supported, flow_table_fields_supported, outer_frag))
        prm_set(headers, fte_match_set_lyr_2_4, frag, all);
    return match;
}

/* One group, with a TIR and a rule for each of kinds[first] to kinds[end - 1]. */
static int sort_some_kinds(struct device *device, struct spread *spread, struct flow_group *next,
                           bool inner, uint32_t first, uint32_t end)
{
    const struct match mask = match_kind(device, inner, &kinds[first], true);
    struct flow_group group;
    int err = mlx5_create_group(device, next, end - first, &mask, &group, next_object(spread));

    for (uint32_t i = first; !err && i < end; i++) {
        const struct match value = match_kind(device, inner, &kinds[i], false);

        err = create_hashing_tir(device, spread, inner, i);
        if (!err)
            err = mlx5_create_rule(device, &group, i - first, &value,
                                   (struct destination){TO_TIR, spread->tirs[inner][i]},
                                   next_object(spread));
    }
    return err;
}

static int sort_kinds(struct device *device, struct spread *spread, struct flow_group *next,
                      bool inner)
{
    const int err = sort_some_kinds(device, spread, next, inner, 0, PROTOCOL_KINDS);

    return err ? err : sort_some_kinds(device, spread, next, inner, PROTOCOL_KINDS, RSS_TIRS);
}

static void discard_objects(struct device *device, struct spread *spread, unsigned kept)
{
    while (spread->object_count > kept)
        mlx5_discard(device, &spread->objects[--spread->object_count]);
}

static int set_inner(struct device *device, struct spread *spread, bool inner)
{
    struct flow_group start = {.type = TABLE_RX, .table = spread->table};
    int err = inner ? mlx5_check_inner_rss(device) : 0;

    if (!err && inner && spread->object_count == OUTER_OBJECTS &&
        !(err = sort_kinds(device, spread, &start, true)))
        mlx5_log_inner_rss(device);
    spread->inner = inner && !err;
    if (!spread->inner)
        discard_objects(device, spread, OUTER_OBJECTS);
    return err;
}

/* The table and `inner` are for the port's own spread; the key and the fields for the rules' too.
 */
int mlx5_set_rss(struct port *port)
{
    struct device *device = device_of(port);
    struct spread *spread = &device->steering->spread;
    int err = set_inner(device, spread, port->rss.inner);

    if (!err)
        err = modify_rqt(device, list_of(device, spread), spread->rqt);
    for (; spread; spread = spread->next)
        for (int inner = 0; inner <= spread->inner; inner++)
            for (size_t kind = 0; !err && kind < RSS_TIRS; kind++)
                err = modify_tir(device, spread, inner, kind);
    return err;
}

static int take_the_rest(struct device *device, struct spread *spread, struct flow_group *next)
{
    struct destination to = {.type = TO_TIR};
    struct flow_group group;
    int err = mlx5_create_group(device, next, 1, NULL, &group, next_object(spread));

    if (!err)
        err = mlx5_create_queue_tir(device, spread->first_queue, &to.id, next_object(spread));
    return err ? err : mlx5_create_rule(device, &group, 0, NULL, to, next_object(spread));
}

static int create_spread(struct device *device, struct spread *spread, bool inner)
{
    const struct table_plan plan = {.level = mlx5_last_level(device, TABLE_RX),
                                    .entries = 2 * RSS_TIRS + 1};
    struct flow_group next;
    int err = create_rqt(device, list_of(device, spread), &spread->rqt, next_object(spread));

    if (!err)
        err = mlx5_create_table(device, &plan, &next, next_object(spread));
    if (err)
        return err;
    spread->table = next.table;
    next.first = RSS_TIRS;
    err = sort_kinds(device, spread, &next, false);
    if (!err)
        err = take_the_rest(device, spread, &next);
    return err ? err : set_inner(device, spread, inner);
}

uint32_t mlx5_rss_table_max(const struct device *device)
{
    uint32_t log_limit =
        min_u32(general_cap(device, log_max_rqt_size), ethernet_cap(device, rss_ind_tbl_cap));

    return min_u32(1U << log_limit, SPW_RSS_TABLE_MAX);
}

int mlx5_create_rss(struct device *device)
{
    device->port->rss_table_max = mlx5_rss_table_max(device);
    device->port->unparsed_tunnels = ~mlx5_parsed_tunnels(device);
    int err = port_is_recovering(device->port) ? 0 : port_default_rss(device->port);
    return err ? err : create_spread(device, &device->steering->spread, device->port->rss.inner);
}

int mlx5_take_spread(struct device *device, uint32_t first_queue, uint32_t queues, bool inner,
                     struct spread **result)
{
    struct spread **link = &device->steering->spread.next;

    while (*link && ((*link)->first_queue != first_queue || (*link)->queues != queues ||
                     (*link)->inner != inner))
        link = &(*link)->next;
    if (!*link && !(*link = calloc(1, sizeof(**link))))
        return fail_no_memory();
    struct spread *spread = *link;

    spread->first_queue = first_queue;
    spread->queues = queues;
    int err = spread->users++ ? 0 : create_spread(device, spread, inner);
    if (err)
        mlx5_release_spread(device, spread);
    else
        *result = spread;
    return err;
}

void mlx5_release_spread(struct device *device, struct spread *spread)
{
    struct spread **link = &device->steering->spread.next;

    if (!spread || --spread->users)
        return;
    discard_objects(device, spread, 0);
    while (*link != spread)
        link = &(*link)->next;
    *link = spread->next;
    free(spread);
}
