/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The card's own counters, from the port's opening, and the drops among them. No two counters can
 * be read at one instant, so a figure that comes from several is read in an order that can only
 * make it too small. It then never has to fall, and is exact once traffic is still.
 */
#include "counters.h"

#include "mlx5/rx/rx.h"
#include "mlx5/steering/rules.h"
#include "mlx5/tx/tx.h"

/* In the order that they are read: the wire's side first, so that no frame seems lost on the way.
 */
enum source { IEEE_802_3, RFC_2863, VPORT, VNIC, QUEUES, SOURCES };
enum { SOURCE_SIZE = PRM_SIZE_query_vport_counter_out };

#define IEEE(field) IEEE_802_3, PRM_BYTE(eth_802_3_cntrs_grp_data_layout, field##_high), 8
#define RFC(field) RFC_2863, PRM_BYTE(eth_2863_cntrs_grp_data_layout, field##_high), 8
#define PACKETS(field) VPORT, PRM_BYTE(query_vport_counter_out, field), 8
#define DIAGNOSTIC(field, size, cap) \
    VNIC, PRM_BYTE(vnic_diagnostic_statistics, field), size, PRM_cmd_hca_cap__##cap

/* The names are those of Linux's ethtool -S. */
#define COUNTERS(X)                                                                                \
    X(rx_packets_phy, IEEE(a_frames_received_ok), 0)                                               \
    X(rx_bytes_phy, IEEE(a_octets_received_ok), 0)                                                 \
    X(tx_packets_phy, IEEE(a_frames_transmitted_ok), 0)                                            \
    X(tx_bytes_phy, IEEE(a_octets_transmitted_ok), 0)                                              \
    X(rx_crc_errors_phy, IEEE(a_frame_check_sequence_errors), 0)                                   \
    X(rx_oversize_pkts_phy, IEEE(a_frame_too_long_errors), 0)                                      \
    X(rx_mac_control_phy, IEEE(a_mac_control_frames_received), 0)                                  \
    X(rx_pause_ctrl_phy, IEEE(a_pause_mac_ctrl_frames_received), 0)                                \
    X(tx_pause_ctrl_phy, IEEE(a_pause_mac_ctrl_frames_transmitted), 0)                             \
    X(rx_discards_phy, RFC(if_in_discards), 0)                                                     \
    X(tx_discards_phy, RFC(if_out_discards), 0)                                                    \
    X(tx_errors_phy, RFC(if_out_errors), 0)                                                        \
    X(rx_vport_unicast_packets, PACKETS(received_eth_unicast), 0)                                  \
    X(rx_vport_multicast_packets, PACKETS(received_eth_multicast), 0)                              \
    X(rx_vport_broadcast_packets, PACKETS(received_eth_broadcast), 0)                              \
    X(tx_vport_unicast_packets, PACKETS(transmitted_eth_unicast), 0)                               \
    X(tx_vport_multicast_packets, PACKETS(transmitted_eth_multicast), 0)                           \
    X(tx_vport_broadcast_packets, PACKETS(transmitted_eth_broadcast), 0)                           \
    X(rx_steer_missed_packets,                                                                     \
      DIAGNOSTIC(nic_receive_steering_discard, 8, nic_receive_steering_discard))                   \
    X(rx_if_down_packets, DIAGNOSTIC(receive_discard_vport_down, 8, receive_discard_vport_down))   \
    X(tx_if_down_packets, DIAGNOSTIC(transmit_discard_vport_down, 8, transmit_discard_vport_down)) \
    X(rx_oversize_pkts_buffer, DIAGNOSTIC(eth_wqe_too_small, 4, eth_wqe_too_small))                \
    X(rx_out_of_buffer, QUEUES, PRM_BYTE(query_q_counter_out, out_of_buffer), 4, 0)

#define AS_INDEX(name, ...) name,
enum { COUNTERS(AS_INDEX) COUNTER_COUNT };
static_assert((int)COUNTER_COUNT <= (int)MAX_CARD_COUNTERS, "struct counters has room");

