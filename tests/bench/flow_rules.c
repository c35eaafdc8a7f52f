/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds and removes COUNT rules on a running port, and prints the microseconds for each rule. */
#include <stdio.h>
#include <stdlib.h>

#include <spinwire/spinwire.h>

static int run(unsigned count, uint64_t *ids)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};

    if (spw_flow_parse("udp.dst=1 => drop", &rule) || spw_port_open(0, NULL) || spw_start())
        return -1;
    uint64_t start = spw_cycles();
    for (unsigned i = 0; i < count; i++) {
        rule.match[0].value.number = i;
        if (spw_flow_add(0, &rule, &ids[i]))
            return -1;
    }
    if (spw_flow_list(0, NULL, 0) != (int)count)
        return -1;
    for (unsigned i = 0; i < count; i++)
        if (spw_flow_remove(0, ids[i]))
            return -1;
    printf("%f\n", 1e6 * (double)(spw_cycles() - start) / (double)spw_cycles_per_second() / count);
    return spw_flow_list(0, NULL, 0);
}

int main(int argc, char **argv)
{
    static uint64_t ids[SPW_FLOW_MAX_RULES];
    bool failed = spw_init(&argc, &argv, NULL) || argc != 2 || run(strtoul(argv[1], NULL, 10), ids);

    if (spw_cleanup() || failed) {
        fprintf(stderr, "%s\n", spw_error());
        return 1;
    }
    return 0;
}
