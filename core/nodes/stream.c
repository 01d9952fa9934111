#include "nodes/stream.h"

#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "nodes/kind.h"
#include "nodes/staging.h"

ingot_tensor ingot_stream_operand(ingot_stream *s, const ingot_routine *routine, int index,
                                  const ingot_tensor *meta)
{
    ingot_memory *memory = routine->memories[index];
    s->operands[index] = (ingot_buffer){.bytes = memory->bytes, .memory = memory};
    ingot_tensor tensor = *meta;
    tensor.buffer = &s->operands[index];
    tensor.offset = routine->layouts[index].offset;
    return tensor;
}

/* After a kernel that is not ready, the others are still readied, so that all are built at once. */
static void submit(ingot_stream *s, const ingot_job *job)
{
    const ingot_engine_vtable *vtable = s->engine->vtable;
    ingot_answer answer = INGOT_UNABLE;
    if (s->runs)
        s->builder.error = vtable->submit(s->engine, job, &answer);
    else if (vtable->device)
        answer = vtable->device->prepare(s->engine, job);
    s->launches++;
    if (answer == INGOT_TAKEN)
        return;
    s->answer = answer;
    s->runs = false;
    if (answer == INGOT_UNABLE)
        ingot_decline(&s->builder);
}

static void count_traffic(ingot_stream *s, const ingot_use *use, const ingot_node *node,
                          unsigned dims)
{
    *(use->writes ? &s->bytes_written : &s->bytes_read) +=
        ingot_volume(node->rank, node->sizes, dims) * ingot_dtype_size(use->dtype);
}

static void run_matmul(ingot_stream *s, const ingot_node *node)
{
    static const int lacked[] = {[INGOT_MATMUL_OUT] = INGOT_MATMUL_K,
                                 [INGOT_MATMUL_A] = INGOT_MATMUL_N,
                                 [INGOT_MATMUL_B] = INGOT_MATMUL_M};
    ingot_memory *memories[INGOT_MATMUL_OPERANDS];
    ingot_layout layouts[INGOT_MATMUL_OPERANDS];
    for (int o = 0; o < INGOT_MATMUL_OPERANDS; o++) {
        memories[o] = node->uses[o].buffer->memory;
        layouts[o] = node->uses[o].layout;
        count_traffic(s, &node->uses[o], node, ~(1U << lacked[o]));
    }
    const ingot_routine matmul = {.kind = INGOT_KIND_MATMUL,
                                  .dtype = node->uses[INGOT_MATMUL_A].dtype,
                                  .result_dtype = node->uses[INGOT_MATMUL_OUT].dtype,
                                  .sizes = node->sizes,
                                  .operand_count = INGOT_MATMUL_OPERANDS,
                                  .results = 1 << INGOT_MATMUL_OUT,
                                  .memories = memories,
                                  .layouts = layouts};
    submit(s, &(ingot_job){.routine = &matmul});
}

static void run_loop(ingot_stream *s, const ingot_node *node)
{
    ingot_operand operands[INGOT_NODE_OPERANDS];
    ingot_memory *memories[INGOT_NODE_OPERANDS];
    ingot_layout layouts[INGOT_NODE_OPERANDS];
    ingot_ir ir = {.rank = node->rank,
                   .instr_count = node->instr_count,
                   .operand_count = node->use_count,
                   .instrs = node->instrs,
                   .operands = operands};
    ingot_launch launch = {.sizes = node->sizes, .memories = memories, .layouts = layouts};
    uint64_t loaded = 0;
    for (int u = 0; u < node->use_count; u++) {
        const ingot_use *use = &node->uses[u];
        int binding = 0;
        while (binding < ir.binding_count && memories[binding] != use->buffer->memory)
            binding++;
        if (binding == ir.binding_count)
            memories[ir.binding_count++] = use->buffer->memory;
        operands[u] = ingot_operand_for(use, node->rank);
        operands[u].binding = (uint8_t)binding;
        layouts[u] = use->layout;
        *(use->writes ? &ir.stored_bindings : &loaded) |= 1ULL << binding;
        launch.overwritten |= (uint64_t)use->covers << binding;
        count_traffic(s, use, node, operands[u].moves);
    }
    launch.overwritten &= ~loaded;
    s->builder.error = ingot_kernel_intern(&ir, node->name, &launch.kernel);
    if (!s->builder.error)
        submit(s, &(ingot_job){.launch = &launch});
}

static void run_node(ingot_stream *s, const ingot_node *node)
{
    ingot_error *(*acquire)(size_t, ingot_memory **) =
        s->engine->vtable->device ? ingot_memory_acquire : ingot_memory_acquire_for_host;
    for (int u = 0; u < node->use_count && !s->builder.error; u++) {
        ingot_buffer *buffer = node->uses[u].buffer;
        if (!buffer->memory)
            s->builder.error = acquire(buffer->bytes, &buffer->memory);
    }
    if (!s->builder.error)
        (node->kind == INGOT_KIND_LOOP ? run_loop : run_matmul)(s, node);
}

void ingot_stream_flush(ingot_stream *s)
{
    ingot_node *node = ingot_take_nodes(&s->builder);
    while (node) {
        ingot_node *next = node->next;
        if (ingot_builder_ok(&s->builder))
            run_node(s, node);
        ingot_node_free(node);
        node = next;
    }
}

void ingot_stream_drop(ingot_stream *s, ingot_tensor *tensor)
{
    ingot_stream_flush(s);
    ingot_buffer **place = &s->builder.created;
    while (*place && *place != tensor->buffer)
        place = &(*place)->next_created;
    if (*place) {
        *place = tensor->buffer->next_created;
        ingot_buffer_free(tensor->buffer);
    }
    tensor->buffer = NULL;
}

/* The executor counts one launch that moves each operand once. */
static void correct_counts(const ingot_stream *s, const ingot_routine *routine)
{
    ingot_stats *stats = &ingot_rt.stats;
    stats->kernels_launched[s->engine->id] += s->launches - 1;
    stats->bytes_read += s->bytes_read;
    stats->bytes_written += s->bytes_written;
    for (int o = 0; o < routine->operand_count; o++)
        *(routine->results >> o & 1 ? &stats->bytes_written : &stats->bytes_read) -=
            (int64_t)routine->memories[o]->bytes;
}

ingot_error *ingot_unroll(ingot_engine *engine, const ingot_routine *routine, bool runs,
                          ingot_answer *out)
{
    ingot_stream s = {.engine = engine, .runs = runs, .answer = INGOT_TAKEN};
    ingot_builder *b = &s.builder;
    ingot_builder_start(b, "an unrolled routine", NULL);
    /* A GPU that gave up may have left a part of them. */
    for (int o = 0; o < routine->operand_count && !engine->vtable->device && !b->error; o++)
        if (routine->results >> o & 1)
            b->error = ingot_memory_for_host(routine->memories[o], INGOT_OVERWRITE);
    if (!b->error)
        ingot_kinds[routine->kind]->unroll(&s, routine);
    ingot_stream_flush(&s);
    while (b->created)
        ingot_stream_drop(&s, &(ingot_tensor){.buffer = b->created});
    *out = ingot_builder_ok(b) ? s.answer : INGOT_UNABLE;
    if (*out == INGOT_TAKEN && runs && s.launches)
        correct_counts(&s, routine);
    return b->error;
}
