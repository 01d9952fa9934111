/* kind.h: what the planner and the executor know of a kind of routine, which is all that they need.
 * Each row of engine/kinds.h has one of these, in the file of its name. */
#ifndef INGOT_KIND_H
#define INGOT_KIND_H

#include "nodes/stream.h"

typedef struct {
    /* The arithmetic of a kernel that is made for this kind. NULL counts as none. */
    double (*multiply_adds)(const ingot_node *);
    double (*operations)(const ingot_node *); /* all the rest, as in ingot_cost */

    /* Builds it from loops and matmuls, for an engine that has no such kernel. May be NULL. */
    void (*decompose)(ingot_builder *, const ingot_node *);
    /* The elements of the decomposition's temporaries that are larger than its operands. */
    double (*temporary_elements)(const ingot_node *);

    /* Runs it as more loops and matmuls than a plan should hold, on any engine. May be NULL. */
    void (*unroll)(ingot_stream *, const ingot_routine *);
    void (*add_unrolled_cost)(const ingot_node *, ingot_cost *);

    /* The elements of its one result, if it can hand them in order to an epilogue. May be NULL. */
    int64_t (*epilogue_points)(const ingot_node *);

    /* Runs it on the host's memory, if the host has no op for it. May be NULL. */
    bool (*run)(const ingot_routine *);
} ingot_kind_info;

#define INGOT_DECLARE_KIND(id, name) extern const ingot_kind_info ingot_##name##_kind;
INGOT_ROUTINE_KINDS(INGOT_DECLARE_KIND)
#undef INGOT_DECLARE_KIND

/* A loop's has only NULLs: its cost is its kernel's. */
extern const ingot_kind_info *const ingot_kinds[INGOT_KIND_COUNT];

ingot_cost ingot_routine_cost(const ingot_node *node);

#endif
