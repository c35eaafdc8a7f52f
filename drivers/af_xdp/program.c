/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The XDP program that hands frames to the sockets. libxdp's own would outlive a process that was
 * killed, so this one is attached by a BPF link, which the kernel ends with its last descriptor.
 */
#include "af_xdp.h"

#include <bpf/bpf.h>
#include <linux/if_link.h>

/* return bpf_redirect_map(&map, frame->rx_queue_index, XDP_PASS); */
static int load(int map)
{
    const struct bpf_insn code[] = {
        {.code = BPF_LDX | BPF_MEM | BPF_W,
         .dst_reg = BPF_REG_2,
         .src_reg = BPF_REG_1,
         .off = offsetof(struct xdp_md, rx_queue_index)},
        {.code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map},
        {0}, /* the upper half of that constant */
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3, .imm = XDP_PASS},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_redirect_map},
        {.code = BPF_JMP | BPF_EXIT},
    };

    return bpf_prog_load(BPF_PROG_TYPE_XDP, "spinwire", "BSD", code, ARRAY_SIZE(code), NULL);
}

static int try_mode(struct xdp_port *xdp, uint32_t mode)
{
    const struct bpf_link_create_opts options = {.sz = sizeof(options), .flags = mode};

    xdp->program.link = bpf_link_create(xdp->program.code, xdp->interface.index, BPF_XDP, &options);
    xdp->program.is_generic = mode == XDP_FLAGS_SKB_MODE;
    return xdp->program.link < 0 ? errno : 0;
}

static bool is_taken(int code)
{
    return code == EBUSY || code == EEXIST;
}

int program_attach(struct port *port)
{
    const struct settings *settings = port->settings;
    struct xdp_port *xdp = xdp_of(port);
    struct program *program = &xdp->program;
    const char *name = xdp->interface.name;

    program->map = bpf_map_create(BPF_MAP_TYPE_XSKMAP, "spinwire", sizeof(uint32_t), sizeof(int),
                                  settings->start_queue + port->config.rx_queues, NULL);
    program->code = program->map < 0 ? -1 : load(program->map);
    if (program->code < 0 && errno == EMFILE)
        return fail_no_descriptor();
    if (program->code < 0)
        return fail(EPERM,
                    "%s: cannot load an XDP program: %s; run with CAP_NET_RAW, CAP_NET_ADMIN and "
                    "CAP_BPF, on Linux 5.11 or later",
                    port->device, strerror(errno));

    int code = try_mode(xdp, settings->mode ? settings->mode : XDP_FLAGS_DRV_MODE);
    if (code && !settings->mode && !is_taken(code)) {
        log_warning("%s: %s's driver refuses XDP (%s), so the slower generic mode is used; give "
                    "mode=skb to accept that",
                    port->device, name, strerror(code));
        code = try_mode(xdp, XDP_FLAGS_SKB_MODE);
    }
    if (is_taken(code))
        return fail(EBUSY,
                    "%s: %s has an XDP program already; stop whatever attached it, or run `ip link "
                    "set %s xdp off`",
                    port->device, name, name);
    if (code)
        return fail(code,
                    "%s: cannot attach an XDP program to %s: %s; lower its MTU, or try mode=skb",
                    port->device, name, strerror(code));
    return 0;
}

int program_redirect(struct port *port, uint32_t index)
{
    const struct xdp_port *xdp = xdp_of(port);
    uint32_t queue = ((const struct settings *)port->settings)->start_queue + index;

    if (bpf_map_update_elem(xdp->program.map, &queue, &xdp->channels[index].fd, BPF_ANY))
        return fail(EIO, "%s: cannot redirect queue %u of %s: %s; open the port again",
                    port->device, queue, xdp->interface.name, strerror(errno));
    return 0;
}

void program_close(struct program *program)
{
    /* A child that was forked may hold the descriptor too. */
    if (program->link >= 0)
        bpf_link_detach(program->link);
    close_descriptor(&program->link);
    close_descriptor(&program->code);
    close_descriptor(&program->map);
}
