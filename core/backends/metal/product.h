/* product.h: a matmul by Metal Performance Shaders. These need a pool. */
#ifndef INGOT_METAL_PRODUCT_H
#define INGOT_METAL_PRODUCT_H

#include "backends/gpu/driver.h"
#include "backends/metal/objc.h"

/* For a dispatch of INGOT_GPU_SYSTEM_PRODUCT, and a command buffer that has no open encoder. On
 * failure it adds nothing. */
ingot_error *ingot_metal_multiply(objc_id device, objc_id batch, const ingot_gpu_dispatch *work);

#endif
