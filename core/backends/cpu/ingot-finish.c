/* ingot-finish.c: the program that finisher.h starts. It is no part of the library. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backends/cpu/finisher.h"
#include "backends/cpu/library.h"
#include "base/cache.h"
#include "base/error.h"
#include "base/runtime.h"

enum { LIFETIME_S = 60, PAUSE_US = 100000, GRACE_US = 300000 };
enum { NICENESS = 15 }; /* and not the idle class, in which a busy machine would give it nothing */
enum { AT_ONCE = 64 };  /* a build that runs out of time loses no more than these */

static atomic_bool is_late;

static void note_lateness(int number)
{
    (void)number;
    atomic_store(&is_late, true);
}

/* Whoever ran the program may be about to remove its cache, and must not meet new files there. */
static void outlive(pid_t host)
{
    while (getppid() == host && !atomic_load(&is_late))
        usleep(PAUSE_US);
    usleep(GRACE_US);
}

/* Finishers take turns, so many processes that end together start one compiler and build nothing
 * twice. A file system without locks costs only that. */
static void await_turn(int folder)
{
    while (flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && !atomic_load(&is_late))
        usleep(PAUSE_US);
}

/* The next kernels that the cache lacks. Returns how many. */
static int take_missing(const ingot_isa *isa, const ingot_text *all, size_t *at, ingot_source *out)
{
    int count = 0;
    for (; *at < all->length && count < AT_ONCE; *at += strlen(all->data + *at) + 1) {
        const char *text = all->data + *at;
        out[count] = (ingot_source){.key = ingot_source_key(isa, text), .text = text};
        ingot_loaded found = ingot_library_load(out[count].key);
        count += !found.code;
        ingot_library_unload(&found);
    }
    return count;
}

/* A cache that has been removed is not made again. */
static ingot_error *build_all(const ingot_isa *isa, const ingot_text *all, const char *folder)
{
    ingot_error *err = NULL;
    for (size_t at = 0;
         at < all->length && !err && !atomic_load(&is_late) && ingot_cache_is_private(folder);) {
        ingot_source sources[AT_ONCE];
        ingot_loaded loaded[AT_ONCE];
        const ingot_build build = {.isa = isa,
                                   .sources = sources,
                                   .count = take_missing(isa, all, &at, sources),
                                   .manner = {.cancel = &is_late}};
        err = build.count ? ingot_library_build_most(&build, loaded) : NULL;
        for (int s = 0; s < build.count; s++)
            ingot_library_unload(&loaded[s]);
    }
    return err;
}

int main(int argc, char **argv)
{
    if (argc < FINISHER_ISA_FLAGS || argc >= FINISHER_MAX_WORDS) {
        fputs("ingot-finish builds kernels after a program has ended; libingot runs it itself\n",
              stderr);
        return 2;
    }
    setpriority(PRIO_PROCESS, 0, NICENESS);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = note_lateness}, NULL);
    alarm(LIFETIME_S);
    ingot_settings *settings = &ingot_rt.settings;
    snprintf(settings->cache_dir, sizeof settings->cache_dir, "%s", argv[FINISHER_CACHE_DIR]);
    snprintf(settings->compiler, sizeof settings->compiler, "%s", argv[FINISHER_COMPILER]);
    settings->cache_limit = strtoull(argv[FINISHER_CACHE_LIMIT], NULL, 10);
    const ingot_isa isa = {.name = argv[FINISHER_ISA_NAME],
                           .flags = (const char *const *)&argv[FINISHER_ISA_FLAGS]};
    outlive((pid_t)strtol(argv[FINISHER_HOST], NULL, 10));

    char folder[INGOT_CACHE_PATH_MAX];
    snprintf(folder, sizeof folder, "%s/" INGOT_LIBRARY_KIND, settings->cache_dir);
    int lock = access(folder, W_OK) == 0 ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    if (lock < 0)
        return 1;
    await_turn(lock);
    ingot_text all = {0};
    ingot_error *err = ingot_read_all(STDIN_FILENO, &all) ? build_all(&isa, &all, folder)
                                                          : ingot_error_no_memory();
    int status = err != NULL;
    ingot_error_free(err);
    ingot_text_free(&all);
    close(lock);
    return status;
}
