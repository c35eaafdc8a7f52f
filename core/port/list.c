/* SPDX-License-Identifier: BSD-3-Clause */
/* Which ports there are: from -a, --vdev, a device plugin, what is on vfio-pci, and attaching. */
#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include <spinwire/attach.h>

#include "base/log.h"
#include "base/manual.h"
#include "base/text.h"
#include "host/allotment.h"
#include "host/lcores.h"
#include "host/pages.h"
#include "host/pci.h"
#include "mem/packet.h"
#include "offload.h"
#include "port.h"
#include "rules.h"
#include "sched/control.h"
#include "sched/worker.h"

enum { MAX_CARD_DRIVERS = 4, NAME_ROOM = 256 };

static struct {
    struct port *all[SPW_MAX_PORTS];
    atomic_uint count;
    const struct pci_driver *card_drivers[MAX_CARD_DRIVERS + 1];
    char why_none[ERROR_MAX - 128];
} ports;

/* For those who look a port up by its name, which a later device of that number overwrites. */
static pthread_mutex_t naming = PTHREAD_MUTEX_INITIALIZER;

unsigned spw_port_count(void)
{
    return ports.count;
}

struct port *port_get(unsigned id)
{
    if (likely(id < ports.count))
        return ports.all[id];
    if (ports.count)
        error_set("there is no port %u, only %u numbered from 0; add more with -a or --vdev", id,
                  spw_port_count());
    else
        error_set("there are no ports: %s. With no card, run under spinwire-sim or add a --vdev",
                  *ports.why_none ? ports.why_none : "none was given");
    return NULL;
}

bool spw_port_is_attached(unsigned id)
{
    return id < ports.count && !ports.all[id]->is_detached;
}

struct port *port_get_attached(unsigned id)
{
    struct port *port = port_get(id);

    if (!port || !port->is_detached)
        return port;
    error_set("port %u has been detached; attach a device first", id);
    return NULL;
}

struct port *port_get_open(unsigned id)
{
    struct port *port = port_get_attached(id);

    if (!port || port->state != PORT_CLOSED)
        return port;
    error_set("port %u is not open; call spw_port_open() first", id);
    return NULL;
}

static bool answers_to(const struct port *port, const char *name)
{
    char address[PCI_ADDRESS_LEN];

    return !strcmp(port->name, name) ||
           !strcmp(port->device, pci_parse_address(name, address) ? address : name);
}

int spw_port_find(const char *name)
{
    uint64_t id;

    if (parse_number(name, 0, INT32_MAX, &id))
        return port_get_attached((unsigned)id) ? (int)id : -ENODEV;
    pthread_mutex_lock(&naming);
    const unsigned count = ports.count;
    unsigned i = 0;

    while (i < count && (ports.all[i]->is_detached || !answers_to(ports.all[i], name)))
        i++;
    pthread_mutex_unlock(&naming);
    if (i < count)
        return (int)i;
    return fail(ENODEV, "there is no port '%s'; give a port's number, device or name=", name);
}

static void let_go_of_device(struct port *port)
{
    if (port->settings && port->driver->unprobe)
        port->driver->unprobe(port);
    queues_destroy(port);
    devargs_free(&port->args);
    free(port->settings);
    port->settings = NULL;
}

static void free_port(struct port *port)
{
    let_go_of_device(port);
    free(port->name_room);
    free((void *)port->drops);
    free(port);
}

static int identify_card(struct port *port)
{
    struct pci_device card;

    if (!pci_parse_address(port->args.device, port->device))
        return fail(EINVAL,
                    "-a '%s' is not a PCI address; write it as lspci -D does, as in 0000:3b:00.0",
                    port->args.device);
    int err = pci_describe(port->device, ports.card_drivers, &card);
    if (err || (err = pci_check_card(port->device, ports.card_drivers, &card)))
        return err;
    for (const struct driver *const *driver = drivers; *driver; driver++)
        if ((*driver)->pci == card.driver)
            port->driver = *driver;
    if (card.numa_node >= 0)
        port->numa_node = card.numa_node;
    return pci_check_vfio(port->device);
}

