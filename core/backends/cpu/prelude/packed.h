/* packed.h: registers full of narrow lanes, for the loop that ../packed.h describes. */
#ifndef INGOT_PRELUDE_PACKED_H
#define INGOT_PRELUDE_PACKED_H

#include "backends/cpu/simd/types.h"

/* `lanes` is the type of a register, and `scalar` that of an element in memory. */
#define V_PACKED_COUNT(lanes) ((int64_t)(sizeof(lanes) / sizeof((lanes){0}[0])))
#define V_PACKED_MEMORY(lanes, scalar) \
    scalar __attribute__((vector_size(V_PACKED_COUNT(lanes) * sizeof(scalar)), aligned(1)))
#define V_PACKED_LOAD(lanes, scalar, p)                       \
    __extension__({                                           \
        typedef V_PACKED_MEMORY(lanes, scalar) memory;        \
        __builtin_convertvector(*(const memory *)(p), lanes); \
    })
#define V_PACKED_STORE(lanes, scalar, p, value)                  \
    __extension__({                                              \
        typedef V_PACKED_MEMORY(lanes, scalar) memory;           \
        *(memory *)(p) = __builtin_convertvector(value, memory); \
    })

#define V_PACKED_WHERE(mask, a, b) (((mask) & (a)) | (~(mask) & (b)))

#endif
