/* SPDX-License-Identifier: BSD-3-Clause */
/* Speed, FEC and pause, read and written as Linux does for ethtool. */
#include "phy.h"

#include "base/text.h"

/* PPLM's bits. Reed-Solomon has one code for lanes of up to 25 Gb/s, and one for faster ones. */
static const uint32_t fec_bits[FECS] = {
    [FEC_OFF] = 1 << 0, [FEC_BASER] = 1 << 1, [FEC_RS] = 1 << 2 | 1 << 7, [FEC_LLRS] = 1 << 9};
enum { RS_OF_SLOW_LANES = 1 << 2, RS_OF_FAST_LANES = 1 << 7 };

/* PPLM has a pair of fields for each link mode; PCAM says whether those of fast lanes exist. */
#define MODE(name, feature)                                                                     \
    {                                                                                           \
        PRM_pplm_reg__fec_override_cap_##name, PRM_pplm_reg__fec_override_admin_##name, feature \
    }
#define LANES(speed) PRM_pcam_enhanced_features__fec_##speed##_per_lane_in_pplm
static const struct fec_mode {
    uint32_t cap, admin, feature;
} fec_modes[] = {
    MODE(10g_40g, 0),
    MODE(25g, 0),
    MODE(50g, 0),
    MODE(56g, 0),
    MODE(100g, 0),
    MODE(50g_1x, LANES(50G)),
    MODE(100g_2x, LANES(50G)),
    MODE(200g_4x, LANES(50G)),
    MODE(400g_8x, LANES(50G)),
    MODE(100g_1x, LANES(100G)),
    MODE(200g_2x, LANES(100G)),
    MODE(400g_4x, LANES(100G)),
    MODE(800g_8x, LANES(100G)),
};

struct fec_state {
    size_t mode_count; /* 0 if the card has no PPLM */
    uint8_t pplm[PRM_SIZE(pplm_reg)];
};

/* A function may be refused a register, and then has nothing to show for it. */
static int unless_refused(int err)
{
    return err == -EREMOTEIO ? 0 : err;
}

static int read_fec(struct device *device, struct fec_state *state)
{
    uint8_t pcam[PRM_SIZE(pcam_reg)] = {0};
    int err = 0;

    *state = (struct fec_state){0};
    if (general_cap(device, pcam_reg))
        err = mlx5_access_register(device, REG_PCAM, true, pcam, sizeof(pcam));
    if (!prm_get(prm_at(pcam, pcam_reg, port_access_reg_cap_mask), pcam_regs_5000_to_507f, pplm))
        return unless_refused(err);
    err = mlx5_read_register(device, REG_PPLM, state->pplm, sizeof(state->pplm));
    for (; !err && state->mode_count < ARRAY_SIZE(fec_modes); state->mode_count++) {
        const uint32_t feature = fec_modes[state->mode_count].feature;

        if (feature && !prm_read(prm_at(pcam, pcam_reg, feature_cap_mask), feature))
            break;
    }
    return unless_refused(err);
}

static enum fec fec_of(uint32_t bits)
{
    for (enum fec fec = FEC_OFF; fec < FECS; fec++)
        if (bits & fec_bits[fec])
            return fec;
    return FEC_AUTO;
}

static void describe_fec(const struct fec_state *state, struct port_phy *phy)
{
    for (const struct fec_mode *mode = fec_modes; mode < fec_modes + state->mode_count; mode++) {
        phy->fecs |= 1U << FEC_AUTO;
        for (enum fec fec = FEC_OFF; fec < FECS; fec++)
            if (prm_read(state->pplm, mode->cap) & fec_bits[fec])
                phy->fecs |= 1U << fec;
        if (phy->fec == FEC_AUTO)
            phy->fec = fec_of(prm_read(state->pplm, mode->admin));
    }
    phy->active_fec = fec_of(prm_get(state->pplm, pplm_reg, fec_mode_active));
}

/* The speeds of some modes, each once and rising. */
static void list_speeds(const struct link_modes *modes, uint32_t bits, uint32_t speeds[32])
{
    for (uint32_t count = 0, last = 0; count < 32; count++) {
        uint32_t next = 0;

        for (unsigned bit = 0; bit < 32; bit++) {
            const uint32_t mbps = bits >> bit & 1 ? mlx5_mode_mbps(modes, bit) : 0;

            if (mbps > last && (!next || mbps < next))
                next = mbps;
        }
        if (!next)
            return;
        speeds[count] = last = next;
    }
}

static int describe_modes(struct device *device, struct port_phy *phy)
{
    struct link_modes modes;
    int err = mlx5_read_modes(device, &modes);

    list_speeds(&modes, modes.supported, phy->speeds);
    list_speeds(&modes, modes.allowed, phy->allowed_speeds);
    phy->has_autoneg = !err;
    phy->autoneg = !modes.forced;
    return unless_refused(err);
}

static int describe_pause(struct device *device, struct port_phy *phy)
{
    int err = mlx5_read_pause(device, &phy->pause);

    phy->has_pause = !err;
    return unless_refused(err);
}

