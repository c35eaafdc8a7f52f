/* SPDX-License-Identifier: BSD-3-Clause */
/* A port's RSS settings. */
#include "net/rss.h"
#include "port.h"

static int complete_hash(const struct port *port, struct spw_rss *rss)
{
    const unsigned sources = SPW_RSS_SOURCE_ADDRESS | SPW_RSS_SOURCE_PORT;

    memmove(rss->key, rss_key(rss), sizeof(rss->key));
    rss->fields = rss_fields(rss);
    if (rss->fields & ~(RSS_ADDRESSES | RSS_PORTS))
        return fail(EINVAL, "port %u: RSS fields %#x has unknown bits; use those of SPW_RSS_",
                    port->id, rss->fields);
    if (memcmp(rss->reserved, (uint8_t[sizeof(rss->reserved)]){0}, sizeof(rss->reserved)) != 0)
        return fail(EINVAL, "port %u: spw_rss's reserved field is set; leave it 0", port->id);
    if (rss->symmetric && memcmp(rss->key, rss->key + 2, sizeof(rss->key) - 2) != 0)
        return fail(EINVAL,
                    "port %u: that RSS key is not symmetric; leave it zero, or repeat two bytes",
                    port->id);
    if (rss->symmetric && (rss->fields & sources) != (rss->fields >> 1 & sources))
        return fail(EINVAL,
                    "port %u: those RSS fields are not symmetric; take both addresses, both "
                    "ports, or all four",
                    port->id);
    return 0;
}

static int complete_table(const struct port *port, uint32_t queues, struct spw_rss *rss)
{
    const uint32_t limit = port->rss_table_max;

    if (queues > limit)
        return fail(EINVAL, "port %u cannot spread flows over %u queues; ask for at most %u",
                    port->id, queues, limit);
    if (rss->table_size > limit || rss->table_size & (rss->table_size - 1))
        return fail(EINVAL, "port %u cannot have an RSS table of %u; give a power of two up to %u",
                    port->id, rss->table_size, limit);
    for (uint32_t i = 0; i < rss->table_size; i++)
        if (rss->table[i] >= queues)
            return fail(EINVAL, "port %u: RSS table entry %u is queue %u; give one below %u",
                        port->id, i, rss->table[i], queues);
    if (!rss->table_size)
        for (; rss->table_size < limit; rss->table_size++)
            rss->table[rss->table_size] = (uint16_t)(rss->table_size % queues);
    return 0;
}

static int complete(const struct port *port, const struct spw_rss *given, uint32_t queues,
                    struct spw_rss *rss)
{
    int err = sized_in(rss, sizeof(*rss), given, "spw_rss");

    if (!err)
        err = complete_hash(port, rss);
    return err ? err : complete_table(port, queues, rss);
}

static int configure(struct port *port, const struct spw_rss *given)
{
    struct spw_rss rss;
    const int err = complete(port, given, port_lasting_rxqs(port), &rss);

    if (!err)
        port->rss = rss;
    return err;
}

static int check_driver(const struct port *port)
{
    if (!port->driver->set_rss)
        return fail(ENOTSUP, "port %u has no queues, and so no RSS; open it with spw_port_open()",
                    port->id);
    return 0;
}

bool port_has_default_rss_table(const struct port *port)
{
    for (uint32_t i = 0; i < port->rss_table_max; i++)
        if (port->rss.table[i % port->rss.table_size] != i % port->config.rx_queues)
            return false;
    return true;
}

int port_next_rss(const struct port *port, const struct spw_rss *given, uint32_t queues,
                  struct spw_rss *rss)
{
    if (!port->driver->set_rss)
        return given ? check_driver(port) : 0;
    if (given)
        return complete(port, given, queues, rss);
    *rss = port->rss;
    if (queues != port->config.rx_queues && port_has_default_rss_table(port))
        rss->table_size = 0;
    return complete_table(port, queues, rss);
}

bool port_has_rss(const struct port *port, const struct spw_rss *rss)
{
    const struct spw_rss *now = &port->rss;

    return !memcmp(now->key, rss->key, sizeof(rss->key)) && now->symmetric == rss->symmetric &&
           now->fields == rss->fields && now->inner == rss->inner &&
           now->table_size == rss->table_size &&
           !memcmp(now->table, rss->table, rss->table_size * sizeof(*rss->table));
}

int port_default_rss(struct port *port)
{
    return configure(port, NULL);
}

static int find_port(unsigned id, struct port **port)
{
    *port = port_get_open(id);
    return *port ? check_driver(*port) : -ENODEV;
}

int spw_port_set_rss(unsigned id, const struct spw_rss *rss)
{
    PORT_LOCK_OR_RETURN(id);
    struct port *port;
    int err = find_port(id, &port);

    if (err)
        return err;
    const struct spw_rss before = port->rss;
    if ((err = configure(port, rss)))
        return err;
    port->asked_metadata |= SPW_RX_HASH;
    if ((err = port->driver->set_rss(port))) {
        port->rss = before;
        KEEPING_ERROR(port->driver->set_rss(port));
    }
    return err;
}

int spw_port_get_rss(unsigned id, struct spw_rss *rss)
{
    PORT_LOCK_OR_RETURN(id);
    struct port *port;
    int err = find_port(id, &port);

    return err ? err : sized_out(rss, &port->rss, sizeof(port->rss), "spw_rss");
}
