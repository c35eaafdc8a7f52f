/* SPDX-License-Identifier: BSD-3-Clause */
#include "rig.h"

#include <semaphore.h>

#include "base/util.h"

static const struct kind kinds[] = {
    {"mlx5", "-a 0000:7f:00.0 -a 0000:7f:00.1,owner=1", PORT, NULL},
    {"null", "--no-pci --vdev net_null0", NOTHING, NULL},
    {"pcap", "--no-pci --vdev net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap", FILES, NULL},
    {"ring", "--no-pci --vdev net_ring0", MEMORY, NULL},
    {"tap", "--no-pci --vdev net_tap0,iface=far0", INTERFACE, "true"},
    /* far0 sends on one queue: with more, a hash that is seeded at boot would pick near0's. */
    {"af_xdp", "--no-pci --vdev net_af_xdp0,iface=near0,start_queue=0,untagged=1", INTERFACE,
     "ip link add near0 up numrxqueues 2 numtxqueues 2 type veth "
     "peer far0 numrxqueues 2 numtxqueues 1 && ip link set far0 up"},
    {"memif-server",
     "--no-pci --vdev net_memif0,role=server,socket=memif.sock,socket-abstract=no "
     "--vdev net_memif1,role=client,socket=memif.sock,socket-abstract=no",
     PORT, NULL},
    {"memif-client",
     "--no-pci --vdev net_memif0,role=client,socket=memif.sock,socket-abstract=no "
     "--vdev net_memif1,role=server,socket=memif.sock,socket-abstract=no",
     PORT, NULL},
};
const struct kind *kind;
static struct spw_port_config port_config;

int rig_choose(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (!strcmp(name, kinds[i].name))
            kind = &kinds[i];
    if (!kind) {
        fprintf(stderr, "no kind of port is named %s; rig.c lists them\n", name);
        return 2;
    }
    return kind->preparation ? enter_namespace(kind->preparation) : 0;
}

uint32_t frame_len(unsigned number)
{
    return number == 1 ? MAX_FRAME : 60 + number * 197 % (MAX_FRAME - 60);
}

uint64_t frames_len(unsigned count)
{
    uint64_t total = 0;

    while (count--)
        total += frame_len(count);
    return total;
}

uint32_t write_frame(uint8_t *to, unsigned number)
{
    static const uint8_t header[] = {2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5};
    uint64_t seed = number;

    memcpy(to, header, sizeof(header));
    for (uint32_t i = sizeof(header); i < frame_len(number); i++)
        to[i] = (uint8_t)next_random(&seed);
    return frame_len(number);
}

bool is_frame(const uint8_t *bytes, uint32_t len, unsigned number)
{
    uint8_t expected[MAX_FRAME];

    return write_frame(expected, number) == len && !memcmp(bytes, expected, len);
}

struct spw_packet *make_packet(struct spw_pool *pool, unsigned number)
{
    struct spw_packet *packet = spw_packet_alloc(pool);

    assert_non_null(packet);
    write_frame(spw_packet_append(packet, frame_len(number)), number);
    return packet;
}

/* A burst that the test has asked a worker for. */
static struct order {
    struct spw_rxq *from;
    struct spw_txq *to;
    struct spw_packet **packets;
    unsigned n;
    atomic_bool waiting;
    sem_t done;
} orders[2];

static unsigned obey(void *arg)
{
    struct order *order = arg;

    if (!atomic_exchange(&order->waiting, false))
        return 0;
    order->n = order->from ? spw_rx_burst(order->from, order->packets, order->n)
                           : spw_tx_burst(order->to, order->packets, order->n);
    sem_post(&order->done);
    return 1;
}

static unsigned ask(unsigned worker, struct spw_rxq *from, struct spw_txq *to,
                    struct spw_packet **packets, unsigned n)
{
    struct order *order = &orders[worker];

    assert_true(from || to);
    order->from = from;
    order->to = to;
    order->packets = packets;
    order->n = n;
    atomic_store(&order->waiting, true);
    spw_worker_wake(worker);
    sem_wait(&order->done);
    assert_true(order->n <= n);
    return order->n;
}

unsigned rx_burst(unsigned port, unsigned queue, struct spw_packet **packets, unsigned n)
{
    return ask(port, spw_port_rxq(port, queue), NULL, packets, n);
}

unsigned tx_burst(unsigned port, unsigned queue, struct spw_packet **packets, unsigned n)
{
    return ask(port, NULL, spw_port_txq(port, queue), packets, n);
}

void send_all(unsigned port, unsigned queue, struct spw_packet **packets, unsigned n)
{
    unsigned sent = 0;

    wait_until((sent += tx_burst(port, queue, packets + sent, n - sent)) == n);
}

bool has_link(unsigned port)
{
    struct spw_link link = {.size = sizeof(link)};

    assert_ok(spw_port_link(port, &link));
    return link.up;
}

void rig_open_alone(void)
{
    assert_ok(spw_port_open(NEAR, &port_config));
    assert_ok(spw_port_start(NEAR));
}

void rig_open(void)
{
    rig_open_alone();
    far_open(&port_config);
    wait_until(has_link(NEAR) && (kind->far_end != PORT || has_link(FAR)));
}

void rig_reopen_with(struct spw_pool *pool)
{
    rig_close();
    port_config.pool = pool;
    rig_open();
}

void rig_close(void)
{
    assert_ok(spw_port_close(NEAR));
    far_close();
}

void rig_start(struct spw_port_config config, unsigned to_come)
{
    char options[512];

    port_config = config;
    port_config.size = sizeof(config);
    port_config.promiscuous = true;
    far_prepare(to_come);
    snprintf(options, sizeof(options), "--idle sleep %s", kind->options);
    init_workers(2, options);
    for (unsigned worker = 0; worker < 2; worker++) {
        sem_init(&orders[worker].done, 0, 0);
        assert_ok(spw_poller_add(worker, obey, &orders[worker]));
    }
    assert_ok(spw_start());
    rig_open();
}

int rig_finish(void **state)
{
    (void)state;
    far_close();
    assert_ok(spw_cleanup());
    assert_false(logged("leaked"));
    return 0;
}
