/* SPDX-License-Identifier: BSD-3-Clause */
/* What testpmd cannot ask: it flushes its rules at a stop, and never resets a count. */
#include <assert.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <string.h>

enum { LENGTH = 100, MARK = 7 };

static const struct rte_flow_attr ingress = {.ingress = 1};
static const struct rte_flow_item anything[] = {{.type = RTE_FLOW_ITEM_TYPE_END}};
static const struct rte_flow_action_mark mark = {MARK};
static const struct rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_COUNT, NULL},
                                                 {RTE_FLOW_ACTION_TYPE_VOID, NULL},
                                                 {RTE_FLOW_ACTION_TYPE_MARK, &mark},
                                                 {RTE_FLOW_ACTION_TYPE_END, NULL}};

/* The card is cabled to itself. */
static bool comes_back_marked(struct rte_mempool *pool)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
    char *frame = rte_pktmbuf_append(mbuf, LENGTH);

    memset(frame, 0x22, LENGTH);
    memset(frame, 0xff, RTE_ETHER_ADDR_LEN);
    assert(rte_eth_tx_burst(0, 0, &mbuf, 1) == 1);
    while (!rte_eth_rx_burst(0, 0, &mbuf, 1))
        rte_delay_us_sleep(100);
    const bool is_marked = mbuf->ol_flags & RTE_MBUF_F_RX_FDIR_ID && mbuf->hash.fdir.hi == MARK;

    rte_pktmbuf_free(mbuf);
    return is_marked;
}

static uint64_t hits(struct rte_flow *flow, bool reset)
{
    struct rte_flow_query_count count = {.reset = reset};

    assert(!rte_flow_query(0, flow, actions, &count, NULL));
    assert(count.hits_set && count.bytes_set && count.bytes == count.hits * LENGTH);
    return count.hits;
}

static struct rte_flow_error last;

static int encap_fails(struct rte_flow_item *definition)
{
    const struct rte_flow_action_vxlan_encap conf = {definition};
    const struct rte_flow_action encap[] = {{RTE_FLOW_ACTION_TYPE_VXLAN_ENCAP, &conf}, actions[3]};

    return -rte_flow_validate(0, &(struct rte_flow_attr){.egress = 1}, anything, encap, &last);
}

int main(int argc, char **argv)
{
    const struct rte_flow_action no_conf[] = {{RTE_FLOW_ACTION_TYPE_QUEUE, NULL}, actions[3]};
    struct rte_flow_error error;

    assert(rte_eal_init(argc, argv) > 0);
    struct rte_mempool *pool =
        rte_pktmbuf_pool_create("pool", 4095, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);

    assert(!rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){0}));
    assert(!rte_eth_rx_queue_setup(0, 0, 256, 0, NULL, pool));
    assert(!rte_eth_tx_queue_setup(0, 0, 256, 0, NULL));
    assert(rte_flow_validate(0, &ingress, anything, no_conf, &error) == -EINVAL);
    assert(rte_errno == EINVAL && error.type == RTE_FLOW_ERROR_TYPE_ACTION_CONF);
    assert(error.cause == no_conf);
    assert(encap_fails(NULL) == EINVAL);
    assert(
        encap_fails((struct rte_flow_item[]){{.type = RTE_FLOW_ITEM_TYPE_VXLAN,
                                              .spec = &(struct rte_flow_item_vxlan){.flags = 0x88}},
                                             anything[0]}) == ENOTSUP &&
        strstr(last.message, "other flags"));
    assert(rte_flow_destroy(0, NULL, NULL) == -EINVAL);
    struct rte_flow *flow = rte_flow_create(0, &ingress, anything, actions, NULL);

    for (uint64_t starts = 1; starts <= 2; starts++) {
        assert(!rte_eth_dev_start(0) && comes_back_marked(pool) && hits(flow, false) == starts);
        assert(!rte_eth_dev_stop(0) && hits(flow, false) == starts);
    }
    assert(!rte_eth_dev_start(0) && comes_back_marked(pool) && hits(flow, true) == 3);
    assert(comes_back_marked(pool) && hits(flow, false) == 1);
    assert(rte_flow_query(0, flow, &actions[2], &error, NULL) == -ENOTSUP);
    assert(!rte_eth_dev_stop(0) && !rte_flow_destroy(0, flow, NULL));
    assert(!rte_eth_dev_start(0) && !comes_back_marked(pool));
    assert(rte_flow_create(0, &ingress, anything, actions, NULL) && comes_back_marked(pool));
    assert(!rte_eth_dev_stop(0) && !rte_eth_dev_close(0));
    return rte_eal_cleanup();
}
