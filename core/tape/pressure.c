#include "tape/pressure.h"

#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"
#include "tape/batch.h"
#include "tape/flush.h"
#include "tape/footprint.h"

/* While the tape does not fit, it is looked at again after this share of the limit. */
enum { STEPS_TO_THE_LIMIT = 128 };

/* How much more may be promised before the tape is walked again, and under which limit. */
static int64_t credit;
static size_t credit_limit;
static bool is_overdrawn; /* the tape did not fit when it was last walked */

/* No less than the size of its block. */
static int64_t cost_of(size_t bytes)
{
    return (int64_t)(bytes + bytes / 4);
}

/* A buffer counts at its first use on the tape, or with `every_use` wherever it is met. */
static int64_t promised_after(uint64_t serial, bool every_use)
{
    const int64_t enough = (int64_t)ingot_rt.settings.memory_limit;
    int64_t bytes = 0;
    for (const ingot_node *node = ingot_tape.last; node && node->serial > serial;
         node = node->previous) {
        for (int u = 0; u < node->use_count && bytes <= enough; u++) {
            const ingot_buffer *buffer = node->uses[u].buffer;
            if (buffer && !buffer->memory && (every_use || buffer->first == &node->links[u]))
                bytes += cost_of(buffer->bytes);
        }
    }
    return bytes;
}

static int64_t room_left(size_t extra)
{
    return (int64_t)ingot_rt.settings.memory_limit - ingot_rt.stats.bytes_allocated -
           promised_after(0, false) - cost_of(extra);
}

bool ingot_pressure_is_low(size_t extra)
{
    return room_left(extra) >= 0;
}

static bool has_credit_for(int64_t bytes)
{
    if (bytes > credit || credit_limit != ingot_rt.settings.memory_limit)
        return false;
    credit -= bytes;
    return true;
}

/* Returns whether everything fits. */
static bool renew_credit(size_t extra)
{
    int64_t room = room_left(extra);
    credit_limit = ingot_rt.settings.memory_limit;
    credit = room >= 0 ? room : (int64_t)credit_limit / STEPS_TO_THE_LIMIT;
    is_overdrawn = room < 0;
    return room >= 0;
}

ingot_error *ingot_pressure_relieve(void)
{
    ingot_error *err = ingot_flush_tape(false);
    if (!ingot_error_is_memory(err))
        return err;
    /* Updates were promised that they would run, whatever became of the work beside them. */
    ingot_error_free(err);
    return ingot_error_unless_memory(
        ingot_batch_run(&(ingot_demand){INGOT_WHOLE_TAPE, .only_updates = true}));
}

ingot_error *ingot_pressure_before_host(size_t bytes)
{
    bool fits = has_credit_for(cost_of(bytes)) || renew_credit(bytes);
    if (fits && !ingot_footprint_overruns_with_host(bytes))
        return NULL;
    ingot_error *err = ingot_pressure_relieve();
    renew_credit(bytes);
    return err;
}

bool ingot_pressure_has_room_for(const ingot_node *nodes)
{
    size_t bytes = 0;
    for (const ingot_node *node = nodes; node; node = node->next)
        for (int u = 0; u < node->use_count; u++)
            if (node->uses[u].buffer && !node->uses[u].buffer->memory)
                bytes += node->uses[u].buffer->bytes;
    bool is_known = !is_overdrawn && credit_limit == ingot_rt.settings.memory_limit;
    return (is_known && cost_of(bytes) <= credit) || renew_credit(bytes);
}

/* Earlier work that does not fit concerns the op only if the op needs it. */
static ingot_error *run_apart(ingot_demand op)
{
    ingot_error *err =
        ingot_error_unless_memory(ingot_batch_run(&(ingot_demand){.until = op.after}));
    return err ? err : ingot_batch_run(&op);
}

ingot_error *ingot_pressure_after_op(uint64_t serial)
{
    if (has_credit_for(promised_after(serial, true)) || renew_credit(0))
        return NULL;
    ingot_demand op = {.after = serial, .until = ingot_tape.serial};
    ingot_error *err = ingot_flush_tape(false);
    if (ingot_error_is_memory(err)) {
        ingot_error_free(err);
        err = run_apart(op);
    }
    renew_credit(0);
    if (err)
        credit = 0; /* the op's results are about to go */
    return err;
}
