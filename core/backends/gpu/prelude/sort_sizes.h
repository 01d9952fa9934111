/* sort_sizes.h: the sizes of one pass of a sort, for the host and for kernels alike. */

#define INGOT_SORT_BLOCK 2048 /* the most elements that a group sorts by itself */
#define INGOT_SORT_CHUNK 8    /* of a merge's results, for one thread */

/* A pass cuts each row into spans, puts each in order, and gives the first `kept` of each. A span
 * that is longer than a block is two halves that are in order already. If `span` is 0, the rows are
 * in order, and the pass picks one element of each. */
typedef struct {
    ingot_row_sizes rows;
    ingot_count span, kept, is_descending;
    ingot_count picks_median, skips_nans; /* with neither, it picks the last */
} ingot_sort_sizes;
