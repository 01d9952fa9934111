/* row_sizes.h: the rows of a pass of a sort or a scan, for the host and for kernels alike. */

typedef struct {
    ingot_count outer, inner, along;
} ingot_row_strides;

typedef struct {
    ingot_count count, inner_count; /* of rows */
    ingot_count length;             /* of the input's */
    ingot_row_strides input, output;
} ingot_row_sizes;

#define INGOT_ROW_START(rows, strides, row)              \
    ((row) / (rows).inner_count * (rows).strides.outer + \
     (row) % (rows).inner_count * (rows).strides.inner)
