#include "backends/cpu/product/copies.h"

#include "backends/cpu/product/vectors.h"
#include "base/alloc.h"
#include "base/numeric.h"
#include "base/threads.h"
#include "nodes/layout.h"

float *ingot_reserve(ingot_workspace *w, int64_t floats)
{
    float *block = w->failed ? NULL : ingot_alloc_aligned((size_t)floats * sizeof *block, 64);
    w->failed = !block;
    return w->blocks[w->count++] = block;
}

bool ingot_finish(ingot_workspace *w, bool is_right)
{
    while (w->count)
        ingot_free(w->blocks[--w->count]);
    return is_right && !w->failed;
}

typedef struct {
    const float *from;
    float *to;
    int64_t rows, columns;
} transposition;

enum { BAND = 16 }; /* rows, which fill a line of the cache in each column */

static void transpose_bands(void *context, int64_t begin, int64_t end)
{
    const transposition t = *(const transposition *)context;
    const int64_t bands = ingot_divide_up(t.rows, BAND);
    const int64_t lanes[] = {0, t.columns, 2 * t.columns, 3 * t.columns};
    for (int64_t band = begin; band < end; band++) {
        const int64_t first = band % bands * BAND;
        const int64_t rows = ingot_least(BAND, t.rows - first);
        const float *from = t.from + (band / bands * t.rows + first) * t.columns;
        float *to = t.to + band / bands * t.rows * t.columns + first;
        for (int64_t c = 0; c < t.columns; c += 4) {
            int64_t r = 0;
            for (; r + 4 <= rows && c + 4 <= t.columns; r += 4)
                transpose_quads(from + r * t.columns + c, lanes, to + c * t.rows + r, t.rows);
            for (; r < rows; r++)
                for (int64_t i = c; i < ingot_least(c + 4, t.columns); i++)
                    to[i * t.rows + r] = from[r * t.columns + i];
        }
    }
}

void ingot_transpose_floats(int64_t count, const float *from, float *to, int64_t rows,
                            int64_t columns)
{
    transposition t = {from, NULL, rows, columns};
    t.to = to;
    ingot_parallel_for(count * ingot_divide_up(t.rows, BAND), transpose_bands, &t);
}

static bool is_dense(const ingot_tensor *tensor)
{
    return ingot_is_in_format(tensor, INGOT_CONTIGUOUS) ||
           (tensor->rank == 4 && ingot_is_in_format(tensor, INGOT_CHANNELS_LAST));
}

bool ingot_has_dense_operands(const ingot_convolution *conv)
{
    return is_dense(&conv->input) && is_dense(&conv->weight) && is_dense(&conv->output);
}

static int64_t area_of(const array *a)
{
    return ingot_volume(AXES, a->sizes + SPACE, INGOT_ALL_DIMS);
}

array ingot_channels_last(ingot_workspace *w, const array *a, bool is_read)
{
    array own = *a;
    if (a->strides[CHANNEL] == 1)
        return own;
    int64_t count = a->sizes[CHANNEL];
    own.strides[CHANNEL] = 1;
    for (int d = SPACE + AXES - 1; d >= SPACE; count *= a->sizes[d--])
        own.strides[d] = count;
    own.strides[IMAGE] = count;
    own.data = ingot_reserve(w, a->sizes[IMAGE] * count);
    if (own.data && is_read)
        ingot_transpose_floats(a->sizes[IMAGE], a->data, own.data, a->sizes[CHANNEL], area_of(a));
    return own;
}

void ingot_put_back(const array *copy, const array *a)
{
    if (copy->data != a->data)
        ingot_transpose_floats(a->sizes[IMAGE], copy->data, a->data, area_of(a), a->sizes[CHANNEL]);
}
