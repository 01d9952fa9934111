#include "backends/gpu/journal.h"

#include <assert.h>

#include "backends/gpu/kind.h"
#include "backends/gpu/queue.h"
#include "base/alloc.h"
#include "base/error.h"

enum {
    BLOCK_BYTES = 64 << 20,
    ENTRY_BYTES = 16 << 10, /* more than an entry and its arrays can take */
    MOST_BATCHES = 256,     /* bounds the time of a replay */
    /* After a wait the journal starts from every live value, so kernels that alternate between a
     * few memories would each wait again, unless they copy. Above this size, a wait is short beside
     * the kernel. */
    WORTH_COPYING = BLOCK_BYTES / 4,
    ALIGNMENT = 16,
};

struct ingot_journal_entry {
    ingot_routine routine; /* if it has operands */
    ingot_launch launch;   /* if it has a kernel */
    ingot_journal_entry *next;
};

_Static_assert(sizeof(ingot_journal_entry) +
                       sizeof(int64_t[INGOT_MAX_RANK + INGOT_GPU_ROUTINE_SIZES]) +
                       INGOT_GPU_MAX_BINDINGS * (sizeof(void *) + sizeof(ingot_layout)) +
                       INGOT_MAX_PARAMS * sizeof(ingot_scalar) +
                       INGOT_MAX_AXES * sizeof(ingot_axis) <
                   ENTRY_BYTES - ENTRY_BYTES / 4,
               "an entry fits, with its padding");

ingot_error *ingot_journal_open(ingot_queue *queue)
{
    queue->journal.round = 1;
    if (!queue->device->facts.share_alignment && !queue->mirrors)
        return NULL;
    queue->journal.block = ingot_alloc(BLOCK_BYTES); /* its pages count once they are touched */
    return queue->journal.block ? NULL : ingot_error_no_memory();
}

void ingot_journal_close(ingot_queue *queue)
{
    if (!queue->journal.is_unsafe)
        ingot_free(queue->journal.block);
}

void ingot_journal_empty(ingot_queue *queue)
{
    ingot_journal *journal = &queue->journal;
    journal->used = 0;
    journal->round++;
    journal->last_before = queue->finished;
    journal->first = journal->last = NULL;
}

static bool is_noted(const ingot_residence *residence)
{
    return residence->note.round == residence->queue->journal.round;
}

bool ingot_journal_holds(const ingot_residence *residence, bool host_writes)
{
    return is_noted(residence) && (host_writes || residence->note.written);
}

static ingot_journal_note *note_of(ingot_residence *residence)
{
    if (!is_noted(residence))
        residence->note = (ingot_journal_note){.round = residence->queue->journal.round,
                                               .on_host = !residence->host_is_stale};
    return &residence->note;
}

