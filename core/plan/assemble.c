/* assemble.c: writes each group as one draft, in which values pass in registers. */
#include "plan/planner.h"

enum { NAMED_OPS = 12 };

typedef struct {
    ingot_use use;
    ingot_value value;
    bool escapes;
} result;

typedef struct {
    result results[INGOT_MAX_INSTRS / 2];
    int count;
} result_list;

static result *find_result(result_list *list, const ingot_use *use, int rank)
{
    for (int r = list->count - 1; r >= 0; r--)
        if (list->results[r].use.slot == use->slot &&
            ingot_same_elements(&list->results[r].use, use, rank))
            return &list->results[r];
    return NULL;
}

static void add_member(const ingot_planner *planner, const ingot_task *task, ingot_sketch *sketch,
                       result_list *list)
{
    const ingot_draft *draft = &task->draft;
    ingot_copier copier;
    ingot_copier_start(&copier, sketch, draft, NULL);
    for (int i = 0; i < draft->instr_count; i++) {
        const ingot_instr *instr = &draft->instrs[i];
        const result *known = instr->opcode == INGOT_LOAD
                                  ? find_result(list, &draft->uses[instr->ref], draft->box.rank)
                                  : NULL;
        if (known)
            copier.copies[i] = known->value;
    }
    for (int i = 0; i < draft->instr_count; i++) {
        const ingot_instr *instr = &draft->instrs[i];
        if (instr->opcode == INGOT_SCATTER)
            ingot_copy_value(&copier, (ingot_value)i);
        if (instr->opcode != INGOT_STORE)
            continue;
        result next = {draft->uses[instr->ref], ingot_copy_value(&copier, instr->args[0]),
                       ingot_write_escapes(planner, &task->touches[instr->ref], task->group, NULL)};
        result *replaced = find_result(list, &next.use, draft->box.rank);
        next.use.covers |= replaced && replaced->use.covers;
        *(replaced ? replaced : &list->results[list->count++]) = next;
    }
}

/* Leaves the group's draft in planner->spare. */
static void write_group(ingot_planner *planner, const ingot_group *group)
{
    static result_list list;
    ingot_sketch *all = planner->sketch;
    list.count = 0;
    ingot_sketch_start(all, &group->members->draft.box);
    for (const ingot_task *task = group->members; task; task = task->next_member)
        add_member(planner, task, all, &list);
    for (int r = 0; r < list.count; r++) {
        const result *stored = &list.results[r];
        const ingot_instr *instr = &all->instrs[stored->value];
        /* A store rounds by itself. */
        bool rounded = instr->opcode == INGOT_NARROW && instr->detail == stored->use.dtype;
        if (stored->escapes)
            ingot_sketch_store(all, &stored->use,
                               (ingot_value)(rounded ? instr->args[0] : stored->value));
    }
    ingot_move_halves_as_bits(all);
    /* Copying again leaves out what no store needs, and puts each value close to its use. */
    ingot_copier copier;
    ingot_sketch_start(planner->spare, &all->draft.box);
    ingot_copier_start(&copier, planner->spare, &all->draft, NULL);
    if (!all->overflowed)
        ingot_copy_stores(&copier);
    planner->spare->overflowed |= all->overflowed;
}

typedef struct {
    char text[sizeof((ingot_kernel *)NULL)->name];
    size_t length;
    const char *ops[NAMED_OPS];
    int count;
} kernel_name;

/* The distinct ops, without their overloads, for as long as there is room. */
static void add_to_name(const ingot_planner *planner, const ingot_task *task, int depth,
                        kernel_name *name)
{
    if (task->inlined && depth < NAMED_OPS)
        add_to_name(planner, task->inlined, depth + 1, name);
    const char *op = planner->batch->nodes[task->node]->name;
    size_t length = strcspn(op, ".");
    bool wanted = name->count < NAMED_OPS && name->length + length + 2 <= sizeof name->text;
    for (int i = 0; i < name->count && wanted; i++)
        wanted = name->ops[i] != op;
    if (!wanted)
        return;
    if (name->count)
        name->text[name->length++] = '+';
    memcpy(name->text + name->length, op, length);
    name->length += length;
    name->ops[name->count++] = op;
}

static void add_opaque_step(ingot_planner *planner, const ingot_task *task)
{
    const ingot_draft *draft = &task->draft;
    ingot_step *step = ingot_add_step(planner, task->kind, draft->use_count);
    if (!step)
        return;
    step->node = task->node;
    for (int u = 0; u < draft->use_count; u++) {
        int slot = draft->uses[u].slot;
        step->slots[u] = slot;
        step->stored |= (uint64_t)draft->uses[u].writes << u;
        *(draft->uses[u].writes ? &step->bytes_written : &step->bytes_read) +=
            (int64_t)planner->batch->slots[slot].bytes;
    }
}

static void assemble_group(ingot_planner *planner, ingot_group *group);

static void assemble_one_by_one(ingot_planner *planner, ingot_group *group)
{
    for (ingot_task *task = group->members, *next; task; task = next) {
        ingot_group alone = {.members = task};
        next = task->next_member;
        task->next_member = NULL;
        task->group = &alone;
        assemble_group(planner, &alone);
        task->group = group;
    }
}

static void assemble_group(ingot_planner *planner, ingot_group *group)
{
    if (group->members->kind != INGOT_WORK_LOOP) {
        add_opaque_step(planner, group->members);
        return;
    }
    write_group(planner, group);
    const ingot_sketch *written = planner->spare;
    if (group->members->next_member &&
        (written->overflowed || written->draft.use_count > planner->caps.max_bindings)) {
        assemble_one_by_one(planner, group);
        return;
    }
    kernel_name name = {.length = 0};
    for (const ingot_task *task = group->members; task; task = task->next_member)
        add_to_name(planner, task, 0, &name);
    ingot_draft draft;
    if (written->draft.instr_count && ingot_planner_keep(planner, written, &draft))
        ingot_emit(planner, &draft, name.text);
}

void ingot_assemble(ingot_planner *planner)
{
    ingot_group **ordered = (ingot_group **)ingot_planner_alloc(
        planner, &planner->arena, (size_t)planner->task_count, sizeof *ordered);
    ingot_plan *plan = planner->plan;
    planner->slot_capacity = plan->slot_count = planner->batch->slot_count;
    plan->slots = ingot_planner_alloc(planner, &planner->arena, (size_t)plan->slot_count,
                                      sizeof *plan->slots);
    if (planner->error)
        return;
    for (int s = 0; s < plan->slot_count; s++)
        plan->slots[s] =
            (ingot_plan_slot){.bytes = planner->batch->slots[s].bytes, .dies = !planner->live[s]};
    for (const ingot_task *task = planner->first; task; task = task->next)
        ordered[task->group->order] = task->group;
    for (int i = 0; i < planner->task_count && !planner->error; i++)
        if (ordered[i])
            assemble_group(planner, ordered[i]);
}
