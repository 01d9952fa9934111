/* values.h: the exact primitives, casts and memory accesses, on scalars, in both languages. */
typedef bool vbool;
typedef int vi32;
typedef long vi64;
typedef float vf32;
#ifdef USES_F64
typedef double vf64;
#endif

// clang-format off
#define CONVERT(name, to, from, result) FUNCTION to name(from a) { return result; }
#define UNARY(name, type, result) FUNCTION v##type v_##name(v##type a) { return result; }
#define BINARY(name, type, result) FUNCTION v##type v_##name(v##type a, v##type b) { return result; }
#define COMPARE(name, type, result) FUNCTION vbool v_##name(v##type a, v##type b) { return result; }

#define DEFINE_VALUE(type, suffix)                                                                 \
    COMPARE(eq##suffix, type, a == b)                                                              \
    COMPARE(ne##suffix, type, a != b)                                                              \
    FUNCTION v##type v_where##suffix(vbool c, v##type a, v##type b) { return c ? a : b; }

#define DEFINE_NUMBER(type, scalar, pattern)                                                       \
    DEFINE_VALUE(type, _##type)                                                                    \
    CONVERT(v_bits_##type, v##type, pattern, BITS_AS(scalar, a))                                   \
    CONVERT(v_raw_##type, pattern, v##type, BITS_AS(pattern, a))                                   \
    CONVERT(v_bool_from_##type, vbool, v##type, a != 0)                                            \
    CONVERT(v_##type##_from_bool, v##type, vbool, (scalar)(a ? 1 : 0))                             \
    COMPARE(lt_##type, type, a < b)                                                                \
    COMPARE(le_##type, type, a <= b)

/* Unsigned arithmetic wraps. A plainer abs would become llvm.abs, which Oclgrind cannot run. */
#define DEFINE_INTEGER(type, scalar, pattern)                                                      \
    DEFINE_NUMBER(type, scalar, pattern)                                                           \
    UNARY(neg_##type, type, (scalar)(0 - (pattern)a))                                              \
    UNARY(abs_##type, type, (scalar)((pattern)a - (a < 0 ? 2 * (pattern)a : 0)))                   \
    UNARY(not_##type, type, ~a)                                                                    \
    BINARY(add_##type, type, (scalar)((pattern)a + (pattern)b))                                    \
    BINARY(sub_##type, type, (scalar)((pattern)a - (pattern)b))                                    \
    BINARY(mul_##type, type, (scalar)((pattern)a * (pattern)b))                                    \
    BINARY(div_##type, type, b == 0 || b == -1 ? v_mul_##type(a, b) : a / b)                       \
    BINARY(fmod_##type, type, b == 0 || b == -1 ? 0 : a % b)                                       \
    BINARY(min_##type, type, b < a ? b : a)                                                        \
    BINARY(max_##type, type, b > a ? b : a)                                                        \
    BINARY(and_##type, type, a & b)                                                                \
    BINARY(shift_##type, type, (scalar)((pattern)a >> ((pattern)b & (8 * sizeof(scalar) - 1))))    \
    BINARY(or_##type, type, a | b)                                                                 \
    BINARY(xor_##type, type, a ^ b)

/* Out of range, PyTorch gives what the host's processor does. */
#ifdef HOST_SATURATES
#define OUT_OF_RANGE(greatest) (a > 0 ? (greatest) : a < 0 ? ~(greatest) : 0)
#else
#define OUT_OF_RANGE(greatest) (~(greatest))
#endif

#define DEFINE_FLOAT(type, scalar, pattern)                                                        \
    DEFINE_NUMBER(type, scalar, pattern)                                                           \
    UNARY(neg_##type, type, -a)                                                                    \
    UNARY(abs_##type, type, fabs(a))                                                               \
    UNARY(floor_##type, type, floor(a))                                                            \
    UNARY(ceil_##type, type, ceil(a))                                                              \
    UNARY(trunc_##type, type, trunc(a))                                                            \
    UNARY(round_##type, type, rint(a))                                                             \
    UNARY(sqrt_##type, type, PRECISE(sqrt)(a))                                                     \
    BINARY(add_##type, type, a + b)                                                                \
    BINARY(sub_##type, type, a - b)                                                                \
    BINARY(mul_##type, type, a * b)                                                                \
    BINARY(div_##type, type, a / b)                                                                \
    BINARY(min_##type, type, b < a || b != b ? b : a)                                              \
    BINARY(max_##type, type, b > a || b != b ? b : a)                                              \
    BINARY(copysign_##type, type, copysign(a, b))                                                  \
    FUNCTION scalar v_fma_##type(scalar a, scalar b, scalar c) { return fma(a, b, c); }            \
    CONVERT(v_##type##_from_i32, scalar, int, (scalar)a)                                           \
    CONVERT(v_##type##_from_i64, scalar, long, (scalar)a)                                          \
    CONVERT(v_i32_from_##type, int, scalar,                                                        \
            fabs(a) < 2147483648.0F ? (int)a : OUT_OF_RANGE(0x7fffffff))                           \
    CONVERT(v_i64_from_##type, long, scalar,                                                       \
            fabs(a) < 9223372036854775808.0F ? (long)a : OUT_OF_RANGE(0x7fffffffffffffffL))

DEFINE_VALUE(bool, _bool)
CONVERT(v_bits_bool, vbool, uint, a != 0)
CONVERT(v_raw_bool, uint, vbool, a ? 1 : 0)
UNARY(not_bool, bool, !a)
BINARY(and_bool, bool, a && b)
BINARY(or_bool, bool, a || b)
BINARY(xor_bool, bool, a != b)
BINARY(add_bool, bool, a || b)

DEFINE_INTEGER(i32, int, uint)
DEFINE_INTEGER(i64, long, ulong)
CONVERT(v_i32_from_i64, int, long, (int)a)
CONVERT(v_i64_from_i32, long, int, a)

DEFINE_FLOAT(f32, float, uint)
#ifdef USES_F64
DEFINE_FLOAT(f64, double, ulong)
CONVERT(v_f32_from_f64, float, double, (float)a)
CONVERT(v_f64_from_f32, double, float, a)
#endif

FUNCTION ushort encode_bf16(float x)
{
    const uint bits = v_raw_f32(x);
    return (ushort)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Memory is read as unsigned integers, so that views of one size alias whatever their types. */
#define DEFINE_ACCESS(suffix, type, raw, decoded, encoded)                                         \
    CONVERT(v_decode##suffix, type, raw, decoded)                                                  \
    CONVERT(v_encode##suffix, raw, type, (raw)(encoded))                                           \
    CONVERT(v_narrow##suffix, type, type, v_decode##suffix(v_encode##suffix(a)))                   \
    FUNCTION type v_load##suffix(const GLOBAL uchar *memory, position at)                          \
    {                                                                                              \
        return v_decode##suffix(((const GLOBAL raw *)memory)[at]);                                 \
    }                                                                                              \
    FUNCTION void v_store##suffix(GLOBAL uchar *memory, position at, type value)                   \
    {                                                                                              \
        ((GLOBAL raw *)memory)[at] = v_encode##suffix(value);                                      \
    }

DEFINE_ACCESS(_bool, vbool, uchar, a != 0, v_raw_bool(a))
DEFINE_ACCESS(_u8, vi32, uchar, a, a)
DEFINE_ACCESS(_i8, vi32, uchar, (a ^ 0x80) - 0x80, a)
DEFINE_ACCESS(_i16, vi32, ushort, (a ^ 0x8000) - 0x8000, a)
DEFINE_ACCESS(_i32, vi32, uint, v_bits_i32(a), a)
DEFINE_ACCESS(_i64, vi64, ulong, v_bits_i64(a), a)
DEFINE_ACCESS(_f16, vf32, ushort, decode_f16(a), encode_f16(a))
DEFINE_ACCESS(_bf16, vf32, ushort, v_bits_f32((uint)a << 16), encode_bf16(a))
DEFINE_ACCESS(_f32, vf32, uint, v_bits_f32(a), v_raw_f32(a))
CONVERT(v_to_bits_f16, int, float, (int)encode_f16(a))
CONVERT(v_to_bits_bf16, int, float, (int)encode_bf16(a))
CONVERT(v_to_bits_f32, int, float, BITS_AS(int, a))
CONVERT(v_from_bits_f32, float, int, BITS_AS(float, a))
#ifdef USES_F64
DEFINE_ACCESS(_f64, vf64, ulong, v_bits_f64(a), v_raw_f64(a))
CONVERT(v_to_bits_f64, long, double, BITS_AS(long, a))
CONVERT(v_from_bits_f64, double, long, BITS_AS(double, a))
#endif
// clang-format on

FUNCTION long v_index(long given, long size, long stride)
{
    const long from_start = given < 0 ? given + size : given;
    return v_max_i64(v_min_i64(from_start, size - 1), 0) * stride;
}

/* n / size for n below 2^31, by Granlund and Montgomery's method. */
FUNCTION uint divide_fast(uint n, uint multiplier, uint shift)
{
    return ((uint)((ulong)n * multiplier >> 32) + n) >> shift;
}

/* Which of 2^bits threads scatters to an offset. The multiplication spreads regular strides. */
FUNCTION uint owner_of(long offset, uint bits)
{
    return (uint)offset * 0x9e3779b1U >> 1 >> (31 - bits);
}
