#include "backends/gpu/journal.h"

#include <assert.h>

#include "backends/gpu/kind.h"
#include "backends/gpu/queue.h"
#include "base/alloc.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"

enum {
    BLOCK_BYTES = 64 << 20,
    ENTRY_BYTES = 16 << 10, /* more than an entry and its arrays can take */
    MOST_BATCHES = 256,     /* of a full round, which bounds the time of a replay */
    /* The device works on one round while the host wakes from waiting for the other, so a round
     * must outlast that. It may keep these bytes, or this share of all that is allocated. */
    ROUND_BYTES = 32 << 20,
    ROUND_SHARE = 32,
    /* To overwrite a larger value, a wait costs less than a copy. */
    WORTH_COPYING = BLOCK_BYTES / 4,
    ALIGNMENT = 16,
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
    ingot_journal *journal = &queue->journal;
    journal->open.number = 1;
    if (!queue->device->facts.share_alignment && !queue->mirrors)
        return NULL;
    /* Their pages count once they are touched. */
    journal->open.block = ingot_alloc(BLOCK_BYTES);
    journal->closed.block = ingot_alloc(BLOCK_BYTES);
    return journal->open.block && journal->closed.block ? NULL : ingot_error_no_memory();
}

void ingot_journal_close(ingot_queue *queue)
{
    if (queue->journal.is_unsafe)
        return;
    ingot_free(queue->journal.open.block);
    ingot_free(queue->journal.closed.block);
}

static void open_round(ingot_queue *queue, char *block)
{
    ingot_journal_round *open = &queue->journal.open;
    *open =
        (ingot_journal_round){block, .number = open->number + 1, .last_before = queue->committed};
}

static void forget_closed(ingot_journal *journal)
{
    journal->closed = (ingot_journal_round){.block = journal->closed.block};
}

void ingot_journal_empty(ingot_queue *queue)
{
    forget_closed(&queue->journal);
    open_round(queue, queue->journal.open.block);
}

void ingot_journal_retire(ingot_queue *queue)
{
    if (queue->finished >= queue->journal.closed.last_batch)
        forget_closed(&queue->journal);
}

ingot_journal_note *ingot_journal_note_in(const ingot_journal_round *round,
                                          ingot_residence *residence)
{
    ingot_journal_note *note = residence ? &residence->notes[round->number % 2] : NULL;
    return note && round->number && note->round == round->number ? note : NULL;
}

static ingot_journal_note *open_note(ingot_residence *residence)
{
    uint64_t round = residence->queue->journal.open.number;
    ingot_journal_note *note = &residence->notes[round % 2];
    if (note->round != round)
        *note = (ingot_journal_note){.round = round, .on_host = !residence->host_is_stale};
    return note;
}

uint64_t ingot_journal_fence(ingot_residence *residence, bool host_writes)
{
    const ingot_journal *journal = &residence->queue->journal;
    const ingot_journal_note *note = ingot_journal_note_in(&journal->open, residence);
    if (note && (host_writes || note->written))
        return ingot_queue_newest(residence->queue);
    note = ingot_journal_note_in(&journal->closed, residence);
    return note && (host_writes || note->written) ? journal->closed.last_batch : 0;
}

/* How many times over the open round is full. */
static int64_t fullness(const ingot_queue *queue)
{
    const ingot_journal_round *open = &queue->journal.open;
    int64_t most = queue->journal.round_bytes;
    most = most ? most : ingot_greatest(ROUND_BYTES, ingot_rt.stats.bytes_allocated / ROUND_SHARE);
    return ingot_greatest((int64_t)(open->used + open->held) / most,
                          (int64_t)(queue->committed - open->last_before) / MOST_BATCHES);
}

uint64_t ingot_journal_fence_for_room(const ingot_queue *queue)
{
    const ingot_journal *journal = &queue->journal;
    return journal->closed.first && journal->open.first && fullness(queue)
               ? journal->closed.last_batch
               : 0;
}

void ingot_journal_turn(ingot_queue *queue)
{
    ingot_journal *journal = &queue->journal;
    /* Results can be mirrored only while the device is idle. */
    if (!journal->open.first || queue->mirrors) {
        ingot_queue_drain(queue);
        return;
    }
    ingot_queue_begin_pause(queue, journal->closed.last_batch);
    ingot_queue_wait(queue, journal->closed.last_batch);
    if (!journal->open.first) /* a batch has failed */
        return;
    char *spare = journal->closed.block;
    journal->closed = journal->open;
    journal->closed.last_batch = queue->committed;
    open_round(queue, spare);
}

