/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files of this directory share. */
#ifndef CORE_RULE_INTERNAL_H
#define CORE_RULE_INTERNAL_H

#include "base/error.h"
#include "base/util.h"
#include "rule.h"

/* fields.c */

enum notation { AS_DECIMAL, AS_HEX, AS_MAC, AS_IPV4, AS_IPV6 };
enum { CAN_SET = 1, CAN_ENCAP = 2 };

struct flow_field {
    const char *name;
    enum flow_header header;
    unsigned bits;
    enum notation notation;
    unsigned uses;
};

extern const struct flow_field flow_fields[FLOW_FIELDS];
extern const char *const flow_type_names[SPW_FLOW_SNIFFER + 1];

static inline bool is_address(const struct flow_field *field)
{
    return field->notation >= AS_MAC;
}

static inline bool flow_values_equal(const union spw_flow_value *a, const union spw_flow_value *b)
{
    return !memcmp(a->address, b->address, sizeof(*a));
}

static inline bool is_zero(const union spw_flow_value *value)
{
    return flow_values_equal(value, &(union spw_flow_value){0});
}

unsigned flow_count_ones(const union spw_flow_value *value);

/* The mask of a field's first `length` bits. */
union spw_flow_value flow_prefix(const struct flow_field *field, unsigned length);

bool flow_is_prefix(const struct flow_field *field, const union spw_flow_value *mask);

/* The bits that count in an item, and its value within them. */
union spw_flow_value flow_item_mask(const struct spw_flow_item *item);
union spw_flow_value flow_item_value(const struct spw_flow_item *item);

/* Decimal, or hex after 0x. A leading zero is refused, as it may mean octal or hex. */
bool flow_parse_number(const char *text, uint32_t max, uint32_t *number);
bool flow_parse_value(const struct flow_field *field, const char *text,
                      union spw_flow_value *value);
bool flow_parse_mask(const struct flow_field *field, const char *text, union spw_flow_value *mask);
unsigned flow_longest_prefix(const struct flow_field *field);

/* check.c, pattern.c and reach.c. On failure *culprit is the part of spec->rule that is at fault.
 */
int flow_check(struct flow_spec *spec, const void **culprit);
int flow_find_pattern(struct flow_spec *spec, const void **culprit);

/* These are for when the layers hold all that the matches imply. The first fills in `tunnels`. */
void flow_find_tunnels(struct flow_spec *spec);
int flow_check_reach(const struct flow_spec *spec, const struct spw_flow_item *item);

/* Whether the layer lets a field that is a number have this value, and a frame be IP. */
bool flow_layer_allows(const struct flow_layer *layer, enum spw_flow_field field, uint32_t number);
bool flow_may_be_ip(const struct flow_layer *layer);

/* Whether it asks for a bit that is set in one of these headers: a missing one reads as 0. */
bool flow_layer_needs(const struct flow_layer *layer, enum flow_header first,
                      enum flow_header last);

/* Refuses an address whose mask seems to be a router's wildcard, and shows it turned round. */
int flow_fail_wildcard(const struct spw_flow_item *item);

/* Copies an app's rule, and checks it. */
int flow_take(struct flow_spec *spec, const struct spw_flow_rule *rule);

/* parse.c. On failure *at points to the fault, and the message does not say where that is. */
int flow_parse(const char *text, struct flow_spec *spec, const char **at);
const char *flow_skip_blanks(const char *text);
size_t flow_word_length(const char *text);

/* format.c. The first writes FIELD=VALUE/MASK. */
void flow_format_item(const struct spw_flow_item *item, char text[SPW_FLOW_TEXT_SIZE]);
void flow_format(const struct spw_flow_rule *rule, char text[SPW_FLOW_TEXT_SIZE]);

/* file.c: calls `take` with each line, without its end, and stops if that fails. */
typedef int line_handler(const char *path, unsigned number, const char *line);
int flow_read_lines(const char *path, line_handler *take);

#endif
