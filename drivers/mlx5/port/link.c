/* SPDX-License-Identifier: BSD-3-Clause */
/* The port itself: its address, MTU, pause and link. */
#include "link.h"

#include "mlx5/steering/steering.h"
#include "mlx5/tx/tx.h"
#include "port/phy.h"

enum { FCS_LEN = 4, ADMIN_UP = 1, ADMIN_DOWN = 2, PROTOCOL_ETHERNET = 4 };
enum { MTU_OVERHEAD = ETH_FRAME_OVERHEAD + FCS_LEN }; /* the card counts the whole frame */
enum { VPORT_UPLINK = 2, VPORT_DOWN = 0, VPORT_UP = 1, VPORT_FOLLOWS_LINK = 2 };

/* Speeds by their bit in PTYS, in hundreds of Mb/s. */
static const uint16_t extended_speeds[32] = {
    [0] = 1,     [1] = 10,    [3] = 50,    [4] = 100,   [5] = 400,   [6] = 250,    [7] = 500,
    [8] = 500,   [9] = 1000,  [10] = 1000, [11] = 1000, [12] = 2000, [13] = 2000,  [14] = 2000,
    [15] = 4000, [16] = 4000, [17] = 4000, [19] = 8000, [20] = 8000, [23] = 16000,
};
static const uint16_t legacy_speeds[32] = {
    [0] = 10,   [1] = 10,    [2] = 100,   [3] = 100,   [4] = 100,   [5] = 200,  [6] = 400,
    [7] = 400,  [8] = 560,   [12] = 100,  [13] = 100,  [14] = 100,  [15] = 400, [16] = 400,
    [18] = 500, [20] = 1000, [21] = 1000, [22] = 1000, [23] = 1000, [24] = 1,   [25] = 10,
    [26] = 100, [27] = 250,  [28] = 250,  [29] = 250,  [30] = 500,  [31] = 500,
};

