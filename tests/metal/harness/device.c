/* device.c: the stand-in's MTLDevice and MTLBuffer. */
#include <stdlib.h>
#include <unistd.h>

#include "metal.h"

static const uint64_t most_buffer_bytes = 8ULL << 30;

static buffer *create_buffer(uint64_t length, uint64_t options)
{
    REQUIRE(length > 0 && length <= most_buffer_bytes, "a buffer has %lu bytes", length);
    REQUIRE(options == 0, "a buffer is not in shared, hazard-tracked storage");
    if (injected("no-memory"))
        return NULL;
    buffer *self = create(&buffer_class);
    self->bytes.size = length;
    return self;
}

static word new_buffer(void *device, const word *args)
{
    buffer *self = create_buffer(args[0].number, args[1].number);
    if (self)
        self->bytes.start = allocated(calloc(1, self->bytes.size));
    return pointer(self);
}

static word new_borrowing_buffer(void *device, const word *args)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    REQUIRE(args[0].pointer && args[0].number % page == 0 && args[1].number % page == 0,
            "a buffer borrows memory that is not whole pages");
    REQUIRE(!args[3].pointer, "blocks are not modelled");
    buffer *self = create_buffer(args[1].number, args[2].number);
    if (self) {
        self->bytes.start = args[0].pointer;
        self->borrowed = true;
    }
    return pointer(self);
}

static word buffer_contents(void *self, const word *args)
{
    return pointer(((buffer *)self)->bytes.start);
}

static void buffer_destroy(void *target)
{
    buffer *self = target;
    if (!self->borrowed)
        free(self->bytes.start);
}

static const method buffer_methods[] = {{"contents", "p", buffer_contents}, {0}};
const class_info buffer_class = {"MTLBuffer", sizeof(buffer), buffer_methods, buffer_destroy};

static word device_name(void *self, const word *args)
{
    return pointer(make_string("Harness GPU"));
}

static word device_buffer_limit(void *self, const word *args)
{
    return number(most_buffer_bytes);
}

static word device_group_limit(void *self, const word *args)
{
    return number(MOST_GROUP_BYTES);
}

/* As on a virtual machine. */
static word device_working_set(void *self, const word *args)
{
    return number(0);
}

static void device_destroy(void *self)
{
    require_no_leaks();
}

static const method device_methods[] = {
    {"name", "@", device_name},
    {"maxBufferLength", "u", device_buffer_limit},
    {"maxThreadgroupMemoryLength", "u", device_group_limit},
    {"recommendedMaxWorkingSetSize", "u", device_working_set},
    {"newCommandQueueWithMaxCommandBufferCount:", "@u", new_queue},
    {"newBufferWithLength:options:", "@uu", new_buffer},
    {"newBufferWithBytesNoCopy:length:options:deallocator:", "@puu@", new_borrowing_buffer},
    {"newLibraryWithSource:options:error:", "@@@e", new_library},
    {"newComputePipelineStateWithFunction:error:", "@@e", new_pipeline},
    {0},
};
const class_info device_class = {"MTLDevice", sizeof(object), device_methods, device_destroy};

static object *new_device(void)
{
    static object *device;
    REQUIRE(getenv("AGX_RELAX_CDM_CTXSTORE_TIMEOUT"),
            "the device is made before its watchdog is relaxed");
    if (injected("no-device"))
        return NULL;
    device = device && device->references ? retain(device) : create(&device_class);
    return device;
}

EXPORT object *MTLCreateSystemDefaultDevice(void)
{
    lock_runtime();
    object *device = new_device();
    unlock_runtime();
    return device;
}

EXPORT object *MTLCopyAllDevices(void)
{
    lock_runtime();
    object *all = new_array(injected("empty-list") ? NULL : new_device());
    unlock_runtime();
    return all;
}
