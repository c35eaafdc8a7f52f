/* SPDX-License-Identifier: BSD-3-Clause */
/* A packet's way from an SQ to the wire: segmentation, checksums, steering, padding, the port. */
#include "device/datapath/datapath.h"
#include "device/steering/steering.h"

static void fill_checksums(uint8_t *frame, uint32_t length, const struct offloads *offloads)
{
    struct headers headers;

    headers_parse(&headers, frame, length);
    if (offloads->flags & OFFLOAD_L3)
        set_ip_checksum(&headers, frame);
    if (offloads->flags & OFFLOAD_L4)
        set_l4_checksum(&headers, frame);
    if (!offloads->inner_l3)
        return;
    headers_parse_from(&headers, frame, length, offloads->inner_l3, offloads->inner_type);
    if (offloads->flags & OFFLOAD_INNER_L3)
        set_ip_checksum(&headers, frame);
    if (offloads->flags & OFFLOAD_INNER_L4)
        set_l4_checksum(&headers, frame);
}

/* May point *frame at a changed copy, which also has room to be padded. */
static enum drop steer_out(struct device *device, uint8_t **frame, uint32_t *length)
{
    struct route *route = &device->leaving;

    route_begin(route, *frame, *length);
    enum drop drop = route_through(device, TABLE_TX, route);

    route_commit(route);
    if (route->version_count)
        *frame = route->versions[route->version_count - 1];
    *length = route->frame.length;
    return drop;
}

void egress_send(struct device *device, struct sq *sq, uint8_t *frame, uint32_t length,
                 const struct offloads *offloads)
{
    enum drop drop = device->port.link ? DROP_NONE : DROP_TX_LINK_DOWN;

    if (!drop && length <= MAX_MTU && offloads->flags)
        fill_checksums(frame, length, offloads);
    if (!drop && length <= MAX_MTU && device->roots[TABLE_TX])
        drop = steer_out(device, &frame, &length);
    if (drop) {
        count_drop(device, drop);
        return;
    }
    count_traffic(&device->counters.vport_tx[cast_of(load48(frame))], MAX(length, MIN_FRAME));
    if (length + FCS_BYTES > device->port.settings.mtu) {
        count_drop(device, DROP_TX_TOO_LONG);
        return;
    }
    if (length < MIN_FRAME) {
        memset(frame + length, 0, MIN_FRAME - length);
        length = MIN_FRAME;
    }
    sniff_sent_frame(device, frame, length);
    if (port_loops_back(device, frame)) {
        const bool taken = loop_back(device, sq, frame, length);

        /* Multicast has other listeners too. */
        if (cast_of(load48(frame)) == UNICAST) {
            if (!taken)
                count_drop(device, DROP_TX_TURNED_ROUND);
            return;
        }
    }
    if (device->port.phy_loopback) {
        count_on_port(&device->counters.port_tx, frame, length);
        receive_from_phy(device, frame, length);
        return;
    }
    if (!device->wire.send(device->wire.context, frame, length)) {
        count_drop(device, DROP_TX_WIRE_FULL);
        return;
    }
    count_on_port(&device->counters.port_tx, frame, length);
    device->tally->wire_out++;
    if (device->watcher)
        device->watcher->sent(device->watcher->context, frame, length);
}

/* Makes one layer's IP header, and UDP's if it has one, fit the `number`th segment. */
static void adjust_lengths(const struct headers *whole, uint8_t *segment, uint32_t number,
                           uint32_t length)
{
    uint8_t *ip = segment + whole->l3;

    if (whole->ip_version == 4) {
        store16(ip + 2, length - whole->l3);
        store16(ip + 4, load16(ip + 4) + number);
    } else {
        store16(ip + 4, length - whole->l3 - IPV6_BYTES);
    }
    if (whole->l4 && whole->protocol == PROTOCOL_UDP)
        store16(segment + whole->l4 + 4, length - whole->l4);
}

/* The segment's data starts `offset` bytes in. */
static void adjust_tcp(const struct headers *whole, uint8_t *segment, uint32_t offset,
                       uint32_t size)
{
    uint8_t *tcp = segment + whole->l4;

    store32(tcp + 4, load32(tcp + 4) + offset);
    if (offset)
        tcp[TCP_FLAGS] &= (uint8_t)~TCP_CWR;
    if (whole->payload + offset + size < whole->length)
        tcp[TCP_FLAGS] &= (uint8_t) ~(TCP_FIN | TCP_PSH);
}

/* A tunnel's own header is copied as it is, with any length, checksum or sequence number in it. */
void egress_segment(struct device *device, struct sq *sq, const struct headers *whole, uint32_t mss,
                    const struct offloads *offloads)
{
    uint32_t header = whole->payload, data = whole->length - header;
    uint8_t *segment = device->segment;
    struct headers outer;

    headers_parse(&outer, whole->frame, whole->length);
    for (uint32_t number = 0, offset = 0; !number || offset < data; number++, offset += mss) {
        uint32_t size = MIN(mss, data - offset);

        /* What does not fit is over any MTU, and is dropped unread. */
        memcpy(segment, whole->frame, header);
        memcpy(segment + header, whole->frame + header + offset, MIN(size, MAX_MTU - header));
        if (offloads->inner_l3)
            adjust_lengths(&outer, segment, number, header + size);
        adjust_lengths(whole, segment, number, header + size);
        adjust_tcp(whole, segment, offset, size);
        egress_send(device, sq, segment, header + size, offloads);
    }
}
