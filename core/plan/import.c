/* import.c: makes a task of each node, or of each node of its decomposition. */
#include "base/error.h"
#include "nodes/kind.h"
#include "plan/planner.h"

/* The nodes and new buffers of one node's decomposition; none if it stays whole. */
typedef struct {
    ingot_node *nodes;
    ingot_buffer *temporaries;
} decomposition;

static decomposition decompose(ingot_planner *planner, const ingot_node *node, ingot_batch *counts)
{
    ingot_builder b;
    ingot_builder_start(&b, node->name, &planner->arena);
    ingot_kinds[node->kind]->decompose(&b, node);
    if (b.error && planner->error)
        ingot_error_free(b.error);
    else if (b.error)
        planner->error = b.error;
    if (!ingot_builder_ok(&b))
        return (decomposition){0};
    for (const ingot_node *part = b.first; part; part = part->next)
        counts->node_count++;
    for (ingot_buffer *buffer = b.created; buffer; buffer = buffer->next_created)
        buffer->slot = counts->slot_count++;
    return (decomposition){b.first, b.created};
}

static void add_node(ingot_planner *planner, ingot_batch *batch, ingot_node *node, int origin)
{
    planner->origins[batch->node_count] = origin;
    batch->nodes[batch->node_count++] = node;
}

static void add_parts(ingot_planner *planner, ingot_batch *batch, decomposition parts, int whole)
{
    for (const ingot_buffer *buffer = parts.temporaries; buffer; buffer = buffer->next_created)
        batch->slots[buffer->slot] = (ingot_slot){.bytes = buffer->bytes};
    for (ingot_node *node = parts.nodes; node; node = node->next) {
        for (ingot_use *use = node->uses; use < node->uses + node->use_count; use++)
            use->slot = use->buffer ? use->buffer->slot : INGOT_NO_SLOT;
        add_node(planner, batch, node, ~whole);
    }
}

/* Gives the planner a batch of its own, whose further slots are the decompositions' temporaries. */
static void expand(ingot_planner *planner, const bool *decomposed)
{
    const ingot_batch *given = planner->batch;
    ingot_arena *arena = &planner->arena;
    ingot_batch *batch = ingot_planner_alloc(planner, arena, 1, sizeof *batch);
    decomposition *parts =
        ingot_planner_alloc(planner, arena, (size_t)given->node_count, sizeof *parts);
    if (planner->error)
        return;
    *batch = *given;
    for (int n = 0; n < given->node_count; n++)
        if (decomposed[n])
            parts[n] = decompose(planner, given->nodes[n], batch);
    size_t most_nodes = (size_t)batch->node_count;
    batch->nodes = (ingot_node **)ingot_planner_alloc(planner, arena, most_nodes, sizeof(void *));
    batch->slots =
        ingot_planner_alloc(planner, arena, (size_t)batch->slot_count, sizeof *batch->slots);
    planner->origins = ingot_planner_alloc(planner, arena, most_nodes, sizeof *planner->origins);
    if (planner->error)
        return;
    memcpy(batch->slots, given->slots, (size_t)given->slot_count * sizeof *given->slots);
    batch->node_count = 0;
    for (int n = 0; n < given->node_count; n++) {
        if (parts[n].nodes)
            add_parts(planner, batch, parts[n], n);
        else
            add_node(planner, batch, given->nodes[n], n);
    }
    planner->batch = batch;
}

static void import_node(ingot_planner *planner, int n, ingot_task *task)
{
    const ingot_node *node = planner->batch->nodes[n];
    *task = (ingot_task){.node = n,
                         .position = n + 1,
                         .is_opaque = node->kind != INGOT_KIND_LOOP || node->is_step,
                         .along = node->along,
                         .rewritten = ingot_origin_of(planner, n) == INGOT_NO_NODE};
    ingot_draft_writer *writer = planner->writer;
    ingot_box box = {.rank = node->rank, .reduced = node->reduced};
    memcpy(box.sizes, node->sizes, sizeof box.sizes);
    ingot_writer_start(writer, &box);
    writer->draft.instr_count = node->instr_count;
    writer->draft.use_count = node->use_count;
    memcpy(writer->uses, node->uses, (size_t)node->use_count * sizeof *node->uses);
    for (int i = 0; i < node->instr_count; i++) {
        writer->instrs[i] = node->instrs[i];
        if (node->instrs[i].opcode == INGOT_PARAM || node->instrs[i].opcode == INGOT_INDEX)
            writer->instrs[i].detail = n;
    }
    for (int u = 0; u < node->use_count; u++)
        if (node->uses[u].slot != INGOT_NO_SLOT)
            planner->last_nodes[node->uses[u].slot] = n;
    if (ingot_planner_keep(planner, writer, &task->draft))
        ingot_task_insert_after(planner, planner->last, task);
}

void ingot_import(ingot_planner *planner)
{
    planner->plan->stays_pending = ingot_planner_alloc(
        planner, &planner->plan->arena, (size_t)planner->batch->node_count, sizeof(bool));
    if (planner->decomposed)
        expand(planner, planner->decomposed);
    size_t nodes = (size_t)planner->batch->node_count;
    size_t slots = (size_t)planner->batch->slot_count;
    ingot_task *tasks = ingot_planner_alloc(planner, &planner->arena, nodes, sizeof *tasks);
    planner->live = ingot_planner_alloc(planner, &planner->arena, slots, sizeof *planner->live);
    planner->marks = ingot_planner_alloc(planner, &planner->arena, slots, sizeof *planner->marks);
    planner->last_nodes =
        ingot_planner_alloc(planner, &planner->arena, slots, sizeof *planner->last_nodes);
    for (int n = 0; n < planner->batch->node_count && !planner->error; n++)
        import_node(planner, n, &tasks[n]);
}