static int identify_vdev(struct port *port)
{
    const char *device = port->args.device;
    bool has_prefix = !strncmp(device, "net_", 4) || !strncmp(device, "eth_", 4);
    const char *option = port->asker == ASKER_COMMAND_LINE ? "--vdev " : "";
    char known[128] = "";

    if (strlen(device) >= sizeof(port->device))
        return fail(EINVAL, "%s'%.20s...' has too long a name; keep it under %zu characters",
                    option, device, sizeof(port->device));
    if (!is_printable(device))
        return fail(EINVAL, "%s'%s' has a control character; leave that out", option, device);
    memcpy(port->device, device, strlen(device));
    for (const struct driver *const *at = drivers; *at; at++) {
        const struct driver *driver = *at;

        if (driver->pci)
            continue;
        append_text(known, sizeof(known), "%snet_%s0", *known ? ", " : "", driver->name);
        if (!has_prefix || strncmp(device + 4, driver->name, strlen(driver->name)) != 0)
            continue;
        if (driver->missing)
            return fail(ENOTSUP, "net_%s was left out of this build; install %s and build again",
                        driver->name, driver->missing);
        port->driver = driver;
        return 0;
    }
    return fail(EINVAL, "%s'%s' names no driver; use %sone such as: %s", option, device,
                *option ? "" : "a PCI address, or ", known);
}

static int identify_either(struct port *port)
{
    char address[PCI_ADDRESS_LEN];

    return pci_parse_address(port->args.device, address) ? identify_card(port)
                                                         : identify_vdev(port);
}

/* Apps print a port's name as it is. Any character beyond ASCII counts as a letter. */
static int check_name(const struct port *port)
{
    const unsigned char first = (unsigned char)*port->name;

    if (!is_printable(port->name))
        return fail(EINVAL, "%s: name='%s' has a control character; leave that out", port->device,
                    port->name);
    if (port->asker != ASKER_COMMAND_LINE && strlen(port->name) >= NAME_ROOM)
        return fail(EINVAL, "%s: name= is too long; keep it under %d characters", port->device,
                    NAME_ROOM);
    if (isascii(first) && !isalpha(first))
        return fail(EINVAL, "%s: name='%s' %s; start it with a letter", port->device, port->name,
                    isdigit(first) ? "could pass for a number" : "is not a name");
    return 0;
}

static int check_unique(const struct port *port)
{
    for (unsigned i = 0; i < ports.count; i++) {
        const struct port *other = ports.all[i];

        if (other->is_detached)
            continue;
        if (!strcmp(other->device, port->device))
            return port->asker == ASKER_COMMAND_LINE
                       ? fail(EINVAL, "%s is given twice; give it once", port->device)
                       : fail(EEXIST, "%s is port %u already; detach it first", port->device, i);
        if (answers_to(other, port->name) || answers_to(port, other->name))
            return fail(EINVAL, "two ports are named %s; give each its own name",
                        answers_to(other, port->name) ? port->name : other->name);
    }
    return 0;
}

/* The keys that every kind of port has, then the driver's. */
static int read_keys(struct port *port)
{
    const char *name = devargs_text(&port->args, "name");
    uint32_t lcore = UINT32_MAX;
    char unused[256];

    const char *chosen = name ? name : port->device;
    if (!(port->name = port->name_room = calloc(1, MAX(strlen(chosen) + 1, NAME_ROOM))))
        return fail_no_memory();
    memcpy(port->name_room, chosen, strlen(chosen) + 1);
    int err = name ? check_name(port) : 0;
    if (!err)
        err = check_unique(port);
    if (!err)
        err = devargs_number(&port->args, "owner", 0, MAX_LCORES - 1, &lcore);
    if (!err && lcore != UINT32_MAX)
        port->owner = worker_of_lcore(lcore);
    if (!err && lcore != UINT32_MAX && !worker_of_lcore(lcore))
        err = fail(EINVAL, "%s: owner=%u is not an lcore; choose one from -l", port->device, lcore);
    if (!err)
        err = port->driver->probe(port);
    if (err || !devargs_unused(&port->args, unused, sizeof(unused)))
        return err;
    if (!port->driver->ignores_unknown_keys)
        return fail(EINVAL, "%s has no key %s; docs/reference/ports.md lists its keys",
                    port->device, unused);
    log_warning("%s: ignoring %s, which Spinwire does not have", port->device, unused);
    return 0;
}

