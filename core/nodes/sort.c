/* sort.c: the cost of a sort. */
#include "nodes/sort.h"

#include <math.h>

#include "nodes/kind.h"

/* In the time of one comparison, which is a branch or a dependent load, vectors do this much. */
enum { COMPARISON_OPERATIONS = 256 };

static double operations(const ingot_node *node)
{
    const ingot_sort *sort = node->call->details;
    double length = (double)sort->rows.input.sizes[INGOT_ROWS_ALONG];
    return COMPARISON_OPERATIONS * (double)ingot_row_count(&sort->rows) *
           (length + (double)sort->kept * log2(length));
}

const ingot_kind_info ingot_sort_kind = {.operations = operations};
