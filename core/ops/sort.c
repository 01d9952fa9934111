/* sort.c: checks sorts and the ops that select by rank, and records each as one node. */
#include "nodes/sort.h"

#include <string.h>

#include "ops/fold.h"
#include "ops/rows.h"

static bool accept_input(ingot_call *c)
{
    const ingot_tensor *input = &c->args[0].tensor;
    return ingot_compute_in(c, input->dtype) &&
           ingot_require(c, input->rank > 0 && ingot_numel(input) > 0);
}

static int chosen_dim(ingot_call *c)
{
    return ingot_dim(c, ingot_find_arg(c, DIM)->number.integer, c->args[0].tensor.rank);
}

/* The second argument, as in topk and kthvalue. */
static int64_t chosen_count(ingot_call *c, int dim)
{
    int64_t k = ingot_integer(c, 1);
    return ingot_require(c, k >= 1 && k <= c->args[0].tensor.sizes[dim]) ? k : 1;
}

static void record(ingot_call *c, ingot_sort sort, const ingot_tensor *values, int dim)
{
    ingot_tensor input = c->args[0].tensor;
    if (!ingot_builder_ok(&c->builder))
        return;
    sort.rows = ingot_find_rows(c, &input, values, dim);
    ingot_record_call_on(c, &input, INGOT_KIND_SORT, &sort, sizeof sort);
}

static void record_in_order(ingot_call *c, ingot_tensor meta, int dim, bool is_descending)
{
    ingot_output(c, &meta);
    meta.dtype = INGOT_I64;
    ingot_output(c, &meta);
    record(c, (ingot_sort){.kept = meta.sizes[dim], .is_descending = is_descending}, &meta, dim);
}

static void lower_sort(ingot_call *c)
{
    enum { DESCENDING = 3 };
    if (accept_input(c))
        record_in_order(c, ingot_like(&c->args[0].tensor, c->dtype, INGOT_PRESERVE), chosen_dim(c),
                        ingot_integer(c, DESCENDING));
}

static void lower_topk(ingot_call *c)
{
    enum { LARGEST = 3 };
    if (!accept_input(c))
        return;
    int dim = chosen_dim(c);
    ingot_tensor shape = ingot_narrow(&c->args[0].tensor, dim, 0, chosen_count(c, dim));
    record_in_order(c, ingot_contiguous(c->dtype, shape.rank, shape.sizes), dim,
                    ingot_integer(c, LARGEST));
}

/* The variant is the choice. */
static void lower_selection(ingot_call *c)
{
    if (!accept_input(c))
        return;
    int dim = chosen_dim(c);
    ingot_fold rows = ingot_fold_of(c);
    ingot_sort sort = {.kept = rows.count, .choice = (ingot_sort_choice)c->row->variant};
    if (sort.choice == INGOT_SORT_LAST)
        sort.kept = chosen_count(c, dim);
    else /* Stock's median takes a stride of 0 for 1, and every engine must agree with it. */
        ingot_require(c, rows.input->strides[dim] > 0 || rows.count == 1);
    ingot_tensor values = ingot_fold_output(c, &rows, c->dtype);
    ingot_fold_output(c, &rows, INGOT_I64);
    record(c, sort, &values, dim);
}

/* It gives no index, so the elements count as one row in whatever order they are stored. */
static void lower_median_of_all(ingot_call *c)
{
    if (!accept_input(c))
        return;
    ingot_tensor input = c->args[0].tensor;
    ingot_tensor dense = ingot_like(&input, c->dtype, INGOT_PRESERVE);
    if (memcmp(input.strides, dense.strides, (size_t)input.rank * sizeof *input.strides) != 0) {
        input = ingot_temporary(c, &dense);
        ingot_copy(c, &input, &c->args[0].tensor);
    }
    int64_t count = ingot_numel(&input);
    const ingot_sort sort = {
        .rows = {ingot_contiguous(c->dtype, INGOT_ROWS_RANK, (int64_t[]){1, 1, count}),
                 ingot_contiguous(c->dtype, INGOT_ROWS_RANK, (int64_t[]){1, 1, 1})},
        .kept = count,
        .choice = (ingot_sort_choice)c->row->variant};
    ingot_output(c, &(ingot_tensor){.dtype = c->dtype});
    ingot_record_call_on(c, &input, INGOT_KIND_SORT, &sort, sizeof sort);
}

const ingot_row ingot_sort_rows[] = {
    {"sort.stable", ARGS(TENSOR, INTEGER, DIM, INTEGER), lower_sort, .dtypes = ON_REALS},
    {"topk", ARGS(TENSOR, INTEGER, DIM, INTEGER, INTEGER), lower_topk, .dtypes = ON_NUMBERS},
    {"kthvalue", ARGS(TENSOR, INTEGER, DIM, KEEPDIM), lower_selection, ON_NUMBERS,
     .variant = INGOT_SORT_LAST},
    {"median.dim", ARGS(TENSOR, DIM, KEEPDIM), lower_selection, ON_NUMBERS,
     .variant = INGOT_SORT_MEDIAN},
    {"nanmedian.dim", ARGS(TENSOR, DIM, KEEPDIM), lower_selection, ON_NUMBERS,
     .variant = INGOT_SORT_MEDIAN_OF_NUMBERS},
    {"median", ARGS(TENSOR), lower_median_of_all, ON_NUMBERS, .variant = INGOT_SORT_MEDIAN},
    {"nanmedian", ARGS(TENSOR), lower_median_of_all, ON_NUMBERS,
     .variant = INGOT_SORT_MEDIAN_OF_NUMBERS},
    {0},
};
