/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules as text and as structs, with no port. */
#include "support.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define TUNNEL "vxlan-encap eth.src=02:00:00:00:00:01 eth.dst=02:00:00:00:00:02 "

static const char *const canonical[] = {
    "priority 1 ipv4.dst=10.0.0.0/8 udp.dst=53 => count, drop",
    "=> pass",
    "all-default => count, mark 16777215, rss 2-5",
    "multicast-default => queue 1",
    "sniffer => count, queue 0",
    "priority 65535 dont-trap eth.dst=01:00:5e:00:00:00/24 eth.type=0x0800 => queue 3",
    "eth.src=02:00:00:00:00:01/ff:00:00:00:00:ff vlan.id=0/0 vlan.pcp=7 vlan.dei=1 => vlan-pop",
    "ipv6.src=2001:db8::/32 ipv6.dst=::1/::ff ipv6.label=1048575 ip.dscp=46 ip.ecn=1 => drop",
    "ipv4.src=10.0.0.1/255.0.0.255 ip.ttl=1 ip.fragment=0 tcp.flags=0x02/0x12 => mark 1",
    "tcp.src=1024/0xfc00 tcp.dst=80 => set tcp.dst=8080 eth.dst=02:00:00:00:00:09, queue 1",
    "vxlan.vni=7 inner.ipv4.dst=10.1.0.0/16 inner.udp.src=5 => vxlan-decap, set ip.ttl=9",
    "gre.proto=0x8847 gre.key=4294967295 mpls.label=9 mpls.tc=1 mpls.bos=1 mpls.ttl=64 => drop",
    "esp.spi=256 => count",
    "gtp.teid=4294967295 inner.ipv6.dst=::1 inner.tcp.dst=80 => rss 0-3 inner",
    "geneve.vni=16777215 inner.vlan.id=7 => queue 1",
    "ip.proto=4 inner.udp.dst=53 => count",
    "icmp.type=8 icmp.code=0 => drop",
    "ip.proto=58 icmp.type=128/0xfe => set ip.dscp=1, dec-ttl, vlan-push 1",
    "vlan.tpid=0x88a8 vlan.id=100 vlan2.tpid=0x8100 vlan2.id=7 vlan2.pcp=1 vlan2.dei=0 => vlan-pop",
    "vlan.id=100 udp.dst=4789 inner.vlan.id=7 => drop",
    "eth.type=0x0800 ip.proto=44 ip.fragment=1 => drop",
    "egress ip.proto=1 => vlan-push 4095 pcp 7",
    ("egress => " TUNNEL "ipv6.src=::1 ipv6.dst=::2 vxlan.vni=1"),
};

static struct spw_flow_rule rule = {.size = sizeof(rule)};

static const char *printed(void)
{
    static char text[SPW_FLOW_TEXT_SIZE];
    int length = spw_flow_format(&rule, text, sizeof(text));

    assert_int_equal(length, strlen(text));
    return text;
}

static void rules_print_as_they_parse(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(canonical); i++) {
        assert_ok(spw_flow_parse(canonical[i], &rule));
        assert_string_equal(printed(), canonical[i]);
    }
}

