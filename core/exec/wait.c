/* wait.c: waiting for the GPU without the lock, so that other threads can go on. */
#include "backends/registry.h"
#include "base/error.h"
#include "base/runtime.h"
#include "exec/exec.h"

ingot_engine *ingot_exec_gpu(void)
{
    return ingot_registry_gpu();
}

ingot_error *ingot_exec_wait(const ingot_memory *memory, ingot_access access)
{
    ingot_engine *gpu = memory ? memory->device : ingot_registry_gpu();
    if (!gpu)
        return NULL;
    const ingot_device_vtable *device = gpu->vtable->device;
    ingot_fence fence = device->fence(gpu, memory, access);
    for (double start = ingot_seconds(); !device->has_passed(gpu, fence);) {
        if (ingot_interrupted())
            return ingot_error_interrupted();
        ingot_unlock();
        ingot_pause(start);
        ingot_lock();
        if (ingot_registry_gpu() != gpu)
            return ingot_error_new(INGOT_ERROR_VALUE, "ingot was shut down during a wait");
    }
    return NULL;
}

ingot_error *ingot_exec_synchronize(void)
{
    ingot_error *err = ingot_exec_wait(NULL, INGOT_READ);
    ingot_engine *gpu = ingot_registry_gpu();
    return err || !gpu ? err : gpu->vtable->device->take_failure(gpu);
}
