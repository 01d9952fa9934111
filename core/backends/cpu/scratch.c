#include "backends/cpu/scratch.h"

#include "base/alloc.h"

enum { LONGEST_LINE = 128 };

static void *scratch;
static size_t capacity;

void *ingot_cpu_scratch(size_t bytes)
{
    if (bytes > capacity) {
        ingot_free(scratch);
        scratch = ingot_alloc_aligned(bytes, LONGEST_LINE);
        capacity = scratch ? bytes : 0;
    }
    return scratch;
}

void ingot_cpu_free_scratch(void)
{
    ingot_free(scratch);
    scratch = NULL;
    capacity = 0;
}
