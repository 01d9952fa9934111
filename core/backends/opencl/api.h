/* api.h: the part of OpenCL 1.2 that ingot calls. It is loaded at run time and needs no headers. */
#ifndef INGOT_OPENCL_API_H
#define INGOT_OPENCL_API_H

#include "ingot.h"

#ifdef __APPLE__
#define INGOT_OPENCL_LIBRARY "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#else
#define INGOT_OPENCL_LIBRARY "libOpenCL.so.1"
#endif

typedef void *cl_handle; /* a platform, device, context, queue, buffer, program, kernel or event */

enum {
    CL_SUCCESS = 0,
    CL_COMPLETE = 0,
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_HOST_MEMORY = -6,

    CL_DEVICE_TYPE_CPU = 1 << 1,
    CL_FP_DENORM = 1 << 0,
    CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,
    CL_MEM_READ_WRITE = 1 << 0,
    CL_MEM_USE_HOST_PTR = 1 << 3,

    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_MAX_PARAMETER_SIZE = 0x1017,
    CL_DEVICE_SINGLE_FP_CONFIG = 0x101b,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101f,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_AVAILABLE = 0x1027,
    CL_DEVICE_NAME = 0x102b,
    CL_DRIVER_VERSION = 0x102d,
    CL_DEVICE_VERSION = 0x102f,
    CL_DEVICE_DOUBLE_FP_CONFIG = 0x1032,
    CL_DEVICE_HOST_UNIFIED_MEMORY = 0x1035,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_KERNEL_WORK_GROUP_SIZE = 0x11b0,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11d3,
};

#define CL_DEVICE_TYPE_ALL 0xffffffffU

// clang-format off
#define INGOT_OPENCL_CALLS(X)                                                                      \
    X(int32_t, GetPlatformIDs, uint32_t, cl_handle *, uint32_t *)                                  \
    X(int32_t, GetDeviceIDs, cl_handle, uint64_t, uint32_t, cl_handle *, uint32_t *)               \
    X(int32_t, GetDeviceInfo, cl_handle, uint32_t, size_t, void *, size_t *)                       \
    X(cl_handle, CreateContext, const intptr_t *, uint32_t, const cl_handle *, void *, void *,     \
      int32_t *)                                                                                   \
    X(cl_handle, CreateCommandQueue, cl_handle, cl_handle, uint64_t, int32_t *)                    \
    X(cl_handle, CreateBuffer, cl_handle, uint64_t, size_t, void *, int32_t *)                     \
    X(cl_handle, CreateProgramWithSource, cl_handle, uint32_t, const char **, const size_t *,      \
      int32_t *)                                                                                   \
    X(int32_t, BuildProgram, cl_handle, uint32_t, const cl_handle *, const char *, void *, void *) \
    X(int32_t, GetProgramBuildInfo, cl_handle, cl_handle, uint32_t, size_t, void *, size_t *)      \
    X(cl_handle, CreateKernel, cl_handle, const char *, int32_t *)                                 \
    X(int32_t, GetKernelWorkGroupInfo, cl_handle, cl_handle, uint32_t, size_t, void *, size_t *)   \
    X(int32_t, SetKernelArg, cl_handle, uint32_t, size_t, const void *)                            \
    X(int32_t, EnqueueNDRangeKernel, cl_handle, cl_handle, uint32_t, const size_t *,               \
      const size_t *, const size_t *, uint32_t, const cl_handle *, cl_handle *)                    \
    X(int32_t, EnqueueWriteBuffer, cl_handle, cl_handle, uint32_t, size_t, size_t, const void *,   \
      uint32_t, const cl_handle *, cl_handle *)                                                    \
    X(int32_t, EnqueueReadBuffer, cl_handle, cl_handle, uint32_t, size_t, size_t, void *,          \
      uint32_t, const cl_handle *, cl_handle *)                                                    \
    X(int32_t, EnqueueMarkerWithWaitList, cl_handle, uint32_t, const cl_handle *, cl_handle *)     \
    X(int32_t, Flush, cl_handle)                                                                   \
    X(int32_t, GetEventInfo, cl_handle, uint32_t, size_t, void *, size_t *)                        \
    X(int32_t, WaitForEvents, uint32_t, const cl_handle *)                                         \
    X(int32_t, ReleaseEvent, cl_handle)                                                            \
    X(int32_t, ReleaseKernel, cl_handle)                                                           \
    X(int32_t, ReleaseProgram, cl_handle)                                                          \
    X(int32_t, ReleaseMemObject, cl_handle)                                                        \
    X(int32_t, ReleaseCommandQueue, cl_handle)                                                     \
    X(int32_t, ReleaseContext, cl_handle)
// clang-format on

#define INGOT_AS_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
    INGOT_OPENCL_CALLS(INGOT_AS_MEMBER)
} ingot_opencl_api;
#undef INGOT_AS_MEMBER

/* The library stays loaded, because drivers leave threads running in it. */
ingot_error *ingot_opencl_load(ingot_opencl_api *api);

/* The available device that promises most: a GPU before a CPU, then by compute units. */
ingot_error *ingot_opencl_choose(const ingot_opencl_api *api, cl_handle *device);

/* A numeric property of up to 64 bits, or 0 if the device does not know it. */
uint64_t ingot_opencl_number(const ingot_opencl_api *api, cl_handle device, uint32_t property);

/* NULL for CL_SUCCESS. */
ingot_error *ingot_opencl_check(int32_t status, const char *doing);

#endif