#define AS_ROW(name, ...) {#name, __VA_ARGS__},
static const struct counter {
    const char *name;
    enum source source;
    size_t offset;
    size_t size;
    uint32_t capability; /* the general one that says it exists; 0 if it needs none */
} table[] = {COUNTERS(AS_ROW)};

static bool exists(const struct device *device, const struct counter *counter)
{
    if (counter->capability)
        return prm_read(device->caps.general, counter->capability);
    if (counter->source == QUEUES)
        return device->rx->queue_counter;
    /* The physical port's counts are not a VF's own. */
    return counter->source == VPORT ? general_cap(device, vport_counters)
                                    : device->counters->has_port_counters;
}

static int read_port_group(struct device *device, uint32_t group, uint8_t *data)
{
    uint8_t port[PRM_SIZE(ppcnt_reg)] = {0};

    prm_set(port, ppcnt_reg, grp, group);
    int err = mlx5_read_register(device, REG_PPCNT, port, sizeof(port));
    memcpy(data, prm_at(port, ppcnt_reg, counter_set), PRM_SIZE(eth_802_3_cntrs_grp_data_layout));
    return err;
}

static int read_source(struct device *device, enum source source, uint8_t data[SOURCE_SIZE])
{
    PRM_COMMAND(vport, PRM_SIZE(query_vport_counter_in), QUERY_VPORT_COUNTER);
    PRM_COMMAND(vnic, PRM_SIZE(mbox_in), QUERY_VNIC_ENV);
    PRM_COMMAND(queues, PRM_SIZE(query_q_counter_in), QUERY_Q_COUNTER);
    int err;

    switch (source) {
    case VPORT:
        return mlx5_command(device, vport, sizeof(vport), data, PRM_SIZE(query_vport_counter_out));
    case VNIC:
        err = mlx5_command(device, vnic, sizeof(vnic), data, PRM_SIZE(query_vnic_env_out));
        memmove(data, prm_at(data, query_vnic_env_out, vport_env),
                PRM_SIZE(vnic_diagnostic_statistics));
        return err;
    case QUEUES:
        prm_set(queues, query_q_counter_in, counter_set_id, device->rx->queue_counter);
        return mlx5_command(device, queues, sizeof(queues), data, PRM_SIZE(query_q_counter_out));
    default:
        return read_port_group(device, source, data);
    }
}

/* Gives how much each counter has grown. */
static int read_growth(struct device *device, uint64_t growth[COUNTER_COUNT])
{
    struct counters *counters = device->counters;
    enum source loaded = SOURCES;
    uint8_t data[SOURCE_SIZE] = {0};

    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        const struct counter *counter = &table[i];

        if (!exists(device, counter))
            continue;
        int err = counter->source == loaded ? 0 : read_source(device, counter->source, data);
        if (err)
            return err;
        loaded = counter->source;

        const uint8_t *at = data + counter->offset;
        uint64_t raw = counter->size == 8 ? load_be64(at) : load_be32(at);
        growth[i] = (raw - counters->raw[i]) & (counter->size == 8 ? UINT64_MAX : UINT32_MAX);
        counters->raw[i] = raw;
    }
    return 0;
}

/* `estimate` may have wrapped below 0. */
static void raise_to(uint64_t *count, uint64_t estimate)
{
    if ((int64_t)estimate > (int64_t)*count)
        *count = estimate;
}

static uint64_t vport_received(const uint64_t *total)
{
    return total[rx_vport_unicast_packets] + total[rx_vport_multicast_packets] +
           total[rx_vport_broadcast_packets];
}

int mlx5_update_counters(struct device *device)
{
    struct counters *counters = device->counters;
    uint64_t growth[COUNTER_COUNT] = {0}, *total = counters->total;

    int err = read_growth(device, growth);
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        total[i] += growth[i];
    if (!device->steering->gate_rule)
        counters->missed_while_shut += growth[rx_steer_missed_packets];

    /* No counter has the frames that were for some other address: they are what is left over. */
    counters->has_filtered |= !device->port->filter.promiscuous;
    if (!err && counters->has_filtered && exists(device, &table[rx_packets_phy]) &&
        exists(device, &table[rx_vport_unicast_packets]))
        raise_to(&counters->not_addressed, total[rx_packets_phy] - total[rx_mac_control_phy] -
                                               total[rx_discards_phy] - total[rx_if_down_packets] -
                                               vport_received(total));
    return err;
}

