/* convolution.h: what convolution shares with pooling. */
#ifndef INGOT_OPS_CONVOLUTION_H
#define INGOT_OPS_CONVOLUTION_H

#include "nodes/convolution.h"

/* One number for each spatial dimension, or one for all. False if one is out of range. */
bool ingot_read_setting(const ingot_arg *arg, int rank, int64_t least, int64_t *out);

#endif
