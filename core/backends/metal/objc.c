#include "backends/metal/objc.h"

#include <dlfcn.h>
#include <string.h>

ingot_objc_table ingot_objc;

/* These live in the system's shared cache, not on disk, so only dlopen can tell if they exist. */
static const char runtime_path[] = "/usr/lib/libobjc.A.dylib";
static const char metal_path[] = "/System/Library/Frameworks/Metal.framework/Metal";
static const char graphics_path[] =
    "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics";
static const char products_path[] =
    "/System/Library/Frameworks/MetalPerformanceShaders.framework/MetalPerformanceShaders";

static ingot_error *open_library(const char *path, void **out)
{
    *out = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return *out ? NULL : ingot_error_new(INGOT_ERROR_ENGINE, "Metal needs macOS: %s", dlerror());
}

/* `slot` is the address of a function pointer. */
static ingot_error *find(void *library, const char *name, void *slot)
{
    void *function = dlsym(library, name);
    memcpy(slot, &function, sizeof function);
    return function ? NULL : ingot_error_new(INGOT_ERROR_ENGINE, "this system lacks %s", name);
}

static ingot_error *find_methods(void *runtime)
{
#define AS_ROW(receiver, name, text, ...) {text, &ingot_objc.name.selector, &ingot_objc.name.send},
    static const struct {
        const char *text;
        objc_sel *selector;
        void *send;
    } rows[] = {INGOT_METAL_METHODS(AS_ROW) INGOT_METAL_PRODUCT_METHODS(AS_ROW)};
#undef AS_ROW

    objc_sel (*register_name)(const char *) = NULL;
    ingot_error *err = find(runtime, "sel_registerName", &register_name);
    for (size_t i = 0; !err && i < sizeof rows / sizeof *rows; i++) {
        *rows[i].selector = register_name(rows[i].text);
        err = find(runtime, "objc_msgSend", rows[i].send);
    }
    return err;
}

ingot_error *ingot_objc_load(void)
{
    static bool loaded;
    if (loaded)
        return NULL;
    void *runtime = NULL;
    void *metal = NULL;
    void *graphics = NULL; /* without it, a command-line program has no default device */
    ingot_error *err = open_library(runtime_path, &runtime);
    err = err ? err : open_library(graphics_path, &graphics);
    err = err ? err : open_library(metal_path, &metal);
    err = err ? err : find(runtime, "objc_getClass", &ingot_objc.find_class);
    err = err ? err : find(runtime, "objc_autoreleasePoolPush", &ingot_objc.push_pool);
    err = err ? err : find(runtime, "objc_autoreleasePoolPop", &ingot_objc.pop_pool);
    err = err ? err : find(metal, "MTLCopyAllDevices", &ingot_objc.copy_all_devices);
    err =
        err ? err : find(metal, "MTLCreateSystemDefaultDevice", &ingot_objc.create_default_device);
    err = err ? err : find_methods(runtime);
    loaded = !err;
    return err;
}

ingot_error *ingot_objc_load_products(objc_id device)
{
    void *library = NULL;
    bool (*supports)(objc_id) = NULL;
    ingot_error *err = open_library(products_path, &library);
    err = err ? err : find(library, "MPSSupportsMTLDevice", (void *)&supports);
    if (err || (supports && supports(device)))
        return err;
    return ingot_error_new(INGOT_ERROR_ENGINE, "Metal Performance Shaders do not run on this GPU");
}

objc_id ingot_objc_string(const char *text)
{
    return INGOT_SEND(ingot_objc.find_class("NSString"), string, text, NSUTF8StringEncoding);
}

const char *ingot_objc_text(objc_id string, const char *if_nil)
{
    const char *text = INGOT_SEND(string, utf8);
    return text ? text : if_nil;
}