static size_t padded(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void *take(ingot_journal *journal, size_t bytes)
{
    char *start = journal->block + journal->used;
    journal->used += padded(bytes);
    return start;
}

uint64_t ingot_journal_reads(const ingot_ir *ir)
{
    uint64_t read = 0;
    for (int i = 0; i < ir->instr_count; i++)
        if (ir->instrs[i].opcode == INGOT_LOAD || ir->instrs[i].opcode == INGOT_SCATTER)
            read |= 1ULL << ir->operands[ir->instrs[i].ref].binding;
    return read;
}

static bool needs_value(const ingot_bindings *bindings, int b)
{
    return bindings->read >> b & 1 && !bindings->memories[b]->blank;
}

static bool must_save(const ingot_bindings *bindings, int b)
{
    const ingot_journal_note *note = note_of(bindings->memories[b]->residence);
    return bindings->written >> b & 1 && !note->replaced && !note->copy &&
           (note->needed || needs_value(bindings, b));
}

static bool can_save_all(const ingot_journal *journal, const ingot_bindings *bindings)
{
    size_t bytes = journal->used + ENTRY_BYTES;
    for (int b = 0; b < bindings->count; b++) {
        const ingot_memory *memory = bindings->memories[b];
        if (!must_save(bindings, b))
            continue;
        if (memory->residence->note.written ||
            (memory->capacity > WORTH_COPYING && !needs_value(bindings, b)))
            return false;
        bytes += padded(memory->capacity);
    }
    return bytes <= BLOCK_BYTES;
}

/* False if the device was lost over it. */
static bool save(ingot_residence *residence)
{
    ingot_queue *queue = residence->queue;
    const ingot_memory *memory = residence->memory;
    char *copy = take(&queue->journal, memory->capacity);
    ingot_error *err = NULL;
    if (residence->note.on_host)
        memcpy(copy, memory->host, memory->capacity);
    else
        err = queue->driver->download(queue->device, residence->buffer, copy, memory->capacity);
    if (err) {
        queue->journal.is_unsafe = true;
        ingot_queue_lose(queue, err);
        return false;
    }
    residence->note.copy = copy;
    return true;
}

bool ingot_journal_prepare(ingot_queue *queue, const ingot_bindings *bindings)
{
    ingot_journal *journal = &queue->journal;
    if (!journal->block)
        return true;
    if (queue->committed - journal->last_before >= MOST_BATCHES ||
        !can_save_all(journal, bindings)) {
        uint64_t failures = queue->failures;
        ingot_queue_drain(queue);
        if (queue->failures != failures || !can_save_all(journal, bindings))
            return false;
    }
    for (int b = 0; b < bindings->count; b++)
        if (must_save(bindings, b) && !save(bindings->memories[b]->residence))
            return false;
    return true;
}

static void *keep(ingot_journal *journal, const void *array, int count, size_t size)
{
    size_t bytes = (size_t)count * size;
    return count ? memcpy(take(journal, bytes), array, bytes) : NULL;
}

static ingot_launch keep_launch(ingot_journal *journal, const ingot_launch *launch)
{
    const ingot_ir *ir = &launch->kernel->ir;
    return (ingot_launch){
        .kernel = launch->kernel,
        .sizes = keep(journal, launch->sizes, ir->rank, sizeof *launch->sizes),
        .memories = (ingot_memory **)keep(journal, (const void *)launch->memories,
                                          ir->binding_count, sizeof(void *)),
        .overwritten = launch->overwritten,
        .layouts = keep(journal, launch->layouts, ir->operand_count, sizeof *launch->layouts),
        .params = keep(journal, launch->params, ir->param_count, sizeof *launch->params),
        .axes = keep(journal, launch->axes, ir->axis_count, sizeof *launch->axes)};
}

static ingot_routine keep_routine(ingot_journal *journal, const ingot_routine *routine)
{
    assert(!routine->call); /* see kind.h */
    int count = routine->operand_count;
    ingot_routine kept = *routine;
    kept.sizes =
        keep(journal, routine->sizes, ingot_gpu_kinds[routine->kind]->rank, sizeof *routine->sizes);
    kept.memories =
        (ingot_memory **)keep(journal, (const void *)routine->memories, count, sizeof(void *));
    kept.layouts = keep(journal, routine->layouts, count, sizeof *routine->layouts);
    return kept;
}

void ingot_journal_add(ingot_queue *queue, const ingot_job *job, const ingot_bindings *bindings)
{
    ingot_journal *journal = &queue->journal;
    if (!journal->block)
        return;
    ingot_journal_entry *entry = take(journal, sizeof *entry);
    *entry = (ingot_journal_entry){0};
    if (job->routine)
        entry->routine = keep_routine(journal, job->routine);
    if (job->launch)
        entry->launch = keep_launch(journal, job->launch);
    *(journal->last ? &journal->last->next : &journal->first) = entry;
    journal->last = entry;

    for (int b = 0; b < bindings->count; b++) {
        const ingot_memory *memory = bindings->memories[b];
        ingot_journal_note *note = note_of(memory->residence);
        note->needed |= !note->replaced && needs_value(bindings, b);
        if (!(bindings->written >> b & 1))
            continue;
        note->written = true;
        if (memory->blank || bindings->overwritten >> b & 1) {
            note->replaced |= !note->needed;
            entry->launch.overwritten |= 1ULL << b;
        }
    }
}

/* Gives the host's bytes the value that the jobs started from. */
static void rewind_memory(ingot_residence *residence, const ingot_error *cause)
{
    ingot_memory *memory = residence->memory;
    const ingot_journal_note *note = &residence->note;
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
    residence->device_is_stale |= note->written;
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
        if (is_noted(r))
            rewind_memory(r, cause);
    const ingot_journal_entry *entry = queue->journal.first;
    ingot_journal_empty(queue);
    for (; entry; entry = entry->next)
        run_entry(queue, entry, cause);
}
