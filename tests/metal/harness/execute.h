/* execute.h: running a compiled kernel on the CPU, one dispatch at a time. */
#ifndef HARNESS_EXECUTE_H
#define HARNESS_EXECUTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From the Metal Feature Set Tables. */
enum { SLOTS = 31, MOST_THREADS = 1024, MOST_GROUP_BYTES = 32768, SIMD_WIDTH = 32 };

typedef struct {
    char *start;
    size_t size;
} span;

static inline bool span_holds(span outer, const void *address, size_t size)
{
    size_t offset = (uintptr_t)address - (uintptr_t)outer.start;
    return offset < outer.size && size <= outer.size - offset;
}

/* compile.py writes the other side of `parameter` and `kernel.run`. */
typedef struct {
    uint32_t bytes; /* of what it points to; 0 if the slot is unused */
    uint32_t writable;
} parameter;

typedef struct {
    void (*run)(uint32_t group, uint32_t thread, uint32_t group_count, uint32_t group_size);
    const parameter *parameters; /* by slot */
    span image;                  /* its constants */
    span group_memory;
    const char *source_path;
} kernel;

typedef struct {
    const kernel *code;
    span slots[SLOTS]; /* empty where unused */
    uint32_t group_count, group_size;
} dispatch;

/* Runs it with groups and threads in ascending order, and again in descending order. Returns the
 * last byte written, or NULL. Each access of a thread to a buffer or to its group's memory is taken
 * from *budget. If that falls below zero, the dispatch is killed with only some groups done. */
char *execute(const dispatch *work, int64_t *budget);

/* The running GPU thread. Accesses with a barrier between them differ in `era` or `simd_era`. */
typedef struct {
    const dispatch *work;
    uint32_t group, thread;
    uint32_t first_era; /* of this group */
    uint32_t era, simd_era;
    span stack;
    char *last_written;
    int64_t accesses_left;
} gpu_thread;

extern gpu_thread running;

/* Runs one group, that of `running`. */
void run_group(bool descending);

/* Waits for the whole SIMD-group, which must call from the same `site`. */
void meet_simd_group(const void *site);

/* Rejects an access that is out of bounds, misaligned, racing or of unwritten group memory. */
void check_access(const void *address, size_t size, bool writes);

_Noreturn void kernel_violation(const char *problem);

#endif
