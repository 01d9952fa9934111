/* prologue.c: has matmuls cast their factors as they load them, in the place of a step that only
 * casts. A cast that has fused with other work stays as it is: it has no pass of its own to save.
 */
#include "base/dtype.h"
#include "plan/planner.h"

enum {
    /* A factor is loaded and cast again for each tile of the other one's vectors. */
    MOST_VECTORS = 256,
    NEARBY_STEPS = 2, /* the other factor's cast may stand between */
};

/* The steps that use a slot. */
typedef struct {
    int first, last;
} lifetime;

static bool is_lone_cast(const ingot_step *step, int batch_slots)
{
    const ingot_ir *ir = step->kernel ? &step->kernel->ir : NULL;
    if (!ir || ir->rank != 1 || ir->instr_count != 2 || ir->instrs[0].opcode != INGOT_LOAD ||
        ir->instrs[0].type != INGOT_F32 || ir->instrs[1].opcode != INGOT_STORE)
        return false;
    const ingot_use *source = &step->uses[ir->instrs[0].ref];
    const ingot_use *copy = &step->uses[ir->instrs[1].ref];
    return source->dtype != copy->dtype && source->slot != copy->slot &&
           source->slot < batch_slots && copy->covers && source->layout.strides[0] == 1 &&
           copy->layout.strides[0] == 1;
}

static bool writes(const ingot_step *step, int slot)
{
    for (int u = 0; u < step->use_count; u++)
        if (step->uses[u].slot == slot && step->uses[u].writes)
            return true;
    return false;
}

/* How many factors are the copy, in the steps from `first` to `last`; 0 if one of those needs it in
 * memory, or changes the source. */
static int count_readers(const ingot_step *first, const ingot_step *last, const ingot_use *source,
                         const ingot_use *copy)
{
    int count = 0;
    for (const ingot_step *step = first; step <= last; step++) {
        if (writes(step, source->slot))
            return 0;
        for (int u = 0; u < step->use_count; u++) {
            const ingot_use *use = &step->uses[u];
            if (use->slot != copy->slot)
                continue;
            if (step->kind != INGOT_KIND_MATMUL || use->writes || use->dtype != copy->dtype ||
                use->cast_to ||
                step->sizes[u == INGOT_MATMUL_A ? INGOT_MATMUL_N : INGOT_MATMUL_M] > MOST_VECTORS)
                return 0;
            count++;
        }
    }
    return count;
}

static int64_t size_of(const ingot_use *use)
{
    return ingot_constant(ingot_dtype_size(use->dtype));
}

/* `growth` is in the bytes that it reads. */
static void redirect(ingot_step *matmul, const ingot_use *source, const ingot_use *copy,
                     int64_t growth)
{
    for (int u = 0; u < matmul->use_count; u++) {
        ingot_use *use = &matmul->uses[u];
        if (use->slot != copy->slot)
            continue;
        int64_t skipped = ingot_quotient(ingot_difference(use->layout.offset, copy->layout.offset),
                                         size_of(copy));
        use->layout.offset =
            ingot_sum(source->layout.offset, ingot_product(skipped, size_of(source)));
        use->dtype = source->dtype;
        use->cast_to = copy->dtype;
        matmul->slots[u] = use->slot = source->slot;
        matmul->bytes_read += growth;
        matmul->cost.bytes += (double)growth;
    }
}

static bool fuse(ingot_plan *plan, int index, lifetime *lives)
{
    const ingot_step *cast = &plan->steps[index];
    const ingot_use *source = &cast->uses[cast->kernel->ir.instrs[0].ref];
    const ingot_use *copy = &cast->uses[cast->kernel->ir.instrs[1].ref];
    int last = lives[copy->slot].last;
    const ingot_plan_slot *kept = &plan->slots[source->slot];
    bool holds_more = kept->dies && lives[source->slot].last < last &&
                      last > index + NEARBY_STEPS && kept->bytes > plan->slots[copy->slot].bytes;
    /* After a routine that makes its source, the cast is better as an epilogue. */
    if (!plan->slots[copy->slot].dies || lives[copy->slot].first != index || holds_more ||
        (index && cast[-1].epilogue_points && writes(cast - 1, source->slot)))
        return false;
    int readers = count_readers(cast + 1, &plan->steps[last], source, copy);
    int64_t growth = cast->bytes_read - cast->bytes_written;
    if (!readers || readers * growth >= cast->bytes_read + cast->bytes_written)
        return false;
    for (int i = index + 1; i <= last; i++)
        redirect(&plan->steps[i], source, copy, growth);
    return true;
}

void ingot_fuse_prologues(ingot_planner *planner)
{
    ingot_plan *plan = planner->plan;
    if (!planner->caps.has_epilogues)
        return;
    lifetime *lives =
        ingot_planner_alloc(planner, &planner->arena, (size_t)plan->slot_count, sizeof *lives);
    if (!lives)
        return;
    for (int i = plan->step_count - 1; i >= 0; i--)
        for (int b = 0; b < plan->steps[i].slot_count; b++)
            lives[plan->steps[i].slots[b]].first = i;
    for (int i = 0; i < plan->step_count; i++)
        for (int b = 0; b < plan->steps[i].slot_count; b++)
            lives[plan->steps[i].slots[b]].last = i;
    int kept = 0;
    for (int i = 0; i < plan->step_count; i++)
        if (!is_lone_cast(&plan->steps[i], planner->batch->slot_count) || !fuse(plan, i, lives))
            plan->steps[kept++] = plan->steps[i];
    plan->step_count = kept;
}
