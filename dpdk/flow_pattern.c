/* SPDX-License-Identifier: BSD-3-Clause */
/* rte_flow's items. Each field that a rule can match leaves the mask, and none may stay. */
#include <netinet/in.h>
#include <string.h>

#include "flow_rule.h"

/* An item lies above the one before it, or else starts the packet inside a tunnel. */
enum level { NOTHING, ETHERNET, TAG, SECOND_TAG, NETWORK, TRANSPORT, TUNNEL, KEY, LABEL };
#define VXLAN_HAS_VNI 0x08000000U
enum { GRE_HAS_KEY = 0x2000, FRAGMENT_BITS = 0x3fff, MOST_FIELDS = 7 };

struct place {
    enum spw_flow_field field;
    uint16_t first, bits;
};

struct kind {
    enum rte_flow_item_type type;
    enum level level;
    size_t size;
    const void *default_mask;
    struct {
        enum spw_flow_field field;
        uint16_t value, mask;
    } sign; /* the match that says that the header is there */
    struct place places[MOST_FIELDS + 1];
};

static const rte_be32_t gre_key_mask = UINT32_MAX;

/* clang-format off */
#define ITEM(type, level, name) \
    RTE_FLOW_ITEM_TYPE_##type, level, sizeof(rte_flow_item_##name##_mask), \
    &rte_flow_item_##name##_mask
#define AT(field, first, bits) {SPW_FLOW_##field, first, bits}
#define OF_TYPE(number) {SPW_FLOW_ETH_TYPE, number, UINT16_MAX}
#define OF_PROTOCOL(number) {SPW_FLOW_IP_PROTO, number, UINT8_MAX}
#define ON_PORT(number) {SPW_FLOW_UDP_DST, number, UINT16_MAX}
#define WITH_ANY(field) {SPW_FLOW_##field, 0, 0}

static const struct kind kinds[] = {
    {ITEM(ETH, ETHERNET, eth), {0}, {AT(ETH_DST, 0, 48), AT(ETH_SRC, 48, 48)}},
    {ITEM(VLAN, TAG, vlan), WITH_ANY(VLAN_ID),
     {AT(VLAN_PCP, 0, 3), AT(VLAN_DEI, 3, 1), AT(VLAN_ID, 4, 12)}},
    {ITEM(VLAN, SECOND_TAG, vlan), WITH_ANY(VLAN2_ID),
     {AT(VLAN2_PCP, 0, 3), AT(VLAN2_DEI, 3, 1), AT(VLAN2_ID, 4, 12)}},
    {ITEM(IPV4, NETWORK, ipv4), OF_TYPE(RTE_ETHER_TYPE_IPV4),
     {AT(IP_DSCP, 8, 6), AT(IP_ECN, 14, 2), AT(IP_TTL, 64, 8), AT(IP_PROTO, 72, 8),
      AT(IPV4_SRC, 96, 32), AT(IPV4_DST, 128, 32)}},
    {ITEM(IPV6, NETWORK, ipv6), OF_TYPE(RTE_ETHER_TYPE_IPV6),
     {AT(IP_DSCP, 4, 6), AT(IP_ECN, 10, 2), AT(IPV6_LABEL, 12, 20), AT(IP_PROTO, 48, 8),
      AT(IP_TTL, 56, 8), AT(IPV6_SRC, 64, 128), AT(IPV6_DST, 192, 128)}},
    {ITEM(TCP, TRANSPORT, tcp), OF_PROTOCOL(IPPROTO_TCP),
     {AT(TCP_SRC, 0, 16), AT(TCP_DST, 16, 16), AT(TCP_FLAGS, 104, 8)}},
    {ITEM(UDP, TRANSPORT, udp), OF_PROTOCOL(IPPROTO_UDP),
     {AT(UDP_SRC, 0, 16), AT(UDP_DST, 16, 16)}},
    {ITEM(ICMP, TRANSPORT, icmp), OF_PROTOCOL(IPPROTO_ICMP),
     {AT(ICMP_TYPE, 0, 8), AT(ICMP_CODE, 8, 8)}},
    {ITEM(ICMP6, TRANSPORT, icmp6), OF_PROTOCOL(IPPROTO_ICMPV6),
     {AT(ICMP_TYPE, 0, 8), AT(ICMP_CODE, 8, 8)}},
    {ITEM(ESP, TRANSPORT, esp), OF_PROTOCOL(IPPROTO_ESP), {AT(ESP_SPI, 0, 32)}},
    {ITEM(VXLAN, TUNNEL, vxlan), ON_PORT(4789), {AT(VXLAN_VNI, 32, 24)}},
    {ITEM(GENEVE, TUNNEL, geneve), ON_PORT(6081), {AT(GENEVE_VNI, 32, 24)}},
    {ITEM(GTP, TUNNEL, gtp), ON_PORT(2152), {AT(GTP_TEID, 32, 32)}},
    {ITEM(GTPU, TUNNEL, gtp), ON_PORT(2152), {AT(GTP_TEID, 32, 32)}},
    {ITEM(GRE, TUNNEL, gre), OF_PROTOCOL(IPPROTO_GRE), {AT(GRE_PROTO, 16, 16)}},
    {RTE_FLOW_ITEM_TYPE_GRE_KEY, KEY, sizeof(gre_key_mask), &gre_key_mask, WITH_ANY(GRE_KEY),
     {AT(GRE_KEY, 0, 32)}},
    {ITEM(MPLS, LABEL, mpls), WITH_ANY(MPLS_LABEL),
     {AT(MPLS_LABEL, 0, 20), AT(MPLS_TC, 20, 3), AT(MPLS_BOS, 23, 1), AT(MPLS_TTL, 24, 8)}},
};
/* clang-format on */

