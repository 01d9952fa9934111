/* winograd.c: a 3 by 3 convolution by Winograd's F(2x2, 3x3), with 16 products for a tile of four
 * outputs instead of 36.
 *
 * Larger tiles would save more. With these, an output depends on its own inputs alone and rounds
 * about as a plain sum does, so zeros stay zeros. */
#include <stdatomic.h>

#include "backends/cpu/cpu.h"
#include "backends/cpu/product/copies.h"
#include "backends/cpu/product/vectors.h"
#include "backends/cpu/program.h"
#include "backends/cpu/scratch.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/threads.h"

enum { HEIGHT = SPACE + 1, WIDTH, POINTS = INGOT_WINOGRAD_POINTS };
enum { FEWEST_CHANNELS = 32, MOST_CHANNELS = 1024 };
enum { STRIP_FLOATS = 1 << 19, FEWEST_STRIP_TILES = 192 };

/* Keeps the sixteen planes of points out of each other's sets in the cache. */
enum { PLANE_GAP = 48 };

static const float zeros[MOST_CHANNELS];

bool ingot_winograd_suits(const ingot_convolution *conv)
{
    bool suits = conv->spatial_rank == 2 && conv->groups == 1 && !conv->transposed;
    for (int d = 0; d < 2 && suits; d++) {
        int64_t channels = conv->weight.sizes[d];
        suits = conv->weight.sizes[2 + d] == 3 && conv->stride[d] == 1 && conv->dilation[d] == 1 &&
                channels % INGOT_WINOGRAD_CHANNELS == 0 && channels >= FEWEST_CHANNELS &&
                channels <= MOST_CHANNELS;
    }
    if (!suits || !ingot_has_dense_operands(conv))
        return false;
    /* In products for each pair of channels, with the transforms. The weight's counts as some more
     * tiles, and as many more once it leaves the cache. */
    enum { TILE_COST = 22, POINT_COST = 9 };
    int64_t weight_tiles = 24 + conv->weight.sizes[0] * conv->weight.sizes[1] / 2048;
    const int64_t *sizes = conv->output.sizes;
    int64_t tiles = sizes[0] * ingot_divide_up(sizes[2], 2) * ingot_divide_up(sizes[3], 2);
    return TILE_COST * (tiles + weight_tiles) <= POINT_COST * sizes[0] * sizes[2] * sizes[3];
}

/* Sixteen matrices, one for each point. */
typedef struct {
    float *data;
    int64_t rows, columns, plane;
} points;

static points new_points(ingot_workspace *w, int64_t rows, int64_t columns)
{
    int64_t plane = rows * columns + PLANE_GAP;
    return (points){ingot_reserve(w, POINTS * plane), rows, columns, plane};
}

static ingot_matrices matrices_of(const points *p, bool is_transposed)
{
    return (ingot_matrices){
        p->data, {p->plane, is_transposed ? 1 : p->columns, is_transposed ? p->columns : 1}};
}

/* Between a strip of tiles and their points. */
typedef struct {
    ingot_transform_kind kind;
    const array *side;
    const points *inside;
    int64_t top, left; /* of the first tile of an image */
    int64_t down, across, first_tile;
    const float *bias;
    atomic_bool is_spoilt;
} tiling;

static void transform_tiles(void *context, int64_t begin, int64_t end)
{
    tiling *job = context;
    const array *side = job->side;
    const int edge = job->kind == INGOT_FROM_INPUTS ? 4 : 2;
    const bool writes = job->kind == INGOT_TO_OUTPUTS;
    const ingot_isa *isa = ingot_isa_detect();
    float unwanted[MOST_CHANNELS];
    ingot_transform t = {job->kind, side->sizes[CHANNEL], .bias = job->bias};
    for (int64_t row = begin; row < end; row++) {
        const int64_t tile = job->first_tile + row;
        const int64_t image = tile / job->across / job->down;
        const int64_t top = job->top + 2 * (tile / job->across % job->down);
        const int64_t left = job->left + 2 * (tile % job->across);
        float *inner = job->inside->data + row * side->sizes[CHANNEL];
        for (int p = 0; p < POINTS; p++)
            t.from[p] = t.to[p] = inner + p * job->inside->plane;
        for (int64_t y = top, i = 0; y < top + edge; y++) {
            for (int64_t x = left; x < left + edge; x++, i++) {
                bool is_there =
                    y >= 0 && y < side->sizes[HEIGHT] && x >= 0 && x < side->sizes[WIDTH];
                int64_t at = ((image * side->sizes[HEIGHT] + y) * side->sizes[WIDTH] + x) *
                             side->sizes[CHANNEL];
                if (writes)
                    t.to[i] = is_there ? side->data + at : unwanted;
                else
                    t.from[i] = is_there ? side->data + at : zeros;
            }
        }
        if (!isa->transform(&t))
            job->is_spoilt = true;
    }
}

