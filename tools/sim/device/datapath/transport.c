/* SPDX-License-Identifier: BSD-3-Clause */
/* Transport domains, TISes, RQTs and TIRs, with the RSS hash. */
#include "device/datapath/datapath.h"

enum { DISPATCH_DIRECT, DISPATCH_INDIRECT };
enum { HASH_NONE, HASH_INVERTED_XOR8, HASH_TOEPLITZ };
enum { HASH_INPUT_BYTES = 36, IPV6_ADDRESS_BYTES = 16, SPI_BYTES = 4 };
enum {
    HASH_SOURCE_IP = 1,
    HASH_DESTINATION_IP = 2,
    HASH_SOURCE_PORT = 4,
    HASH_DESTINATION_PORT = 8,
    HASH_SPI = 16,
    BOTH_ENDS = HASH_SOURCE_IP | HASH_DESTINATION_IP,
};
enum {
    HASHED_IPV4 = 1 << 2,
    HASHED_IPV6 = 2 << 2,
    HASHED_TCP = 1 << 6,
    HASHED_UDP = 2 << 6,
    HASHED_IPSEC = 3 << 6
};
enum { LOOP_UNICAST = 1, LOOP_MULTICAST = 2 };

/* Its entries are the objects that it uses. */
struct rqt {
    struct object object;
    uint32_t max_size;
    /* The RQs that it named before its last change, which frames follow for a while yet. */
    struct device *device;
    uint64_t late_until;
    uint32_t late_count, late[1 << LOG_MAX_RQT_SIZE];
};

struct tir {
    struct object object;
    struct object *domain;
    struct rq *rq;
    struct rqt *rqt;
    uint32_t loops;
    uint32_t ip_version, protocol, fields;
    bool symmetric, opens_tunnels, hashes_inner;
    unsigned flex;
    /* What each value of each input byte adds to the hash. */
    uint32_t terms[HASH_INPUT_BYTES][256];
};

static void create_tis(struct command *command)
{
    const uint8_t *context = AT(create_tis_in, command->in, ctx);
    struct tis *tis = object_create(command, sizeof(*tis));

    if (tis)
        tis->domain =
            object_use(command, &tis->object, KIND_TD, GET(tisc, context, transport_domain));
}

static void fill_rqt(struct command *command, struct rqt *rqt, const uint8_t *context)
{
    uint32_t size = GET(rqtc, context, rqt_actual_size);
    const uint8_t *list = context + BYTES(rqtc);

    if (!REQUIRE(command, is_power_of_two(size), "rqt_actual_size %u is not a power of two",
                 size) ||
        !require_at_most(command, "rqt_actual_size", size, rqt->max_size) ||
        !require_list(command, list, size, 4))
        return;
    for (uint32_t i = 0; i < size; i++)
        if (!object_need(command, KIND_RQ, load32(list + i * 4) & MASK_24))
            return;
    rqt->device = command->device;
    rqt->late_count = rqt->device->delays.steering_ns ? rqt->object.use_count : 0;
    rqt->late_until = rqt->device->now + rqt->device->delays.steering_ns;
    for (uint32_t i = 0; i < rqt->late_count; i++)
        rqt->late[i] = rqt->object.uses[i]->id;
    object_drop_uses(&rqt->object);
    for (uint32_t i = 0; i < size; i++)
        object_use(command, &rqt->object, KIND_RQ, load32(list + i * 4) & MASK_24);
}

static void create_rqt(struct command *command)
{
    const uint8_t *context = AT(create_rqt_in, command->in, rqt_context);
    struct rqt *rqt = object_create(command, sizeof(*rqt));

    if (!rqt)
        return;
    rqt->max_size = GET(rqtc, context, rqt_max_size);
    REQUIRE(command, is_power_of_two(rqt->max_size), "rqt_max_size %u is not a power of two",
            rqt->max_size);
    require_at_most(command, "rqt_max_size", rqt->max_size, 1 << LOG_MAX_RQT_SIZE);
    fill_rqt(command, rqt, context);
}

static void modify_rqt(struct command *command)
{
    struct rqt *rqt = object_named(command);

    if (rqt && GET(rqt_bitmask, AT(modify_rqt_in, command->in, bitmask), rqn_list))
        fill_rqt(command, rqt, AT(modify_rqt_in, command->in, ctx));
}

static void expand_key(struct tir *tir, const uint8_t *key)
{
    for (unsigned at = 0; at < HASH_INPUT_BYTES; at++) {
        uint64_t window = (uint64_t)load32(key + at) << 8 | key[at + 4];

        for (unsigned value = 1; value < 256; value++) {
            int lowest = __builtin_ctz(value);

            tir->terms[at][value] =
                tir->terms[at][value & (value - 1)] ^ (uint32_t)(window >> (lowest + 1));
        }
    }
}

