/* test_scatter.c: long scatters, which go in the order of their sorted targets. */
#include "backends/gpu/shader.h"
#include "injector.h"
#include "nodes/layout.h"

static const double exact = 0;
static const double summing = 2e-5;

typedef struct {
    int64_t points, width, targets;
    ingot_dtype dtype;
    bool replaces, has_index_for_each;
} scatter;

enum { LIGHT, HEAVY, ONE_TARGET, WHOLE_NUMBERS, HALVES, LAST_WINS, BY_ELEMENT, SCATTERS };

static const scatter scatters[] = {
    [LIGHT] = {700, 5, 90, .dtype = INGOT_F32},
    [HEAVY] = {2300, 2, 3, .dtype = INGOT_F32},
    [ONE_TARGET] = {256, 3, 1, .dtype = INGOT_F32},
    [WHOLE_NUMBERS] = {300, 2, 2, .dtype = INGOT_I64},
    [HALVES] = {300, 2, 2, .dtype = INGOT_BF16},
    [LAST_WINS] = {300, 2, 7, .dtype = INGOT_F32, .replaces = true},
    [BY_ELEMENT] = {300, 3, 40, .dtype = INGOT_F32, .has_index_for_each = true},
};

static ingot_tensor repeated(ingot_tensor table, int64_t count)
{
    table.sizes[0] = count;
    table.strides[0] = 0;
    return table;
}

static ingot_tensor scatter_into(scatter s)
{
    double most = s.dtype == INGOT_I64 ? 1e15 : 1;
    ingot_tensor table = random_tensor(s.dtype, 0, most, SHAPE(s.targets, s.width));
    ingot_tensor index = random_tensor(INGOT_I64, (double)-s.targets, (double)s.targets,
                                       SHAPE(s.points, s.has_index_for_each ? s.width : 1));
    ingot_tensor values = random_tensor(s.dtype, 0, most, SHAPE(s.points, s.width));
    ingot_tensor base = repeated(table, s.points);
    ingot_builder *b = begin_node(2, values.sizes, 1);
    ingot_scatter(b, &base, ingot_index(b, ingot_load(b, &index), s.targets, s.width),
                  ingot_load(b, &values), !s.replaces);
    record();
    return table;
}

static void listed(int number)
{
    scatter_into(scatters[number]);
}

/* Two scatters, beside a sum and an update of what they read. */
static void with_other_work(int unused)
{
    (void)unused;
    enum { POINTS = 300, WIDTH = 3, TARGETS = 50 };
    ingot_tensor table = repeated(random_tensor(INGOT_F32, 0, 1, SHAPE(TARGETS, WIDTH)), POINTS);
    ingot_tensor other = repeated(random_tensor(INGOT_F32, 0, 1, SHAPE(TARGETS, WIDTH)), POINTS);
    ingot_tensor heads = random_tensor(INGOT_I64, 0, TARGETS, SHAPE(POINTS, 1));
    ingot_tensor tails = random_tensor(INGOT_I32, 0, 2, SHAPE(POINTS, 1));
    ingot_tensor values = random_tensor(INGOT_F32, 0, 1, SHAPE(POINTS, WIDTH));
    ingot_tensor totals = random_tensor(INGOT_F32, 0, 1, SHAPE(1, WIDTH));
    ingot_builder *b = begin_node(2, values.sizes, 1);
    ingot_value v = ingot_load(b, &values);
    ingot_value square = ingot_binary(b, INGOT_MUL, v, v);
    ingot_scatter(b, &table, ingot_index(b, ingot_load(b, &heads), TARGETS, WIDTH), v, true);
    ingot_scatter(b, &other, ingot_index(b, ingot_load(b, &tails), TARGETS, WIDTH), square, true);
    ingot_store(b, &totals, ingot_reduce(b, INGOT_ADD, v));
    ingot_store(b, &values, square);
    record();
}

/* The keys, at least one pass of the sort, and the scatter itself. */
static void compare_sorted(void (*scene)(int), int variant, double tolerance)
{
    COMPARE(scene, variant, tolerance);
    int64_t dispatches = calls.dispatches;
    COMPARE(scene, variant, tolerance);
    CHECK(calls.dispatches >= dispatches + 3);
}

static ingot_hash bits_of(scatter s)
{
    clear_scene();
    ingot_tensor table = scatter_into(s);
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(table.buffer, INGOT_READ, &data));
    ingot_hash hash = {0};
    ingot_hash_bytes(&hash, data, ingot_buffer_size(table.buffer));
    return hash;
}

/* The harness's watchdog counts the accesses to memory. A plain scatter would make over 32 for each
 * element. */
static void each_element_is_visited_once(int64_t targets)
{
    const scatter s = {256, 64, targets, .dtype = INGOT_F32};
    ingot_hash whole = bits_of(s);
    setenv("METAL_HARNESS_WATCHDOG", "400000", 1);
    CHECK(ingot_hash_equal(bits_of(s), whole) && failures_on_gpu() == 0);
    unsetenv("METAL_HARNESS_WATCHDOG");
}

static void pieces_give_the_same_bits(void)
{
    const scatter s = {300, 150, 4, .dtype = INGOT_F32};
    ingot_hash whole = bits_of(s);
    int64_t dispatches = calls.dispatches;
    limit_batches(1.2e7);
    CHECK(ingot_hash_equal(bits_of(s), whole) && calls.dispatches > dispatches + 4);
    limit_batches(0x1p32);
}

/* The CPU repeats the keys and the sort, and then does the whole loop once. */
static void a_refused_stage_is_made_up_for(void)
{
    if (!keeps_journal())
        return;
    inject((injection){.failing_dispatch = calls.dispatches + 5});
    run_on_both(with_other_work, 0, summing);
    CHECK(failures_on_gpu() == 1);
}

int main(void)
{
    setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", 1); /* which builds twice as fast */
    require_engine();
    inject((injection){.cores = 2});
    CHECK_OK(start());
    for (int number = 0; number < SCATTERS; number++)
        compare_sorted(listed, number, number == HEAVY || number == ONE_TARGET ? summing : exact);
    compare_sorted(with_other_work, 0, summing);
    each_element_is_visited_once(1);
    each_element_is_visited_once(1000);
    pieces_give_the_same_bits();
    a_refused_stage_is_made_up_for();
    stop();
    return 0;
}
