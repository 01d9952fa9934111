/* patch_product.h: the sizes of a patch product, for the host and for kernels alike.
 *
 * A convolution and its derivatives are each this, for every group of channels:
 *
 *     out[row, column] = the sum over terms of a[row, term] * b[term, column]
 *
 * A column and a term each have one plain index, such as the image or the input channel, and one
 * index along each axis of space. `b` is the matrix of patches, which is never stored. Along an
 * axis its element lies at
 *
 *     (origin + column * column_slope + term * term_slope) / phases
 *
 * and is zero unless that is a whole number below `bound`. Only the gradient of a strided input has
 * more than one phase, and then `column_slope` is 1. The columns of one phase all use the same
 * terms, so no work is spent on the others.
 *
 * A long sum is cut into parts, which take the values of each index in turn. Each part has an `out`
 * of its own. */

typedef struct {
    ingot_count size, multiplier, shift; /* see divide_fast */
} ingot_divisor;

typedef struct {
    ingot_divisor columns;
    ingot_count terms, parts;
    ingot_count origin, column_slope, term_slope, phases, bound;
    ingot_count period;    /* between the terms of a phase */
    ingot_count term_step; /* between those of a phase and a part, */
    ingot_count b_step;    /* whose places in b are so far apart */
    ingot_count out_stride, a_stride, b_stride;
} ingot_patch_axis;

typedef struct {
    ingot_divisor rows, channels;      /* channels are the rows of all groups */
    ingot_count columns, terms, parts; /* of the plain indexes */
    ingot_count out_channel, out_column, a_group, a_row, a_term, b_group, b_column, b_term;
    ingot_count bias_channel;
    /* The zeros of `b` are no terms at all, so an infinite weight makes no NaN with them. Padding
     * is real zeros in PyTorch's kernels, but the gradient of an input has no padding. */
    ingot_count skips_zeros;
    ingot_count all_parts, all_phases, outputs, most_columns; /* the last, of a phase */
    /* Which way memory runs: whether these indexes should change faster than space. */
    ingot_count columns_are_inner, terms_are_inner, channels_are_inner;
    ingot_count a_runs_along_terms, b_runs_along_terms;
    ingot_patch_axis axes[3];
} ingot_patch_product;
