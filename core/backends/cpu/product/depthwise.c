/* depthwise.c: a convolution whose channels do not mix. With its channels last, it is a contraction
 * whose batch fills the lanes of a vector. */
#include "backends/cpu/product/copies.h"

enum { FEWEST_CHANNELS = 8 };

bool ingot_depthwise_suits(const ingot_convolution *conv)
{
    return conv->groups >= FEWEST_CHANNELS && conv->groups == conv->weight.sizes[0] &&
           conv->weight.sizes[1] == 1 && ingot_has_dense_operands(conv);
}

/* A weight is like one image, whose channels are its first dimension. */
static array exchanged(array a)
{
    array other = a;
    for (int d = 0; d < SPACE; d++) {
        other.sizes[d] = a.sizes[!d];
        other.strides[d] = a.strides[!d];
    }
    return other;
}

bool ingot_solve_depthwise(const ingot_problem *p)
{
    ingot_workspace w = {0};
    const array given[] = {p->fine, exchanged(p->weight), p->coarse};
    array own[3];
    for (ingot_unknown role = 0; role < 3; role++)
        own[role] = ingot_channels_last(&w, &given[role], role != p->unknown);
    if (w.failed)
        return ingot_finish(&w, false);
    ingot_error *err = ingot_solve_directly(
        &(ingot_problem){p->g, p->unknown, own[0], exchanged(own[1]), own[2], p->bias});
    if (!err)
        ingot_put_back(&own[p->unknown], &given[p->unknown]);
    ingot_error_free(err);
    return ingot_finish(&w, !err);
}
