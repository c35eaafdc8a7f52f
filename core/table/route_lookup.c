/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A full table is larger than a core's caches, so a lookup mostly waits for memory. A burst goes
 * down the image level by level, with no branch on an address, so that all of its waits overlap.
 *
 * The code is written once, in the compiler's own vectors, and compiled for each kind of CPU. It
 * uses no gather instructions: plain loads are as fast, and on some CPUs much faster. Only IPv6,
 * with its many levels, gains enough from AVX-512's gathers to have a second version.
 */
#include "route_lookup.h"

#include <assert.h>
#include <endian.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/util.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

/* When only FEW of a batch have further to go, each goes alone. */
enum { LANES = 8, BATCH = 64, FEW = 4 };

typedef uint32_t lanes __attribute__((vector_size(4 * LANES)));
typedef uint32_t loose_lanes __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
typedef int32_t signed_lanes __attribute__((vector_size(4 * LANES)));
typedef uint64_t lane_pairs __attribute__((vector_size(4 * LANES)));

/* A word for each address of a batch. */
union column {
    uint32_t at[BATCH];
    lanes rows[BATCH / LANES];
};

/* All ones in the lanes that have this bit. */
#define WHERE(entries, bit) ((lanes)((signed_lanes)((entries) << __builtin_clz(bit)) >> 31))

static_assert(BYTE_ORDER == LITTLE_ENDIAN, "a narrow cell is cut out of its word by a shift");

/* The 32 bits of the address among which that depth lies. */
ALWAYS_INLINE uint32_t word_at(const uint8_t *address, unsigned depth)
{
    uint32_t word;

    memcpy(&word, address + (size_t)depth / 32 * 4, sizeof(word));
    return word;
}

/* Where in that word the slot is. */
ALWAYS_INLINE unsigned slot_shift_at(unsigned depth)
{
    return (depth & 24) + 8 - stride_at(depth) - depth % 8;
}

ALWAYS_INLINE uint32_t cell_mask(unsigned width)
{
    return UINT32_MAX >> (32 - (8U << width));
}

ALWAYS_INLINE uint32_t top_entry(const struct route_image *image, const uint8_t *address)
{
    return load_cell(&image->top[be32toh(word_at(address, 0)) >> (32 - TOP_BITS)], 2);
}

ALWAYS_INLINE uint32_t finish_alone(const struct route_image *image, const uint8_t *address,
                                    uint32_t entry, unsigned depth)
{
    for (; entry & ENTRY_NODE; depth += stride_at(depth))
        entry = follow(image->top, image->width, entry, slot_at(address, depth));
    return entry - 1;
}

/* Replaces each offset by the cell there. */
ALWAYS_INLINE void load_cells(const struct route_image *image, union column *offsets,
                              unsigned width, size_t rows)
{
    for (uint32_t *row = offsets->at; row < offsets->at + rows * LANES; row += LANES) {
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            row[i] = load_cell((const uint8_t *)image->top + row[i], width);
    }
}

/*
 * Does follow() for every entry that refers to a node. The others read the top's start, and ignore
 * it. `words` has each address's word_at() this depth.
 */
ALWAYS_INLINE void descend(const struct route_image *image, union column *entries,
                           const void *words, unsigned depth, size_t rows)
{
    const unsigned width = image->width, stride = stride_at(depth);
    const unsigned slot_shift = slot_shift_at(depth);
    const uint32_t leaf_mask = cell_mask(width);
    union column within, loaded;

    for (size_t row = 0; row < rows; row++) {
        const lanes entry = entries->rows[row];
        const lanes slot = ((const loose_lanes *)words)[row] >> slot_shift & ((1U << stride) - 1);
        const lanes widths = (WHERE(entry, ENTRY_INNER) & (2 - width)) + width;

        within.rows[row] = slot >> (entry & ENTRY_SHIFT) << widths;
        loaded.rows[row] =
            ((entry & ENTRY_OFFSET) + (within.rows[row] & ~3U)) & WHERE(entry, ENTRY_NODE);
    }
    load_cells(image, &loaded, 2, rows);
    for (size_t row = 0; row < rows; row++) {
        const lanes entry = entries->rows[row], node = WHERE(entry, ENTRY_NODE);
        const lanes cell = loaded.rows[row] >> ((within.rows[row] & 3) << 3) &
                           (WHERE(entry, ENTRY_INNER) | leaf_mask);

        entries->rows[row] = (cell & node) | (entry & ~node);
    }
}