union header {
    struct rte_flow_item_eth eth;
    struct rte_flow_item_vlan vlan;
    struct rte_flow_item_ipv4 ipv4;
    struct rte_flow_item_ipv6 ipv6; /* the largest */
    struct rte_flow_item_gre gre;
    uint8_t bytes[sizeof(struct rte_flow_item_ipv6)];
};

struct reader {
    struct draft *draft;
    const struct rte_flow_item *item;
    const struct kind *kind;
    bool inner;
    union header spec, last, mask; /* the first two are masked */
    union header left;             /* of the mask, what no match has taken yet */
};

#define refuse(reader, code, part, ...)                                                   \
    flow_refuse((reader)->draft->error, code, RTE_FLOW_ERROR_TYPE_##part, (reader)->item, \
                __VA_ARGS__)

static bool is_ipv4_address(enum spw_flow_field field)
{
    return field == SPW_FLOW_IPV4_SRC || field == SPW_FLOW_IPV4_DST;
}

void flow_set_number(enum spw_flow_field field, union spw_flow_value *value, uint32_t number)
{
    value->number = is_ipv4_address(field) ? rte_cpu_to_be_32(number) : number;
}

static uint32_t number_at(const uint8_t *bytes, unsigned first, unsigned bits)
{
    uint32_t number = 0;

    for (unsigned bit = first; bit < first + bits; bit++)
        number = number << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
    return number;
}

union spw_flow_value flow_value_at(enum spw_flow_field field, const void *bytes, unsigned first,
                                   unsigned bits)
{
    union spw_flow_value value = {0};

    if (bits > 32)
        memcpy(value.address, (const uint8_t *)bytes + first / 8, bits / 8);
    else
        flow_set_number(field, &value, number_at(bytes, first, bits));
    return value;
}

static bool is_zero(const void *bytes, size_t size)
{
    static const union header zero;

    return !memcmp(bytes, &zero, size);
}

static void clear(union header *header, const struct place *place)
{
    for (unsigned bit = place->first; bit < place->first + place->bits; bit++)
        header->bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
}