/* A port that is on no list yet, and has no number. */
static int make_port(const char *text, int (*identify)(struct port *port), enum asker asker,
                     struct port **result)
{
    struct port *port = calloc(1, sizeof(*port));

    if (!port)
        return fail_no_memory();
    port->asker = asker;
    port->numa_node = workers_node();
    port->drops = alloc_lines((spw_worker_count() + 1) * sizeof(*port->drops));
    int err = port->drops ? devargs_parse(&port->args, text) : fail_no_memory();
    if (!err)
        err = identify(port);
    if (!err && is_manual() && !port->driver->needs_no_thread)
        err = fail(ENOTSUP, "%s needs a thread; leave out --no-threads, or use a net_ring port",
                   port->device);
    if (!err)
        err = read_keys(port);
    if (err)
        free_port(port);
    else
        *result = port;
    return err;
}

static int add_port(const char *text, int (*identify)(struct port *port))
{
    if (ports.count == SPW_MAX_PORTS)
        return fail(E2BIG, "there are more than %d ports; choose some with -a", SPW_MAX_PORTS);
    const int err = make_port(text, identify, ASKER_COMMAND_LINE, &ports.all[ports.count]);

    ports.count += !err;
    return err;
}

static void give_number(struct port *port, unsigned id)
{
    port->id = id;
    if (!port->owner && spw_worker_count())
        port->owner = worker_get(id % spw_worker_count());
}

/*
 * A number is kept for its last device while something is left that was meant for that alone: rules
 * from the command line, a capture that has yet to end, or a device that could not be closed.
 */
static unsigned choose_number(const char *device)
{
    unsigned lowest = ports.count;

    for (unsigned id = ports.count; id--;) {
        const struct port *port = ports.all[id];

        if (port->is_detached && !strcmp(port->device, device))
            return id;
        if (port->is_detached && !flows_are_missing(port) && !port->capture_count &&
            !port->abandoned)
            lowest = id;
    }
    return lowest;
}

/* The app may still be reading the old text, so the same text is not written again. */
static void rewrite(char *room, const char *text)
{
    if (strcmp(room, text) != 0)
        memcpy(room, text, strlen(text) + 1);
}

/* Gives a detached port the device of one that is on no list. */
static void move_in(struct port *port, struct port *fresh)
{
    lock_take(&port->lock);
    pthread_mutex_lock(&port->view);
    pthread_mutex_lock(&naming);
    rewrite(port->device, fresh->device);
    rewrite(port->name_room, fresh->name);
    port->earlier.of_other_drivers |= port->driver != fresh->driver;
    port->driver = fresh->driver;
    port->args = fresh->args;
    port->settings = fresh->settings;
    port->numa_node = fresh->numa_node;
    port->owner = fresh->owner;
    port->asker = fresh->asker;
    port->is_detached = port->went_untold = false;
    pthread_mutex_unlock(&naming);
    pthread_mutex_unlock(&port->view);
    lock_release(&port->lock);
    fresh->args = (struct devargs){0};
    fresh->settings = NULL;
    free_port(fresh);
}

