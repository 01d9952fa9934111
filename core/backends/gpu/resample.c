/* resample.c: the kind of pooling, padding and upsampling. Each thread finds one element. */
#include "backends/gpu/resample.h"

#include <math.h>

#include "base/dtype.h"
#include "nodes/layout.h"

static const char kernel[] = {
#include "backends/gpu/prelude/resample_sizes.h.inc"
#include "nodes/resample_methods.h.inc"
/* It uses all of the above. */
#include "backends/gpu/prelude/resample.h.inc"
    0};

enum { IMAGE, CHANNEL, SPACE };
enum { TAP_WORK = 64 };

/* A variant's schedule is the method and these. */
enum { RANK_SHIFT = 4, BACKWARD = 1 << 6, WIDE_SCALES = 1 << 7 };

static ingot_resample_method method_of(const ingot_variant *variant)
{
    return (ingot_resample_method)(variant->schedule % (1 << RANK_SHIFT));
}

static int rank_of(const ingot_variant *variant)
{
    return variant->schedule % BACKWARD >> RANK_SHIFT;
}

static bool is_adaptive(int64_t method)
{
    return method == INGOT_RESAMPLE_ADAPTIVE_AVERAGE || method == INGOT_RESAMPLE_ADAPTIVE_MAX;
}

static bool is_nearest(int64_t method)
{
    return method == INGOT_RESAMPLE_NEAREST || method == INGOT_RESAMPLE_NEAREST_EXACT;
}

static void choose_variant(const ingot_gpu_facts *facts, const ingot_job *job, bool has_simd_matrix,
                           ingot_variant *variant)
{
    (void)facts, (void)has_simd_matrix;
    const ingot_resample_sizes *s = ingot_resample_sizes_of(job->routine);
    variant->schedule = (uint8_t)(s->method | s->rank << RANK_SHIFT | s->is_backward * BACKWARD |
                                  s->has_wide_scales * WIDE_SCALES);
    const ingot_axis_sizes *axes[] = {&s->x, &s->y, &s->z};
    for (int d = 0; d < INGOT_RESAMPLE_AXES; d++) {
        double input = (double)axes[d]->input;
        double output = (double)axes[d]->output;
        double farthest = is_adaptive(s->method) ? input * output : input + output;
        variant->wide |= farthest + (double)axes[d]->padding > INT32_MAX / 4.0;
    }
}

static ingot_grid choose_grid(const ingot_gpu_facts *facts, const ingot_job *job,
                              const ingot_variant *variant)
{
    (void)facts, (void)variant;
    return (ingot_grid){
        .groups = ingot_divide_up(ingot_resample_sizes_of(job->routine)->count, INGOT_GPU_GROUP)};
}

/* About the most that one thread goes through. */
static double taps_along(const ingot_resample_sizes *s, const ingot_axis_sizes *axis)
{
    int64_t taps = INGOT_RESAMPLE_TAPS(s->method);
    if (s->method <= INGOT_RESAMPLE_MAX)
        return (double)ingot_greatest(axis->window, 1);
    if (!s->is_backward)
        return (double)(is_adaptive(s->method) ? ingot_divide_up(axis->input, axis->output) : taps);
    if (s->method == INGOT_RESAMPLE_REPLICATE)
        return (double)(axis->output - axis->input + 1);
    return (double)(taps * taps * ingot_divide_up(axis->output, axis->input));
}

static double group_work(const ingot_workload *load, int64_t points)
{
    (void)points;
    const ingot_resample_sizes *s = ingot_resample_sizes_of(load->job->routine);
    return INGOT_GPU_GROUP * TAP_WORK *
           (1 + taps_along(s, &s->x) * (s->rank > 1 ? taps_along(s, &s->y) : 1) *
                    (s->rank > 2 ? taps_along(s, &s->z) : 1));
}

