/* SPDX-License-Identifier: BSD-3-Clause */
#include "software.h"

#include <spinwire/checksum.h>

#include "mem/pool.h"
#include "net/finish.h"
#include "port.h"
#include "rings.h"
#include "steer.h"

enum { ALL_FEATURES = 2 * SPW_FEATURE_INNER - 1 };

/* As on a card, what cannot be found good is bad. */
static inline void check_frame(struct spw_packet *packet, const uint8_t *frame,
                               const struct spw_headers *headers)
{
    const bool is_l3_good =
        headers->l3 == SPW_L3_IPV4 &&
        spw_ipv4_checksum_ok((const struct spw_ipv4 *)(frame + headers->l3_offset));
    const bool is_l4_good = headers->l4 && spw_l4_check(frame, headers) == SPW_CHECKSUM_GOOD;

    packet->rx_checksums_ = (is_l3_good ? SPW_L3_OK_ : 0) | (is_l4_good ? SPW_L4_OK_ : 0);
    packet->rx_flags_ |= SPW_RX_CHECKED_;
}

__attribute__((noinline)) static void check_chain(struct spw_packet *packet)
{
    uint8_t frame[POOL_MAX_ROOM];
    const struct spw_headers headers =
        spw_parse(frame, spw_packet_read(packet, 0, frame, sizeof(frame)));

    check_frame(packet, frame, &headers);
}

static void check_sums(struct spw_packet *packet, const struct spw_headers *headers)
{
    if (unlikely(spw_packet_next(packet)))
        check_chain(packet);
    else
        check_frame(packet, spw_packet_data(packet), headers);
}

/* Returns how many packets the rules have kept. */
static unsigned describe(struct spw_rxq *queue, uint32_t work, rx_rules_fn *rules,
                         struct spw_packet **packets, unsigned n)
{
    struct spw_headers headers[SOFTWARE_BATCH];

    spw_parse_burst(packets, n, headers, NULL);
    if (rules)
        n = rules(queue, packets, headers, n);
    for (unsigned i = 0; work & (SPW_FEATURE_TYPES | SPW_FEATURE_RX_CHECKSUM) && i < n; i++)
        packets[i]->rx_type_ =
            (uint8_t)(packets[i]->rx_type_ & SPW_VLAN_STRIPPED_) | headers_rx_type(headers[i]);
    for (unsigned i = 0; work & SPW_FEATURE_RX_CHECKSUM && i < n; i++)
        check_sums(packets[i], &headers[i]);
    return n;
}

/* As on a card, an 802.1ad tag stays. */
static void strip_tag(struct spw_packet *packet)
{
    uint8_t *frame = spw_packet_data(packet);

    if (packet->len_ < ETH_FRAME_OVERHEAD || read_u16(frame + ETH_ADDRESSES_LEN) != SPW_ETH_VLAN)
        return;
    packet->vlan_ = pop_vlan_tag(frame);
    packet->rx_type_ |= SPW_VLAN_STRIPPED_;
    spw_packet_trim_front(packet, VLAN_TAG_LEN);
}

static unsigned work_on(struct spw_rxq *queue, uint32_t work, rx_rules_fn *rules,
                        struct spw_packet **packets, unsigned n)
{
    unsigned kept = rules || work & ~(uint32_t)SPW_FEATURE_VLAN_STRIP ? 0 : n;

    for (unsigned done = kept; done < n; done += SOFTWARE_BATCH) {
        const unsigned count = min_u32(n - done, SOFTWARE_BATCH);

        if (kept != done)
            memmove(packets + kept, packets + done, count * sizeof(*packets));
        kept += describe(queue, work, rules, packets + kept, count);
    }
    for (unsigned i = 0; work & SPW_FEATURE_VLAN_STRIP && i < kept; i++)
        strip_tag(packets[i]);
    return kept;
}

