/* emit.c: turns drafts into the steps of the plan. */
#include "base/dtype.h"
#include "nodes/kind.h"
#include "plan/planner.h"

/* Until the plan is finished, its arrays grow in the planner's arena. */
static void *grown(ingot_planner *planner, void *array, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return array;
    void *larger = ingot_planner_alloc(planner, &planner->arena, 2 * (size_t)count + 4, size);
    if (!larger)
        return array;
    *capacity = 2 * count + 4;
    return count ? memcpy(larger, array, (size_t)count * size) : larger;
}

static int64_t bytes_of(int64_t elements, ingot_dtype dtype)
{
    return elements ? ingot_product(elements, ingot_constant(ingot_dtype_size(dtype))) : 0;
}

/* A step with the draft's sizes and uses. */
static ingot_step *add_step(ingot_planner *planner, ingot_kind kind, const ingot_draft *draft)
{
    ingot_plan *plan = planner->plan;
    size_t count = (size_t)draft->use_count;
    plan->steps =
        grown(planner, plan->steps, plan->step_count, &planner->step_capacity, sizeof *plan->steps);
    int *slots = ingot_planner_alloc(planner, &plan->arena, count, sizeof *slots);
    ingot_use *uses = ingot_planner_alloc(planner, &plan->arena, count, sizeof *uses);
    if (planner->error)
        return NULL;
    for (int u = 0; u < draft->use_count; u++) {
        ingot_use *use = &uses[u];
        *use = draft->uses[u];
        use->buffer = NULL;
        if (use->slot == INGOT_NO_SLOT)
            continue;
        bool is_given = use->slot < planner->batch->slot_count;
        use->layout.offset = ingot_difference(bytes_of(use->layout.offset, use->dtype),
                                              is_given ? planner->batch->slots[use->slot].base : 0);
    }
    ingot_step *step = &plan->steps[plan->step_count++];
    *step = (ingot_step){.kind = kind,
                         .rank = draft->box.rank,
                         .use_count = draft->use_count,
                         .uses = uses,
                         .slots = slots,
                         .sources = planner->sources,
                         .node = INGOT_NO_NODE};
    memcpy(step->sizes, draft->box.sizes, sizeof step->sizes);
    return step;
}

ingot_use ingot_add_temporary(ingot_planner *planner, ingot_dtype dtype, const ingot_box *box,
                              unsigned dims)
{
    ingot_plan *plan = planner->plan;
    ingot_use use = {.slot = plan->slot_count, .dtype = dtype, .covers = true};
    int64_t count = 1;
    for (int d = box->rank - 1; d >= 0; d--) {
        if (dims >> d & 1 && box->sizes[d] > 1) {
            use.layout.strides[d] = count;
            count = ingot_product(count, box->sizes[d]);
        }
    }
    plan->slots =
        grown(planner, plan->slots, plan->slot_count, &planner->slot_capacity, sizeof *plan->slots);
    if (!planner->error)
        plan->slots[plan->slot_count++] =
            (ingot_plan_slot){.bytes = (size_t)bytes_of(count, dtype), .dies = true};
    return use;
}

ingot_dependence *ingot_draft_analyse(ingot_planner *planner, const ingot_draft *draft)
{
    ingot_operand operands[INGOT_MAX_OPERANDS];
    for (int u = 0; u < draft->use_count; u++)
        operands[u] = ingot_operand_for(&draft->uses[u], draft->box.rank);
    ingot_dependence *out =
        ingot_planner_alloc(planner, &planner->arena, (size_t)draft->instr_count, sizeof *out);
    if (out)
        ingot_ir_analyse(&(ingot_ir){.rank = draft->box.rank,
                                     .reduced_rank = __builtin_popcount(draft->box.reduced),
                                     .instr_count = draft->instr_count,
                                     .instrs = draft->instrs,
                                     .operands = operands},
                         out);
    return out;
}

