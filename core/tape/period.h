/* period.h: finds the rounds of a loop that has filled the tape. Used under the lock. */
#ifndef INGOT_PERIOD_H
#define INGOT_PERIOD_H

#include "nodes/node.h"

/* The tape's nodes repeat every `length`, from `first` to its end. */
typedef struct {
    int length; /* 0 if they do not */
    int node_count;
    const ingot_node *first;
} ingot_period;

/* The shortest period, of at most `longest` nodes, that holds for the last `fewest` or more. */
ingot_period ingot_period_find(int longest, int fewest);

#endif