int ports_add(const char *devargs, enum asker asker, struct port **result)
{
    struct port *fresh;
    const int err = make_port(devargs, identify_either, asker, &fresh);

    if (err)
        return err;
    lock_take(&setup_lock);
    struct lock *const held HELD_TO_END = &setup_lock;
    const unsigned id = choose_number(fresh->device);

    if (id == SPW_MAX_PORTS) {
        free_port(fresh);
        return fail(ENOSPC, "all %d port numbers are taken; detach a port first", SPW_MAX_PORTS);
    }
    give_number(fresh, id);
    if (id < ports.count) {
        move_in(ports.all[id], fresh);
    } else {
        ports.all[id] = fresh;
        ports.count = id + 1;
    }
    *result = ports.all[id];
    return 0;
}

/* What the next device must not inherit. An opening sets the rest afresh. */
static void forget_device(struct port *port)
{
    port->on_link = NULL;
    port->on_link_arg = NULL;
    port->on_change = NULL;
    port->recall.is_wanted = false;
    port->tx_offloads = port->max_tso_len = port->rss_table_max = 0;
    port->link_is_fixed = port->counts_failed = false;
    port->speed_mbps = 0;
    port->invalid_logged = 0;
    for (size_t cause = 0; cause < INVALID_CAUSES; cause++)
        port->first_invalid[cause] = 0;
    if (port->abandoned)
        return;
    *port->failure = '\0';
    port->failed = false;
    port->syndrome = 0;
}

bool ports_remove(struct port *port)
{
    lock_take(&setup_lock);
    lock_take(&port->lock);
    const bool is_closed = port->state == PORT_CLOSED;

    if (is_closed) {
        pthread_mutex_lock(&port->view);
        port->is_detached = true;
        forget_device(port);
        pthread_mutex_unlock(&port->view);
    }
    lock_release(&port->lock);
    lock_release(&setup_lock);
    if (is_closed) {
        port_end_tending(port);
        let_go_of_device(port);
    }
    return is_closed;
}

static int is_blocked(const struct device_list *blocked, const char *address)
{
    char other[PCI_ADDRESS_LEN];
    bool found = false;

    for (unsigned i = 0; i < blocked->count; i++) {
        if (!pci_parse_address(blocked->items[i], other))
            return fail(EINVAL, "-b '%s' is not a PCI address; write it as in 0000:3b:00.0",
                        blocked->items[i]);
        found |= !strcmp(address, other);
    }
    return found;
}

/* Takes every usable card. The first that is not usable may be why there turn out to be none. */
static void find_cards_on(const char *kernel_driver, uint16_t vendor,
                          const struct device_list *blocked)
{
    char addresses[4 * SPW_MAX_PORTS][PCI_ADDRESS_LEN];
    size_t count = pci_list_bound(kernel_driver, addresses, ARRAY_SIZE(addresses));

    for (size_t i = 0; i < count; i++) {
        struct pci_device card;

        if (is_blocked(blocked, addresses[i]) ||
            pci_describe(addresses[i], ports.card_drivers, &card) || card.vendor != vendor ||
            !add_port(addresses[i], identify_card))
            continue;
        log_info("leaving out a card: %s", spw_error());
        if (!*ports.why_none)
            snprintf(ports.why_none, sizeof(ports.why_none), "%s", spw_error());
    }
}

/* The pod asked for each of these, so one that is not usable is an error. */
static int take_allotted(const struct allotment *allotment, const struct device_list *blocked)
{
    int err = 0;

    for (unsigned i = 0; !err && i < allotment->count; i++) {
        const struct allotted *card = &allotment->cards[i];
        char text[sizeof(*card) + sizeof(",name=")];

        snprintf(text, sizeof(text), "%s,name=%s", card->address, card->name);
        if (!is_blocked(blocked, card->address))
            err = add_port(text, identify_card);
    }
    snprintf(ports.why_none, sizeof(ports.why_none),
             "the PCIDEVICE_ variables give no %s; ask for one in the pod's resources",
             ports.card_drivers[0]->family);
    return err;
}

