/* reference_scan.c: the CPU's version of a pass of the GPU's scan, in double precision. */
#include <math.h>

#include "backends/gpu/reference.h"
#include "backends/gpu/scan.h"
#include "base/dtype.h"

/* A number of any dtype is in one of the two. */
typedef struct {
    double real;
    int64_t whole;
} number;

/* As in prelude/scan.h, but a sum or product is all in `high`. */
typedef struct {
    number high;
    double low;
    int64_t tag;
} partial;

static number read_number(const ingot_routine *routine, int operand, ingot_dtype dtype, int64_t at)
{
    const void *data = routine->memories[operand]->host;
    at += routine->layouts[operand].offset;
    if (dtype == INGOT_I64)
        return (number){.whole = ((const int64_t *)data)[at]};
    double value = ingot_element_read(data, dtype, at);
    return ingot_is_float(dtype) ? (number){.real = value} : (number){.whole = (int64_t)value};
}

static void write_number(const ingot_routine *routine, int operand, ingot_dtype dtype, int64_t at,
                         number x)
{
    if (dtype == INGOT_I64)
        ((int64_t *)routine->memories[operand]->host)[routine->layouts[operand].offset + at] =
            x.whole;
    else
        ingot_reference_write(routine, operand, dtype, at,
                              ingot_is_float(dtype) ? x.real : (int32_t)x.whole);
}

static double times_two_to(double x, int64_t exponent)
{
    return ldexp(x, (int)ingot_greatest(ingot_least(exponent, 4000), -4000));
}

static partial extreme(ingot_scan_fold fold, partial a, partial b)
{
    number x = fold == INGOT_SCAN_MAX ? b.high : a.high;
    number y = fold == INGOT_SCAN_MAX ? a.high : b.high;
    bool is_as_good = x.real >= y.real && x.whole >= y.whole;
    return a.tag < 0 || is_as_good || isnan(b.high.real) ? b : a;
}

static partial log_sum(partial a, partial b)
{
    if (b.high.real > a.high.real || isnan(b.high.real)) {
        partial greater = b;
        b = a;
        a = greater;
    }
    a.low += (a.high.real == b.high.real ? 1 : exp(b.high.real - a.high.real)) * (1 + b.low);
    return (partial){.high = a.high, .low = a.low};
}

static partial join(ingot_scan_fold fold, partial a, partial b)
{
    if (ingot_scan_gives_indices(fold))
        return extreme(fold, a, b);
    if (fold == INGOT_SCAN_LOG_SUM)
        return log_sum(a, b);
    double real = b.high.real + b.low;
    uint64_t whole = (uint64_t)b.high.whole;
    if (fold != INGOT_SCAN_PRODUCT) {
        real = a.high.real + times_two_to(real, b.tag);
        return (partial){.high = {real, (int64_t)((uint64_t)a.high.whole + whole)}};
    }
    real *= a.high.real;
    int exponent = isnormal(real) ? ilogb(real) : 0;
    return (partial){.high = {ldexp(real, -exponent), (int64_t)((uint64_t)a.high.whole * whole)},
                     .tag = a.tag + b.tag + exponent};
}

static partial nothing(ingot_scan_fold fold)
{
    if (fold == INGOT_SCAN_PRODUCT)
        return (partial){.high = {1, 1}};
    if (fold == INGOT_SCAN_LOG_SUM)
        return (partial){.high.real = -INFINITY};
    return (partial){.tag = ingot_scan_gives_indices(fold) ? -1 : 0};
}

static number finished(ingot_scan_fold fold, partial p)
{
    if (fold == INGOT_SCAN_PRODUCT)
        p.high.real = times_two_to(p.high.real, p.tag);
    if (fold == INGOT_SCAN_LOG_SUM)
        p.high.real += log1p(p.low);
    return p.high;
}

static void write_total(const ingot_routine *routine, ingot_scan_fold fold, int64_t at, partial p)
{
    ingot_dtype type = ingot_value_type(routine->dtype);
    if (fold <= INGOT_SCAN_PRODUCT && type == INGOT_F32 && isfinite(p.high.real)) {
        while (fabs(p.high.real) > INGOT_SCAN_LARGE) {
            p.high.real = ldexp(p.high.real, -INGOT_SCAN_SCALING);
            p.tag += INGOT_SCAN_SCALING;
        }
        p.low = p.high.real - (float)p.high.real;
    }
    write_number(routine, INGOT_SCAN_VALUES, type, 2 * at, p.high);
    write_number(routine, INGOT_SCAN_VALUES, type, 2 * at + 1, (number){.real = p.low});
    write_number(routine, INGOT_SCAN_INDICES, INGOT_I64, at, (number){.whole = p.tag});
}

static partial read_total(const ingot_routine *routine, int input, int64_t at)
{
    ingot_dtype type = ingot_value_type(routine->dtype);
    return (partial){read_number(routine, input + INGOT_SCAN_PARTS, type, 2 * at),
                     read_number(routine, input + INGOT_SCAN_PARTS, type, 2 * at + 1).real,
                     read_number(routine, input + INGOT_SCAN_TAGS, INGOT_I64, at).whole};
}

static void scan_span(const ingot_routine *routine, int64_t row, int64_t span)
{
    const ingot_scan_sizes *s = ingot_scan_sizes_of(routine);
    ingot_scan_fold fold = (ingot_scan_fold)s->fold;
    int input = __builtin_popcountll(routine->results);
    int64_t first_total = row * ingot_scan_spans(s);
    partial p = nothing(fold);
    for (int64_t earlier = 0; earlier < span && !s->gives_totals; earlier++)
        p = join(fold, p, read_total(routine, input, first_total + earlier));
    for (int64_t i = span * s->span; i < ingot_least((span + 1) * s->span, s->rows.length); i++) {
        int64_t from = INGOT_ROW_START(s->rows, input, row) + i * s->rows.input.along;
        int64_t to = INGOT_ROW_START(s->rows, output, row) + i * s->rows.output.along;
        p = join(fold, p,
                 (partial){.high = read_number(routine, input, routine->dtype, from),
                           .tag = ingot_scan_gives_indices(fold) ? i : 0});
        if (fold == INGOT_SCAN_ROUNDED_SUM && routine->dtype == INGOT_F32)
            p.high.real = (float)p.high.real;
        if (s->gives_totals)
            continue;
        write_number(routine, INGOT_SCAN_VALUES, routine->dtype, to, finished(fold, p));
        if (ingot_scan_gives_indices(fold))
            write_number(routine, INGOT_SCAN_INDICES, INGOT_I64, to, (number){.whole = p.tag});
    }
    if (s->gives_totals)
        write_total(routine, fold, first_total + span, p);
}

ingot_error *ingot_scan_run(ingot_engine *engine, const ingot_routine *routine)
{
    (void)engine;
    const ingot_scan_sizes *s = ingot_scan_sizes_of(routine);
    ingot_error *err = ingot_reference_begin(routine);
    for (int64_t row = 0; row < s->rows.count && !err; row++)
        for (int64_t span = 0; span < ingot_scan_spans(s); span++)
            scan_span(routine, row, span);
    return err;
}
