/* resample.h: what the lowerings of pooling, padding and upsampling share. */
#ifndef INGOT_OPS_RESAMPLE_H
#define INGOT_OPS_RESAMPLE_H

#include "nodes/resample.h"
#include "ops/access.h"

/* A row's variant is a method, its number of axes, and any of these. */
enum {
    IS_BACKWARD = 1 << 6,
    KEEPS_FORMAT = 1 << 7, /* the result has its channels last if the tensor that it follows has */
};
#define RESAMPLES(method, rank, traits) \
    .variant = (INGOT_RESAMPLE_##method | (rank) << 4 | (traits))

/* Starts from the variant and the forward op's input, of which only the sizes are used. A
 * derivative's gradient is the first argument. Tells whether the call is still good. */
bool ingot_begin_resample(ingot_call *c, const ingot_tensor *input, ingot_resample *r);

/* Once the axes are complete: a meta tensor for the op's result, which follows `model`. It requires
 * a derivative's gradient to fit. */
ingot_tensor ingot_resample_result(ingot_call *c, const ingot_resample *r,
                                   const ingot_tensor *model);

void ingot_record_resample(ingot_call *c, ingot_resample *r, const ingot_tensor *model);

/* Records max pooling over planes of one line, as max_pool1d asks for it, with no dilation. */
void ingot_record_max_of_lines(ingot_call *c, const ingot_resample *r);

#endif
