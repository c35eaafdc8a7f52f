/* SPDX-License-Identifier: BSD-3-Clause */
/* spinwire port */
#include "live.h"

static const char usage[] =
    "Usage: spinwire port [PORT] [--json]\n"
    "       spinwire port PORT SETTING...\n"
    "Shows or changes the ports of a running app. Traffic goes on, but a new speed or\n"
    "FEC drops the link while it trains again.\n\n"
    "  --json              print JSON\n"
    "  --mtu BYTES         the longest payload\n"
    "  --mac ADDRESS       the port's own address\n"
    "  --queues N          receive queues, and at least as many transmit queues\n"
    "  --descriptors N     packets in each receive queue; twice that to transmit\n"
    "  --rss inner|outer   which headers of a tunnel's frames choose their queue\n"
    "  --rss-key KEY       default, symmetric, or 40 bytes in hex\n"
    "  --rss-fields LIST   of src-ip, dst-ip, src-port, dst-port, ip and ports\n"
    "  --rss-table LIST    queues to take in turn, such as 0,1,1,2; or default\n"
    "  --speed SPEED       such as 25G, or auto for any\n"
    "  --autoneg on|off    off needs a single speed\n"
    "  --fec MODE          auto, off, baser, rs or llrs\n"
    "  --pause MODE        off, rx (obey pause frames), tx (send them) or both\n"
    "  --link up|down      raise or drop the link\n"
    "  --promiscuous MODE  on to take frames for any address, or off\n";

static void print_row(const char *label, const char *text)
{
    if (!*text)
        return;
    printf("  %-13s", label);
    print_text(stdout, text);
    putchar('\n');
}

static void print_switch(const json_t *port, const char *key)
{
    if (json_object_get(port, key))
        print_row(key, json_is_true(json_object_get(port, key)) ? "on" : "off");
}

static void print_list(const json_t *object, const char *key)
{
    const json_t *item;

    FOR_EACH_IN (item, object, key) {
        putchar(' ');
        if (json_is_string(item))
            print_text(stdout, json_string_value(item));
        else
            printf("%gG", json_number_value(item) / 1000);
    }
}

static void print_features(const json_t *port, const char *label, const char *key)
{
    if (!json_array_size(json_object_get(port, key)))
        return;
    printf("  %-12s", label);
    print_list(port, key);
    putchar('\n');
}

static void print_phy(const json_t *port)
{
    const json_t *fec = json_object_get(port, "fec"), *module = json_object_get(port, "module");

    if (json_object_get(port, "supported_speeds_mbps")) {
        printf("  %-13sallowed:", "speeds");
        print_list(port, "allowed_speeds_mbps");
        printf("; supported:");
        print_list(port, "supported_speeds_mbps");
        putchar('\n');
    }
    print_switch(port, "autoneg");
    if (fec) {
        printf("  %-13s%s; active: %s; supported:", "fec", text_in(fec, "setting"),
               *text_in(fec, "active") ? text_in(fec, "active") : "none");
        print_list(fec, "supported");
        putchar('\n');
    }
    if (json_object_get(port, "busy"))
        print_row("busy", "a slow call is holding the port, so its settings are left out");
    print_row("pause", text_in(port, "pause"));
    if (module) {
        printf("  %-13s%s%serrors: %lld; unplugs: %lld\n", "module", text_in(module, "state"),
               *text_in(module, "state") ? "; " : "", count_in(module, "errors"),
               count_in(module, "unplugs"));
        print_row("last error", text_in(module, "last_error"));
    }
}

static void print_rss(const json_t *rss)
{
    const json_t *queue;

    if (!rss)
        return;
    printf("  %-13s%s; tunnels:", "rss",
           json_is_true(json_object_get(rss, "inner")) ? "inner" : "outer");
    print_list(rss, "tunnels");
    putchar('\n');
    print_row("rss key", text_in(rss, "key"));
    printf("  %-12s", "rss fields");
    print_list(rss, "fields");
    printf("\n  %-12s", "rss table");
    FOR_EACH_IN (queue, rss, "table")
        printf(" %lld", json_integer_value(queue));
    putchar('\n');
}

static void print_port(const json_t *port)
{
    char link[LINK_TEXT_SIZE];

    printf("port %lld: ", count_in(port, "id"));
    print_text(stdout, text_in(port, "name"));
    putchar('\n');
    print_row("device", text_in(port, "device"));
    print_row("driver", text_in(port, "driver"));
    print_row("firmware", text_in(port, "firmware"));
    print_row("mac", text_in(port, "mac"));
    if (count_in(port, "mtu"))
        printf("  %-13s%lld\n", "mtu", count_in(port, "mtu"));
    if (count_in(port, "rx_queues"))
        printf("  %-13sreceive: %lld of %lld packets; transmit: %lld of %lld\n", "queues",
               count_in(port, "rx_queues"), count_in(port, "rx_descriptors"),
               count_in(port, "tx_queues"), count_in(port, "tx_descriptors"));
    print_rss(json_object_get(port, "rss"));
    print_features(port, "in device", "in_device");
    print_features(port, "in software", "in_software");
    print_switch(port, "promiscuous");
    print_row("link", link_text(port, link));
    print_row("trouble", text_in(json_object_get(port, "link"), "trouble"));
    print_row("failure", text_in(port, "failure"));
    print_phy(port);
}

int port_main(int argc, char **argv)
{
    enum { SETTINGS = 14, JSON = 'j' };
    static const struct option options[] = {{"speed", 1, NULL, 0},      {"autoneg", 1, NULL, 1},
                                            {"fec", 1, NULL, 2},        {"pause", 1, NULL, 3},
                                            {"link", 1, NULL, 4},       {"promiscuous", 1, NULL, 5},
                                            {"mtu", 1, NULL, 6},        {"mac", 1, NULL, 7},
                                            {"queues", 1, NULL, 8},     {"descriptors", 1, NULL, 9},
                                            {"rss-key", 1, NULL, 10},   {"rss-fields", 1, NULL, 11},
                                            {"rss-table", 1, NULL, 12}, {"rss", 1, NULL, 13},
                                            {"json", 0, NULL, JSON},    {0}};
    const char *values[SETTINGS] = {0}, *words[2 * SETTINGS + 3] = {"port-set"}, **next = words + 2;
    bool json = false;

    for (int option; (option = next_live_option(argc, argv, "", options, usage)) != -1;)
        if (option == JSON)
            json = true;
        else
            values[option] = optarg;
    allow_arguments(argc, argv, 1);
    words[1] = argv[optind];
    for (int i = 0; i < SETTINGS; i++)
        if (values[i]) {
            *next++ = options[i].name;
            *next++ = values[i];
        }
    if (words[2] && !words[1])
        die("no port was given; name the one to change");
    if (words[2])
        json_decref(app_must_answer(words));
    if (words[2] && !json)
        return EXIT_SUCCESS;

    json_t *ports = app_must_answer(WORDS("port", words[1]));
    if (json)
        return print_json(ports);
    for (size_t i = 0; i < json_array_size(ports); i++)
        print_port(json_array_get(ports, i));
    json_decref(ports);
    return finish_output();
}
