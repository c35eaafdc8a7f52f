/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which objects a raw command makes and which it refers to. Firmware may not check that for uid 0,
 * and a queue whose ring has been freed under it writes to whatever lies there next.
 */
#include "devx.h"

enum {
#define FIELD(layout, field, offset, width) PRM_##layout##__##field = (offset) << 16 | (width),
#include "fields.def"
#undef FIELD
};

enum {
    OP_CREATE_RMP = 0x90c,
    OP_MODIFY_FLOW_TABLE = 0x93c,
    OP_MODIFY_CQ = 0x403,
};
enum { MODIFY_CQ_SELECT = 0x60 << 16 | 32, SELECT_EQ = 8, TO_TABLE = 1, TO_TIR = 2 };
enum { ACTION_REFORMAT = 0x10, ACTION_MODIFY = 0x40, LIST_ENTRY = 8, RQT_ENTRY = 4 };

static const struct {
    const char *name;
    uint16_t create, destroy;
} kinds[] = {
    [KIND_OTHER] = {"object", 0xa00, 0xa03},
    [KIND_CQ] = {"CQ", OP_CREATE_CQ, 0x401},
    [KIND_EQ] = {"EQ", OP_CREATE_EQ, 0x302},
    [KIND_FLOW_COUNTER] = {"flow counter", OP_ALLOC_FLOW_COUNTER, 0x93a},
    [KIND_FLOW_ENTRY] = {"flow entry", OP_SET_FLOW_TABLE_ENTRY, 0x938},
    [KIND_FLOW_GROUP] = {"flow group", OP_CREATE_FLOW_GROUP, 0x934},
    [KIND_FLOW_TABLE] = {"flow table", OP_CREATE_FLOW_TABLE, 0x931},
    [KIND_MKEY] = {"memory key", OP_CREATE_MKEY, 0x202},
    [KIND_MODIFY_HEADER] = {"header change", OP_ALLOC_MODIFY_HEADER_CONTEXT, 0x941},
    [KIND_PD] = {"PD", 0x800, 0x801},
    [KIND_PSV] = {"PSV", OP_CREATE_PSV, 0x601},
    [KIND_Q_COUNTER] = {"queue counter", OP_ALLOC_Q_COUNTER, 0x772},
    [KIND_QP] = {"QP", OP_CREATE_QP, 0x501},
    [KIND_REFORMAT] = {"reformat", OP_ALLOC_PACKET_REFORMAT_CONTEXT, 0x93e},
    [KIND_RMP] = {"RMP", OP_CREATE_RMP, 0x90e},
    [KIND_RQ] = {"RQ", OP_CREATE_RQ, 0x90a},
    [KIND_RQT] = {"RQT", OP_CREATE_RQT, 0x918},
    [KIND_SQ] = {"SQ", OP_CREATE_SQ, 0x906},
    [KIND_TD] = {"transport domain", OP_ALLOC_TRANSPORT_DOMAIN, 0x817},
    [KIND_TIR] = {"TIR", OP_CREATE_TIR, 0x902},
    [KIND_TIS] = {"TIS", OP_CREATE_TIS, 0x914},
    [KIND_UAR] = {"UAR", 0x802, 0x803},
    [KIND_UMEM] = {"UMEM", 0xa08, 0xa0a},
    [KIND_VECTOR] = {.name = "vector"},
};

#define PLACE(layout, field) PRM_##layout##__##field
/* A field of a context that lies within a command. */
#define WITHIN(outer, inner) (((outer) & ~0xffff) + (inner))
#define IN(command, place, layout, field) WITHIN(PLACE(command, place), PLACE(layout, field))
#define OF_WQ(op, command, layout, kind, field)                          \
    {                                                                    \
        op, kind, WITHIN(IN(command, ctx, layout, wq), PLACE(wq, field)) \
    }
#define WQ(op, command, layout)                                                                 \
    OF_WQ(op, command, layout, KIND_PD, pd), OF_WQ(op, command, layout, KIND_UMEM, wq_umem_id), \
        OF_WQ(op, command, layout, KIND_UMEM, dbr_umem_id)

