#include "backends/gpu/mock.h"

#include <float.h>
#include <math.h>

#include "backends/gpu/element.h"
#include "backends/gpu/kind.h"
#include "base/alloc.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/numeric.h"

enum { MARGIN = 9 };

int64_t ingot_mock_add_region(ingot_mock *mock, int binding, ingot_dtype dtype, int64_t extent,
                              bool takes_edge_values)
{
    int64_t size = ingot_dtype_size(dtype);
    int64_t first = (int64_t)mock->bytes[binding] / size;
    int64_t count = extent + 2 * (int64_t)MARGIN;
    int parts = ingot_is_complex(dtype) ? 2 : 1;
    mock->bytes[binding] += (size_t)ingot_divide_up(count * size, 16) * 16;
    mock->regions[mock->region_count++] =
        (ingot_region){.binding = binding,
                       .dtype = parts == 2 ? ingot_value_type(dtype) : dtype,
                       .first = first * parts,
                       .count = count * parts,
                       .start = (first + MARGIN) * parts,
                       .takes_edge_values = takes_edge_values};
    return first + MARGIN;
}

static void make_routine(ingot_mock *mock, const ingot_routine *model, const ingot_variant *variant)
{
    for (int o = 0; o < model->operand_count; o++)
        mock->routine_memories[o] = mock->memories[variant->bindings[o]];
    mock->routine.kind = model->kind;
    mock->routine.dtype = model->dtype;
    mock->routine.result_dtype = model->result_dtype;
    memcpy(mock->routine.cast_from, model->cast_from, sizeof model->cast_from);
    mock->routine.sizes = mock->routine_sizes;
    mock->routine.operand_count = model->operand_count;
    mock->routine.results = model->results;
    mock->routine.memories = mock->routine_memories;
    mock->routine.layouts = mock->routine_layouts;
    mock->job.routine = &mock->routine;
}

ingot_error *ingot_mock_create(const ingot_job *model, const ingot_variant *variant,
                               ingot_mock_case mock_case, ingot_mock **out)
{
    ingot_mock *mock = *out = ingot_alloc_zeroed(1, sizeof *mock);
    if (!mock)
        return ingot_error_no_memory();
    mock->mock_case = mock_case;
    mock->binding_count = ingot_variant_binding_count(variant, ingot_ir_of(model));
    ingot_gpu_kinds[variant->kind]->lay_out_mock(mock, model, variant);
    ingot_error *err = NULL;
    for (int b = 0; b < mock->binding_count && !err; b++)
        err = ingot_memory_acquire(mock->bytes[b], &mock->memories[b]);
    if (model->routine)
        make_routine(mock, model->routine, variant);
    return err;
}

void ingot_mock_free(ingot_mock *mock)
{
    for (int b = 0; mock && b < mock->binding_count; b++)
        ingot_memory_release(mock->memories[b]);
    ingot_free(mock);
}

static double flushed(double value)
{
    return fabs(value) < FLT_MIN ? copysign(0, value) : value;
}

static void flush_params(ingot_mock *mock)
{
    const ingot_ir *ir = ingot_ir_of(&mock->job);
    for (int i = 0; ir && i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode == INGOT_PARAM && instr->type == INGOT_F32)
            mock->params[instr->ref].real = flushed(mock->params[instr->ref].real);
    }
}

static double draw(const ingot_mock *mock, const ingot_region *region, int64_t index,
                   uint64_t noise, ingot_fill fill)
{
    static const double specials[] = {0,   -0.0, 1,   -1,      INFINITY, -INFINITY,
                                      NAN, 60,   -60, 0x1p-13, 0x1p-130, -0x1p-130};
    const int64_t special_count = sizeof specials / sizeof *specials;
    bool edge_values = mock->mock_case == INGOT_MOCK_EDGE_VALUES;
    bool negative = edge_values && (noise >> 8 & 1);
    int64_t pick = (int64_t)(noise >> 16 & 0xffffff);
    if (region->dtype == INGOT_BOOL)
        return (double)(pick & 1);
    if (!ingot_is_float(region->dtype))
        return (double)(pick % 8 - (negative ? 8 : 0));
    int64_t from_start = index - region->start;
    if (edge_values && region->takes_edge_values && from_start >= 0 &&
        from_start < 3 * special_count) {
        /* An f64 is never flushed, though it might be once it is cast. */
        bool flushes = fill == INGOT_FILL_FLUSHED || region->dtype == INGOT_F64;
        return flushes ? flushed(specials[pick % special_count]) : specials[pick % special_count];
    }
    double size = exp2((double)pick / 0x1p23 - 1); /* from 1/2 to 2 */
    if (fill == INGOT_FILL_PERTURBED)
        size *= 1 + ((double)(noise & 3) - 1.5) * (region->dtype == INGOT_F64 ? 0x1p-51 : 0x1p-22);
    return negative ? -size : size;
}

ingot_error *ingot_mock_fill(ingot_mock *mock, uint64_t seed, ingot_fill fill)
{
    for (int b = 0; b < mock->binding_count; b++) {
        ingot_error *err = ingot_memory_for_host(mock->memories[b], INGOT_OVERWRITE);
        if (err)
            return err;
    }
    if (fill == INGOT_FILL_FLUSHED)
        flush_params(mock);
    ingot_hash noise = {seed, 0};
    for (int r = 0; r < mock->region_count; r++) {
        const ingot_region *region = &mock->regions[r];
        for (int64_t i = region->first; i < region->first + region->count; i++) {
            ingot_hash_word(&noise, (uint64_t)i);
            ingot_element_write(mock->memories[region->binding]->host, region->dtype, i,
                                draw(mock, region, i, noise.low, fill));
        }
    }
    return NULL;
}
