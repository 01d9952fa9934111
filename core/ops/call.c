/* call.c: checks a call against its row's signature, runs the lowering, and collects results. */
#include <assert.h>

#include "base/runtime.h"
#include "nodes/layout.h"
#include "ops/memo.h"
#include "ops/promotion.h"
#include "ops/table.h"

/* Far more elements than any memory holds, and few enough that offsets in bytes cannot overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 56)

/* With fewer, calling the host takes longer than its kernel saves. */
enum { FEWEST_HOST_POINTS = 1 << 15 };

static bool is_dtype(ingot_dtype dtype)
{
    return (unsigned)dtype < INGOT_DTYPE_COUNT;
}

static bool is_sound_shape(int rank, const int64_t *sizes)
{
    if (rank < 0 || rank > INGOT_MAX_RANK)
        return false;
    int64_t volume = 1;
    for (int d = 0; d < rank; d++)
        if (sizes[d] < 0 || __builtin_mul_overflow(volume, sizes[d] ? sizes[d] : 1, &volume))
            return false;
    return volume <= MAX_ELEMENTS;
}

static bool is_tensor(const ingot_arg *arg)
{
    const ingot_tensor *tensor = &arg->tensor;
    if (arg->kind != INGOT_ARG_TENSOR || !tensor->buffer || !is_dtype(tensor->dtype) ||
        !is_sound_shape(tensor->rank, tensor->sizes) || tensor->offset < 0)
        return false;
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->strides[d] < 0)
            return false;
    return true;
}

static bool is_number(const ingot_arg *arg, unsigned dtypes)
{
    return arg->kind == INGOT_ARG_NUMBER && is_dtype(arg->number.dtype) &&
           ingot_dtype_in(arg->number.dtype, dtypes);
}

static bool is_tensor_list(const ingot_arg *arg)
{
    if (arg->kind != INGOT_ARG_LIST || arg->count < 0 || (arg->count > 0 && !arg->list))
        return false;
    for (int i = 0; i < arg->count; i++)
        if (arg->list[i].kind != INGOT_ARG_NONE && !is_tensor(&arg->list[i]))
            return false;
    return true;
}

static bool matches(const ingot_arg *arg, const ingot_row *row, int index)
{
    if (arg->kind == INGOT_ARG_NONE)
        return ingot_accepts_none(row, index);
    switch (ingot_kind_of(row, index)) {
    case TENSOR:
        return is_tensor(arg);
    case OPERAND:
        return is_tensor(arg) || is_number(arg, ON_ALL);
    case MASK:
        return is_tensor(arg) && arg->tensor.dtype == INGOT_BOOL;
    case NUMBER:
    case PROMOTED_NUMBER:
        return is_number(arg, ON_ALL);
    case REAL:
        return is_number(arg, ON_REALS);
    case INTEGER:
    case KEEPDIM:
    case DIM:
        return is_number(arg, ON_BITS);
    case ZERO:
        return is_number(arg, ON_BITS) && arg->number.integer == 0;
    case INTEGERS:
    case DIMS:
        return arg->kind == INGOT_ARG_INTS && (arg->count == 0 || (arg->count > 0 && arg->ints));
    case TENSOR_LIST:
        return is_tensor_list(arg);
    case SCALAR_TYPE:
        return arg->kind == INGOT_ARG_DTYPE && is_dtype(arg->dtype);
    case STRING:
        return arg->kind == INGOT_ARG_STRING && arg->string;
    case DEVICE:
        return arg->kind == INGOT_ARG_DEVICE;
    }
    return false;
}

static bool fits_signature(const ingot_overload *overload, const ingot_arg *args, int count)
{
    if (!args || count != overload->arity + (overload->form == INGOT_OUT))
        return false;
    for (int i = 0; i < overload->arity; i++)
        if (!matches(&args[i], overload->row, i))
            return false;
    return overload->form != INGOT_OUT || is_tensor(&args[overload->arity]);
}

ingot_error *ingot_op_call(int op, const ingot_arg *args, int count, ingot_outcome *out)
{
    if (!out)
        return ingot_error_new(INGOT_ERROR_VALUE, "an op needs somewhere to put its outcome");
    out->recorded = false;
    out->count = 0;
    const ingot_overload *overload = ingot_overload_of(op);
    if (!overload)
        return ingot_error_new(INGOT_ERROR_VALUE, "there is no op number %d", op);

    ingot_call c; /* Not zeroed: the builder is large. */
    c.op = op;
    c.row = overload->row;
    c.form = overload->form;
    c.args = args;
    c.count = overload->arity;
    c.outcome = out;
    c.dtype = INGOT_F32;
    c.bad_index = INGOT_ERROR_INDEX;

    ingot_lock();
    ingot_error *err = ingot_check_ready();
    if (!err) {
        ingot_builder_start(&c.builder, overload->name, NULL);
        ingot_memo_key key;
        if (!ingot_memo_recall(&c, count, &key) &&
            ingot_require(&c, fits_signature(overload, args, count))) {
            c.row->lower(&c);
            ingot_memo_keep(&c, &key);
        }
        err = ingot_tape_record(&c.builder, out);
    }
    ingot_unlock();
    if (!out->recorded)
        out->count = 0;
    return err;
}

const ingot_arg *ingot_find_arg(const ingot_call *c, ingot_parameter_kind kind)
{
    for (int i = 0; i < c->count; i++)
        if (ingot_kind_of(c->row, i) == kind)
            return ingot_given(c, i) ? &c->args[i] : NULL;
    return NULL;
}