static const struct reference {
    uint16_t opcode;
    enum kind kind;
    uint32_t field;
} references[] = {
    {OP_CREATE_CQ, KIND_UMEM, PLACE(create_cq_in, cq_umem_id)},
    {OP_CREATE_CQ, KIND_UMEM, IN(create_cq_in, cq_context, cqc, dbr_umem_id)},
    {OP_CREATE_CQ, KIND_EQ, IN(create_cq_in, cq_context, cqc, c_eqn_or_apu_element)},
    {OP_CREATE_EQ, KIND_VECTOR, IN(create_eq_in, eq_context_entry, eqc, intr)},
    {OP_CREATE_MKEY, KIND_PD, IN(create_mkey_in, memory_key_mkey_entry, mkc, pd)},
    {OP_CREATE_MKEY, KIND_UMEM, PLACE(create_mkey_in, mkey_umem_id)},
    {OP_CREATE_PSV, KIND_PD, PLACE(create_psv_in, pd)},
    {OP_CREATE_QP, KIND_PD, IN(create_qp_in, qpc, qpc, pd)},
    {OP_CREATE_QP, KIND_CQ, IN(create_qp_in, qpc, qpc, cqn_snd)},
    {OP_CREATE_QP, KIND_CQ, IN(create_qp_in, qpc, qpc, cqn_rcv)},
    {OP_CREATE_QP, KIND_UMEM, IN(create_qp_in, qpc, qpc, dbr_umem_id)},
    {OP_CREATE_QP, KIND_UMEM, PLACE(create_qp_in, wq_umem_id)},
    WQ(OP_CREATE_RMP, create_rmp_in, rmpc),
    WQ(OP_CREATE_RQ, create_rq_in, rqc),
    {OP_CREATE_RQ, KIND_CQ, IN(create_rq_in, ctx, rqc, cqn)},
    {OP_CREATE_RQ, KIND_RMP, IN(create_rq_in, ctx, rqc, rmpn)},
    {OP_CREATE_RQ, KIND_Q_COUNTER, IN(create_rq_in, ctx, rqc, counter_set_id)},
    WQ(OP_CREATE_SQ, create_sq_in, sqc),
    {OP_CREATE_SQ, KIND_CQ, IN(create_sq_in, ctx, sqc, cqn)},
    {OP_CREATE_SQ, KIND_TIS, IN(create_sq_in, ctx, sqc, tis_num_0)},
    {OP_CREATE_TIS, KIND_TD, IN(create_tis_in, ctx, tisc, transport_domain)},
    {OP_CREATE_TIS, KIND_PD, IN(create_tis_in, ctx, tisc, pd)},
    {OP_CREATE_TIR, KIND_TD, IN(create_tir_in, ctx, tirc, transport_domain)},
};

static uint32_t opcode_of(const uint8_t *in)
{
    return prm_get(in, mbox_in, opcode);
}

const char *mlx5_kind_name(enum kind kind)
{
    return kinds[kind].name;
}

bool mlx5_changes_objects(const uint8_t *in)
{
    if (opcode_of(in) == OP_SET_FLOW_TABLE_ENTRY)
        return !prm_get(in, mbox_in, op_mod);
    for (size_t kind = 0; opcode_of(in) && kind < ARRAY_SIZE(kinds); kind++)
        if (kinds[kind].create == opcode_of(in) || kinds[kind].destroy == opcode_of(in))
            return true;
    return false;
}

/* Every steering command has its table's type, and its id if it has one, in the same place. */
static struct name table_named(const uint8_t *in, uint32_t id)
{
    return (struct name){KIND_FLOW_TABLE, prm_get(in, set_fte_in, table_type), id};
}

static uint32_t scope_of_table(const uint8_t *in)
{
    return prm_get(in, set_fte_in, table_type) << 24 | prm_get(in, set_fte_in, table_id);
}

struct name mlx5_name_created(const uint8_t *in, const uint8_t *out)
{
    struct name name = {KIND_OTHER, opcode_of(in), prm_get(out, create_cq_out, cqn)};

    for (enum kind kind = KIND_OTHER + 1; kind < ARRAY_SIZE(kinds); kind++)
        if (kinds[kind].create == opcode_of(in))
            name = (struct name){kind, 0, name.id};
    if (name.kind == KIND_FLOW_TABLE)
        return table_named(in, name.id);
    if (name.kind == KIND_FLOW_GROUP || name.kind == KIND_FLOW_ENTRY)
        name.scope = scope_of_table(in);
    if (name.kind == KIND_FLOW_ENTRY)
        name.id = prm_get(in, set_fte_in, flow_index);
    else if (name.kind == KIND_PSV)
        name.id = prm_get(out, create_psv_out, psv0_index);
    else if (name.kind == KIND_EQ)
        name.id = prm_get(out, create_eq_out, eq_number);
    else if (opcode_of(in) == kinds[KIND_OTHER].create || name.kind == KIND_FLOW_COUNTER ||
             name.kind == KIND_REFORMAT || name.kind == KIND_MODIFY_HEADER)
        name.id = prm_get(out, alloc_flow_counter_out, flow_counter_id);
    return name;
}

const char *mlx5_own_maker(const uint8_t *in)
{
    return opcode_of(in) == kinds[KIND_UAR].create    ? "spw_mlx5_create_uar()"
           : opcode_of(in) == kinds[KIND_UMEM].create ? "spw_mlx5_create_umem()"
                                                      : NULL;
}

