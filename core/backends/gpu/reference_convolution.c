/* reference_convolution.c: a patch product on the CPU, straight from its definition. */
#include <math.h>

#include "backends/gpu/patch_product.h"
#include "backends/gpu/reference.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/numeric.h"

enum { AXES = INGOT_MAX_SPATIAL_RANK, BLOCK = 256 };

/* A column or a term: its indexes, and its offset into `out` or `a`. */
typedef struct {
    int64_t plain, along[AXES];
    int64_t offset;
} multi_index;

/* Up to BLOCK rows and columns of one part, which take their terms BLOCK at a time. */
typedef struct {
    ingot_engine *engine;
    const ingot_routine *routine;
    const ingot_patch_product *p;
    int64_t group, part, first_row;
    int row_count, column_count, term_count;
    multi_index columns[BLOCK], terms[BLOCK];
    double a[BLOCK * BLOCK], b[BLOCK * BLOCK], product[BLOCK * BLOCK], sums[BLOCK * BLOCK];
} block;

static multi_index column_numbered(const ingot_patch_product *p, int64_t number)
{
    multi_index column = {0};
    for (int d = AXES - 1; d >= 0; d--) {
        column.along[d] = number % p->axes[d].columns.size;
        number /= p->axes[d].columns.size;
        column.offset += column.along[d] * p->axes[d].out_stride;
    }
    column.plain = number;
    column.offset += number * p->out_column;
    return column;
}

/* Returns the part that it belongs to. */
static int64_t term_numbered(const ingot_patch_product *p, int64_t number, multi_index *term)
{
    int64_t part = 0;
    int64_t parts = 1;
    term->offset = 0;
    for (int d = AXES - 1; d >= 0; d--) {
        const ingot_patch_axis *axis = &p->axes[d];
        term->along[d] = number % axis->terms;
        number /= axis->terms;
        term->offset += term->along[d] * axis->a_stride;
        part += parts * (term->along[d] / axis->period % axis->parts);
        parts *= axis->parts;
    }
    term->plain = number;
    term->offset += number * p->a_term;
    return part + parts * (number % p->parts);
}

/* False for one of the zeros. */
static bool find_in_patches(const block *k, const multi_index *column, const multi_index *term,
                            int64_t *out)
{
    const ingot_patch_product *p = k->p;
    int64_t at = k->group * p->b_group + column->plain * p->b_column + term->plain * p->b_term;
    for (int d = 0; d < AXES; d++) {
        const ingot_patch_axis *axis = &p->axes[d];
        int64_t place = axis->origin + column->along[d] * axis->column_slope +
                        term->along[d] * axis->term_slope;
        if (place < 0 || place >= axis->bound * axis->phases ||
            (axis->phases > 1 && place % axis->phases))
            return false;
        at += (axis->phases > 1 ? place / axis->phases : place) * axis->b_stride;
    }
    *out = at;
    return true;
}

static double patch_element(const block *k, const multi_index *column, const multi_index *term)
{
    int64_t at = 0;
    if (k->routine->operand_count <= INGOT_PATCH_B)
        return 1;
    return find_in_patches(k, column, term, &at)
               ? ingot_reference_read(k->routine, INGOT_PATCH_B, at)
               : 0;
}

static double product_without_zeros(const block *k, int row, int column)
{
    double sum = 0;
    int64_t at = 0;
    for (int t = 0; t < k->term_count; t++)
        if (find_in_patches(k, &k->columns[column], &k->terms[t], &at))
            sum += k->a[row * k->term_count + t] * k->b[column * k->term_count + t];
    return sum;
}

static ingot_error *add_terms(block *k)
{
    int count = k->term_count;
    int64_t start = k->group * k->p->a_group + k->first_row * k->p->a_row;
    for (int r = 0; r < k->row_count; r++)
        for (int t = 0; t < count; t++)
            k->a[r * count + t] = ingot_reference_read(
                k->routine, INGOT_PATCH_A, start + r * k->p->a_row + k->terms[t].offset);
    for (int c = 0; c < k->column_count; c++)
        for (int t = 0; t < count; t++)
            k->b[c * count + t] = patch_element(k, &k->columns[c], &k->terms[t]);
    ingot_error *err = ingot_reference_multiply(k->engine, k->product, k->a, k->b, k->row_count,
                                                k->column_count, count);
    for (int i = 0; i < k->row_count * k->column_count && !err; i++)
        k->sums[i] += isnan(k->product[i]) && k->p->skips_zeros
                          ? product_without_zeros(k, i / k->column_count, i % k->column_count)
                          : k->product[i];
    k->term_count = 0;
    return err;
}

static ingot_error *compute_block(block *k)
{
    const ingot_patch_product *p = k->p;
    int64_t terms = p->terms * p->axes[0].terms * p->axes[1].terms * p->axes[2].terms;
    memset(k->sums, 0, (size_t)k->row_count * (size_t)k->column_count * sizeof(double));
    ingot_error *err = NULL;
    for (int64_t t = 0; t < terms && !err; t++) {
        k->term_count += term_numbered(p, t, &k->terms[k->term_count]) == k->part;
        if (k->term_count == BLOCK || (k->term_count && t == terms - 1))
            err = add_terms(k);
    }
    for (int r = 0; r < k->row_count && !err; r++) {
        int64_t channel = k->group * p->rows.size + k->first_row + r;
        double bias =
            k->routine->operand_count > INGOT_PATCH_BIAS && !k->part
                ? ingot_reference_read(k->routine, INGOT_PATCH_BIAS, channel * p->bias_channel)
                : 0;
        int64_t start = k->part * p->outputs + channel * p->out_channel;
        for (int c = 0; c < k->column_count; c++)
            ingot_reference_write(k->routine, INGOT_PATCH_OUT, k->routine->result_dtype,
                                  start + k->columns[c].offset,
                                  k->sums[r * k->column_count + c] + bias);
    }
    return err;
}

static ingot_error *compute_group(block *k)
{
    const ingot_patch_product *p = k->p;
    int64_t columns = p->outputs / p->channels.size;
    ingot_error *err = NULL;
    for (int64_t first = 0; first < columns && !err; first += BLOCK) {
        k->column_count = (int)ingot_least(BLOCK, columns - first);
        for (int c = 0; c < k->column_count; c++)
            k->columns[c] = column_numbered(p, first + c);
        for (k->first_row = 0; k->first_row < p->rows.size && !err; k->first_row += BLOCK) {
            k->row_count = (int)ingot_least(BLOCK, p->rows.size - k->first_row);
            err = compute_block(k);
        }
    }
    return err;
}

ingot_error *ingot_patch_product_run(ingot_engine *engine, const ingot_routine *routine)
{
    block *k = ingot_alloc(sizeof *k);
    if (!k)
        return ingot_error_no_memory();
    const ingot_patch_product *p = k->p = ingot_patch_product_of(routine);
    k->engine = engine;
    k->routine = routine;
    k->term_count = 0;
    ingot_error *err = ingot_reference_begin(routine);
    for (k->group = 0; k->group < p->channels.size / p->rows.size && !err; k->group++)
        for (k->part = 0; k->part < p->all_parts && !err; k->part++)
            err = compute_group(k);
    ingot_free(k);
    return err;
}
