/* assemble.c: writes each group as one draft, in which values pass in registers. */
#include "plan/planner.h"

enum { NAMED_OPS = 12 };

typedef struct {
    ingot_group_result *results;
    int count;
} result_list;

static ingot_group_result *find_result(result_list *list, const ingot_use *use, int rank)
{
    for (int r = list->count - 1; r >= 0; r--)
        if (list->results[r].use.slot == use->slot &&
            ingot_same_elements(&list->results[r].use, use, rank))
            return &list->results[r];
    return NULL;
}

static void add_member(const ingot_planner *planner, const ingot_task *task,
                       ingot_draft_writer *writer, result_list *list)
{
    const ingot_draft *draft = &task->draft;
    ingot_copier copier;
    ingot_copier_start(&copier, writer, draft, NULL);
    for (int i = 0; i < draft->instr_count; i++) {
        const ingot_instr *instr = &draft->instrs[i];
        const ingot_group_result *known =
            instr->opcode == INGOT_LOAD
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
        ingot_group_result next = {
            draft->uses[instr->ref], ingot_copy_value(&copier, instr->args[0]),
            ingot_write_escapes(planner, &task->touches[instr->ref], task->group, NULL)};
        ingot_group_result *replaced = find_result(list, &next.use, draft->box.rank);
        next.use.covers |= replaced && replaced->use.covers;
        *(replaced ? replaced : &list->results[list->count++]) = next;
    }
}

/* Leaves the group's draft in planner->spare. */
static void write_group(ingot_planner *planner, const ingot_group *group)
{
    result_list list = {planner->workspace->results, 0};
    ingot_draft_writer *all = planner->writer;
    ingot_writer_start(all, &group->members->draft.box);
    for (const ingot_task *task = group->members; task; task = task->next_member)
        add_member(planner, task, all, &list);
    for (int r = 0; r < list.count; r++) {
        const ingot_group_result *stored = &list.results[r];
        const ingot_instr *instr = &all->instrs[stored->value];
        /* A store rounds by itself. */
        bool rounded = instr->opcode == INGOT_NARROW && instr->detail == stored->use.dtype;
        if (stored->escapes)
            ingot_writer_store(all, &stored->use,
                               (ingot_value)(rounded ? instr->args[0] : stored->value));
    }
    ingot_move_halves_as_bits(all);
    /* Copying again leaves out what no store needs, and puts each value close to its use. */
    ingot_copier copier;
    ingot_writer_start(planner->spare, &all->draft.box);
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

/* Returns how many there are. `out` may be NULL. */
static int list_sources(const ingot_planner *planner, const ingot_group *group, int *out)
{
    int count = 0;
    for (const ingot_task *member = group->members; member; member = member->next_member) {
        const ingot_task *task = member;
        for (int depth = 0; task && depth <= NAMED_OPS; depth++, count++, task = task->inlined)
            if (out)
                out[count] = ingot_whole_of(planner, task->node);
    }
    return count;
}

static void note_sources(ingot_planner *planner, const ingot_group *group)
{
    size_t count = (size_t)list_sources(planner, group, NULL);
    int *nodes = ingot_planner_alloc(planner, &planner->plan->arena, count, sizeof *nodes);
    planner->sources = (ingot_node_list){nodes, list_sources(planner, group, nodes)};
}

enum { PART_OF_A_GROUP = -1 };

static void assemble_group(ingot_planner *planner, ingot_group *group, int turn);

static void assemble_one_by_one(ingot_planner *planner, ingot_group *group)
{
    for (ingot_task *task = group->members, *next; task; task = next) {
        ingot_group alone = {.members = task};
        next = task->next_member;
        task->next_member = NULL;
        task->group = &alone;
        assemble_group(planner, &alone, PART_OF_A_GROUP);
        task->group = group;
    }
}

static void assemble_group(ingot_planner *planner, ingot_group *group, int turn)
{
    note_sources(planner, group);
    if (group->members->is_opaque) {
        ingot_emit_opaque(planner, group->members);
        return;
    }
    bool is_alone = !group->members->next_member && turn != PART_OF_A_GROUP;
    if (is_alone && ingot_emit_stand_in(planner, group->members))
        return;
    write_group(planner, group);
    const ingot_draft_writer *written = planner->spare;
    if (group->members->next_member &&
        (written->overflowed || written->draft.use_count > planner->caps.max_bindings)) {
        assemble_one_by_one(planner, group);
        return;
    }
    kernel_name name = {.length = 0};
    for (const ingot_task *task = group->members; task; task = task->next_member)
        add_to_name(planner, task, 0, &name);
    ingot_draft draft;
    if (!written->draft.instr_count || !ingot_planner_keep(planner, written, &draft))
        return;
    ingot_write_in_place(planner, &draft, turn);
    ingot_emit(planner, &draft, name.text);
}

void ingot_assemble(ingot_planner *planner)
{
    ingot_plan *plan = planner->plan;
    planner->slot_capacity = plan->slot_count = planner->batch->slot_count;
    plan->slots = ingot_planner_alloc(planner, &planner->arena, (size_t)plan->slot_count,
                                      sizeof *plan->slots);
    ingot_find_spans(planner);
    if (planner->error)
        return;
    for (int s = 0; s < plan->slot_count; s++)
        plan->slots[s] =
            (ingot_plan_slot){.bytes = planner->batch->slots[s].bytes, .dies = !planner->live[s]};
    for (int i = 0; i < planner->group_count && !planner->error; i++)
        assemble_group(planner, planner->groups[i], i);
    if (!planner->error)
        ingot_move_earlier_steps(planner);
}