/* IPv4's usual case, in half the steps: false if an address has a route longer than 24 nearby. */
ALWAYS_INLINE bool finish_in_leaves(const struct route_image *image, unsigned width,
                                    const union column *entries, const void *addresses,
                                    uint32_t *values, size_t rows)
{
    union column cells;
    lanes all = {0};

    for (size_t row = 0; row < rows; row++) {
        const lanes entry = entries->rows[row];
        const lanes slot = ((const loose_lanes *)addresses)[row] >> 16 & 0xff;

        cells.rows[row] = ((entry & ENTRY_OFFSET) + (slot >> (entry & ENTRY_SHIFT) << width)) &
                          WHERE(entry, ENTRY_NODE);
        all |= entry;
    }
    const lane_pairs inner = (lane_pairs)(all & ENTRY_INNER);
    if (inner[0] | inner[1] | inner[2] | inner[3])
        return false;
    load_cells(image, &cells, width, rows);
    for (size_t row = 0; row < rows; row++) {
        const lanes entry = entries->rows[row], node = WHERE(entry, ENTRY_NODE);

        ((loose_lanes *)values)[row] = ((cells.rows[row] & node) | (entry & ~node)) - 1;
    }
    return true;
}

/* A bit for each entry that refers to a node. index_of() tells which. */
ALWAYS_INLINE uint64_t still_going(const union column *entries, size_t rows)
{
    lanes marks = {0};

    while (rows--)
        marks = marks << 1 | entries->rows[rows] >> 31;
    const lane_pairs pairs = (lane_pairs)marks;
    return pairs[0] | pairs[1] << 8 | pairs[2] << 16 | pairs[3] << 24;
}

ALWAYS_INLINE size_t index_of(size_t bit)
{
    return bit % 8 * LANES + bit / 8 % 4 * 2 + bit / 32;
}

/* Whole rows of addresses that lie `size` bytes apart. */
ALWAYS_INLINE void look_up_rows(const struct route_image *image, const uint8_t *addresses,
                                size_t size, uint32_t *values, size_t rows)
{
    union column entries, words;
    unsigned depth = TOP_BITS;
    uint64_t going;

    for (size_t first = 0; first < rows * LANES; first += LANES) {
        UNROLLED
        for (size_t i = 0; i < LANES; i++)
            entries.at[first + i] = top_entry(image, addresses + (first + i) * size);
    }
    if (size == 4 &&
        (image->width == 0   ? finish_in_leaves(image, 0, &entries, addresses, values, rows)
         : image->width == 1 ? finish_in_leaves(image, 1, &entries, addresses, values, rows)
                             : finish_in_leaves(image, 2, &entries, addresses, values, rows)))
        return;

    while (__builtin_popcountll(going = still_going(&entries, rows)) > FEW) {
        const bool needs_words = size != 4 && (depth == TOP_BITS || depth % 32 == 0);

        for (size_t first = 0; needs_words && first < rows * LANES; first += LANES) {
            UNROLLED
            for (size_t i = 0; i < LANES; i++)
                words.at[first + i] = word_at(addresses + (first + i) * size, depth);
        }
        descend(image, &entries, size == 4 ? (const void *)addresses : &words, depth, rows);
        depth += stride_at(depth);
    }
    for (size_t row = 0; row < rows; row++)
        ((loose_lanes *)values)[row] = entries.rows[row] - 1;
    for (; going; going &= going - 1) {
        const size_t i = index_of((size_t)__builtin_ctzll(going));

        values[i] = finish_alone(image, addresses + i * size, entries.at[i], depth);
    }
}

ALWAYS_INLINE void look_up(const struct route_image *image, const uint8_t *addresses, size_t size,
                           uint32_t *values, size_t count)
{
    size_t done = 0;

    if (unlikely(!image)) {
        for (size_t i = 0; i < count; i++)
            values[i] = SPW_NO_ROUTE;
        return;
    }
    for (size_t rows; (rows = min_u64(count - done, BATCH) / LANES); done += rows * LANES)
        look_up_rows(image, addresses + done * size, size, values + done, rows);
    for (size_t i = done; i < count; i++)
        values[i] = top_entry(image, addresses + i * size);
    for (size_t i = done; i < count; i++)
        values[i] = finish_alone(image, addresses + i * size, values[i], TOP_BITS);
}

#define DEFINE_LOOKUP(name, size, attributes)                                              \
    attributes static void name(const struct route_image *image, const uint8_t *addresses, \
                                uint32_t *values, size_t count)                            \
    {                                                                                      \
        look_up(image, addresses, size, values, count);                                    \
    }

DEFINE_LOOKUP(lookup4, 4, )
DEFINE_LOOKUP(lookup6, 16, )
#ifdef __x86_64__
DEFINE_LOOKUP(lookup4_avx2, 4, __attribute__((target("avx2,bmi,bmi2,movbe,popcnt"))))
DEFINE_LOOKUP(lookup6_avx2, 16, __attribute__((target("avx2,bmi,bmi2,movbe,popcnt"))))

#define AVX512 __attribute__((target("avx512f,avx512dq,bmi,bmi2,movbe,popcnt")))
enum { WIDE_LANES = 16, WIDE_ROWS = BATCH / WIDE_LANES };

typedef uint32_t wide_lanes __attribute__((vector_size(4 * WIDE_LANES)));

