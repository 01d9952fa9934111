#include "base/threads.h"

#include <stdatomic.h>

#include "base/numeric.h"
#include "base/runtime.h"

enum {
    MOST_STRETCHES = 64, /* more workers than these have some in common */
    TURNS = 8,           /* how often a worker comes back to its stretch for more */
    LINE = 128,
};

int64_t ingot_thread_count(void)
{
    return ingot_rt.host.thread_count ? ingot_greatest(ingot_rt.host.thread_count(), 1) : 1;
}

void ingot_parallel_for(int64_t count, void (*body)(void *, int64_t, int64_t), void *context)
{
    if (count > 1 && ingot_rt.host.parallel_for)
        ingot_rt.host.parallel_for(count, body, context);
    else
        body(context, 0, count);
}

typedef struct {
    _Alignas(LINE) _Atomic int64_t next;
    int64_t end;
} stretch;

typedef struct {
    void (*run)(void *, int64_t, int64_t);
    void *context;
    int64_t stretch_count, items_in_a_turn;
    stretch stretches[MOST_STRETCHES];
} sharing;

static void work(void *context, int64_t worker, int64_t end)
{
    (void)end;
    sharing *s = context;
    for (int64_t visited = 0; visited < s->stretch_count; visited++) {
        stretch *at = &s->stretches[(worker + visited) % s->stretch_count];
        while (atomic_load_explicit(&at->next, memory_order_relaxed) < at->end) {
            int64_t item = atomic_fetch_add(&at->next, s->items_in_a_turn);
            for (int64_t stop = ingot_least(item + s->items_in_a_turn, at->end); item < stop;
                 item++)
                s->run(s->context, item, worker);
        }
    }
}

void ingot_spread(int64_t count, int64_t workers, void (*run)(void *, int64_t, int64_t),
                  void *context)
{
    if (workers <= 1) {
        for (int64_t item = 0; item < count; item++)
            run(context, item, 0);
        return;
    }
    sharing s;
    s.run = run;
    s.context = context;
    s.stretch_count = ingot_least(workers, MOST_STRETCHES);
    s.items_in_a_turn = ingot_greatest(1, count / (workers * TURNS));
    for (int64_t i = 0; i < s.stretch_count; i++) {
        atomic_init(&s.stretches[i].next, count * i / s.stretch_count);
        s.stretches[i].end = count * (i + 1) / s.stretch_count;
    }
    ingot_parallel_for(workers, work, &s);
}
