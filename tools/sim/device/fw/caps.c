/* SPDX-License-Identifier: BSD-3-Clause */
/* The capability pages. They offer only what the model has. */
#include "device/fw/fw.h"
#include "device/rdma/qp.h"
#include "device/steering/steering.h"

enum {
    PAGE_GENERAL = 0,
    PAGE_ETHERNET = 1,
    PAGE_ROCE = 4,
    PAGE_FLOW_TABLE = 7,
    PAGE_EVENTS = 0x14,
    PAGE_GENERAL_2 = 0x20
};
enum { PAGE_ATOMICS = 3, PAGE_ESWITCH_TABLES = 8, PAGE_ESWITCH = 9, PAGE_DEVICE_MEMORY = 0xf };
enum { PORT_TYPE_INFINIBAND, PORT_TYPE_ETHERNET };

#define GENERAL(field, value) SET(cmd_hca_cap, page, field, value)
#define ETHERNET(field, value) SET(per_protocol_networking_offload_caps, page, field, value)

static void describe_limits(uint8_t *page)
{
    GENERAL(log_max_cq, objects_log_limit(KIND_CQ));
    GENERAL(log_max_eq, objects_log_limit(KIND_EQ));
    GENERAL(log_max_mkey, objects_log_limit(KIND_MKEY));
    GENERAL(log_max_pd, objects_log_limit(KIND_PD));
    GENERAL(log_max_transport_domain, objects_log_limit(KIND_TD));
    GENERAL(log_max_rq, objects_log_limit(KIND_RQ));
    GENERAL(log_max_sq, objects_log_limit(KIND_SQ));
    GENERAL(log_max_tir, objects_log_limit(KIND_TIR));
    GENERAL(log_max_tis, objects_log_limit(KIND_TIS));
    GENERAL(log_max_rqt, objects_log_limit(KIND_RQT));
    GENERAL(log_max_rmp, objects_log_limit(KIND_RMP));
    GENERAL(log_max_srq, objects_log_limit(KIND_RMP));
    GENERAL(log_max_srq_sz, LOG_MAX_WQ_SIZE);
    GENERAL(max_qp_cnt, 1u << objects_log_limit(KIND_Q_COUNTER));
    GENERAL(log_max_cq_sz, LOG_MAX_CQ_SIZE);
    GENERAL(log_max_eq_sz, LOG_MAX_EQ_SIZE);
    GENERAL(log_max_wq_sz, LOG_MAX_WQ_SIZE);
    GENERAL(log_max_rqt_size, LOG_MAX_RQT_SIZE);
    GENERAL(max_wqe_sz_sq, MAX_SEND_WQE_BYTES);
    GENERAL(max_wqe_sz_rq, MAX_RECEIVE_WQE_BYTES);
    GENERAL(log_max_current_uc_list, LOG_MAX_LIST);
    GENERAL(log_max_current_mc_list, LOG_MAX_LIST);
    GENERAL(log_max_vlan_list, LOG_MAX_LIST);
    GENERAL(log_pg_sz, PAGE_SHIFT_4K);
    GENERAL(log_max_klm_list_size, LOG_MAX_KEY_OCTWORDS);
    GENERAL(max_indirection, MAX_KEY_INDIRECTION);
}

static void describe_port(const struct device *device, uint8_t *page)
{
    const struct card *card = device->card;
    bool physical = !card->virtual_function;

    GENERAL(port_type, card->infiniband ? PORT_TYPE_INFINIBAND : PORT_TYPE_ETHERNET);
    GENERAL(num_ports, 1);
    GENERAL(eth_net_offloads, !card->infiniband);
    GENERAL(nic_flow_table, !card->infiniband);
    GENERAL(disable_link_up, device->firmware.keeps_link_down);
    GENERAL(vport_group_manager, physical);
    GENERAL(eswitch_manager, physical);
    GENERAL(log_max_l2_table, physical ? objects_log_limit(KIND_L2_ENTRY) : 0);
    GENERAL(uplink_follow, physical && card->sixth_generation);
    GENERAL(port_module_event, physical);
    GENERAL(temp_warn_event, physical);
    GENERAL(pcam_reg, 1);
    GENERAL(disable_local_lb_uc, !card->infiniband);
    GENERAL(disable_local_lb_mc, !card->infiniband);
    GENERAL(vport_counters, 1);
    GENERAL(nic_receive_steering_discard, 1);
    GENERAL(receive_discard_vport_down, 1);
    GENERAL(transmit_discard_vport_down, 1);
    GENERAL(vnic_env_queue_counters, 1);
    GENERAL(vnic_env_cq_overrun, card->sixth_generation);
    GENERAL(eth_wqe_too_small, !card->oversize_error_cqe);
}

