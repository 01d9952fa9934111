/* scan.h: the details of a node that gives each element the fold of its row up to it. */
#ifndef INGOT_NODES_SCAN_H
#define INGOT_NODES_SCAN_H

#include "nodes/rows.h"

typedef enum {
    INGOT_SCAN_SUM,
    INGOT_SCAN_PRODUCT,
    INGOT_SCAN_LOG_SUM, /* of exponentials */
    /* Of f32 or f64, rounded after each term. No op of the host's does that. */
    INGOT_SCAN_ROUNDED_SUM,
    /* These also give i64 indices. A NaN wins, and of equal elements the last. */
    INGOT_SCAN_MAX,
    INGOT_SCAN_MIN,
} ingot_scan_fold;

/* The values have the input's dtype, which is real. */
typedef struct {
    ingot_rows rows;
    ingot_scan_fold fold;
} ingot_scan;

static inline bool ingot_scan_gives_indices(ingot_scan_fold fold)
{
    return fold >= INGOT_SCAN_MAX;
}

#endif
