/* test_kernels.c: every primitive, dtype and schedule gives on the GPU what it gives on the CPU.
 * Each kernel holds many cases, since building one is what takes the time. */
#include "base/runtime.h"
#include "injector.h"
#include "nodes/layout.h"

enum { POINTS = 600, MOST_STORES = 16 };

static const double exact = 0;
static const double rounding = 2e-6;
static const double summing = 2e-5;

static bool has(ingot_dtype dtype)
{
    return dtype != INGOT_F64 || ingot_gpu_get_facts(ingot_registry_get(tested_engine))->has_f64;
}

static ingot_tensor blank(ingot_dtype dtype, int rank, const int64_t *sizes)
{
    return random_tensor(dtype, 0, 2, rank, sizes);
}

/* Every pair of some edge values. */
static void edge_value_pairs(ingot_dtype dtype, ingot_tensor *x, ingot_tensor *y)
{
    static const double reals[] = {0,   -0.0, 1,    -1,   2,    -2,     3,        0.5,       -0.5,
                                   2.5, -3.5, 1e-3, -0.3, 0.45, 1.46,   7.9,      8.1,       -6.25,
                                   24,  50,   -50,  1e6,  3e19, -1e-12, INFINITY, -INFINITY, NAN};
    static const double wholes[] = {0, 1, -1, 2, -2, 7, -7, 255, 65537, INT32_MAX, INT32_MIN};
    static const double truths[] = {0, 1};
    const double *values = ingot_is_float(dtype) ? reals : dtype == INGOT_BOOL ? truths : wholes;
    int64_t count = ingot_is_float(dtype) ? sizeof reals / sizeof *reals
                    : dtype == INGOT_BOOL ? 2
                                          : sizeof wholes / sizeof *wholes;
    *x = listed_tensor(dtype, values, SHAPE(count, 1));
    *y = listed_tensor(dtype, values, SHAPE(1, count));
}

/* Not every CPU has a fused multiply-add. */
static bool is_approximate(ingot_opcode primitive)
{
    return (primitive >= INGOT_EXP && primitive <= INGOT_DIGAMMA) || primitive == INGOT_POW ||
           primitive == INGOT_FMA;
}

static void apply_all(ingot_tensor x, ingot_tensor y, bool approximate)
{
    int64_t sizes[] = {x.sizes[0], y.sizes[1]};
    ingot_opcode chosen[INGOT_PRIMITIVE_COUNT];
    ingot_tensor out[INGOT_PRIMITIVE_COUNT];
    int count = 0;
    for (int p = 0; p < INGOT_PRIMITIVE_COUNT; p++) {
        if (!(ingot_opcodes[p].types >> x.dtype & 1) || is_approximate(p) != approximate)
            continue;
        out[count] = blank(ingot_opcodes[p].form == INGOT_COMPARE ? INGOT_BOOL : x.dtype, 2, sizes);
        chosen[count++] = p;
    }
    for (int first = 0; first < count; first += MOST_STORES) {
        ingot_builder *b = begin_node(2, sizes, 0);
        ingot_value u = ingot_load(b, &x);
        ingot_value v = ingot_load(b, &y);
        for (int i = first; i < count && i < first + MOST_STORES; i++) {
            ingot_form form = ingot_opcodes[chosen[i]].form;
            ingot_store(b, &out[i],
                        form == INGOT_UNARY     ? ingot_unary(b, chosen[i], u)
                        : form == INGOT_TERNARY ? ingot_fma(b, u, v, u)
                        : form == INGOT_SELECT  ? ingot_where(b, ingot_cast(b, v, INGOT_BOOL), u, v)
                                                : ingot_binary(b, chosen[i], u, v));
        }
        record();
    }
}

static void exact_primitives(int dtype)
{
    ingot_tensor x;
    ingot_tensor y;
    edge_value_pairs(dtype, &x, &y);
    apply_all(x, y, false);
}

static void functions(int dtype)
{
    ingot_tensor x;
    ingot_tensor y;
    edge_value_pairs(dtype, &x, &y);
    apply_all(x, y, true);
    apply_all(random_tensor(dtype, 0, 12, SHAPE(POINTS, 1)),
              random_tensor(dtype, -3, 3, SHAPE(1, 2)), true);
    apply_all(random_tensor(dtype, -0.9, 1, SHAPE(POINTS, 1)),
              random_tensor(dtype, 1, 3, SHAPE(1, 2)), true);
}