static void describe_queues(const struct card *card, uint8_t *page)
{
    GENERAL(umem_uid_0, 1);
    GENERAL(relaxed_ordering_write, card->relaxed_ordering != RELAXED_NONE);
    GENERAL(relaxed_ordering_read_pci_enabled,
            card->relaxed_ordering != RELAXED_NONE && !card->virtual_function);
    GENERAL(relaxed_ordering_read, card->relaxed_ordering == RELAXED_ALWAYS);
    GENERAL(umr_ptr_rlky, 1);
    GENERAL(umr_extended_translation_offset, 1);
    GENERAL(umr_modify_entity_size_disabled, 1);
    GENERAL(fixed_buffer_size, 1);
    GENERAL(hca_cap_2, card->sixth_generation);
    GENERAL(terminate_scatter_list_mkey, card->sixth_generation);
    GENERAL(cqe_version, 1);
    GENERAL(cq_oi, 1);
    GENERAL(cq_resize, 1);
    GENERAL(cq_moderation, 1);
    GENERAL(cq_period_start_from_cqe, 1);
    GENERAL(cq_period_mode_modify, 1);
    GENERAL(end_pad, 1);
    GENERAL(striding_rq, 1);
    GENERAL(basic_cyclic_rcv_wqe, 1);
    GENERAL(mem_rq_rmp, card->sixth_generation);
    GENERAL(ext_stride_num_range, card->sixth_generation);
    /* These bound a WQE, not the strides of its buffer. */
    GENERAL(log_min_stride_sz_rq, __builtin_ctz(SEGMENT_BYTES));
    GENERAL(log_max_stride_sz_rq, __builtin_ctz(MAX_RECEIVE_WQE_BYTES));
    GENERAL(cqe_compression, 1);
    GENERAL(cqe_compression_max_num, card->longest_run);
    GENERAL(enhanced_cqe_compression, card->sixth_generation);
    GENERAL(mini_cqe_resp_stride_index, card->mini_cqe_stride_index);
    GENERAL(mini_cqe_resp_flow_tag, card->sixth_generation);
    GENERAL(mini_cqe_resp_l3_l4_tag, card->sixth_generation);
    GENERAL(rq_ts_format, card->timestamps);
    GENERAL(sq_ts_format, card->timestamps);
    GENERAL(device_frequency_khz, card->clock_khz);
    GENERAL(device_frequency_mhz, card->clock_khz / 1000);
}

static uint32_t flex_protocols(const struct card *card)
{
    enum {
        IPV6_OVER_IP = 1 << 2,
        GENEVE = 1 << 3,
        ICMP_AND_V6 = 3 << 8,
        GTP_AND_TEID = 1 << 11 | 1 << 19
    };
    const unsigned flex = card_flex(card);

    return (flex & FLEX_IP_IN_IP ? IPV6_OVER_IP : 0u) | (flex & FLEX_GENEVE ? GENEVE : 0u) |
           (flex & FLEX_ICMP ? ICMP_AND_V6 : 0u) | (flex & FLEX_GTP ? GTP_AND_TEID : 0u);
}

static void describe_general(const struct device *device, uint8_t *page)
{
    describe_limits(page);
    users_describe(page);
    GENERAL(flow_counter_bulk_alloc, device->card->counter_bulks);
    GENERAL(flow_counters_dump, device->card->counter_bulks != 0);
    GENERAL(log_max_flow_counter_bulk, device->card->log_longest_counter_range);
    GENERAL(flex_parser_protocols, flex_protocols(device->card));
    describe_port(device, page);
    describe_queues(device->card, page);
    qp_describe(device->card, page);
    general_describe(device->card, page);
    GENERAL(event_cap, device->card->sixth_generation);
}

/* The events that apps may ask for. GEN_EQE alone raises most of them. */
static void describe_events(uint8_t *page)
{
    static const uint8_t of_objects[] = {0x01, 0x02, 0x03, 0x04, 0x05, 0x07, 0x10, 0x11,
                                         0x12, 0x13, 0x14, 0x18, 0x1c, 0x1d, 0x27};
    enum { EVENT_GENERAL = 0x22 };
    uint64_t mask = 0;

    for (unsigned i = 0; i < COUNT_OF(of_objects); i++)
        mask |= 1ull << of_objects[i];
    SET64(device_event_cap, page, user_affiliated_events, mask);
    SET64(device_event_cap, page, user_unaffiliated_events,
          1ull << EVENT_PORT_CHANGE | 1ull << EVENT_GENERAL);
}

static void describe_tunnels(const struct card *card, uint8_t *page)
{
    const unsigned flex = card_flex(card);

    ETHERNET(tunnel_stateless_vxlan, 1);
    ETHERNET(tunnel_stateless_gre, 1);
    ETHERNET(tunnel_stateless_mpls_over_udp, card->rich_steering);
    ETHERNET(tunnel_stateless_mpls_over_gre, card->rich_steering);
    ETHERNET(tunnel_stateless_geneve_rx, !!(flex & FLEX_GENEVE));
    ETHERNET(tunnel_stateless_ip_over_ip, !!(flex & FLEX_IP_IN_IP));
    ETHERNET(tunnel_stateless_gtp, !!(flex & FLEX_GTP));
    ETHERNET(swp, card->rich_steering);
    ETHERNET(swp_csum, card->rich_steering);
    ETHERNET(swp_lso, card->rich_steering);
}

