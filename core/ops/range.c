#include "ops/range.h"

typedef struct {
    int64_t low, high, exempt;
    const char *complaint; /* as in ingot_check */
    ingot_dtype dtype;     /* I16, I32 or I64 */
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

/* Whether a run of i64s lies from 0 to below `high`. It has no comparisons, which the baseline's
 * vectors lack for 64 bits. */
static bool run_is_below(const char *data, int64_t count, int64_t high)
{
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1)));
    const uint64_t last = (uint64_t)high - 1;
    const pair *pairs = (const pair *)data;
    pair signs = {0};
    int64_t i = 0;
    for (; i + 2 <= count / 2; i += 2)
        signs |= (pairs[i] | (last - pairs[i])) | (pairs[i + 1] | (last - pairs[i + 1]));
    for (i *= 2; i < count; i++)
        signs[0] |= ((const uint64_t *)data)[i] | (last - ((const uint64_t *)data)[i]);
    return !((signs[0] | signs[1]) >> 63);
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

/* With each repeated element once. */
static ingot_tensor without_repeats(const ingot_tensor *tensor)
{
    unsigned broadcast = 0;
    for (int d = 0; d < tensor->rank; d++)
        broadcast |= (unsigned)(tensor->strides[d] == 0) << d;
    return ingot_squeeze(tensor, broadcast);
}