static void bind_operands(const ingot_draft *draft, ingot_step *step, ingot_operand *operands)
{
    uint64_t loaded = 0;
    for (int u = 0; u < draft->use_count; u++) {
        const ingot_use *use = &draft->uses[u];
        operands[u] = ingot_operand_for(use, draft->box.rank);
        if (use->slot == INGOT_NO_SLOT)
            continue;
        int binding = 0;
        while (binding < step->slot_count && step->slots[binding] != use->slot)
            binding++;
        if (binding == step->slot_count)
            step->slots[step->slot_count++] = use->slot;
        operands[u].binding = (uint8_t)binding;
        *(use->writes ? &step->stored : &loaded) |= 1ULL << binding;
        step->overwritten |= (uint64_t)use->covers << binding;
        step->updated |= (uint64_t)(use->writes && use->indirect) << binding;
    }
    step->replaced = step->overwritten & loaded & ~step->updated;
    step->overwritten &= ~loaded;
    step->updated |= step->stored & loaded;
}

static ingot_param_source param_source(const ingot_planner *planner, int node, int index)
{
    ingot_param_source source = {ingot_origin_of(planner, node), .index = index};
    if (source.node == INGOT_NO_NODE)
        source.value = planner->batch->nodes[node]->params[index];
    return source;
}

/* Numbers the parameters and axes, and notes where each comes from. */
static void bind_arguments(ingot_planner *planner, ingot_draft *draft, ingot_step *step,
                           ingot_ir *ir)
{
    size_t params = 0;
    size_t axes = 0;
    for (int i = 0; i < draft->instr_count; i++) {
        params += draft->instrs[i].opcode == INGOT_PARAM;
        axes += draft->instrs[i].opcode == INGOT_INDEX;
    }
    step->params =
        ingot_planner_alloc(planner, &planner->plan->arena, params, sizeof *step->params);
    step->axes = ingot_planner_alloc(planner, &planner->plan->arena, axes, sizeof *step->axes);
    for (int i = 0; i < draft->instr_count && !planner->error; i++) {
        ingot_instr *instr = &draft->instrs[i];
        if (instr->opcode == INGOT_PARAM) {
            step->params[ir->param_count] = param_source(planner, instr->detail, instr->ref);
            instr->ref = ir->param_count++;
            instr->detail = 0;
        } else if (instr->opcode == INGOT_INDEX) {
            step->axes[ir->axis_count] = planner->batch->nodes[instr->detail]->axes[instr->ref];
            instr->ref = ir->axis_count++;
            instr->detail = 0;
        }
    }
}

/* The IR wants at least one kept dimension. */
static void ensure_rows(ingot_draft *draft)
{
    const ingot_box *box = &draft->box;
    if (box->rank > __builtin_popcount(box->reduced))
        return;
    ingot_dim_map map = {0};
    ingot_dim_map_add(&map, 1, false, 0, 0);
    for (int d = 0; d < box->rank; d++)
        ingot_dim_map_add(&map, box->sizes[d], true, d, 1);
    ingot_draft_remap(draft, &map);
}

void ingot_describe_loop(ingot_step *step)
{
    const ingot_kernel *kernel = step->kernel;
    ingot_box box = {.rank = step->rank, .reduced = ingot_ir_reduced(&kernel->ir)};
    memcpy(box.sizes, step->sizes, sizeof box.sizes);
    step->name = kernel->name;
    step->bytes_read = step->bytes_written = 0;
    for (const ingot_use *use = step->uses; use < step->uses + step->use_count; use++)
        if (use->slot != INGOT_NO_SLOT)
            *(use->writes ? &step->bytes_written : &step->bytes_read) +=
                ingot_use_elements(use, &box) * ingot_dtype_size(use->dtype);
    step->cost = (ingot_cost){
        .bytes = (double)(step->bytes_read + step->bytes_written),
        .operations = (double)ingot_box_points(&box) * kernel->cost,
        .scattered = kernel->scatters ? (double)ingot_volume(box.rank, box.sizes, box.reduced) : 0,
        .indices = kernel->scatters
                       ? (double)ingot_volume(box.rank, box.sizes, ingot_ir_index_dims(&kernel->ir))
                       : 0,
        .is_f64 = kernel->uses_f64};
}