static void other_spellings_mean_the_same(void **state)
{
    static const char *const pairs[][2] = {
        {"\tUDP.Dst = 0X35=>DROP,Count # DNS\r\n", "udp.dst=53 => count, drop"},
        {"priority 0 ipv4.dst=10.1.2.3/255.0.0.0 => count, pass", "ipv4.dst=10.0.0.0/8 => count"},
        {"ipv4.dst=10.1.2.3/8 ipv4.src=10.1.2.3/0 => drop",
         "ipv4.dst=10.0.0.0/8 ipv4.src=0.0.0.0/0 => drop"},
        {"eth.dst=ff:ff:ff:ff:ff:ff/01:00:00:00:00:00 => drop",
         "eth.dst=01:00:00:00:00:00/01:00:00:00:00:00 => drop"},
        {"eth.dst=02-AA-00-00-00-01 => drop", "eth.dst=02:aa:00:00:00:01 => drop"},
        {"udp.dst=1024/6 udp.src=256/8 => drop", "udp.dst=1024/0xfc00 udp.src=256/0xff00 => drop"},
        {"icmp.type=8 => dec-ttl, set ip.dscp=1", "icmp.type=8 => set ip.dscp=1, dec-ttl"},
        {"udp.dst=1 => set udp.dst=2, set udp.src=3", "udp.dst=1 => set udp.dst=2 udp.src=3"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_ok(spw_flow_parse(pairs[i][0], &rule));
        assert_string_equal(printed(), pairs[i][1]);
    }
}

/* A ^ stands where the message must point. */
static const char *const mistakes[][2] = {
    {"^", "expected a match or '=>', but the rule ends"},
    {"udp.dst=53 ^drop", "expected a match or '=>', found 'drop'"},
    {"^udp.port=53 => drop", "use one of udp.src, udp.dst"},
    {"udp.dst ^53 => drop", "expected '='"},
    {"udp.dst=^65536 => drop", "give 0 to 65535"},
    {"udp.dst=^-1 => drop", "expected a value for udp.dst"},
    {"gre.key=^99999999999999999999999 => drop", "give 0 to 4294967295"},
    {"eth.type=^0800 => drop", "no leading zero"},
    {"ipv4.dst=^10.0.0 => drop", "an address such as"},
    {"ipv4.dst=10.0.0.0/^33 => drop", "a prefix length up to 32"},
    {"eth.dst=^02:00:00:00:00 => drop", "an address such as"},
    {"tcp.flags=2/^2 => drop", "give the mask in hex, up to 0xff"},
    {"udp.dst=256/^65280 => drop", "a prefix length up to 16, or the mask in hex"},
    {"^udp.dst=2/2 => drop", "write the mask in hex"},
    {"priority ^65536 => drop", "give 0 to 65535"},
    {"udp.dst=1 =>^", "expected an action"},
    {"=> count ^drop", "put commas between actions"},
    {"=> drop, ^queue 1", "contradicts"},
    {"=> mark ^0", "give 1 to 16777215"},
    {"=> rss ^3", "as in rss 0-3"},
    {"=> ^rss 3-1", "backwards"},
    {"udp.dst=1 ^udp.dst=2 => drop", "given twice"},
    {"tcp.dst=1 ^udp.dst=2 => drop", "no frame has udp.dst"},
    {"eth.type=0x0806 ^ipv4.dst=1.2.3.4 => drop", "no frame has ipv4.dst"},
    {"udp.dst=8472 ^vxlan.vni=1 => drop", "no frame has vxlan.vni"},
    {"^eth.type=0x8100 => drop", "vlan.id=0/0"},
    {"^vlan.tpid=0x9100 => drop", "0x88a8 for 802.1ad"},
    {"vlan.tpid=0 ^vlan.id=0/0 => drop", "no frame has vlan.id"},
    {"vlan.tpid=0 ^vlan2.id=7 => drop", "no frame has vlan2.id"},
    {"^vlan2.tpid=0x8000/1 => drop", "takes no mask"},
    {"^ipv4.dst=198.19.0.0/0.0.255.255 => drop", "write ipv4.dst=198.19.0.0/16, and"},
    {"^ipv4.dst=10.1.0.1/0.0.255.0 => drop", "write ipv4.dst=10.1.0.1/255.255.0.255, and"},
    {"^ipv4.dst=10.1.2.3/255.0.0.255 => drop", "otherwise ipv4.dst=10.0.0.3/255.0.0.255"},
    {"ipv4.src=^10.1.2.3/0.0.0.0 => drop", "write ipv4.src=10.1.2.3/32, and"},
    {"^ipv6.dst=2001:db8::/::ffff:ffff:ffff:ffff => drop", "write ipv6.dst=2001:db8::/64, and"},
    {"^eth.src=02:11:22:00:00:00/00:00:00:ff:ff:ff => drop", "write eth.src=02:11:22:00:00:00/24"},
    {"^ip.proto=44 => drop", "ip.fragment=1"},
    {"ipv6.dst=::1 ^ip.proto=0 => drop", "extension headers"},
    {"ip.ttl=1 ^mpls.label=1 => drop", "no frame has mpls.label"},
    {"ip.fragment=1 ^udp.dst=53 => drop", "in a fragment"},
    {"ip.fragment=1 ip.proto=17 => set ^udp.dst=1", "in a fragment"},
    {"gre.proto=0x0800 ^inner.vlan.id=1 => drop", "that kind of GRE"},
    {"^ip.dscp=0 => drop", "not IP"},
    {"^inner.eth.type=0 => drop", "no tunnel"},
    {"^inner.vxlan.vni=1 => drop", "inside a tunnel"},
    {"^inner.icmp.type=8 => drop", "inside a tunnel"},
    {"gtp.teid=1 ^geneve.vni=1 => drop", "no frame has geneve.vni"},
    {"eth.type=0x0800 ip.proto=58 ^icmp.type=1 => drop", "no frame has icmp.type"},
    {"ip.fragment=1 ^icmp.type=8 => drop", "in a fragment"},
    {"gtp.teid=1 ^inner.vlan.id=1 => drop", "GTP-U carries IP with no Ethernet"},
    {"ip.proto=41 ^inner.ipv4.dst=1.2.3.4 => drop", "IPv6-in-IP carries IPv6"},
    {"udp.dst=53 ^inner.tcp.dst=80 => drop", "only inside VXLAN"},
    {"udp.dst=2152/15 ^inner.tcp.dst=80 => drop", "a tunnel that it names"},
    {"tcp.dst=80 => rss 0-1 ^inner", "has an inner packet"},
    {"vxlan.vni=1 => vxlan-decap, rss 0-1 ^inner", "leave out 'inner'"},
    {"udp.dst=1 => ^dec-ttl", "one version of IP"},
    {"icmp.type=8 => set ip.ttl=1, ^dec-ttl", "both change ip.ttl"},
    {"icmp.type=8 => dec-ttl, ^drop", "cannot be marked or changed"},
    {"icmp.type=8 => vlan-push 1, ^dec-ttl", "comes too late"},
    {"^sniffer udp.dst=1 => queue 0", "takes no priority"},
    {"egress => ^queue 0", "cannot reach a queue"},
    {"egress => ^mark 1", "for received frames"},
    {"dont-trap => ^rss 0-1", "to one queue"},
    {"=> mark 1, ^drop", "cannot be marked"},
    {"=> ^vlan-pop", "no tag"},
    {"=> ^vxlan-decap", "not VXLAN"},
    {"=> set ^ipv4.dst=1.2.3.4", "eth.type=0x0800"},
    {"=> set ^eth.type=1", "cannot write"},
    {"vlan.id=1 => vlan-push 2, ^vlan-pop", "comes too late"},
    {"egress => vxlan-encap ^vxlan.vni=1", "lacks eth.src"},
};

static void a_mistake_is_named_and_placed(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        const char *marked = mistakes[i][0], *caret = strchr(marked, '^');
        char text[200], column[32];

        snprintf(text, sizeof(text), "%.*s%s", (int)(caret - marked), marked, caret + 1);
        snprintf(column, sizeof(column), "column %td: ", caret - marked + 1);
        if (!spw_flow_parse(text, &rule) || !strstr(spw_error(), column) ||
            !strstr(spw_error(), mistakes[i][1]) || !strchr(spw_error(), ';'))
            fail_msg("%s: %s", marked, spw_error());
    }
}

