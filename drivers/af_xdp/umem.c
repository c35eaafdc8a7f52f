/* SPDX-License-Identifier: BSD-3-Clause */
/* Making a pool fit to be a UMEM, and getting its buffers back. */
#include "af_xdp.h"

#include "host/memory.h"

enum {
    PAGE = 4096,
    MIDDLE_CHUNK = 3072,
    FCS_LEN = 4,
    EXTRA_HEADROOM = KERNEL_HEADROOM - SPW_HEADROOM
};

static uint32_t room_needed(const struct port *port)
{
    uint32_t room = port_max_frame(port) + EXTRA_HEADROOM;

    return room > MIN_CHUNK - SPW_HEADROOM ? room : MIN_CHUNK - SPW_HEADROOM;
}

static struct spw_packet *buffer_at(const struct spw_pool *pool, size_t number)
{
    return (struct spw_packet *)(pool->region.memory + number * pool->stride);
}

/*
 * A card that works in place reaches each page at an address of its own, so the kernel discards a
 * chunk that spans two. A pool's stride is an odd number of cache lines, so among any 64 buffers in
 * a row each place in a page occurs once; this many of them are whole.
 */
static uint32_t whole_in_64(uint32_t chunk_size)
{
    return (PAGE - chunk_size) / CACHE_LINE + 1;
}

static bool spans_pages(const struct umem *umem, const struct spw_packet *buffer)
{
    return (umem_offset(umem, buffer) + CHUNK_OFFSET) % PAGE + umem->chunk_size > PAGE;
}

/*
 * mlx5 is slow in zero-copy unless a chunk's size is a power of two, or three times one. A whole
 * page would leave one buffer in 64 fit for use. Returns 0 if no such chunk holds a frame.
 */
static uint32_t zero_copy_chunk(const struct port *port)
{
    const uint32_t needed = KERNEL_HEADROOM + port_max_frame(port) + FCS_LEN;

    if (((const struct settings *)port->settings)->force_copy || needed > MIDDLE_CHUNK)
        return 0;
    return needed > MIN_CHUNK ? MIDDLE_CHUNK : MIN_CHUNK;
}

/* The core's pool has too little headroom for a large MTU, and no buffers to spare. */
static int remake_pool(struct port *port, struct umem *umem)
{
    const uint32_t chunk = zero_copy_chunk(port);
    struct spw_pool *first = port->config.pool;
    char name[sizeof(first->name)];
    struct spw_pool_config config = {.size = sizeof(config),
                                     .name = memcpy(name, first->name, sizeof(name)),
                                     .packets = first->packets,
                                     .data_room = chunk ? chunk - SPW_HEADROOM : room_needed(port),
                                     .numa_node = SPW_NODE(port->numa_node)};

    if (config.data_room < POOL_DEFAULT_ROOM)
        config.data_room = POOL_DEFAULT_ROOM;
    if (chunk) {
        const uint64_t wanted =
            config.packets + (uint64_t)port->config.rx_queues * xdp_of(port)->card_ring;

        config.packets = (uint32_t)min_u64((wanted / whole_in_64(chunk) + 1) * 64, UINT32_MAX);
        umem->suits_zero_copy = true;
    } else if (config.data_room == first->data_room) {
        return 0;
    }
    port->config.pool = NULL;
    pool_orphan(first);
    int err = pool_create(&port->config.pool, &config);
    port->has_own_pool = !err;
    return err;
}

/* The pool is new, so all its buffers are in the store. */
static int set_aside_spanning_buffers(struct umem *umem)
{
    struct spw_pool *pool = umem->pool;
    struct spw_packet **buffers = malloc(pool->packets * sizeof(*buffers));
    size_t whole = 0;

    if (!buffers || !pool_get(pool, buffers, pool->packets)) {
        free(buffers);
        return fail_no_memory();
    }
    for (size_t i = 0; i < pool->packets; i++) {
        if (spans_pages(umem, buffers[i]))
            umem_note(umem, buffers[i], SET_ASIDE);
        else
            buffers[whole++] = buffers[i];
    }
    umem->set_aside = pool->packets - (uint32_t)whole;
    pool_put(pool, buffers, whole);
    free(buffers);
    return 0;
}

