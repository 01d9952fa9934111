/* access.h: tensors and numbers as values of a node, real or complex alike. */
#ifndef INGOT_OPS_ACCESS_H
#define INGOT_OPS_ACCESS_H

#include "nodes/layout.h"
#include "ops/algebra.h"

/* Opens a node over the shape of a tensor. */
static inline void ingot_open(ingot_call *c, const ingot_tensor *shape, unsigned reduced)
{
    ingot_begin(&c->builder, shape->rank, shape->sizes, reduced);
}

static inline void ingot_close(ingot_call *c)
{
    ingot_end(&c->builder);
}

static inline ingot_value load(ingot_call *c, const ingot_tensor *tensor)
{
    return ingot_load(&c->builder, tensor);
}

static inline void store(ingot_call *c, const ingot_tensor *tensor, ingot_value value)
{
    ingot_store(&c->builder, tensor, value);
}

/* A real tensor has one part: itself. */
static inline int ingot_part_count(const ingot_tensor *tensor)
{
    return ingot_is_complex(tensor->dtype) ? 2 : 1;
}

static inline ingot_tensor ingot_any_part(const ingot_tensor *tensor, int part)
{
    return ingot_is_complex(tensor->dtype) ? ingot_part(tensor, part) : *tensor;
}

/* As Tensor.to, but declines to drop an imaginary part, which PyTorch warns about. */
ingot_pair ingot_convert(ingot_call *c, ingot_pair value, ingot_dtype from, ingot_dtype to);

ingot_pair ingot_read(ingot_call *c, const ingot_tensor *tensor, ingot_dtype dtype);

/* A parameter. Declines a number that does not fit `dtype`. */
ingot_pair ingot_read_number(ingot_call *c, const ingot_number *number, ingot_dtype dtype);

/* A tensor or a number. */
ingot_pair ingot_read_arg(ingot_call *c, const ingot_arg *arg, ingot_dtype dtype);

/* `value` is complex if and only if the tensor is. */
void ingot_write(ingot_call *c, const ingot_tensor *tensor, ingot_pair value);

/* Argument `index`, a number, in the computing type; rounded_option also rounds to a half type. */
static inline ingot_value option(ingot_call *c, int index)
{
    ingot_dtype dtype = ingot_is_float(c->dtype) ? ingot_value_type(c->dtype) : c->dtype;
    return ingot_read_number(c, &c->args[index].number, dtype).real;
}

static inline ingot_value rounded_option(ingot_call *c, int index)
{
    return ingot_read_number(c, &c->args[index].number, c->dtype).real;
}

/* Whole nodes */

/* `source` broadcasts to `target`, and is converted. */
void ingot_copy(ingot_call *c, const ingot_tensor *target, const ingot_tensor *source);

/* `tensor` itself if it has `dtype`; otherwise a temporary copy in the same memory order. */
ingot_tensor ingot_converted(ingot_call *c, const ingot_tensor *tensor, ingot_dtype dtype);

/* As ingot_copy, from a tensor or a number. */
void ingot_assign(ingot_call *c, const ingot_tensor *target, const ingot_arg *source);

/* Copies `source`, but takes `filler`, a tensor or a number, where `mask` is true. */
void ingot_copy_masked(ingot_call *c, const ingot_tensor *target, const ingot_tensor *source,
                       const ingot_tensor *mask, const ingot_arg *filler);

/* Stores the constant 0, which the planner knows to look for. */
void ingot_zero(ingot_call *c, const ingot_tensor *target);

#endif
