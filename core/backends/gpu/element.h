/* element.h: single elements of any real dtype in host memory, as doubles. */
#ifndef INGOT_GPU_ELEMENT_H
#define INGOT_GPU_ELEMENT_H

#include "ingot.h"

/* Exact, except for a large i64. */
double ingot_element_read(const void *data, ingot_dtype dtype, int64_t index);

/* An integer is within the dtype's range. A float is rounded to the nearest. */
void ingot_element_write(void *data, ingot_dtype dtype, int64_t index, double value);

#endif
