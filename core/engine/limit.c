#include "engine/limit.h"

#include <stdio.h>

#include "base/runtime.h"
#include "engine/pool.h"

void ingot_limit_set(size_t total, double fraction)
{
    ingot_settings *settings = &ingot_rt.settings;
    settings->memory_total = total;
    settings->memory_fraction = fraction;
    settings->memory_limit = (size_t)((double)total * fraction);
    ingot_pool_trim_to((int64_t)settings->memory_limit, true);
}

void ingot_limit_fit_gpu(size_t working_set)
{
    const ingot_settings *settings = &ingot_rt.settings;
    if (!settings->memory_is_chosen && working_set && working_set < settings->memory_total)
        ingot_limit_set(working_set, settings->memory_fraction);
}

typedef struct {
    char text[32];
} size_words;

static size_words in_words(size_t bytes)
{
    size_words words;
    double value = (double)bytes / 1024;
    const char *unit = "KMGTPE";
    for (; value >= 1024; unit++)
        value /= 1024;
    if (bytes < 1024)
        snprintf(words.text, sizeof words.text, "%zu bytes", bytes);
    else
        snprintf(words.text, sizeof words.text, "%.2f %ciB", value, *unit);
    return words;
}

static const char *origin_of_limit(void)
{
    if (ingot_rt.settings.memory_fraction < 1)
        return "set by set_per_process_memory_fraction";
    return ingot_rt.settings.memory_is_chosen ? "set by INGOT_MEMORY_LIMIT"
                                              : "the default; INGOT_MEMORY_LIMIT changes it";
}

ingot_error *ingot_limit_refusal(size_t bytes)
{
    return ingot_error_new(
        INGOT_ERROR_MEMORY,
        "ingot is out of memory: %s were asked for, %s are in use, and the limit is %s (%s)",
        in_words(bytes).text, in_words((size_t)ingot_rt.stats.bytes_allocated).text,
        in_words(ingot_rt.settings.memory_limit).text, origin_of_limit());
}

ingot_error *ingot_limit_check(size_t bytes)
{
    return bytes > ingot_rt.settings.memory_limit ? ingot_limit_refusal(bytes) : NULL;
}
