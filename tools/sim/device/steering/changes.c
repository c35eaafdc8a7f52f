/* SPDX-License-Identifier: BSD-3-Clause */
/* Changes to a frame: header fields, VLAN tags and tunnels. */
#include "device/steering/steering.h"

enum { STEP_SET = 1, STEP_ADD = 2, REFORMAT_L2_TUNNEL = 2, FIRST_ENTROPY_PORT = 0xc000 };
enum part { NOWHERE, IN_ETHERNET, IN_TAG, IN_IPV4, IN_IPV6, IN_TCP, IN_UDP };
enum { FIELD_DSCP = 0x06, FIELD_TTL = 0x0a, FIELD_HOP_LIMIT = 0x47 };

/* By field number: its place in bits from the start of its header. */
static const struct place {
    enum part part;
    unsigned offset, width;
} places[] = {
    [0x01] = {IN_ETHERNET, 48, 32}, [0x02] = {IN_ETHERNET, 80, 16},
    [0x04] = {IN_ETHERNET, 0, 32},  [0x05] = {IN_ETHERNET, 32, 16},
    [FIELD_DSCP] = {IN_IPV4, 8, 6}, [0x08] = {IN_TCP, 0, 16},
    [0x09] = {IN_TCP, 16, 16},      [FIELD_TTL] = {IN_IPV4, 64, 8},
    [0x0b] = {IN_UDP, 0, 16},       [0x0c] = {IN_UDP, 16, 16},
    [0x0d] = {IN_IPV6, 64, 32},     [0x0e] = {IN_IPV6, 96, 32},
    [0x0f] = {IN_IPV6, 128, 32},    [0x10] = {IN_IPV6, 160, 32},
    [0x11] = {IN_IPV6, 192, 32},    [0x12] = {IN_IPV6, 224, 32},
    [0x13] = {IN_IPV6, 256, 32},    [0x14] = {IN_IPV6, 288, 32},
    [0x15] = {IN_IPV4, 96, 32},     [0x16] = {IN_IPV4, 128, 32},
    [0x17] = {IN_TAG, 20, 12},      [FIELD_HOP_LIMIT] = {IN_IPV6, 56, 8},
};

static void load_step(struct command *command, struct change_step *step, const uint8_t *in)
{
    uint32_t type = GET(set_action_in, in, action_type), length = GET(set_action_in, in, length);

    *step = (struct change_step){GET(set_action_in, in, field), GET(set_action_in, in, data),
                                 type == STEP_ADD};
    REQUIRE(command,
            type == STEP_SET ||
                (step->adds && (step->field == FIELD_TTL || step->field == FIELD_HOP_LIMIT)),
            "only set is modelled, and add for the TTL and the hop limit");
    /* Linux gives an addition no length, and DPDK that of the field. */
    if (step->adds && !length)
        length = 8;
    if (!REQUIRE(command, step->field < COUNT_OF(places) && places[step->field].part,
                 "the card cannot set field %#x", step->field))
        return;
    REQUIRE(command,
            !GET(set_action_in, in, offset) && (length ? length : 32) == places[step->field].width,
            "only whole fields are modelled, and field %#x has %u bits", step->field,
            places[step->field].width);
    REQUIRE(command, !length || !(step->data >> length), "the data is wider than its length");
}

void alloc_header_change(struct command *command)
{
    const uint8_t *steps = AT(alloc_modify_header_context_in, command->in, actions);
    struct header_change *change = object_create(command, sizeof(*change));

    if (!change)
        return;
    change->type = GET(alloc_modify_header_context_in, command->in, table_type);
    change->count = GET(alloc_modify_header_context_in, command->in, num_of_actions);
    REQUIRE(command,
            change->type <= TABLE_TX &&
                offered_actions(command->device->card, change->type) & ACTION_MODIFY,
            "max_modify_header_actions is 0 for table type %u", change->type);
    REQUIRE(command, change->count, "num_of_actions is 0");
    if (require_at_most(command, "num_of_actions", change->count, MAX_MODIFY_STEPS) &&
        require_list(command, steps, change->count, BYTES(set_action_in)))
        for (unsigned i = 0; i < change->count; i++)
            load_step(command, &change->steps[i], steps + i * BYTES(set_action_in));
}

