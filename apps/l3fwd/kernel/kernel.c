/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One socket brings Linux's news, and another asks for whole tables. News that comes during a
 * reading waits, and is then applied over it. The reading may be the newer of the two, so a removal
 * in that news counts only for the very route that it names.
 */
#include "kernel.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <linux/rtnetlink.h>

#include "../commands.h"
#include "../options.h"
#include "../ports.h"
#include "messages.h"
#include "rib.h"
#include "twins.h"

enum { TICK_MS = 100, NEWS_AT_ONCE = 4096, BUFFER_SIZE = 1 << 16 };

static struct mnl_socket *news, *questions;
static _Alignas(struct nlmsghdr) char buffer[BUFFER_SIZE];
static uint32_t reading;
static bool is_behind = true; /* everything must be read afresh */
static pthread_t thread;
static bool has_thread;
static _Atomic bool is_closing;
static _Atomic int64_t rereads, overruns;
static char failure[512];

static int fail_to(const char *what)
{
    snprintf(failure, sizeof(failure), "cannot %s by netlink: %s; allow AF_NETLINK, or free memory",
             what, strerror(errno));
    return -1;
}

static int commit(void)
{
    pthread_mutex_lock(&hops_lock);
    const char *reason = rib_commit();

    if (!reason)
        hops_collect();
    pthread_mutex_unlock(&hops_lock);
    if (reason)
        snprintf(failure, sizeof(failure), "%s", reason);
    return reason ? -1 : 0;
}

/* Returns 1 if more of an answer is to come, 0 at its end, or its negative errno. */
static int take_buffer(ssize_t size, uint32_t of_reading)
{
    int len = (int)size, status = 1;

    pthread_mutex_lock(&hops_lock);
    for (const struct nlmsghdr *message = (void *)buffer; mnl_nlmsg_ok(message, len);
         message = mnl_nlmsg_next(message, &len)) {
        if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
            memcpy(&status, mnl_nlmsg_get_payload(message), sizeof(status));
        else if (!take_message(message, of_reading))
            is_behind = true;
    }
    pthread_mutex_unlock(&hops_lock);
    return status;
}

static void *begin_question(uint16_t type, uint16_t flags, size_t header_size)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);

    message->nlmsg_type = type;
    message->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(message, header_size);
}

static int ask(void)
{
    int status = 1;

    if (mnl_socket_sendto(questions, buffer, ((struct nlmsghdr *)buffer)->nlmsg_len) < 0)
        return -errno;
    while (status > 0) {
        const ssize_t size = mnl_socket_recvfrom(questions, buffer, sizeof(buffer));

        if (size >= 0)
            status = take_buffer(size, reading);
        else if (errno != EINTR)
            status = -errno;
    }
    return status;
}

static bool has_news(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = mnl_socket_get_fd(news), .events = POLLIN}, 1, timeout_ms) >
           0;
}

/* A table that changes while it is read may hide an entry that did not, so it is read twice. */
static int read_table(uint16_t type, size_t header_size, void (*sweep)(uint32_t first_reading))
{
    const uint32_t first = reading + 1;

    do {
        reading++;
        begin_question(type, NLM_F_DUMP, header_size);
        if ((errno = -ask()))
            return fail_to("read Linux's tables");
    } while (reading == first && has_news(0));
    pthread_mutex_lock(&hops_lock);
    if (sweep)
        sweep(first);
    pthread_mutex_unlock(&hops_lock);
    return 0;
}

/*
 * Linux tells of a link or an address before it removes their routes, under a lock that readers do
 * not take. A request to change nothing waits for that lock.
 */
static void wait_for_linux(void)
{
    struct ifinfomsg *link = begin_question(RTM_SETLINK, NLM_F_ACK, sizeof(*link));

    link->ifi_index = (int)twins[__builtin_ctzll(routed_ports)].interface;
    ask();
}

static int read_afresh(void)
{
    while (recv(mnl_socket_get_fd(news), buffer, 1, MSG_DONTWAIT) >= 0 || errno == ENOBUFS) {
    }
    is_behind = false;
    wait_for_linux();
    for (unsigned port = 0; port < SPW_MAX_PORTS; port++)
        twin_settings[port].is_up = false; /* unless it is still there */
    if (read_table(RTM_GETLINK, sizeof(struct ifinfomsg), NULL))
        return -1;
    twins_follow();
    if (read_table(RTM_GETNEIGH, sizeof(struct ndmsg), sweep_neighbours) ||
        read_table(RTM_GETROUTE, sizeof(struct rtmsg), rib_sweep) || commit())
        return -1;
    news_may_be_old = has_news(0);
    rereads++;
    return 0;
}