/* The fill ring has room to spare, as the kernel gives its entries back later than their frames. */
static int register_memory(const struct port *port, struct umem *umem)
{
    struct channel *first = &xdp_of(port)->channels[0];
    const uint32_t depth = receive_depth(port, umem->suits_zero_copy);
    const struct xsk_umem_config config = {.fill_size = 2U << log2_up(depth),
                                           .comp_size = port->config.tx_descriptors,
                                           .frame_size = umem->chunk_size,
                                           .flags = XDP_UMEM_UNALIGNED_CHUNK_FLAG};
    size_t size = round_up(umem->pool->region.size, MEMORY_ALIGN);
    int code = -xsk_umem__create(&umem->handle, umem->memory, size, &first->fill,
                                 &first->completions, &config);

    if (code == ENOBUFS)
        return fail(ENOMEM,
                    "%s: cannot lock %zu MiB for AF_XDP; raise ulimit -l (LimitMEMLOCK= under "
                    "systemd), or run with CAP_IPC_LOCK",
                    port->device, size / MIB + 1);
    if (code)
        return fail_unless_at_limit(
            code, code, "%s: cannot make an AF_XDP socket: %s; %s", port->device, strerror(code),
            code == EPERM ? "run with CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF"
                          : "use Linux 5.11 or later, with CONFIG_XDP_SOCKETS");
    return 0;
}

int umem_open(struct port *port)
{
    struct umem *umem = &xdp_of(port)->umem;

    if (port_max_frame(port) > MAX_CHUNK - KERNEL_HEADROOM)
        return fail(
            EINVAL, "%s: an MTU of %u is more than AF_XDP fits in a page; ask for at most %d",
            port->device, port->config.mtu, MAX_CHUNK - KERNEL_HEADROOM - ETH_FRAME_OVERHEAD);
    int err = port->has_own_pool ? remake_pool(port, umem) : 0;
    if (err)
        return err;
    struct spw_pool *pool = umem->pool = port->config.pool;
    if (port->rx_pools[0])
        return fail(ENOTSUP, "%s: AF_XDP has one pool for all its queues; leave .rx_pools NULL",
                    port->device);
    if (pool_is_foreign(pool))
        return fail(ENOTSUP, "%s: AF_XDP cannot receive into %s, a foreign pool; leave .pool NULL",
                    port->device, pool->name);
    if (pool->data_room < room_needed(port))
        return fail(EINVAL,
                    "%s: %s has buffers of %u bytes, but AF_XDP needs %u; make them larger, or "
                    "leave .pool NULL",
                    port->device, pool->name, pool->data_room, room_needed(port));
    umem->memory = pool->region.memory;
    umem->chunk_size = umem->suits_zero_copy ? zero_copy_chunk(port)
                                             : min_u32(SPW_HEADROOM + pool->data_room, MAX_CHUNK);
    umem->ledger = calloc(pool->region.size / MIN_CHUNK + 1, sizeof(*umem->ledger));
    if (!umem->ledger)
        return fail_no_memory();
    err = umem->suits_zero_copy ? set_aside_spanning_buffers(umem) : 0;
    return err ? err : register_memory(port, umem);
}

void umem_close(struct port *port)
{
    struct umem *umem = &xdp_of(port)->umem;

    if (umem->handle)
        xsk_umem__delete(umem->handle);
    for (size_t i = 0; umem->ledger && i < umem->pool->packets; i++) {
        struct spw_packet *buffer = buffer_at(umem->pool, i);
        enum whereabouts where = umem->ledger[umem_offset(umem, buffer) / MIN_CHUNK];

        if (SPW_CHECKED && where == SENDING)
            pool_check_sending(&buffer, 1, false);
        if (where != NOT_OURS)
            pool_put(umem->pool, &buffer, 1);
    }
    free(umem->ledger);
    *umem = (struct umem){0};
}
