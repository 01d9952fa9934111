/* kinds.h: the kinds of work that a node, a step or a job can be.
 *
 * A row X(ID, name) makes INGOT_KIND_ID, and expects `ingot_name_kind` from a file in nodes/.
 * Every kind but the loop is a routine: an engine has code for it, or does not. */
#ifndef INGOT_KINDS_H
#define INGOT_KINDS_H

#define INGOT_ROUTINE_KINDS(X)                    \
    X(MATMUL, matmul)                             \
    X(CONVOLUTION, convolution)                   \
    X(CONVOLUTION_BACKWARD, convolution_backward) \
    X(ATTENTION, attention)                       \
    X(ATTENTION_BACKWARD, attention_backward)     \
    X(RESAMPLE, resample)                         \
    X(SCAN, scan)                                 \
    X(SORT, sort)                                 \
    X(RECURRENCE, recurrence)                     \
    X(RECURRENCE_BACKWARD, recurrence_backward)   \
    X(HOST_OP, host_op)

#define INGOT_AS_KIND(id, name) INGOT_KIND_##id,
typedef enum {
    INGOT_KIND_LOOP,
    INGOT_ROUTINE_KINDS(INGOT_AS_KIND)
    /* No node has this one. A GPU makes such jobs out of loops. */
    INGOT_KIND_SORTED_SCATTER,
    INGOT_KIND_COUNT
} ingot_kind;
#undef INGOT_AS_KIND

#endif
