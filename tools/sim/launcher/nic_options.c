/* SPDX-License-Identifier: BSD-3-Clause */
/* The value of --nic. */
#include "launcher/launcher.h"

#include <net/if.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define NO_MAC UINT64_MAX
#define HEX "[[:xdigit:]]"

static bool has_form(const char *text, const char *pattern)
{
    regex_t compiled;

    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB))
        return false;
    bool matches = !regexec(&compiled, text, 0, NULL, 0);

    regfree(&compiled);
    return matches;
}

/* The numbers between the colons and dots, a byte for each but the first. */
static uint64_t join_hex(const char *text)
{
    uint64_t value = 0;

    for (char *end;; text = end + 1) {
        value = value << 8 | strtoul(text, &end, 16);
        if (!*end)
            return value;
    }
}

static bool parse_pci(const char *text, char name[16])
{
    if (!has_form(text, "^(" HEX "{4}:)?" HEX "{2}:[01]" HEX "\\.[0-7]$"))
        return complain("'%s' is not a PCI address; write it like 0000:7f:00.0", text);
    uint64_t address = join_hex(text);

    snprintf(name, 16, "%04x:%02x:%02x.%x", (uint16_t)(address >> 24), (uint8_t)(address >> 16),
             (uint8_t)(address >> 8), (uint8_t)address);
    return true;
}

static bool take_mac(const char *text, uint64_t *mac)
{
    uint8_t bytes[sizeof(*mac)] = {0};

    if (!parse_mac(text, bytes + 2) || bytes[2] & 1)
        return complain("mac=%s is not a unicast MAC address; write it like 02:00:00:00:00:01",
                        text);
    memcpy(mac, bytes, sizeof(*mac));
    *mac = be64toh(*mac);
    return true;
}

static bool parse_card(const char *text, unsigned *card)
{
    for (*card = 0; *card < CARD_KINDS; ++*card)
        if (!strcmp(text, cards[*card].name))
            return true;
    return complain(
        "card=%s is unknown; choose cx4lx, cx5, cx6dx, cx7, cx8, vf, bf2, bf2-arm or ib", text);
}

static bool set_source(struct nic_config *nic, enum source source)
{
    if (nic->source)
        return complain("%s has two sources; give it only one of in=, gen=, tap= and peer=",
                        nic->pci);
    nic->source = source;
    return true;
}

static bool parse_small(const char *key, const char *text, uint32_t least, uint32_t most,
                        uint32_t *value)
{
    uint64_t number;
    bool valid = take_number(key, text, least, most, &number);

    *value = (uint32_t)number;
    return valid;
}

/* A second value would look like an addition, and silently replace the first. */
static bool set_once(const char **place, const struct nic_config *nic, const char *key,
                     const char *value)
{
    if (*place)
        return complain("%s has %s= twice; give a card only one", nic->pci, key);
    *place = value;
    return true;
}

static bool parse_wire_key(struct options *options, unsigned index, const char *key,
                           const char *value)
{
    struct nic_config *nic = &options->nics[index];
    struct outside *outside = &options->outsides[index];

    if (!strcmp(key, "in"))
        return set_once(&outside->in_path, nic, key, value) && set_source(nic, SOURCE_CAPTURE);
    if (!strcmp(key, "out")) {
        nic->sends_to_launcher = true;
        return set_once(&outside->out_path, nic, key, value);
    }
    if (!strcmp(key, "tap")) {
        outside->tap_name = value;
        nic->sends_to_launcher = true;
        if (strlen(value) >= IFNAMSIZ)
            return complain("tap=%s is too long; use at most %d characters", value, IFNAMSIZ - 1);
        return set_source(nic, SOURCE_TAP);
    }
    if (!strcmp(key, "peer"))
        return set_once(&options->peers[index], nic, key, value);
    if (!strcmp(key, "gen"))
        return parse_small(key, value, MIN_FRAME + FCS_BYTES, LANE_LONGEST_FRAME,
                           &nic->frame_bytes) &&
               set_source(nic, SOURCE_GENERATOR);
    if (!strcmp(key, "flows"))
        return parse_small(key, value, 1, 1 << 24, &nic->flows);
    if (!strcmp(key, "count"))
        return take_number(key, value, 0, INT64_MAX, &nic->count);
    if (!strcmp(key, "pps"))
        return take_number(key, value, 1, 1000000000, &nic->pps);
    return complain("--nic has no key '%s'; see --help", key);
}

/* `flag` becomes whether the value is `which`. */
static bool take_switch(const char *key, const char *value, const char *which, bool *flag)
{
    *flag = !strcmp(value, which);
    return !strcmp(value, "on") || !strcmp(value, "off") ||
           complain("%s cannot be '%s'; give on or off", key, value);
}

static bool take_seconds(const char *key, const char *value, uint64_t *ns)
{
    return parse_seconds(value, ns) ||
           complain("%s cannot be '%s'; give seconds, like 0.25", key, value);
}