static int find_cards(const struct device_list *blocked)
{
    struct allotment allotment;
    int err = allotment_read(&allotment, ports.card_drivers);

    if (err)
        return err;
    if (allotment.present)
        return take_allotted(&allotment, blocked);
    for (const struct pci_driver *const *driver = ports.card_drivers; *driver; driver++) {
        find_cards_on("vfio-pci", (*driver)->vendor, blocked);
        find_cards_on((*driver)->kernel_driver, (*driver)->vendor, blocked);
    }
    if (!*ports.why_none && ports.card_drivers[0])
        snprintf(ports.why_none, sizeof(ports.why_none),
                 "no %s is bound to vfio-pci; find one with \"spinwire devices\", then run "
                 "\"sudo spinwire bind PCI\"",
                 ports.card_drivers[0]->family);
    return 0;
}

static int by_address(const void *a, const void *b)
{
    return strcmp((*(struct port *const *)a)->device, (*(struct port *const *)b)->device);
}

static void list_card_drivers(void)
{
    size_t count = 0;

    for (const struct driver *const *driver = drivers; *driver && count < MAX_CARD_DRIVERS;
         driver++) {
        if (!(*driver)->pci)
            continue;
        ports.card_drivers[count++] = (*driver)->pci;
        pages_avoid_boundary((*driver)->pci->dma_boundary);
    }
}

int ports_create(const struct port_options *options)
{
    int err = is_blocked(&options->blocked, ""); /* Only checks the addresses. */

    list_card_drivers();
    if (!err)
        err = drops_create();
    if (!err && options->finds_cards)
        err = find_cards(&options->blocked);
    for (unsigned i = 0; !err && i < options->allowed.count; i++)
        err = add_port(options->allowed.items[i], identify_card);
    qsort(ports.all, ports.count, sizeof(ports.all[0]), by_address);
    for (unsigned i = 0; !err && i < options->vdevs.count; i++)
        err = add_port(options->vdevs.items[i], identify_vdev);
    for (unsigned id = 0; id < ports.count; id++)
        give_number(ports.all[id], id);
    const int duties_err = duties_create(); /* even after a failure, for the cleaning up */

    return err ? err : duties_err;
}

void ports_destroy(void)
{
    for (unsigned id = 0; id < ports.count; id++)
        free_port(ports.all[id]);
    memset(&ports, 0, sizeof(ports));
    duties_destroy();
    drops_destroy();
}

void port_read_info(const struct port *port, struct spw_port_info *info)
{
    const struct worker *owner = port->owner;
    struct spw_port_info ours = {
        .name = port->name,
        .device = port->device,
        .driver = port->driver->name,
        .numa_node = port->numa_node,
        .open = port->state != PORT_CLOSED,
        .owner = owner ? (int32_t)owner->index : -1,
    };
    if (ours.open) {
        memcpy(ours.mac, port->mac, SPW_MAC_LEN);
        ours.mtu = port->config.mtu;
        ours.rx_queues = port->config.rx_queues;
        ours.tx_queues = port->config.tx_queues;
        ours.tx_offloads = PACKET_OFFLOADS;
        ours.max_tso_len = port->max_tso_len ? port->max_tso_len : SOFTWARE_MAX_TSO_LEN;
        ours.in_device = features_in_device(port);
        ours.in_software = features_in_software(port);
        ours.pool = port->first_pool ? port->first_pool : port->config.pool;
        ours.rx_path = port->rx_path;
        ours.tx_path = port->tx_path;
    }
    *info = ours;
}

int spw_port_info(unsigned id, struct spw_port_info *info)
{
    MAY_BLOCK_OR_RETURN();
    struct port *port = port_get(id);
    struct spw_port_info ours;

    if (!port)
        return -ENODEV;
    pthread_mutex_lock(&port->view);
    port_read_info(port, &ours);
    pthread_mutex_unlock(&port->view);
    return sized_out(info, &ours, sizeof(ours), "spw_port_info");
}

uint64_t spw_port_time(unsigned id, uint64_t timestamp)
{
    const struct port *port = port_get(id);

    return port && timestamp ? port_clock_convert(&port->clock, timestamp) : 0;
}
