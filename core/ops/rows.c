#include "ops/rows.h"

#include <string.h>

/* The dimension of `dims` that is innermost in memory. */
static int innermost(const ingot_tensor *tensor, unsigned dims)
{
    int found = __builtin_ctz(dims);
    for (int d = found; d < tensor->rank; d++)
        if (dims >> d & 1 && tensor->strides[d] <= tensor->strides[found])
            found = d;
    return found;
}

static bool continues(const ingot_tensor *view, int side, int64_t stride)
{
    return view->sizes[side] == 1 || view->sizes[side] * view->strides[side] == stride;
}

static void extend(ingot_tensor *view, int side, const ingot_tensor *tensor, int dim)
{
    if (view->sizes[side] == 1)
        view->strides[side] = tensor->strides[dim];
    view->sizes[side] *= tensor->sizes[dim];
}

static bool merge_dims(const ingot_tensor *input, const ingot_tensor *result, int dim,
                       ingot_rows *out)
{
    out->input = out->output =
        (ingot_tensor){.dtype = input->dtype, .rank = INGOT_ROWS_RANK, .sizes = {1, 1, 1}};
    int side = INGOT_ROWS_ALONG;
    extend(&out->input, side, input, dim);
    extend(&out->output, side--, result, dim);
    for (unsigned left = ingot_first_dims(input->rank) & ~(1U << dim); left;) {
        int d = innermost(result, left);
        left &= ~(1U << d);
        if (input->sizes[d] == 1)
            continue;
        side -= !continues(&out->input, side, input->strides[d]) ||
                !continues(&out->output, side, result->strides[d]);
        if (side < 0)
            return false;
        extend(&out->input, side, input, d);
        extend(&out->output, side, result, d);
    }
    return true;
}

ingot_rows ingot_find_rows(ingot_call *c, ingot_tensor *input, const ingot_tensor *result, int dim)
{
    ingot_rows rows;
    if (merge_dims(input, result, dim, &rows))
        return rows;
    ingot_tensor meta = ingot_same_shape(input, result)
                            ? *result
                            : ingot_contiguous(input->dtype, input->rank, input->sizes);
    meta.dtype = input->dtype;
    ingot_tensor copy = ingot_temporary(c, &meta);
    ingot_copy(c, &copy, input);
    *input = copy;
    ingot_require(c, merge_dims(input, result, dim, &rows));
    return rows;
}

void ingot_record_call_on(ingot_call *c, const ingot_tensor *input, ingot_kind kind,
                          const void *details, size_t detail_bytes)
{
    const ingot_arg *given = c->args;
    ingot_arg args[INGOT_MAX_PARAMETERS];
    memcpy(args, given, (size_t)c->count * sizeof *args);
    args[0].tensor = *input;
    c->args = args;
    ingot_record_call(c, kind, details, detail_bytes);
    c->args = given;
}
