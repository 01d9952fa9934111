/* place_steps.c: chooses, for each step of a plan, between the CPU and the GPU.
 *
 * The cheapest path through the steps is found with a simple price for changing sides. That path
 * is then costed again, following each memory from side to side, and so are the two paths that
 * stay on one side. The GPU has to win clearly, since its costs are the less certain.
 * A step that has been timed on a side costs what it took there. */
#include <math.h>

#include "backends/registry.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "exec/place.h"
#include "exec/stopwatch.h"

enum { CPU, GPU, SIDES };

static const double clear_win = 0.8;
/* A wait inside a plan also stops the host from running ahead, which no price shows. */
static const double worth_mixing = 0.9;

typedef struct {
    double seconds[SIDES]; /* INFINITY where it cannot run */
    uint8_t came_from[SIDES];
} step_notes;

typedef struct {
    bool present[SIDES];
    bool written; /* by this plan */
    int64_t wait; /* the number of the wait that ends the GPU's last write of it */
} slot_notes;

typedef struct {
    const ingot_plan *plan;
    const ingot_batch *batch;
    const ingot_buffer *mapped;
    ingot_engine *gpu;
    step_notes *steps;
    slot_notes *slots;
} placer;

static ingot_memory *old_memory(const placer *p, int slot)
{
    return slot < p->batch->slot_count ? p->batch->slots[slot].buffer->memory : NULL;
}

static double copy_seconds(const placer *p, double bytes)
{
    return p->gpu->rates.copy + bytes * p->gpu->rates.copied_byte;
}

/* A power of two, so that a placement can be used again while the count grows. */
static int plans_served(const ingot_memory *memory)
{
    return 1 << (31 - __builtin_clz(memory->plans_served | 1));
}

/* A memory that has served many plans, as weights do, will serve as many more, which share the
 * price of moving it. */
static double fetch_seconds(const placer *p, int slot)
{
    const ingot_memory *memory = p->slots[slot].written ? NULL : old_memory(p, slot);
    return copy_seconds(p, (double)p->plan->slots[slot].bytes) /
           (memory ? plans_served(memory) : 1);
}

static double gpu_seconds(const placer *p, const ingot_step *step)
{
    double seconds = p->gpu->vtable->price(p->gpu, step->kind, &step->cost);
    for (int b = 0; b < step->slot_count; b++)
        if (step->stored >> b & 1)
            seconds += p->gpu->vtable->device->price_store(
                p->gpu, (double)p->plan->slots[step->slots[b]].bytes,
                (step->updated & ~step->replaced) >> b & 1 && old_memory(p, step->slots[b]));
    return seconds;
}

/* Returns whether the GPU is still writing any of them. */
static bool locate_slots(const placer *p)
{
    bool busy = false;
    for (int s = 0; s < p->plan->slot_count; s++) {
        const ingot_memory *memory = old_memory(p, s);
        ingot_location where = {.on_host = true, .on_device = true};
        if (memory)
            where = ingot_memory_locate(memory);
        p->slots[s] =
            (slot_notes){.present = {where.on_host, where.on_device}, .wait = where.in_use};
        busy |= where.in_use;
    }
    return busy;
}

static bool is_mapped(const placer *p, int slot)
{
    return slot < p->batch->slot_count && p->batch->slots[slot].buffer == p->mapped;
}

/* Makes a slot present on a side. `waits` counts the waits so far. */
static double bring(const placer *p, int slot, int side, int64_t *waits)
{
    slot_notes *notes = &p->slots[slot];
    if (notes->present[side])
        return 0;
    notes->present[side] = true;
    bool must_wait = side == CPU && notes->wait > *waits;
    *waits += must_wait;
    return fetch_seconds(p, slot) + (must_wait ? p->gpu->rates.wait : 0);
}

static double path_seconds(const placer *p, const bool *on_gpu)
{
    double seconds = 0;
    int64_t waits = 0;
    locate_slots(p);
    for (int i = 0; i < p->plan->step_count; i++) {
        const ingot_step *step = &p->plan->steps[i];
        int side = on_gpu[i];
        seconds += p->steps[i].seconds[side];
        for (int b = 0; b < step->slot_count; b++) {
            seconds += bring(p, step->slots[b], side, &waits);
            if (step->stored >> b & 1)
                p->slots[step->slots[b]] = (slot_notes){
                    .present = {side == CPU, side == GPU}, .written = true, .wait = waits + 1};
        }
    }
    for (int s = 0; s < p->batch->slot_count; s++)
        seconds += is_mapped(p, s) ? bring(p, s, CPU, &waits) : 0;
    return seconds;
}

/* What step i pays on a side for the plan's inputs and results, wherever its neighbours run. */
static double boundary_seconds(const placer *p, int i, int side)
{
    const ingot_step *step = &p->plan->steps[i];
    double seconds = 0;
    for (int b = 0; b < step->slot_count; b++) {
        int s = step->slots[b];
        if (p->plan->slots[s].first_step == i && !p->slots[s].present[side])
            seconds += fetch_seconds(p, s);
        if (side == GPU && p->plan->slots[s].last_write == i && is_mapped(p, s))
            seconds += copy_seconds(p, (double)p->plan->slots[s].bytes);
    }
    return seconds;
}

