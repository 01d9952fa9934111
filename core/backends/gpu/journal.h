/* journal.h: the jobs since the device was last idle, kept so that the CPU can run them again.
 *
 * A batch that fails leaves whatever it wrote undefined, and later batches build on that. So the
 * values that the jobs start from must outlive them: one is copied aside before a job writes over
 * it. Where it is too large, the jobs so far are awaited instead, which empties the journal.
 *
 * A device with memory of its own keeps a journal only if its queue mirrors, since each copy would
 * otherwise cross its bus. */
#ifndef INGOT_GPU_JOURNAL_H
#define INGOT_GPU_JOURNAL_H

#include "engine/engine.h"

typedef struct ingot_queue ingot_queue;
typedef struct ingot_journal_entry ingot_journal_entry;

typedef struct {
    char *block;    /* holds the entries and the copies; NULL if no journal is kept */
    bool is_unsafe; /* a copy that failed may still land in the block */
    size_t used;
    uint64_t round;       /* counts the times that it was emptied, from 1 */
    uint64_t last_before; /* the batch that had ended by then */
    ingot_journal_entry *first, *last;
} ingot_journal;

/* What the jobs have done with one memory. */
typedef struct {
    uint64_t round; /* the note is void unless this is the journal's */
    bool needed;    /* one read what it held before them */
    bool written;
    bool replaced; /* one overwrote that value before any read it */
    bool on_host;  /* the host's bytes hold that value, or what is left of it */
    char *copy;    /* of that value */
} ingot_journal_note;

/* A job's memories, and by bit what it does with them. */
typedef struct {
    ingot_memory *const *memories;
    int count;
    uint64_t read, written, overwritten;
} ingot_bindings;

ingot_error *ingot_journal_open(ingot_queue *queue);
void ingot_journal_close(ingot_queue *queue);

/* Bit b: the old contents of the kernel's binding b matter. A scatter's target counts, since after
 * a failure its indexes may have led it anywhere. */
uint64_t ingot_journal_reads(const ingot_ir *ir);

/* The device is idle, or the jobs have been run again. */
void ingot_journal_empty(ingot_queue *queue);

/* Whether the host must wait for all the jobs before it uses the memory. */
bool ingot_journal_holds(const ingot_residence *residence, bool host_writes);

/* Makes room for a job whose memories are on the device, and saves what it would destroy. May wait.
 * False if the job updates more in place than can be saved, and so must run on the CPU. */
bool ingot_journal_prepare(ingot_queue *queue, const ingot_bindings *bindings);

/* Call once that job's first dispatch is queued, before its memories' use is noted. */
void ingot_journal_add(ingot_queue *queue, const ingot_job *job, const ingot_bindings *bindings);

/* Every batch has ended, or the device is lost. Runs the jobs on the CPU, and leaves their memories
 * on the host. One whose value cannot be had fails with `cause`. */
void ingot_journal_replay(ingot_queue *queue, const ingot_error *cause);

#endif
