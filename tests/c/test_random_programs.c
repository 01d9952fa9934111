/* Random programs on aliased views, against a model that runs each op at once. The values are small
 * whole numbers, so every order of summation gives the same bits. INGOT_TEST_SEEDS asks for more.
 */
#include "base/numeric.h"
#include "base/runtime.h"
#include "chance.h"
#include "exec/exec.h"
#include "programs.h"

enum { RANK = 3, POOL = 7, STEPS = 40, MODULUS = 11, EXACT = 1 << 24 };

typedef struct {
    ingot_tensor whole;
    float *model;
    double bound; /* of the magnitudes */
} variable;

typedef struct {
    variable *owner;
    ingot_tensor tensor;
} operand;

static variable pool[POOL];
static int64_t shape[RANK];
static int seed;

static int64_t count_of(const ingot_tensor *tensor)
{
    return ingot_volume(RANK, tensor->sizes, INGOT_ALL_DIMS);
}

static float *at(const operand *x, const int64_t *sizes, int64_t point)
{
    int64_t element = x->tensor.offset;
    for (int d = RANK - 1; d >= 0; d--) {
        element += x->tensor.sizes[d] > 1 ? point % sizes[d] * x->tensor.strides[d] : 0;
        point /= sizes[d];
    }
    return &x->owner->model[element];
}

static void discard(variable *v)
{
    drop(v->whole);
    free(v->model);
    *v = (variable){.model = NULL};
}

static variable new_variable(const int64_t *sizes)
{
    variable v = {.whole = tensor_of(INGOT_F32, RANK, sizes)};
    v.model = calloc((size_t)count_of(&v.whole), sizeof *v.model);
    CHECK(v.model);
    return v;
}

static void upload(variable *v)
{
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(v->whole.buffer, INGOT_OVERWRITE, &data));
    for (int64_t i = 0; i < count_of(&v->whole); i++)
        ((float *)data)[i] = v->model[i] = (float)(below(7) - 3);
    v->bound = 3;
}

static void verify(const variable *v)
{
    const float *got = floats(v->whole);
    for (int64_t i = 0; i < count_of(&v->whole); i++)
        if (got[i] != v->model[i])
            FAIL("seed %d: element %lld is %g, not %g", seed, (long long)i, got[i], v->model[i]);
}

/* A view of the variable with these sizes, broadcast if `exact` is false. */
static bool try_view(variable *v, const int64_t *sizes, bool exact, operand *out)
{
    ingot_tensor t = v->whole;
    int first = (int)below(RANK);
    int second = below(3) ? first : (int)below(RANK);
    t.sizes[first] = v->whole.sizes[second];
    t.sizes[second] = v->whole.sizes[first];
    t.strides[first] = v->whole.strides[second];
    t.strides[second] = v->whole.strides[first];
    if (!below(4) && ingot_volume(RANK, sizes, INGOT_ALL_DIMS) <= count_of(&t)) {
        t = view(t, 0, RANK, sizes, (int64_t[]){sizes[1] * sizes[2], sizes[2], 1});
        t.offset = below(2) * below(count_of(&v->whole) - count_of(&t) + 1);
    }
    for (int d = 0; d < RANK; d++) {
        int64_t size = !exact && (t.sizes[d] < sizes[d] || !below(8)) ? 1 : sizes[d];
        if (size > t.sizes[d])
            return false;
        int64_t step = 2 * size - 1 <= t.sizes[d] ? 1 + below(2) : 1;
        t.offset += below(t.sizes[d] - (size - 1) * step) * t.strides[d];
        t.sizes[d] = size;
        t.strides[d] *= step;
    }
    *out = (operand){v, t};
    return true;
}

static int newest;

static operand any_view(const int64_t *sizes)
{
    operand x;
    CHECK(try_view(&pool[below(2) ? newest : below(POOL)], sizes, false, &x));
    return x;
}

typedef enum { MAP, FILL, REDUCE, NORMALISE, SCATTER, GATHER, KIND_COUNT } op_kind;

typedef struct {
    op_kind kind;
    ingot_opcode primitive, fold;
    int64_t sizes[RANK];
    unsigned dims;
    operand x, y, out;
    ingot_tensor index;
    int64_t rows[512];
    bool wraps;
} op;

static float apply(ingot_opcode primitive, float x, float y)
{
    return primitive == INGOT_ADD ? x + y : primitive == INGOT_MUL ? x * y : fmaxf(x, y);
}

static int64_t row_of(const op *o, int64_t point)
{
    int64_t row = 0;
    int64_t scale = 1;
    for (int d = RANK - 1; d >= 0; d--) {
        row += o->dims >> d & 1 ? 0 : point % o->sizes[d] * scale;
        point /= o->sizes[d];
        scale *= o->sizes[d];
    }
    return row;
}