bool flow_allows(const struct draft *draft, bool inner, enum spw_flow_field field, uint32_t number)
{
    for (size_t i = 0; i < SPW_FLOW_MAX_MATCHES; i++) {
        const struct spw_flow_item *match = &draft->rule.match[i];

        if (match->field == field && match->inner == inner)
            return (number & match->mask.number) == match->value.number;
    }
    return true;
}

/* The field's match, or a new one that asks for nothing. NULL if the rule is full. */
static struct spw_flow_item *match_for(const struct reader *reader, enum spw_flow_field field)
{
    for (size_t i = 0; i < SPW_FLOW_MAX_MATCHES; i++) {
        struct spw_flow_item *match = &reader->draft->rule.match[i];

        if (!match->field)
            *match = (struct spw_flow_item){.field = field, .inner = reader->inner, .masked = true};
        if (match->field == field && match->inner == reader->inner)
            return match;
    }
    return NULL;
}

/* A field may be asked for twice, as a protocol is by IP's item and by the next one. */
static int ask(const struct reader *reader, enum spw_flow_field field, union spw_flow_value value,
               union spw_flow_value mask)
{
    struct spw_flow_item *match = match_for(reader, field);

    if (!match)
        return refuse(reader, ENOTSUP, ITEM, "a rule matches up to %d fields; leave some out",
                      SPW_FLOW_MAX_MATCHES);
    if (match == reader->draft->ranged)
        return refuse(reader, EINVAL, ITEM,
                      "this item fixes a field that has a range; leave out one of the two");
    for (size_t i = 0; i < sizeof(value); i++) {
        if ((match->value.address[i] ^ value.address[i]) & match->mask.address[i] & mask.address[i])
            return refuse(reader, EINVAL, ITEM,
                          "this item does not follow the type, protocol or port that the pattern "
                          "gives; leave that field out, as the item implies it");
        match->value.address[i] |= value.address[i];
        match->mask.address[i] |= mask.address[i];
    }
    return 0;
}

static int ask_number(const struct reader *reader, enum spw_flow_field field, uint32_t value,
                      uint32_t mask)
{
    return ask(reader, field, (union spw_flow_value){.number = value},
               (union spw_flow_value){.number = mask});
}

/* Only the rest of a byte can make a range mean something else, as ECN would beside DSCP. */
static bool shares_a_byte(const struct reader *reader, const struct place *place)
{
    union header others = reader->mask;

    clear(&others, place);
    return others.bytes[place->first / 8] || others.bytes[(place->first + place->bits - 1) / 8];
}

static int read_range(const struct reader *reader, const struct place *place)
{
    struct draft *draft = reader->draft;
    const unsigned first = place->first, bits = RTE_MIN(place->bits, 32U);
    const uint32_t unread = ~number_at(reader->mask.bytes, first, bits) & UINT32_MAX >> (32 - bits);

    if (draft->ranged || place->bits > 32 || unread & (unread + 1) || shares_a_byte(reader, place))
        return refuse(reader, ENOTSUP, ITEM_LAST,
                      "a rule takes one range, in a field of up to 32 bits whose mask is a prefix; "
                      "write a rule for each prefix of this one");
    draft->ranged = match_for(reader, place->field);
    draft->low = number_at(reader->spec.bytes, first, bits);
    draft->high = number_at(reader->last.bytes, first, bits) | unread;
    flow_set_number(place->field, &draft->ranged->value, 0);
    flow_set_number(place->field, &draft->ranged->mask, 0);
    if (draft->low > draft->high)
        return refuse(reader, EINVAL, ITEM_LAST, "the range runs backwards; put its start in spec");
    return 0;
}

static int read_field(struct reader *reader, const struct place *place)
{
    const enum spw_flow_field field = place->field;
    const union spw_flow_value spec =
                                   flow_value_at(field, &reader->spec, place->first, place->bits),
                               last =
                                   flow_value_at(field, &reader->last, place->first, place->bits),
                               mask =
                                   flow_value_at(field, &reader->mask, place->first, place->bits);
    int err = is_zero(&mask, sizeof(mask)) ? 0 : ask(reader, field, spec, mask);

    if (!err && !is_zero(&last, sizeof(last)) &&
        memcmp(last.address, spec.address, sizeof(last)) != 0)
        err = read_range(reader, place);
    clear(&reader->left, place);
    return err;
}