ALWAYS_INLINE AVX512 __mmask16 having(wide_lanes entries, uint32_t bit)
{
    return _mm512_movepi32_mask((__m512i)(entries << __builtin_clz(bit)));
}

/* word_at() of 16 IPv6 addresses. */
ALWAYS_INLINE AVX512 wide_lanes wide_words_at(const uint8_t *addresses, unsigned depth)
{
    const wide_lanes firsts = {0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28};
    const __m512i picks = (__m512i)(firsts + depth / 32);
    const __m512i_u *fours = (const void *)addresses;

    return (wide_lanes)_mm512_mask_blend_epi32(
        0xff00, _mm512_permutex2var_epi32(fours[0], picks, fours[1]),
        _mm512_permutex2var_epi32(fours[2], picks, fours[3]));
}

/* As descend(). A gather reads each aligned word whole, which is all that the writer relies on. */
ALWAYS_INLINE AVX512 wide_lanes wide_descend(const struct route_image *image, wide_lanes entries,
                                             wide_lanes words, unsigned depth)
{
    const unsigned width = image->width, stride = stride_at(depth);
    const __mmask16 nodes = having(entries, ENTRY_NODE), inner = having(entries, ENTRY_INNER);
    const wide_lanes slots = words >> slot_shift_at(depth) & ((1U << stride) - 1);
    const wide_lanes cells = slots >> (entries & ENTRY_SHIFT);
    const wide_lanes within =
        (wide_lanes)_mm512_mask_slli_epi32((__m512i)(cells << width), inner, (__m512i)cells, 2);
    const __m512i offsets = (__m512i)((entries & ENTRY_OFFSET) + (within & ~3U));
    const __m512i loaded =
        _mm512_mask_i32gather_epi32((__m512i)entries, nodes, offsets, image->top, 1);

    return (wide_lanes)_mm512_mask_and_epi32(loaded, _kandn_mask16(inner, nodes),
                                             (__m512i)((wide_lanes)loaded >> ((within & 3) << 3)),
                                             _mm512_set1_epi32((int)cell_mask(width)));
}

/* As look_up_rows(), for IPv6. */
ALWAYS_INLINE AVX512 void look_up_wide_rows(const struct route_image *image,
                                            const uint8_t *addresses, uint32_t *values, size_t rows)
{
    wide_lanes entries[WIDE_ROWS], words[WIDE_ROWS];
    unsigned depth = TOP_BITS;
    uint64_t going = 0;

    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        const wide_lanes word = words[row] = wide_words_at(addresses + row * WIDE_LANES * 16, 0);
        const __m512i firsts = (__m512i)((word & 0xff) << 8 | (word >> 8 & 0xff));

        entries[row] = (wide_lanes)_mm512_i32gather_epi32(firsts, image->top, 4);
        going |= (uint64_t)having(entries[row], ENTRY_NODE) << row * WIDE_LANES;
    }
    for (; __builtin_popcountll(going) > FEW; depth += stride_at(depth)) {
        going = 0;
        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            if (depth % 32 == 0)
                words[row] = wide_words_at(addresses + row * WIDE_LANES * 16, depth);
            entries[row] = wide_descend(image, entries[row], words[row], depth);
            going |= (uint64_t)having(entries[row], ENTRY_NODE) << row * WIDE_LANES;
        }
    }
    UNROLLED
    for (size_t row = 0; row < rows; row++)
        _mm512_storeu_si512(values + row * WIDE_LANES, (__m512i)(entries[row] - 1));
    for (; going; going &= going - 1) {
        const size_t i = (size_t)__builtin_ctzll(going);

        values[i] = finish_alone(image, addresses + i * 16, values[i] + 1, depth);
    }
}

AVX512 static void lookup6_avx512(const struct route_image *image, const uint8_t *addresses,
                                  uint32_t *values, size_t count)
{
    size_t done = 0;

    for (; image && count - done >= BATCH; done += BATCH)
        look_up_wide_rows(image, addresses + done * 16, values + done, WIDE_ROWS);
    if (image && count - done == BATCH / 2)
        look_up_wide_rows(image, addresses + done * 16, values + done, WIDE_ROWS / 2);
    else if (done < count)
        lookup6_avx2(image, addresses + done * 16, values + done, count - done);
}

/* The two later extensions rule out the CPUs whose microcode slows gathers against Downfall. */
static bool has_fast_gathers(void)
{
#ifdef __SANITIZE_THREAD__
    return false; /* it cannot see that a gather is ordered as load_cell() is */
#endif
    return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vbmi2") &&
           __builtin_cpu_supports("avx512bf16");
}
#endif

route_lookup *route_lookup_for(unsigned version)
{
#ifdef __x86_64__
    if (version == IPV6 && simd_allowed(512) && has_fast_gathers())
        return lookup6_avx512;
    if (simd_allowed(256) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
        return version == IPV4 ? lookup4_avx2 : lookup6_avx2;
#endif
    return version == IPV4 ? lookup4 : lookup6;
}
