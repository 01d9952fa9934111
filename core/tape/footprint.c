#include "tape/footprint.h"

#include "base/numeric.h"
#include "base/runtime.h"
#include "tape/select.h"
#include "tape/tape.h"

enum {
    SLACK_BYTES = 16 << 20, /* allowed beyond eager execution's peak */
    SLACK_SHARE = 32,       /* so is this share of the range that its memory moved through */
    BYTES_BETWEEN_WALKS = 8 << 20,
};

static int64_t taken_since_walk;

int64_t ingot_footprint_eager_peak(const ingot_batch *batch)
{
    int64_t peak = ingot_tape.eager_bytes;
    for (int n = 0; n < batch->node_count; n++)
        peak = ingot_greatest(peak, batch->nodes[n]->eager_bytes);
    return peak;
}

static int64_t allowance(int64_t eager_now)
{
    int64_t high = eager_now;
    int64_t low = ingot_tape.eager_bytes;
    for (const ingot_node *node = ingot_tape.first; node; node = node->next) {
        high = ingot_greatest(high, node->eager_bytes);
        low = node->is_step ? low : ingot_least(low, node->eager_bytes);
    }
    return high + (high - low) / SLACK_SHARE + SLACK_BYTES;
}

/* The peak, starting from `bytes`, if the nodes ran one by one. */
static int64_t peak_in_order(int64_t bytes, bool after_batch)
{
    int64_t peak = bytes;
    for (const ingot_node *node = ingot_tape.first; node; node = node->next) {
        if (after_batch && ingot_node_is_selected(node))
            continue;
        int64_t freed = 0;
        for (int u = 0; u < node->use_count; u++) {
            const ingot_buffer *buffer = node->uses[u].buffer;
            if (!buffer)
                continue;
            if (buffer->first == &node->links[u] && !buffer->memory &&
                !(after_batch && ingot_buffer_is_selected(buffer)))
                bytes += (int64_t)buffer->bytes;
            if (buffer->last == &node->links[u] && !buffer->holders)
                freed += (int64_t)buffer->bytes;
        }
        peak = ingot_greatest(peak, bytes);
        bytes -= freed;
    }
    return peak;
}

/* `peak` bytes are about to be taken, of which `kept` will stay. */
static bool is_time_to_walk(int64_t peak, int64_t kept)
{
    bool is_time = taken_since_walk + peak >= BYTES_BETWEEN_WALKS;
    taken_since_walk = is_time ? 0 : taken_since_walk + ingot_greatest(kept, 0);
    return is_time;
}

bool ingot_footprint_overruns_with_batch(const ingot_batch *batch, const ingot_plan *plan)
{
    if (batch->node_count == ingot_rt.stats.pending_nodes ||
        !is_time_to_walk(plan->peak_bytes, plan->kept_bytes))
        return false;
    int64_t now = ingot_memory_totals.requested;
    int64_t peak =
        ingot_greatest(now + plan->peak_bytes, peak_in_order(now + plan->kept_bytes, true));
    return peak > allowance(ingot_tape.eager_bytes);
}

bool ingot_footprint_overruns_with_host(size_t bytes)
{
    int64_t more = (int64_t)bytes;
    return ingot_tape.first && is_time_to_walk(more, more) &&
           peak_in_order(ingot_memory_totals.requested + more, false) >
               allowance(ingot_tape.eager_bytes + more);
}