/* Into every dtype, by a store and by a cast, and back out of each. */
static void conversions(int from)
{
    static const double values[] = {0,     -0.0,  1,     -1,         0.5,        1.5,  -2.5,
                                    127,   128,   -129,  255,        256,        2049, 2051,
                                    32768, 65504, 65520, 1.00390625, 1.01171875, 1e-7, 16777217};
    ingot_tensor x =
        listed_tensor(from, values, SHAPE(from == INGOT_BOOL ? 3 : sizeof values / sizeof *values));
    for (ingot_dtype to = INGOT_BOOL; to <= INGOT_F64; to++) {
        if (!has(to))
            continue;
        ingot_tensor stored = blank(to, 1, x.sizes);
        ingot_tensor rounded = blank(INGOT_F32, 1, x.sizes);
        ingot_builder *b = begin_node(1, x.sizes, 0);
        ingot_store(b, &stored, ingot_load(b, &x));
        ingot_store(b, &rounded, ingot_cast(b, ingot_load(b, &x), to));
        record();
    }
}

static void loads(int unused)
{
    (void)unused;
    for (ingot_dtype dtype = INGOT_BOOL; dtype <= INGOT_F32; dtype++) {
        double range = dtype == INGOT_BOOL ? 1 : 128;
        ingot_tensor x = random_tensor(dtype, dtype <= INGOT_U8 ? 0 : -range,
                                       dtype <= INGOT_U8 ? 2 * range : range, SHAPE(POINTS));
        ingot_tensor out = blank(INGOT_F32, SHAPE(POINTS));
        ingot_builder *b = begin_node(SHAPE(POINTS), 0);
        ingot_store(b, &out, ingot_load(b, &x));
        record();
    }
}

static void floats_out_of_range(int unused)
{
    (void)unused;
    ingot_tensor x =
        listed_tensor(INGOT_F32, (double[]){NAN, INFINITY, -INFINITY, 3e9, -3e9, 1e19}, SHAPE(6));
    ingot_tensor narrow = blank(INGOT_I32, SHAPE(6));
    ingot_tensor wide = blank(INGOT_I64, SHAPE(6));
    ingot_builder *b = begin_node(SHAPE(6), 0);
    ingot_store(b, &narrow, ingot_load(b, &x));
    ingot_store(b, &wide, ingot_load(b, &x));
    record();
}

/* Permuted, sliced, broadcast and in place, with a parameter and an iota. */
static void layouts(int scale)
{
    int64_t sizes[] = {3, 2, scale, 5};
    ingot_tensor permuted = random_tensor(INGOT_F32, -1, 1, SHAPE(5, 2, scale, 3));
    ingot_tensor spread = random_tensor(INGOT_F32, -1, 1, SHAPE(2, 1, 5));
    ingot_tensor target = random_tensor(INGOT_F32, -1, 1, SHAPE(3, 4, scale + 2, 11));
    permuted = ingot_transpose(&permuted, 0, 3);
    target = ingot_narrow(&target, 1, 1, 2);
    target = ingot_narrow(&target, 2, 1, scale);
    target.sizes[3] = 5;
    target.strides[3] = 2;
    ingot_builder *b = begin_node(4, sizes, 0);
    ingot_value sum = ingot_binary(b, INGOT_MUL, ingot_load(b, &permuted), ingot_load(b, &spread));
    sum = ingot_binary(b, INGOT_ADD, sum, ingot_load(b, &target));
    ingot_value at = ingot_cast(b, ingot_iota(b, (int64_t[]){1LL << 33, 7, 0, 1}), INGOT_I16);
    sum = ingot_binary(b, INGOT_ADD, sum, ingot_cast(b, at, INGOT_F32));
    ingot_store(b, &target,
                ingot_binary(b, INGOT_MUL, sum, ingot_param(b, INGOT_F32, 0.1 * scale)));
    record();
}

/* Rows and lengths that lead to each arrangement of lanes. The last is cut into chunks. */
static const int64_t row_shapes[][2] = {{300, 3}, {37, 70}, {2, 1500}, {1, 40000}};

static void fold_each(ingot_dtype dtype, int shape, bool columns)
{
    static const ingot_opcode folds[] = {INGOT_ADD, INGOT_MIN, INGOT_MAX, INGOT_AND, INGOT_OR};
    int64_t sizes[] = {row_shapes[shape][columns], row_shapes[shape][!columns]};
    ingot_tensor x = dtype == INGOT_BOOL
                         ? random_tensor(dtype, 0.9, 2, 2, sizes)
                         : random_tensor(dtype, 0, ingot_is_float(dtype) ? 1 : 1e9, 2, sizes);
    for (size_t f = 0; f < sizeof folds / sizeof *folds; f++) {
        if (!(ingot_opcodes[folds[f]].types >> dtype & 1))
            continue;
        ingot_tensor out = blank(dtype, SHAPE(columns ? 1 : sizes[0], columns ? sizes[1] : 1));
        ingot_builder *b = begin_node(2, sizes, columns ? 1 : 2);
        ingot_store(b, &out, ingot_reduce(b, folds[f], ingot_load(b, &x)));
        record();
    }
}

