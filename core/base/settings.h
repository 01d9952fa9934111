/* settings.h: the INGOT_* environment variables. */
#ifndef INGOT_SETTINGS_H
#define INGOT_SETTINGS_H

#include "ingot.h"

enum { INGOT_ENGINE_AUTO = INGOT_ENGINE_COUNT, INGOT_PATH_MAX = 1024, INGOT_CACHE_ROOTS = 3 };

typedef enum { INGOT_TIER_AUTO, INGOT_TIER_INTERPRETER, INGOT_TIER_COMPILED } ingot_tier;

typedef enum {
    INGOT_DEBUG_TAPE = 1,
    INGOT_DEBUG_PLAN = 2,
    INGOT_DEBUG_SOURCE = 4,
    INGOT_DEBUG_TIME = 8,
    INGOT_OBSERVED = 1 << 16, /* not a setting: see ingot_observe_start */
    INGOT_PROFILED = 1 << 17, /* nor is this: see ingot_profile_start */
} ingot_debug_topic;

typedef struct {
    int engine; /* an ingot_engine_id, or INGOT_ENGINE_AUTO */
    ingot_tier tier;
    bool sync;
    bool records_draws; /* INGOT_RANDOM=device */
    unsigned debug;
    size_t memory_limit; /* the fraction of the total: see ingot_memory_set_budget */
    size_t memory_total;
    double memory_fraction;
    bool memory_is_chosen; /* by the user, so no GPU lowers it */
    size_t cache_limit;
    double gpu_timeout_s;           /* for one batch of kernels, one build, or the self-test */
    char cache_dir[INGOT_PATH_MAX]; /* empty if there is no home; it may not exist yet */
    char compiler[INGOT_PATH_MAX];
} ingot_settings;

ingot_error *ingot_settings_read(ingot_settings *out);

/* Where the binding may be cached, best first: `cache_dir`, the default one, and a folder in
 * TMPDIR. They may be equal or empty. Needs no ingot_init. */
INGOT_API ingot_error *ingot_read_cache_roots(char out[INGOT_CACHE_ROOTS][INGOT_PATH_MAX]);

/* Cuts the next word off a command, which may quote it as for a shell. NULL at the end. */
char *ingot_next_word(char **rest);

#endif
