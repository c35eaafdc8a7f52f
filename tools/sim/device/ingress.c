/* SPDX-License-Identifier: BSD-3-Clause */
/* A frame's way from the wire to an RQ: the port, the address filter, steering. */
#include "device/model.h"

enum { ETHERTYPE_MAC_CONTROL = 0x8808, ETHERTYPE_ROCE = 0x8915, UDP_PORT_ROCE = 4791 };
enum { MAC_CONTROL_PAUSE = 1 };

static bool is_roce(const struct headers *headers)
{
    return headers->ethertype == ETHERTYPE_ROCE ||
           (headers->l4 && headers->protocol == PROTOCOL_UDP &&
            load16(headers->frame + headers->l4 + 2) == UDP_PORT_ROCE);
}

/* Changes nothing, since the frame may yet have to wait. */
static enum drop classify(const struct device *device, struct packet *packet)
{
    const struct headers *headers = &packet->headers;

    if (headers->length + FCS_BYTES > device->port.settings.mtu)
        return DROP_TOO_LONG;
    if (headers->ethertype == ETHERTYPE_MAC_CONTROL && headers->l3 == ETHERNET_BYTES)
        return DROP_MAC_CONTROL;
    if (!device->port.link)
        return DROP_LINK_DOWN;
    if (!port_accepts(device, load48(headers->frame)))
        return DROP_ADDRESS_FILTER;
    if (device->port.settings.roce && is_roce(headers))
        return DROP_ROCE;
    return steer(device, packet);
}

/* Each counter sees the frames that got as far as its stage. */
static void count_arrival(struct device *device, const struct headers *headers, enum drop drop)
{
    struct counters *counters = &device->counters;

    device->tally->wire_in++;
    if (drop != DROP_TOO_LONG)
        count_traffic(&counters->port_rx, headers->length + FCS_BYTES);
    if (drop == DROP_MAC_CONTROL && load16(headers->frame + ETHERNET_BYTES) == MAC_CONTROL_PAUSE)
        counters->pause_frames++;
    if (drop == DROP_ROCE)
        count_traffic(&counters->roce_rx, headers->length);
    if (drop == DROP_NONE || drop >= DROP_NO_RULE)
        count_traffic(&counters->vport_rx[cast_of(load48(headers->frame))], headers->length);
    if (drop)
        count_drop(device, drop);
}

bool device_receive(struct device *device, const uint8_t *frame, uint32_t length, enum arrival how)
{
    struct packet packet = {0};

    headers_parse(&packet.headers, frame, length);
    enum drop drop = classify(device, &packet);
    if (!drop) {
        struct rq *rq = tir_choose_rq(&packet);

        if (rq_must_wait(device, rq, &packet, how))
            return false;
        drop = rq_deliver(device, rq, &packet);
    }
    count_arrival(device, &packet.headers, drop);
    return true;
}

/* The function's own multicast, and unicast to itself, come back unless the TIR keeps them out. */
void loop_back(struct device *device, const struct sq *sq, const uint8_t *frame, uint32_t length)
{
    uint64_t address = load48(frame);
    enum cast cast = cast_of(address);

    if (cast == UNICAST && !port_owns_address(device, address))
        return;
    struct packet packet = {0};

    headers_parse(&packet.headers, frame, length);
    if (classify(device, &packet) || !tir_takes_own_frame(packet.tir, sq->domain, cast))
        return;
    enum drop drop = rq_deliver(device, tir_choose_rq(&packet), &packet);

    device->tally->looped_back++;
    count_traffic(&device->counters.vport_rx[cast], length);
    if (drop)
        count_drop(device, drop);
}
