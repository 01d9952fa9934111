/* isa.h: all that is built for each instruction set. */
#ifndef INGOT_ISA_H
#define INGOT_ISA_H

#include "backends/cpu/interpreter/interpret.h"
#include "backends/cpu/product/lanewise.h"
#include "backends/cpu/product/multiply.h"
#include "backends/cpu/product/skinny_kernels.h"
#include "backends/cpu/product/transforms.h"

/* The ingot_isa of this build. The compiler's flags follow the name, and end with NULL. */
#define INGOT_THIS_ISA(name, ...)                                                  \
    {                                                                              \
        name, V_LANES, interpret, TILE_COLUMNS, multiply_piece, multiply_lanewise, \
            multiply_skinny_piece, apply_transform, (const char *const[])          \
        {                                                                          \
            __VA_ARGS__                                                            \
        }                                                                          \
    }

#endif
