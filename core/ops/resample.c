#include "ops/resample.h"

bool ingot_begin_resample(ingot_call *c, const ingot_tensor *input, ingot_resample *r)
{
    int variant = c->row->variant;
    *r = (ingot_resample){.method = (ingot_resample_method)(variant & 15),
                          .rank = variant >> 4 & 3,
                          .is_backward = (variant & IS_BACKWARD) != 0,
                          .source = c->args[0].tensor};
    int first = input->rank - r->rank;
    if (!ingot_compute_in(c, input->dtype) ||
        !ingot_require(c, (first == 1 || first == 2) && ingot_numel(input) > 0 &&
                              r->source.dtype == c->dtype && r->source.rank == input->rank))
        return false;
    for (int d = 0; d < first; d++)
        ingot_require(c, r->source.sizes[d] == input->sizes[d]);
    for (int d = 0; d < r->rank; d++)
        r->axes[d] = (ingot_resample_axis){.input = input->sizes[first + d], .dilation = 1};
    /* PyTorch may take such a tensor's first dimension for a batch, or refuse it. */
    return ingot_require(c, first == 2 || (ingot_suggest_format(input) == INGOT_CONTIGUOUS &&
                                           ingot_suggest_format(&r->source) == INGOT_CONTIGUOUS));
}

ingot_tensor ingot_resample_result(ingot_call *c, const ingot_resample *r,
                                   const ingot_tensor *model)
{
    ingot_tensor shape = r->source;
    for (int d = 0, dim = shape.rank - r->rank; d < r->rank; d++, dim++) {
        const ingot_resample_axis *axis = &r->axes[d];
        ingot_require(c, axis->output > 0 && (!r->is_backward || shape.sizes[dim] == axis->output));
        shape.sizes[dim] = r->is_backward ? axis->input : axis->output;
    }
    shape = ingot_meta(c, c->dtype, shape.rank, shape.sizes);
    bool follows = c->row->variant & KEEPS_FORMAT && shape.rank == r->rank + 2;
    return ingot_like(&shape, c->dtype, follows ? ingot_suggest_format(model) : INGOT_CONTIGUOUS);
}

void ingot_record_resample(ingot_call *c, ingot_resample *r, const ingot_tensor *model)
{
    ingot_tensor meta = ingot_resample_result(c, r, model);
    if (!ingot_builder_ok(&c->builder))
        return;
    bool lacks_images = meta.rank == r->rank + 1;
    r->source = ingot_unsqueeze(&r->source, lacks_images);
    r->target = ingot_unsqueeze(&meta, lacks_images);
    ingot_output(c, &meta);
    meta.dtype = INGOT_I64;
    if (ingot_gives_maximum(r->method))
        ingot_output(c, &meta);
    ingot_record_call(c, INGOT_KIND_RESAMPLE, r, sizeof *r);
}