/* DPDK's type is the very next one, so it says whether a tag follows. Ours is behind all tags. */
static int read_type(struct reader *reader, unsigned at, bool asks_for_tag, bool has_tag)
{
    const struct place place = {SPW_FLOW_ETH_TYPE, (uint16_t)(at * 8), 16};
    const uint32_t type = number_at(reader->spec.bytes, place.first, 16),
                   last = number_at(reader->last.bytes, place.first, 16),
                   mask = number_at(reader->mask.bytes, place.first, 16);
    const bool is_first = reader->kind->level == ETHERNET;
    const enum spw_flow_field tag_type = is_first ? SPW_FLOW_VLAN_TPID : SPW_FLOW_VLAN2_TPID;
    const bool is_tag =
        (RTE_ETHER_TYPE_VLAN & mask) == type || (RTE_ETHER_TYPE_QINQ & mask) == type;
    int err = 0;

    if (last && last != type)
        return refuse(reader, ENOTSUP, ITEM_LAST, "a type takes no range; write a rule for each");
    if (reader->kind->level == SECOND_TAG)
        return read_field(reader, &place);
    if (asks_for_tag)
        err = has_tag ? ask_number(reader, is_first ? SPW_FLOW_VLAN_ID : SPW_FLOW_VLAN2_ID, 0, 0)
                      : ask_number(reader, tag_type, 0, UINT16_MAX);
    if (err || !mask)
        return err;
    clear(&reader->left, &place);
    if (is_tag)
        return ask_number(reader, tag_type, type, mask);
    err = ask_number(reader, tag_type, 0, UINT16_MAX);
    return err ? err : ask_number(reader, SPW_FLOW_ETH_TYPE, type, mask);
}

/* DPDK asks for any fragment by a range from 1, and for none by 0. */
static int read_fragment(struct reader *reader)
{
    const uint16_t spec = rte_be_to_cpu_16(reader->spec.ipv4.hdr.fragment_offset),
                   last = rte_be_to_cpu_16(reader->last.ipv4.hdr.fragment_offset);

    if (reader->mask.ipv4.hdr.fragment_offset != RTE_BE16(FRAGMENT_BITS) ||
        !((spec == 0 && last == 0) || (spec == 1 && last == FRAGMENT_BITS)))
        return 0;
    reader->left.ipv4.hdr.fragment_offset = 0;
    return ask_number(reader, SPW_FLOW_IP_FRAGMENT, spec, 1);
}

/* What does not map bit for bit. */
static int read_special(struct reader *reader)
{
    const union header *spec = &reader->spec, *mask = &reader->mask;

    switch (reader->kind->type) {
    case RTE_FLOW_ITEM_TYPE_ETH:
        reader->left.eth.has_vlan = 0;
        return read_type(reader, 2 * RTE_ETHER_ADDR_LEN, mask->eth.has_vlan, spec->eth.has_vlan);
    case RTE_FLOW_ITEM_TYPE_VLAN:
        if (reader->kind->level == TAG)
            reader->left.vlan.has_more_vlan = 0;
        return read_type(reader, 2, mask->vlan.has_more_vlan, spec->vlan.has_more_vlan);
    case RTE_FLOW_ITEM_TYPE_IPV4:
        return read_fragment(reader);
    case RTE_FLOW_ITEM_TYPE_IPV6:
        reader->left.ipv6.has_frag_ext = 0;
        return mask->ipv6.has_frag_ext
                   ? ask_number(reader, SPW_FLOW_IP_FRAGMENT, spec->ipv6.has_frag_ext, 1)
                   : 0;
    case RTE_FLOW_ITEM_TYPE_GRE:
        if (!(spec->gre.c_rsvd0_ver & RTE_BE16(GRE_HAS_KEY)))
            return 0;
        reader->left.gre.c_rsvd0_ver ^= RTE_BE16(GRE_HAS_KEY);
        return ask_number(reader, SPW_FLOW_GRE_KEY, 0, 0);
    default:
        return 0;
    }
}

