/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the card's parser knows. VXLAN and GRE are built in. The rest share a flex parser, whose one
 * profile is a setting of the firmware, and shows only in the capabilities.
 */
#include "rules.h"

#include <netinet/in.h>

#include "base/log.h"
#include "base/text.h"

enum { FLEX_GENEVE = 1 << 3, FLEX_ICMP = 1 << 8, FLEX_ICMPV6 = 1 << 9, FLEX_GTP = 1 << 11 };

static const char *const profiles[FLOW_TUNNELS] = {
    [FLOW_GENEVE] = "0 or 1", [FLOW_GTP] = "3", [FLOW_IPV4_IN_IP] = "0", [FLOW_IPV6_IN_IP] = "0"};

/* Where Linux asks one capability and DPDK another, either will do. */
unsigned mlx5_parsed_tunnels(const struct device *device)
{
    const uint32_t flex = general_cap(device, flex_parser_protocols);
    const bool ip_in_ip = ethernet_cap(device, tunnel_stateless_ip_over_ip) ||
                          ethernet_cap(device, tunnel_stateless_ip_over_ip_rx);
    const bool parses[FLOW_TUNNELS] = {
        [FLOW_VXLAN] = ethernet_cap(device, tunnel_stateless_vxlan),
        [FLOW_GRE] = ethernet_cap(device, tunnel_stateless_gre),
        [FLOW_GENEVE] = flex & FLEX_GENEVE || ethernet_cap(device, tunnel_stateless_geneve_rx),
        [FLOW_GTP] = flex & FLEX_GTP || ethernet_cap(device, tunnel_stateless_gtp),
        [FLOW_IPV4_IN_IP] = ip_in_ip,
        [FLOW_IPV6_IN_IP] = ip_in_ip,
    };
    unsigned tunnels = 0;

    for (enum flow_tunnel tunnel = FLOW_VXLAN; tunnel < FLOW_TUNNELS; tunnel++)
        tunnels |= (unsigned)parses[tunnel] << tunnel;
    return tunnels;
}

bool mlx5_parses_only_built_in(const struct device *device)
{
    return !general_cap(device, flex_parser_protocols) &&
           !(mlx5_parsed_tunnels(device) & ~(unsigned)FLOW_UNNAMED_TUNNELS);
}

static int lacks_profile(const struct device *device, const char *header, const char *profile)
{
    return fail(ENOTSUP,
                "%s does not parse %s; on a ConnectX-5 or later, set FLEX_PARSER_PROFILE_ENABLE=%s "
                "with mlxconfig, and restart the host",
                device->address, header, profile);
}

/* The tunnels of which the card must parse one, or 0. */
static unsigned needed_tunnels(const struct flow_spec *spec)
{
    if (flow_layer_reads(&spec->outer, SPW_FLOW_GTP_TEID))
        return 1 << FLOW_GTP;
    if (flow_layer_reads(&spec->outer, SPW_FLOW_GENEVE_VNI))
        return 1 << FLOW_GENEVE;
    return flow_matches_inside(&spec->rule) || spec->rule.rss_inner ? spec->tunnels : 0;
}

static bool lacks_carried_label(const struct device *device, const struct flow_layer *outer)
{
    const uint8_t *supported = supported_fields(device, TABLE_RX);
    bool reads_label = false;

    for (enum spw_flow_field field = SPW_FLOW_MPLS_LABEL; field <= SPW_FLOW_MPLS_TTL; field++)
        reads_label |= flow_layer_reads(outer, field);
    if (!reads_label)
        return false;
    if (flow_layer_has(outer, SPW_FLOW_IP_PROTO, IPPROTO_UDP))
        return !prm_get(supported, flow_table_fields_supported, outer_first_mpls_over_udp);
    return flow_layer_has(outer, SPW_FLOW_IP_PROTO, IPPROTO_GRE) &&
           !prm_get(supported, flow_table_fields_supported, outer_first_mpls_over_gre);
}

int mlx5_check_parser(const struct device *device, const struct flow_spec *spec)
{
    const unsigned needed = needed_tunnels(spec);
    const bool is_v6 = spec->outer.ip_version == 6;

    if (needed && !(needed & (FLOW_UNNAMED_TUNNELS | mlx5_parsed_tunnels(device)))) {
        const int tunnel = __builtin_ctz(needed);

        return lacks_profile(device, flow_tunnels[tunnel].name, profiles[tunnel]);
    }
    if ((flow_layer_reads(&spec->outer, SPW_FLOW_ICMP_TYPE) ||
         flow_layer_reads(&spec->outer, SPW_FLOW_ICMP_CODE)) &&
        !(general_cap(device, flex_parser_protocols) & (is_v6 ? FLEX_ICMPV6 : FLEX_ICMP)))
        return lacks_profile(device, is_v6 ? "ICMPv6" : "ICMP", "2");
    if (lacks_carried_label(device, &spec->outer))
        return lacks_profile(device, "MPLS in UDP or GRE", "1");
    return spec->rule.rss_inner ? mlx5_check_inner_rss(device) : 0;
}

int mlx5_check_inner_rss(const struct device *device)
{
    if (mlx5_parsed_tunnels(device) &&
        prm_get(supported_fields(device, TABLE_RX), flow_table_fields_supported, inner_ip_version))
        return 0;
    return fail(ENOTSUP,
                "%s cannot spread by inner headers; leave that out, or update its firmware",
                device->address);
}

void mlx5_log_inner_rss(const struct device *device)
{
    const unsigned tunnels = mlx5_parsed_tunnels(device);
    char parsed[96] = "", others[128] = "";

    for (enum flow_tunnel tunnel = FLOW_VXLAN; tunnel < FLOW_TUNNELS; tunnel++) {
        if (tunnels >> tunnel & 1)
            append_text(parsed, sizeof(parsed), "%s%s", *parsed ? ", " : "",
                        flow_tunnels[tunnel].name);
        else if (profiles[tunnel])
            append_text(others, sizeof(others), "%s%s for %s",
                        *others ? ", " : "; others need FLEX_PARSER_PROFILE_ENABLE=",
                        profiles[tunnel], flow_tunnels[tunnel].name);
    }
    log_notice("port %u: inner RSS looks inside %s%s", device->port->id, parsed, others);
}
