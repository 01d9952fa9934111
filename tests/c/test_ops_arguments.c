/* test_ops_arguments.c: every op gets seeded nonsense for arguments, and must record or decline it.
 * What it records must run, within its buffers. This test is at its best under the sanitizers. */
#include "base/alloc.h"
#include "chance.h"
#include "check.h"
#include "ops/table.h"

enum { CALLS_PER_OP = 400, MAX_ARGS = 20, MAX_ITEMS = 3, BUFFERS = 6, BUFFER_BYTES = 8192 };

static ingot_buffer *buffers[BUFFERS];

static bool rarely(void)
{
    return below(40) == 0;
}

static int64_t some_integer(int64_t usual)
{
    static const int64_t odd[] = {0, -1, -2, 9, 1 << 20, INT64_C(1) << 40, INT64_MAX, INT64_MIN};
    return rarely() ? odd[below(8)] : usual;
}

static ingot_dtype some_dtype(ingot_dtype usual)
{
    return below(8) ? usual : (ingot_dtype)below(INGOT_DTYPE_COUNT + 1);
}

/* The tensors of one call mostly agree, so that the call gets past the first checks. */
static ingot_arg some_tensor(ingot_dtype dtype, int rank)
{
    ingot_arg arg = {INGOT_ARG_TENSOR,
                     .tensor = {.buffer = rarely() ? NULL : buffers[below(BUFFERS)],
                                .dtype = some_dtype(dtype),
                                .offset = some_integer(0)}};
    arg.tensor.rank = rarely() ? (int)below(INGOT_MAX_RANK + 3) - 1 : rank;
    for (int d = 0; d < INGOT_MAX_RANK; d++) {
        arg.tensor.sizes[d] = some_integer(2);
        arg.tensor.strides[d] = some_integer(d < rank ? 1 << (rank - 1 - d) : 1);
    }
    return arg;
}

static ingot_arg some_number(bool whole)
{
    int64_t value = some_integer(below(3));
    double real = !whole && rarely() ? NAN : (double)value;
    ingot_dtype dtype = some_dtype(whole || below(2) ? INGOT_I64 : INGOT_F64);
    return (ingot_arg){INGOT_ARG_NUMBER, .number = {dtype, rarely(), value, real, 0}};
}

typedef struct {
    int64_t ints[MAX_ITEMS];
    ingot_arg list[MAX_ITEMS];
} items;

static ingot_arg some_arg(ingot_parameter_kind kind, bool optional, int rank, items *room)
{
    static const char *const strings[] = {"none", "tanh", "floor", "trunc", "", NULL};
    static const ingot_parameter_kind strays[] = {TENSOR,      NUMBER, INTEGERS, TENSOR_LIST,
                                                  SCALAR_TYPE, STRING, DEVICE};
    ingot_dtype dtype = below(4) ? INGOT_F32 : INGOT_I64;
    if (below(4) == 0)
        rank = (int)below(3);
    int count = (int)below(MAX_ITEMS + 2) - 1;
    for (int i = 0; i < MAX_ITEMS; i++) {
        room->ints[i] = some_integer(below(3));
        room->list[i] = below(8) ? some_tensor(dtype, rank) : (ingot_arg){0};
    }
    if (optional && below(2))
        return (ingot_arg){0};
    switch (rarely() ? strays[below(7)] : kind) {
    case OPERAND:
        return below(2) ? some_tensor(dtype, rank) : some_number(false);
    case TENSOR:
        return some_tensor(dtype, rank);
    case MASK:
        return some_tensor(INGOT_BOOL, rank);
    case INTEGERS:
    case DIMS:
        return (ingot_arg){INGOT_ARG_INTS, count, .ints = rarely() ? NULL : room->ints};
    case TENSOR_LIST:
        return (ingot_arg){INGOT_ARG_LIST, count, .list = rarely() ? NULL : room->list};
    case SCALAR_TYPE:
        return (ingot_arg){INGOT_ARG_DTYPE, .dtype = some_dtype(dtype)};
    case STRING:
        return (ingot_arg){INGOT_ARG_STRING, .string = strings[below(6)]};
    case DEVICE:
        return (ingot_arg){.kind = INGOT_ARG_DEVICE};
    default:
        return some_number(kind != NUMBER && kind != PROMOTED_NUMBER && kind != REAL);
    }
}

