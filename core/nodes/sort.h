/* sort.h: the details of a node that sorts each row, and gives values and their i64 indices. */
#ifndef INGOT_NODES_SORT_H
#define INGOT_NODES_SORT_H

#include "nodes/rows.h"

/* What a row gives, out of its first `kept` elements in order. */
typedef enum {
    INGOT_SORT_ALL,
    INGOT_SORT_LAST,
    INGOT_SORT_MEDIAN,            /* or the first NaN, if there is one */
    INGOT_SORT_MEDIAN_OF_NUMBERS, /* or of the NaNs, if there are only those */
} ingot_sort_choice;

/* Any real dtype. NaNs are equal, and greater than every number. The zeros are equal too. */
typedef struct {
    ingot_rows rows;
    int64_t kept; /* from 1 to a row's length */
    ingot_sort_choice choice;
    bool is_descending; /* never for a median */
} ingot_sort;

#endif
