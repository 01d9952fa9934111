#include "nodes/node.h"

#include "base/error.h"
#include "base/recycle.h"
#include "base/runtime.h"
#include "engine/limit.h"

static void *allocate(ingot_arena *arena, size_t bytes)
{
    return arena ? ingot_arena_alloc(arena, 1, bytes) : ingot_recycled_alloc(bytes);
}

ingot_error *ingot_buffer_new(ingot_arena *arena, size_t bytes, ingot_buffer **out)
{
    *out = NULL;
    ingot_error *err = arena ? NULL : ingot_limit_check(bytes);
    if (err)
        return err;
    *out = allocate(arena, sizeof **out);
    if (!*out)
        return ingot_error_no_memory();
    **out = (ingot_buffer){.bytes = bytes, .holders = 1};
    if (!arena)
        ingot_rt.stats.live_buffers++;
    return NULL;
}

void ingot_buffer_free(ingot_buffer *buffer)
{
    ingot_memory_release(buffer->memory);
    ingot_error_free(buffer->failure);
    ingot_recycle(buffer, sizeof *buffer);
    ingot_rt.stats.live_buffers--;
}

static ingot_hash form_of(const ingot_node *node)
{
    ingot_hash hash = {0};
    uint64_t flags = node->kind << 2 | node->is_step << 1 | node->along;
    ingot_hash_word(&hash, (uint64_t)node->axis_count << 56 | (uint64_t)node->instr_count << 44 |
                               (uint64_t)node->use_count << 32 | flags << 16 | node->reduced << 8 |
                               (unsigned)node->rank);
    ingot_hash_bytes(&hash, node->instrs, (size_t)node->instr_count * sizeof *node->instrs);
    for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++)
        ingot_hash_word(&hash,
                        use->cast_to << 16 | use->dtype << 2 | use->writes << 1 | use->covers);
    return hash;
}

/* The model's own hash stands for what its call holds. */
static ingot_hash hash_of(const ingot_node *node)
{
    ingot_hash hash = {node->form.low ^ node->hash.low, node->form.high ^ node->hash.high};
    for (int d = 0; d < node->rank; d++)
        ingot_hash_word(&hash, (uint64_t)node->sizes[d]);
    if (node->axis_count)
        ingot_hash_bytes(&hash, node->axes, (size_t)node->axis_count * sizeof *node->axes);
    for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++) {
        if (!use->buffer) /* no slot accounts for an iota's offset */
            ingot_hash_word(&hash, (uint64_t)use->layout.offset);
        for (int d = 0; d < node->rank; d++)
            ingot_hash_word(&hash, (uint64_t)use->layout.strides[d]);
    }
    return hash;
}

static void *append(char **tail, const void *data, size_t bytes)
{
    void *start = *tail;
    *tail += bytes;
    return bytes ? memcpy(start, data, bytes) : start;
}

ingot_node *ingot_node_new(ingot_arena *arena, const ingot_node *model, int param_count,
                           int axis_count)
{
    size_t instrs = (size_t)model->instr_count * sizeof *model->instrs;
    size_t uses = (size_t)model->use_count * sizeof *model->uses;
    size_t params = (size_t)param_count * sizeof *model->params;
    size_t axes = (size_t)axis_count * sizeof *model->axes;
    size_t links = (size_t)model->use_count * sizeof *model->links;
    size_t name = model->is_step ? strlen(model->name) + 1 : 0;
    size_t bytes = sizeof *model + instrs + uses + params + axes + links + name;
    ingot_node *node = allocate(arena, bytes);
    if (!node)
        return NULL;
    *node = *model;
    char *tail = (char *)(node + 1);
    node->instrs = append(&tail, model->instrs, instrs);
    node->uses = append(&tail, model->uses, uses);
    node->params = append(&tail, model->params, params);
    node->axes = append(&tail, model->axes, axes);
    node->links = (ingot_link *)tail;
    if (name)
        node->name = memcpy(tail + links, model->name, name);
    node->block_bytes = bytes;
    node->axis_count = axis_count;
    node->form = form_of(node);
    node->hash = hash_of(node);
    return node;
}

static void *moved(const void *array, const ingot_node *from, ingot_node *to)
{
    return (char *)to + ((const char *)array - (const char *)from);
}

ingot_node *ingot_node_copy(const ingot_node *model)
{
    ingot_node *node = ingot_recycled_alloc(model->block_bytes);
    if (!node)
        return NULL;
    memcpy(node, model, (size_t)((const char *)model->links - (const char *)model));
    node->instrs = moved(model->instrs, model, node);
    node->uses = moved(model->uses, model, node);
    node->params = moved(model->params, model, node);
    node->axes = moved(model->axes, model, node);
    node->links = moved(model->links, model, node);
    node->next = NULL;
    return node;
}

void ingot_node_free(ingot_node *node)
{
    if (node->call) {
        ingot_arena arena = node->call->arena;
        ingot_arena_free(&arena);
    }
    ingot_recycle(node, node->block_bytes);
}