void alloc_tunnel(struct command *command)
{
    const uint8_t *context =
        AT(alloc_packet_reformat_context_in, command->in, packet_reformat_context);
    const uint8_t *data = AT(packet_reformat_context_in, context, reformat_data);
    struct tunnel *tunnel = object_create(command, sizeof(*tunnel));
    struct headers headers = {0};

    if (!tunnel)
        return;
    tunnel->size = GET(packet_reformat_context_in, context, reformat_data_size);
    REQUIRE(command, command->device->card->rich_steering, "the card does not offer reformat");
    REQUIRE(command, GET(packet_reformat_context_in, context, reformat_type) == REFORMAT_L2_TUNNEL,
            "only reformat_type 2 is modelled");
    if (!require_at_most(command, "reformat_data_size", tunnel->size, MAX_TUNNEL_BYTES) ||
        !require_list(command, data, tunnel->size, 1))
        return;
    memcpy(tunnel->bytes, data, tunnel->size);
    if (tunnel->size >= ETHERNET_BYTES)
        headers_parse(&headers, tunnel->bytes, tunnel->size);
    REQUIRE(command, headers.l4 && headers.protocol == PROTOCOL_UDP,
            "the tunnel's headers are not Ethernet, IP and UDP");
}

/* NULL if the frame has no such header. */
static uint8_t *find_part(const struct headers *headers, uint8_t *frame, enum part part)
{
    if (part == IN_ETHERNET)
        return frame;
    if (part == IN_TAG)
        return headers->l3 > ETHERNET_BYTES ? frame + ETHERTYPE_AT : NULL;
    if (part == IN_IPV4 || part == IN_IPV6)
        return headers->ip_version == (part == IN_IPV4 ? 4 : 6) ? frame + headers->l3 : NULL;
    if (headers->l4 && headers->protocol == (part == IN_TCP ? PROTOCOL_TCP : PROTOCOL_UDP))
        return frame + headers->l4;
    return NULL;
}

/* A checksum that was wrong, or absent, stays so. */
static void set_fields(const struct header_change *change, const struct headers *headers,
                       uint8_t *frame)
{
    const uint8_t *udp = find_part(headers, frame, IN_UDP);
    bool ip_ok = ip_checksum_ok(headers),
         l4_ok = l4_checksum_ok(headers) && (!udp || load16(udp + 6));

    for (const struct change_step *step = change->steps; step < change->steps + change->count;
         step++) {
        struct place place = places[step->field];

        if (step->field == FIELD_DSCP && headers->ip_version == 6)
            place = (struct place){IN_IPV6, 4, 6};
        uint8_t *header = find_part(headers, frame, place.part);

        if (header && step->adds)
            header[place.offset / 8] += (uint8_t)step->data;
        else if (header)
            set_bits(header + place.offset / 16 * 2, place.offset % 16, place.width, step->data);
    }
    if (ip_ok)
        set_ip_checksum(headers, frame);
    if (l4_ok)
        set_l4_checksum(headers, frame);
}

/* Puts `size` bytes in the place of `removed` bytes. */
static void splice_frame(struct headers *headers, uint8_t *frame, uint32_t at, uint32_t removed,
                         const uint8_t *bytes, uint32_t size)
{
    memmove(frame + at + size, frame + at + removed, headers->length - at - removed);
    if (size)
        memcpy(frame + at, bytes, size);
    headers_parse(headers, frame, headers->length - removed + size);
}

/* The source port spreads the tunnel's flows, whatever the context says. */
static void encapsulate(const struct tunnel *tunnel, struct headers *headers, uint8_t *frame)
{
    uint32_t entropy = checksum_add(0, frame, ETHERTYPE_AT);

    if (headers->l4)
        entropy = checksum_add(entropy, frame + headers->l4, 4);
    splice_frame(headers, frame, 0, 0, tunnel->bytes, tunnel->size);
    if (headers->ip_version == 4)
        store16(frame + headers->l3 + 2, headers->length - headers->l3);
    else
        store16(frame + headers->l3 + 4, headers->length - headers->l3 - IPV6_BYTES);
    store16(frame + headers->l4, FIRST_ENTROPY_PORT | entropy);
    store16(frame + headers->l4 + 4, headers->length - headers->l4);
    set_ip_checksum(headers, frame);
    headers_parse(headers, frame, headers->length);
}

void change_frame(const struct flow_actions *actions, unsigned flex, struct headers *headers,
                  uint8_t *frame)
{
    uint8_t tag[VLAN_BYTES];
    struct encapsulation inside;

    if (actions->bits & ACTION_DECAP) {
        headers_find_tunnel(headers, flex, &inside);
        if (inside.inner && inside.inner_type == ETHERTYPE_BRIDGED)
            splice_frame(headers, frame, 0, inside.inner, NULL, 0);
    }
    if (actions->bits & ACTION_POP_VLAN && headers->l3 > ETHERNET_BYTES)
        splice_frame(headers, frame, ETHERTYPE_AT, VLAN_BYTES, NULL, 0);
    if (actions->change)
        set_fields(actions->change, headers, frame);
    if (actions->bits & ACTION_PUSH_VLAN) {
        store32(tag, actions->vlan);
        splice_frame(headers, frame, ETHERTYPE_AT, 0, tag, VLAN_BYTES);
    }
    if (actions->tunnel)
        encapsulate(actions->tunnel, headers, frame);
}
