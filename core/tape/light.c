#include "tape/light.h"

#include "base/numeric.h"
#include "exec/exec.h"

enum { MOST_NODES = 16, MOST_POINTS = 1 << 16, MOST_BYTES = 8 * MOST_POINTS };

static bool is_small(const ingot_node *node)
{
    for (int u = 0; node->kind != INGOT_KIND_LOOP && u < node->use_count; u++)
        if (node->uses[u].buffer->bytes > MOST_BYTES)
            return false;
    return ingot_volume(node->rank, node->sizes, INGOT_ALL_DIMS) <= MOST_POINTS;
}

static bool is_light(const ingot_buffer *buffer, int *nodes_left)
{
    ingot_location where = {.on_host = true};
    if (buffer->memory)
        where = ingot_memory_locate(buffer->memory);
    if (buffer->doubts || !where.on_host || (buffer->pending_writes && where.is_busy))
        return false;
    /* A write brings the reads before it along. */
    int writes = buffer->pending_writes;
    for (const ingot_link *link = buffer->first; writes; link = link->next) {
        const ingot_node *node = link->node;
        writes -= link->writes;
        if (--*nodes_left < 0 || !is_small(node))
            return false;
        for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++) {
            bool is_new_result =
                use->writes && !use->buffer->memory && use->buffer->pending_writes == 1;
            if (use->buffer && use->buffer != buffer && !is_new_result &&
                !is_light(use->buffer, nodes_left))
                return false;
        }
    }
    return true;
}

bool ingot_is_light(const ingot_buffer *buffer)
{
    return is_light(buffer, &(int){ingot_exec_gpu()->is_forced ? 0 : MOST_NODES});
}
