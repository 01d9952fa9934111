#include "backends/gpu/mock.h"

#include <float.h>
#include <math.h>

#include "backends/gpu/element.h"
#include "base/alloc.h"
#include "base/dtype.h"
#include "base/error.h"
#include "base/numeric.h"

enum { MARGIN = 9, AXIS_SIZE = 5, MATMUL_DEPTH = 37 };

static bool has_product(const ingot_ir *ir)
{
    for (int i = 0; i < ir->instr_count; i++)
        if (ir->instrs[i].opcode == INGOT_REDUCE && ir->instrs[i].detail == INGOT_MUL)
            return true;
    return false;
}

/* Gives the dimensions in `dims` odd sizes, with about `volume` points in all. One that has size 1
 * in the model keeps it, since the kernel's strides may allow nothing else. */
static void spread_volume(ingot_mock *mock, const ingot_launch *model, unsigned dims,
                          int64_t volume)
{
    int64_t *last = NULL;
    for (int d = 0; d < model->kernel->ir.rank; d++) {
        if (!(dims >> d & 1))
            continue;
        mock->sizes[d] = 1;
        if (model->sizes[d] == 1)
            continue;
        if (last) {
            *last = volume > 12 ? 3 : 2;
            volume /= *last;
        }
        last = &mock->sizes[d];
    }
    if (last)
        *last = ingot_greatest(volume, 2) | 1;
}

static void choose_sizes(ingot_mock *mock, const ingot_launch *model)
{
    const ingot_ir *ir = &model->kernel->ir;
    unsigned reduced = ingot_ir_reduced(ir);
    bool tame = mock->kind == INGOT_MOCK_TAME;
    spread_volume(mock, model, ~reduced, !reduced ? 3 * INGOT_GPU_GROUP + 5 : tame ? 5 : 75);
    /* Whether a long product overflows depends on its order. */
    spread_volume(mock, model, reduced, tame && !has_product(ir) ? 2 * INGOT_GPU_GROUP + 7 : 11);
}

/* An epilogue has as many points as the result. The model has some dimension longer than 1. */
static void size_epilogue(ingot_mock *mock, const ingot_launch *model)
{
    ingot_matmul *matmul = &mock->matmul;
    int64_t factors[] = {matmul->n, matmul->m, matmul->batch};
    int used = 0;
    int outermost = 0;
    for (int d = model->kernel->ir.rank - 1; d >= 0; d--) {
        mock->sizes[d] = 1;
        if (model->sizes[d] == 1)
            continue;
        outermost = d;
        mock->sizes[d] = used < 3 ? factors[used] : 2;
        if (used++ >= 3)
            matmul->batch *= 2;
    }
    for (; used < 3; used++)
        mock->sizes[outermost] *= factors[used];
}

/* Returns the offset of the first point. */
static int64_t add_region(ingot_mock *mock, int binding, ingot_dtype dtype, int64_t extent,
                          bool takes_specials)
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
                       .takes_specials = takes_specials};
    return first + MARGIN;
}

/* Returns the extent. */
static int64_t choose_strides(const ingot_mock *mock, int rank, ingot_operand operand, int padding,
                              ingot_layout *layout)
{
    int64_t extent = 1;
    for (int d = 0; d < rank; d++) {
        layout->strides[d] = operand.dense >> d & 1;
        extent += layout->strides[d] * (mock->sizes[d] - 1);
    }
    for (int d = INGOT_MAX_RANK - 1; d >= 0; d--) {
        if (d < rank && (operand.moves & ~operand.dense) >> d & 1) {
            layout->strides[d] = extent + padding;
            extent = layout->strides[d] * mock->sizes[d];
        }
    }
    return extent;
}

static bool is_indirect(const ingot_ir *ir, int operand)
{
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        bool gathers = instr->opcode == INGOT_LOAD && instr->args[0] != INGOT_NO_VALUE;
        if ((gathers || instr->opcode == INGOT_SCATTER) && instr->ref == operand)
            return true;
    }
    return false;
}

/* The first operand that has the same elements in the model, as an update in place does. */
static int twin_of(const ingot_launch *model, int o)
{
    const ingot_ir *ir = &model->kernel->ir;
    size_t bytes = offsetof(ingot_layout, strides) + (size_t)ir->rank * sizeof(int64_t);
    for (int earlier = 0; earlier < o && !is_indirect(ir, o); earlier++)
        if (memcmp(&ir->operands[earlier], &ir->operands[o], sizeof *ir->operands) == 0 &&
            memcmp(&model->layouts[earlier], &model->layouts[o], bytes) == 0 &&
            !is_indirect(ir, earlier))
            return earlier;
    return o;
}

/* Every axis steps over a whole operand, so that rows cannot scatter onto each other. Returns how
 * far a sum of indexes can reach. */
static int64_t choose_axes(ingot_mock *mock, const ingot_ir *ir, const int64_t *extents)
{
    int64_t stride = 1;
    for (int o = 0; o < ir->operand_count; o++)
        if (is_indirect(ir, o))
            stride = ingot_greatest(stride, extents[o]);
    for (int a = 0; a < ir->axis_count; a++)
        mock->axes[a] = (ingot_axis){AXIS_SIZE, stride};
    int64_t reach[INGOT_MAX_INSTRS];
    int64_t farthest = 0;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        reach[i] = instr->opcode == INGOT_INDEX ? (AXIS_SIZE - 1) * stride : 0;
        for (int a = 0; a < 3 && instr->args[a] != INGOT_NO_VALUE; a++)
            if (instr->opcode == INGOT_ADD || instr->opcode == INGOT_WHERE)
                reach[i] += reach[instr->args[a]];
        farthest = ingot_greatest(farthest, reach[i]);
    }
    return farthest;
}

