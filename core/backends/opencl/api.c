#include "backends/opencl/api.h"

#include <dlfcn.h>
#include <string.h>

enum { MAX_LISTED = 16 };

ingot_error *ingot_opencl_load(ingot_opencl_api *api)
{
#define AS_ENTRY(result, name, ...) {"cl" #name, offsetof(ingot_opencl_api, name)},
    static const struct {
        const char *name;
        size_t offset;
    } entries[] = {INGOT_OPENCL_CALLS(AS_ENTRY)};

    void *library = dlopen(INGOT_OPENCL_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return ingot_error_new(INGOT_ERROR_ENGINE, "OpenCL is not installed (%s)", dlerror());
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        /* Tools such as Oclgrind preload their own definitions. */
        void *function = dlsym(RTLD_DEFAULT, entries[i].name);
        if (!function)
            function = dlsym(library, entries[i].name);
        if (!function)
            return ingot_error_new(INGOT_ERROR_ENGINE,
                                   INGOT_OPENCL_LIBRARY " lacks %s of OpenCL 1.2", entries[i].name);
        memcpy((char *)api + entries[i].offset, (const void *)&function, sizeof function);
    }
    return NULL;
}

uint64_t ingot_opencl_number(const ingot_opencl_api *api, cl_handle device, uint32_t property)
{
    uint64_t value = 0; /* a narrower answer fills the low bytes */
    return api->GetDeviceInfo(device, property, sizeof value, &value, NULL) ? 0 : value;
}

static uint64_t promise(const ingot_opencl_api *api, cl_handle device)
{
    if (!ingot_opencl_number(api, device, CL_DEVICE_AVAILABLE))
        return 0;
    bool is_cpu = ingot_opencl_number(api, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    return (uint64_t)!is_cpu << 32 | ingot_opencl_number(api, device, CL_DEVICE_MAX_COMPUTE_UNITS);
}

ingot_error *ingot_opencl_choose(const ingot_opencl_api *api, cl_handle *device)
{
    cl_handle platforms[MAX_LISTED];
    uint32_t platform_count = 0;
    uint64_t best = 0;
    if (api->GetPlatformIDs(MAX_LISTED, platforms, &platform_count))
        platform_count = 0;
    for (uint32_t p = 0; p < platform_count && p < MAX_LISTED; p++) {
        cl_handle devices[MAX_LISTED];
        uint32_t count = 0;
        if (api->GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_LISTED, devices, &count))
            continue;
        for (uint32_t d = 0; d < count && d < MAX_LISTED; d++) {
            uint64_t score = promise(api, devices[d]);
            if (score > best) {
                best = score;
                *device = devices[d];
            }
        }
    }
    return best ? NULL : ingot_error_new(INGOT_ERROR_ENGINE, "OpenCL lists no device");
}

ingot_error *ingot_opencl_check(int32_t status, const char *doing)
{
    if (status == CL_SUCCESS)
        return NULL;
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
        return ingot_error_new(INGOT_ERROR_MEMORY, "OpenCL ran out of memory while %s", doing);
    return ingot_error_new(INGOT_ERROR_ENGINE, "OpenCL reported error %d while %s", status, doing);
}
