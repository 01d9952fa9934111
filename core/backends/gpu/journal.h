/* journal.h: the latest jobs, kept so that the CPU can run them again.
 *
 * A batch that fails leaves whatever it wrote undefined, and later batches build on that. So the
 * values that the jobs start from must outlive them. Mostly that is free: the executor has an
 * update write new memory, and the pool holds the old one back. Otherwise the value is copied aside
 * before a job writes over it. Where it is too large, the jobs so far are awaited, which empties
 * the journal.
 *
 * The jobs are kept in two rounds, so that the older can be forgotten while the device works on the
 * newer. Each round keeps the values that it starts from.
 *
 * A device with memory of its own keeps a journal only if its queue mirrors, since each copy would
 * otherwise cross its bus. */
#ifndef INGOT_GPU_JOURNAL_H
#define INGOT_GPU_JOURNAL_H

#include "engine/engine.h"

typedef struct ingot_queue ingot_queue;

typedef struct ingot_journal_entry {
    ingot_routine routine; /* if it has operands */
    ingot_launch launch;   /* if it has a kernel */
    struct ingot_journal_entry *next;
} ingot_journal_entry;

typedef struct {
    char *block; /* holds the entries and the copies; NULL if no journal is kept */
    size_t used;
    size_t held;                      /* by the pool, since the round began */
    uint64_t number;                  /* from 1, and never used twice */
    uint64_t last_before, last_batch; /* the second is known once the round is closed */
    ingot_journal_entry *first, *last;
} ingot_journal_round;

typedef struct {
    ingot_journal_round open, closed; /* `closed` is there only if it has entries */
    int64_t round_bytes; /* for tests: unless it is 0, a round that keeps this much is full */
    bool is_unsafe;      /* a copy that failed may still land in a block */
} ingot_journal;

/* What one round's jobs have done with one memory. */
typedef struct {
    uint64_t round; /* the note is void unless the journal has this round */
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

/* NULL unless the round's jobs have used the memory. */
ingot_journal_note *ingot_journal_note_in(const ingot_journal_round *round,
                                          ingot_residence *residence);

ingot_error *ingot_journal_open(ingot_queue *queue);
void ingot_journal_close(ingot_queue *queue);

/* Bit b: the old contents of the kernel's binding b matter. A scatter's target counts, since after
 * a failure its indexes may have led it anywhere. */
uint64_t ingot_journal_reads(const ingot_ir *ir);

/* The device is idle, or the jobs have been run again. */
void ingot_journal_empty(ingot_queue *queue);

/* Forgets the closed round if all its batches have ended well. */
void ingot_journal_retire(ingot_queue *queue);

/* The batch that must end before the host uses the memory, for the journal's sake; or 0. */
uint64_t ingot_journal_fence(ingot_residence *residence, bool host_writes);

/* The batch that must end before a full round can be closed, or 0. */
uint64_t ingot_journal_fence_for_room(const ingot_queue *queue);

/* Whether the memory's value would have to be saved before a job writes over it. */
bool ingot_journal_needs(const ingot_queue *queue, const ingot_memory *memory, bool job_reads_it);

/* Waits for the closed round, and closes the open one. */
void ingot_journal_turn(ingot_queue *queue);

/* Does so if the open round is full, and it is a good time: the job comes next. */
void ingot_journal_make_room(ingot_queue *queue, const ingot_bindings *bindings);

/* Saves what a job whose memories are on the device would destroy. May wait.
 * False if the job updates more in place than can be saved, and so must run on the CPU. */
bool ingot_journal_prepare(ingot_queue *queue, const ingot_bindings *bindings);

/* Call once that job's first dispatch is queued, before its memories' use is noted. */
void ingot_journal_add(ingot_queue *queue, const ingot_job *job, const ingot_bindings *bindings);

/* In recovery.c. Every batch has ended, or the device is lost. Runs the jobs on the CPU, and leaves
 * their memories on the host. One whose value cannot be had fails with `cause`. */
void ingot_journal_replay(ingot_queue *queue, const ingot_error *cause);

#endif
