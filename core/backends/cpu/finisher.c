#include "backends/cpu/finisher.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/runtime.h"

static char program[INGOT_PATH_MAX];

__attribute__((constructor)) static void locate_finisher(void)
{
    ingot_locate_program("ingot-finish", program, sizeof program);
}

/* -1 on failure. */
static int write_sources(const ingot_source *sources, int count)
{
    char path[INGOT_PATH_MAX];
    snprintf(path, sizeof path, "%.1000s/ingot-XXXXXX", ingot_temporary_folder());
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return -1;
    bool written = unlink(path) == 0;
    for (int s = 0; s < count && written; s++)
        written = ingot_write_all(file, sources[s].text, strlen(sources[s].text) + 1);
    if (written && lseek(file, 0, SEEK_SET) == 0)
        return file;
    close(file);
    return -1;
}

void ingot_finisher_start(const ingot_isa *isa, const ingot_source *sources, int count)
{
    char host[32];
    char limit[32];
    snprintf(host, sizeof host, "%ld", (long)getpid());
    snprintf(limit, sizeof limit, "%zu", ingot_rt.settings.cache_limit);
    const char *words[FINISHER_MAX_WORDS] = {program,
                                             [FINISHER_HOST] = host,
                                             [FINISHER_CACHE_DIR] = ingot_rt.settings.cache_dir,
                                             [FINISHER_CACHE_LIMIT] = limit,
                                             [FINISHER_COMPILER] = ingot_rt.settings.compiler,
                                             [FINISHER_ISA_NAME] = isa->name};
    for (int f = 0; isa->flags[f]; f++)
        words[FINISHER_ISA_FLAGS + f] = isa->flags[f];
    int input = write_sources(sources, count);
    if (input < 0)
        return;
    pid_t child = 0;
    ingot_process_spawn(words, input, -1, &child);
    close(input);
}