int mlx5_read_phy(struct port *port, struct port_phy *phy)
{
    struct device *device = device_of(port);
    const uint32_t version = load_register(device->bar, 0);
    struct fec_state fec;

    snprintf(phy->firmware, sizeof(phy->firmware), "%u.%u.%04u", version & 0xffff, version >> 16,
             load_register(device->bar, 4) & 0xffff);
    phy->has_module_events = general_cap(device, port_module_event);
    phy->module_state = device->module->state;
    phy->module_error = device->module->error;
    phy->module_errors = device->module->errors;
    phy->module_unplugs = device->module->unplugs;

    int err = describe_modes(device, phy);
    if (err || (err = describe_pause(device, phy)) || (err = read_fec(device, &fec)))
        return err;
    describe_fec(&fec, phy);
    if (port->link_disabled)
        phy->link_trouble = "it was set down; raise it with --link up";
    else if (!atomic_load(&port->link_up))
        err = mlx5_read_link_trouble(device, &phy->link_trouble);
    return unless_refused(err);
}

static int refuse_speed(const struct device *device, const struct link_modes *modes, int mbps)
{
    uint32_t speeds[32] = {0};
    char list[256] = "";

    list_speeds(modes, modes->supported, speeds);
    for (size_t i = 0; i < ARRAY_SIZE(speeds) && speeds[i]; i++)
        append_text(list, sizeof(list), "%gG, ", speeds[i] / 1000.0);
    return fail(EINVAL, "%s cannot run at %gG; give %sor auto", device->address, mbps / 1000.0,
                list);
}

static int plan_modes(struct device *device, const struct port_change *change,
                      struct link_modes *modes)
{
    uint32_t speeds[32] = {0};
    int err = mlx5_read_modes(device, modes);

    if (err)
        return err;
    if (change->speed_mbps == SPEED_AUTO) {
        modes->allowed = modes->supported;
        modes->forced = false;
    } else if (change->speed_mbps != KEEP) {
        modes->allowed = 0;
        for (unsigned bit = 0; bit < 32; bit++)
            if (mlx5_mode_mbps(modes, bit) == (uint32_t)change->speed_mbps)
                modes->allowed |= modes->supported & 1U << bit;
        if (!modes->allowed)
            return refuse_speed(device, modes, change->speed_mbps);
    }
    if (change->autoneg != KEEP)
        modes->forced = !change->autoneg;
    modes->allowed &= modes->supported;
    if (!modes->allowed)
        return fail(EINVAL, "%s allows no speed at present; give a speed too", device->address);
    list_speeds(modes, modes->allowed, speeds);
    if (modes->forced && !modes->can_force)
        return fail(ENOTSUP, "%s always autonegotiates; give the speed alone", device->address);
    if (modes->forced && speeds[1])
        return fail(EINVAL, "--autoneg off needs a single speed; give one with --speed");
    return 0;
}

/* A link mode that lacks the wanted FEC is left to choose its own. */
static int plan_fec(struct device *device, enum fec fec, struct fec_state *state)
{
    int err = read_fec(device, state);
    bool offered = fec == FEC_AUTO;

    if (err)
        return err;
    for (const struct fec_mode *mode = fec_modes; mode < fec_modes + state->mode_count; mode++) {
        const uint32_t other_rs = mode->feature ? RS_OF_SLOW_LANES : RS_OF_FAST_LANES;
        const uint32_t bit = fec_bits[fec] & ~other_rs & prm_read(state->pplm, mode->cap);

        prm_write(state->pplm, mode->admin, bit);
        offered |= bit != 0;
    }
    if (!offered || !state->mode_count)
        return fail(ENOTSUP, "%s cannot set FEC to %s; \"spinwire port\" lists what it offers",
                    device->address, fec_names[fec]);
    return 0;
}

/* A new speed or FEC takes effect when the link next trains. A start raises the link too. */
static int retrain(struct port *port)
{
    if (port->link_disabled)
        return 0;
    int err = mlx5_set_link(port, false);
    if (err)
        return err;
    port_set_link_state(port, false, 0);
    return port->state == PORT_STARTED ? mlx5_set_link(port, true) : 0;
}

int mlx5_change_phy(struct port *port, const struct port_change *change)
{
    struct device *device = device_of(port);
    const bool of_modes = change->speed_mbps != KEEP || change->autoneg != KEEP;
    struct link_modes modes;
    struct fec_state fec;
    int err = 0;

    if (!device->caps.is_pf)
        return fail(ENOTSUP, "%s is a VF, which cannot set speed, FEC or pause; set them on the PF",
                    device->address);
    if (of_modes)
        err = plan_modes(device, change, &modes);
    if (!err && change->fec != KEEP)
        err = plan_fec(device, (enum fec)change->fec, &fec);

    if (!err && change->pause != KEEP)
        err = mlx5_change_pause(device, (unsigned)change->pause);
    if (!err && of_modes)
        err = mlx5_write_modes(device, &modes);
    if (!err && change->fec != KEEP)
        err = mlx5_write_register(device, REG_PPLM, fec.pplm, sizeof(fec.pplm));
    return !err && (of_modes || change->fec != KEEP) ? retrain(port) : err;
}
