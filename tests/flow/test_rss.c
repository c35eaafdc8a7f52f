/* SPDX-License-Identifier: BSD-3-Clause */
/* The RSS hash in software, with and without carry-less multiplication. */
#include <arpa/inet.h>

#include "base/util.h"
#include "support.h"

/* The verification suite of Microsoft's RSS specification. */
static const struct vector {
    const char *src, *dst;
    uint16_t src_port, dst_port;
    uint32_t without_ports, with_ports;
} vectors[] = {
    {"66.9.149.187", "161.142.100.80", 2794, 1766, 0x323e8fc2, 0x51ccc178},
    {"199.92.111.2", "65.69.140.83", 14230, 4739, 0xd718262a, 0xc626b0ea},
    {"24.19.198.95", "12.22.207.184", 12898, 38024, 0xd2d0a5de, 0x5c2b394a},
    {"38.27.205.30", "209.142.163.6", 48228, 2217, 0x82989176, 0xafc7327f},
    {"153.39.163.191", "202.188.127.2", 44251, 1303, 0x5d1809c5, 0x10e828a2},
    {"3ffe:2501:200:1fff::7", "3ffe:2501:200:3::1", 2794, 1766, 0x2cc18cd5, 0x40207d3d},
    {"3ffe:501:8::260:97ff:fe40:efab", "ff02::1", 14230, 4739, 0x0f0c461c, 0xdde51bbf},
    {"3ffe:1900:4545:3:200:f8ff:fe21:67cf", "fe80::200:f8ff:fe21:67cf", 44251, 38024, 0x4b61e985,
     0x02d1feef},
};

static struct spw_tuple tuple_of(const struct vector *vector, uint8_t proto)
{
    const int family = strchr(vector->src, ':') ? AF_INET6 : AF_INET;
    struct spw_tuple tuple = {.src_port = htons(vector->src_port),
                              .dst_port = htons(vector->dst_port),
                              .proto = proto,
                              .l3 = family == AF_INET ? SPW_L3_IPV4 : SPW_L3_IPV6};

    assert_true(inet_pton(family, vector->src, &tuple.src) &&
                inet_pton(family, vector->dst, &tuple.dst));
    return tuple;
}

static uint32_t hash_as_frame(const struct spw_rss *rss, const struct spw_tuple *tuple)
{
    uint8_t ipv4[42] = {[12] = 0x08, [14] = 0x45, [23] = tuple->proto};
    uint8_t ipv6[62] = {[12] = 0x86, 0xdd, 0x60, [20] = tuple->proto};

    memcpy(ipv4 + 26, &tuple->src, 4);
    memcpy(ipv4 + 30, &tuple->dst, 4);
    memcpy(ipv4 + 34, (uint16_t[]){tuple->src_port, tuple->dst_port}, 4);
    memcpy(ipv6 + 22, tuple, 36);
    return tuple->l3 == SPW_L3_IPV4 ? spw_rss_hash(rss, ipv4, sizeof(ipv4))
                                    : spw_rss_hash(rss, ipv6, sizeof(ipv6));
}

static void microsofts_vectors_hold(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * ARRAY_SIZE(vectors); i++) {
        const struct vector *vector = &vectors[i / 2];
        const struct spw_tuple udp = tuple_of(vector, IPPROTO_UDP), bare = tuple_of(vector, 0);
        const struct spw_tuple icmp = tuple_of(vector, IPPROTO_ICMP);

        max_simd_bits = i % 2 ? 0 : 64;
        assert_int_equal(spw_rss_hash_tuple(NULL, &udp), vector->with_ports);
        assert_int_equal(spw_rss_hash_tuple(NULL, &bare), vector->with_ports);
        assert_int_equal(hash_as_frame(NULL, &udp), vector->with_ports);
        assert_int_equal(spw_rss_hash_tuple(NULL, &icmp), vector->without_ports);
        assert_int_equal(hash_as_frame(NULL, &icmp), vector->without_ports);
    }
}

/* As the specification words it: the key moves left by one bit for each bit of the input. */
static uint32_t by_definition(const struct spw_rss *rss, const struct spw_tuple *tuple)
{
    const void *const parts[] = {&tuple->src, &tuple->dst, &tuple->src_port, &tuple->dst_port};
    uint32_t hash = 0, place = 0;

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        const size_t bits = !(rss->fields >> i & 1)    ? 0
                            : i > 1                    ? 16
                            : tuple->l3 == SPW_L3_IPV4 ? 32
                                                       : 128;

        for (size_t bit = 0; bit < bits; bit++, place++)
            for (uint32_t k = 0; k < 32 && ((const uint8_t *)parts[i])[bit / 8] & 0x80 >> bit % 8;
                 k++)
                hash ^= (uint32_t)(rss->key[(place + k) / 8] >> (7 - (place + k) % 8) & 1)
                        << (31 - k);
    }
    return hash;
}

static void any_key_and_fields_give_the_hash_and_its_queue(void **state)
{
    struct spw_rss rss = {.size = sizeof(rss), .table_size = 4, .table = {7, 5, 3, 1}};
    uint64_t seed = 1;

    (void)state;
    for (unsigned round = 0; round < 600; round++) {
        struct spw_tuple tuple = {.proto = IPPROTO_UDP,
                                  .l3 = round & 2 ? SPW_L3_IPV4 : SPW_L3_IPV6};

        for (size_t i = 0; i < sizeof(rss.key); i++)
            rss.key[i] = (uint8_t)next_random(&seed);
        for (size_t i = 0; i < offsetof(struct spw_tuple, proto); i++)
            ((uint8_t *)&tuple)[i] = (uint8_t)next_random(&seed);
        rss.fields = (uint16_t)(round % 15 + 1);
        max_simd_bits = round % 2 ? 0 : 64;
        const uint32_t hash = by_definition(&rss, &tuple);

        assert_int_equal(spw_rss_hash_tuple(&rss, &tuple), hash);
        assert_int_equal(hash_as_frame(&rss, &tuple), hash);
        assert_int_equal(spw_rss_queue(&rss, &tuple), rss.table[hash % 4]);
    }
    assert_int_equal(spw_rss_queue(&rss, &(struct spw_tuple){0}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(microsofts_vectors_hold),
        cmocka_unit_test(any_key_and_fields_give_the_hash_and_its_queue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
