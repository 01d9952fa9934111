/* budget.c: the public functions on the memory limit. */
#include "backends/registry.h"
#include "base/runtime.h"
#include "engine/limit.h"
#include "tape/pressure.h"

size_t ingot_memory_limit(void)
{
    ingot_lock();
    size_t limit = ingot_rt.settings.memory_limit;
    ingot_unlock();
    return limit;
}

ingot_error *ingot_set_memory_fraction(double fraction)
{
    if (!(fraction >= 0 && fraction <= 1))
        return ingot_error_new(INGOT_ERROR_VALUE,
                               "the memory fraction must be between 0 and 1, and is %g", fraction);
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    /* Work that was accepted under the old limit may not fit under the new one. */
    if (!err && fraction < ingot_rt.settings.memory_fraction)
        err = ingot_pressure_relieve();
    if (!err)
        ingot_limit_set(ingot_rt.settings.memory_total, fraction);
    ingot_unlock();
    return err;
}

ingot_error *ingot_expect_allocation(size_t bytes)
{
    ingot_lock();
    ingot_error *err = ingot_check_ready();
    err = err ? err : ingot_memory_expect(bytes, ingot_tape.retained_bytes);
    ingot_unlock();
    return err;
}

void ingot_expect_host_copy(size_t bytes)
{
    /* Most forked children, such as a data loader's, never use ingot and should not start to. */
    if (ingot_rt.forked || !ingot_try_lock())
        return;
    ingot_memory_hand_out(bytes);
    ingot_unlock();
}

void ingot_get_memory_info(ingot_memory_info *out)
{
    ingot_lock();
    *out = (ingot_memory_info){
        .total = (int64_t)ingot_rt.settings.memory_total,
        .fraction = ingot_rt.settings.memory_fraction,
        .ever_allocated = ingot_memory_totals.ever_allocated,
        .ever_reserved = ingot_memory_totals.ever_reserved,
        .is_unified = !ingot_registry_gpu() || ingot_registry_gpu()->is_unified,
    };
    for (int id = 0; id < INGOT_ENGINE_COUNT; id++)
        out->used_by[id] = ingot_registry_get((ingot_engine_id)id) != NULL;
    ingot_unlock();
}
