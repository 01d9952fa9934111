/* runtime.c: the stand-in for libobjc: reference counts, autorelease pools and checked messages. */
#include "runtime.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC = 0x0b1ec7, POOL_CAPACITY = 256, MOST_SELECTORS = 256, MOST_WORDS = 8 };

static const class_info *const classes[] = {
    &string_class,   &array_class,      &error_class,   &process_class,
    &device_class,   &buffer_class,     &options_class, &library_class,
    &function_class, &pipeline_class,   &queue_class,   &batch_class,
    &encoder_class,  &descriptor_class, &matrix_class,  &product_class,
};
enum { CLASS_COUNT = sizeof classes / sizeof *classes };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static object *newest;
static bool forked;
static char selectors[MOST_SELECTORS][128];

/* NULL marks the start of a pool. */
static _Thread_local object *pooled[POOL_CAPACITY];
static _Thread_local int pooled_count;

void violation(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("Metal harness: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    abort();
}

bool setting_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual && strcmp(actual, value) == 0;
}

bool injected(const char *fault)
{
    return setting_is("METAL_HARNESS_FAULT", fault);
}

int macos_version(void)
{
    const char *version = getenv("METAL_HARNESS_MACOS");
    return version ? (int)strtol(version, NULL, 10) : 15;
}

static void enter_child(void)
{
    forked = newest != NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

void lock_runtime(void)
{
    REQUIRE(!forked, "Metal is used after a fork");
    pthread_mutex_lock(&lock);
}

void unlock_runtime(void)
{
    pthread_mutex_unlock(&lock);
}

void *allocated(void *block)
{
    REQUIRE(block, "out of memory");
    return block;
}

void *create(const class_info *class)
{
    object *self = allocated(calloc(1, class->size));
    *self = (object){.magic = MAGIC, .class = class, .references = 1, .older = newest};
    newest = self;
    return self;
}

static object *living(void *address)
{
    object *self = address;
    REQUIRE((uintptr_t)address >> 16 && self->magic == MAGIC, "%p is not an object", address);
    REQUIRE(self->references > 0, "%s is used after its last release", self->class->name);
    return self;
}

void *expect(word argument, const class_info *class)
{
    REQUIRE(argument.pointer, "nil is passed for %s", class->name);
    object *self = living(argument.pointer);
    REQUIRE(self->class == class && !self->is_class, "%s is passed for %s", self->class->name,
            class->name);
    return self;
}

void *retain(void *self)
{
    living(self)->references++;
    return self;
}

void release(void *self)
{
    object *target = self;
    if (target && --living(target)->references == 0 && target->class->destroy)
        target->class->destroy(target);
}

static void add_to_pool(object *entry)
{
    REQUIRE(pooled_count < POOL_CAPACITY, "autorelease pools are leaked");
    pooled[pooled_count++] = entry;
}

void *autorelease(void *self)
{
    add_to_pool(self);
    return self;
}

EXPORT void require_no_leaks(void)
{
    for (object *self = newest; self; self = self->older)
        REQUIRE(self->references == 0, "%s is leaked", self->class->name);
}

EXPORT void *objc_autoreleasePoolPush(void)
{
    add_to_pool(NULL);
    return &pooled[pooled_count - 1];
}

EXPORT void objc_autoreleasePoolPop(void *pool)
{
    lock_runtime();
    object **entry = pooled + pooled_count;
    do {
        REQUIRE(entry > pooled, "a pool is popped twice");
        release(*--entry);
    } while (*entry);
    REQUIRE(entry == pool, "pools are popped out of order");
    pooled_count = (int)(entry - pooled);
    unlock_runtime();
}

EXPORT void *objc_getClass(const char *name)
{
    static object class_objects[CLASS_COUNT];
    lock_runtime();
    int i = 0;
    while (i < CLASS_COUNT && strcmp(classes[i]->name, name) != 0)
        i++;
    REQUIRE(i < CLASS_COUNT, "unknown class %s", name);
    class_objects[i] = (object){MAGIC, classes[i], .references = 1, .is_class = true};
    unlock_runtime();
    return &class_objects[i];
}

EXPORT const char *sel_registerName(const char *name)
{
    lock_runtime();
    int i = 0;
    while (i < MOST_SELECTORS && *selectors[i] && strcmp(selectors[i], name) != 0)
        i++;
    REQUIRE(i < MOST_SELECTORS, "too many selectors");
    snprintf(selectors[i], sizeof selectors[i], "%s", name);
    unlock_runtime();
    return selectors[i];
}

static word send_retain(void *self, const word *args)
{
    return pointer(retain(self));
}

static word send_release(void *self, const word *args)
{
    release(self);
    return NOTHING;
}

static const method object_methods[] = {
    {"retain", "@", send_retain},
    {"release", "v", send_release},
    {0},
};

static const method *find_in(const method *methods, const char *selector, bool is_class)
{
    for (; methods->selector; methods++)
        if ((*methods->selector == '+') == is_class &&
            strcmp(methods->selector + is_class, selector) == 0)
            return methods;
    return NULL;
}

/* Argument types cannot be seen in a call, so a test declares those that the driver uses. */
EXPORT void harness_require_signature(const char *selector, const char *signature)
{
    const method *found = find_in(object_methods, selector, false);
    for (int i = 0; !found && i < 2 * CLASS_COUNT; i++)
        found = find_in(classes[i / 2]->methods, selector, i % 2);
    REQUIRE(found, "unknown selector %s", selector);
    REQUIRE(strcmp(found->signature, signature) == 0, "%s has the types %s, not %s", selector,
            found->signature, signature);
}

static void read_arguments(const char *letters, const double *reals, va_list list, word *out)
{
    typedef struct {
        word fields[3];
    } triple;
    for (; *letters; letters++) {
        if (*letters == 'Z' || *letters == 'V') {
            triple value = va_arg(list, triple);
            memcpy(out, &value, sizeof value);
            out += 3;
        } else if (*letters == 'd') {
            *out++ = (word){.real = *reals++};
        } else {
            uint64_t value = va_arg(list, uint64_t);
            *out++ = number(*letters == 'b'   ? (uint8_t)value
                            : *letters == 'w' ? (uint32_t)value
                                              : value);
        }
    }
}

/* On Linux, variadic integers and structs travel as fixed ones do, so this can take any message.
 * Doubles have registers of their own, which a variadic function keeps only if its caller asks. */
EXPORT word objc_msgSend(void *receiver, const char *selector, double first, double second, ...)
{
    if (!receiver)
        return number(0);
    lock_runtime();
    object *self = living(receiver);
    REQUIRE((uintptr_t)selector - (uintptr_t)selectors < sizeof selectors,
            "a selector is not registered");
    REQUIRE(pooled_count > 0, "%s is sent without an autorelease pool", selector);
    const method *found = find_in(self->class->methods, selector, self->is_class);
    found = found ? found : find_in(object_methods, selector, self->is_class);
    REQUIRE(found, "unknown selector %s for %s", selector, self->class->name);

    word args[MOST_WORDS];
    va_list list;
    va_start(list, second);
    read_arguments(found->signature + 1, (double[]){first, second}, list, args);
    va_end(list);
    word result = found->run(self, args);
    unlock_runtime();
    return result;
}
