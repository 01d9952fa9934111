/* recovery.c: runs the journal's jobs again on the CPU, after a batch has failed. */
#include "backends/gpu/kind.h"
#include "backends/gpu/queue.h"
#include "base/error.h"

/* Gives the host's bytes the value that the jobs started from. */
static void rewind_memory(ingot_residence *residence, const ingot_error *cause)
{
    const ingot_journal *journal = &residence->queue->journal;
    const ingot_journal_note *later = ingot_journal_note_in(&journal->open, residence);
    const ingot_journal_note *note = ingot_journal_note_in(&journal->closed, residence);
    note = note ? note : later;
    if (!note)
        return;
    ingot_memory *memory = residence->memory;
    if (ingot_residence_is_unsafe(residence) && ingot_memory_move(memory))
        residence->shared = false;
    if (ingot_residence_is_unsafe(residence) ||
        !(note->copy || note->replaced || note->on_host || ingot_residence_download(residence))) {
        ingot_queue_fail(residence, cause);
        return;
    }
    if (note->copy)
        memcpy(memory->host, note->copy, memory->capacity);
    residence->host_is_stale = false;
    residence->device_is_stale |= note->written || (later && later->written);
    residence->last_write = 0;
}

static void fail_memories(ingot_memory *const *memories, uint64_t which, const ingot_error *cause)
{
    for (; which; which &= which - 1)
        ingot_queue_fail(memories[__builtin_ctzll(which)]->residence, cause);
}

/* In two parts, so that an epilogue that fails does not take the routine's results with it. */
static void run_entry(ingot_queue *queue, const ingot_journal_entry *entry,
                      const ingot_error *cause)
{
    const ingot_routine *routine = &entry->routine;
    const ingot_launch *launch = &entry->launch;
    ingot_error *err = NULL;
    if (routine->operand_count)
        err = ingot_gpu_run_on_fallback(queue->fallback, &(ingot_job){.routine = routine});
    if (err)
        fail_memories(routine->memories, routine->results, cause);
    if (launch->kernel && !err)
        err = ingot_gpu_run_on_fallback(queue->fallback, &(ingot_job){.launch = launch});
    if (launch->kernel && err)
        fail_memories(launch->memories, launch->kernel->ir.stored_bindings, cause);
    ingot_error_free(err);
}

void ingot_journal_replay(ingot_queue *queue, const ingot_error *cause)
{
    /* A download that fails loses the device, which replays the journal from within this loop. */
    for (ingot_residence *r = queue->residences; r; r = r->next)
        rewind_memory(r, cause);
    const ingot_journal_entry *rounds[] = {queue->journal.closed.first, queue->journal.open.first};
    ingot_journal_empty(queue);
    /* The jobs use blocks that the pool takes to be free. */
    bool was_frozen = ingot_memory_freeze_pool(true);
    for (size_t r = 0; r < sizeof rounds / sizeof *rounds; r++)
        for (const ingot_journal_entry *entry = rounds[r]; entry; entry = entry->next)
            run_entry(queue, entry, cause);
    ingot_memory_freeze_pool(was_frozen);
}