static void damaged_text_is_refused_or_prints_back(void **state)
{
    static const char alphabet[] = " =>,/.-:#019xf\n\xc2\xa0";
    unsigned accepted = 0;
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        const char *one = canonical[next_random(&seed) % COUNT_OF(canonical)];
        const char *other = canonical[next_random(&seed) % COUNT_OF(canonical)];
        struct spw_flow_rule again = {.size = sizeof(again)};
        size_t cut = round % 2 ? 0 : next_random(&seed) % strlen(one);
        char text[400];

        snprintf(text, sizeof(text), "%.*s%s", (int)cut, one, other);
        text[next_random(&seed) % strlen(text)] = alphabet[next_random(&seed) % sizeof(alphabet)];
        if (spw_flow_parse(text, &rule))
            continue;
        assert_ok(spw_flow_parse(printed(), &again));
        assert_memory_equal(&rule, &again, sizeof(rule));
        accepted++;
    }
    assert_in_range(accepted, 500, 10000);
}

static void structs_are_checked_too(void **state)
{
    char text[SPW_FLOW_TEXT_SIZE + 1] = "";

    (void)state;
    rule = (struct spw_flow_rule){
        .size = sizeof(rule),
        .match = {{SPW_FLOW_IPV4_DST, .masked = true, .value = {{10, 1}}, .mask = {{255, 255}}}},
        .fate = SPW_FLOW_QUEUE,
        .queue = 2};
    assert_string_equal(printed(), "ipv4.dst=10.1.0.0/16 => queue 2");
    assert_refused(spw_flow_format(&rule, text, 31), ENOSPC, "needs 32 bytes");
    rule.fate = SPW_FLOW_PASS;
    assert_refused(spw_flow_format(&rule, text, 99), EINVAL, "does not use");
    rule.queue = 0;
    rule.rss_inner = true;
    assert_refused(spw_flow_format(&rule, text, 99), EINVAL, "has rss_inner");
    rule.rss_inner = false;
    rule.match[1] = (struct spw_flow_item){SPW_FLOW_VLAN_ID, .value.number = 4096};
    assert_refused(spw_flow_format(&rule, text, 99), EINVAL, "vlan.id cannot be 4096");
    rule.match[1].field = 999;
    assert_refused(spw_flow_format(&rule, text, 99), ENOTSUP, "no flow field 999");
    rule.match[1].field = SPW_FLOW_END;
    rule.match[2] = (struct spw_flow_item){SPW_FLOW_UDP_DST, .mask.number = 0xff00};
    assert_refused(spw_flow_format(&rule, text, 99), EINVAL, "follows its end");
    rule.match[1] = rule.match[2];
    assert_refused(spw_flow_format(&rule, text, 99), EINVAL, "set `masked`");
    memset(text, ' ', SPW_FLOW_TEXT_SIZE);
    assert_refused(spw_flow_parse(text, &rule), E2BIG, "longer than 4095");
}

static void a_struct_of_the_first_release_loses_no_action(void **state)
{
    struct spw_flow_rule old = {.size = offsetof(struct spw_flow_rule, dec_ttl)};

    (void)state;
    assert_ok(spw_flow_parse("gtp.teid=1 => rss 0-1", &old));
    assert_refused(spw_flow_parse("gtp.teid=1 => rss 0-1 inner", &old), E2BIG, "rss inner");
    assert_refused(spw_flow_parse("icmp.type=8 => dec-ttl", &old), E2BIG, "dec-ttl");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_print_as_they_parse),
        cmocka_unit_test(other_spellings_mean_the_same),
        cmocka_unit_test(a_mistake_is_named_and_placed),
        cmocka_unit_test(damaged_text_is_refused_or_prints_back),
        cmocka_unit_test(structs_are_checked_too),
        cmocka_unit_test(a_struct_of_the_first_release_loses_no_action),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