int mlx5_create_counters(struct device *device)
{
    PRM_COMMAND(in, PRM_SIZE(mbox_in), ALLOC_Q_COUNTER);
    uint64_t before_us[COUNTER_COUNT];
    int err = mlx5_create(device, in, sizeof(in), &device->rx->queue_counter, NULL);

    if (err == -EREMOTEIO)
        log_warning("%s has no queue counter to spare, so rx_no_buffer is exact only once the port "
                    "has stopped; a reset of the "
                    "card frees them",
                    device->address);
    else if (err)
        return err;
    if (device->caps.is_pf) {
        uint8_t data[SOURCE_SIZE];

        err = read_source(device, IEEE_802_3, data);
        if (err == -EREMOTEIO)
            log_warning("drops at the physical port will not be counted, as %s", spw_error());
        else if (err)
            return err;
        device->counters->has_port_counters = !err;
    }
    return read_growth(device, before_us);
}

/*
 * No counter has the frames that met a broken receive queue, or a full one that has no queue
 * counter, so they too are what is left over. While the port runs its CQs may be full of frames not
 * yet counted.
 */
static void settle_unqueued(struct device *device, uint64_t by_rules)
{
    struct counters *counters = device->counters;
    const uint64_t *total = counters->total;
    uint64_t left = vport_received(total) - total[rx_steer_missed_packets] -
                    total[rx_oversize_pkts_buffer] - total[rx_out_of_buffer] - by_rules -
                    counters->gone.rx_frames;
    bool possible = counters->rx_rebuilds || !device->rx->queue_counter;

    FOR_EACH_RING(const struct rxq, queue, device->port, QUEUE_RX)
    {
        left -= counter_read(&queue->base.packets) + counter_read(&queue->dropped) +
                (device->rx->stopped ? 0 : queue->cq.size);
        possible |= atomic_load(&queue->failure) != 0;
    }
    if (possible)
        raise_to(&counters->unqueued, left);
}

void mlx5_keep_rxq_counts(struct device *device, const struct rxq *queue)
{
    struct counters *counters = device->counters;

    counters->gone.rx_frames += counter_read(&queue->base.packets) + counter_read(&queue->dropped);
    counters->gone.copied += counter_read(&queue->strides.copied);
    counters->rx_rebuilds += atomic_load(&queue->failure) != 0;
}

static void add_completed(struct tx_tally *tally, const struct txq *queue)
{
    tally->packets += ring_counts(&queue->base.use).packets;
    tally->tso_packets += counter_read(&queue->base.tso_packets);
    tally->tso_frames += counter_read(&queue->base.tso_frames);
}

void mlx5_keep_txq_counts(struct device *device, const struct txq *queue)
{
    add_completed(&device->counters->gone.tx, queue);
}

/* Returns the packets that have been completed since the last call. */
static struct tx_tally take_completed(struct device *device)
{
    struct tx_tally *settled = &device->counters->settled, fresh = device->counters->gone.tx;

    FOR_EACH_RING(const struct txq, queue, device->port, QUEUE_TX)
    {
        add_completed(&fresh, queue);
    }
    fresh.packets -= settled->packets;
    fresh.tso_packets -= settled->tso_packets;
    fresh.tso_frames -= settled->tso_frames;
    /* TSO is counted as it is posted, so some of it may belong to a later call. */
    if (fresh.tso_packets > fresh.packets) {
        fresh.tso_frames = fresh.tso_frames / fresh.tso_packets * fresh.packets;
        fresh.tso_packets = fresh.packets;
    }
    settled->packets += fresh.packets;
    settled->tso_packets += fresh.tso_packets;
    settled->tso_frames += fresh.tso_frames;
    return fresh;
}

/*
 * Takes out of `fresh` the packets that make up the card's count of dropped frames, and returns all
 * that have been lost so. Frames that `fresh` cannot cover are of packets yet to be completed. The
 * card does not say which frames it dropped, so plain packets go first, and then average TSO ones.
 */
