/* product_methods.h: as methods.h, for Metal Performance Shaders, which metal-cpp does not cover.
 * The rows follow Apple's MPSMatrix.h and MPSMatrixMultiplication.h. */
#ifndef INGOT_METAL_PRODUCT_METHODS_H
#define INGOT_METAL_PRODUCT_METHODS_H

// clang-format off
#define INGOT_METAL_PRODUCT_METHODS(X)                                                             \
    X(MPSMatrixDescriptor, describe_matrices,                                                      \
      "matrixDescriptorWithRows:columns:matrices:rowBytes:matrixBytes:dataType:",                  \
      objc_id, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint32_t)                         \
    X(MPSMatrix, init_matrices, "initWithBuffer:offset:descriptor:",                               \
      objc_id, objc_id, uint64_t, objc_id)                                                         \
    X(MPSMatrixMultiplication, init_product,                                                       \
      "initWithDevice:transposeLeft:transposeRight:resultRows:resultColumns:interiorColumns:"      \
      "alpha:beta:",                                                                               \
      objc_id, objc_id, bool, bool, uint64_t, uint64_t, uint64_t, double, double)                  \
    X(MPSMatrixMultiplication, encode_product,                                                     \
      "encodeToCommandBuffer:leftMatrix:rightMatrix:resultMatrix:",                                \
      void, objc_id, objc_id, objc_id, objc_id)
// clang-format on

enum { MPSDataTypeFloat32 = 0x10000020 };

#endif
