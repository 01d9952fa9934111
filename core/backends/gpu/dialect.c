#include "backends/gpu/dialect.h"

static const char metal_prelude[] = {
#include "backends/gpu/prelude/metal.h.inc"
    0};

static const char opencl_prelude[] = {
#include "backends/gpu/prelude/opencl.h.inc"
    0};

const ingot_dialect ingot_dialect_metal = {
    .prelude = metal_prelude,
    .kernel = "kernel void",
    .arguments = "constant arguments &a",
    .builtins = ",\n    uint group_id [[threadgroup_position_in_grid]]"
                ",\n    uint thread_id [[thread_position_in_threadgroup]]",
    .opening = "",
    .numbers_slots = true,
    .has_simd_matrix = true,
    .has_simd_folds = true,
};

const ingot_dialect ingot_dialect_opencl = {
    .prelude = opencl_prelude,
    .kernel = "__kernel void",
    .arguments = "const arguments a",
    .builtins = "",
    .opening = "const uint group_id = get_group_id(0), thread_id = get_local_id(0);\n",
};
