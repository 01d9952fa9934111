/* place.c: chooses, for each step of a plan, between the CPU and the GPU.
 *
 * The cheapest path through the steps is found with a simple price for changing sides. That path
 * is then costed again, following each memory from side to side, and so are the two paths that
 * stay on one side. The GPU has to win clearly, since its costs are the less certain. */
#include <math.h>

#include "backends/gpu/journal.h"
#include "backends/gpu/residence.h"
#include "base/alloc.h"
#include "base/dtype.h"
#include "base/numeric.h"
#include "engine/engines.h"
#include "plan/plan.h"

enum { CPU, GPU, SIDES };

static const double clear_win = 0.8;

/* How much slower than f32: CPU vectors are half as long, and most GPUs have few wide units. */
static const double wide_penalty[SIDES] = {2, 16};

/* Each thread that scatters goes through its whole row, at about this pace. */
static const double scatter_point_s = 30e-9;

/* A middling CPU. `auto` looks for a GPU once it has spent so long on plans that are each heavy. */
static const ingot_rates nominal = {.byte = 5e-11, .operation = 2e-11, .multiply_add = 1e-11};
static const double heavy_plan_s = 1e-3;
static const double look_after_s = 50e-3;

typedef struct {
    double seconds[SIDES]; /* INFINITY where it cannot run */
    uint8_t came_from[SIDES];
} step_notes;

typedef struct {
    bool present[SIDES];
    bool written;  /* by this plan */
    int64_t batch; /* the wait that ends the GPU's last write of it */
} slot_notes;

typedef struct {
    const ingot_plan *plan;
    const ingot_batch *batch;
    const ingot_costs *costs;
    step_notes *steps;
    slot_notes *slots;
} placer;

static double step_seconds(const ingot_step *step, const ingot_batch *batch,
                           const ingot_rates *rates, int side)
{
    double moving = (double)(step->bytes_read + step->bytes_written) * rates->byte;
    if (step->kind == INGOT_WORK_HOST)
        return side == CPU ? moving : INFINITY;
    double computing = 0;
    bool wide = false;
    if (step->kind == INGOT_WORK_MATMUL) {
        const ingot_work *work = batch->nodes[step->node];
        ingot_dtype dtype = work->uses[0].dtype;
        wide = ingot_value_type(dtype) == INGOT_F64;
        computing = (double)ingot_volume(4, work->sizes, INGOT_ALL_DIMS) * rates->multiply_add *
                    (ingot_is_complex(dtype) ? 4 : 1);
    } else {
        const ingot_kernel *kernel = step->kernel;
        wide = kernel->uses_f64;
        computing = (double)ingot_volume(kernel->ir.rank, step->sizes, INGOT_ALL_DIMS) *
                    kernel->cost * rates->operation;
        if (side == GPU && kernel->scatters)
            moving += scatter_point_s * (double)ingot_volume(kernel->ir.rank, step->sizes,
                                                             ingot_ir_reduced(&kernel->ir));
    }
    if (wide && side == GPU && !ingot_gpu_get_facts(ingot_chosen.gpu)->has_f64)
        return INFINITY;
    return rates->launch + fmax(moving, computing * (wide ? wide_penalty[side] : 1));
}

bool ingot_plan_opens_gpu(const ingot_plan *plan, const ingot_batch *batch)
{
    static double spent_s;
    if (!ingot_chosen.may_open)
        return false;
    double seconds = 0;
    for (int i = 0; i < plan->step_count; i++)
        seconds += step_seconds(&plan->steps[i], batch, &nominal, CPU);
    spent_s += seconds < heavy_plan_s ? 0 : seconds;
    if (spent_s < look_after_s)
        return false;
    spent_s = 0;
    ingot_engines_look_for_gpu();
    if (ingot_chosen.gpu)
        ingot_plans_clear();
    return ingot_chosen.gpu;
}

static ingot_memory *old_memory(const placer *p, int slot)
{
    return slot < p->batch->slot_count ? *p->batch->slots[slot].memory : NULL;
}

static double copy_seconds(const placer *p, double bytes)
{
    return p->costs->gpu.copy + bytes * p->costs->gpu.copied_byte;
}

/* Moving what has served many plans, such as weights, is paid for by the plans to come. */
static double fetch_seconds(const placer *p, int slot)
{
    const ingot_memory *memory = p->slots[slot].written ? NULL : old_memory(p, slot);
    return copy_seconds(p, (double)p->plan->slots[slot].bytes) /
           (memory ? memory->plans_served : 1);
}

