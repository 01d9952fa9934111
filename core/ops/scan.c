/* scan.c: checks cumulative sums, products and extremes, and records each as one node. */
#include "nodes/scan.h"

#include "ops/rows.h"

/* The variant is the fold. */
static void lower_scan(ingot_call *c)
{
    ingot_scan scan = {.fold = (ingot_scan_fold)c->row->variant};
    const ingot_tensor *given = &c->args[0].tensor;
    bool widens = scan.fold <= INGOT_SCAN_PRODUCT && ingot_dtype_in(given->dtype, ON_BITS);
    int dim = ingot_dim(c, ingot_integer(c, 1), given->rank);
    if (!ingot_compute_in(c, ingot_dtype_arg(c, widens ? INGOT_I64 : given->dtype)) ||
        !ingot_require(c, given->rank > 0 && ingot_numel(given) > 0))
        return;
    ingot_tensor input = ingot_converted(c, given, c->dtype);
    ingot_tensor meta = ingot_contiguous(c->dtype, input.rank, input.sizes);
    ingot_output(c, &meta);
    meta.dtype = INGOT_I64;
    if (ingot_scan_gives_indices(scan.fold))
        ingot_output(c, &meta);
    scan.rows = ingot_find_rows(c, &input, &meta, dim);
    ingot_record_call_on(c, &input, INGOT_KIND_SCAN, &scan, sizeof scan);
}

const ingot_row ingot_scan_rows[] = {
    {"cumsum", ARGS(TENSOR, DIM, OPTIONAL(SCALAR_TYPE)), lower_scan, ON_NUMBERS,
     .variant = INGOT_SCAN_SUM},
    {"cumprod", ARGS(TENSOR, DIM, OPTIONAL(SCALAR_TYPE)), lower_scan, ON_NUMBERS,
     .variant = INGOT_SCAN_PRODUCT},
    {"logcumsumexp", ARGS(TENSOR, DIM), lower_scan, ON_FLOATS, .variant = INGOT_SCAN_LOG_SUM},
    {"cummax", ARGS(TENSOR, DIM), lower_scan, ON_REALS, .variant = INGOT_SCAN_MAX},
    {"cummin", ARGS(TENSOR, DIM), lower_scan, ON_REALS, .variant = INGOT_SCAN_MIN},
    {0},
};