/* `select` and `field` are one field's names in the command's selector and in the context. */
static int modify_vport(struct device *device, uint32_t select, uint32_t field, uint32_t value)
{
    PRM_COMMAND(in, PRM_SIZE(modify_nic_vport_context_in), MODIFY_NIC_VPORT_CONTEXT);

    prm_write(prm_at(in, modify_nic_vport_context_in, field_select), select, 1);
    prm_write(prm_at(in, modify_nic_vport_context_in, nic_vport_context), field, value);
    return mlx5_command(device, in, sizeof(in), NULL, 0);
}
#define set_vport(device, field, value)                              \
    modify_vport(device, PRM_modify_nic_vport_field_select__##field, \
                 PRM_nic_vport_context__##field, value)

/* For what Linux too goes on without: a function that does not own its port may be refused it. */
static int tolerate(int err, enum spw_log_level level)
{
    if (err != -EREMOTEIO)
        return err;
    log_write(LOG_COMPONENT, level, "going on, although %s", spw_error());
    return 0;
}

static int read_address(struct device *device, uint8_t mac[SPW_MAC_LEN])
{
    static const uint8_t none[SPW_MAC_LEN];
    uint8_t vport[PRM_SIZE(nic_vport_context)];
    int err = mlx5_query_vport(device, vport);

    if (err)
        return err;
    memcpy(mac, prm_at(vport, nic_vport_context, permanent_address) + 2, SPW_MAC_LEN);
    if (!memcmp(mac, none, SPW_MAC_LEN))
        port_foretell_mac(device->port, "", mac);
    return 0;
}

int mlx5_read_port_caps(struct port *port, struct spw_port_caps *caps)
{
    struct device *device = device_of(port);
    uint8_t pmtu[PRM_SIZE(pmtu_reg)] = {0};
    int err = read_address(device, caps->mac);

    if (err || (err = mlx5_read_register(device, REG_PMTU, pmtu, sizeof(pmtu))))
        return err;
    caps->max_mtu = min_u32(caps->max_mtu, prm_get(pmtu, pmtu_reg, max_mtu) - MTU_OVERHEAD);
    caps->max_rx_queues = min_u32(caps->max_rx_queues, 1U << general_cap(device, log_max_rq));
    caps->max_tx_queues = min_u32(caps->max_tx_queues, 1U << general_cap(device, log_max_sq));
    caps->max_descriptors =
        min_u32(caps->max_descriptors, 1U << general_cap(device, log_max_wq_sz));
    caps->max_rss_table = mlx5_rss_table_max(device);
    caps->timestamps = general_cap(device, device_frequency_khz);
    mlx5_offer_offloads(device, &caps->tx_offloads, &caps->max_tso_len);
    return 0;
}

/*
 * Unless told not to, the card turns round what we send to the frame's own source or to a multicast
 * address that we listen to, and keeps it from the wire.
 */
static int set_local_loopback(struct device *device)
{
    PRM_COMMAND(in, PRM_SIZE(modify_nic_vport_context_in), MODIFY_NIC_VPORT_CONTEXT);
    uint8_t *select = prm_at(in, modify_nic_vport_context_in, field_select);
    uint8_t *context = prm_at(in, modify_nic_vport_context_in, nic_vport_context);

    prm_set(select, modify_nic_vport_field_select, disable_uc_local_lb,
            general_cap(device, disable_local_lb_uc));
    prm_set(select, modify_nic_vport_field_select, disable_mc_local_lb,
            general_cap(device, disable_local_lb_mc));
    prm_set(context, nic_vport_context, disable_uc_local_lb, !device->settings.self_loopback);
    prm_set(context, nic_vport_context, disable_mc_local_lb, 1);
    return load_be32(select) ? mlx5_command(device, in, sizeof(in), NULL, 0) : 0;
}

static int check_mtu(struct device *device)
{
    const uint32_t mtu = device->port->config.mtu;
    uint8_t current[PRM_SIZE(pmtu_reg)] = {0};
    const int err = mlx5_read_register(device, REG_PMTU, current, sizeof(current));

    if (!err && mtu + MTU_OVERHEAD > prm_get(current, pmtu_reg, max_mtu))
        return fail(EINVAL, "%s cannot have an MTU of %u; choose at most %u", device->address, mtu,
                    prm_get(current, pmtu_reg, max_mtu) - MTU_OVERHEAD);
    return err;
}

/*
 * On a VF the port's register succeeds and changes nothing, and a PF that does not own its port is
 * refused it. Either way, what matters is the MTU that results.
 */
int mlx5_set_mtu(struct device *device)
{
    const uint32_t mtu = device->port->config.mtu;
    uint8_t current[PRM_SIZE(pmtu_reg)] = {0}, wanted[PRM_SIZE(pmtu_reg)] = {0};

    prm_set(wanted, pmtu_reg, admin_mtu, mtu + MTU_OVERHEAD);
    int err = tolerate(mlx5_write_register(device, REG_PMTU, wanted, sizeof(wanted)), SPW_LOG_INFO);
    if (!err)
        err = tolerate(set_vport(device, mtu, mtu + MTU_OVERHEAD), SPW_LOG_WARNING);
    if (!err)
        err = mlx5_read_register(device, REG_PMTU, current, sizeof(current));
    if (!err && prm_get(current, pmtu_reg, oper_mtu) < mtu + MTU_OVERHEAD)
        log_warning("%s: the physical port's MTU is %u, not %u; raise it on the PF that owns the "
                    "port",
                    device->address, prm_get(current, pmtu_reg, oper_mtu) - MTU_OVERHEAD, mtu);
    return err;
}

int mlx5_read_pause(struct device *device, unsigned *pause)
{
    uint8_t pfcc[PRM_SIZE(pfcc_reg)] = {0};
    int err = mlx5_read_register(device, REG_PFCC, pfcc, sizeof(pfcc));

    *pause = prm_get(pfcc, pfcc_reg, pprx) * PAUSE_RX | prm_get(pfcc, pfcc_reg, pptx) * PAUSE_TX;
    return err;
}

static int write_pause(struct device *device, unsigned pause)
{
    uint8_t pfcc[PRM_SIZE(pfcc_reg)] = {0};

    prm_set(pfcc, pfcc_reg, pprx, !!(pause & PAUSE_RX));
    prm_set(pfcc, pfcc_reg, pptx, !!(pause & PAUSE_TX));
    return mlx5_write_register(device, REG_PFCC, pfcc, sizeof(pfcc));
}

int mlx5_change_pause(struct device *device, unsigned pause)
{
    unsigned before;
    int err = mlx5_read_pause(device, &before);

    if (err || before == pause || (err = write_pause(device, pause)))
        return err;
    if (!device->changed_pause)
        device->first_pause = before;
    device->changed_pause = true;
    return 0;
}

void mlx5_restore_pause(struct device *device)
{
    if (device->changed_pause && !device->dead)
        KEEPING_ERROR(tolerate(write_pause(device, device->first_pause), SPW_LOG_WARNING));
}

static int set_pause(struct device *device)
{
    const struct spw_port_config *config = &device->port->config;
    const unsigned pause = config->rx_pause * PAUSE_RX | config->tx_pause * PAUSE_TX;

    if (!device->caps.is_pf && pause)
        return fail(ENOTSUP, "%s is a VF, which cannot set pause; set it on the PF with ethtool -A",
                    device->address);
    if (!device->caps.is_pf)
        return 0;
    int err = mlx5_change_pause(device, pause);
    return pause ? err : tolerate(err, SPW_LOG_WARNING);
}

int mlx5_set_up_port(struct device *device)
{
    /* libmlx5 turns RoCE on, which may keep its UDP port from our tables. */
    int err = tolerate(set_vport(device, roce_en, 0), SPW_LOG_INFO);

    device->port->link_is_fixed = !device->caps.is_pf;
    if (!err)
        err = set_local_loopback(device);
    if (!err && !device->port->has_chosen_mac && !port_is_recovering(device->port))
        err = read_address(device, device->port->mac);
    if (!err)
        err = check_mtu(device);
    if (!err)
        err = mlx5_set_mtu(device);
    return err ? err : set_pause(device);
}

static int set_uplink(struct device *device, bool up)
{
    PRM_COMMAND(in, PRM_SIZE(modify_vport_state_in), MODIFY_VPORT_STATE);

    prm_set(in, mbox_in, op_mod, VPORT_UPLINK);
    prm_set(in, modify_vport_state_in, admin_state, up ? VPORT_FOLLOWS_LINK : VPORT_DOWN);
    return mlx5_command(device, in, sizeof(in), NULL, 0);
}

int mlx5_set_link(struct port *port, bool up)
{
    struct device *device = device_of(port);
    uint8_t admin[PRM_SIZE(paos_reg)] = {0};

    prm_set(admin, paos_reg, admin_status, up ? ADMIN_UP : ADMIN_DOWN);
    prm_set(admin, paos_reg, ase, 1);
    int err = tolerate(mlx5_write_register(device, REG_PAOS, admin, sizeof(admin)),
                       device->caps.is_pf ? SPW_LOG_WARNING : SPW_LOG_INFO);
    if (err || !device->caps.is_pf || !general_cap(device, uplink_follow))
        return err;
    return tolerate(set_uplink(device, up), SPW_LOG_WARNING);
}

int mlx5_read_modes(struct device *device, struct link_modes *modes)
{
    uint8_t ptys[PRM_SIZE(ptys_reg)] = {0};

    prm_set(ptys, ptys_reg, proto_mask, PROTOCOL_ETHERNET);
    int err = mlx5_read_register(device, REG_PTYS, ptys, sizeof(ptys));
    /* A card that has both sets of fields uses one, and leaves the other's admin field 0. */
    if (prm_get(ptys, ptys_reg, ext_eth_proto_capability) &&
        (prm_get(ptys, ptys_reg, ext_eth_proto_admin) || !prm_get(ptys, ptys_reg, eth_proto_admin)))
        *modes = (struct link_modes){.extended = true,
                                     .supported = prm_get(ptys, ptys_reg, ext_eth_proto_capability),
                                     .allowed = prm_get(ptys, ptys_reg, ext_eth_proto_admin),
                                     .running = prm_get(ptys, ptys_reg, ext_eth_proto_oper)};
    else
        *modes = (struct link_modes){.supported = prm_get(ptys, ptys_reg, eth_proto_capability),
                                     .allowed = prm_get(ptys, ptys_reg, eth_proto_admin),
                                     .running = prm_get(ptys, ptys_reg, eth_proto_oper)};
    modes->can_force = prm_get(ptys, ptys_reg, an_disable_cap);
    modes->forced = prm_get(ptys, ptys_reg, an_disable_admin);
    return err;
}

int mlx5_write_modes(struct device *device, const struct link_modes *modes)
{
    uint8_t ptys[PRM_SIZE(ptys_reg)] = {0};

    prm_set(ptys, ptys_reg, proto_mask, PROTOCOL_ETHERNET);
    prm_set(ptys, ptys_reg, an_disable_admin, modes->forced);
    if (modes->extended)
        prm_set(ptys, ptys_reg, ext_eth_proto_admin, modes->allowed);
    else
        prm_set(ptys, ptys_reg, eth_proto_admin, modes->allowed);
    return mlx5_write_register(device, REG_PTYS, ptys, sizeof(ptys));
}

uint32_t mlx5_mode_mbps(const struct link_modes *modes, unsigned bit)
{
    return 100U * (modes->extended ? extended_speeds : legacy_speeds)[bit];
}

static int read_speed(struct device *device, uint32_t *mbps)
{
    struct link_modes modes;
    int err = mlx5_read_modes(device, &modes);

    if (!err && modes.running)
        *mbps = mlx5_mode_mbps(&modes, (unsigned)__builtin_ctz(modes.running));
    return tolerate(err, SPW_LOG_INFO);
}

int mlx5_poll_link(struct port *port)
{
    PRM_COMMAND(in, PRM_SIZE(mbox_in), QUERY_VPORT_STATE);
    uint8_t out[PRM_SIZE(query_vport_state_out)];
    uint32_t mbps = 0;
    int err = mlx5_command(device_of(port), in, sizeof(in), out, sizeof(out));
    bool up = !err && prm_get(out, query_vport_state_out, state) == VPORT_UP;

    if (up)
        err = read_speed(device_of(port), &mbps);
    port_set_link_state(port, up, mbps);
    return err;
}