static void print_body(ingot_printer *p)
{
    const ingot_variant *variant = &p->variant;
    int source = variant->operand_count - 1;
    bool is_wide = variant->schedule & WIDE_SCALES;
    ingot_print_element(p);
    /* The method is a constant here, and Oclgrind warns of that whatever the options. */
    ingot_text_add(&p->definitions,
                   "#pragma clang diagnostic ignored \"-Wconstant-logical-operand\"\n");
    ingot_text_add(
        &p->definitions,
        "typedef %s coordinate;\ntypedef %s real;\ntypedef const GLOBAL uchar *source_memory;\n"
        "#define READ (real)LOAD\n#define SCALE_OF(a) %s\n#define ROUNDED_TO_DTYPE(x) %s(x)\n"
        "#define METHOD %d\n#define RANK %d\n#define IS_BACKWARD %s\n%s",
        variant->wide ? "long" : "int", variant->dtype == INGOT_F64 ? "double" : "float",
        is_wide ? "v_bits_f64((ulong)(a)->more_scale_bits << 32 | (a)->scale_bits)"
                : "v_bits_f32((uint)(a)->scale_bits)",
        is_wide ? "" : "(real)(float)", method_of(variant), rank_of(variant),
        variant->schedule & BACKWARD ? "true" : "false", kernel);
    ingot_print_sizes(p, "ingot_resample_sizes");
    ingot_text_add(&p->body,
                   "const position point = (position)group * GROUP + thread_id;\n"
                   "if (point < sizes.count) {\n"
                   "const resampled found = resample(&sizes, %s, point);\n",
                   ingot_name_operand(p, source).text);
    ingot_text_add(&p->body, "STORE(%s + point, ",
                   ingot_name_operand(p, INGOT_RESAMPLE_TARGET).text);
    if (ingot_is_float(variant->dtype))
        ingot_text_add(&p->body, "found.value);\n");
    else
        ingot_text_add(&p->body, "LOAD(m%d, found.place));\n", variant->bindings[source]);
    if (ingot_gives_maximum(method_of(variant)))
        ingot_text_add(&p->body, "v_store_i64(%s + point, (long)found.place);\n",
                       ingot_name_operand(p, INGOT_RESAMPLE_INDICES).text);
    ingot_text_add(&p->body, "}\n");
}

static ingot_axis_sizes describe_axis(const ingot_resample *r, int from_last, bool is_wide)
{
    int d = r->rank - 1 - from_last;
    if (d < 0)
        return (ingot_axis_sizes){.input = 1, .output = 1};
    const ingot_resample_axis *axis = &r->axes[d];
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } scale = {0};
    if (is_wide)
        scale.wide = axis->scale;
    else
        scale.narrow = (float)axis->scale;
    return (ingot_axis_sizes){axis->input,
                              axis->output,
                              axis->kernel,
                              axis->stride,
                              axis->dilation,
                              axis->padding,
                              (int64_t)(scale.bits & UINT32_MAX),
                              (int64_t)(scale.bits >> 32),
                              r->source.strides[SPACE + d]};
}

static ingot_resample_sizes describe(const ingot_resample *r)
{
    bool is_wide = r->source.dtype == INGOT_F64 &&
                   (r->method == INGOT_RESAMPLE_LINEAR || r->method == INGOT_RESAMPLE_CUBIC);
    return (ingot_resample_sizes){.method = r->method,
                                  .rank = r->rank,
                                  .is_backward = r->is_backward,
                                  .counts_padding = r->counts_padding,
                                  .aligns_corners = r->aligns_corners,
                                  .divisor = r->divisor,
                                  .has_wide_scales = is_wide,
                                  .count = ingot_numel(&r->target),
                                  .channels = r->target.sizes[CHANNEL],
                                  .has_channels_last =
                                      !ingot_is_in_format(&r->target, INGOT_CONTIGUOUS),
                                  .image_stride = r->source.strides[IMAGE],
                                  .channel_stride = r->source.strides[CHANNEL],
                                  .x = describe_axis(r, 0, is_wide),
                                  .y = describe_axis(r, 1, is_wide),
                                  .z = describe_axis(r, 2, is_wide)};
}