static size_t padded(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void *take(ingot_journal *journal, size_t bytes)
{
    char *start = journal->open.block + journal->open.used;
    journal->open.used += padded(bytes);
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

/* Whether a round starts from a value that only the memory holds. */
static bool starts_from(const ingot_journal_note *note, bool job_reads_it)
{
    return note ? !note->replaced && !note->copy && (note->needed || job_reads_it) : job_reads_it;
}

bool ingot_journal_needs(const ingot_queue *queue, const ingot_memory *memory, bool job_reads_it)
{
    const ingot_journal *journal = &queue->journal;
    return journal->open.block &&
           (starts_from(ingot_journal_note_in(&journal->open, memory->residence), job_reads_it) ||
            starts_from(ingot_journal_note_in(&journal->closed, memory->residence), false));
}

static bool destroys(const ingot_queue *queue, const ingot_bindings *bindings, int b)
{
    return bindings->written >> b & 1 &&
           ingot_journal_needs(queue, bindings->memories[b], needs_value(bindings, b));
}

/* Such a job would have to wait for the round if that were closed now. */
static bool updates_open_round(const ingot_journal *journal, const ingot_bindings *bindings)
{
    for (int b = 0; b < bindings->count; b++)
        if (bindings->written >> b & 1 && needs_value(bindings, b) &&
            ingot_journal_note_in(&journal->open, bindings->memories[b]->residence))
            return true;
    return false;
}

void ingot_journal_make_room(ingot_queue *queue, const ingot_bindings *bindings)
{
    const ingot_journal *journal = &queue->journal;
    int64_t times = journal->open.first ? fullness(queue) : 0;
    if (times > 3 || (times && !updates_open_round(journal, bindings)))
        ingot_journal_turn(queue);
}

/* Only the open round takes copies, and only of values that have been computed. */
static bool is_closed_round_in_the_way(const ingot_queue *queue, const ingot_bindings *bindings)
{
    for (int b = 0; b < bindings->count; b++)
        if (destroys(queue, bindings, b) &&
            ingot_journal_note_in(&queue->journal.closed, bindings->memories[b]->residence))
            return true;
    return false;
}

static bool can_save_all(const ingot_queue *queue, const ingot_bindings *bindings)
{
    size_t bytes = queue->journal.open.used + ENTRY_BYTES;
    for (int b = 0; b < bindings->count; b++) {
        const ingot_memory *memory = bindings->memories[b];
        if (!destroys(queue, bindings, b))
            continue;
        if (open_note(memory->residence)->written ||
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
    if (open_note(residence)->on_host)
        memcpy(copy, memory->host, memory->capacity);
    else
        err = queue->driver->download(queue->device, residence->buffer, copy, memory->capacity);
    if (err) {
        queue->journal.is_unsafe = true;
        ingot_queue_lose(queue, err);
        return false;
    }
    open_note(residence)->copy = copy;
    return true;
}

bool ingot_journal_prepare(ingot_queue *queue, const ingot_bindings *bindings)
{
    if (!queue->journal.open.block)
        return true;
    uint64_t failures = queue->failures;
    if (is_closed_round_in_the_way(queue, bindings))
        ingot_queue_wait(queue, queue->journal.closed.last_batch);
    if (!can_save_all(queue, bindings))
        ingot_queue_drain(queue);
    if (queue->failures != failures || !can_save_all(queue, bindings))
        return false;
    for (int b = 0; b < bindings->count; b++)
        if (destroys(queue, bindings, b) && !save(bindings->memories[b]->residence))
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
    ingot_journal_round *open = &journal->open;
    if (!open->block)
        return;
    ingot_journal_entry *entry = take(journal, sizeof *entry);
    *entry = (ingot_journal_entry){0};
    if (job->routine)
        entry->routine = keep_routine(journal, job->routine);
    if (job->launch)
        entry->launch = keep_launch(journal, job->launch);
    *(open->last ? &open->last->next : &open->first) = entry;
    open->last = entry;

    for (int b = 0; b < bindings->count; b++) {
        const ingot_memory *memory = bindings->memories[b];
        ingot_journal_note *note = open_note(memory->residence);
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