ingot_dtype ingot_dtype_arg(const ingot_call *c, ingot_dtype fallback)
{
    const ingot_arg *arg = ingot_find_arg(c, SCALAR_TYPE);
    return arg ? arg->dtype : fallback;
}

int ingot_dim(ingot_call *c, int64_t dim, int rank)
{
    int count = rank ? rank : 1;
    if (!ingot_require(c, dim >= -count && dim < count))
        return 0;
    return (int)(dim < 0 ? dim + count : dim);
}

unsigned ingot_dims(ingot_call *c, const ingot_arg *list, int rank)
{
    unsigned dims = 0;
    for (int i = 0; i < list->count; i++) {
        unsigned bit = 1U << ingot_dim(c, list->ints[i], rank);
        ingot_require(c, !(dims & bit));
        dims |= bit;
    }
    return dims & ingot_first_dims(rank);
}

ingot_tensor ingot_meta(ingot_call *c, ingot_dtype dtype, int rank, const int64_t *sizes)
{
    return ingot_contiguous(dtype, ingot_require(c, is_sound_shape(rank, sizes)) ? rank : 0, sizes);
}

ingot_tensor ingot_meta_like(ingot_call *c, const ingot_tensor *tensor, const ingot_arg *format)
{
    int64_t wanted = format ? format->number.integer : INGOT_PRESERVE;
    if (!ingot_require(c, wanted == INGOT_PRESERVE || wanted == INGOT_CONTIGUOUS ||
                              wanted == ingot_channels_last_for(tensor->rank)))
        wanted = INGOT_PRESERVE;
    return ingot_like(tensor, ingot_dtype_arg(c, tensor->dtype), (ingot_format)wanted);
}

static bool is_on(const ingot_arg *arg, const ingot_buffer *buffer)
{
    return arg->kind == INGOT_ARG_TENSOR && arg->tensor.buffer == buffer;
}

static bool shares_buffer(const ingot_call *c, int written)
{
    const ingot_buffer *buffer = c->args[written].tensor.buffer;
    for (int i = 0; i < c->count; i++) {
        const ingot_arg *arg = &c->args[i];
        if (i != written && is_on(arg, buffer))
            return true;
        for (int item = 0; arg->kind == INGOT_ARG_LIST && item < arg->count; item++)
            if (is_on(&arg->list[item], buffer))
                return true;
    }
    return false;
}

static bool can_take(const ingot_call *c, int written, const ingot_tensor *meta)
{
    const ingot_tensor *target = ingot_optional(c, written);
    if (!target || !ingot_same_shape(target, meta) || ingot_is_expanded(target))
        return false;
    if (!(c->row->traits & MAY_ALIAS) && shares_buffer(c, written))
        return false;
    return target->dtype == meta->dtype ||
           ((c->row->traits & CASTS_OUT) && ingot_can_cast(meta->dtype, target->dtype));
}

static ingot_result *next_result(ingot_call *c, ingot_result_kind kind)
{
    assert(c->outcome->count < INGOT_MAX_RESULTS);
    ingot_result *result = &c->outcome->results[c->outcome->count++];
    result->kind = kind;
    return result;
}

ingot_tensor ingot_output(ingot_call *c, const ingot_tensor *meta)
{
    if (c->form == INGOT_FUNCTIONAL) {
        if (!ingot_require(c, is_sound_shape(meta->rank, meta->sizes)))
            return *meta;
        return next_result(c, INGOT_RESULT_NEW)->tensor = ingot_temporary(c, meta);
    }
    int written = c->form == INGOT_OUT ? c->count : 0;
    if (!ingot_require(c, can_take(c, written, meta)))
        return *meta;
    next_result(c, INGOT_RESULT_ARGUMENT)->argument = written;
    return c->args[written].tensor;
}

bool ingot_wants_output(ingot_call *c, int result)
{
    const ingot_arg *mask = &c->args[c->count - 1];
    bool wanted = ingot_require(c, mask->count == 3) && mask->ints[result];
    if (!wanted)
        next_result(c, INGOT_RESULT_NONE)->tensor = (ingot_tensor){0};
    return wanted;
}

static ingot_op_record record_of(const ingot_call *c, ingot_tensor *results)
{
    for (int i = 0; i < c->outcome->count; i++)
        results[i] = c->outcome->results[i].tensor;
    return (ingot_op_record){.op = c->op,
                             .arg_count = c->count,
                             .result_count = c->outcome->count,
                             .args = c->args,
                             .results = results};
}

void ingot_record_call(ingot_call *c, ingot_kind kind, const void *details, size_t detail_bytes)
{
    ingot_tensor results[INGOT_MAX_RESULTS];
    ingot_op_record op = record_of(c, results);
    op.details = details;
    op.detail_bytes = detail_bytes;
    ingot_record_routine(&c->builder, kind, &op);
}

void ingot_prefer_host(ingot_call *c)
{
    const ingot_node *loop = c->builder.first;
    if (c->form != INGOT_FUNCTIONAL || !loop || !ingot_builder_ok(&c->builder) ||
        ingot_volume(loop->rank, loop->sizes, INGOT_ALL_DIMS) < FEWEST_HOST_POINTS)
        return;
    ingot_tensor results[INGOT_MAX_RESULTS];
    ingot_op_record op = record_of(c, results);
    ingot_offer_stand_in(&c->builder, &op);
}
