#include "backends/gpu/tuner.h"

#include <math.h>

#include "backends/gpu/race.h"
#include "base/alloc.h"
#include "base/cache.h"
#include "base/error.h"
#include "base/runtime.h"
#include "engine/builtin.h"

enum { MOST_CLASSES = 512 };

ingot_tuning_budget ingot_budget_for_tuning = {
    .share = 0.05, .work = 0x1p32, .least_job = 0x1p20, .jobs = 16, .clock = ingot_seconds};

static const double longest_job = 0x1p36; /* a race cannot be interrupted */
static const double clear_win = 0.95;

typedef enum { SYSTEM_LOSES, SYSTEM_WINS_ALONE, SYSTEM_WINS_WITH_EPILOGUE } system_rank;

/* What is cached. */
typedef struct {
    uint32_t best;    /* but for the system's, which races last */
    uint32_t system;  /* a system_rank */
    uint32_t untried; /* by bit */
} standing;

struct ingot_job_class {
    ingot_hash key;
    standing standing;
    double work;   /* since the last race */
    bool may_race; /* some job of it could, since ingot_tuner_is_busy was asked */
    ingot_job_class *next;
};

static double now_s(void)
{
    return ingot_budget_for_tuning.clock();
}

static ingot_hash key_of(const ingot_gpu *gpu, const ingot_variant *variant,
                         const ingot_family *family)
{
    uint8_t facts[5 + INGOT_FAMILY_SIZES] = {[INGOT_FAMILY_SIZES] = variant->kind,
                                             variant->dtype,
                                             variant->schedule,
                                             gpu->has_simd_matrix | gpu->has_simd_folds << 1,
                                             (uint8_t)family->usual};
    for (int s = 0; s < INGOT_FAMILY_SIZES; s++)
        facts[s] = (uint8_t)ingot_bits_for(family->sizes[s]);
    ingot_hash key = {0};
    ingot_hash_bytes(&key, facts, sizeof facts);
    ingot_hash_word(&key, (uint64_t)family->traits << 32 | family->candidates);
    return key;
}

static ingot_hash cache_key(const ingot_gpu *gpu, ingot_hash key)
{
    ingot_hash_string(&key, gpu->queue.device->facts.identity);
    ingot_hash_bytes(&key, ingot_tiles, sizeof ingot_tiles);
    return key;
}

static ingot_job_class *find_class(ingot_gpu *gpu, const ingot_variant *variant,
                                   const ingot_family *family)
{
    ingot_tuner *tuner = &gpu->tuner;
    ingot_hash key = key_of(gpu, variant, family);
    ingot_job_class *own = tuner->classes;
    while (own && !ingot_hash_equal(own->key, key))
        own = own->next;
    if (own || tuner->class_count == MOST_CLASSES)
        return own;
    own = ingot_alloc(sizeof *own);
    if (!own)
        return NULL;
    *own = (ingot_job_class){.key = key, .next = tuner->classes};
    if (!ingot_cache_get("tiles", cache_key(gpu, key), &own->standing, sizeof own->standing))
        own->standing = (standing){.best = family->usual,
                                   .untried = family->candidates & ~(1U << family->usual)};
    if (!tuner->class_count++)
        tuner->started_at = now_s();
    return tuner->classes = own;
}

/* A routine runs alone, so that one kernel serves the races of all classes and epilogues. */
static ingot_answer enter(ingot_gpu *gpu, const ingot_job *job, uint32_t candidate,
                          ingot_entrant *out)
{
    out->job = job->routine ? (ingot_job){.routine = job->routine} : *job;
    out->variant = ingot_gpu_choose_variant(gpu, &out->job, out->memories);
    ingot_gpu_kinds[out->variant.kind]->adopt((int)candidate, gpu->has_simd_matrix, &out->variant);
    ingot_answer answer = ingot_shader_get(gpu, &out->job, &out->variant, &out->shader);
    for (int b = 0; answer == INGOT_TAKEN && b < out->shader->binding_count; b++)
        if (out->memories[b]->exposed)
            return INGOT_LATER;
    return answer;
}

/* Whether a pass over the routine's f32 result, as a lone epilogue makes, takes less than
 * `seconds`. */
static ingot_answer is_pass_shorter(ingot_gpu *gpu, const ingot_entrant *routine, double seconds,
                                    bool *out)
{
    ingot_memory *memories[] = {NULL, routine->memories[0]};
    size_t bytes = memories[1]->bytes;
    const ingot_layout layouts[] = {{0, {1}}, {0, {1}}};
    ingot_launch launch = {.sizes = (int64_t[]){(int64_t)(bytes / sizeof(float))},
                           .memories = memories,
                           .overwritten = 1,
                           .layouts = layouts};
    int64_t peak = ingot_rt.stats.peak_bytes_allocated;
    ingot_error *err = ingot_builtin_chain(0, &launch.kernel);
    err = err ? err : ingot_memory_acquire(bytes, &memories[0]);
    ingot_entrant pass;
    ingot_answer answer =
        err ? INGOT_UNABLE : enter(gpu, &(ingot_job){.launch = &launch}, 0, &pass);
    *out = answer == INGOT_TAKEN && ingot_race(gpu, routine, &pass).challenger < seconds;
    ingot_error_free(err);
    ingot_memory_release(memories[0]);
    ingot_rt.stats.peak_bytes_allocated = peak; /* which is about the user's tensors */
    return answer;
}