bool mlx5_takes_receive_root(const uint8_t *in)
{
    return (mlx5_is_root_table(in) || opcode_of(in) == OP_SET_FLOW_TABLE_ROOT) &&
           prm_get(in, set_fte_in, table_type) == TABLE_RX;
}

bool mlx5_is_root_table(const uint8_t *in)
{
    return opcode_of(in) == OP_CREATE_FLOW_TABLE &&
           !prm_read(in, IN(create_flow_table_in, flow_table_context, flow_table_context, level));
}

struct listing {
    const uint8_t *in, *end;
    void (*found)(struct name name, void *arg);
    void *arg;
};

static void note(const struct listing *listing, enum kind kind, uint32_t id)
{
    listing->found((struct name){kind, 0, id}, listing->arg);
}

static void note_table(const struct listing *listing, uint32_t id)
{
    listing->found(table_named(listing->in, id), listing->arg);
}

static void list_rqs(const struct listing *listing)
{
    const uint8_t *context = prm_at(listing->in, create_rqt_in, rqt_context);
    const uint8_t *at = context + PRM_SIZE(rqtc);

    for (uint32_t left = prm_get(context, rqtc, rqt_actual_size);
         left && at + RQT_ENTRY <= listing->end; left--, at += RQT_ENTRY)
        note(listing, KIND_RQ, load_be32(at) & 0xffffff);
}

static void list_entry(const struct listing *listing)
{
    const uint8_t *in = listing->in, *context = prm_at(in, set_fte_in, flow_context);
    const uint8_t *at = prm_at(context, flow_context, destination);
    uint32_t destinations = prm_get(context, flow_context, destination_list_size);
    uint32_t count = destinations + prm_get(context, flow_context, flow_counter_list_size);

    note_table(listing, prm_get(in, set_fte_in, table_id));
    listing->found((struct name){KIND_FLOW_GROUP, scope_of_table(in),
                                 prm_get(context, flow_context, group_id)},
                   listing->arg);
    if (prm_get(context, flow_context, action) & ACTION_REFORMAT)
        note(listing, KIND_REFORMAT, prm_get(context, flow_context, packet_reformat_id));
    if (prm_get(context, flow_context, action) & ACTION_MODIFY)
        note(listing, KIND_MODIFY_HEADER, prm_get(context, flow_context, modify_header_id));
    for (uint32_t i = 0; i < count && at + LIST_ENTRY <= listing->end; i++, at += LIST_ENTRY) {
        if (i >= destinations)
            note(listing, KIND_FLOW_COUNTER, prm_get(at, flow_counter_list, flow_counter_id));
        else if (prm_get(at, dest_format_struct, destination_type) == TO_TIR)
            note(listing, KIND_TIR, prm_get(at, dest_format_struct, destination_id));
        else if (prm_get(at, dest_format_struct, destination_type) == TO_TABLE)
            note_table(listing, prm_get(at, dest_format_struct, destination_id));
    }
}

uint32_t mlx5_list_references(const uint8_t *in, size_t size,
                              void (*found)(struct name name, void *arg), void *arg)
{
    const struct listing listing = {in, in + size, found, arg};
    const uint8_t *table = prm_at(in, modify_flow_table_in, flow_table_context);
    const uint8_t *tir = prm_at(in, create_tir_in, ctx);

    for (size_t i = 0; i < ARRAY_SIZE(references); i++)
        if (references[i].opcode == opcode_of(in))
            note(&listing, references[i].kind, prm_read(in, references[i].field));
    switch (opcode_of(in)) {
    case OP_CREATE_TIR:
        if (prm_get(tir, tirc, disp_type))
            note(&listing, KIND_RQT, prm_get(tir, tirc, indirect_table));
        else
            note(&listing, KIND_RQ, prm_get(tir, tirc, inline_rqn));
        return 0;
    case OP_CREATE_RQT:
    case OP_MODIFY_RQT:
        list_rqs(&listing);
        return 1U << KIND_RQ;
    case OP_MODIFY_CQ:
        if (prm_get(in, mbox_in, op_mod) || !(prm_read(in, MODIFY_CQ_SELECT) & SELECT_EQ))
            return 0;
        note(&listing, KIND_EQ,
             prm_read(in, IN(modify_cq_in, cq_context, cqc, c_eqn_or_apu_element)));
        return 1U << KIND_EQ;
    case OP_CREATE_FLOW_TABLE:
    case OP_MODIFY_FLOW_TABLE:
        if (prm_get(table, flow_table_context, table_miss_action))
            note_table(&listing, prm_get(table, flow_table_context, table_miss_id));
        return 1U << KIND_FLOW_TABLE;
    case OP_CREATE_FLOW_GROUP:
        note_table(&listing, prm_get(in, create_flow_group_in, table_id));
        return 0;
    case OP_SET_FLOW_TABLE_ENTRY:
        list_entry(&listing);
        return UINT32_MAX;
    default:
        return 0;
    }
}
