#include "backends/gpu/tuner.h"

#include <math.h>

#include "backends/gpu/shader.h"
#include "base/alloc.h"
#include "base/cache.h"
#include "base/error.h"
#include "base/runtime.h"

enum { MOST_CLASSES = 512, MOST_REPEATS = 64, ROUNDS = 2 };

ingot_tuning_budget ingot_budget_for_tuning = {
    .share = 0.05, .multiply_adds = 0x1p32, .jobs = 16, .clock = ingot_seconds};

static const double longest_job = 0x1p36; /* in multiply-adds: a race cannot be interrupted */
static const double long_enough_s = 2e-3; /* that a wait is small beside it */
static const double clear_win = 0.95;

/* What is cached. */
typedef struct {
    uint32_t best;    /* INGOT_TILE_COUNT until a race has been run */
    uint32_t untried; /* by bit */
} standing;

struct ingot_product_class {
    ingot_hash key;
    standing standing;
    double multiply_adds; /* since the last race */
    ingot_product_class *next;
};

static double now_s(void)
{
    return ingot_budget_for_tuning.clock();
}

static ingot_hash key_of(const ingot_gpu *gpu, const ingot_variant *variant,
                         const ingot_product_shape *shape)
{
    const uint8_t facts[] = {variant->kind,
                             variant->dtype,
                             variant->schedule,
                             gpu->has_simd_matrix,
                             shape->a_runs_along_terms,
                             shape->b_runs_along_terms,
                             (uint8_t)ingot_bits_for(shape->count),
                             (uint8_t)ingot_bits_for(shape->rows),
                             (uint8_t)ingot_bits_for(shape->columns),
                             (uint8_t)ingot_bits_for(shape->terms)};
    ingot_hash key = {0};
    ingot_hash_bytes(&key, facts, sizeof facts);
    return key;
}

static ingot_hash cache_key(const ingot_gpu *gpu, ingot_hash key)
{
    ingot_hash_string(&key, gpu->queue.device->facts.identity);
    ingot_hash_bytes(&key, ingot_tiles, sizeof ingot_tiles);
    return key;
}

static ingot_product_class *find_class(ingot_gpu *gpu, const ingot_variant *variant,
                                       const ingot_product_shape *shape)
{
    ingot_tuner *tuner = &gpu->tuner;
    ingot_hash key = key_of(gpu, variant, shape);
    ingot_product_class *own = tuner->classes;
    while (own && !ingot_hash_equal(own->key, key))
        own = own->next;
    if (own || tuner->class_count == MOST_CLASSES)
        return own;
    own = ingot_alloc(sizeof *own);
    if (!own)
        return NULL;
    *own = (ingot_product_class){.key = key, .next = tuner->classes};
    if (!ingot_cache_get("tiles", cache_key(gpu, key), &own->standing, sizeof own->standing)) {
        own->standing = (standing){.best = INGOT_TILE_COUNT};
        for (int tile = 0; tile < INGOT_TILE_COUNT; tile++)
            if (tile != variant->tile && ingot_tile_suits(tile, variant->dtype, shape))
                own->standing.untried |= 1U << tile;
    }
    if (!tuner->class_count++)
        tuner->started_at = now_s();
    return tuner->classes = own;
}

/* The routine alone, so that one kernel serves the races of all classes and epilogues. */
typedef struct {
    ingot_gpu *gpu;
    ingot_job job;
    ingot_memory *memories[INGOT_GPU_MAX_BINDINGS];
    ingot_variant usual;
} race;

static ingot_answer enter(race *r, ingot_tile tile, ingot_shader **out)
{
    ingot_variant variant = r->usual;
    variant.is_optional = true;
    ingot_variant_set_tile(&variant, tile, r->gpu->has_simd_matrix);
    return ingot_shader_get(r->gpu, &r->job, &variant, out);
}

/* INFINITY if anything goes wrong. */
static double time_runs(race *r, const ingot_shader *shader, int repeats)
{
    ingot_queue *queue = &r->gpu->queue;
    uint64_t failures = queue->failures;
    bool works = ingot_queue_drain(queue);
    double start = now_s();
    for (int i = 0; i < repeats && works && queue->failures == failures; i++) {
        ingot_error *err = ingot_shader_run(r->gpu, shader, &r->job, r->memories);
        works = !err;
        ingot_error_free(err);
    }
    works = ingot_queue_drain(queue) && works && queue->failures == failures;
    return works ? (now_s() - start) / repeats : INFINITY;
}

