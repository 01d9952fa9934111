#include "backends/gpu/queue.h"

#include "base/error.h"
#include "base/runtime.h"

enum {
    BATCH_DISPATCHES = 32,
    FAILURES_TO_DISABLE = 3, /* so many disable a device, */
    RECENT_BATCHES = 1000,   /* unless so many batches end well between two of them */
};

/* Between two looks at the timeout. */
static const double slice_s = 0.05;

void ingot_queue_fail(ingot_residence *residence, const ingot_error *cause)
{
    if (!residence->memory->failure)
        residence->memory->failure = ingot_error_copy(cause);
    if (!residence->queue->unreported)
        residence->queue->unreported = ingot_error_copy(cause);
}

static void mark_lost(ingot_queue *queue, ingot_error *cause)
{
    queue->lost = cause;
    queue->failures++;
    ingot_journal_replay(queue, cause);
    for (ingot_residence *r = queue->residences; r; r = r->next)
        if (r->last_write > queue->finished || (r->host_is_stale && !ingot_residence_download(r)))
            ingot_queue_fail(r, cause);
}

void ingot_queue_lose(ingot_queue *queue, ingot_error *cause)
{
    if (queue->lost) {
        ingot_error_free(cause);
        return;
    }
    if (!queue->disabled)
        ingot_warn("%s. Work goes on without the GPU, on the CPU.", ingot_error_message(cause));
    mark_lost(queue, ingot_error_wrap(cause, "a result on the GPU was lost"));
}

bool ingot_queue_usable(ingot_queue *queue)
{
    /* The parent has brought every result to the host. */
    if (ingot_rt.forked && !queue->lost)
        mark_lost(queue,
                  ingot_error_new(INGOT_ERROR_ENGINE, "a forked process cannot use the GPU"));
    return !queue->lost;
}

/* Returns false if it is still running after `timeout_s`. A batch that ends badly sets *failure. */
static bool finish_oldest(ingot_queue *queue, double timeout_s, ingot_error **failure)
{
    if (!queue->waiting_since)
        queue->waiting_since = ingot_waking_seconds();
    bool finished = false;
    ingot_error *err = queue->driver->finish(queue->device, timeout_s, &finished);
    if (finished) {
        queue->finished++;
        queue->waiting_since = 0;
        *failure = err;
        return true;
    }
    if (!err && ingot_waking_seconds() - queue->waiting_since > ingot_rt.settings.gpu_timeout_s)
        err =
            ingot_error_new(INGOT_ERROR_ENGINE, "%s did not answer within %g s (INGOT_GPU_TIMEOUT)",
                            queue->device->facts.name, ingot_rt.settings.gpu_timeout_s);
    if (!err)
        return false;
    ingot_queue_lose(queue, err);
    return true;
}

bool ingot_queue_failed_recently(const ingot_queue *queue)
{
    return queue->recent_failures && queue->finished - queue->last_failed < RECENT_BATCHES;
}

/* After errors, Metal may ignore all that a process submits. */
static void count_failure(ingot_queue *queue, const ingot_error *cause)
{
    queue->recent_failures = ingot_queue_failed_recently(queue) ? queue->recent_failures + 1 : 1;
    queue->last_failed = queue->finished;
    queue->failures++;
    if (queue->recent_failures < FAILURES_TO_DISABLE || queue->disabled || queue->lost)
        return;
    queue->disabled = true;
    ingot_warn("%s keeps failing: %s. Work goes on without the GPU, on the CPU.",
               queue->device->facts.name, ingot_error_message(cause));
}

void ingot_queue_recover(ingot_queue *queue, uint64_t batch, ingot_error *cause)
{
    ingot_queue_commit(queue);
    while (!queue->lost && queue->finished < queue->committed) {
        ingot_error *later = NULL;
        finish_oldest(queue, slice_s, &later);
        ingot_error_free(later);
    }
    count_failure(queue, cause);
    ingot_error_free(queue->last_failure);
    queue->last_failure = ingot_error_copy(cause);
    cause = ingot_error_wrap(cause, "the GPU work that this depends on failed");
    ingot_journal_replay(queue, cause);
    /* Later batches may have read what the failed one wrote. */
    for (ingot_residence *r = queue->residences; r; r = r->next)
        if (r->last_write >= batch)
            ingot_queue_fail(r, cause);
    ingot_error_free(cause);
}

void ingot_queue_commit(ingot_queue *queue)
{
    if (!queue->open_dispatches || !ingot_queue_usable(queue))
        return;
    queue->open_dispatches = 0;
    queue->open_work = 0;
    queue->committed++;
    ingot_error *err = queue->driver->commit(queue->device);
    if (err)
        ingot_queue_lose(queue, err); /* nothing can tell which of its kernels will run */
}

static void become_idle(ingot_queue *queue)
{
    if (queue->mirrors && queue->journal.open.first)
        ingot_residence_download_all(queue);
    ingot_journal_empty(queue);
}

/* `finished` moves only when the host asks, so the count does not depend on the device's speed.
 * A wait for room leaves the device with nearly a full queue, and so costs it nothing. */
static void count_wait(ingot_queue *queue, uint64_t batch)
{
    if (queue->lost || batch <= queue->finished || batch <= queue->awaited ||
        batch <= ingot_queue_fence_for_room(queue))
        return;
    queue->awaited = batch;
    ingot_rt.stats.waits++;
}

static bool wait_for(ingot_queue *queue, uint64_t batch, double timeout_s)
{
    count_wait(queue, batch);
    if (batch > queue->committed)
        ingot_queue_commit(queue);
    while (ingot_queue_usable(queue) && queue->finished < batch) {
        ingot_error *failure = NULL;
        if (!finish_oldest(queue, timeout_s, &failure))
            return false;
        if (failure)
            ingot_queue_recover(queue, queue->finished, failure);
    }
    if (queue->finished == ingot_queue_newest(queue))
        become_idle(queue);
    ingot_journal_retire(queue);
    return true;
}

void ingot_queue_wait(ingot_queue *queue, uint64_t batch)
{
    while (!wait_for(queue, batch, slice_s))
        ;
}

void ingot_queue_begin_pause(ingot_queue *queue, uint64_t batch)
{
    ingot_queue_commit(queue);
    if (batch < queue->committed && batch > queue->awaited)
        queue->awaited = batch;
}

bool ingot_queue_poll(ingot_queue *queue, uint64_t batch)
{
    return wait_for(queue, batch, 0);
}

uint64_t ingot_queue_fence_for_room(const ingot_queue *queue)
{
    uint64_t newest = ingot_queue_newest(queue);
    return newest >= INGOT_GPU_MAX_BATCHES ? newest + 1 - INGOT_GPU_MAX_BATCHES : 0;
}

void ingot_queue_make_room(ingot_queue *queue, double work)
{
    if (queue->open_dispatches >= BATCH_DISPATCHES || queue->open_work + work > queue->batch_work)
        ingot_queue_commit(queue);
    if (queue->committed >= INGOT_GPU_MAX_BATCHES)
        ingot_queue_wait(queue, queue->committed + 1 - INGOT_GPU_MAX_BATCHES);
}

ingot_error *ingot_queue_dispatch(ingot_queue *queue, const ingot_gpu_dispatch *dispatch,
                                  double work)
{
    ingot_error *err = queue->driver->dispatch(queue->device, dispatch);
    if (!err) {
        queue->open_dispatches++;
        queue->open_work += work;
    }
    return err;
}

bool ingot_queue_drain(ingot_queue *queue)
{
    ingot_queue_wait(queue, ingot_queue_newest(queue));
    return ingot_queue_usable(queue);
}