static int take_news(void)
{
    for (unsigned i = 0; i < NEWS_AT_ONCE && !is_behind; i++) {
        const ssize_t size = mnl_socket_recvfrom(news, buffer, sizeof(buffer));

        if (size >= 0) {
            take_buffer(size, 0);
        } else if (errno == ENOBUFS || errno == ENOSPC) {
            overruns++;
            is_behind = true;
        } else if (errno == EAGAIN) {
            news_may_be_old = false;
            break;
        } else if (errno != EINTR) {
            return fail_to("hear of Linux's routes");
        }
    }
    return commit();
}

/* Linux does not see the packets that we forward, so it is told which neighbours they go to. */
static void use_neighbours(void)
{
    for (uint32_t hop = HOP_NEIGHBOUR; hop < hops_end; hop++) {
        struct hop_details *neighbour = &hop_details[hop];
        const struct hop_key *key = &neighbour->key;

        if (!neighbour->is_wanted)
            continue;
        /* The news may be that it is permanent now, which using it would undo. */
        if (has_news(0))
            return;
        neighbour->is_wanted = false;
        if (neighbour->state == RESOLVED)
            continue;
        struct ndmsg *use = begin_question(RTM_NEWNEIGH, NLM_F_ACK | NLM_F_CREATE, sizeof(*use));

        *use = (struct ndmsg){.ndm_family = key->version == 4 ? AF_INET : AF_INET6,
                              .ndm_ifindex = (int)twins[key->port].interface,
                              .ndm_flags = NTF_USE};
        mnl_attr_put((struct nlmsghdr *)buffer, NDA_DST, key->version == 4 ? 4 : 16, key->address);
        /* Linux now probes it, and will tell of the outcome. */
        if (!ask() && neighbour->state == STALE) {
            pthread_mutex_lock(&hops_lock);
            neighbour_set(hop, RESOLVED, NULL);
            pthread_mutex_unlock(&hops_lock);
        }
    }
}

static void *follow(void *unused)
{
    uint64_t next_tick = 0;

    while (!is_closing) {
        if (is_behind ? read_afresh() : has_news(TICK_MS) && take_news()) {
            spw_stop();
            break;
        }
        if (spw_cycles() >= next_tick && !is_behind && !spw_stopping()) {
            next_tick = spw_cycles() + spw_cycles_per_second() / 1000 * TICK_MS;
            use_neighbours();
            twins_follow();
            if (commit())
                spw_stop();
        }
    }
    return unused;
}

static int open_sockets(void)
{
    static const int groups[] = {RTNLGRP_LINK,         RTNLGRP_NEIGH,      RTNLGRP_IPV4_IFADDR,
                                 RTNLGRP_IPV4_ROUTE,   RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_NETCONF,
                                 RTNLGRP_IPV6_NETCONF, RTNLGRP_NEXTHOP};
    const int room = (int)options.netlink_buffer_kib * 512; /* Linux doubles it */

    if (!(news = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK)) ||
        !(questions = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC)) ||
        mnl_socket_bind(news, 0, MNL_SOCKET_AUTOPID))
        return fail_to("reach Linux");
    if (setsockopt(mnl_socket_get_fd(news), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)))
        setsockopt(mnl_socket_get_fd(news), SOL_SOCKET, SO_RCVBUF, &room, sizeof(room));
    for (size_t i = 0; i < sizeof(groups) / sizeof(*groups); i++) {
        int group = groups[i];

        /* A kernel before 5.3 has no next hops of their own. */
        if (mnl_socket_setsockopt(news, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)) &&
            group != RTNLGRP_NEXTHOP)
            return fail_to("hear of Linux's routes");
    }
    return 0;
}

int kernel_open(void)
{
    twins_set_up();
    if (open_sockets() || read_afresh())
        return app_fail("%s", failure);
    if (spw_metric_add("kernel_readings", SPW_METRIC_COUNTER, read_count, (void *)&rereads) ||
        spw_metric_add("netlink_overruns", SPW_METRIC_COUNTER, read_count, (void *)&overruns))
        return -1;
    const int code = pthread_create(&thread, NULL, follow, NULL);

    has_thread = !code;
    return code ? app_fail("cannot start a thread: %s; raise the limit on tasks", strerror(code))
                : 0;
}

void kernel_close(void)
{
    is_closing = true;
    if (has_thread)
        pthread_join(thread, NULL);
    if (*failure)
        app_fail("%s", failure);
    if (news)
        mnl_socket_close(news);
    if (questions)
        mnl_socket_close(questions);
    rib_free();
}
