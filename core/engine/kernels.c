#include "engine/kernels.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/engine.h"

enum { BUCKETS = 1024 };

typedef struct entry {
    ingot_kernel kernel;
    struct entry *next;
    ingot_instr instrs[]; /* then the operands */
} entry;

static entry *buckets[BUCKETS];
static int count;
static int64_t instr_count;

ingot_error *ingot_kernel_intern(const ingot_ir *ir, const char *name, ingot_kernel **out)
{
    ingot_hash hash = ingot_ir_hash(ir);
    entry **bucket = &buckets[hash.low % BUCKETS];
    for (entry *known = *bucket; known; known = known->next) {
        if (ingot_hash_equal(known->kernel.hash, hash)) {
            *out = &known->kernel;
            return NULL;
        }
    }
    *out = NULL;
    size_t instrs = (size_t)ir->instr_count * sizeof *ir->instrs;
    size_t operands = (size_t)ir->operand_count * sizeof *ir->operands;
    entry *fresh = ingot_alloc_zeroed(1, sizeof *fresh + instrs + operands);
    if (!fresh)
        return ingot_error_no_memory();
    fresh->kernel.ir = *ir;
    fresh->kernel.ir.instrs = memcpy(fresh->instrs, ir->instrs, instrs);
    fresh->kernel.ir.operands = memcpy(fresh->instrs + ir->instr_count, ir->operands, operands);
    fresh->kernel.hash = hash;
    fresh->kernel.cost = ingot_ir_cost(ir);
    for (int i = 0; i < ir->instr_count; i++) {
        fresh->kernel.uses_f64 |= ir->instrs[i].type == INGOT_F64;
        fresh->kernel.scatters |= ir->instrs[i].opcode == INGOT_SCATTER;
    }
    snprintf(fresh->kernel.name, sizeof fresh->kernel.name, "%s", name);
    fresh->next = *bucket;
    *bucket = fresh;
    count++;
    instr_count += ir->instr_count;
    *out = &fresh->kernel;
    return NULL;
}

int ingot_kernel_count(void)
{
    return count;
}

int64_t ingot_kernel_instr_count(void)
{
    return instr_count;
}

void ingot_kernels_clear(ingot_engine *const *engines)
{
    for (int b = 0; b < BUCKETS; b++) {
        while (buckets[b]) {
            entry *gone = buckets[b];
            buckets[b] = gone->next;
            /* The CPU comes last, since it may yet have to run what a GPU failed to. */
            for (int id = INGOT_ENGINE_COUNT - 1; id >= 0; id--) {
                ingot_engine *engine = engines[id];
                if (engine && gone->kernel.prepared[id])
                    engine->vtable->forget(engine, &gone->kernel);
            }
            ingot_free(gone);
        }
    }
    count = 0;
    instr_count = 0;
}
