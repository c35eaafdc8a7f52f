/* SPDX-License-Identifier: BSD-3-Clause */
/* The counters that a driver can read. None starts at 0, and all soon pass 2^32. */
#include "device/model.h"

enum { GROUP_IEEE_802_3, GROUP_RFC_2863 };

#define START 0xfffffff0u

#define IEEE(field, count) \
    SET64(eth_802_3_cntrs_grp_data_layout, set, field##_high, START + (count))
#define RFC(field, count) SET64(eth_2863_cntrs_grp_data_layout, set, field##_high, START + (count))

static void read_ieee_802_3(const struct counters *counters, uint8_t *set)
{
    IEEE(a_frames_transmitted_ok, counters->port_tx.packets);
    IEEE(a_octets_transmitted_ok, counters->port_tx.octets);
    IEEE(a_frames_received_ok, counters->port_rx.packets);
    IEEE(a_octets_received_ok, counters->port_rx.octets);
    IEEE(a_frame_too_long_errors, counters->dropped[DROP_TOO_LONG]);
    IEEE(a_mac_control_frames_received, counters->dropped[DROP_MAC_CONTROL]);
    IEEE(a_pause_mac_ctrl_frames_received, counters->pause_frames);
}

static void read_rfc_2863(const struct counters *counters, uint8_t *set)
{
    RFC(if_in_octets, counters->port_rx.octets);
    RFC(if_in_errors, counters->dropped[DROP_TOO_LONG]);
    RFC(if_out_octets, counters->port_tx.octets);
    RFC(if_out_discards, counters->dropped[DROP_TX_WIRE_FULL]);
    RFC(if_out_errors, counters->dropped[DROP_TX_TOO_LONG]);
}

void read_port_counters(struct command *command, const uint8_t *in, uint8_t *out)
{
    uint32_t group = GET(ppcnt_reg, in, grp);
    uint8_t *set = AT(ppcnt_reg, out, counter_set);

    SET(ppcnt_reg, out, grp, group);
    REQUIRE(command, !GET(ppcnt_reg, in, clr), "clearing PPCNT is not modelled");
    if (group == GROUP_IEEE_802_3)
        read_ieee_802_3(&command->device->counters, set);
    else if (REQUIRE(command, group == GROUP_RFC_2863, "PPCNT group %#x is not modelled", group))
        read_rfc_2863(&command->device->counters, set);
}

static void put_traffic(uint8_t *pair, const struct traffic *traffic)
{
    SET64(traffic_counter, pair, packets, START + traffic->packets);
    SET64(traffic_counter, pair, octets, START + traffic->octets);
}

static void query_vport_counter(struct command *command)
{
    const struct counters *counters = &command->device->counters;
    const struct traffic *rx = counters->vport_rx, *tx = counters->vport_tx;
    uint8_t *out = command->out;

    REQUIRE(command, !GET(query_vport_counter_in, command->in, clear), "clear is not modelled");
    put_traffic(AT(query_vport_counter_out, out, received_ib_unicast), &counters->roce_rx);
    put_traffic(AT(query_vport_counter_out, out, received_eth_unicast), &rx[UNICAST]);
    put_traffic(AT(query_vport_counter_out, out, received_eth_multicast), &rx[MULTICAST]);
    put_traffic(AT(query_vport_counter_out, out, received_eth_broadcast), &rx[BROADCAST]);
    put_traffic(AT(query_vport_counter_out, out, transmitted_eth_unicast), &tx[UNICAST]);
    put_traffic(AT(query_vport_counter_out, out, transmitted_eth_multicast), &tx[MULTICAST]);
    put_traffic(AT(query_vport_counter_out, out, transmitted_eth_broadcast), &tx[BROADCAST]);
}

static void query_vnic_env(struct command *command)
{
    const struct counters *counters = &command->device->counters;
    const struct card *card = command->device->card;
    const uint64_t *dropped = counters->dropped;
    uint8_t *env = AT(query_vnic_env_out, command->out, vport_env);

    SET64(vnic_diagnostic_statistics, env, nic_receive_steering_discard,
          START + dropped[DROP_NO_RULE]);
    SET64(vnic_diagnostic_statistics, env, receive_discard_vport_down,
          START + dropped[DROP_LINK_DOWN]);
    SET64(vnic_diagnostic_statistics, env, transmit_discard_vport_down,
          START + dropped[DROP_TX_LINK_DOWN]);
    SET(vnic_diagnostic_statistics, env, async_eq_overrun, counters->eq_overruns);
    if (card->sixth_generation)
        SET(vnic_diagnostic_statistics, env, cq_overrun, counters->cq_overruns);
    if (!card->oversize_error_cqe)
        SET(vnic_diagnostic_statistics, env, eth_wqe_too_small,
            (uint32_t)(START + dropped[DROP_WQE_TOO_SMALL]));
}

static void alloc_q_counter(struct command *command)
{
    struct q_counter *counter = object_create(command, sizeof(*counter));

    if (counter)
        counter->out_of_buffer = START;
}

static void query_q_counter(struct command *command)
{
    struct q_counter *counter =
        object_need(command, KIND_Q_COUNTER, GET(query_q_counter_in, command->in, counter_set_id));

    if (!counter)
        return;
    SET(query_q_counter_out, command->out, out_of_buffer, counter->out_of_buffer);
    if (GET(query_q_counter_in, command->in, clear))
        counter->out_of_buffer = 0;
}

const struct command_type counter_commands[] = {
    {0x76f, "QUERY_VNIC_ENV", .run = query_vnic_env, .out_bytes = BYTES(query_vnic_env_out),
     .names_vport = true},
    {0x770, "QUERY_VPORT_COUNTER", .run = query_vport_counter,
     .in_bytes = BYTES(query_vport_counter_in), .out_bytes = BYTES(query_vport_counter_out),
     .names_vport = true},
    {0x771, "ALLOC_Q_COUNTER", .run = alloc_q_counter, KIND_Q_COUNTER},
    {0x772, "DEALLOC_Q_COUNTER", .run = destroy_named_object, KIND_Q_COUNTER},
    {0x773, "QUERY_Q_COUNTER", .run = query_q_counter, KIND_Q_COUNTER, BYTES(query_q_counter_in),
     BYTES(query_q_counter_out)},
    {0},
};