static const char *name_of(const struct rte_flow_item *item)
{
    const char *name = "this item";

    rte_flow_conv(RTE_FLOW_CONV_OP_ITEM_NAME_PTR, &name, sizeof(name),
                  (const void *)(uintptr_t)item->type,
                  NULL); /* NOLINT(performance-no-int-to-ptr) */
    return name;
}

static int read_item(struct reader *reader)
{
    const struct rte_flow_item *item = reader->item;
    const struct kind *kind = reader->kind;
    const uint8_t *spec = item->spec, *last = item->last;
    const uint8_t *mask = item->mask ? item->mask : kind->default_mask;
    int err = 0;

    if (!spec && (item->mask || last))
        return refuse(reader, EINVAL, ITEM_SPEC, "%s has a mask or last, but no spec; give one",
                      name_of(item));
    if (kind->sign.field)
        err = ask_number(reader, kind->sign.field, kind->sign.value, kind->sign.mask);
    if (err || !spec)
        return err;
    memset(&reader->mask, 0, sizeof(reader->mask));
    memcpy(&reader->mask, mask, kind->size);
    reader->spec = reader->last = reader->left = reader->mask;
    for (size_t i = 0; i < kind->size; i++) {
        reader->spec.bytes[i] &= spec[i];
        reader->last.bytes[i] &= last ? last[i] : 0;
    }
    for (const struct place *place = kind->places; !err && place->field; place++)
        err = read_field(reader, place);
    if (err || (err = read_special(reader)))
        return err;
    for (size_t i = 0; i < kind->size; i++)
        if (reader->left.bytes[i])
            return refuse(reader, ENOTSUP, ITEM_MASK,
                          "rules cannot match that in byte %zu of %s; clear 0x%02x from its mask",
                          i, name_of(item), reader->left.bytes[i]);
    return 0;
}

/* For a tag, the first place that lies above `level`. */
static const struct kind *find_kind(enum rte_flow_item_type type, enum level level)
{
    const struct kind *found = NULL;

    for (size_t i = 0; i < RTE_DIM(kinds); i++)
        if (kinds[i].type == type && (!found || level == TAG))
            found = &kinds[i];
    return found;
}

/* IP and GRE name what they carry. */
static int enter_tunnel(struct reader *reader, const struct kind *carrier)
{
    const struct kind *kind = reader->kind;
    const bool is_ip = kind->level == NETWORK;
    int err = 0;

    if (reader->inner || kind->level > NETWORK ||
        !(carrier->level == TUNNEL || carrier->level == KEY ||
          (carrier->level == NETWORK && is_ip)))
        return refuse(reader, ENOTSUP, ITEM,
                      "%s cannot follow the item before it; give the headers from the outside in, "
                      "with at most two tags, one tunnel and one MPLS label, which comes last",
                      name_of(reader->item));
    if (carrier->level == NETWORK)
        err = ask_number(reader, SPW_FLOW_IP_PROTO,
                         kind->type == RTE_FLOW_ITEM_TYPE_IPV4 ? IPPROTO_IPIP : IPPROTO_IPV6,
                         UINT8_MAX);
    else if (carrier->type == RTE_FLOW_ITEM_TYPE_GRE || carrier->level == KEY)
        err = ask_number(reader, SPW_FLOW_GRE_PROTO, is_ip ? kind->sign.value : RTE_ETHER_TYPE_TEB,
                         UINT16_MAX);
    reader->inner = true;
    return err;
}