static void lay_out_launch(ingot_mock *mock, const ingot_launch *model, int product)
{
    const ingot_ir *ir = &model->kernel->ir;
    int64_t extents[INGOT_MAX_OPERANDS];
    for (int o = 0; o < ir->operand_count; o++)
        extents[o] = choose_strides(mock, ir->rank, ir->operands[o],
                                    ir->operands[o].binding != product, &mock->layouts[o]);
    int64_t reach = choose_axes(mock, ir, extents);
    int64_t points = ingot_volume(ir->rank, mock->sizes, INGOT_ALL_DIMS);
    for (int o = 0; o < ir->operand_count; o++) {
        const ingot_operand *operand = &ir->operands[o];
        int twin = twin_of(model, o);
        if (operand->binding == product)
            mock->layouts[o].offset = mock->matmul.layouts[0].offset;
        else if (twin != o)
            mock->layouts[o] = mock->layouts[twin];
        else if (operand->binding != INGOT_NO_BINDING)
            mock->layouts[o].offset =
                add_region(mock, operand->binding, operand->dtype,
                           extents[o] + (is_indirect(ir, o) ? reach : 0), extents[o] >= points);
    }
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode != INGOT_PARAM)
            continue;
        mock->params[instr->ref] = model->params[instr->ref];
        if (mock->kind == INGOT_MOCK_TAME && ingot_is_float(instr->type))
            mock->params[instr->ref].real = 0.5 + instr->ref % 13 / 16.0;
    }
    mock->launch = (ingot_launch){.kernel = model->kernel,
                                  .sizes = mock->sizes,
                                  .memories = mock->memories,
                                  .layouts = mock->layouts,
                                  .params = mock->params,
                                  .axes = mock->axes};
    mock->job.launch = &mock->launch;
}

/* The two kinds transpose their factors in opposite ways. */
static void lay_out_matmul(ingot_mock *mock, ingot_variant variant)
{
    ingot_matmul *matmul = &mock->matmul;
    const int bindings[] = {variant.product, variant.a, variant.b};
    const int64_t shapes[][2] = {
        {matmul->m, matmul->n}, {matmul->m, matmul->k}, {matmul->k, matmul->n}};
    for (int i = 0; i < 3; i++) {
        bool transposed = i && mock->kind == INGOT_MOCK_TAME;
        int64_t pitch = shapes[i][!transposed] + (i != 0);
        int64_t area = pitch * shapes[i][transposed];
        matmul->layouts[i] = (ingot_layout){
            add_region(mock, bindings[i], matmul->dtype, matmul->batch * area, false),
            {area, transposed ? 1 : pitch, transposed ? pitch : 1}};
    }
    mock->job.matmul = matmul;
    mock->job.keeps_product = true;
}

static void lay_out(ingot_mock *mock, const ingot_gpu_job *model, ingot_variant variant)
{
    if (model->launch && !model->matmul) {
        choose_sizes(mock, model->launch);
        lay_out_launch(mock, model->launch, -1);
        return;
    }
    int edge = ingot_tile_edge(variant.tile);
    bool tame = mock->kind == INGOT_MOCK_TAME;
    mock->matmul = (ingot_matmul){.dtype = variant.dtype,
                                  .batch = tame ? 2 : 1,
                                  .m = tame ? 7 : edge + 3,
                                  .n = edge + 5,
                                  .k = MATMUL_DEPTH};
    if (model->launch)
        size_epilogue(mock, model->launch);
    lay_out_matmul(mock, variant);
    if (model->launch)
        lay_out_launch(mock, model->launch, variant.product);
}

ingot_error *ingot_mock_create(const ingot_gpu_job *model, ingot_variant variant,
                               ingot_mock_kind kind, ingot_mock **out)
{
    ingot_mock *mock = *out = ingot_alloc_zeroed(1, sizeof *mock);
    if (!mock)
        return ingot_error_no_memory();
    mock->kind = kind;
    mock->binding_count =
        ingot_source_bindings(model->launch ? &model->launch->kernel->ir : NULL, variant);
    lay_out(mock, model, variant);
    ingot_error *err = NULL;
    for (int b = 0; b < mock->binding_count && !err; b++)
        err = ingot_memory_acquire(mock->bytes[b], &mock->memories[b]);
    mock->matmul.memories[0] = mock->memories[variant.product];
    mock->matmul.memories[1] = mock->memories[variant.a];
    mock->matmul.memories[2] = mock->memories[variant.b];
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
    const ingot_ir *ir = mock->job.launch ? &mock->launch.kernel->ir : NULL;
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
    bool awkward = mock->kind == INGOT_MOCK_AWKWARD;
    bool negative = awkward && (noise >> 8 & 1);
    int64_t pick = (int64_t)(noise >> 16 & 0xffffff);
    if (region->dtype == INGOT_BOOL)
        return (double)(pick & 1);
    if (!ingot_is_float(region->dtype))
        return (double)(pick % 8 - (negative ? 8 : 0));
    int64_t from_start = index - region->start;
    if (awkward && region->takes_specials && from_start >= 0 && from_start < 3 * special_count) {
        /* An f64 is never flushed, though it might be once it is cast. */
        bool flushes = fill == INGOT_FILL_FLUSHED || region->dtype == INGOT_F64;
        return flushes ? flushed(specials[pick % special_count]) : specials[pick % special_count];
    }
    double size = exp2((double)pick / 0x1p23 - 1); /* from 1/2 to 2 */
    if (fill == INGOT_FILL_NUDGED)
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
