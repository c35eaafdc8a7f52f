/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire-bridge: a learning switch. It has no spanning tree, and does not look at VLAN tags. */
#include <inttypes.h>
#include <stdio.h>

#include "app.h"
#include "forward.h"
#include "mac_table.h"
#include "members.h"

static struct {
    unsigned queues, mtu, max_macs, ageing_s;
} options = {.queues = 1, .max_macs = 65536, .ageing_s = 300};

static struct spw_timer ageing;

static void ask_for_ageing(void *unused)
{
    spw_control_call(mac_table_age, unused);
}

static int set_up(void)
{
    const uint64_t second = 1000000000;

    if (name_drops() || mac_table_create(options.max_macs, options.ageing_s) ||
        members_start(options.queues, options.mtu))
        return -1;
    return spw_timer_start(&ageing, 0, second, second, ask_for_ageing, NULL);
}

static void wind_down(void)
{
    const uint64_t copies = members_stop();
    const struct mac_table_stats stats = mac_table_stats();

    printf("\nFlooding made %" PRIu64 " copies\n", copies);
    printf("Addresses: %" PRIu64 " known, %" PRIu64 " learned, %" PRIu64 " aged out; %" PRIu64
           " frames found the table full\n",
           stats.entries, stats.learned, stats.aged, stats.refused);
}

enum { QUEUES = 256, MTU, MAX_MACS, AGEING };

static int take_option(int option, const char *value)
{
    switch (option) {
    case QUEUES:
        return app_number("--queues", value, 1, 512, &options.queues);
    case MTU:
        return app_number("--mtu", value, 68, UINT16_MAX, &options.mtu);
    case MAX_MACS:
        return app_number("--max-macs", value, 1, 1 << 24, &options.max_macs);
    default:
        return app_number("--ageing", value, 1, 1000000, &options.ageing_s);
    }
}

static bool has_outlet(unsigned port)
{
    for (unsigned other = 0; other < spw_port_count(); other++)
        if (other != port && is_alive(other))
            return true;
    return false;
}

int main(int argc, char **argv)
{
    static const struct option long_options[] = {
        {"queues", required_argument, NULL, QUEUES},
        {"mtu", required_argument, NULL, MTU},
        {"max-macs", required_argument, NULL, MAX_MACS},
        {"ageing", required_argument, NULL, AGEING},
        {0},
    };
    const struct app app = {
        .name = "spinwire-bridge",
        .usage =
            "  --queues N                receive queues for each port, spread over the workers\n"
            "  --mtu N                   default 1500\n"
            "  --max-macs N              how many addresses it learns. Default 65536\n"
            "  --ageing SECONDS          when it forgets a silent one. Default 300\n",
        .mask_usage = "the ports to start with, in hex. Default: all",
        .short_options = "",
        .long_options = long_options,
        .take_option = take_option,
        .set_up = set_up,
        .wind_down = wind_down,
        .has_outlet = has_outlet,
    };
    int status = app_main(&app, argc, argv);

    mac_table_destroy();
    members_free();
    return status;
}
