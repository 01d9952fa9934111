/* stream.h: running a routine as loops and matmuls, each handed to the engine as it is written.
 *
 * Such a routine is one step of a plan however long it is, and nothing in it is fused. Like its
 * builder, a stream ignores what follows a failure. */
#ifndef INGOT_STREAM_H
#define INGOT_STREAM_H

#include "engine/engine.h"
#include "nodes/builder.h"

typedef struct {
    ingot_builder builder; /* its loops may have no parameters, indexes or reductions */
    ingot_engine *engine;
    bool runs; /* or else a device only readies the kernels */
    /* The rest is private. */
    ingot_answer answer;
    int64_t launches, bytes_read, bytes_written;
    ingot_buffer operands[INGOT_NODE_OPERANDS];
} ingot_stream;

/* As an engine's `submit`, or with `runs` false as its `prepare`. Unless the routine is taken, its
 * results may have been written in part. */
ingot_error *ingot_unroll(ingot_engine *engine, const ingot_routine *routine, bool runs,
                          ingot_answer *out);

/* The routine's operand `index`, which has the dtype, sizes and strides of `meta`. */
ingot_tensor ingot_stream_operand(ingot_stream *s, const ingot_routine *routine, int index,
                                  const ingot_tensor *meta);

/* Submits the nodes that the builder holds. A new tensor gets its memory when one writes it. */
void ingot_stream_flush(ingot_stream *s);

/* Flushes, and frees the tensor if it is one of the builder's. It is absent afterwards. */
void ingot_stream_drop(ingot_stream *s, ingot_tensor *tensor);

#endif
