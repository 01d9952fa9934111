/* submit.c: queues a job on a built shader, piece by piece. */
#include "backends/gpu/shader.h"

static ingot_bindings bindings_of(const ingot_shader *shader, const ingot_job *job,
                                  ingot_memory *const *memories)
{
    ingot_bindings bindings = {memories, shader->binding_count, shader->read_bindings, 0, 0};
    if (job->launch) {
        bindings.written = job->launch->kernel->ir.stored_bindings;
        bindings.overwritten = job->launch->overwritten;
    }
    uint64_t results = ingot_variant_results(&shader->variant);
    bindings.read = (bindings.read | ingot_variant_inputs(&shader->variant)) & ~results;
    bindings.written |= results;
    bindings.overwritten |= results;
    return bindings;
}

static double work_of(ingot_cut cut, const ingot_piece *piece)
{
    return cut.group_work * (double)piece->groups;
}

static ingot_error *declined(const char *reason)
{
    return ingot_error_new(INGOT_ERROR_MEMORY, "the GPU does not take this job: %s", reason);
}

/* Ends with room for the first piece, and with nothing more to wait for. */
static ingot_error *get_ready(ingot_queue *queue, const ingot_bindings *bindings, double work)
{
    uint64_t failures = queue->failures;
    ingot_journal_make_room(queue, bindings);
    ingot_queue_make_room(queue, work);
    ingot_error *err = NULL;
    if (queue->failures == failures)
        err = ingot_residence_for_device(queue, bindings->memories, bindings->count,
                                         bindings->overwritten);
    if (err || (queue->failures == failures && ingot_journal_prepare(queue, bindings)))
        return err;
    return declined(queue->failures == failures ? "it updates too much in place"
                                                : "earlier work has just failed");
}

ingot_error *ingot_shader_run(ingot_gpu *gpu, const ingot_shader *shader, int spread,
                              const ingot_job *job, ingot_memory *const *memories)
{
    ingot_queue *queue = &gpu->queue;
    const ingot_gpu_kind *kind = ingot_gpu_kinds[shader->variant.kind];
    ingot_variant variant = shader->variant;
    variant.spread = (uint8_t)spread;
    ingot_grid grid = kind->choose_grid(&queue->device->facts, job, &variant);
    const ingot_workload load = {job, &shader->variant, &grid, &shader->point_work};
    ingot_cut cut;
    if (grid.groups > INT32_MAX ||
        !ingot_choose_cut(&load, kind->group_work, queue->batch_work, &cut))
        return declined("it is too long");
    ingot_piece piece = {0};
    ingot_next_piece(&grid, cut, &piece);
    ingot_bindings bindings = bindings_of(shader, job, memories);
    ingot_error *err = get_ready(queue, &bindings, work_of(cut, &piece));
    if (err)
        return err;

    ingot_gpu_buffer *buffers[INGOT_GPU_MAX_BINDINGS];
    for (int b = 0; b < bindings.count; b++)
        buffers[b] = memories[b]->residence->buffer;
    uint64_t arguments[INGOT_GPU_ARGUMENT_BYTES / sizeof(uint64_t)];
    ingot_gpu_dispatch dispatch = {.program = shader->build.program,
                                   .buffers = buffers,
                                   .buffer_count = bindings.count,
                                   .arguments = arguments,
                                   .argument_bytes = shader->source.argument_bytes,
                                   .group_size = INGOT_GPU_GROUP};
    /* After a failure the whole job has run on the CPU, or its results have failed. */
    uint64_t failures = queue->failures;
    for (bool first = true; queue->failures == failures; first = false) {
        ingot_source_pack(&shader->source, job, &grid, &piece, arguments);
        dispatch.group_count = (uint32_t)piece.groups;
        err = ingot_queue_dispatch(queue, &dispatch, work_of(cut, &piece));
        if (err && first)
            return err;
        if (err) {
            ingot_queue_recover(queue, queue->finished + 1, err);
            break;
        }
        if (first)
            ingot_journal_add(queue, job, &bindings);
        for (int b = 0; b < bindings.count; b++)
            ingot_residence_note_use(memories[b], ingot_queue_newest(queue),
                                     bindings.written >> b & 1);
        if (!ingot_next_piece(&grid, cut, &piece))
            break;
        ingot_queue_make_room(queue, work_of(cut, &piece));
    }
    return NULL;
}
