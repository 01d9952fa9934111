/* test_scan.c: the GPU's scans, against plain loops in double precision. */
#include "injector.h"
#include "nodes/layout.h"

typedef enum { SUM, PRODUCT, LOG_SUM, MAX } operation;

typedef struct {
    operation op;
    ingot_dtype dtype;
    int64_t rows, length;
    double low, high;
    const double *values; /* in the place of random ones */
} example;

/* In float32, a part of each would overflow or vanish. */
static const double terms[] = {3e38, 0, 0, 3e38, 0, 0, 0, 0, -3e38, -3e38, 0, 0, 0, 0, 0, INFINITY};
static const double factors[] = {1e-30, 1e-30, 1, 1,    1,    1, 1,   1,
                                 1e30,  -1e30, 0, 1e30, 1e30, 1, NAN, 1};
static const double logs[] = {-INFINITY, -INFINITY, 0,        -20,      1e30, 0,   0,
                              0,         0,         INFINITY, INFINITY, 1,    NAN, 1};
static const double ties[] = {-INFINITY, 0, -0.0, 1, 0, 1, 0, 0, 0, 1, NAN, 5, NAN, INFINITY};

enum { TWO_PASSES };

static const example examples[] = {
    [TWO_PASSES] = {SUM, INGOT_F32, 1, 8300, .low = -100, 100},
    {SUM, INGOT_F32, 2, 2100, .low = 0, 1},
    {SUM, INGOT_F32, 70, 19, .low = -1, 1},
    {SUM, INGOT_F32, 300, 3, .low = -1, 1},
    {SUM, INGOT_F32, 1, 16, .values = terms},
    {SUM, INGOT_I64, 3, 40, .low = -1e12, 1e12},
    {PRODUCT, INGOT_F32, 2, 300, .low = 0.9, 1.1},
    {PRODUCT, INGOT_F32, 1, 16, .values = factors},
    {LOG_SUM, INGOT_F32, 2, 300, .low = -30, 30},
    {LOG_SUM, INGOT_F32, 1, 14, .values = logs},
    {MAX, INGOT_F32, 1, 14, .values = ties},
};

static ingot_tensor call(const example *e, ingot_arg x)
{
    if (e->op <= PRODUCT)
        return CALL(e->op == SUM ? "cumsum" : "cumprod", x, int_arg(0), {.kind = INGOT_ARG_NONE});
    return CALL(e->op == MAX ? "cummax" : "logcumsumexp", x, int_arg(0));
}

static double next(operation op, double before, double x)
{
    if (op <= PRODUCT)
        return op == SUM ? before + x : before * x;
    if (op == MAX || isnan(x) || (isinf(x) && x == before))
        return x >= before || isnan(x) ? x : before;
    return fmax(before, x) + log1p(exp(-fabs(before - x)));
}

static void check(const example *e)
{
    use_routines_on_gpu();
    ingot_tensor x = e->values
                         ? listed_tensor(e->dtype, e->values, SHAPE(e->length, e->rows))
                         : random_tensor(e->dtype, e->low, e->high, SHAPE(e->length, e->rows));
    ingot_tensor values = call(e, tensor_arg(x));
    ingot_tensor indices = last_result(1);
    for (int64_t row = 0; row < e->rows; row++) {
        double exact = 0;
        for (int64_t i = 0, at = row, best = 0; i < e->length; i++, at += e->rows) {
            double term = element(&x, at);
            exact = i ? next(e->op, exact, term) : term;
            best = term == exact || isnan(term) ? i : best;
            double wanted = e->dtype == INGOT_F32 ? (float)exact : exact;
            double got = element(&values, at);
            double slack = e->op == LOG_SUM ? 3e-7 * (1 + fabs(wanted)) : 0x1p-23 * fabs(wanted);
            CHECK(got == wanted || (isnan(got) && isnan(wanted)) ||
                  (e->dtype == INGOT_F32 && isfinite(wanted) && fabs(got - wanted) <= slack));
            CHECK(e->op != MAX || element(&indices, at) == (double)best);
        }
    }
    clear_scene();
}

int main(void)
{
    require_engine();
    inject((injection){.cores = 4});
    CHECK_OK(start());
    for (size_t e = 0; e < sizeof examples / sizeof *examples; e++)
        check(&examples[e]);
    CHECK(!warning_count && !launches_on(INGOT_ENGINE_CPU));
    if (keeps_journal()) {
        inject((injection){.failing_batch = calls.committed + 1});
        check(&examples[TWO_PASSES]);
        CHECK(failures_on_gpu() == 1);
    }
    stop();
    return 0;
}
