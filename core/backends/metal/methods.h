/* methods.h: every Objective-C message and Metal constant that the driver uses.
 *
 * tests/metal/test_reference.py compares each row with Apple's metal-cpp. No method here returns a
 * struct, which would need objc_msgSend_stret on Intel. */
#ifndef INGOT_METAL_METHODS_H
#define INGOT_METAL_METHODS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct objc_object *objc_id;

typedef struct {
    uint64_t width, height, depth;
} mtl_size;

typedef struct {
    int64_t major, minor, patch;
} ns_version;

/* The caller owns what `alloc` and `new...` return. Other objects last as long as the pool. */
// clang-format off
/*    receiver, name, selector, result, parameters */
#define INGOT_METAL_METHODS(X)                                                                     \
    X(NSObject, alloc, "alloc", objc_id)                                                           \
    X(NSObject, init, "init", objc_id)                                                             \
    X(NSObject, retain, "retain", objc_id)                                                         \
    X(NSObject, release, "release", void)                                                          \
    X(NSString, string, "stringWithCString:encoding:", objc_id, const char *, uint64_t)            \
    X(NSString, utf8, "UTF8String", const char *)                                                  \
    X(NSArray, count, "count", uint64_t)                                                           \
    X(NSArray, item, "objectAtIndex:", objc_id, uint64_t)                                          \
    X(NSError, code, "code", int64_t)                                                              \
    X(NSError, description, "localizedDescription", objc_id)                                       \
    X(NSProcessInfo, process_info, "processInfo", objc_id)                                         \
    X(NSProcessInfo, system_version, "operatingSystemVersionString", objc_id)                      \
    X(NSProcessInfo, system_is_at_least, "isOperatingSystemAtLeastVersion:", bool, ns_version)     \
    X(MTLCompileOptions, set_language, "setLanguageVersion:", void, uint64_t)                      \
    X(MTLCompileOptions, set_fast_math, "setFastMathEnabled:", void, bool)                         \
    X(MTLCompileOptions, set_math_mode, "setMathMode:", void, int64_t)                             \
    X(MTLCompileOptions, set_math_functions, "setMathFloatingPointFunctions:", void, int64_t)      \
    X(MTLDevice, name, "name", objc_id)                                                            \
    X(MTLDevice, max_buffer_bytes, "maxBufferLength", uint64_t)                                    \
    X(MTLDevice, max_group_bytes, "maxThreadgroupMemoryLength", uint64_t)                          \
    X(MTLDevice, working_set_bytes, "recommendedMaxWorkingSetSize", uint64_t)                      \
    X(MTLDevice, new_queue, "newCommandQueueWithMaxCommandBufferCount:", objc_id, uint64_t)        \
    X(MTLDevice, new_buffer, "newBufferWithLength:options:", objc_id, uint64_t, uint64_t)          \
    X(MTLDevice, new_buffer_on, "newBufferWithBytesNoCopy:length:options:deallocator:",            \
      objc_id, void *, uint64_t, uint64_t, objc_id)                                                \
    X(MTLDevice, new_library, "newLibraryWithSource:options:error:",                               \
      objc_id, objc_id, objc_id, objc_id *)                                                        \
    X(MTLDevice, new_pipeline, "newComputePipelineStateWithFunction:error:",                       \
      objc_id, objc_id, objc_id *)                                                                 \
    X(MTLBuffer, contents, "contents", void *)                                                     \
    X(MTLLibrary, new_function, "newFunctionWithName:", objc_id, objc_id)                          \
    X(MTLComputePipelineState, max_threads, "maxTotalThreadsPerThreadgroup", uint64_t)             \
    X(MTLCommandQueue, command_buffer, "commandBuffer", objc_id)                                   \
    X(MTLCommandBuffer, encoder, "computeCommandEncoder", objc_id)                                 \
    X(MTLCommandBuffer, commit, "commit", void)                                                    \
    X(MTLCommandBuffer, status, "status", uint64_t)                                                \
    X(MTLCommandBuffer, error, "error", objc_id)                                                   \
    X(MTLCommandEncoder, end_encoding, "endEncoding", void)                                        \
    X(MTLComputeCommandEncoder, set_pipeline, "setComputePipelineState:", void, objc_id)           \
    X(MTLComputeCommandEncoder, set_buffer, "setBuffer:offset:atIndex:",                           \
      void, objc_id, uint64_t, uint64_t)                                                           \
    X(MTLComputeCommandEncoder, set_bytes, "setBytes:length:atIndex:",                             \
      void, const void *, uint64_t, uint64_t)                                                      \
    X(MTLComputeCommandEncoder, dispatch, "dispatchThreadgroups:threadsPerThreadgroup:",           \
      void, mtl_size, mtl_size)
// clang-format on

enum {
    NSUTF8StringEncoding = 4,
    MTLResourceStorageModeShared = 0,
    MTLLanguageVersion3_1 = 196609,
    MTLMathModeSafe = 0,
    MTLMathFloatingPointFunctionsPrecise = 1,
    MTLCommandBufferStatusCompleted = 4,
    MTLCommandBufferStatusError = 5,
    MTLCommandBufferErrorOutOfMemory = 8,
};

#endif