static void row_folds(int dtype)
{
    for (int shape = 0; shape < (dtype == INGOT_F32 ? 4 : 3); shape++) {
        fold_each(dtype, shape, false);
        CHECK_OK(ingot_synchronize());
    }
}

static void column_folds(int shape)
{
    fold_each(INGOT_F32, shape, true);
}

/* Over two dimensions that are not adjacent, with a NaN in one row, into a row that it also reads.
 */
static void scattered_dimensions(int unused)
{
    (void)unused;
    double values[5 * 7 * 9];
    for (int i = 0; i < 5 * 7 * 9; i++)
        values[i] = i == 100 ? NAN : 1 + sin(i) / 4;
    ingot_tensor x = listed_tensor(INGOT_F32, values, SHAPE(5, 7, 9));
    ingot_tensor product = blank(INGOT_F32, SHAPE(1, 7, 1));
    ingot_tensor most = blank(INGOT_F32, SHAPE(1, 7, 1));
    ingot_builder *b = begin_node(3, x.sizes, 5);
    ingot_value v = ingot_load(b, &x);
    ingot_store(b, &product, ingot_reduce(b, INGOT_MUL, v));
    ingot_store(b, &most,
                ingot_reduce(b, INGOT_MAX, ingot_binary(b, INGOT_MUL, v, ingot_load(b, &most))));
    record();
}

/* Three phases, in place, with the position of the maximum. */
static void softmax(int shape)
{
    ingot_tensor x = random_tensor(INGOT_F32, -9, 9, 2, row_shapes[shape]);
    ingot_tensor where = blank(INGOT_I64, SHAPE(x.sizes[0], 1));
    ingot_builder *b = begin_node(2, x.sizes, 2);
    ingot_value v = ingot_load(b, &x);
    ingot_value shifted = ingot_binary(b, INGOT_SUB, v, ingot_reduce(b, INGOT_MAX, v));
    ingot_value share = ingot_unary(b, INGOT_EXP, shifted);
    ingot_value is_most = ingot_binary(b, INGOT_EQ, shifted, ingot_const(b, INGOT_F32, 0));
    ingot_value at = ingot_where(b, is_most, ingot_position(b, 1), ingot_const(b, INGOT_I64, 1e9));
    ingot_store(b, &where, ingot_reduce(b, INGOT_MIN, at));
    ingot_store(b, &x, ingot_binary(b, INGOT_DIV, share, ingot_reduce(b, INGOT_ADD, share)));
    record();
}

/* Each row but the last has a NaN, at the next place. The last has zeros of both signs, which tie,
 * so lanes that took them in different orders would disagree. */
static void every_lane_gets_the_fold(int unused)
{
    (void)unused;
    enum { LENGTH = 70 };
    static double values[LENGTH + 1][LENGTH];
    for (int i = 0; i < LENGTH; i++) {
        values[i][i] = NAN;
        values[LENGTH][i] = i % 3 ? 0 : -0.0;
    }
    ingot_tensor x = listed_tensor(INGOT_F32, values[0], SHAPE(LENGTH + 1, LENGTH));
    ingot_tensor most = blank(INGOT_F32, SHAPE(LENGTH + 1, LENGTH));
    ingot_tensor disagree = blank(INGOT_F32, SHAPE(LENGTH + 1, 1));
    ingot_builder *b = begin_node(2, x.sizes, 2);
    ingot_value v = ingot_load(b, &x);
    ingot_value fold = ingot_reduce(b, INGOT_MAX, v);
    ingot_store(b, &most, ingot_unary(b, INGOT_ABS, fold));
    ingot_value one = ingot_cast(b, ingot_binary(b, INGOT_EQ, v, v), INGOT_F32);
    ingot_value sign = ingot_binary(b, INGOT_COPYSIGN, one, fold);
    ingot_store(b, &disagree, ingot_unary(b, INGOT_ABS, ingot_reduce(b, INGOT_ADD, sign)));
    record();
}

static ingot_tensor without_rows(ingot_tensor table, int64_t count)
{
    table.sizes[0] = count;
    table.strides[0] = 0;
    return table;
}