static bool all_in_range(const range_check *check, const ingot_tensor *index)
{
    int longest = 0; /* the inner loop */
    ingot_tensor view = without_repeats(index);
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

/* An update must not lose the old value, and an op on exposed memory runs at once. And PyTorch may
 * not look at the indices of an empty one. */
static bool can_check_later(const ingot_call *c)
{
    for (int i = 0; i < c->count; i++) {
        bool is_list = c->args[i].kind == INGOT_ARG_LIST;
        for (int item = 0; item < (is_list ? c->args[i].count : 1); item++) {
            const ingot_arg *arg = is_list ? &c->args[i].list[item] : &c->args[i];
            if (arg->kind == INGOT_ARG_TENSOR &&
                (arg->tensor.buffer->exposed || !ingot_numel(&arg->tensor)))
                return false;
        }
    }
    return c->form == INGOT_FUNCTIONAL && c->builder.check_count < INGOT_MAX_RANK;
}

static void record_check(ingot_call *c, const ingot_tensor *tensor, const range_check *check)
{
    ingot_builder *b = &c->builder;
    ingot_tensor view = without_repeats(tensor);
    ingot_tensor farthest = ingot_temporary(c, &(ingot_tensor){.dtype = INGOT_I64});
    ingot_open(c, &view, ingot_first_dims(view.rank));
    ingot_value value = cast(c, load(c, &view), INGOT_I64);
    ingot_value low = index_parameter(c, check->low);
    value = where(c, equal(c, value, index_parameter(c, check->exempt)), low, value);
    /* Adding INT64_MIN for the fold puts the distances in their unsigned order. */
    value = sub(c, value, index_parameter(c, check->low ^ INT64_MIN));
    store(c, &farthest, sub(c, fold(c, INGOT_MAX, value), index_parameter(c, INT64_MIN)));
    ingot_close(c);
    b->checks[b->check_count++] =
        (ingot_check){farthest.buffer, check->low, check->high,
                      check->complaint ? INGOT_ERROR_VALUE : c->bad_index, check->complaint};
}

/* The usual indices: one run of i64s, none negative. If they fill a buffer that nobody can change
 * unseen, later ops need not look at them again. */
static bool are_plain_indices(const ingot_tensor *index, const range_check *check)
{
    ingot_tensor view = without_repeats(index);
    ingot_buffer *buffer = index->buffer;
    int64_t count = ingot_numel(&view);
    if (index->dtype != INGOT_I64 || check->low > 0 || check->high <= 0 || !ingot_is_dense(&view) ||
        !run_is_below(check->data, count, check->high))
        return false;
    if ((size_t)count * sizeof(int64_t) == buffer->bytes && !buffer->exposed && !buffer->mappings)
        buffer->index_bound = check->high;
    return true;
}

static bool is_checked_later(const ingot_call *c, const ingot_tensor *tensor)
{
    /* A loop needs one dimension that it does not reduce. */
    return ingot_peek_may_wait(tensor) && tensor->rank < INGOT_MAX_RANK && can_check_later(c);
}

static bool require(ingot_call *c, const ingot_tensor *tensor, range_check check)
{
    if (ingot_numel(tensor) == 0)
        return ingot_builder_ok(&c->builder);
    if (is_checked_later(c, tensor)) {
        record_check(c, tensor, &check);
        return ingot_builder_ok(&c->builder);
    }
    check.dtype = tensor->dtype;
    check.data = ingot_peek(&c->builder, tensor);
    return ingot_require(
        c, check.data && (are_plain_indices(tensor, &check) || all_in_range(&check, tensor)));
}

void ingot_promise_indices(ingot_call *c, const ingot_tensor *result, int64_t bound)
{
    if (ingot_builder_ok(&c->builder) && c->form == INGOT_FUNCTIONAL && result->dtype == INGOT_I64)
        result->buffer->index_bound = bound;
}

bool ingot_require_range(ingot_call *c, const ingot_tensor *index, int64_t low, int64_t high,
                         const int64_t *exempt)
{
    c->builder.depends_on_values = true;
    int64_t bound = index->dtype == INGOT_I64 ? index->buffer->index_bound : 0;
    if (bound && low <= 0 && bound <= high)
        return ingot_builder_ok(&c->builder);
    return ingot_require(c,
                         (index->dtype == INGOT_I64 || index->dtype == INGOT_I32) && low < high) &&
           require(c, index, (range_check){low, high, .exempt = exempt ? *exempt : low});
}

/* From +0 up, floats are in the order of their bits. Those of -0 are the least integer. */
static const struct {
    ingot_dtype dtype;
    int64_t minus_zero, one, infinity;
} formats[] = {
    [INGOT_F16] = {INGOT_I16, INT16_MIN, 0x3c00, 0x7c00},
    [INGOT_BF16] = {INGOT_I16, INT16_MIN, 0x3f80, 0x7f80},
    [INGOT_F32] = {INGOT_I32, INT32_MIN, 0x3f800000, 0x7f800000},
    [INGOT_F64] = {INGOT_I64, INT64_MIN, 0x3ff0000000000000, 0x7ff0000000000000},
};

static bool require_up_to(ingot_call *c, const ingot_tensor *tensor, bool only_to_one)
{
    ingot_dtype dtype = tensor->dtype;
    if (!ingot_require(c, ingot_is_float(dtype)))
        return false;
    ingot_tensor bits = *tensor;
    bits.dtype = formats[dtype].dtype;
    int64_t last = only_to_one ? formats[dtype].one : formats[dtype].infinity;
    const char *complaint = only_to_one ? "all probabilities should be between 0 and 1"
                                        : "all deviations should be at least 0";
    return require(c, &bits,
                   (range_check){0, last + 1, formats[dtype].minus_zero, .complaint = complaint});
}

bool ingot_require_probabilities(ingot_call *c, const ingot_tensor *tensor)
{
    return require_up_to(c, tensor, true);
}

bool ingot_require_non_negative(ingot_call *c, const ingot_tensor *tensor)
{
    return require_up_to(c, tensor, false);
}

bool ingot_require_weights(ingot_call *c, const ingot_tensor *rows)
{
    ingot_tensor bits = *rows;
    bits.dtype = formats[rows->dtype].dtype;
    range_check check = {0, formats[rows->dtype].infinity, formats[rows->dtype].minus_zero,
                         .complaint = "no weight should be infinite, NaN or negative"};
    bool is_later = is_checked_later(c, rows);
    if (!require(c, &bits, check))
        return false;
    if (is_later) {
        ingot_tensor most =
            ingot_new_tensor(&c->builder, bits.dtype, 2, (int64_t[]){bits.sizes[0], 1}, NULL);
        ingot_open(c, &bits, 1U << 1);
        store(c, &most, fold(c, INGOT_MAX, load(c, &bits)));
        ingot_close(c);
        record_check(c, &most,
                     &(range_check){1, INT64_MAX, 1,
                                    .complaint = "some weight in each row should be positive"});
        return ingot_builder_ok(&c->builder);
    }
    const range_check zeros = {0, 1, check.exempt, NULL, bits.dtype, ingot_peek(&c->builder, rows)};
    for (int64_t row = 0; row < bits.sizes[0] && zeros.data; row++)
        ingot_require(
            c, !line_in_range(&zeros, row * bits.strides[0], bits.sizes[1], bits.strides[1]));
    return ingot_builder_ok(&c->builder);
}
