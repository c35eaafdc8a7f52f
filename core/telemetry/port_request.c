/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the settings of "spinwire port". */
#include "request.h"

#include <ctype.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "net/rss.h"
#include "port/port.h"

static int choose(const char *key, const char *value, const char *const *names, int *choice)
{
    char list[96] = "";

    for (int i = 0; names[i]; i++) {
        if (!strcasecmp(value, names[i])) {
            *choice = i;
            return 0;
        }
        append_text(list, sizeof(list), "%s%s", !i ? "" : names[i + 1] ? ", " : " or ", names[i]);
    }
    return fail(EINVAL, "--%s cannot be '%.64s'; give %s", key, value, list);
}

static int take_speed(const char *value, int *mbps)
{
    const char *unit = value;
    uint64_t number = 0;

    if (strcmp(value, "auto") != 0 &&
        (!scan_number(&unit, 1000000, &number) || !number || (*unit && strcasecmp(unit, "G") != 0)))
        return fail(EINVAL, "--speed cannot be '%.64s'; give auto, or a speed as 25G or 25000",
                    value);
    *mbps = (int)(*unit ? number * 1000 : number);
    return 0;
}

static int take_link_setting(struct port_change *change, const char *key, const char *value)
{
    static const char *const off_on[] = {"off", "on", NULL}, *const down_up[] = {"down", "up",
                                                                                 NULL};

    if (!strcmp(key, "speed"))
        return take_speed(value, &change->speed_mbps);
    if (!strcmp(key, "autoneg"))
        return choose(key, value, off_on, &change->autoneg);
    if (!strcmp(key, "fec"))
        return choose(key, value, fec_names, &change->fec);
    if (!strcmp(key, "pause"))
        return choose(key, value, pause_names, &change->pause);
    if (!strcmp(key, "link"))
        return choose(key, value, down_up, &change->link);
    if (!strcmp(key, "promiscuous"))
        return choose(key, value, off_on, &change->promiscuous);
    return fail(EINVAL, "a port has no setting '%.64s'; see \"spinwire port --help\"", key);
}

/* The port checks the range, which depends on its device. */
static int take_count(const char *key, const char *value, uint32_t *count)
{
    uint64_t number;

    if (!parse_number(value, 1, INT32_MAX, &number))
        return fail(EINVAL, "--%s cannot be '%.64s'; give a whole number above 0", key, value);
    *count = (uint32_t)number;
    return 0;
}

static int take_mac(const char *value, uint8_t mac[SPW_MAC_LEN])
{
    if (!parse_mac(value, mac) || !memcmp(mac, (uint8_t[SPW_MAC_LEN]){0}, SPW_MAC_LEN))
        return fail(EINVAL, "--mac cannot be '%.64s'; give an address such as 02:00:00:00:00:01",
                    value);
    return 0;
}

/* In hex, with or without the colons that ethtool prints. */
static int take_rss_key(const char *value, struct spw_rss *rss)
{
    const char *at = value + (strncasecmp(value, "0x", 2) ? 0 : 2);
    size_t count = 0;

    memset(rss->key, 0, sizeof(rss->key));
    rss->symmetric = !strcasecmp(value, "symmetric");
    if (rss->symmetric || !strcasecmp(value, "default"))
        return 0;
    for (; count < SPW_RSS_KEY_LEN && isxdigit((uint8_t)at[0]) && isxdigit((uint8_t)at[1]);
         at += 2 + (at[2] == ':'))
        rss->key[count++] = (uint8_t)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16);
    if (count < SPW_RSS_KEY_LEN || *at ||
        !memcmp(rss->key, (uint8_t[SPW_RSS_KEY_LEN]){0}, SPW_RSS_KEY_LEN))
        return fail(EINVAL,
                    "--rss-key cannot be '%.20s%s'; give default, symmetric, or %d bytes in hex "
                    "that are not all zero",
                    value, strlen(value) > 20 ? "..." : "", SPW_RSS_KEY_LEN);
    return 0;
}

static int take_rss_fields(const char *value, struct spw_rss *rss)
{
    static const char *const names[] = {"src-ip", "dst-ip", "src-port", "dst-port",
                                        "ip",     "ports",  "default",  NULL};
    static const uint16_t bits[] = {SPW_RSS_SOURCE_ADDRESS,
                                    SPW_RSS_DESTINATION_ADDRESS,
                                    SPW_RSS_SOURCE_PORT,
                                    SPW_RSS_DESTINATION_PORT,
                                    RSS_ADDRESSES,
                                    RSS_PORTS,
                                    RSS_ADDRESSES | RSS_PORTS};
    char name[16];
    int choice = 0, err;

    rss->fields = 0;
    do {
        const size_t len = strcspn(value, ", ");

        snprintf(name, sizeof(name), "%.*s", (int)len, value);
        err = choose("rss-fields", name, names, &choice);
        rss->fields |= bits[choice];
        value += len + strspn(value + len, ", ");
    } while (!err && *value);
    return err;
}

/* Its size need be no power of two yet. */
static int take_rss_table(const char *value, struct spw_rss *rss)
{
    const char *at = value;
    uint64_t queue;

    rss->table_size = 0;
    if (!strcasecmp(value, "default"))
        return 0;
    for (; rss->table_size < SPW_RSS_TABLE_MAX && scan_number(&at, UINT16_MAX, &queue);
         at += strspn(at, ", "))
        rss->table[rss->table_size++] = (uint16_t)queue;
    if (*at || !rss->table_size)
        return fail(EINVAL,
                    "--rss-table cannot be '%.64s'; give default, or up to %d queues as in 0,1,1,2",
                    value, SPW_RSS_TABLE_MAX);
    return 0;
}

/* Returns 1 if the key is none of these. */
static int take_in_place(struct port_request *request, const char *key, const char *value)
{
    struct spw_port_change *change = &request->in_place;

    if (!strcmp(key, "mtu"))
        return take_count(key, value, &change->mtu);
    if (!strcmp(key, "mac"))
        return take_mac(value, change->mac);
    if (!strcmp(key, "queues"))
        return take_count(key, value, &change->rx_queues);
    if (!strcmp(key, "descriptors")) {
        const int err = take_count(key, value, &change->rx_descriptors);

        change->tx_descriptors = port_usual_tx_descriptors(change->rx_descriptors);
        return err;
    }
    if (!strcmp(key, "rss")) {
        int choice = 0;
        const int err = choose(key, value, (const char *const[]){"outer", "inner", NULL}, &choice);

        request->has_rss_inner = true;
        request->rss.inner = choice;
        return err;
    }
    if (!strcmp(key, "rss-key")) {
        request->has_rss_key = true;
        return take_rss_key(value, &request->rss);
    }
    if (!strcmp(key, "rss-fields")) {
        request->has_rss_fields = true;
        return take_rss_fields(value, &request->rss);
    }
    if (!strcmp(key, "rss-table")) {
        request->has_rss_table = true;
        return take_rss_table(value, &request->rss);
    }
    return 1;
}

int request_port_change(struct port_request *request, char *const *words)
{
    int err = 0;

    *request = (struct port_request){.of_link = {KEEP, KEEP, KEEP, KEEP, KEEP, KEEP},
                                     .in_place.size = sizeof(request->in_place)};
    for (; !err && *words; words += 2) {
        if (!words[1])
            return fail(EINVAL, "'%.64s' has no value; give it one", words[0]);
        err = take_in_place(request, words[0], words[1]);
        *(err > 0 ? &request->is_of_link : &request->is_in_place) = true;
        if (err > 0)
            err = take_link_setting(&request->of_link, words[0], words[1]);
    }
    return err;
}
