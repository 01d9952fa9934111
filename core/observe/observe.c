/* observe.c: hands each event to the tallies and the trace, with the program's line if it has one.
 */
#include "observe/observe.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"
#include "base/status.h"
#include "observe/trace.h"

static ingot_locator locate;
static int64_t known_peak;

/* The flushes that this thread's present call has forced. The host may need locks of its own to
 * find the line, so that waits until ingot's is free. */
static _Thread_local struct {
    int64_t count;
    double start, end, seconds;
} unplaced;

static bool is_observed(void)
{
    return ingot_debugging(INGOT_OBSERVED);
}

static ingot_tally *add(ingot_tally *tally, int64_t count, double seconds)
{
    tally->count += count;
    tally->seconds += seconds;
    return tally;
}

static bool is_longest(ingot_tally *tally, double seconds)
{
    if (seconds < tally->longest_seconds)
        return false;
    tally->longest_seconds = seconds;
    return true;
}

static ingot_tally *all_flushes(void)
{
    return ingot_tally_of(INGOT_EVENT_FLUSH, "", 0, NULL);
}

/* The runtime's own peak may be an old one, and the program may reset it. */
static void note_memory(int64_t bytes)
{
    int64_t peak = ingot_rt.stats.peak_bytes_allocated;
    ingot_tally *flushes = all_flushes();
    flushes->bytes = ingot_greatest(flushes->bytes, peak == known_peak ? bytes : peak);
    known_peak = peak;
}

static void find_line(ingot_line *line)
{
    *line->file = *line->own_file = '\0';
    line->number = line->own_number = 0;
    if (locate)
        locate(line);
}

static void place_flushes(void)
{
    int64_t count = unplaced.count;
    double start = unplaced.start;
    double end = unplaced.end;
    double seconds = unplaced.seconds;
    memset(&unplaced, 0, sizeof unplaced);
    ingot_line line;
    find_line(&line);
    ingot_lock();
    /* In a forked child, this callback may have replaced the one that does so. */
    ingot_status_publish();
    if (is_observed()) {
        add(ingot_tally_of(INGOT_EVENT_FORCED_FLUSH, "", 0, &line), count, seconds);
        if (*line.file)
            ingot_trace_line(line.file, line.number, start, end);
    }
    ingot_unlock();
}

void ingot_observe_flush(int nodes, bool forced, double start)
{
    if (!is_observed())
        return;
    double end = ingot_seconds();
    add(all_flushes(), 1, end - start);
    ingot_trace_flush(nodes, forced, start, end);
    if (!forced)
        return;
    if (!unplaced.count++)
        unplaced.start = start;
    unplaced.end = end;
    unplaced.seconds += end - start;
    ingot_rt.after_unlock = place_flushes;
}

void ingot_observe_kernel(const ingot_kernel_run *run, double start, double end)
{
    if (ingot_debugging(INGOT_DEBUG_TIME))
        fprintf(stderr, "ingot time: %9.1f us %10lld bytes  %-6s %s\n", (end - start) * 1e6,
                (long long)run->bytes, ingot_engine_name(run->engine), run->name);
    if (!is_observed())
        return;
    note_memory(run->bytes_allocated);
    ingot_tally *tally = ingot_tally_of(INGOT_EVENT_KERNEL, run->name, run->engine, NULL);
    add(tally, 1, end - start)->bytes += run->bytes;
    if (is_longest(tally, end - start)) {
        tally->rank = run->rank;
        memcpy(tally->sizes, run->sizes, (size_t)run->rank * sizeof *run->sizes);
    }
    ingot_trace_kernel(run, start, end);
}

void ingot_observe_line(ingot_event event)
{
    ingot_line line;
    find_line(&line);
    ingot_lock();
    if (is_observed())
        add(ingot_tally_of(event, "", 0, &line), 1, 0);
    ingot_unlock();
}

double ingot_fallback_begin(void)
{
    atomic_fetch_add_explicit(&ingot_status->fallbacks, 1, memory_order_relaxed);
    return is_observed() ? ingot_seconds() : 0;
}

void ingot_fallback_end(const char *call, double start)
{
    /* The page may have changed meanwhile, and a new one has not counted this thread. */
    if (atomic_load_explicit(&ingot_status->fallbacks, memory_order_relaxed) > 0)
        atomic_fetch_sub_explicit(&ingot_status->fallbacks, 1, memory_order_relaxed);
    if (!start)
        return;
    double end = ingot_seconds();
    char name[INGOT_ARGUMENTS_MAX];
    size_t length = strcspn(call, " ");
    snprintf(name, sizeof name, "%.*s", (int)length, call);
    const char *arguments = call + length + (call[length] == ' ');
    ingot_line line;
    find_line(&line);
    ingot_lock();
    if (is_observed()) {
        note_memory(ingot_rt.stats.bytes_allocated);
        ingot_tally *tally = ingot_tally_of(INGOT_EVENT_FALLBACK, name, 0, &line);
        if (is_longest(add(tally, 1, end - start), end - start))
            snprintf(tally->arguments, sizeof tally->arguments, "%s", arguments);
        ingot_trace_span("fallback", name, start, end);
    }
    ingot_unlock();
}

ingot_tally *ingot_observe_take(void)
{
    ingot_lock();
    note_memory(ingot_rt.stats.bytes_allocated);
    ingot_tally *tallies = ingot_tallies_detach();
    ingot_unlock();
    return tallies;
}

static void start_afresh(void)
{
    ingot_tallies_free(ingot_tallies_detach());
    ingot_trace_forget();
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_afresh);
}

void ingot_observe_start(ingot_locator locator, const char *trace_path, const char *title)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    ingot_lock();
    ingot_trace_close();
    ingot_tallies_free(ingot_tallies_detach());
    known_peak = ingot_rt.stats.peak_bytes_allocated;
    if (trace_path)
        ingot_trace_open(trace_path, title);
    locate = locator;
    ingot_rt.settings.debug |= INGOT_OBSERVED;
    ingot_unlock();
}

void ingot_observe_stop(void)
{
    ingot_lock();
    ingot_rt.settings.debug &= ~(unsigned)INGOT_OBSERVED;
    ingot_trace_close();
    ingot_unlock();
}
