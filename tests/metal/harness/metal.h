/* metal.h: what the stand-in's Metal classes share. */
#ifndef HARNESS_METAL_H
#define HARNESS_METAL_H

#include "execute.h"
#include "runtime.h"

typedef struct {
    object base;
    span bytes;
    bool borrowed;    /* the bytes are the caller's */
    int pending_uses; /* of its references, those that dispatches hold */
} buffer;

/* Also a function. */
typedef struct {
    object base;
    object *library;
    kernel code;
    uint32_t most_threads;
} pipeline;

/* The result and the two factors of a product that is encoded. */
typedef struct {
    struct {
        size_t offset, row_step, column_step, matrix_step; /* in bytes */
    } matrices[3];
    size_t count, m, n, k;
    float alpha, beta;
} product;

/* Adds a product to a command buffer, which then has it run as `execute` would a kernel. */
void encode_product(word command_buffer, const product *work, buffer *const buffers[3]);
char *run_product(const product *work, buffer *const buffers[3], int64_t *budget);

/* MTLDevice's methods that make the other classes. */
word new_library(void *device, const word *args);
word new_pipeline(void *device, const word *args);
word new_queue(void *device, const word *args);

#endif
