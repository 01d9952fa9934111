/* inline.c: recomputes, inside each reader, values that are large but made from little. */
#include "plan/planner.h"

enum {
    EXPANSION = 4,    /* how many times larger than its inputs a result must be */
    CHEAP_COST = 16,  /* for each point */
    MAX_INLINED = 24, /* instructions */
    MAX_READER = 256,
};

static bool is_cheap_to_repeat(const ingot_task *task)
{
    const ingot_draft *draft = &task->draft;
    if (task->is_opaque || draft->box.reduced || draft->instr_count > MAX_INLINED)
        return false;
    int64_t elements_read = 0;
    unsigned moves = 0;
    for (int u = 0; u < draft->use_count; u++) {
        const ingot_use *use = &draft->uses[u];
        if (use->indirect)
            return false;
        if (use->writes)
            continue;
        moves |= ingot_use_moves(use, draft->box.rank);
        if (use->slot != INGOT_NO_SLOT)
            elements_read += ingot_use_elements(use, &draft->box);
    }
    int64_t points = ingot_box_points(&draft->box);
    /* The reader's kernel hoists a costly value that has few distinct elements. */
    bool hoists = ingot_volume(draft->box.rank, draft->box.sizes, moves) * EXPANSION <= points;
    return elements_read * EXPANSION <= points && (hoists || ingot_draft_cost(draft) <= CHEAP_COST);
}

/* The dimension of `store` with the largest stride that is at most `distance`, or -1. */
static int dimension_for(const ingot_use *store, int rank, int64_t distance)
{
    const int64_t *strides = store->layout.strides;
    int best = -1;
    for (int d = 0; d < rank; d++)
        if (strides[d] && strides[d] <= distance && (best < 0 || strides[d] > strides[best]))
            best = d;
    return best;
}

/* Finds, for each point of the reader, the point of the producer that stored what it loads. */
static bool trace(const ingot_use *load, const ingot_box *reader, const ingot_use *store,
                  const ingot_box *producer, ingot_dim_map *map)
{
    if (load->dtype != store->dtype)
        return false;
    *map = (ingot_dim_map){0};
    for (int64_t rest = ingot_difference(load->layout.offset, store->layout.offset); rest != 0;) {
        int d = dimension_for(store, producer->rank, rest);
        if (d < 0)
            return false;
        map->start[d] = ingot_quotient(rest, store->layout.strides[d]);
        rest = ingot_difference(rest, ingot_product(map->start[d], store->layout.strides[d]));
    }
    int64_t reach[INGOT_MAX_RANK] = {0};
    for (int d = 0; d < reader->rank; d++) {
        int64_t stride = load->layout.strides[d];
        int from = stride ? dimension_for(store, producer->rank, stride) : 0;
        if (from < 0 || (stride && !ingot_is_multiple(stride, store->layout.strides[from])))
            return false;
        int64_t scale = stride ? ingot_quotient(stride, store->layout.strides[from]) : 0;
        ingot_dim_map_add(map, reader->sizes[d], false, from, scale);
        if (scale)
            reach[from] =
                ingot_sum(reach[from], ingot_product(ingot_difference(reader->sizes[d], 1), scale));
    }
    for (int d = 0; d < producer->rank; d++)
        if (!ingot_is_below(ingot_sum(map->start[d], reach[d]), producer->sizes[d]))
            return false;
    return true;
}

static bool inputs_are_unchanged(const ingot_task *producer, const ingot_task *reader,
                                 ingot_task *const *last_producers)
{
    for (int u = 0; u < producer->draft.use_count; u++) {
        int slot = producer->draft.uses[u].slot;
        if (producer->draft.uses[u].writes || slot == INGOT_NO_SLOT)
            continue;
        if (last_producers[slot] && last_producers[slot]->position >= producer->position)
            return false;
        for (int r = 0; r < reader->draft.use_count; r++)
            if (reader->draft.uses[r].writes && reader->draft.uses[r].slot == slot)
                return false;
    }
    return true;
}

static ingot_value recompute(ingot_draft_writer *writer, const ingot_use *load,
                             const ingot_draft *producer)
{
    for (int i = 0; i < producer->instr_count; i++) {
        const ingot_instr *store = &producer->instrs[i];
        ingot_dim_map map;
        if (store->opcode != INGOT_STORE || producer->uses[store->ref].slot != load->slot ||
            !trace(load, &writer->draft.box, &producer->uses[store->ref], &producer->box, &map))
            continue;
        ingot_copier copier;
        ingot_copier_start(&copier, writer, producer, &map);
        return ingot_copy_value(&copier, store->args[0]);
    }
    return INGOT_NO_VALUE;
}

static void inline_into(ingot_planner *planner, ingot_task *reader,
                        ingot_task *const *last_producers)
{
    const ingot_draft *draft = &reader->draft;
    ingot_draft_writer *writer = planner->writer;
    ingot_copier copier;
    ingot_writer_start(writer, &draft->box);
    ingot_copier_start(&copier, writer, draft, NULL);
    const ingot_task *inlined = NULL;
    for (int i = 0; i < draft->instr_count; i++) {
        if (draft->instrs[i].opcode != INGOT_LOAD)
            continue;
        const ingot_use *load = &draft->uses[draft->instrs[i].ref];
        const ingot_task *producer = last_producers[load->slot];
        if (!producer || !producer->cheap_to_repeat || load->indirect ||
            !inputs_are_unchanged(producer, reader, last_producers))
            continue;
        copier.copies[i] = recompute(writer, load, &producer->draft);
        inlined = copier.copies[i] == INGOT_NO_VALUE ? inlined : producer;
    }
    if (!inlined)
        return;
    ingot_copy_stores(&copier);
    if (writer->draft.instr_count <= MAX_READER &&
        writer->draft.use_count <= planner->caps.max_bindings &&
        ingot_planner_keep(planner, writer, &reader->draft))
        reader->inlined = inlined;
}

void ingot_inline_cheap_tasks(ingot_planner *planner)
{
    ingot_task **last_producers = (ingot_task **)ingot_planner_alloc(
        planner, &planner->arena, (size_t)planner->batch->slot_count, sizeof *last_producers);
    for (ingot_task *task = planner->first; task && !planner->error; task = task->next) {
        /* A reader's dimensions are joined afterwards: apart, they are easier to trace. */
        if (!task->is_opaque) {
            inline_into(planner, task, last_producers);
            task->along = ingot_draft_normalise(&task->draft);
            task->cheap_to_repeat = is_cheap_to_repeat(task);
        }
        for (int u = 0; u < task->draft.use_count; u++)
            if (task->draft.uses[u].writes)
                last_producers[task->draft.uses[u].slot] = task;
    }
}