int flow_read_pattern(struct draft *draft, const struct rte_flow_item *pattern)
{
    struct reader reader = {.draft = draft, .item = pattern};
    int err = 0;

    for (; !err && reader.item->type != RTE_FLOW_ITEM_TYPE_END; reader.item++) {
        const struct kind *before = reader.kind;

        if (reader.item->type == RTE_FLOW_ITEM_TYPE_VOID)
            continue;
        reader.kind = find_kind(reader.item->type, before ? before->level : NOTHING);
        if (!reader.kind)
            return refuse(&reader, ENOTSUP, ITEM,
                          "rules cannot match %s; match the headers before it",
                          name_of(reader.item));
        if (before && reader.kind->level <= before->level)
            err = enter_tunnel(&reader, before);
        if (!err)
            err = read_item(&reader);
    }
    return err;
}

/* A number of 0 asks for the default, unless it names a network. */
static bool goes_without_saying(const struct place *place, uint32_t number)
{
    if (place->bits >= 32 || place->field == SPW_FLOW_VLAN_ID || place->field == SPW_FLOW_VXLAN_VNI)
        return false;
    return !number || (place->field == SPW_FLOW_IP_PROTO && number == IPPROTO_UDP);
}

/* In what no field of a rule holds. Lengths, checksums and other types follow from the rest. */
static bool is_unusual(const struct kind *kind, const union header *header)
{
    if (kind->type == RTE_FLOW_ITEM_TYPE_ETH)
        return header->eth.hdr.ether_type == RTE_BE16(RTE_ETHER_TYPE_QINQ);
    if (kind->type == RTE_FLOW_ITEM_TYPE_IPV4)
        return header->ipv4.hdr.packet_id || header->ipv4.hdr.fragment_offset;
    return kind->type == RTE_FLOW_ITEM_TYPE_VXLAN &&
           number_at(header->bytes, 0, 32) & ~VXLAN_HAS_VNI;
}

int flow_read_tunnel(struct draft *draft, const struct rte_flow_item *definition)
{
    struct reader reader = {.draft = draft, .item = definition};
    size_t used = 0;

    for (enum level level = NOTHING; definition && reader.item->type != RTE_FLOW_ITEM_TYPE_END;
         reader.item++) {
        const struct kind *kind = find_kind(reader.item->type, level);
        union header header = {.bytes = {0}};

        if (reader.item->type == RTE_FLOW_ITEM_TYPE_VOID)
            continue;
        if (!kind || !reader.item->spec || kind->level <= level ||
            (kind->level == TRANSPORT && kind->type != RTE_FLOW_ITEM_TYPE_UDP))
            return refuse(&reader, EINVAL, ACTION_CONF,
                          "VXLAN_ENCAP cannot use %s there; give ETH, perhaps VLAN, IPV4 or IPV6, "
                          "UDP and VXLAN, each with a spec",
                          name_of(reader.item));
        level = kind->level;
        memcpy(&header, reader.item->spec, kind->size);
        if (is_unusual(kind, &header))
            return refuse(&reader, ENOTSUP, ACTION_CONF,
                          "VXLAN_ENCAP cannot write an 802.1ad tag, IPv4's id or flags, or VXLAN's "
                          "other flags; leave those of %s 0",
                          name_of(reader.item));
        /* The default of DPDK's own driver for these cards. */
        if (kind->type == RTE_FLOW_ITEM_TYPE_IPV6 && !header.ipv6.hdr.hop_limits)
            header.ipv6.hdr.hop_limits = UINT8_MAX;
        for (const struct place *place = kind->places; place->field; place++) {
            const struct spw_flow_item setting = {
                .field = place->field,
                .value = flow_value_at(place->field, &header, place->first, place->bits)};

            if (goes_without_saying(place, setting.value.number))
                continue;
            if (used == SPW_FLOW_MAX_SETTINGS)
                return refuse(&reader, ENOTSUP, ACTION_CONF,
                              "VXLAN_ENCAP writes up to %d fields; leave the others 0",
                              SPW_FLOW_MAX_SETTINGS);
            draft->rule.vxlan_encap[used++] = setting;
        }
    }
    return used ? 0 : refuse(&reader, EINVAL, ACTION_CONF, "VXLAN_ENCAP has no headers; give them");
}