/* A weight as [row, tap, column], which may be a copy. */
typedef struct {
    float *data;
    bool has_coarse_rows;
    int64_t row_stride, tap_stride;
    points inside;
    ingot_transform_kind kind;
    bool is_flipped;
    atomic_bool is_spoilt;
} kernel;

static void open_kernel(ingot_workspace *w, const array *weight, kernel *k)
{
    const int64_t coarse = weight->sizes[0];
    const int64_t fine = weight->sizes[1];
    k->has_coarse_rows = weight->strides[1] == 1;
    k->data = k->has_coarse_rows ? weight->data : ingot_reserve(w, coarse * fine * 9);
    k->inside = k->has_coarse_rows ? new_points(w, coarse, fine) : new_points(w, fine, coarse);
    k->tap_stride = k->inside.columns;
    k->row_stride = 9 * k->tap_stride;
}

static void transform_taps(void *context, int64_t begin, int64_t end)
{
    kernel *k = context;
    const ingot_isa *isa = ingot_isa_detect();
    ingot_transform t = {k->kind, k->inside.columns, .bias = NULL};
    for (int64_t row = begin; row < end; row++) {
        for (int p = 0; p < POINTS; p++)
            t.from[p] = t.to[p] = k->inside.data + p * k->inside.plane + row * t.channels;
        for (int tap = 0; tap < 9; tap++) {
            float *at =
                k->data + row * k->row_stride + (k->is_flipped ? 8 - tap : tap) * k->tap_stride;
            if (k->kind == INGOT_TO_TAPS)
                t.to[tap] = at;
            else
                t.from[tap] = at;
        }
        if (!isa->transform(&t))
            k->is_spoilt = true;
    }
}

/* The tiles of `outputs`, with the inputs that begin `padding` before them. */
typedef struct {
    tiling inputs, outputs;
    points of_inputs, of_outputs;
    int64_t count, strip, strips;
} tiles;

static void lay_tiles(const array *inputs, const array *outputs, const int64_t *padding, tiles *t)
{
    const int64_t down = ingot_divide_up(outputs->sizes[HEIGHT], 2);
    const int64_t across = ingot_divide_up(outputs->sizes[WIDTH], 2);
    t->count = outputs->sizes[IMAGE] * down * across;
    int64_t most = STRIP_FLOATS / POINTS / (inputs->sizes[CHANNEL] + outputs->sizes[CHANNEL]);
    int64_t strips = ingot_divide_up(t->count, ingot_greatest(most, FEWEST_STRIP_TILES));
    t->strip = ingot_divide_up(t->count, strips > 1 ? ingot_round_up(strips, 2) : 1);
    t->strips = ingot_divide_up(t->count, t->strip);
    t->inputs = (tiling){INGOT_FROM_INPUTS, inputs, &t->of_inputs, -padding[0],
                         -padding[1],       down,   across,        .bias = NULL};
    t->outputs =
        (tiling){INGOT_TO_OUTPUTS, outputs, &t->of_outputs, 0, 0, down, across, .bias = zeros};
}

static void reserve_strips(ingot_workspace *w, tiles *t, int64_t at_once)
{
    t->of_inputs = new_points(w, at_once * t->strip, t->inputs.side->sizes[CHANNEL]);
    t->of_outputs = new_points(w, at_once * t->strip, t->outputs.side->sizes[CHANNEL]);
}

