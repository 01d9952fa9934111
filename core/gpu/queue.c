#include "gpu/queue.h"

#include "base/error.h"
#include "base/runtime.h"

enum { BATCH_DISPATCHES = 32 };

/* Some milliseconds of a small GPU. macOS ends a command buffer that holds up the display. */
static const double batch_operations = 1e10;

/* Work that is interrupted in the middle of a plan loses its results, so Ctrl-C ends a wait only
 * when a batch has taken this long. Otherwise the host sees it as soon as the call returns. */
static const double grace_s = 1;
static const double slice_s = 0.05;

static void fail(ingot_residence *residence, const ingot_error *cause)
{
    if (!residence->memory->failure)
        residence->memory->failure = ingot_error_copy(cause);
}

static void remember(ingot_queue *queue, const ingot_error *cause)
{
    if (!queue->unreported)
        queue->unreported = ingot_error_copy(cause);
}

static void abandon(ingot_queue *queue, ingot_error *cause)
{
    queue->lost = cause;
    for (ingot_residence *r = queue->residences; r; r = r->next)
        if (r->last_write > queue->finished || (r->host_is_stale && !r->shared))
            fail(r, cause);
}

void ingot_queue_lose(ingot_queue *queue, ingot_error *cause)
{
    ingot_warn("%s. Work goes on without the GPU, on the CPU.", ingot_error_message(cause));
    abandon(queue, ingot_error_wrap(cause, "a result on the GPU was lost"));
    remember(queue, queue->lost);
}

bool ingot_queue_usable(ingot_queue *queue)
{
    if (ingot_rt.forked && !queue->lost)
        abandon(queue, ingot_error_new(INGOT_ERROR_ENGINE,
                                       "this tensor is on the GPU, which a forked process cannot "
                                       "use: read it before the fork, or start the process with "
                                       "the 'spawn' method"));
    return !queue->lost;
}

/* Later batches may have read what the failed one wrote, so their results fail too. */
static void spread(ingot_queue *queue, ingot_error *cause)
{
    cause = ingot_error_wrap(cause, "the GPU work that this depends on failed");
    for (ingot_residence *r = queue->residences; r; r = r->next)
        if (r->last_write >= queue->finished)
            fail(r, cause);
    remember(queue, cause);
    ingot_error_free(cause);
}

static bool finish_within(ingot_queue *queue, double timeout_s)
{
    bool finished = false;
    ingot_error *err = queue->driver->finish(queue->device, timeout_s, &finished);
    queue->finished += finished;
    if (err && finished)
        spread(queue, err);
    else if (err)
        ingot_queue_lose(queue, err);
    return finished || err;
}

static ingot_error *finish_oldest(ingot_queue *queue)
{
    double start = ingot_waking_seconds();
    while (!finish_within(queue, slice_s)) {
        double waited = ingot_waking_seconds() - start;
        if (waited > ingot_rt.settings.gpu_timeout_s) {
            ingot_queue_lose(queue, ingot_error_new(INGOT_ERROR_ENGINE,
                                                    "%s did not answer within %g s "
                                                    "(INGOT_GPU_TIMEOUT)",
                                                    queue->device->facts.name,
                                                    ingot_rt.settings.gpu_timeout_s));
            break;
        }
        if (waited > grace_s && ingot_interrupted())
            return ingot_error_new(INGOT_ERROR_ENGINE, "interrupted while waiting for the GPU");
    }
    return NULL;
}

void ingot_queue_commit(ingot_queue *queue)
{
    if (!queue->open_dispatches || !ingot_queue_usable(queue))
        return;
    queue->open_dispatches = 0;
    queue->open_operations = 0;
    queue->committed++;
    ingot_error *err = queue->driver->commit(queue->device);
    if (err)
        ingot_queue_lose(queue, err); /* nothing can tell which of its kernels will run */
}

ingot_error *ingot_queue_await(ingot_queue *queue, uint64_t batch)
{
    if (batch > queue->committed)
        ingot_queue_commit(queue);
    ingot_error *err = NULL;
    while (!err && ingot_queue_usable(queue) && queue->finished < batch)
        err = finish_oldest(queue);
    return err;
}

ingot_error *ingot_queue_make_room(ingot_queue *queue)
{
    if (queue->open_dispatches >= BATCH_DISPATCHES || queue->open_operations >= batch_operations)
        ingot_queue_commit(queue);
    ingot_error *err = NULL;
    if (queue->committed >= INGOT_GPU_MAX_BATCHES)
        err = ingot_queue_await(queue, queue->committed + 1 - INGOT_GPU_MAX_BATCHES);
    return err || ingot_queue_usable(queue) ? err : ingot_error_copy(queue->lost);
}

ingot_error *ingot_queue_dispatch(ingot_queue *queue, const ingot_gpu_dispatch *dispatch,
                                  double operations, uint64_t *batch)
{
    ingot_error *err = queue->driver->dispatch(queue->device, dispatch);
    if (err)
        return err;
    queue->open_dispatches++;
    queue->open_operations += operations;
    *batch = queue->committed + 1;
    return NULL;
}

bool ingot_queue_settle(ingot_queue *queue)
{
    ingot_queue_commit(queue);
    ingot_error_free(ingot_queue_await(queue, queue->committed));
    return ingot_queue_usable(queue) && queue->finished == queue->committed;
}

ingot_error *ingot_queue_drain(ingot_queue *queue)
{
    ingot_queue_commit(queue);
    ingot_error *err = ingot_queue_await(queue, queue->committed);
    if (!err) {
        err = queue->unreported;
        queue->unreported = NULL;
    }
    return err;
}