static void lay_out_mock(ingot_mock *mock, const ingot_job *model, const ingot_variant *variant)
{
    (void)model;
    bool is_second = mock->mock_case == INGOT_MOCK_POSITIVE;
    ingot_resample r = {.method = method_of(variant),
                        .is_backward = (variant->schedule & BACKWARD) != 0,
                        .counts_padding = is_second,
                        .rank = rank_of(variant)};
    r.aligns_corners = is_second && !is_nearest(r.method);
    int64_t sizes[2][INGOT_MAX_RANK] = {{2, 27 / r.rank / r.rank}, {2, 27 / r.rank / r.rank}};
    for (int d = 0; d < r.rank; d++) {
        int64_t input = sizes[0][SPACE + d] = 4 + d;
        int64_t output = sizes[1][SPACE + d] =
            r.method <= INGOT_RESAMPLE_ADAPTIVE_MAX ? (input + 1) / 2 : input + 3;
        r.axes[d] = (ingot_resample_axis){input,
                                          output,
                                          .kernel = 3,
                                          .stride = 2,
                                          .dilation = 1,
                                          .padding = 1,
                                          .scale = (double)input / (double)output};
    }
    r.source = ingot_contiguous(variant->dtype, SPACE + r.rank, sizes[r.is_backward]);
    r.target = ingot_contiguous(variant->dtype, SPACE + r.rank, sizes[!r.is_backward]);
    if (is_second)
        r.target = ingot_like(&r.target, variant->dtype, ingot_channels_last_for(r.target.rank));
    for (int o = 0; o < variant->operand_count; o++) {
        bool is_source = o == variant->operand_count - 1;
        mock->routine_layouts[o].offset = ingot_mock_add_region(
            mock, variant->bindings[o], o && !is_source ? INGOT_I64 : variant->dtype,
            ingot_numel(is_source ? &r.source : &r.target), is_source);
    }
    *(ingot_resample_sizes *)mock->routine_sizes = describe(&r);
}

/* PyTorch's kernels for the nearest input work in several ways, and choose by layout and size. This
 * tells whether they all pick what the GPU's does. */
static bool has_one_nearest(const ingot_resample *r, const ingot_resample_axis *axis)
{
    bool is_exact = r->method == INGOT_RESAMPLE_NEAREST_EXACT;
    double scale = r->source.dtype == INGOT_F64 ? axis->scale : (float)axis->scale;
    int64_t last = axis->input - 1;
    for (int64_t out = 0; out < axis->output; out++) {
        double middle = (double)out + (is_exact ? 0.5 : 0);
        int64_t own = ingot_least((int64_t)((float)axis->scale * (float)middle), last);
        double other = scale * middle;
        if (is_exact && r->source.dtype != INGOT_F64)
            other = (float)(other - 0.5) + 0.5;
        bool is_by_ratio =
            !is_exact && (axis->output == axis->input || axis->output == 2 * axis->input);
        if (own != ingot_least((int64_t)(float)other, last) ||
            (is_by_ratio && own != out / (axis->output / axis->input)))
            return false;
    }
    return true;
}

/* The routine's first operand is the source, and its last are its results. */
static ingot_answer rewrite(ingot_engine *gpu, const ingot_job *job, bool runs)
{
    static const ingot_dtype by_size[] = {
        [1] = INGOT_U8, [2] = INGOT_I16, [4] = INGOT_I32, [8] = INGOT_I64};
    const ingot_routine *whole = job->routine;
    const ingot_resample *r = whole->call->details;
    for (int d = 0; d < r->rank; d++)
        if (is_nearest(r->method) && !has_one_nearest(r, &r->axes[d]))
            return INGOT_UNABLE;
    int results = __builtin_popcountll(whole->results);
    ingot_memory *memories[INGOT_RESAMPLE_INDICES + 2];
    ingot_layout layouts[INGOT_RESAMPLE_INDICES + 2];
    for (int o = 0; o <= results; o++) {
        int given = o < results ? whole->operand_count - results + o : 0;
        memories[o] = whole->memories[given];
        layouts[o] = whole->layouts[given];
    }
    const ingot_resample_sizes sizes = describe(r);
    bool copies = r->method >= INGOT_RESAMPLE_NEAREST && !r->is_backward;
    ingot_dtype dtype = copies ? by_size[ingot_dtype_size(whole->dtype)] : whole->dtype;
    const ingot_routine routine = {.kind = INGOT_KIND_RESAMPLE,
                                   .dtype = dtype,
                                   .result_dtype = dtype,
                                   .sizes = (const int64_t *)&sizes,
                                   .operand_count = results + 1,
                                   .results = whole->results >> (whole->operand_count - results),
                                   .memories = memories,
                                   .layouts = layouts};
    return ingot_gpu_offer(gpu, &(ingot_job){.routine = &routine}, runs);
}

const ingot_gpu_kind ingot_gpu_resample = {.name = "resampling",
                                           .rank = sizeof(ingot_resample_sizes) / sizeof(int64_t),
                                           .choose_variant = choose_variant,
                                           .choose_grid = choose_grid,
                                           .group_work = group_work,
                                           .print_body = print_body,
                                           .lay_out_mock = lay_out_mock,
                                           .rewrite = rewrite,
                                           .run_rewritten = ingot_resample_run};
