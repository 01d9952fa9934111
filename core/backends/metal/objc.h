/* objc.h: the Objective-C runtime and Metal, loaded at run time and called with exact types. */
#ifndef INGOT_METAL_OBJC_H
#define INGOT_METAL_OBJC_H

#include "backends/metal/methods.h"
#include "backends/metal/product_methods.h"
#include "ingot.h"

typedef struct objc_selector *objc_sel;

/* Each method holds objc_msgSend under its own prototype. A variadic one would put the arguments
 * on the stack on Apple silicon, where the method does not look for them. */
#define INGOT_AS_METHOD(receiver, name, text, result, ...) \
    struct {                                               \
        result (*send)(objc_id, objc_sel, ##__VA_ARGS__);  \
        objc_sel selector;                                 \
    }(name);

typedef struct {
    objc_id (*find_class)(const char *name);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    objc_id (*copy_all_devices)(void);
    objc_id (*create_default_device)(void);
    INGOT_METAL_METHODS(INGOT_AS_METHOD)
    INGOT_METAL_PRODUCT_METHODS(INGOT_AS_METHOD)
} ingot_objc_table;

#undef INGOT_AS_METHOD

/* Constant once ingot_objc_load has succeeded. */
extern ingot_objc_table ingot_objc;

/* Fails where there is no Metal. The libraries are never unloaded. */
ingot_error *ingot_objc_load(void);

/* Loads Metal Performance Shaders, and fails unless they run on the device. */
ingot_error *ingot_objc_load_products(objc_id device);

/* A message to nil does nothing and returns zero. */
#define INGOT_SEND(object, name, ...) \
    ingot_objc.name.send(object, ingot_objc.name.selector, ##__VA_ARGS__)

/* These two need a pool, and their results last as long as it does. */
objc_id ingot_objc_string(const char *text);
const char *ingot_objc_text(objc_id string, const char *if_nil);

#endif