static void hold_race(ingot_gpu *gpu, const ingot_job *job, ingot_job_class *own)
{
    standing now = own->standing;
    uint32_t next = (uint32_t)__builtin_ctz(now.untried);
    ingot_entrant holder;
    ingot_entrant challenger;
    ingot_answer of_holder = enter(gpu, job, now.best, &holder);
    ingot_answer of_challenger = enter(gpu, job, next, &challenger);
    if (of_holder == INGOT_LATER || of_challenger == INGOT_LATER)
        return;
    if (of_holder == INGOT_TAKEN && of_challenger == INGOT_TAKEN) {
        ingot_race_times times = ingot_race(gpu, &holder, &challenger);
        double lead = clear_win * times.holder - times.challenger;
        bool covers_epilogue = false;
        if (lead > 0 && next != INGOT_SYSTEM_CANDIDATE)
            now.best = next;
        else if (lead > 0 &&
                 is_pass_shorter(gpu, &challenger, lead, &covers_epilogue) == INGOT_LATER)
            return;
        else if (lead > 0)
            now.system = covers_epilogue ? SYSTEM_WINS_WITH_EPILOGUE : SYSTEM_WINS_ALONE;
    }
    own->work = 0;
    if (ingot_interrupted() || !ingot_queue_usable(&gpu->queue))
        return;
    now.untried &= ~(1U << next);
    own->standing = now;
    ingot_cache_put("tiles", cache_key(gpu, own->key), &now, sizeof now);
}

/* A loop that updates a memory gets its schedule from the other jobs of its class. */
static bool can_repeat(const ingot_job *job)
{
    const ingot_ir *ir = ingot_ir_of(job);
    return job->routine || !(ingot_journal_reads(ir) & ir->stored_bindings);
}

static bool is_race_due(const ingot_tuner *tuner, const ingot_job_class *own, double of_job)
{
    const ingot_tuning_budget *budget = &ingot_budget_for_tuning;
    return own->work >= fmax(budget->work, budget->jobs * of_job) &&
           tuner->seconds <= budget->share * (now_s() - tuner->started_at);
}

static ingot_tuning apply(ingot_gpu *gpu, const ingot_job *job, standing now, uint32_t usual,
                          ingot_variant *variant)
{
    ingot_entrant alone;
    if (now.system > (job->launch ? SYSTEM_WINS_ALONE : SYSTEM_LOSES) &&
        enter(gpu, job, INGOT_SYSTEM_CANDIDATE, &alone) == INGOT_TAKEN) {
        *variant = alone.variant;
        return job->launch ? INGOT_TUNED_APART : INGOT_TUNED_OTHERWISE;
    }
    if (now.best == usual)
        return INGOT_TUNED_AS_USUAL;
    ingot_gpu_kinds[variant->kind]->adopt((int)now.best, gpu->has_simd_matrix, variant);
    return INGOT_TUNED_OTHERWISE;
}

ingot_tuning ingot_tune(ingot_gpu *gpu, const ingot_job *job, bool runs, ingot_variant *variant)
{
    const ingot_gpu_kind *kind = ingot_gpu_kinds[variant->kind];
    ingot_family family;
    if (!gpu->options.tunes || !kind->find_family ||
        !kind->find_family(&gpu->queue.device->facts, job, variant, &family) ||
        family.work < ingot_budget_for_tuning.least_job || ingot_is_deterministic())
        return INGOT_TUNED_AS_USUAL;
    ingot_job_class *own = find_class(gpu, variant, &family);
    if (!own)
        return INGOT_TUNED_AS_USUAL;
    own->work += runs ? family.work : 0;
    bool may_race = runs && own->standing.untried && family.work <= longest_job && can_repeat(job);
    own->may_race |= may_race;
    if (may_race && is_race_due(&gpu->tuner, own, family.work)) {
        double start = now_s();
        hold_race(gpu, job, own);
        gpu->tuner.seconds += now_s() - start;
    }
    return apply(gpu, job, own->standing, family.usual, variant);
}

bool ingot_tuner_is_busy(ingot_engine *gpu)
{
    bool is_busy = false;
    for (ingot_job_class *own = ((ingot_gpu *)gpu)->tuner.classes; own; own = own->next) {
        is_busy |= own->may_race && own->standing.untried;
        own->may_race = false;
    }
    return is_busy;
}

void ingot_tuner_close(ingot_tuner *tuner)
{
    for (ingot_job_class *own; (own = tuner->classes); ingot_free(own))
        tuner->classes = own->next;
}