/* The driver counts more than the app gets, so its counts are not believed during the burst. */
static unsigned receive_and_recount(struct spw_rxq *queue, uint32_t work, rx_rules_fn *rules,
                                    struct spw_packet **packets, unsigned n)
{
    const int64_t veil = INT64_C(1) << 48;
    struct surplus *surplus = &queue->surplus;
    uint64_t given = counter_read(&queue->packets) - counter_read(&surplus->packets);
    uint64_t bytes = counter_read(&queue->bytes) - counter_read(&surplus->bytes);

    surplus_add(surplus, veil, veil);
    const unsigned copies =
        rules ? work_on(queue, work, NULL, packets, steer_take_backlog(queue, packets, n)) : 0;

    if (copies < n)
        n = copies + work_on(queue, work, rules, packets + copies,
                             queue->receive(queue, packets + copies, n - copies));
    given += n;
    for (unsigned i = 0; i < n; i++)
        bytes += spw_packet_total_len(packets[i]);
    atomic_store_explicit(&surplus->shown_packets, given, memory_order_relaxed);
    atomic_store_explicit(&surplus->shown_bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&surplus->packets, counter_read(&queue->packets) - given,
                          memory_order_relaxed);
    atomic_store_explicit(&surplus->bytes, counter_read(&queue->bytes) - bytes,
                          memory_order_relaxed);
    return n;
}

unsigned software_receive(struct spw_rxq *queue, struct spw_packet **packets, unsigned n)
{
    const struct software *software = &queue->port->software;
    const uint32_t work = software->rx_work;
    rx_rules_fn *rules = software->rx_rules;

    if (rules || work & SPW_FEATURE_VLAN_STRIP)
        return receive_and_recount(queue, work, rules, packets, n);
    return work_on(queue, work, NULL, packets, queue->receive(queue, packets, n));
}

unsigned software_transmit(struct spw_txq *queue, struct spw_packet *const *packets, unsigned n)
{
    tx_burst_fn *rules = queue->port->software.tx_rules;

    return (rules ? rules : rings_transmit)(queue, packets, n);
}

void software_reset(struct port *port)
{
    port->features = port->driver->features;
    port->software.rx_work = 0;
    port->software.rx_rules = NULL;
    port->software.tx_rules = NULL;
}

void software_plan(struct port *port)
{
    const uint32_t asked =
        (port->asked_metadata & SPW_RX_CHECKSUM ? SPW_FEATURE_RX_CHECKSUM : 0) |
        (port->asked_metadata & SPW_RX_TYPE && port->driver->gives_no_types ? SPW_FEATURE_TYPES
                                                                            : 0) |
        (port->config.strip_vlan ? SPW_FEATURE_VLAN_STRIP : 0);

    port->software.rx_work |= asked & ~port->features;
}

void software_set_rules(struct port *port, rx_rules_fn *rx, tx_burst_fn *tx)
{
    port->software.rx_rules = rx;
    port->software.tx_rules = tx;
    pthread_mutex_lock(&port->view);
    queues_choose_bursts(port);
    pthread_mutex_unlock(&port->view);
}

uint32_t features_in_device(const struct port *port)
{
    return port->features | (port->features & SPW_FEATURE_RSS ? SPW_FEATURE_QUEUE_CHOICE : 0) |
           (port->tx_offloads & SPW_TX_VLAN ? SPW_FEATURE_VLAN_INSERT : 0) |
           (port->tx_offloads & SPW_TX_L4_CHECKSUM ? SPW_FEATURE_TX_CHECKSUM : 0) |
           (port->tx_offloads & SPW_TX_TSO ? SPW_FEATURE_TSO : 0) |
           (port->tx_offloads & SPW_TX_INNER ? SPW_FEATURE_INNER : 0);
}

/* No device knows every tunnel. */
uint32_t features_in_software(const struct port *port)
{
    return (ALL_FEATURES & ~features_in_device(port)) | SPW_FEATURE_INNER |
           (port->driver->has_one_source ? SPW_FEATURE_QUEUE_CHOICE : 0);
}