static void expand_xor8(struct tir *tir)
{
    for (unsigned value = 0; value < 256; value++) {
        uint32_t reversed = 0;

        for (unsigned bit = 0; bit < 8; bit++)
            reversed |= (value >> bit & 1) << (7 - bit);
        for (unsigned at = 0; at < HASH_INPUT_BYTES; at++)
            tir->terms[at][value] = reversed;
    }
}

static void set_hash(struct command *command, struct tir *tir, const uint8_t *context)
{
    const uint8_t *outer = AT(tirc, context, rx_hash_field_selector_outer);
    const bool inner = GET(tirc, context, rx_hash_field_selector_inner);
    const uint8_t *selector = inner ? AT(tirc, context, rx_hash_field_selector_inner) : outer;
    uint32_t function = GET(tirc, context, rx_hash_fn);
    uint32_t fields = GET(rx_hash_field_select, selector, selected_fields);

    REQUIRE(command, function == HASH_NONE || tir->rqt, "a direct TIR has no hash");
    require_at_most(command, "rx_hash_fn", function, HASH_TOEPLITZ);
    REQUIRE(command, fields < 2 * HASH_SPI, "hash fields %#x are not modelled", fields);
    REQUIRE(command, !inner || tir->opens_tunnels, "an inner hash needs tunneled_offload_en");
    REQUIRE(command, !inner || !load32(outer), "a TIR hashes inner or outer fields, not both");
    if (command->status)
        return;
    tir->hashes_inner = inner;
    tir->fields = function == HASH_NONE ? 0 : fields;
    tir->ip_version = GET(rx_hash_field_select, selector, l3_prot_type) ? 6 : 4;
    tir->protocol = GET(rx_hash_field_select, selector, l4_prot_type) ? PROTOCOL_UDP : PROTOCOL_TCP;
    tir->symmetric = function == HASH_TOEPLITZ && GET(tirc, context, rx_hash_symmetric);
    if (function == HASH_INVERTED_XOR8)
        expand_xor8(tir);
    else
        expand_key(tir, AT(tirc, context, rx_hash_toeplitz_key));
}

static void create_tir(struct command *command)
{
    const uint8_t *context = AT(create_tir_in, command->in, ctx);
    uint32_t dispatch = GET(tirc, context, disp_type);
    struct tir *tir = object_create(command, sizeof(*tir));

    if (!tir || !require_at_most(command, "disp_type", dispatch, DISPATCH_INDIRECT))
        return;
    const uint32_t domain = GET(tirc, context, transport_domain);

    /* A TIR that is only there to drop frames needs no domain. */
    if (domain)
        tir->domain = object_use(command, &tir->object, KIND_TD, domain);
    if (dispatch == DISPATCH_DIRECT)
        tir->rq = object_use(command, &tir->object, KIND_RQ, GET(tirc, context, inline_rqn));
    else
        tir->rqt = object_use(command, &tir->object, KIND_RQT, GET(tirc, context, indirect_table));
    tir->loops = GET(tirc, context, self_lb_block);
    REQUIRE_CLEAR(command, tirc, context, packet_merge_mask);
    tir->opens_tunnels = GET(tirc, context, tunneled_offload_en);
    tir->flex = card_flex(command->device->card);
    set_hash(command, tir, context);
}

static void modify_tir(struct command *command)
{
    const uint8_t *mask = AT(modify_tir_in, command->in, bitmask);
    const uint8_t *context = AT(modify_tir_in, command->in, ctx);
    uint8_t modifiable[BYTES(modify_tir_bitmask)] = {0};
    struct tir *tir = object_named(command);

    SET(modify_tir_bitmask, modifiable, hash, 1);
    SET(modify_tir_bitmask, modifiable, self_lb_en, 1);
    if (!tir || !REQUIRE(command, !(load64(mask) & ~load64(modifiable)),
                         "bitmask names a field that the card cannot change"))
        return;
    if (GET(modify_tir_bitmask, mask, hash))
        set_hash(command, tir, context);
    if (!command->status && GET(modify_tir_bitmask, mask, self_lb_en))
        tir->loops = GET(tirc, context, self_lb_block);
}

/* Hashes `size` bytes from input position `at`. Returns the next position. */
static uint32_t hash_bytes(struct packet *packet, uint32_t at, const uint8_t *bytes, uint32_t size)
{
    uint32_t hash = packet->hash;

    for (uint32_t i = 0; i < size; i++)
        hash ^= packet->tir->terms[at++][bytes[i]];
    packet->hash = hash;
    return at;
}

