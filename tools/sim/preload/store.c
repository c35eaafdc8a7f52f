/* SPDX-License-Identifier: BSD-3-Clause */
#include "preload/store.h"

#include <string.h>

enum { REX_R = 4, REX_W = 8 };
enum { PREFIX_OPERAND = 0x66, PREFIX_REPEAT = 0xf3, PREFIX_DOUBLE = 0xf2 };
enum { VEX_2 = 0xc5, VEX_3 = 0xc4 };

/* An opcode's map is its high byte. */
enum opcode {
    MOV_BYTE = 0x88,
    MOV = 0x89,
    MOV_BYTE_IMMEDIATE = 0xc6,
    MOV_IMMEDIATE = 0xc7,
    MOVS_SCALAR = 0x111,
    MOVLPS = 0x113,
    MOVD = 0x17e,
    MOVNTI = 0x1c3,
    MOVQ = 0x1d6,
    MOVBE = 0x2f1,
};

struct instruction {
    unsigned prefix, rex, opcode, reg;
    const uint8_t *next;
};

static void read_vex(struct instruction *instruction, const uint8_t *at)
{
    static const uint8_t prefixes[] = {0, PREFIX_OPERAND, PREFIX_REPEAT, PREFIX_DOUBLE};
    bool is_long = at[0] == VEX_3;
    const uint8_t *last = at + 1 + is_long;

    instruction->rex = (at[1] & 0x80 ? 0 : REX_R) | (is_long && *last & 0x80 ? REX_W : 0);
    instruction->prefix = prefixes[*last & 3];
    instruction->opcode = (is_long ? at[1] & 0x1fu : 1) << 8 | last[1];
    instruction->next = last + 2;
}

static void read_opcode(struct instruction *instruction, const uint8_t *at)
{
    unsigned map = 0;

    /* Assemblers pad with the CS and DS prefixes, which do nothing. */
    for (; *at == PREFIX_OPERAND || *at == PREFIX_REPEAT || *at == PREFIX_DOUBLE || *at == 0x2e ||
           *at == 0x3e;
         at++)
        if (*at >= PREFIX_OPERAND)
            instruction->prefix = *at;
    if (*at == VEX_2 || *at == VEX_3) {
        read_vex(instruction, at);
        return;
    }
    if ((*at & 0xf0) == 0x40)
        instruction->rex = *at++;
    if (*at == 0x0f)
        map = at[1] == 0x38 ? 2 : 1;
    instruction->opcode = map << 8 | at[map];
    instruction->next = at + map + 1;
}

static void skip_address(struct instruction *instruction)
{
    unsigned modrm = *instruction->next++, mode = modrm >> 6, base = modrm & 7;

    instruction->reg = (modrm >> 3 & 7) | (instruction->rex & REX_R ? 8 : 0);
    if (base == 4)
        base = *instruction->next++ & 7;
    if (mode == 1)
        instruction->next += 1;
    else if (mode == 2 || (mode == 0 && base == 5))
        instruction->next += 4;
}

static uint64_t general_register(const ucontext_t *context, unsigned number)
{
    static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};

    return (uint64_t)context->uc_mcontext.gregs[places[number]];
}

static uint64_t read_immediate(struct instruction *instruction, unsigned size)
{
    int32_t value = 0;

    size = size < 4 ? size : 4;
    memcpy(&value, instruction->next, size);
    instruction->next += size;
    return (uint64_t)(int64_t)value;
}

/* 0 if it is not a store from a vector register that fits. */
static unsigned vector_size(const struct instruction *instruction)
{
    switch (instruction->opcode) {
    case MOVS_SCALAR:
        return instruction->prefix == PREFIX_DOUBLE   ? 8
               : instruction->prefix == PREFIX_REPEAT ? 4
                                                      : 0;
    case MOVD:
        return instruction->rex & REX_W ? 8 : 4;
    case MOVLPS:
    case MOVQ:
        return 8;
    default:
        return 0;
    }
}

bool store_decode(struct store *store, const ucontext_t *context)
{
    const uint8_t *start = (const uint8_t *)context->uc_mcontext.gregs[REG_RIP];
    struct instruction instruction = {0};

    read_opcode(&instruction, start);
    skip_address(&instruction);
    uint64_t value = general_register(context, instruction.reg);
    unsigned size = instruction.rex & REX_W ? 8 : instruction.prefix == PREFIX_OPERAND ? 2 : 4;

    if (instruction.opcode == MOV_BYTE || instruction.opcode == MOV_BYTE_IMMEDIATE)
        size = 1;
    if (instruction.opcode == MOV_IMMEDIATE || instruction.opcode == MOV_BYTE_IMMEDIATE) {
        value = read_immediate(&instruction, size);
    } else if (instruction.opcode == MOVBE) {
        value = __builtin_bswap64(value) >> (64 - 8 * size);
    } else if (instruction.opcode != MOV && instruction.opcode != MOV_BYTE &&
               instruction.opcode != MOVNTI) {
        size = vector_size(&instruction);
        memcpy(&value, &context->uc_mcontext.fpregs->_xmm[instruction.reg], sizeof(value));
    }
    memcpy(store->bytes, &value, sizeof(value));
    store->size = size;
    store->instruction_bytes = (unsigned)(instruction.next - start);
    return size;
}
