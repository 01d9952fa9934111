/* folds.h: gives each lane of a row the fold of all their values, in a fixed order.
 *
 * A row has `lanes` threads, `lane_step` apart, and both are powers of two. The whole group makes
 * the call, with a place in `scratch` for each thread. A fold is no barrier. */
#ifdef SIMD_FOLDS
/* Shuffles serve every fold. Metal's own folds take no 64-bit values, lose NaNs in a minimum or a
 * maximum, and add in an order that they do not specify. */
FUNCTION uint swap_uint(uint bits, uint distance)
{
    return simd_shuffle_xor(bits, (ushort)distance);
}

FUNCTION ulong swap_ulong(ulong bits, uint distance)
{
    const uint high = swap_uint((uint)(bits >> 32), distance);
    return (ulong)high << 32 | swap_uint((uint)bits, distance);
}

/* Both threads of a pair take the lower one's value first, since 0 and -0 tie. */
#define DEFINE_FOLD(name, type, suffix, pattern)                                               \
    FUNCTION type v_fold##name(type value, SHARED ulong *scratch, uint thread_id, uint lane,   \
                               uint lanes, uint lane_step)                                     \
    {                                                                                          \
        const uint reach = lanes * lane_step, apart = lane_step < 32 ? 32 : lane_step;         \
        for (uint distance = lane_step; distance < reach && distance < 32; distance *= 2) {    \
            const type other = v_bits##suffix(swap_##pattern(v_raw##suffix(value), distance)); \
            value = thread_id & distance ? v##name(other, value) : v##name(value, other);      \
        }                                                                                      \
        if (reach <= apart)                                                                    \
            return value;                                                                      \
        const uint first = thread_id - lane * lane_step;                                       \
        scratch[thread_id] = v_raw##suffix(value);                                             \
        BARRIER();                                                                             \
        value = v_bits##suffix((pattern)scratch[first]);                                       \
        for (uint other = apart; other < reach; other += apart)                                \
            value = v##name(value, v_bits##suffix((pattern)scratch[first + other]));           \
        BARRIER();                                                                             \
        return value;                                                                          \
    }
#else
#define DEFINE_FOLD(name, type, suffix, pattern)                                                 \
    FUNCTION type v_fold##name(type value, SHARED ulong *scratch, uint thread_id, uint lane,     \
                               uint lanes, uint lane_step)                                       \
    {                                                                                            \
        const uint first = thread_id - lane * lane_step;                                         \
        scratch[thread_id] = v_raw##suffix(value);                                               \
        BARRIER();                                                                               \
        if (lane < 16) {                                                                         \
            for (uint other = lane + 16; other < lanes; other += 16)                             \
                value =                                                                          \
                    v##name(value, v_bits##suffix((pattern)scratch[first + other * lane_step])); \
            scratch[thread_id] = v_raw##suffix(value);                                           \
        }                                                                                        \
        BARRIER();                                                                               \
        value = v_bits##suffix((pattern)scratch[first]);                                         \
        for (uint other = 1; other < lanes && other < 16; other++)                               \
            value = v##name(value, v_bits##suffix((pattern)scratch[first + other * lane_step])); \
        BARRIER();                                                                               \
        return value;                                                                            \
    }
#endif