static void transform_strip(tiling *job, int64_t first, int64_t count)
{
    job->first_tile = first;
    ingot_parallel_for(count, transform_tiles, job);
}

static bool succeeds(ingot_error *err)
{
    ingot_error_free(err);
    return !err;
}

static ingot_gemm product_of(const points *outputs, const points *inputs, ingot_matrices weight,
                             int64_t count)
{
    return (ingot_gemm){INGOT_F32,
                        POINTS,
                        count,
                        outputs->columns,
                        inputs->columns,
                        matrices_of(outputs, false),
                        matrices_of(inputs, false),
                        weight};
}

typedef struct {
    const tiles *tiles;
    ingot_matrices weight;
    bool is_ours;                 /* the products are our contractions */
    ingot_piece_scratch *scratch; /* by worker, if each takes whole strips */
    atomic_bool is_spoilt;
} convolving;

/* A strip's rows of the points, and the tiling that leads to or from them. */
static void take_strip(const tiling *all, int64_t first_tile, int64_t first_row, points *inside,
                       tiling *out)
{
    *inside = *all->inside;
    inside->data += first_row * inside->columns;
    *out = (tiling){all->kind, all->side,   inside,     all->top,         all->left,
                    all->down, all->across, first_tile, .bias = all->bias};
}

static void convolve_strip(void *context, int64_t strip, int64_t worker)
{
    convolving *job = context;
    const tiles *t = job->tiles;
    if (job->is_spoilt)
        return;
    const int64_t count = ingot_least(t->strip, t->count - strip * t->strip);
    points inside[2];
    tiling sides[2];
    take_strip(&t->inputs, strip * t->strip, worker * t->strip, &inside[0], &sides[0]);
    take_strip(&t->outputs, strip * t->strip, worker * t->strip, &inside[1], &sides[1]);
    const ingot_gemm gemm = product_of(&inside[1], &inside[0], job->weight, count);
    const ingot_contraction contraction = ingot_contraction_of(&gemm);
    if (job->scratch) {
        transform_tiles(&sides[0], 0, count);
        ingot_contract_alone(&contraction, job->scratch + worker);
        transform_tiles(&sides[1], 0, count);
    } else {
        ingot_parallel_for(count, transform_tiles, &sides[0]);
        if (succeeds(job->is_ours ? ingot_contract(&contraction) : ingot_cpu_gemm(&gemm)))
            ingot_parallel_for(count, transform_tiles, &sides[1]);
        else
            job->is_spoilt = true;
    }
    if (sides[1].is_spoilt)
        job->is_spoilt = true;
}

/* Threads that share a strip hand all its points to each other twice. So each takes whole strips,
 * if those come out even and take little memory. */
static int64_t count_workers(const tiles *t)
{
    enum { MANY = 4, MOST_FLOATS = 8 << 20 };
    const int64_t threads = ingot_thread_count();
    const int64_t channels = t->inputs.side->sizes[CHANNEL] + t->outputs.side->sizes[CHANNEL];
    if (threads * t->strip * POINTS * channels > MOST_FLOATS)
        return 1;
    return t->strips % threads == 0 || t->strips >= MANY * threads ? threads : 1;
}