static uint64_t charge(struct tx_tally *fresh, struct tx_loss *loss, uint64_t dropped_frames)
{
    const uint64_t owed = dropped_frames - loss->frames;
    const uint64_t plain = min_u64(owed, fresh->packets - fresh->tso_packets);
    const uint64_t frames = min_u64(owed - plain, fresh->tso_frames);
    const uint64_t cut =
        frames ? (frames * fresh->tso_packets + fresh->tso_frames - 1) / fresh->tso_frames : 0;

    fresh->packets -= plain + cut;
    fresh->tso_packets -= cut;
    fresh->tso_frames -= frames;
    loss->frames += plain + frames;
    loss->packets += plain + cut;
    return loss->packets;
}

int mlx5_add_drops(struct port *port, struct spw_port_stats *stats)
{
    struct device *device = device_of(port);
    struct counters *counters = device->counters;
    const uint64_t *total = counters->total;
    uint64_t *drops = stats->drops;
    struct spw_port_stats by_rules = {0};

    /* The card completes what it drops too, so completions are read before its drops are. */
    struct tx_tally fresh = take_completed(device);
    const int err = mlx5_update_counters(device);
    const int rules_err = mlx5_add_rule_drops(device, &by_rules);

    if (!err && !rules_err)
        settle_unqueued(device, by_rules.drops[SPW_DROP_RX_RULE]);
    drops[SPW_DROP_RX_NO_BUFFER] += total[rx_out_of_buffer];
    drops[device->rx->queue_counter ? SPW_DROP_RX_ERROR : SPW_DROP_RX_NO_BUFFER] +=
        counters->unqueued;
    drops[SPW_DROP_RX_OVERSIZE] += total[rx_oversize_pkts_phy] + total[rx_oversize_pkts_buffer];
    drops[SPW_DROP_RX_FILTERED] +=
        total[rx_steer_missed_packets] - counters->missed_while_shut + counters->not_addressed;
    drops[SPW_DROP_RX_BAD_FRAME] += total[rx_crc_errors_phy];
    drops[SPW_DROP_RX_OVERFLOW] += total[rx_discards_phy];
    drops[SPW_DROP_RX_STOPPED] += total[rx_if_down_packets] + counters->missed_while_shut;
    drops[SPW_DROP_RX_MAC_CONTROL] += total[rx_mac_control_phy];
    drops[SPW_DROP_RX_RULE] += by_rules.drops[SPW_DROP_RX_RULE];

    drops[SPW_DROP_TX_RULE] += charge(&fresh, &counters->by_rule, by_rules.drops[SPW_DROP_TX_RULE]);
    drops[SPW_DROP_TX_ERROR] += charge(&fresh, &counters->too_long, total[tx_errors_phy]);
    drops[SPW_DROP_TX_LINK_DOWN] +=
        charge(&fresh, &counters->link_down, total[tx_if_down_packets] + total[tx_discards_phy]);
    counters->sent += fresh.packets;
    stats->tx_packets = counters->sent;
    return err ? err : rules_err;
}

static void add(struct spw_counter *counters, unsigned n, unsigned *count, struct spw_counter one)
{
    if (*count < n)
        counters[*count] = one;
    ++*count;
}

int mlx5_read_counters(struct port *port, struct spw_counter *counters, unsigned n)
{
    struct device *device = device_of(port);
    const struct health *health = &device->health;
    const struct spw_counter ours[] = {
        {"rx_copied_packets", device->counters->gone.copied + mlx5_copied_packets(device)},
        {"rx_queue_rebuilds", device->counters->rx_rebuilds},
        {"tx_queue_rebuilds", device->counters->tx_rebuilds},
        {"process_events_calls", counter_read(&health->calls)},
        {"process_events_stand_in_calls", counter_read(&health->stand_in_calls)},
        {"process_events_cycles", counter_read(&health->cycles)},
        {"process_events_longest_cycles", counter_read(&health->longest_cycles)},
    };
    unsigned count = 0;

    for (size_t i = 0; i < COUNTER_COUNT; i++)
        if (exists(device, &table[i]))
            add(counters, n, &count,
                (struct spw_counter){table[i].name, device->counters->total[i]});
    for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
        add(counters, n, &count, ours[i]);
    return (int)count;
}
