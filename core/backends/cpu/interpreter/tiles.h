/* tiles.h: each primitive, applied to a tile of vectors. Built once for each instruction set. */
#ifndef INGOT_TILES_H
#define INGOT_TILES_H

#include "backends/cpu/prelude/sum.h"
#include "base/dtype.h"
#include "ir/ir.h"

/* An argument's step is 0 if one vector serves for the whole tile. */
typedef struct {
    void *result;
    const void *args[3];
    int64_t steps[3];
    int64_t vectors;
    int lanes; /* that are valid, in each run */
} tile_call;

typedef void (*tile_function)(const tile_call *);

/* An f32 or i32 argument may lie in a tensor's own memory. */
typedef vf32 __attribute__((aligned(1))) argument_f32;
typedef vi32 __attribute__((aligned(1))) argument_i32;
typedef vbool argument_bool;
typedef vi64 argument_i64;
typedef vf64 argument_f64;

#define ARG(type, n) ((const argument_##type *)call.args[n])[i * call.steps[n]]

#define DEFINE_TILE(name, result_type, expression)           \
    static void tile_##name(const tile_call *given)          \
    {                                                        \
        const tile_call call = *given;                       \
        for (int64_t i = 0; i < call.vectors; i++)           \
            ((v##result_type *)call.result)[i] = expression; \
    }

/* Here `bool` is part of names, so it must not expand. */
#undef bool

#define DEFINE_UNARY(TYPE, type, name) \
    DEFINE_TILE(name##_##type, type, v_##name##_##type(ARG(type, 0)))
#define DEFINE_BINARY(TYPE, type, name) \
    DEFINE_TILE(name##_##type, type, v_##name##_##type(ARG(type, 0), ARG(type, 1)))
#define DEFINE_TERNARY(TYPE, type, name) \
    DEFINE_TILE(name##_##type, type, v_##name##_##type(ARG(type, 0), ARG(type, 1), ARG(type, 2)))
#define DEFINE_COMPARE(TYPE, type, name) \
    DEFINE_TILE(name##_##type, bool, v_##name##_##type(ARG(type, 0), ARG(type, 1)))
#define DEFINE_SELECT(TYPE, type, name) \
    DEFINE_TILE(name##_##type, type, v_##name##_##type(ARG(bool, 0), ARG(type, 1), ARG(type, 2)))
#define DEFINE_PRIMITIVE(id, name, form, types, cost) types(DEFINE_##form, name)
INGOT_PRIMITIVES(DEFINE_PRIMITIVE)

/* By opcode and the type that it works on. */
#define ENTRY(TYPE, type, id, name) [INGOT_##id][INGOT_##TYPE] = tile_##name##_##type,
#define ENTRIES(id, name, form, types, cost) types(ENTRY, id, name)
static const tile_function tile_primitives[INGOT_PRIMITIVE_COUNT][INGOT_DTYPE_COUNT] = {
    INGOT_PRIMITIVES(ENTRIES)};

// clang-format off
#define CASTS(X)                                                                                   \
    X(BOOL, bool, I32, i32) X(BOOL, bool, I64, i64) X(BOOL, bool, F32, f32) X(BOOL, bool, F64, f64)\
    X(I32, i32, BOOL, bool) X(I32, i32, I64, i64)   X(I32, i32, F32, f32)   X(I32, i32, F64, f64)  \
    X(I64, i64, BOOL, bool) X(I64, i64, I32, i32)   X(I64, i64, F32, f32)   X(I64, i64, F64, f64)  \
    X(F32, f32, BOOL, bool) X(F32, f32, I32, i32)   X(F32, f32, I64, i64)   X(F32, f32, F64, f64)  \
    X(F64, f64, BOOL, bool) X(F64, f64, I32, i32)   X(F64, f64, I64, i64)   X(F64, f64, F32, f32)
#define NARROWINGS(X) X(U8, u8, i32) X(I8, i8, i32) X(I16, i16, i32) X(F16, f16, f32) X(BF16, bf16, f32)
#define ENCODINGS(X) X(F16, f16, f32, i32) X(BF16, bf16, f32, i32) X(F32, f32, f32, i32) X(F64, f64, f64, i64)
#define FOLDS(X)                                                                                   \
    INGOT_NUMBERS(X, ADD, add) INGOT_NUMBERS(X, MUL, mul) INGOT_NUMBERS(X, MIN, min)               \
    INGOT_NUMBERS(X, MAX, max) INGOT_BITS(X, AND, and) INGOT_BITS(X, OR, or)
// clang-format on

#define DEFINE_CAST(TO, to, FROM, from) \
    DEFINE_TILE(to##_from_##from, to, v_##to##_from_##from(ARG(from, 0)))
#define CAST_ENTRY(TO, to, FROM, from) [INGOT_##TO][INGOT_##FROM] = tile_##to##_from_##from,
CASTS(DEFINE_CAST)
static const tile_function tile_casts[INGOT_DTYPE_COUNT][INGOT_DTYPE_COUNT] = {CASTS(CAST_ENTRY)};

#define DEFINE_NARROW(DTYPE, name, type) \
    DEFINE_TILE(narrow_##name, type, v_narrow_##name(ARG(type, 0)))
#define NARROW_ENTRY(DTYPE, name, type) [INGOT_##DTYPE] = tile_narrow_##name,
NARROWINGS(DEFINE_NARROW)
static const tile_function tile_narrowings[INGOT_DTYPE_COUNT] = {NARROWINGS(NARROW_ENTRY)};

#define DEFINE_ENCODING(DTYPE, name, type, bits) \
    DEFINE_TILE(to_bits_##name, bits, v_to_bits_##name(ARG(type, 0)))
#define ENCODING_ENTRY(DTYPE, name, type, bits) [INGOT_##DTYPE] = tile_to_bits_##name,
ENCODINGS(DEFINE_ENCODING)
static const tile_function tile_encodings[INGOT_DTYPE_COUNT] = {ENCODINGS(ENCODING_ENTRY)};
DEFINE_TILE(from_bits_f32, f32, v_from_bits_f32(ARG(i32, 0)))
DEFINE_TILE(from_bits_f64, f64, v_from_bits_f64(ARG(i64, 0)))

/* tile_fold folds args[0] into the one vector `result`; args[1] holds the identity, for the lanes
 * past the end. tile_finish folds the lanes of that vector. */
#define DEFINE_FOLD(TYPE, type, ID, name)                                                          \
    static void tile_fold_##name##_##type(const tile_call *given)                                  \
    {                                                                                              \
        const tile_call call = *given;                                                             \
        v##type folded = *(v##type *)call.result;                                                  \
        int64_t i = 0;                                                                             \
        for (; i < call.lanes / V_LANES; i++)                                                      \
            folded = v_##name##_##type(folded, ARG(type, 0));                                      \
        if (i < call.vectors)                                                                      \
            folded = v_##name##_##type(folded, v_where_##type(v_lanes_below(call.lanes % V_LANES), \
                                                              ARG(type, 0), ARG(type, 1)));        \
        *(v##type *)call.result = folded;                                                          \
    }                                                                                              \
    DEFINE_TILE(finish_##name##_##type, type, v_fold_##name##_##type(ARG(type, 0)))
#define FOLD_ENTRY(TYPE, type, ID, name) \
    [INGOT_##ID][INGOT_##TYPE] = {tile_fold_##name##_##type, tile_finish_##name##_##type},
FOLDS(DEFINE_FOLD)
static const struct {
    tile_function fold, finish;
} tile_reductions[INGOT_PRIMITIVE_COUNT][INGOT_DTYPE_COUNT] = {FOLDS(FOLD_ENTRY)};

/* Memory accesses. A gather's offsets are args[0]; a scatter's value and offsets args[0] and [1].
 */
typedef struct {
    char *starts[TILE_VECTORS];
    int64_t stride;
    int count, pitch; /* run r has `lanes` lanes, from vector r * pitch of the tile */
} tile_runs;

typedef void (*tile_access)(const tile_call *, const tile_runs *);

/* The common case has its own loop, in which the stride and the lane count are constants. */
#define DEFINE_ACCESS(name, bytes, dense, statement)                       \
    static void tile_##name(const tile_call *given, const tile_runs *runs) \
    {                                                                      \
        const tile_call call = *given;                                     \
        const int64_t given_stride = runs->stride;                         \
        for (int64_t run = 0; run < runs->count; run++) {                  \
            char *at = runs->starts[run];                                  \
            int64_t i = run * runs->pitch;                                 \
            const int64_t ragged = i + call.lanes / V_LANES;               \
            const int64_t end = ragged + (call.lanes % V_LANES != 0);      \
            for (; (dense) && given_stride == 1 && i < ragged; i++) {      \
                const int64_t stride = 1;                                  \
                const int n = V_LANES;                                     \
                statement;                                                 \
                at += (int64_t)V_LANES * (bytes);                          \
            }                                                              \
            for (; i < end; i++) {                                         \
                const int64_t stride = given_stride;                       \
                const int n = i < ragged ? V_LANES : call.lanes % V_LANES; \
                statement;                                                 \
                at += stride * V_LANES * (bytes);                          \
            }                                                              \
        }                                                                  \
    }

#define RESULT(type) ((v##type *)call.result)[i]
#define DEFINE_ACCESSES(DTYPE, name, type)                                    \
    DEFINE_ACCESS(load_##name, ingot_dtype_size(INGOT_##DTYPE), true,         \
                  RESULT(type) = v_load_##name(at, stride, n))                \
    DEFINE_ACCESS(store_##name, ingot_dtype_size(INGOT_##DTYPE), true,        \
                  v_store_##name(at, stride, n, ARG(type, 0)))                \
    DEFINE_ACCESS(gather_##name, ingot_dtype_size(INGOT_##DTYPE), false,      \
                  RESULT(type) = v_gather_##name(at, stride, n, ARG(i64, 0))) \
    DEFINE_ACCESS(scatter_##name, ingot_dtype_size(INGOT_##DTYPE), false,     \
                  v_scatter_##name(at, stride, n, ARG(i64, 1), ARG(type, 0))) \
    DEFINE_ACCESS(scatter_add_##name, ingot_dtype_size(INGOT_##DTYPE), false, \
                  v_scatter_add_##name(at, stride, n, ARG(i64, 1), ARG(type, 0)))
#define ACCESS_ENTRY(DTYPE, name, type)    \
    [INGOT_##DTYPE] = {tile_load_##name,   \
                       tile_store_##name,  \
                       tile_gather_##name, \
                       {tile_scatter_##name, tile_scatter_add_##name}},
INGOT_STORED_TYPES(DEFINE_ACCESSES)
DEFINE_ACCESS(add_to_f32, 4, true,
              v_store_f32(at, stride, n, v_add_f32(v_load_f32(at, stride, n), ARG(f32, 0))))
static const struct {
    tile_access load, store, gather, scatter[2];
} tile_accesses[INGOT_DTYPE_COUNT] = {INGOT_STORED_TYPES(ACCESS_ENTRY)};

#define bool _Bool

#endif
