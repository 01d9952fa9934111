/* queue.h: a device's work in flight, and which side holds each memory. Used under the lock.
 *
 * Dispatches gather in numbered batches. Each memory that the device has used remembers the last
 * batches that touched it. When a batch fails, the CPU runs the journal's jobs again. What that
 * cannot restore carries the error until it is overwritten.
 *
 * A device that keeps failing is disabled: it gets no more work, and what it holds can be fetched.
 * One that hangs is lost: it is never called again, and the memory that it might still touch is
 * never reused. Only a coherent device's results can be had after that, so a queue may mirror
 * another's: it brings them to the host before the journal forgets how they were made. */
#ifndef INGOT_GPU_QUEUE_H
#define INGOT_GPU_QUEUE_H

#include "backends/gpu/driver.h"
#include "backends/gpu/journal.h"
#include "engine/memory.h"

struct ingot_queue {
    ingot_engine *engine;
    ingot_engine *(*fallback)(ingot_kind); /* as given to ingot_gpu_open */
    const ingot_gpu_driver *driver;
    ingot_gpu_device *device;
    uint64_t committed, finished; /* counts of batches; the open one is number committed + 1 */
    uint64_t awaited;             /* the latest batch for which a wait has been counted */
    int open_dispatches;
    double open_work, batch_work; /* so far and at most, as gpu/pieces.h counts it */
    double waiting_since;         /* for the oldest batch, by ingot_waking_seconds; or 0 */
    bool mirrors;
    ingot_journal journal;
    ingot_residence *residences;
    size_t bytes_held;

    uint64_t failures; /* when it rises, any memory may have moved to the host */
    uint64_t last_failed;
    int recent_failures; /* each close to the one before */
    bool disabled;
    ingot_error *last_failure, *lost;
    ingot_error *unreported; /* why a memory failed, if no caller has been told */
};

struct ingot_residence {
    ingot_queue *queue;
    ingot_memory *memory;
    ingot_gpu_buffer *buffer;
    bool shared; /* the buffer is the host's own bytes */
    bool host_is_stale, device_is_stale;
    uint64_t last_use, last_write;
    ingot_journal_note notes[2]; /* of the even and the odd round */
    ingot_residence *previous, *next;
};

/* queue.c */

/* False once the device is lost, which includes a fork. */
bool ingot_queue_usable(ingot_queue *queue);

/* Marks the device as lost, and runs its unfinished work on the CPU. Takes `cause`. */
void ingot_queue_lose(ingot_queue *queue, ingot_error *cause);

/* Whether a batch has failed lately. */
bool ingot_queue_failed_recently(const ingot_queue *queue);

/* Runs the work from `batch` on again on the CPU, or fails its results. Takes `cause`. */
void ingot_queue_recover(ingot_queue *queue, uint64_t batch, ingot_error *cause);

/* Reading the memory gives this error from now on. */
void ingot_queue_fail(ingot_residence *residence, const ingot_error *cause);

/* The batch that holds the latest dispatch. */
static inline uint64_t ingot_queue_newest(const ingot_queue *queue)
{
    return queue->committed + (queue->open_dispatches > 0);
}

/* Commits a batch that cannot take `work` more, and waits if too many are in flight. */
void ingot_queue_make_room(ingot_queue *queue, double work);

/* Call after ingot_queue_make_room. */
ingot_error *ingot_queue_dispatch(ingot_queue *queue, const ingot_gpu_dispatch *dispatch,
                                  double work);
void ingot_queue_commit(ingot_queue *queue);

/* Waits until a batch has ended, in whatever way. */
void ingot_queue_wait(ingot_queue *queue, uint64_t batch);

/* Whether it has, without waiting. */
bool ingot_queue_poll(ingot_queue *queue, uint64_t batch);

/* The host is too far ahead, and is about to wait for the batch. Starts the later work, if there is
 * any: the device then stays busy, and the wait is not counted. */
void ingot_queue_begin_pause(ingot_queue *queue, uint64_t batch);

/* The batch that must end before another may be opened, or 0. */
uint64_t ingot_queue_fence_for_room(const ingot_queue *queue);

/* Waits for all batches. True if the device is then idle and usable. */
bool ingot_queue_drain(ingot_queue *queue);

/* residence.c; gpu/residence.h declares the host's side. */

/* Gives each memory a buffer, which holds its contents unless its bit of `overwritten` is set. */
ingot_error *ingot_residence_for_device(ingot_queue *queue, ingot_memory *const *memories,
                                        int count, uint64_t overwritten);
void ingot_residence_note_use(ingot_memory *memory, uint64_t batch, bool writes);

/* True if a lost device might still write the host's bytes. */
bool ingot_residence_is_unsafe(const ingot_residence *residence);

/* Brings the buffer's bytes to the host, with no wait. False if they cannot be had. */
bool ingot_residence_download(ingot_residence *residence);

/* Brings every result to the host. All batches have ended. */
void ingot_residence_download_all(ingot_queue *queue);

/* For closing: brings the memories that outlive the device back to the host. */
void ingot_residence_evict_all(ingot_queue *queue);

#endif
