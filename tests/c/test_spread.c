/* test_spread.c: sharing items between workers, on real threads. */
#include <pthread.h>
#include <stdatomic.h>

#include "base/runtime.h"
#include "base/threads.h"
#include "chance.h"
#include "check.h"

enum { MOST_WORKERS = 80, MOST_ITEMS = 3000, ROUNDS = 60 };

typedef struct {
    void (*body)(void *, int64_t, int64_t);
    void *context;
    int64_t index;
} start;

static void *begin(void *given)
{
    const start *s = given;
    s->body(s->context, s->index, s->index + 1);
    return NULL;
}

static void on_threads(int64_t count, void (*body)(void *, int64_t, int64_t), void *context)
{
    pthread_t threads[MOST_WORKERS];
    start starts[MOST_WORKERS];
    for (int64_t t = 0; t < count; t++) {
        starts[t] = (start){body, context, t};
        CHECK(pthread_create(&threads[t], NULL, begin, &starts[t]) == 0);
    }
    for (int64_t t = 0; t < count; t++)
        pthread_join(threads[t], NULL);
}

/* As PyTorch does inside one of its own parallel regions. */
static void on_this_thread(int64_t count, void (*body)(void *, int64_t, int64_t), void *context)
{
    body(context, 0, count);
}

typedef struct {
    int64_t workers;
    int visits[MOST_ITEMS];
    atomic_bool is_busy[MOST_WORKERS];
} tally;

static void visit(void *context, int64_t item, int64_t worker)
{
    tally *t = context;
    CHECK(worker < t->workers && !atomic_exchange(&t->is_busy[worker], true));
    t->visits[item]++;
    atomic_store(&t->is_busy[worker], false);
}

int main(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        ingot_rt.host.parallel_for = round % 3 ? on_threads : on_this_thread;
        tally t = {.workers = 1 + below(round % 2 ? MOST_WORKERS : 4)};
        const int64_t count = below(below(2) ? MOST_ITEMS : 10);
        ingot_spread(count, t.workers, visit, &t);
        for (int64_t item = 0; item < MOST_ITEMS; item++)
            CHECK(t.visits[item] == (item < count));
    }
    return 0;
}