static int64_t points_of(const ingot_arg *arg)
{
    double points = 1;
    for (int d = 0; arg->kind == INGOT_ARG_TENSOR && d < arg->tensor.rank && d < INGOT_MAX_RANK;
         d++)
        points *= fabs((double)arg->tensor.sizes[d]);
    return points > 1e9 ? INT32_MAX : (int64_t)points;
}

/* Zeros are valid indices. */
static void renew_buffers(void)
{
    for (int i = 0; i < BUFFERS; i++) {
        void *data = NULL;
        ingot_buffer_release(buffers[i]);
        CHECK_OK(ingot_buffer_create(BUFFER_BYTES, &buffers[i]));
        CHECK_OK(ingot_buffer_map(buffers[i], INGOT_OVERWRITE, &data));
        memset(data, 0, BUFFER_BYTES);
    }
}

/* Each of the call's allocations fails in turn, until the call gets past them all. */
static ingot_error *call_insistently(int op, const ingot_arg *args, int count, ingot_outcome *out)
{
    for (int64_t nth = 1;; nth++) {
        ingot_alloc_fail_at(nth);
        ingot_error *err = ingot_op_call(op, args, count, out);
        if (ingot_alloc_fail_at(0) > 0 || !err)
            return err;
        CHECK(ingot_error_get_kind(err) == INGOT_ERROR_MEMORY && !out->recorded);
        ingot_error_free(err);
    }
}

static bool try_op(int op)
{
    const ingot_overload *overload = ingot_overload_of(op);
    ingot_arg args[MAX_ARGS];
    items rooms[MAX_ARGS];
    int count = overload->arity + (overload->form == INGOT_OUT);
    int rank = (int)below(5);
    bool modest = true;
    for (int i = 0; i < count; i++) {
        bool is_out = i == overload->arity;
        args[i] = some_arg(is_out ? TENSOR : ingot_kind_of(overload->row, i),
                           !is_out && ingot_accepts_none(overload->row, i), rank, &rooms[i]);
        modest &= points_of(&args[i]) <= BUFFER_BYTES;
    }
    ingot_outcome outcome;
    ingot_error *err = call_insistently(op, args, rarely() ? count - 1 : count, &outcome);
    CHECK(!err || ingot_error_get_kind(err) == INGOT_ERROR_MEMORY);
    ingot_error_free(err);
    CHECK(outcome.recorded || outcome.count == 0);

    for (int i = 0; i < outcome.count; i++)
        if (outcome.results[i].kind == INGOT_RESULT_NEW)
            modest &= ingot_buffer_size(outcome.results[i].tensor.buffer) <= BUFFER_BYTES;
    if (outcome.recorded && modest)
        CHECK_OK(ingot_synchronize());
    for (int i = 0; i < outcome.count; i++)
        if (outcome.results[i].kind == INGOT_RESULT_NEW)
            ingot_buffer_release(outcome.results[i].tensor.buffer);
    if (outcome.recorded)
        renew_buffers();
    return outcome.recorded;
}

int main(void)
{
    setenv("INGOT_TIER", "interpreter", 1);
    CHECK_OK(ingot_init(NULL));
    renew_buffers();
    int recorded = 0;
    for (int op = 0; op < ingot_op_count(); op++)
        for (int i = 0; i < CALLS_PER_OP; i++)
            recorded += try_op(op);
    CHECK(recorded > ingot_op_count() * CALLS_PER_OP / 20);
    for (int i = 0; i < BUFFERS; i++)
        ingot_buffer_release(buffers[i]);
    ingot_shutdown();
    return 0;
}