static void find_cheapest_path(const placer *p, bool *on_gpu)
{
    double wait = p->gpu->rates.wait;
    double best[SIDES] = {locate_slots(p) ? wait : 0, 0};
    for (int i = 0; i < p->plan->step_count; i++) {
        double crossing = i ? copy_seconds(p, (double)p->plan->steps[i].bytes_read) : INFINITY;
        double switched[SIDES] = {best[GPU] + wait + crossing, best[CPU] + crossing};
        for (int side = CPU; side < SIDES; side++) {
            p->steps[i].came_from[side] = switched[side] < best[side] ? !side : side;
            best[side] = fmin(best[side], switched[side]) + p->steps[i].seconds[side] +
                         boundary_seconds(p, i, side);
        }
    }
    int side = best[GPU] + wait < best[CPU];
    for (int i = p->plan->step_count - 1; i >= 0; i--) {
        on_gpu[i] = side;
        side = p->steps[i].came_from[side];
    }
}

static void keep_to_side(const placer *p, int side, bool *on_gpu)
{
    for (int i = 0; i < p->plan->step_count; i++)
        on_gpu[i] = side == GPU && p->steps[i].seconds[GPU] < INFINITY;
}

static void choose(const placer *p, const ingot_cached_plan *cached)
{
    bool *on_gpu = cached->on_gpu;
    for (int i = 0; i < p->plan->step_count; i++) {
        const ingot_step *step = &p->plan->steps[i];
        ingot_engine *cpu = ingot_registry_fallback(step->kind);
        p->steps[i].seconds[CPU] =
            ingot_step_seconds(cached, i, false, cpu->vtable->price(cpu, step->kind, &step->cost));
        p->steps[i].seconds[GPU] = ingot_step_seconds(cached, i, true, gpu_seconds(p, step));
    }
    keep_to_side(p, CPU, on_gpu);
    double to_beat = clear_win * path_seconds(p, on_gpu);
    keep_to_side(p, GPU, on_gpu);
    double all_gpu = path_seconds(p, on_gpu);
    find_cheapest_path(p, on_gpu);
    bool gpu_wins = all_gpu < to_beat;
    if (path_seconds(p, on_gpu) >= (gpu_wins ? worth_mixing * all_gpu : to_beat))
        keep_to_side(p, gpu_wins ? GPU : CPU, on_gpu);
}

/* Counts this plan for each memory, and hashes all that `choose` learns from the batch. */
static ingot_hash survey_memories(const placer *p)
{
    ingot_hash hash = {0};
    for (int s = 0; s < p->batch->slot_count; s++) {
        ingot_memory *memory = old_memory(p, s);
        uint64_t facts = is_mapped(p, s);
        if (memory) {
            memory->plans_served += memory->plans_served < UINT16_MAX;
            ingot_location where = ingot_memory_locate(memory);
            facts |= (uint64_t)(plans_served(memory) << 4 | where.on_host << 3 |
                                where.on_device << 2 | where.in_use << 1);
        }
        ingot_hash_word(&hash, facts);
    }
    return hash;
}

/* Any plan's run may have changed them. */
static void hash_rates(const ingot_engine *gpu, ingot_hash *hash)
{
    ingot_hash_word(hash, ingot_is_deterministic());
    ingot_hash_bytes(hash, gpu->rates.of_kind, sizeof gpu->rates.of_kind);
    for (int kind = 0; kind < INGOT_KIND_COUNT; kind++)
        ingot_hash_bytes(hash, &ingot_registry_fallback(kind)->rates.of_kind[kind],
                         sizeof(ingot_best_time));
}

const bool *ingot_place_steps(const ingot_request *request, ingot_cached_plan *cached)
{
    const ingot_plan *plan = cached->plan;
    ingot_engine *gpu = ingot_registry_gpu();
    if (!gpu || gpu->vtable->price(gpu, INGOT_KIND_LOOP, &(ingot_cost){0}) == INFINITY)
        return NULL;
    if (gpu->is_forced) {
        for (int i = 0; i < plan->step_count; i++)
            cached->on_gpu[i] =
                gpu->vtable->price(gpu, plan->steps[i].kind, &plan->steps[i].cost) < INFINITY;
        return cached->on_gpu;
    }
    placer p = {plan, request->batch, request->mapped, .gpu = gpu};
    ingot_hash situation = survey_memories(&p);
    hash_rates(gpu, &situation);
    if (ingot_hash_equal(situation, cached->placed_for))
        return cached->on_gpu;
    p.steps = ingot_alloc_zeroed((size_t)plan->step_count + 1, sizeof *p.steps);
    p.slots = ingot_alloc_zeroed((size_t)plan->slot_count + 1, sizeof *p.slots);
    bool has_room = p.steps && p.slots;
    if (has_room) {
        choose(&p, cached);
        cached->placed_for = situation;
    }
    ingot_free(p.steps);
    ingot_free(p.slots);
    return has_room ? cached->on_gpu : NULL;
}
