/* test_sort.c: the GPU's sort, against the C library's. */
#include "backends/gpu/element.h"
#include "injector.h"
#include "nodes/layout.h"

typedef enum { SORT, TOP, KTH, MEDIAN, NAN_MEDIAN } operation;

typedef struct {
    operation op;
    ingot_dtype dtype;
    int64_t rows, length, k;
    bool is_descending;
} example;

static const example examples[] = {
    {SORT, INGOT_F32, 70, 7, 7, false},     {SORT, INGOT_F32, 2, 300, 300, true},
    {SORT, INGOT_F32, 1, 4200, 4200, true}, {TOP, INGOT_F32, 1, 4100, 5, true},
    {TOP, INGOT_F32, 1, 2300, 1100, false}, {KTH, INGOT_F32, 3, 20, 6, false},
    {MEDIAN, INGOT_F32, 40, 4, 4, false},   {NAN_MEDIAN, INGOT_F32, 40, 3, 3, false},
    {SORT, INGOT_I64, 3, 1, 1, false},      {SORT, INGOT_I64, 2, 33, 33, true},
    {TOP, INGOT_F16, 2, 33, 30, false},
};

enum { LONGEST = 4200, MERGED = 2, NARROWED = 3 };

typedef struct {
    double value;
    int64_t index;
} entry;

static int direction;

static int in_order(const void *left, const void *right)
{
    const entry *a = left;
    const entry *b = right;
    int order =
        (a->value > b->value) - (a->value < b->value) + !!isnan(a->value) - !!isnan(b->value);
    return order ? order * direction : a->index < b->index ? -1 : 1;
}

/* Its rows are columns, and have many ties. */
static ingot_tensor drawn(const example *e)
{
    static const double specials[] = {NAN, -NAN, 0, -0.0, INFINITY, -INFINITY, 0x1p-140, -0x1p-140};
    ingot_tensor x = random_tensor(e->dtype, -50, 50, SHAPE(e->length + 1, e->rows));
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(x.buffer, INGOT_UPDATE, &data));
    for (int64_t i = 0; i < ingot_numel(&x) && ingot_is_float(e->dtype); i++) {
        double whole = floor(ingot_element_read(data, e->dtype, i));
        ingot_element_write(data, e->dtype, i,
                            whole < 0 || whole >= 32 ? whole / 4 : specials[(int)whole % 8]);
    }
    return ingot_narrow(&x, 0, 1, e->length);
}

static ingot_tensor call(const example *e, ingot_arg x)
{
    const ingot_arg zero = int_arg(0);
    if (e->op == SORT)
        return CALL("sort.stable", x, zero, zero, int_arg(e->is_descending));
    if (e->op == TOP)
        return CALL("topk", x, int_arg(e->k), zero, int_arg(e->is_descending), zero);
    if (e->op == KTH)
        return CALL("kthvalue", x, int_arg(e->k), zero, zero);
    return CALL(e->op == MEDIAN ? "median.dim" : "nanmedian.dim", x, zero, zero);
}

static int64_t first_given(const example *e, const entry *sorted)
{
    int64_t numbers = 0;
    while (numbers < e->length && !isnan(sorted[numbers].value))
        numbers++;
    if (e->op < MEDIAN)
        return e->op == KTH ? e->k - 1 : 0;
    if (e->op == MEDIAN && numbers < e->length)
        return numbers;
    return ((numbers ? numbers : e->length) - 1) / 2;
}

static void check(const example *e)
{
    static entry sorted[LONGEST];
    use_routines_on_gpu();
    ingot_tensor x = drawn(e);
    ingot_tensor values = call(e, tensor_arg(x));
    ingot_tensor indices = last_result(1);
    direction = e->is_descending ? -1 : 1;
    for (int64_t row = 0; row < e->rows; row++) {
        for (int64_t i = 0; i < e->length; i++)
            sorted[i] = (entry){element(&x, x.offset + i * e->rows + row), i};
        qsort(sorted, (size_t)e->length, sizeof *sorted, in_order);
        const entry *wanted = sorted + first_given(e, sorted);
        for (int64_t at = row; at < ingot_numel(&values); at += e->rows, wanted++) {
            double value = element(&values, at);
            CHECK(element(&indices, at) == (double)wanted->index);
            CHECK(value == wanted->value || (isnan(value) && isnan(wanted->value)));
            CHECK(!signbit(value) == !signbit(wanted->value));
        }
    }
    clear_scene();
}

int main(void)
{
    require_engine();
    inject((injection){0});
    CHECK_OK(start());
    for (size_t e = 0; e < sizeof examples / sizeof *examples; e++)
        check(&examples[e]);
    CHECK(!warning_count && !launches_on(INGOT_ENGINE_CPU));
    if (keeps_journal()) {
        for (int e = MERGED; e <= NARROWED; e++) {
            uint64_t failures = failures_on_gpu();
            inject((injection){.failing_batch = calls.committed + 1});
            check(&examples[e]);
            CHECK(failures_on_gpu() == failures + 1);
        }
    }
    stop();
    return 0;
}
