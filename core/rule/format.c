/* SPDX-License-Identifier: BSD-3-Clause */
/* A rule as text. */
#include <arpa/inet.h>

#include "base/text.h"
#include "internal.h"

#define put(text, ...) append_text(text, SPW_FLOW_TEXT_SIZE, __VA_ARGS__)

static void put_value(char *text, const struct flow_field *field, union spw_flow_value value,
                      bool hex)
{
    const uint8_t *at = value.address;
    char address[INET6_ADDRSTRLEN];

    if (field->notation == AS_MAC)
        put(text, "%02x:%02x:%02x:%02x:%02x:%02x", at[0], at[1], at[2], at[3], at[4], at[5]);
    else if (is_address(field))
        put(text, "%s",
            inet_ntop(field->notation == AS_IPV4 ? AF_INET : AF_INET6, at, address,
                      sizeof(address)));
    else if (hex)
        put(text, "0x%0*x", (int)(field->bits + 3) / 4, value.number);
    else
        put(text, "%u", value.number);
}

static void put_mask(char *text, const struct flow_field *field, union spw_flow_value mask)
{
    if (is_zero(&mask) || (is_address(field) && flow_is_prefix(field, &mask)))
        put(text, "%u", flow_count_ones(&mask));
    else
        put_value(text, field, mask, true);
}

static void put_items(char *text, const struct spw_flow_item *items, size_t room)
{
    for (const struct spw_flow_item *item = items; item < items + room && item->field; item++) {
        const struct flow_field *field = &flow_fields[item->field];

        put(text, "%s%s%s=", *text ? " " : "", item->inner ? "inner." : "", field->name);
        put_value(text, field, flow_item_value(item), field->notation == AS_HEX);
        if (item->masked) {
            put(text, "/");
            put_mask(text, field, flow_item_mask(item));
        }
    }
}

void flow_format_item(const struct spw_flow_item *item, char text[SPW_FLOW_TEXT_SIZE])
{
    *text = '\0';
    put_items(text, item, 1);
}

static void put_word(char *text, bool wanted, const char *word)
{
    if (wanted)
        put(text, "%s%s", *text ? " " : "", word);
}

static bool has_no_action(const char *text)
{
    return text[strlen(text) - 1] == '>';
}

/* Returns `wanted`. */
static bool put_action(char *text, bool wanted, const char *name)
{
    if (wanted)
        put(text, "%s %s", has_no_action(text) ? "" : ",", name);
    return wanted;
}

static void put_actions(char *text, const struct spw_flow_rule *rule)
{
    put_action(text, rule->count, "count");
    if (put_action(text, rule->mark, "mark"))
        put(text, " %u", rule->mark);
    put_action(text, rule->vxlan_decap, "vxlan-decap");
    put_action(text, rule->vlan_pop, "vlan-pop");
    if (put_action(text, rule->set[0].field, "set"))
        put_items(text, rule->set, ARRAY_SIZE(rule->set));
    put_action(text, rule->dec_ttl, "dec-ttl");
    if (put_action(text, rule->vlan_push, "vlan-push"))
        put(text, " %u", rule->push_id);
    if (rule->push_pcp)
        put(text, " pcp %u", rule->push_pcp);
    if (put_action(text, rule->vxlan_encap[0].field, "vxlan-encap"))
        put_items(text, rule->vxlan_encap, ARRAY_SIZE(rule->vxlan_encap));
    if (put_action(text, rule->fate == SPW_FLOW_QUEUE, "queue"))
        put(text, " %u", rule->queue);
    if (put_action(text, rule->fate == SPW_FLOW_RSS, "rss"))
        put(text, " %u-%u%s", rule->queue, rule->last_queue, rule->rss_inner ? " inner" : "");
    put_action(text, rule->fate == SPW_FLOW_DROP, "drop");
    put_action(text, has_no_action(text), "pass");
}

void flow_format(const struct spw_flow_rule *rule, char text[SPW_FLOW_TEXT_SIZE])
{
    *text = '\0';
    if (rule->priority)
        put(text, "priority %u", rule->priority);
    put_word(text, rule->egress, "egress");
    put_word(text, rule->dont_trap, "dont-trap");
    put_word(text, rule->type, flow_type_names[rule->type]);
    put_items(text, rule->match, ARRAY_SIZE(rule->match));
    put_word(text, true, "=>");
    put_actions(text, rule);
}

/* Every dont-trap rule that matches gets its copy and counts it, but a mark stays on the frame. */
bool flow_effect(const struct spw_flow_rule *rule, char text[SPW_FLOW_TEXT_SIZE])
{
    *text = '\0';
    put(text, "=>");
    if (rule->dont_trap)
        put(text, " %u", rule->mark);
    else
        put_actions(text, rule);
    return rule->dont_trap || !rule->count;
}

int spw_flow_format(const struct spw_flow_rule *rule, char *text, size_t size)
{
    char whole[SPW_FLOW_TEXT_SIZE];
    struct flow_spec spec;
    int err = flow_take(&spec, rule);

    if (err)
        return err;
    flow_format(&spec.rule, whole);
    size_t length = strlen(whole);
    if (length >= size)
        return fail(ENOSPC, "the rule's text needs %zu bytes, not %zu; give it SPW_FLOW_TEXT_SIZE",
                    length + 1, size);
    memcpy(text, whole, length + 1);
    return (int)length;
}