static bool parse_key(struct options *options, unsigned index, char *key)
{
    struct nic_config *nic = &options->nics[index];
    char *value = strchr(key, '=');

    if (!value || !value[1])
        return complain("'%s' in --nic %s has no value; write KEY=VALUE", key, nic->pci);
    *value++ = '\0';
    if (!strcmp(key, "card"))
        return parse_card(value, &nic->card);
    if (!strcmp(key, "mac"))
        return take_mac(value, &nic->mac);
    if (!strcmp(key, "numa"))
        return !strcmp(value, "-1") ||
               parse_small(key, value, 0, 1023, (uint32_t *)&nic->numa_node);
    if (!strcmp(key, "flex_profile"))
        return has_form(value, "^[0-48]$")
                   ? parse_small(key, value, 0, 8, &nic->flex_profile)
                   : complain("flex_profile cannot be '%s'; give 0, 1, 2, 3, 4 or 8", value);
    if (!strcmp(key, "trust"))
        return take_switch(key, value, "on", &nic->trusted);
    if (!strcmp(key, "port-owner"))
        return take_switch(key, value, "off", &nic->shares_port);
    if (!strcmp(key, "intremap"))
        return take_switch(key, value, "off", &nic->lacks_remapping);
    if (!strcmp(key, "wrap-runs"))
        return take_switch(key, value, "off", &nic->runs_end_with_ring);
    if (!strcmp(key, "reset"))
        return take_switch(key, value, "off", &nic->lacks_reset);
    if (!strcmp(key, "boot"))
        return take_seconds(key, value, &nic->boot_ns);
    if (!strcmp(key, "command-latency"))
        return take_seconds(key, value, &nic->delays.command_ns);
    if (!strcmp(key, "command-frames"))
        return take_number(key, value, 1, 1 << 20, &nic->delays.command_frames);
    if (!strcmp(key, "late"))
        return take_seconds(key, value, &nic->delays.steering_ns);
    if (!strcmp(key, "socket")) {
        nic->served = true;
        return set_once(&options->servers[index].path, nic, key, value);
    }
    if (!strcmp(key, "fault"))
        return fault_parse(nic, value);
    if (!strcmp(key, "fault-limit"))
        return take_number(key, value, 1, INT64_MAX, &nic->fault_limit);
    if (!strcmp(key, "fail-command"))
        return take_number(key, value, 1, INT64_MAX, &nic->fail_command);
    if (!strcmp(key, "fail-map"))
        return take_number(key, value, 1, INT64_MAX, &nic->fail_map);
    return parse_wire_key(options, index, key, value);
}

static bool finish_nic(struct nic_config *nic, unsigned index)
{
    if (nic->source != SOURCE_GENERATOR && (nic->flows || nic->count != UNLIMITED))
        return complain("flows= and count= of %s need a generator; add gen=BYTES", nic->pci);
    if (nic->pps && nic->source != SOURCE_GENERATOR && nic->source != SOURCE_CAPTURE)
        return complain("pps= of %s has nothing to pace; add gen=BYTES or in=FILE", nic->pci);
    if (nic->delays.command_frames &&
        (nic->source != SOURCE_GENERATOR || !nic->pps || nic->count != UNLIMITED))
        return complain("command-frames= of %s needs frames without end; give gen=BYTES and "
                        "pps=N, and no count=",
                        nic->pci);
    if (nic->flex_profile && !cards[nic->card].rich_steering)
        return complain(
            "card=%s has no flex parser; leave out flex_profile=, or choose a later card",
            cards[nic->card].name);
    if (nic->fail_map && nic->served)
        return complain("fail-map= cannot reach %s, which is on a socket; leave one of them out",
                        nic->pci);
    for (unsigned i = 0; nic->served && i < nic->fault_count; i++)
        if (nic->faults[i].kind == FAULT_AER || nic->faults[i].kind == FAULT_UNBIND)
            return complain("fault=%s cannot reach %s, which is on a socket; cause it in the guest",
                            fault_names[nic->faults[i].kind], nic->pci);
    if (!nic->flows)
        nic->flows = 1;
    if (nic->mac == NO_MAC)
        nic->mac = cards[nic->card].virtual_function ? 0 : 0x025357000001ull + index;
    return true;
}

static unsigned find_nic(const struct options *options, const char *pci)
{
    unsigned index = 0;

    while (index < options->nic_count && strcmp(options->nics[index].pci, pci) != 0)
        index++;
    return index;
}

bool nic_parse(struct options *options, char *text)
{
    unsigned index = options->nic_count;

    if (index == MAX_NICS)
        return complain("there are too many cards; give at most %d", MAX_NICS);
    struct nic_config *nic = &options->nics[index];

    *nic = (struct nic_config){.mac = NO_MAC, .numa_node = -1, .count = UNLIMITED};
    if (!parse_pci(strsep(&text, ","), nic->pci))
        return false;
    if (find_nic(options, nic->pci) < index)
        return complain("--nic %s is given twice; put all its keys in one", nic->pci);
    options->nic_count++;
    while (text)
        if (!parse_key(options, index, strsep(&text, ",")))
            return false;
    return finish_nic(nic, index);
}

static bool plug(struct nic_config *nic, unsigned peer)
{
    if (nic->source == SOURCE_CABLE && nic->peer == peer)
        return true;
    nic->peer = peer;
    return set_source(nic, SOURCE_CABLE);
}

bool nics_connect(struct options *options)
{
    for (unsigned i = 0; i < options->nic_count; i++) {
        char pci[16];

        if (!options->peers[i])
            continue;
        if (!parse_pci(options->peers[i], pci))
            return false;
        unsigned peer = find_nic(options, pci);

        if (peer == options->nic_count)
            return complain("peer=%s is not a simulated card; add --nic %s", pci, pci);
        if (!plug(&options->nics[i], peer) || !plug(&options->nics[peer], i))
            return false;
    }
    return true;
}
