/* matmul.c: products of matrices and vectors, with or without an added term. */
#include "nodes/matmul.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "ops/access.h"

/* Every product is seen as [batch, m, k] by [batch, k, n]. */
enum { BATCH, ROWS, COLUMNS, INNER };

/* The variant holds the dimensions that the result lacks. */
enum {
    BATCHED = 0,
    MATRICES = 1 << BATCH,
    MATRIX_VECTOR = MATRICES | 1 << COLUMNS,
    VECTORS = MATRIX_VECTOR | 1 << ROWS,
};

typedef struct {
    ingot_tensor x, y;
    ingot_tensor meta; /* of rank 3 */
} product;

static bool as_batch(const ingot_tensor *factor, unsigned lacking, ingot_tensor *out)
{
    if (factor->rank + __builtin_popcount(lacking) != 3)
        return false;
    *out = ingot_unsqueeze(factor, lacking);
    return true;
}

static bool describe(ingot_call *c, int first, product *p)
{
    unsigned lacking = (unsigned)c->row->variant;
    if (!ingot_require(c, as_batch(&c->args[first].tensor, lacking & ~(1U << COLUMNS), &p->x) &&
                              as_batch(&c->args[first + 1].tensor, lacking & ~(1U << ROWS), &p->y)))
        return false;
    int64_t sizes[] = {p->x.sizes[BATCH], p->x.sizes[ROWS], p->y.sizes[COLUMNS]};
    p->meta = ingot_meta(c, p->x.dtype, 3, sizes);
    return ingot_compute_in(c, p->x.dtype) &&
           ingot_require(c, p->y.dtype == p->x.dtype && p->y.sizes[BATCH] == sizes[BATCH] &&
                                p->y.sizes[ROWS] == p->x.sizes[COLUMNS] && ingot_numel(&p->x) > 0 &&
                                ingot_numel(&p->y) > 0);
}

/* The call's result, viewed with rank 3. */
static ingot_tensor product_output(ingot_call *c, const product *p)
{
    ingot_tensor meta = ingot_squeeze(&p->meta, (unsigned)c->row->variant);
    ingot_tensor out = ingot_output(c, &meta);
    return ingot_unsqueeze(&out, (unsigned)c->row->variant);
}

static bool is_skinny(const product *p)
{
    const int64_t *x = p->x.strides;
    const int64_t *y = p->y.strides;
    return ingot_is_skinny(&(ingot_gemm){.dtype = p->x.dtype,
                                         .m = p->meta.sizes[ROWS],
                                         .n = p->meta.sizes[COLUMNS],
                                         .k = p->x.sizes[COLUMNS],
                                         .a = {.strides = {x[BATCH], x[ROWS], x[COLUMNS]}},
                                         .b = {.strides = {y[BATCH], y[ROWS], y[COLUMNS]}}});
}

/* A product with a vector, or with a few long ones, or of many tiny matrices, reuses too little to
 * repay a tuned matmul's packing. As a loop it fuses, with its bias and with a cast of its matrix.
 * The CPU's loop is only as quick as its skinny kernel for one vector whose terms are runs in the
 * matrix. */
static bool is_plain_loop(const product *p)
{
    enum { FEW = 4, LONG = 64 };
    int64_t vectors = ingot_least(p->meta.sizes[ROWS], p->meta.sizes[COLUMNS]);
    int64_t length = p->x.sizes[COLUMNS];
    bool are_runs = length >= LONG && p->x.strides[COLUMNS] == 1 && p->y.strides[ROWS] == 1;
    if ((vectors > 1 || !are_runs) && is_skinny(p) && !ingot_is_gpu_open())
        return false;
    int64_t side = ingot_greatest(p->meta.sizes[ROWS], p->meta.sizes[COLUMNS]);
    if (ingot_greatest(side, length) <= FEW && p->meta.sizes[BATCH] >= LONG)
        return true;
    return length == 1 || vectors <= (are_runs ? FEW : 1);
}

static void record_loop(ingot_call *c, const product *p, const ingot_tensor *out)
{
    ingot_tensor x = ingot_unsqueeze(&p->x, 1U << COLUMNS);
    ingot_tensor y = ingot_unsqueeze(&p->y, 1U << ROWS);
    y = ingot_transpose(&y, COLUMNS, INNER);
    ingot_tensor rows = ingot_unsqueeze(out, 1U << INNER);
    ingot_tensor box = rows;
    box.sizes[INNER] = x.sizes[INNER];
    /* A sum starts from +0, but BLAS stores an outer product of matrices as it is, -0 included. */
    bool sums = box.sizes[INNER] > 1 || c->row->variant != MATRICES || ingot_is_half(x.dtype) ||
                box.sizes[ROWS] == 1 || box.sizes[COLUMNS] == 1;

    ingot_open(c, &box, 1U << INNER);
    ingot_pair a = ingot_read(c, &x, x.dtype);
    ingot_pair b = ingot_read(c, &y, y.dtype);
    ingot_pair term = has_imag(a) ? complex_mul(c, a, b) : real_pair(mul(c, a.real, b.real));
    if (sums)
        term.real = total(c, term.real);
    if (sums && has_imag(term))
        term.imag = total(c, term.imag);
    ingot_write(c, &rows, term);
    ingot_close(c);
}

/* `out` is new and contiguous. */
static void record_product(ingot_call *c, const product *p, const ingot_tensor *out)
{
    if (is_plain_loop(p)) {
        record_loop(c, p, out);
        return;
    }
    ingot_tensor dense = p->meta;
    dense.buffer = out->buffer;
    dense.dtype = out->dtype;
    ingot_record_matmul(&c->builder, &dense, &p->x, &p->y);
}

