/* search.c: searchsorted and bucketize. They probe where PyTorch does, and so agree with it on rows
 * that have NaNs or are not in order. */
#include "ops/search.h"

enum { PROBES_IN_A_NODE = 6 };

void ingot_search(ingot_call *c, const ingot_tensor *out, const ingot_tensor *sorted,
                  const ingot_tensor *values, bool goes_after)
{
    ingot_builder *b = &c->builder;
    int last = sorted->rank - 1;
    int64_t length = sorted->sizes[last];
    ingot_tensor rows = ingot_narrow(sorted, last, 0, 1);
    rows = last ? rows : ingot_squeeze(&rows, 1);
    rows = ingot_expand(&rows, out);
    ingot_dtype type = length <= INT32_MAX / 2 ? INGOT_I32 : INGOT_I64;
    ingot_tensor meta = ingot_contiguous(type, out->rank, out->sizes);
    ingot_tensor starts = {0};
    ingot_tensor ends = {0};
    for (int left = 64 - __builtin_clzll((uint64_t)length); left > 0;) {
        ingot_open(c, out, 0);
        ingot_value x = load(c, values);
        ingot_value one = ingot_const(b, type, 1);
        ingot_value start = starts.buffer ? load(c, &starts) : ingot_const(b, type, 0);
        ingot_value end = starts.buffer ? load(c, &ends) : ingot_param_int(b, type, length);
        for (int probes = 0; probes < PROBES_IN_A_NODE && left > 0; probes++, left--) {
            ingot_value middle = ingot_binary(b, INGOT_SHIFT, add(c, start, end), one);
            ingot_value found = ingot_gather(
                b, &rows,
                ingot_index(b, cast(c, middle, INGOT_I64), length, sorted->strides[last]));
            ingot_value is_beyond = goes_after ? less(c, x, found) : at_most(c, x, found);
            /* Once they have met, the middle is both. */
            start = where(c, is_beyond, start, minimum(c, add(c, middle, one), end));
            end = where(c, is_beyond, middle, end);
        }
        if (left) {
            starts = ingot_temporary(c, &meta);
            ends = ingot_temporary(c, &meta);
            store(c, &ends, end);
        }
        store(c, left ? &starts : out, start);
        ingot_close(c);
    }
}

static void search(ingot_call *c, const ingot_tensor *sorted, const ingot_tensor *values)
{
    enum { OUT_INT32 = 2, RIGHT };
    if (!ingot_compute_in(c, sorted->dtype) ||
        !ingot_require(c, values->dtype == c->dtype && values->rank > 0 && sorted->rank > 0 &&
                              ingot_numel(values) > 0 && ingot_numel(sorted) > 0 &&
                              sorted->sizes[sorted->rank - 1] < INT32_MAX))
        return;
    ingot_require(c, sorted->rank == 1 || sorted->rank == values->rank);
    for (int d = 0; d < sorted->rank - 1; d++)
        ingot_require(c, sorted->sizes[d] == values->sizes[d]);
    ingot_tensor meta = ingot_contiguous(ingot_integer(c, OUT_INT32) ? INGOT_I32 : INGOT_I64,
                                         values->rank, values->sizes);
    ingot_tensor out = ingot_output(c, &meta);
    if (ingot_builder_ok(&c->builder))
        ingot_search(c, &out, sorted, values, ingot_integer(c, RIGHT));
}

static void lower_searchsorted(ingot_call *c)
{
    enum { SIDE = 4, SORTER };
    if (ingot_require(c, !ingot_given(c, SIDE) && !ingot_given(c, SORTER)))
        search(c, &c->args[0].tensor, &c->args[1].tensor);
}

static void lower_bucketize(ingot_call *c)
{
    if (ingot_require(c, c->args[1].tensor.rank == 1))
        search(c, &c->args[1].tensor, &c->args[0].tensor);
}

const ingot_row ingot_search_rows[] = {
    {"searchsorted.Tensor",
     ARGS(TENSOR, TENSOR, INTEGER, INTEGER, OPTIONAL(STRING), OPTIONAL(TENSOR)), lower_searchsorted,
     .dtypes = ON_NUMBERS},
    {"bucketize.Tensor", ARGS(TENSOR, TENSOR, INTEGER, INTEGER), lower_bucketize,
     .dtypes = ON_NUMBERS},
    {0},
};