/* Indexes run past both ends, which kernels clamp. */
static void gather(int width)
{
    ingot_tensor table = random_tensor(INGOT_F32, -1, 1, SHAPE(50, width));
    ingot_tensor index = random_tensor(INGOT_I64, -55, 55, SHAPE(130, 1));
    ingot_tensor out = blank(INGOT_F32, SHAPE(130, width));
    ingot_tensor base = without_rows(table, 130);
    ingot_builder *b = begin_node(2, out.sizes, 0);
    ingot_store(b, &out, ingot_gather(b, &base, ingot_index(b, ingot_load(b, &index), 50, width)));
    record();
}

/* Many points collide, and must resolve in order. */
static void scatter_into(ingot_dtype dtype, int64_t width, bool adds)
{
    ingot_tensor table = random_tensor(dtype, -9, 9, SHAPE(20, width));
    ingot_tensor index = random_tensor(INGOT_I64, -20, 20, SHAPE(90, 1));
    ingot_tensor values = random_tensor(dtype, -9, 9, SHAPE(90, width));
    ingot_tensor base = without_rows(table, 90);
    ingot_builder *b = begin_node(2, values.sizes, 1);
    ingot_scatter(b, &base, ingot_index(b, ingot_load(b, &index), 20, width),
                  ingot_load(b, &values), adds);
    record();
}

static void scatter_add(int width)
{
    scatter_into(INGOT_F32, width, true);
}

static void scatter_narrow(int adds)
{
    scatter_into(adds ? INGOT_BF16 : INGOT_U8, 5, adds);
}

/* The scatter needs a fold, and the points are updated in place after it. */
static void scatter_after_fold(int unused)
{
    (void)unused;
    ingot_tensor counts = blank(INGOT_I32, SHAPE(6, 10));
    ingot_tensor index = random_tensor(INGOT_I64, 0, 10, SHAPE(6, 100));
    ingot_tensor base = counts;
    base.sizes[1] = 100;
    base.strides[1] = 0;
    ingot_builder *b = begin_node(2, index.sizes, 2);
    ingot_value i = ingot_load(b, &index);
    ingot_value sum = ingot_reduce(b, INGOT_ADD, i);
    ingot_scatter(b, &base, ingot_index(b, i, 10, 1), ingot_cast(b, sum, INGOT_I32), true);
    ingot_store(b, &index, ingot_binary(b, INGOT_SUB, i, sum));
    record();
}

/* For oclgrind.sh. Such a kernel's trial must not be cached. */
static int plant_race(void)
{
    inject((injection){.replace = "#define BARRIER()", .with = "#define BARRIER() //"});
    ingot_shutdown();
    CHECK_OK(start());
    ingot_rt.settings.cache_dir[0] = '\0';
    return (int)run_on_both(softmax, 1, rounding);
}

int main(int argc, char **argv)
{
    require_engine();
    CHECK_OK(start());
    if (argc > 1 && strcmp(argv[1], "--without-barriers") == 0)
        return plant_race();
    static const ingot_dtype value_types[] = {INGOT_BOOL, INGOT_I32, INGOT_I64, INGOT_F32,
                                              INGOT_F64};
    for (size_t t = 0; t < sizeof value_types / sizeof *value_types; t++) {
        ingot_dtype dtype = value_types[t];
        if (!has(dtype))
            continue;
        COMPARE(exact_primitives, dtype, exact);
        COMPARE(conversions, dtype, exact);
        COMPARE(row_folds, dtype, summing);
        if (ingot_is_float(dtype))
            COMPARE(functions, dtype, rounding);
    }
    COMPARE(loads, 0, exact);
    COMPARE(floats_out_of_range, 0, exact);
    COMPARE(layouts, 7, exact);
    COMPARE(layouts, 64, exact);
    for (int shape = 0; shape < 3; shape++) {
        COMPARE(column_folds, shape, summing);
        COMPARE(softmax, shape, rounding);
    }
    COMPARE(scattered_dimensions, 0, summing);
    COMPARE(every_lane_gets_the_fold, 0, exact);
    COMPARE(gather, 33, exact);
    COMPARE(scatter_add, 1, exact);
    COMPARE(scatter_add, 3, exact);
    COMPARE(scatter_add, 300, exact);
    COMPARE(scatter_narrow, false, exact);
    COMPARE(scatter_narrow, true, exact);
    COMPARE(scatter_after_fold, 0, exact);
    /* A device with SIMD folds must not have fallen back on the plain ones unnoticed. */
    CHECK(ingot_gpu_uses_simd_folds(ingot_registry_gpu()) == (tested_engine == INGOT_ENGINE_METAL));
    stop();
    return 0;
}