/* Hashes the chosen ones of a source and the destination that follows it. */
static uint32_t hash_pair(struct packet *packet, uint32_t at, uint32_t chosen, const uint8_t *pair,
                          uint32_t size)
{
    uint8_t mixed[2 * IPV6_ADDRESS_BYTES];

    if (chosen != BOTH_ENDS)
        return chosen ? hash_bytes(packet, at, pair + (chosen - 1) * size, size) : at;
    if (!packet->tir->symmetric)
        return hash_bytes(packet, at, pair, 2 * size);
    for (uint32_t i = 0; i < size; i++) {
        mixed[i] = pair[i] | pair[size + i];
        mixed[size + i] = pair[i] ^ pair[size + i];
    }
    return hash_bytes(packet, at, mixed, 2 * size);
}

/* Where an IPsec packet has its SPI, or 0. */
static uint32_t spi_offset(const struct headers *headers)
{
    uint32_t at = headers->ip_payload + (headers->protocol == PROTOCOL_AH ? 4 : 0);
    bool ipsec = headers->protocol == PROTOCOL_AH || headers->protocol == PROTOCOL_ESP;

    return ipsec && headers->ip_payload && at + SPI_BYTES <= headers->length ? at : 0;
}

static void hash_packet(struct packet *packet)
{
    const struct headers *headers = packet->tir->hashes_inner ? &packet->inner : &packet->headers;
    const struct tir *tir = packet->tir;
    uint32_t addresses = tir->fields & BOTH_ENDS;
    uint32_t ports = tir->fields / HASH_SOURCE_PORT & BOTH_ENDS, size;

    if (headers->ip_version != tir->ip_version)
        return;
    const uint8_t *pair = headers_addresses(headers, &size);
    uint32_t at = hash_pair(packet, 0, addresses, pair, size);

    if (addresses)
        packet->hash_type = tir->ip_version == 4 ? HASHED_IPV4 : HASHED_IPV6;
    if (ports && headers->l4 && headers->protocol == tir->protocol) {
        hash_pair(packet, at, ports, headers->frame + headers->l4, 2);
        packet->hash_type |= tir->protocol == PROTOCOL_TCP ? HASHED_TCP : HASHED_UDP;
    } else if (tir->fields & HASH_SPI && spi_offset(headers)) {
        hash_bytes(packet, at, headers->frame + spi_offset(headers), SPI_BYTES);
        packet->hash_type |= HASHED_IPSEC;
    }
}

struct rq *tir_choose_rq(struct packet *packet)
{
    if (packet->tir->opens_tunnels)
        headers_find_inner_ip(&packet->inner, &packet->headers, packet->tir->flex);
    if (packet->tir->rq)
        return packet->tir->rq;
    const struct rqt *rqt = packet->tir->rqt;
    struct rq *late = NULL;

    hash_packet(packet);
    if (rqt->late_count && rqt->device->now < rqt->late_until)
        late = (struct rq *)object_in(&rqt->device->objects[KIND_RQ],
                                      rqt->late[packet->hash & (rqt->late_count - 1)]);
    return late ? late : (struct rq *)rqt->object.uses[packet->hash & (rqt->object.use_count - 1)];
}

/* Despite its name, a set bit of self_lb_block lets the domain's own frames in. */
bool tir_takes_own_frame(const struct tir *tir, const struct object *domain, enum cast cast)
{
    return tir->domain != domain || tir->loops & (cast == UNICAST ? LOOP_UNICAST : LOOP_MULTICAST);
}

/* Linux names the usual port, although the card starts with it. */
static void name_vxlan_port(struct command *command)
{
    REQUIRE(command, GET(add_vxlan_udp_dport_in, command->in, vxlan_udp_port) == UDP_PORT_VXLAN,
            "only VXLAN's usual port is modelled");
}

const struct command_type transport_commands[] = {
    {0x816, "ALLOC_TRANSPORT_DOMAIN", .run = create_plain_object, KIND_TD},
    {0x817, "DEALLOC_TRANSPORT_DOMAIN", .run = destroy_named_object, KIND_TD},
    {0x827, "ADD_VXLAN_UDP_DPORT", .run = name_vxlan_port},
    {0x828, "DELETE_VXLAN_UDP_DPORT", .run = name_vxlan_port},
    {0x900, "CREATE_TIR", .run = create_tir, KIND_TIR, BYTES(create_tir_in)},
    {0x901, "MODIFY_TIR", .run = modify_tir, KIND_TIR, BYTES(modify_tir_in)},
    {0x902, "DESTROY_TIR", .run = destroy_named_object, KIND_TIR},
    {0x912, "CREATE_TIS", .run = create_tis, KIND_TIS, BYTES(create_tis_in)},
    {0x914, "DESTROY_TIS", .run = destroy_named_object, KIND_TIS},
    {0x916, "CREATE_RQT", .run = create_rqt, KIND_RQT, BYTES(create_rqt_in)},
    {0x917, "MODIFY_RQT", .run = modify_rqt, KIND_RQT, BYTES(modify_rqt_in)},
    {0x918, "DESTROY_RQT", .run = destroy_named_object, KIND_RQT},
    {0},
};
