#include "engine/rates.h"

#include <math.h>

#include "base/runtime.h"
#include "engine/builtin.h"

enum {
    LARGE = 1 << 24, /* elements; more than most caches hold */
    SMALL = 256,
    CHAIN_ROUNDS = 4,
    REPEATS = 3,
    LARGEST_MATRIX = 2048,
};

/* Long enough that a launch and a wait are small beside it. */
static const double long_enough_s = 4e-3;

typedef struct {
    ingot_engine *engine;
    ingot_memory *memories[2]; /* the result, then the input */
    ingot_error *error;
} bench;

static bench open_bench(ingot_engine *engine, int64_t count)
{
    bench b = {.engine = engine};
    for (int m = 0; m < 2 && !b.error; m++)
        b.error = ingot_memory_acquire((size_t)count * sizeof(float), &b.memories[m]);
    b.error = b.error ? b.error : ingot_memory_for_host(b.memories[1], INGOT_OVERWRITE);
    for (int64_t i = 0; i < count && !b.error; i++)
        ((float *)b.memories[1]->host)[i] = (float)(i % 61) / 32 - 1;
    return b;
}

static ingot_error *close_bench(bench *b)
{
    ingot_memory_release(b->memories[0]);
    ingot_memory_release(b->memories[1]);
    return b->error;
}

static void run_chain(bench *b, int rounds, int64_t count)
{
    const ingot_layout layouts[] = {{0, {1}}, {0, {1}}};
    ingot_launch launch = {
        .sizes = &count, .memories = b->memories, .overwritten = 1, .layouts = layouts};
    b->error = b->error ? b->error : ingot_builtin_chain(rounds, &launch.kernel);
    b->error = b->error ? b->error : ingot_engine_run(b->engine, &(ingot_job){.launch = &launch});
}

static void negate(bench *b, int64_t count)
{
    run_chain(b, 0, count);
}

static void compute(bench *b, int64_t count)
{
    run_chain(b, CHAIN_ROUNDS, count);
}

static void launch_many(bench *b, int64_t launches)
{
    for (int64_t i = 0; i < launches; i++)
        negate(b, SMALL);
}

static void square(bench *b, int64_t edge)
{
    const ingot_layout layout = {0, {0, edge, 1}};
    ingot_routine matmul = {.kind = INGOT_KIND_MATMUL,
                            .dtype = INGOT_F32,
                            .result_dtype = INGOT_F32,
                            .sizes = (int64_t[]){1, edge, edge, edge},
                            .operand_count = INGOT_MATMUL_OPERANDS,
                            .results = 1 << INGOT_MATMUL_OUT,
                            .memories =
                                (ingot_memory *[]){b->memories[0], b->memories[1], b->memories[1]},
                            .layouts = (ingot_layout[]){layout, layout, layout}};
    b->error = b->error ? b->error : ingot_engine_run(b->engine, &(ingot_job){.routine = &matmul});
}

/* One copy each way, around a kernel with nothing to do. */
static void round_trip(bench *b, int64_t count)
{
    b->error = b->error ? b->error : ingot_memory_for_host(b->memories[1], INGOT_UPDATE);
    negate(b, count);
    b->error = b->error ? b->error : ingot_memory_for_host(b->memories[0], INGOT_READ);
}

/* The best of a few runs, after one that builds the kernel. */
static double time_of(bench *b, void (*run)(bench *, int64_t), int64_t size)
{
    double best = INFINITY;
    for (int repeat = 0; repeat <= REPEATS; repeat++) {
        double start = ingot_seconds();
        run(b, size);
        b->error = b->error ? b->error : ingot_engine_finish(b->engine);
        if (repeat)
            best = fmin(best, ingot_seconds() - start);
    }
    return best;
}

/* Doubles *size until the run is long enough or it reaches `most`. */
static double time_long_run(bench *b, void (*run)(bench *, int64_t), int64_t *size, int64_t most)
{
    double seconds = time_of(b, run, *size);
    while (seconds < long_enough_s && *size < most && !b->error) {
        *size *= 2;
        seconds = time_of(b, run, *size);
    }
    return seconds;
}

static void measure_large(bench *b, ingot_rates *rates)
{
    double overhead = rates->launch + rates->wait;
    double bytes = 2.0 * LARGE * sizeof(float);
    rates->byte = ingot_rates_beyond(time_of(b, negate, LARGE), overhead) / bytes;
    rates->copied_byte = fmax(time_of(b, round_trip, SMALL) - overhead, 0) / bytes;

    ingot_kernel *chain = NULL;
    b->error = b->error ? b->error : ingot_builtin_chain(CHAIN_ROUNDS, &chain);
    if (b->error)
        return;
    int64_t count = LARGE >> 6;
    double seconds = time_long_run(b, compute, &count, LARGE);
    rates->operation =
        ingot_rates_beyond(seconds, overhead) / (double)(count * ingot_ir_cost(&chain->ir));

    int64_t edge = LARGEST_MATRIX >> 4;
    seconds = time_long_run(b, square, &edge, LARGEST_MATRIX);
    rates->multiply_add = ingot_rates_beyond(seconds, overhead) / (double)(edge * edge * edge);
}

ingot_error *ingot_rates_measure(ingot_engine *engine, ingot_rates *out)
{
    const int64_t launches = 128;
    bench small = open_bench(engine, SMALL);
    double alone = time_of(&small, launch_many, 1);
    out->launch =
        ingot_rates_beyond(time_of(&small, launch_many, launches), alone) / (double)launches;
    out->wait = fmax(alone - out->launch, 0);
    out->copy = fmax(time_of(&small, round_trip, SMALL) - alone, 0) / 2;
    ingot_error *err = close_bench(&small);
    if (err)
        return err;
    bench large = open_bench(engine, LARGE);
    measure_large(&large, out);
    return close_bench(&large);
}

ingot_error *ingot_engine_exercise(ingot_engine *engine)
{
    const int64_t edge = 16;
    bench b = open_bench(engine, edge * edge);
    compute(&b, edge * edge);
    square(&b, edge);
    const ingot_layout layouts[] = {{0, {1, 0}}, {0, {1, edge}}};
    ingot_launch sums = {.sizes = (int64_t[]){edge, edge},
                         .memories = b.memories,
                         .overwritten = 1,
                         .layouts = layouts};
    b.error = b.error ? b.error : ingot_builtin_column_sums(INGOT_F32, &sums.kernel);
    b.error = b.error ? b.error : ingot_engine_run(engine, &(ingot_job){.launch = &sums});
    b.error = b.error ? b.error : ingot_engine_finish(engine);
    return close_bench(&b);
}
