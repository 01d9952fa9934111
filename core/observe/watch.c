/* The watcher takes samples, so that the watched never look at a clock. */
#include "observe/watch.h"

#include <poll.h>
#include <unistd.h>

#include "base/runtime.h"
#include "base/status.h"

enum { SAMPLE_MS = 2 };

typedef struct {
    int64_t pid;
    int file, busy_samples;
    ingot_status_page first, last;
} subject;

typedef struct {
    subject subjects[INGOT_MOST_READINGS];
    int count;
} roll;

static bool read_page(int file, ingot_status_page *page)
{
    return pread(file, page, sizeof *page, 0) == sizeof *page &&
           page->version == INGOT_STATUS_VERSION;
}

static void enrol(int64_t pid, int file, void *context)
{
    roll *all = context;
    subject next = {.pid = pid, .file = file};
    if (all->count < INGOT_MOST_READINGS && read_page(file, &next.first))
        all->subjects[all->count++] = next;
    else
        close(file);
}

static ingot_reading reading_of(const subject *s, int samples, double seconds)
{
    ingot_reading reading = {
        .pid = s->pid,
        .bytes_allocated = s->last.bytes_allocated,
        .memory_limit = s->last.memory_limit,
        .ops = (double)(s->last.ops_recorded - s->first.ops_recorded) / seconds,
        .flushes = (double)(s->last.flushes - s->first.flushes) / seconds,
        .busy = (double)s->busy_samples / samples,
    };
    for (int e = 0; e < INGOT_ENGINE_COUNT; e++) {
        reading.kernels_launched[e] = s->last.kernels_launched[e];
        reading.kernels[e] =
            (double)(s->last.kernels_launched[e] - s->first.kernels_launched[e]) / seconds;
    }
    return reading;
}

int ingot_watch(double seconds, int wake, ingot_reading out[INGOT_MOST_READINGS])
{
    roll all = {.count = 0};
    ingot_status_visit_others(enrol, &all);
    double start = ingot_seconds();
    int samples = 0;
    for (bool woken = false; !woken && (!samples || ingot_seconds() - start < seconds); samples++) {
        woken = poll(&(struct pollfd){.fd = wake, .events = POLLIN}, 1, SAMPLE_MS) != 0;
        for (subject *s = all.subjects; s < all.subjects + all.count; s++)
            s->busy_samples +=
                read_page(s->file, &s->last) && (s->last.locked || s->last.fallbacks > 0);
    }
    double elapsed = ingot_seconds() - start;
    for (int i = 0; i < all.count; i++) {
        out[i] = reading_of(&all.subjects[i], samples, elapsed);
        close(all.subjects[i].file);
    }
    return all.count;
}