static void describe_ethernet(const struct card *card, uint8_t *page)
{
    ETHERNET(csum_cap, 1);
    ETHERNET(cqe_checksum_full, card->sixth_generation);
    ETHERNET(vlan_cap, 1);
    ETHERNET(reg_umr_sq, 1);
    ETHERNET(self_lb_en_modifiable, 1);
    ETHERNET(max_lso_cap, LOG_MAX_LSO);
    ETHERNET(rss_ind_tbl_cap, LOG_MAX_RQT_SIZE);
    ETHERNET(wqe_inline_mode, card->inline_cap);
    describe_tunnels(card, page);
    ETHERNET(wqe_vlan_insert, card->vlan_insert);
    /* DPDK takes the enhanced kind only if the older one, which is not modelled, is offered too. */
    ETHERNET(multi_pkt_send_wqe, card->enhanced_mpw);
    ETHERNET(enhanced_multi_pkt_send_wqe, card->enhanced_mpw);
}

/*
 * libmlx5 reads the pages of atomics and of device memory without looking for a gate. A PF manages
 * the e-switch for the sake of its L2 table, with no FDB and no ACLs.
 */
static bool is_empty_page(const struct card *card, uint32_t type)
{
    if (type == PAGE_ATOMICS || type == PAGE_DEVICE_MEMORY)
        return true;
    return !card->virtual_function && (type == PAGE_ESWITCH_TABLES || type == PAGE_ESWITCH);
}

static void query_hca_cap(struct command *command)
{
    const struct card *card = command->device->card;
    uint8_t *page = AT(query_hca_cap_out, command->out, capability);
    uint32_t type = command->op_mod >> 1;
    bool current = command->op_mod & 1;

    if (type == PAGE_GENERAL)
        describe_general(command->device, page);
    else if (type == PAGE_ETHERNET && !card->infiniband)
        describe_ethernet(card, page);
    else if (type == PAGE_ROCE && !card->infiniband)
        roce_describe(command->device, page);
    else if (type == PAGE_FLOW_TABLE && !card->infiniband)
        steering_describe(card, page);
    else if (type == PAGE_EVENTS && card->sixth_generation)
        describe_events(page);
    else if (type == PAGE_GENERAL_2 && card->sixth_generation)
        SET(cmd_hca_cap_2, page, log_min_stride_wqe_sz, log_min_striding_buffer(card));
    else if (!is_empty_page(card, type))
        refuse(command, STATUS_BAD_PARAMETER, "the card has no capability page %#x", type);
    /* A maximum that is not in force, for a driver that reads the wrong page. */
    if (type == PAGE_GENERAL && !current)
        GENERAL(log_max_wq_sz, LOG_MAX_WQ_SIZE + 1);
}

static void set_hca_cap(struct command *command)
{
    struct firmware *firmware = &command->device->firmware;
    const uint8_t *page = AT(set_hca_cap_in, command->in, capability);

    if (firmware->initialised)
        refuse(command, STATUS_BAD_SYSTEM_STATE, "capabilities are fixed by INIT_HCA");
    else
        firmware->keeps_link_down = GET(cmd_hca_cap, page, disable_link_up);
}

static void query_special_contexts(struct command *command)
{
    if (command->device->card->sixth_generation)
        SET(query_special_contexts_out, command->out, terminate_scatter_list_mkey,
            SPECIAL_LIST_END_KEY);
}

static void query_adapter(struct command *command)
{
    enum { IEEE_VENDOR = 0x0002c9, PCI_VENDOR = 0x15b3 };
    static const char board[] = "SPINWIRE_SIM";
    uint8_t *adapter = AT(query_adapter_out, command->out, query_adapter_struct);

    SET(query_adapter_param_block, adapter, ieee_vendor_id, IEEE_VENDOR);
    SET(query_adapter_param_block, adapter, vsd_vendor_id, PCI_VENDOR);
    memcpy(AT(query_adapter_param_block, adapter, vsd_contd_psid), board, sizeof(board));
}

const struct command_type capability_commands[] = {
    {0x100, "QUERY_HCA_CAP", .run = query_hca_cap, .out_bytes = 16 + BYTES(cmd_hca_cap),
     .max_op_mod = MASK_16, .before_init = true},
    {0x101, "QUERY_ADAPTER", .run = query_adapter, .out_bytes = BYTES(query_adapter_out)},
    {0x109, "SET_HCA_CAP", .run = set_hca_cap, .in_bytes = BYTES(set_hca_cap_in),
     .before_init = true},
    {0x203, "QUERY_SPECIAL_CONTEXTS", .run = query_special_contexts},
    {0},
};