static void add_kernel_step(ingot_planner *planner, ingot_draft *draft, bool along,
                            const char *name)
{
    ensure_rows(draft);
    ingot_step *step = add_step(planner, INGOT_KIND_LOOP, draft);
    if (!step)
        return;
    ingot_operand operands[INGOT_MAX_OPERANDS];
    bind_operands(draft, step, operands);
    ingot_ir ir = {.rank = draft->box.rank,
                   .reduced_rank = __builtin_popcount(draft->box.reduced),
                   .along = along,
                   .instr_count = draft->instr_count,
                   .operand_count = draft->use_count,
                   .binding_count = step->slot_count,
                   .stored_bindings = step->stored,
                   .instrs = draft->instrs,
                   .operands = operands};
    bind_arguments(planner, draft, step, &ir);
    if (!planner->error)
        planner->error = ingot_kernel_intern(&ir, name, &step->kernel);
    if (!planner->error)
        ingot_describe_loop(step);
}

void ingot_describe_routine(ingot_planner *planner, ingot_step *step, const ingot_node *node)
{
    const ingot_kind_info *kind = ingot_kinds[node->kind];
    /* The name of a step that was left over goes when its node does. */
    step->name = ingot_plan_keep(planner, node->name, (int)strlen(node->name) + 1, 1);
    step->cost = ingot_routine_cost(node);
    step->epilogue_points = kind->epilogue_points ? kind->epilogue_points(node) : 0;
    step->bytes_read = step->bytes_written = 0;
    for (const ingot_use *use = step->uses; use < step->uses + step->use_count; use++)
        *(use->writes ? &step->bytes_written : &step->bytes_read) +=
            (int64_t)planner->batch->slots[use->slot].bytes;
}

static void add_routine_step(ingot_planner *planner, const ingot_task *task, ingot_kind kind,
                             const ingot_draft *draft)
{
    const ingot_node *node = planner->batch->nodes[task->node];
    ingot_step *step = add_step(planner, kind, draft);
    if (!step)
        return;
    step->node = ingot_origin_of(planner, task->node);
    step->slot_count = step->use_count;
    for (int u = 0; u < step->use_count; u++) {
        step->slots[u] = step->uses[u].slot;
        step->stored |= (uint64_t)step->uses[u].writes << u;
    }
    step->overwritten = step->stored;
    ingot_describe_routine(planner, step, node);
}

void ingot_emit_opaque(ingot_planner *planner, ingot_task *task)
{
    const ingot_node *node = planner->batch->nodes[task->node];
    if (node->kind == INGOT_KIND_LOOP)
        add_kernel_step(planner, &task->draft, task->along, node->name);
    else
        add_routine_step(planner, task, node->kind, &task->draft);
}

bool ingot_emit_stand_in(ingot_planner *planner, const ingot_task *task)
{
    const ingot_node *node = planner->batch->nodes[task->node];
    if (!planner->caps.takes_stand_ins || !node->call || task->rewritten || task->inlined)
        return false;
    ingot_use uses[INGOT_MAX_OPERANDS];
    ingot_draft draft = {.uses = uses};
    for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++) {
        if (use->slot == INGOT_NO_SLOT)
            continue;
        uses[draft.use_count] = *use;
        uses[draft.use_count++].indirect = true;
    }
    add_routine_step(planner, task, INGOT_KIND_HOST_OP, &draft);
    return true;
}

void ingot_emit(ingot_planner *planner, ingot_draft *draft, const char *name)
{
    ingot_hoist(planner, draft, ingot_draft_normalise(draft), name);
    bool along = ingot_draft_normalise(draft);
    ingot_follow_routine(planner, draft);
    int64_t chunks = ingot_derive_chunks(planner, &draft->box, along);
    if (!planner->error && (chunks == 1 || !ingot_split(planner, draft, chunks, name)))
        add_kernel_step(planner, draft, along, name);
}