/* The copies that let a step on the GPU survive a failure: see gpu/journal.h and gpu/queue.h. */
static double safety_seconds(const placer *p, const ingot_step *step)
{
    uint64_t read = step->kernel ? ingot_journal_reads(&step->kernel->ir) : 0;
    bool mirrors = ingot_gpu_mirrors(ingot_chosen.gpu);
    double seconds = 0;
    for (int b = 0; b < step->slot_count; b++) {
        if (!(step->stored >> b & 1))
            continue;
        double bytes = (double)p->plan->slots[step->slots[b]].bytes;
        if (read >> b & 1 && old_memory(p, step->slots[b]))
            seconds += 2 * bytes * p->costs->cpu.byte;
        if (mirrors)
            seconds += copy_seconds(p, bytes);
    }
    return seconds;
}

/* Returns whether the GPU is still writing any of them. */
static bool locate_slots(const placer *p)
{
    bool busy = false;
    for (int s = 0; s < p->plan->slot_count; s++) {
        const ingot_memory *memory = old_memory(p, s);
        ingot_whereabouts where = {.on_host = true, .on_device = true};
        if (memory)
            where = ingot_residence_find(memory);
        p->slots[s] =
            (slot_notes){.present = {where.on_host, where.on_device}, .batch = where.in_use};
        busy |= where.in_use;
    }
    return busy;
}

static bool is_mapped(const placer *p, int slot)
{
    return slot < p->batch->slot_count && p->batch->slots[slot].buffer == p->batch->mapped;
}

/* Makes a slot present on a side. `waits` counts the waits so far. */
static double bring(const placer *p, int slot, int side, int64_t *waits)
{
    slot_notes *notes = &p->slots[slot];
    if (notes->present[side])
        return 0;
    notes->present[side] = true;
    bool must_wait = side == CPU && notes->batch > *waits;
    *waits += must_wait;
    return fetch_seconds(p, slot) + (must_wait ? p->costs->gpu.wait : 0);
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
                    .present = {side == CPU, side == GPU}, .written = true, .batch = waits + 1};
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
    double wait = p->costs->gpu.wait;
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

static void choose(const placer *p, bool *on_gpu)
{
    for (int s = 0; s < p->batch->slot_count; s++) {
        ingot_memory *memory = old_memory(p, s);
        if (memory)
            memory->plans_served += memory->plans_served < UINT16_MAX;
    }
    for (int i = 0; i < p->plan->step_count; i++) {
        const ingot_step *step = &p->plan->steps[i];
        p->steps[i].seconds[CPU] = step_seconds(step, p->batch, &p->costs->cpu, CPU);
        p->steps[i].seconds[GPU] =
            step_seconds(step, p->batch, &p->costs->gpu, GPU) + safety_seconds(p, step);
    }
    keep_to_side(p, CPU, on_gpu);
    double to_beat = clear_win * path_seconds(p, on_gpu);
    keep_to_side(p, GPU, on_gpu);
    double all_gpu = path_seconds(p, on_gpu);
    find_cheapest_path(p, on_gpu);
    if (path_seconds(p, on_gpu) >= fmin(all_gpu, to_beat))
        keep_to_side(p, all_gpu < to_beat ? GPU : CPU, on_gpu);
}

bool *ingot_plan_place(const ingot_plan *plan, const ingot_batch *batch)
{
    size_t steps = (size_t)plan->step_count;
    bool *on_gpu =
        ingot_gpu_usable(ingot_chosen.gpu) ? ingot_alloc_zeroed(steps + 1, sizeof *on_gpu) : NULL;
    if (!on_gpu)
        return NULL;
    if (ingot_chosen.is_forced) {
        for (int i = 0; i < plan->step_count; i++)
            on_gpu[i] = plan->steps[i].kind != INGOT_WORK_HOST;
        return on_gpu;
    }
    placer p = {plan, batch, &ingot_chosen.costs, ingot_alloc_zeroed(steps + 1, sizeof *p.steps),
                ingot_alloc_zeroed((size_t)plan->slot_count + 1, sizeof *p.slots)};
    if (p.steps && p.slots)
        choose(&p, on_gpu);
    ingot_free(p.steps);
    ingot_free(p.slots);
    return on_gpu;
}
