/* execute.c: runs a dispatch in both orders, with a GPU's arithmetic, and compares the results. */
#include "execute.h"

#include <stdlib.h>
#include <string.h>

#include "runtime.h"

gpu_thread running;

void kernel_violation(const char *problem)
{
    violation("%s: %s, in thread %u of group %u", running.work->code->source_path, problem,
              running.thread, running.group);
}

/* Apple's GPUs flush float denormals, in operands and in results. Returns the old mode. */
static uint64_t set_float_mode(uint64_t mode, bool flush)
{
    uint64_t old = 0;
#ifdef __x86_64__
    old = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(flush ? old | 0x8040 : mode);
#else
    __asm__ volatile("mrs %0, fpcr" : "=r"(old));
    __asm__ volatile("msr fpcr, %0" : : "r"(flush ? old | 1 << 24 : mode));
#endif
    return old;
}

static void run_grid(bool descending)
{
    uint64_t host_mode = set_float_mode(0, true);
    uint32_t count = running.work->group_count;
    for (uint32_t i = 0; i < count && running.accesses_left >= 0; i++) {
        running.group = descending ? count - 1 - i : i;
        run_group(descending);
    }
    set_float_mode(host_mode, false);
}

static char *copy_of(span bytes)
{
    return memcpy(allocated(malloc(bytes.size)), bytes.start, bytes.size);
}

char *execute(const dispatch *work, int64_t *budget)
{
    running.work = work;
    running.last_written = NULL;
    char *kept[SLOTS] = {0};
    for (int slot = 0; slot < SLOTS; slot++)
        if (work->code->parameters[slot].writable)
            kept[slot] = copy_of(work->slots[slot]);
    running.accesses_left = *budget;
    run_grid(true);
    *budget = running.accesses_left;
    if (*budget < 0) {
        for (int slot = 0; slot < SLOTS; slot++)
            free(kept[slot]);
        return NULL;
    }

    for (int slot = 0; slot < SLOTS; slot++) {
        char *before = kept[slot];
        if (!before)
            continue;
        kept[slot] = copy_of(work->slots[slot]);
        memcpy(work->slots[slot].start, before, work->slots[slot].size);
        free(before);
    }
    running.accesses_left = INT64_MAX;
    run_grid(false);

    for (int slot = 0; slot < SLOTS; slot++) {
        span bytes = work->slots[slot];
        REQUIRE(!kept[slot] || memcmp(kept[slot], bytes.start, bytes.size) == 0,
                "%s: buffer %d depends on the order of the threads", work->code->source_path, slot);
        free(kept[slot]);
    }
    return running.last_written;
}

EXPORT char *harness_slot(uint32_t index)
{
    return running.work->slots[index].start;
}

/* Moves a correct result to the edge of what the specification allows, if that is asked for. */
EXPORT float harness_inexact(float result, uint32_t ulps)
{
    static int loose = -1;
    if (loose < 0)
        loose = setting_is("METAL_HARNESS_MATH", "loose");
    uint32_t bits = 0;
    memcpy(&bits, &result, sizeof bits);
    uint32_t magnitude = bits & 0x7fffffff;
    /* Zero, one and the ends of the range are exact in any sound implementation. */
    if (!loose || magnitude < 0x01000000 || magnitude >= 0x7f000000 || magnitude == 0x3f800000)
        return result;
    bits += (bits * 0x9e3779b1U >> 31 ? 1U : -1U) * (ulps - 1);
    memcpy(&result, &bits, sizeof result);
    return result;
}