static bool is_faster(race *r, const ingot_shader *challenger, const ingot_shader *holder)
{
    double first = time_runs(r, holder, 1); /* which also brings the memories to the device */
    int repeats = (int)fmin(ceil(long_enough_s / first), MOST_REPEATS);
    double of_challenger = INFINITY;
    double of_holder = first;
    for (int round = 0; round < ROUNDS && repeats; round++) {
        double seconds = time_runs(r, challenger, repeats);
        if (seconds == INFINITY || ingot_interrupted())
            return false;
        of_challenger = fmin(of_challenger, seconds);
        of_holder = fmin(of_holder, time_runs(r, holder, repeats));
    }
    return of_challenger < clear_win * of_holder;
}

static void hold_race(ingot_gpu *gpu, const ingot_routine *routine, ingot_product_class *own)
{
    standing *now = &own->standing;
    for (int o = 0; o < routine->operand_count; o++)
        if (routine->memories[o]->exposed)
            return;
    race r = {.gpu = gpu, .job.routine = routine};
    r.usual = ingot_gpu_choose_variant(gpu, &r.job, r.memories);
    ingot_tile best = now->best < INGOT_TILE_COUNT ? now->best : r.usual.tile;
    ingot_tile next = __builtin_ctz(now->untried);
    ingot_shader *holder = NULL;
    ingot_shader *challenger = NULL;
    ingot_answer of_holder = enter(&r, best, &holder);
    ingot_answer of_challenger = enter(&r, next, &challenger);
    if (of_holder == INGOT_LATER || of_challenger == INGOT_LATER)
        return;
    bool wins = of_holder == INGOT_TAKEN && of_challenger == INGOT_TAKEN &&
                is_faster(&r, challenger, holder);
    own->multiply_adds = 0;
    if (ingot_interrupted() || !ingot_queue_usable(&gpu->queue))
        return;
    *now = (standing){wins ? next : best, now->untried & ~(1U << next)};
    ingot_cache_put("tiles", cache_key(gpu, own->key), now, sizeof *now);
}

static bool is_race_due(const ingot_tuner *tuner, const ingot_product_class *own, double of_job)
{
    const ingot_tuning_budget *budget = &ingot_budget_for_tuning;
    return own->standing.untried && of_job <= longest_job &&
           own->multiply_adds >= fmax(budget->multiply_adds, budget->jobs * of_job) &&
           tuner->seconds <= budget->share * (now_s() - tuner->started_at);
}

bool ingot_tune(ingot_gpu *gpu, const ingot_job *job, bool runs, ingot_variant *variant)
{
    const ingot_gpu_kind *kind = ingot_gpu_kinds[variant->kind];
    ingot_product_shape shape;
    if (!gpu->options.tunes || !kind->product_shape || !kind->product_shape(job->routine, &shape) ||
        ingot_is_deterministic())
        return false;
    ingot_product_class *own = find_class(gpu, variant, &shape);
    if (!own)
        return false;
    double of_job =
        (double)shape.count * (double)shape.rows * (double)shape.columns * (double)shape.terms;
    own->multiply_adds += runs ? of_job : 0;
    if (runs && is_race_due(&gpu->tuner, own, of_job)) {
        double start = now_s();
        hold_race(gpu, job->routine, own);
        gpu->tuner.seconds += now_s() - start;
    }
    if (own->standing.best >= INGOT_TILE_COUNT || own->standing.best == variant->tile)
        return false;
    variant->is_optional = true;
    ingot_variant_set_tile(variant, own->standing.best, gpu->has_simd_matrix);
    return true;
}

bool ingot_tuner_is_busy(const ingot_engine *gpu)
{
    const ingot_product_class *own = ((const ingot_gpu *)gpu)->tuner.classes;
    while (own && !own->standing.untried)
        own = own->next;
    return own != NULL;
}

void ingot_tuner_close(ingot_tuner *tuner)
{
    for (ingot_product_class *own; (own = tuner->classes); ingot_free(own))
        tuner->classes = own->next;
}
