#include "backends/gpu/variant.h"

#include <assert.h>

#include "base/dtype.h"
#include "base/numeric.h"

/* Returns the largest count that an index runs up to. */
static int64_t bind_launch(const ingot_launch *launch, ingot_memory **memories)
{
    const ingot_ir *ir = &launch->kernel->ir;
    for (int b = 0; b < ir->binding_count; b++)
        memories[b] = launch->memories[b];
    int64_t largest = ingot_volume(ir->rank, launch->sizes, INGOT_ALL_DIMS);
    for (int o = 0; o < ir->operand_count; o++) {
        const ingot_operand *operand = &ir->operands[o];
        if (operand->binding != INGOT_NO_BINDING)
            largest = ingot_greatest(largest, (int64_t)memories[operand->binding]->capacity /
                                                  ingot_dtype_size(operand->dtype));
    }
    return largest;
}

/* Adds to the `count` memories that are bound already. */
static void bind_routine(const ingot_routine *routine, ingot_memory **memories, int count,
                         ingot_variant *variant)
{
    assert(routine->operand_count <= INGOT_GPU_ROUTINE_OPERANDS);
    variant->kind = routine->kind;
    variant->dtype = routine->dtype;
    variant->result_dtype = routine->result_dtype;
    variant->operand_count = (uint16_t)routine->operand_count;
    variant->results = (uint16_t)routine->results;
    int64_t real_size = ingot_dtype_size(routine->dtype) >> ingot_is_complex(routine->dtype);
    for (int f = 0; f < 2; f++) {
        variant->cast_from[f] = routine->cast_from[f];
        if (routine->cast_from[f])
            real_size = ingot_least(real_size, ingot_dtype_size(routine->cast_from[f]));
    }
    for (int o = 0; o < routine->operand_count; o++) {
        int binding = 0;
        while (binding < count && memories[binding] != routine->memories[o])
            binding++;
        if (binding == count)
            memories[count++] = routine->memories[o];
        variant->bindings[o] = (uint8_t)binding;
        variant->wide |= (int64_t)routine->memories[o]->capacity / real_size > INT32_MAX;
    }
}

ingot_variant ingot_variant_bind(const ingot_job *job,
                                 ingot_memory *memories[INGOT_GPU_MAX_BINDINGS])
{
    ingot_variant variant = {.kind = INGOT_KIND_LOOP};
    int count = 0;
    if (job->launch) {
        variant.wide = bind_launch(job->launch, memories) > INT32_MAX;
        count = job->launch->kernel->ir.binding_count;
    }
    if (job->routine)
        bind_routine(job->routine, memories, count, &variant);
    return variant;
}

int ingot_variant_binding_count(const ingot_variant *variant, const ingot_ir *ir)
{
    int count = ir ? ir->binding_count : 0;
    for (int o = 0; o < variant->operand_count; o++)
        count = (int)ingot_greatest(count, variant->bindings[o] + 1);
    return count;
}

bool ingot_variant_uses_f64(const ingot_variant *variant, const ingot_ir *ir)
{
    bool uses = variant->operand_count && ingot_value_type(variant->dtype) == INGOT_F64;
    for (int i = 0; ir && i < ir->instr_count; i++)
        uses |= ir->instrs[i].type == INGOT_F64;
    return uses;
}

static uint64_t bindings_of(const ingot_variant *variant, unsigned operands)
{
    uint64_t bindings = 0;
    for (int o = 0; o < variant->operand_count; o++)
        if (operands >> o & 1)
            bindings |= 1ULL << variant->bindings[o];
    return bindings;
}

uint64_t ingot_variant_inputs(const ingot_variant *variant)
{
    return bindings_of(variant, ~(unsigned)variant->results);
}

uint64_t ingot_variant_results(const ingot_variant *variant)
{
    return bindings_of(variant, variant->results);
}
