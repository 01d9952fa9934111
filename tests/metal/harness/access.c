/* access.c: checks each load and store of a kernel, through the calls that clang's sanitizers put
 * in. None of their run-time libraries is linked. */
#include <stdio.h>

#include "execute.h"
#include "runtime.h"

enum { SEVERAL_LANES = 1 << 14, SEVERAL_SIMD_GROUPS = 1 << 15, THREAD_BITS = SEVERAL_LANES - 1 };

typedef struct {
    uint32_t era, simd_era, who;
} visit;

/* By offset in the group's memory. An access of four bytes or more marks every fourth. */
static struct {
    visit write, read;
} history[MOST_GROUP_BYTES + 32];

static bool in_my_simd_group(visit earlier)
{
    return !(earlier.who & SEVERAL_SIMD_GROUPS) &&
           (earlier.who & THREAD_BITS) / SIMD_WIDTH == running.thread / SIMD_WIDTH;
}

static bool unordered(visit earlier)
{
    if (earlier.era != running.era || earlier.who == running.thread)
        return false;
    return !in_my_simd_group(earlier) || earlier.simd_era == running.simd_era;
}

static void check_shared(size_t offset, bool writes)
{
    visit *write = &history[offset].write;
    visit *read = &history[offset].read;
    if (unordered(*write) || (writes && unordered(*read)))
        kernel_violation("two threads race on threadgroup memory; a barrier is missing");
    visit now = {running.era, running.simd_era, running.thread};
    if (writes) {
        *write = now;
        return;
    }
    if (write->era < running.first_era)
        kernel_violation(
            "threadgroup memory is read before it is written, or a barrier is missing");
    if (unordered(*read))
        now.who |= in_my_simd_group(*read) ? SEVERAL_LANES : SEVERAL_SIMD_GROUPS;
    *read = now;
}

void check_access(const void *address, size_t size, bool writes)
{
    if (span_holds(running.stack, address, size))
        return;
    running.accesses_left--;
    if ((uintptr_t)address & (size - 1))
        kernel_violation("an access is misaligned");
    const kernel *code = running.work->code;
    if (span_holds(code->group_memory, address, size)) {
        for (size_t i = 0; i < size; i += 4)
            check_shared((size_t)((const char *)address - code->group_memory.start) + i, writes);
        return;
    }
    for (int slot = 0; slot < SLOTS; slot++) {
        if (!span_holds(running.work->slots[slot], address, size))
            continue;
        if (writes && !code->parameters[slot].writable)
            kernel_violation("a const buffer is written");
        if (writes)
            running.last_written = (char *)address + size - 1;
        return;
    }
    if (writes || !span_holds(code->image, address, size))
        kernel_violation(writes ? "a store is out of bounds" : "a load is out of bounds");
}

#define ACCESS(name, size, writes)                 \
    EXPORT void __tsan_##name(const void *address) \
    {                                              \
        check_access(address, size, writes);       \
    }
#define ACCESSES(size)                        \
    ACCESS(read##size, size, false)           \
    ACCESS(write##size, size, true)           \
    ACCESS(unaligned_read##size, size, false) \
    ACCESS(unaligned_write##size, size, true)

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

EXPORT void __tsan_init(void)
{
}

typedef struct {
    const char *file;
    uint32_t line;
} source_place;

#define UNDEFINED(name, what)                                            \
    EXPORT void __ubsan_handle_##name##_abort(const source_place *place) \
    {                                                                    \
        char problem[96];                                                \
        snprintf(problem, sizeof problem, "line %u " what, place->line); \
        kernel_violation(problem);                                       \
    }

UNDEFINED(add_overflow, "overflows a signed addition")
UNDEFINED(sub_overflow, "overflows a signed subtraction")
UNDEFINED(mul_overflow, "overflows a signed multiplication")
UNDEFINED(negate_overflow, "overflows a signed negation")
UNDEFINED(divrem_overflow, "has an undefined integer division")
UNDEFINED(out_of_bounds, "indexes an array out of bounds")
