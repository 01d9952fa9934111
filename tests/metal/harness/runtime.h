/* runtime.h: the stand-in's objects and messages. It shares no declaration with the driver. */
#ifndef HARNESS_RUNTIME_H
#define HARNESS_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

typedef union {
    uint64_t number;
    void *pointer;
    double real;
} word;

typedef struct object object;

/* A signature is the result's letter and then each parameter's: v void, b BOOL, u NSUInteger,
 * i NSInteger, @ object, s C string, p pointer, e NSError **, Z MTLSize, V system version,
 * w uint32_t, d double. A struct fills three of `args`. A class method's selector starts with '+'.
 */
typedef struct {
    const char *selector, *signature;
    word (*run)(void *self, const word *args);
} method;

typedef struct {
    const char *name;
    size_t size;
    const method *methods; /* ends with {0} */
    void (*destroy)(void *self);
} class_info;

/* A dead object keeps its memory, so that a message to it can be caught. */
struct object {
    uint64_t magic;
    const class_info *class;
    int references;
    bool is_class;
    object *older;
};

extern const class_info string_class, array_class, error_class, process_class;
extern const class_info device_class, buffer_class;
extern const class_info options_class, library_class, function_class, pipeline_class;
extern const class_info queue_class, batch_class, encoder_class;
extern const class_info descriptor_class, matrix_class, product_class;

/* Reports what Metal would reject or leave undefined, and ends the process. */
_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))

bool setting_is(const char *name, const char *value); /* of the environment, as it is now */
bool injected(const char *fault);
int macos_version(void);

/* Held during every message. */
void lock_runtime(void);
void unlock_runtime(void);

void *allocated(void *block); /* which must not be NULL */
void *create(const class_info *class);
void *retain(void *self);
void release(void *self); /* accepts NULL */
void *autorelease(void *self);
void *expect(word argument, const class_info *class); /* a live object of that class */
void require_no_leaks(void);

/* The results are autoreleased. */
object *make_string(const char *text);
object *make_error(int64_t code, const char *description);
const char *text_of(word argument);
object *new_array(object *item); /* takes the reference; empty if NULL */

static inline word number(uint64_t value)
{
    return (word){.number = value};
}

static inline word pointer(void *value)
{
    return (word){.pointer = value};
}

/* What a void method leaves in the result register. */
#define NOTHING number(0xdeadbeefdeadbeef)

#endif