static void lower_product(ingot_call *c)
{
    product p;
    if (!describe(c, 0, &p))
        return;
    ingot_tensor out = product_output(c, &p);
    if (c->form == INGOT_FUNCTIONAL) {
        record_product(c, &p, &out);
        return;
    }
    ingot_tensor result = ingot_temporary(c, &p.meta);
    record_product(c, &p, &result);
    ingot_copy(c, &out, &result);
}

static ingot_value times_option(ingot_call *c, ingot_value x, int index)
{
    return ingot_real(c, index) == 1 ? x : mul(c, option(c, index), x);
}

enum { TERM, FIRST, SECOND, BETA, ALPHA };

/* The dimension to halve so that the f32 result of a half-precision product stays small, or -1. */
static int dimension_to_halve(const product *p)
{
    enum { MOST_ELEMENTS = 8 << 20, FEWEST_VECTORS = 64 };
    const int64_t *sizes = p->meta.sizes;
    if (!ingot_is_half(p->x.dtype) || is_plain_loop(p) || ingot_numel(&p->meta) <= MOST_ELEMENTS)
        return -1;
    int longer = sizes[ROWS] >= sizes[COLUMNS] ? ROWS : COLUMNS;
    return sizes[BATCH] > 1 ? BATCH : sizes[longer] > FEWEST_VECTORS ? longer : -1;
}

/* `term` and `out` are shaped like the product. A half type is rounded once, after the sum. */
static void record_added_product(ingot_call *c, product p, ingot_tensor term, ingot_tensor out)
{
    int dim = dimension_to_halve(&p);
    for (int half = 0; dim >= 0 && half < 2; half++) {
        int64_t start = half ? out.sizes[dim] / 2 : 0;
        int64_t length = half ? out.sizes[dim] - start : out.sizes[dim] / 2;
        ingot_tensor part = ingot_narrow(&out, dim, start, length);
        record_added_product(
            c,
            (product){dim == COLUMNS ? p.x : ingot_narrow(&p.x, dim, start, length),
                      dim == ROWS ? p.y : ingot_narrow(&p.y, dim, start, length),
                      ingot_contiguous(out.dtype, 3, part.sizes)},
            ingot_narrow(&term, dim, start, length), part);
    }
    if (dim >= 0)
        return;
    p.meta.dtype = ingot_value_type(c->dtype);
    ingot_tensor unrounded = ingot_temporary(c, &p.meta);
    record_product(c, &p, &unrounded);
    ingot_open(c, &out, 0);
    ingot_value sum = times_option(c, load(c, &unrounded), ALPHA);
    if (ingot_real(c, BETA) != 0)
        sum = add(c, sum, times_option(c, load(c, &term), BETA));
    store(c, &out, sum);
    ingot_close(c);
}

/* Only the host's whole op rounds once and still uses the processor's units for half types. */
static bool is_better_on_host(const ingot_call *c, const product *p)
{
    enum { FEWEST_MULTIPLY_ADDS = 1 << 20 };
    unsigned units = c->dtype == INGOT_F16 ? INGOT_HOST_F16_UNITS : INGOT_HOST_BF16_UNITS;
    return ingot_is_half(c->dtype) && c->form == INGOT_FUNCTIONAL && !is_plain_loop(p) &&
           (double)ingot_numel(&p->meta) * (double)p->x.sizes[COLUMNS] >= FEWEST_MULTIPLY_ADDS &&
           (ingot_host_libraries() & units) && !ingot_is_gpu_open();
}

static void lower_added_product(ingot_call *c)
{
    unsigned lacking = (unsigned)c->row->variant;
    const ingot_tensor *term = &c->args[TERM].tensor;
    product p;
    if (!describe(c, FIRST, &p))
        return;
    ingot_tensor meta = ingot_squeeze(&p.meta, lacking);
    /* With alpha 0, BLAS does not read the factors, and so ignores their NaNs. */
    if (!ingot_require(c, term->dtype == c->dtype && ingot_broadcasts_to(term, &meta) &&
                              ingot_real(c, ALPHA) != 0))
        return;
    ingot_tensor out = ingot_output(c, &meta);
    if (is_better_on_host(c, &p)) {
        ingot_record_call(c, INGOT_KIND_HOST_OP, NULL, 0);
        return;
    }
    ingot_tensor terms = ingot_expand(term, &meta);
    record_added_product(c, p, ingot_unsqueeze(&terms, lacking), ingot_unsqueeze(&out, lacking));
}

const ingot_row ingot_matmul_rows[] = {
    {"bmm bmm.out", ARGS(TENSOR, TENSOR), lower_product, ON_INEXACT, .variant = BATCHED},
    {"mm mm.out", ARGS(TENSOR, TENSOR), lower_product, ON_INEXACT, .variant = MATRICES},
    {"mv", ARGS(TENSOR, TENSOR), lower_product, ON_INEXACT, .variant = MATRIX_VECTOR},
    {"dot", ARGS(TENSOR, TENSOR), lower_product, ON_INEXACT, .variant = VECTORS},
    {FORMS("baddbmm"), ARGS(TENSOR, TENSOR, TENSOR, REAL, REAL), lower_added_product, ON_FLOATS,
     .variant = BATCHED},
    {FORMS("addmm"), ARGS(TENSOR, TENSOR, TENSOR, REAL, REAL), lower_added_product, ON_FLOATS,
     .variant = MATRICES},
    {FORMS("addmv"), ARGS(TENSOR, TENSOR, TENSOR, REAL, REAL), lower_added_product, ON_FLOATS,
     .variant = MATRIX_VECTOR},
    {0},
};
