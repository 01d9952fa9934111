#include "ops/range.h"

typedef struct {
    int64_t low, high, exempt;
    ingot_dtype dtype; /* I16, I32 or I64 */
    const void *data;
} range_check;

static int64_t element_at(const range_check *check, int64_t at)
{
    if (check->dtype == INGOT_I64)
        return ((const int64_t *)check->data)[at];
    if (check->dtype == INGOT_I32)
        return ((const int32_t *)check->data)[at];
    return ((const int16_t *)check->data)[at];
}

static bool line_in_range(const range_check *check, int64_t start, int64_t count, int64_t stride)
{
    uint64_t span = (uint64_t)(check->high - check->low);
    bool stray = false;
    for (int64_t i = 0, at = start; i < count; i++, at += stride) {
        int64_t value = element_at(check, at);
        stray |= ((uint64_t)value - (uint64_t)check->low >= span) & (value != check->exempt);
    }
    return !stray;
}

static bool all_in_range(const range_check *check, const ingot_tensor *index)
{
    /* The longest dimension is the inner loop, and repeated elements are seen once. */
    unsigned broadcast = 0;
    int longest = 0;
    for (int d = 0; d < index->rank; d++)
        broadcast |= (unsigned)(index->strides[d] == 0) << d;
    ingot_tensor view = ingot_squeeze(index, broadcast);
    if (view.rank == 0)
        return line_in_range(check, 0, 1, 0);
    for (int d = 0; d < view.rank; d++)
        if (view.sizes[d] >= view.sizes[longest])
            longest = d;

    ingot_tensor lines = ingot_squeeze(&view, 1U << longest);
    for (int64_t line = ingot_numel(&lines); line-- > 0;) {
        int64_t start = 0;
        for (int64_t d = 0, rest = line; d < lines.rank; rest /= lines.sizes[d++])
            start += rest % lines.sizes[d] * lines.strides[d];
        if (!line_in_range(check, start, view.sizes[longest], view.strides[longest]))
            return false;
    }
    return true;
}

static bool require(ingot_call *c, const ingot_tensor *tensor, range_check check)
{
    if (ingot_numel(tensor) == 0)
        return ingot_builder_ok(&c->builder);
    check.dtype = tensor->dtype;
    check.data = ingot_peek(&c->builder, tensor);
    return ingot_require(c, check.data && all_in_range(&check, tensor));
}

bool ingot_require_range(ingot_call *c, const ingot_tensor *index, int64_t low, int64_t high,
                         const int64_t *exempt)
{
    return ingot_require(c,
                         (index->dtype == INGOT_I64 || index->dtype == INGOT_I32) && low < high) &&
           require(c, index, (range_check){low, high, .exempt = exempt ? *exempt : low});
}

/* From +0 up, floats are in the order of their bits. Those of -0 are the least integer. */
static bool require_up_to(ingot_call *c, const ingot_tensor *tensor, bool only_to_one)
{
    static const struct {
        ingot_dtype dtype;
        int64_t minus_zero, one, infinity;
    } formats[] = {
        [INGOT_F16] = {INGOT_I16, INT16_MIN, 0x3c00, 0x7c00},
        [INGOT_BF16] = {INGOT_I16, INT16_MIN, 0x3f80, 0x7f80},
        [INGOT_F32] = {INGOT_I32, INT32_MIN, 0x3f800000, 0x7f800000},
        [INGOT_F64] = {INGOT_I64, INT64_MIN, 0x3ff0000000000000, 0x7ff0000000000000},
    };
    ingot_dtype dtype = tensor->dtype;
    if (!ingot_require(c, ingot_is_float(dtype)))
        return false;
    ingot_tensor bits = *tensor;
    bits.dtype = formats[dtype].dtype;
    int64_t last = only_to_one ? formats[dtype].one : formats[dtype].infinity;
    return require(c, &bits, (range_check){0, last + 1, .exempt = formats[dtype].minus_zero});
}

bool ingot_require_probabilities(ingot_call *c, const ingot_tensor *tensor)
{
    return require_up_to(c, tensor, true);
}

bool ingot_require_non_negative(ingot_call *c, const ingot_tensor *tensor)
{
    return require_up_to(c, tensor, false);
}
