/* SPDX-License-Identifier: BSD-3-Clause */
#include "rig.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <pcap/pcap.h>

static int packet_socket = -1;
static pcap_t *sent_file;

void far_prepare(unsigned to_come)
{
    if (kind->far_end != FILES || to_come == FRAMES_GIVEN)
        return;
    pcap_t *format = pcap_open_dead(DLT_EN10MB, MAX_FRAME);
    pcap_dumper_t *file = pcap_dump_open(format, "in.pcap");

    assert_non_null(file);
    for (unsigned i = 0; i < to_come; i++) {
        uint8_t frame[MAX_FRAME];
        uint32_t len = write_frame(frame, i);

        pcap_dump((u_char *)file, &(struct pcap_pkthdr){.caplen = len, .len = len}, frame);
    }
    pcap_dump_close(file);
    pcap_close(format);
}

/* One socket serves throughout, as closing one takes the kernel long. */
static void bind_socket(void)
{
    const struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                        .sll_protocol = htons(ETH_P_ALL),
                                        .sll_ifindex = (int)if_nametoindex("far0")};
    const int room = 8 << 20, on = 1;
    int stale;

    if (packet_socket < 0)
        packet_socket = socket(AF_PACKET, SOCK_RAW, 0);
    assert_ok(setsockopt(packet_socket, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)));
    assert_ok(setsockopt(packet_socket, SOL_PACKET, PACKET_AUXDATA, &on, sizeof(on)));
    assert_ok(bind(packet_socket, (const struct sockaddr *)&address, sizeof(address)));
    while (recv(packet_socket, &stale, 1, MSG_DONTWAIT) >= 0 || errno == ENETDOWN) {
    }
}

void far_open(const struct spw_port_config *near)
{
    const struct spw_port_config config = {.size = sizeof(config),
                                           .promiscuous = true,
                                           .mtu = near->mtu,
                                           .rx_queues = near->tx_queues,
                                           .tx_queues = near->rx_queues};
    char why[PCAP_ERRBUF_SIZE];

    if (kind->far_end == FILES && !(sent_file = pcap_open_offline("out.pcap", why)))
        fail_msg("%s", why);
    if (kind->far_end == INTERFACE)
        bind_socket();
    if (kind->far_end == PORT && !port_info(FAR).open) {
        assert_ok(spw_port_open(FAR, &config));
        assert_ok(spw_port_start(FAR));
    }
}

void far_close(void)
{
    if (sent_file)
        pcap_close(sent_file);
    sent_file = NULL;
    if (kind->far_end == FILES)
        unlink("out.pcap"); /* A port that is opened again would add to it. */
}

static unsigned offer_by_port(unsigned first, unsigned count)
{
    struct spw_pool *pool = port_info(FAR).pool;
    struct spw_packet *packets[MAX_BURST];

    assert_true(count <= MAX_BURST);
    for (unsigned i = 0; i < count; i++)
        packets[i] = make_packet(pool, first + i);
    unsigned taken = tx_burst(FAR, 0, packets, count);
    spw_packet_free_bulk(packets + taken, count - taken);
    return taken;
}

static struct spw_packet *make_chain(const uint8_t *frame, uint32_t len)
{
    struct spw_packet *first = NULL;

    for (uint32_t done = 0, part; done < len; done += part) {
        struct spw_packet *segment = spw_packet_alloc(port_info(FAR).pool);
        const uint32_t room = spw_packet_tailroom(segment);

        part = len - done < room ? len - done : room;
        memcpy(spw_packet_append(segment, part), frame + done, part);
        if (first)
            assert_ok(spw_packet_chain(first, segment));
        else
            first = segment;
    }
    return first;
}

void far_put(const uint8_t *frame, uint32_t len)
{
    if (kind->far_end == MEMORY)
        assert_ok(spw_test_put(NEAR, frame, len));
    if (kind->far_end == INTERFACE && send(packet_socket, frame, len, 0) < 0 && errno != ENOBUFS)
        fail_msg("cannot send on far0: %s", strerror(errno));
    if (kind->far_end == PORT)
        send_all(FAR, 0, &(struct spw_packet *){make_chain(frame, len)}, 1);
}

unsigned far_offer(unsigned first, unsigned count)
{
    uint8_t frame[MAX_FRAME];

    if (kind->far_end == PORT)
        return offer_by_port(first, count);
    for (unsigned i = 0; i < count; i++)
        far_put(frame, write_frame(frame, first + i));
    return count;
}

/* Linux takes a frame's outer tag off, and tells of it apart. */
static uint32_t take_from_interface(uint8_t *frame, uint32_t room)
{
    _Alignas(struct cmsghdr) uint8_t notes[CMSG_SPACE(sizeof(struct tpacket_auxdata))];
    struct msghdr message = {.msg_iov = &(struct iovec){frame, room - 4},
                             .msg_iovlen = 1,
                             .msg_control = notes,
                             .msg_controllen = sizeof(notes)};
    const ssize_t len = recvmsg(packet_socket, &message, MSG_DONTWAIT);
    struct tpacket_auxdata note;

    if (len < 0)
        return 0;
    memcpy(&note, CMSG_DATA((struct cmsghdr *)notes), sizeof(note));
    if (!(note.tp_status & TP_STATUS_VLAN_VALID))
        return (uint32_t)len;
    memmove(frame + 16, frame + 12, (size_t)len - 12);
    memcpy(frame + 12, (uint16_t[]){htons(note.tp_vlan_tpid), htons(note.tp_vlan_tci)}, 4);
    return (uint32_t)len + 4;
}

uint32_t far_take(uint8_t *frame, uint32_t room)
{
    struct pcap_pkthdr *header;
    struct spw_packet *packet;
    const uint8_t *record;

    if (kind->far_end == INTERFACE)
        return take_from_interface(frame, room);
    if (kind->far_end == MEMORY)
        return (uint32_t)spw_test_take(NEAR, frame, room);
    if (kind->far_end == FILES) {
        assert_int_equal(pcap_next_ex(sent_file, &header, &record), 1);
        assert_true(header->caplen <= room);
        memcpy(frame, record, header->caplen);
        return header->caplen;
    }
    for (unsigned queue = 0; queue < port_info(FAR).rx_queues; queue++) {
        if (rx_burst(FAR, queue, &packet, 1)) {
            uint32_t len = spw_packet_read(packet, 0, frame, room);

            spw_packet_free(packet);
            return len;
        }
    }
    return 0;
}

void far_expect(unsigned first, unsigned count)
{
    for (unsigned i = first; kind->far_end != NOTHING && i < first + count; i++) {
        uint8_t frame[2 * MAX_FRAME];
        uint32_t len;

        wait_until(len = far_take(frame, sizeof(frame)));
        if (!is_frame(frame, len, i))
            fail_msg("the far end got %u bytes that are not frame %u", len, i);
    }
}