static void run_model(const op *o)
{
    int64_t points = ingot_volume(RANK, o->sizes, INGOT_ALL_DIMS);
    float *values = calloc(2 * (size_t)points, sizeof *values);
    CHECK(values);
    float *folded = values + points;
    for (int64_t p = 0; p < points; p++)
        folded[p] = o->fold == INGOT_ADD ? 0 : -INFINITY;
    for (int64_t p = 0; p < points; p++) {
        int64_t shift = o->rows[p / (points / o->sizes[0])];
        float x =
            at(&o->x, o->sizes, p)[o->kind == GATHER ? shift * o->x.owner->whole.strides[0] : 0];
        float value = o->kind == FILL ? 0 : apply(o->primitive, x, *at(&o->y, o->sizes, p));
        values[p] = o->wraps ? fmodf(value, MODULUS) : value;
        folded[row_of(o, p)] = apply(o->fold, folded[row_of(o, p)], values[p]);
    }
    for (int64_t p = 0; p < points; p++) {
        float *out = at(&o->out, o->sizes, p);
        if (o->kind == SCATTER)
            out[o->rows[p / (points / o->sizes[0])] * o->out.owner->whole.strides[0]] += values[p];
        else if (o->kind == REDUCE)
            *out = folded[row_of(o, p)];
        else
            *out = values[p] - (o->kind == NORMALISE ? folded[row_of(o, p)] : 0);
    }
    free(values);
}

static ingot_value row_offset(ingot_builder *b, const op *o, const variable *table)
{
    return ingot_index(b, ingot_load(b, &o->index), table->whole.sizes[0], table->whole.strides[0]);
}

static bool record(const op *o)
{
    ingot_builder *b = begin_op("random", RANK, o->sizes, o->dims);
    ingot_value value = INGOT_NO_VALUE;
    if (o->kind == FILL) {
        value = ingot_const(b, INGOT_F32, 0);
    } else {
        if (o->kind == GATHER)
            value = ingot_gather(b, &o->x.tensor, row_offset(b, o, o->x.owner));
        else
            value = ingot_load(b, &o->x.tensor);
        value = ingot_binary(b, o->primitive, value, ingot_load(b, &o->y.tensor));
    }
    if (o->wraps)
        value = ingot_binary(b, INGOT_FMOD, value, ingot_param(b, INGOT_F32, MODULUS));
    if (o->kind == REDUCE)
        value = ingot_reduce(b, o->fold, value);
    if (o->kind == NORMALISE)
        value = ingot_binary(b, INGOT_SUB, value, ingot_reduce(b, o->fold, value));
    if (o->kind == SCATTER)
        ingot_scatter(b, &o->out.tensor, row_offset(b, o, o->out.owner), value, true);
    else
        ingot_store(b, &o->out.tensor, value);
    bool recorded = false;
    CHECK_OK(try_op(b, &recorded));
    return recorded;
}

/* The op's first dimension picks rows of the whole variable. */
static bool index_rows(op *o, operand *table)
{
    const ingot_tensor *whole = &table->owner->whole;
    if (whole->sizes[1] < o->sizes[1] || whole->sizes[2] < o->sizes[2])
        return false;
    table->tensor = view(*whole, 0, RANK, o->sizes, (int64_t[]){0, whole->strides[1], 1});
    for (int64_t r = 0; r < o->sizes[0]; r++)
        o->rows[r] = below(whole->sizes[0]);
    o->index =
        view(indices((int)o->sizes[0], o->rows), 0, SHAPE(o->sizes[0], 1, 1), (int64_t[]){1, 1, 1});
    return true;
}

/* Returns the bound of the result, or 0 if it might not be exact. */
static double bound_of(op *o)
{
    double x = o->x.owner->bound;
    double y = o->y.owner->bound;
    double bound = o->primitive == INGOT_MUL ? (x + 1) * (y + 1) : x + y + 1;
    if (bound >= EXACT)
        return 0;
    o->wraps = o->kind != FILL && (bound > 200 || !below(6));
    bound = (o->wraps ? MODULUS : bound) * (double)(ingot_volume(RANK, o->sizes, o->dims) + 1);
    bound += o->kind == SCATTER ? o->out.owner->bound : 0;
    return bound < EXACT ? bound : 0;
}

