/* test_opencl_events.c: the OpenCL driver orders its two queues by a synchronisation point. Seeing
 * that an event is complete is not one, so each must also be waited for before it is let go. */
#include <dlfcn.h>

#include "backends/opencl/api.h"
#include "scene.h"

#define EXPORT __attribute__((visibility("default")))

static cl_handle awaited;
static int releases;

static void *real(const char *name)
{
    void *library = dlopen(INGOT_OPENCL_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    return dlsym(library, name);
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): OpenCL's names
EXPORT int32_t clWaitForEvents(uint32_t count, const cl_handle *events)
{
    awaited = events[0];
    return ((int32_t (*)(uint32_t, const cl_handle *))real("clWaitForEvents"))(count, events);
}

EXPORT int32_t clReleaseEvent(cl_handle event)
{
    CHECK(event == awaited);
    awaited = NULL;
    releases++;
    return ((int32_t (*)(cl_handle))real("clReleaseEvent"))(event);
}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

int main(void)
{
    require_engine();
    if (tested_engine != INGOT_ENGINE_OPENCL)
        return 0;
    CHECK_OK(start());
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(100));
    ingot_tensor y = CALL("neg", tensor_arg(x));
    CHECK(element(&y, 0) == -element(&x, 0));
    CHECK(releases >= 3); /* an upload, a batch and a download */
    stop();
    return 0;
}
