/* primitives.h: the arithmetic that every engine spells, as v_<name>_<type>.
 *
 * Values have five types: bool, i32, i64, f32 and f64. All arguments of a primitive share one type,
 * except the bool condition of `where`. Integers wrap. On bool, `and`, `or`, `xor`, `not` are
 * logic. */
#ifndef INGOT_PRIMITIVES_H
#define INGOT_PRIMITIVES_H

/* Each set of types calls F(TYPE, type, ...) for its members. */
#define INGOT_FLOATS(F, ...) F(F32, f32, __VA_ARGS__) F(F64, f64, __VA_ARGS__)
#define INGOT_LONGS(F, ...) F(I64, i64, __VA_ARGS__)
#define INGOT_INTEGERS(F, ...) F(I32, i32, __VA_ARGS__) INGOT_LONGS(F, __VA_ARGS__)
#define INGOT_NUMBERS(F, ...) INGOT_INTEGERS(F, __VA_ARGS__) INGOT_FLOATS(F, __VA_ARGS__)
#define INGOT_BITS(F, ...) F(BOOL, bool, __VA_ARGS__) INGOT_INTEGERS(F, __VA_ARGS__)
#define INGOT_VALUES(F, ...) F(BOOL, bool, __VA_ARGS__) INGOT_NUMBERS(F, __VA_ARGS__)

/* Cost is roughly the number of instructions. */
// clang-format off
/*    id        name      form     types           cost */
#define INGOT_PRIMITIVES(X)                                                                        \
    X(NEG,      neg,      UNARY,   INGOT_NUMBERS,  1)                                              \
    X(ABS,      abs,      UNARY,   INGOT_NUMBERS,  1)                                              \
    X(NOT,      not,      UNARY,   INGOT_BITS,     1)                                              \
    X(FLOOR,    floor,    UNARY,   INGOT_FLOATS,   1)                                              \
    X(CEIL,     ceil,     UNARY,   INGOT_FLOATS,   1)                                              \
    X(TRUNC,    trunc,    UNARY,   INGOT_FLOATS,   1)                                              \
    X(ROUND,    round,    UNARY,   INGOT_FLOATS,   1)  /* ties to even */                          \
    X(SQRT,     sqrt,     UNARY,   INGOT_FLOATS,   8)                                              \
    X(EXP,      exp,      UNARY,   INGOT_FLOATS,   16)                                             \
    X(EXPM1,    expm1,    UNARY,   INGOT_FLOATS,   20)                                             \
    X(LOG,      log,      UNARY,   INGOT_FLOATS,   20)                                             \
    X(LOG1P,    log1p,    UNARY,   INGOT_FLOATS,   28)                                             \
    X(TANH,     tanh,     UNARY,   INGOT_FLOATS,   28)                                             \
    X(ERF,      erf,      UNARY,   INGOT_FLOATS,   32)                                             \
    X(SIN,      sin,      UNARY,   INGOT_FLOATS,   24)                                             \
    X(COS,      cos,      UNARY,   INGOT_FLOATS,   24)                                             \
    X(LGAMMA,   lgamma,   UNARY,   INGOT_FLOATS,   70)                                             \
    X(DIGAMMA,  digamma,  UNARY,   INGOT_FLOATS,   60) /* -inf at +0, NaN at negative integers */  \
    X(ADD,      add,      BINARY,  INGOT_NUMBERS,  1)                                              \
    X(SUB,      sub,      BINARY,  INGOT_NUMBERS,  1)                                              \
    X(MUL,      mul,      BINARY,  INGOT_NUMBERS,  1)                                              \
    X(DIV,      div,      BINARY,  INGOT_NUMBERS,  6)  /* integers truncate; x / 0 is 0 */         \
    X(FMOD,     fmod,     BINARY,  INGOT_NUMBERS,  24) /* as C's fmod and %; integer x % 0 is 0 */ \
    X(POW,      pow,      BINARY,  INGOT_FLOATS,   70)                                             \
    X(MIN,      min,      BINARY,  INGOT_NUMBERS,  2)  /* NaN wins; of equals, the first */        \
    X(MAX,      max,      BINARY,  INGOT_NUMBERS,  2)                                              \
    X(COPYSIGN, copysign, BINARY,  INGOT_FLOATS,   2)                                              \
    X(FMA,      fma,      TERNARY, INGOT_FLOATS,   1)  /* rounds once, if the processor can */     \
    X(AND,      and,      BINARY,  INGOT_BITS,     1)                                              \
    X(OR,       or,       BINARY,  INGOT_BITS,     1)                                              \
    X(XOR,      xor,      BINARY,  INGOT_BITS,     1)                                              \
    X(SHIFT,    shift,    BINARY,  INGOT_INTEGERS, 1)  /* right, unsigned, modulo the width */     \
    X(THREEFRY, threefry, BINARY,  INGOT_LONGS,    72) /* of a counter and a key; word 0 is low */ \
    X(EQ,       eq,       COMPARE, INGOT_VALUES,   1)                                              \
    X(NE,       ne,       COMPARE, INGOT_VALUES,   1)                                              \
    X(LT,       lt,       COMPARE, INGOT_NUMBERS,  1)                                              \
    X(LE,       le,       COMPARE, INGOT_NUMBERS,  1)                                              \
    X(WHERE,    where,    SELECT,  INGOT_VALUES,   1)

/* What memory can hold, and the type of value that it loads as. */
/*    dtype name  type */
#define INGOT_STORED_TYPES(X)                                                                      \
    X(BOOL, bool, bool)                                                                            \
    X(U8,   u8,   i32)                                                                             \
    X(I8,   i8,   i32)                                                                             \
    X(I16,  i16,  i32)                                                                             \
    X(I32,  i32,  i32)                                                                             \
    X(I64,  i64,  i64)                                                                             \
    X(F16,  f16,  f32)                                                                             \
    X(BF16, bf16, f32)                                                                             \
    X(F32,  f32,  f32)                                                                             \
    X(F64,  f64,  f64)
// clang-format on

#endif