static void random_op(op_kind kind)
{
    static const ingot_opcode primitives[] = {INGOT_ADD, INGOT_ADD, INGOT_MUL, INGOT_MAX};
    op o = {
        .kind = kind, .primitive = primitives[below(4)], .fold = below(2) ? INGOT_ADD : INGOT_MAX};
    const int64_t *like_sizes = below(2) ? shape : pool[newest].whole.sizes;
    int64_t out_sizes[RANK];
    o.dims = kind == SCATTER ? 1 : kind == REDUCE || kind == NORMALISE ? (unsigned)below(7) + 1 : 0;
    for (int d = 0; d < RANK; d++) {
        o.sizes[d] = below(12) ? like_sizes[d] : 1 + below(like_sizes[d]);
        out_sizes[d] = kind == REDUCE && o.dims >> d & 1 ? 1 : o.sizes[d];
    }
    o.x = any_view(o.sizes);
    o.y = any_view(o.sizes);
    int target = kind == SCATTER && below(4) ? newest : (int)below(POOL);
    variable fresh = {.model = NULL};
    o.out.owner = &pool[target];
    if (kind != SCATTER && !below(5) && count_of(&o.x.tensor) == ingot_volume(RANK, out_sizes, 7)) {
        o.out = o.x;
    } else if (kind != SCATTER && (below(4) || !try_view(&pool[target], out_sizes, true, &o.out))) {
        fresh = new_variable(out_sizes);
        o.out = (operand){&fresh, fresh.whole};
    }
    double bound = bound_of(&o);
    bool indexed = kind != SCATTER && kind != GATHER;
    indexed = indexed || index_rows(&o, kind == SCATTER ? &o.out : &o.x);
    bool recorded = bound > 0 && indexed && record(&o);
    drop(o.index);
    if (recorded) {
        run_model(&o);
        o.out.owner->bound = fmax(o.out.owner->bound, bound);
        newest = o.out.owner == &fresh ? target : (int)(o.out.owner - pool);
    }
    if (fresh.model)
        discard(recorded ? &pool[target] : &fresh);
    if (fresh.model)
        pool[target] = fresh;
}

static int64_t polls_left;
static int stops_midway;

static bool is_pressed(void)
{
    return polls_left-- <= 0;
}

/* The program then goes on, on top of the steps that are left. */
static void stop_a_flush(void)
{
    ingot_exec_pace usual = ingot_pace;
    ingot_pace = (ingot_exec_pace){.poll_s = 0, .slice_s = below(2) ? 1e-9 : usual.slice_s};
    ingot_rt.host.interrupted = is_pressed;
    polls_left = below(8);
    int64_t flushes = current_stats().flushes;
    void *data = NULL;
    ingot_error *err = below(2) ? ingot_synchronize()
                                : ingot_buffer_map(pool[newest].whole.buffer, INGOT_READ, &data);
    CHECK(!err || ingot_error_get_kind(err) == INGOT_ERROR_INTERRUPTED);
    stops_midway += err && current_stats().flushes > flushes;
    ingot_error_free(err);
    ingot_rt.host.interrupted = NULL;
    ingot_pace = usual;
}

static void run_program(bool large, bool stops)
{
    static const int64_t small_sizes[] = {1, 2, 3, 4, 6, 9, 17};
    static const int64_t large_shapes[][RANK] = {
        {64, 64, 64}, {2, 9001, 4}, {300, 3, 41}, {5, 2, 7001}};
    chance_state = (uint64_t)seed * 0x9e3779b97f4a7c15ULL;
    const int64_t *large_shape = large_shapes[below(4)];
    for (int d = 0; d < RANK; d++)
        shape[d] = large ? large_shape[d] : small_sizes[below(7)];
    for (int v = 0; v < POOL; v++) {
        int64_t sizes[RANK];
        for (int d = 0; d < RANK; d++)
            sizes[d] = below(4) ? shape[d] : 1;
        pool[v] = new_variable(sizes);
        upload(&pool[v]);
    }
    newest = 0;
    for (int step = 0; step < STEPS; step++) {
        int64_t choice = below(30);
        if (choice == 0)
            upload(&pool[below(POOL)]);
        else if (choice == 1)
            verify(&pool[below(POOL)]);
        else
            random_op(choice < 14 ? MAP : (op_kind)below(KIND_COUNT));
        if (choice >= 14 && choice < 18) {
            random_op(FILL);
            random_op(SCATTER);
        }
        if (stops && !below(8))
            stop_a_flush();
    }
    for (int v = 0; v < POOL; v++) {
        if (below(3))
            verify(&pool[v]);
        discard(&pool[v]);
    }
}

static void run_programs(const char *tier, int small, int large, bool stops)
{
    start_ingot("INGOT_TIER", tier);
    for (seed = 1; seed <= small + large; seed++)
        run_program(seed > small, stops);
    stop_ingot();
}

int main(void)
{
    const char *asked = getenv("INGOT_TEST_SEEDS");
    int seeds = asked ? (int)strtol(asked, NULL, 10) : 1000;
    run_programs("interpreter", seeds, seeds / 100, false);
    run_programs("interpreter", seeds / 2, seeds / 100, true);
    CHECK(stops_midway > seeds / 4);
    run_programs("compiled", seeds / 500, seeds / 1000, false);
    return 0;
}