/* The input's gradient is a convolution too, with the weight turned round. */
static bool convolve(const array *from, const array *weight, const array *bias, const array *to,
                     const int64_t *padding, bool is_turned)
{
    ingot_workspace w = {0};
    const array inputs = ingot_channels_last(&w, from, true);
    const array outputs = ingot_channels_last(&w, to, false);
    kernel k = {.kind = INGOT_FROM_TAPS, .is_flipped = is_turned};
    open_kernel(&w, weight, &k);
    tiles t;
    lay_tiles(&inputs, &outputs, padding, &t);
    convolving job = {.tiles = &t,
                      .weight = matrices_of(&k.inside, k.has_coarse_rows != is_turned),
                      .is_ours =
                          ingot_cpu_has_better_product(&(ingot_gemm){.dtype = INGOT_F32,
                                                                     .batch = POINTS,
                                                                     .m = t.strip,
                                                                     .n = outputs.sizes[CHANNEL],
                                                                     .k = inputs.sizes[CHANNEL]})};
    const int64_t workers = job.is_ours ? count_workers(&t) : 1;
    reserve_strips(&w, &t, workers);
    if (workers > 1)
        job.scratch = ingot_cpu_scratch((size_t)workers * sizeof *job.scratch);
    if (w.failed || (workers > 1 && !job.scratch))
        return ingot_finish(&w, false);
    float offsets[MOST_CHANNELS];
    for (int64_t c = 0; c < outputs.sizes[CHANNEL]; c++)
        offsets[c] = bias->data ? bias->data[c * bias->strides[0]] : 0;
    t.outputs.bias = offsets;
    if (!k.has_coarse_rows)
        ingot_transpose_floats(1, weight->data, k.data, weight->sizes[0], 9 * weight->sizes[1]);
    ingot_parallel_for(k.inside.rows, transform_taps, &k);

    ingot_spread(t.strips, workers, convolve_strip, &job);
    if (!job.is_spoilt)
        ingot_put_back(&outputs, to);
    return ingot_finish(&w, !job.is_spoilt);
}

static void add_planes(void *context, int64_t begin, int64_t end)
{
    const points *pair = context;
    for (int64_t p = begin; p < end; p++) {
        quad *total = (quad *)(pair[0].data + p * pair[0].plane);
        const quad *part = (const quad *)(pair[1].data + p * pair[1].plane);
        for (int64_t i = pair->rows * pair->columns / 4; i > 0; i--)
            *total++ += *part++;
    }
}

static bool find_weight(const geometry *g, const array *fine, const array *weight,
                        const array *coarse)
{
    ingot_workspace w = {0};
    const array inputs = ingot_channels_last(&w, fine, true);
    const array outputs = ingot_channels_last(&w, coarse, true);
    kernel k = {.kind = INGOT_TO_TAPS};
    open_kernel(&w, weight, &k);
    tiles t;
    lay_tiles(&inputs, &outputs, g->padding + 1, &t);
    reserve_strips(&w, &t, 1);
    t.outputs.kind = INGOT_FROM_OUTPUTS;
    points sums[] = {k.inside, t.strip < t.count ? new_points(&w, k.inside.rows, k.inside.columns)
                                                 : k.inside};
    const points *factors[] = {&t.of_inputs, &t.of_outputs};
    for (int64_t first = 0; first < t.count && !w.failed; first += t.strip) {
        const int64_t count = ingot_least(t.strip, t.count - first);
        transform_strip(&t.inputs, first, count);
        transform_strip(&t.outputs, first, count);
        w.failed = !succeeds(ingot_cpu_gemm(&(ingot_gemm){
            INGOT_F32, POINTS, k.inside.rows, k.inside.columns, count,
            matrices_of(&sums[first > 0], false), matrices_of(factors[k.has_coarse_rows], true),
            matrices_of(factors[!k.has_coarse_rows], false)}));
        if (first && !w.failed)
            ingot_parallel_for(POINTS, add_planes, sums);
    }
    if (w.failed)
        return ingot_finish(&w, false);
    ingot_parallel_for(k.inside.rows, transform_taps, &k);
    if (!k.has_coarse_rows)
        ingot_transpose_floats(1, k.data, weight->data, 9 * weight->sizes[1], weight->sizes[0]);
    return ingot_finish(&w, !k.is_spoilt);
}

bool ingot_solve_by_winograd(const ingot_problem *p)
{
    const int64_t *padding = p->g.padding + 1;
    if (p->unknown == INGOT_FINDS_WEIGHT)
        return find_weight(&p->g, &p->fine, &p->weight, &p->coarse);
    if (p->unknown == INGOT_FINDS_COARSE)
        return convolve(&p->fine, &p->weight, &p->bias, &p->coarse, padding, false);
    return convolve(&p->coarse, &p->weight, &p->bias, &p->fine,
                    (int64_t[]){2 - padding[0], 2 - padding[1]}, true);
}
