/* SPDX-License-Identifier: BSD-3-Clause */
/* A flow rule's text. What parses must format to text that parses to the same rule. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct spw_flow_rule rule = {.size = sizeof(rule)};
    char *text = text_of(data, size), first[SPW_FLOW_TEXT_SIZE], second[SPW_FLOW_TEXT_SIZE];

    forget_error();
    if (spw_flow_parse(text, &rule)) {
        require(*spw_error());
    } else {
        require(spw_flow_format(&rule, first, sizeof(first)) > 0);
        require(!spw_flow_parse(first, &rule));
        require(spw_flow_format(&rule, second, sizeof(second)) > 0 && !strcmp(first, second));
    }
    free(text);
    return 0;
}
