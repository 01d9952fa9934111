/* An entry is the library KEY.so and the record KEY, which holds the library's hash and is written
 * last. A library that does not match its record is never loaded. */
#include "backends/cpu/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backends/cpu/source.h"
#include "base/cache.h"
#include "base/error.h"
#include "base/runtime.h"

enum { MAX_WORDS = 64, TIMEOUT_S = 120, PATH_ROOM = INGOT_CACHE_PATH_MAX + 32 };

static const char CACHE_KIND[] = "cpu-1";

/* The arithmetic flags are those of core.mk, so that both tiers round alike. */
static const char *const FLAGS[] = {"-std=c11",
                                    "-O2",
                                    "-w",
                                    "-fPIC",
                                    "-shared",
                                    "-pipe",
                                    "-fno-fast-math",
                                    "-ffp-contract=off",
                                    "-fno-math-errno",
                                    "-fno-trapping-math",
                                    "-fwrapv",
                                    "-fno-strict-aliasing",
                                    "-Wno-psabi",
                                    NULL};

/* CC may be a script that adds options of its own. */
static const char GUARD[] =
    "#if defined __FAST_MATH__ || defined __ASSOCIATIVE_MATH__ || defined __RECIPROCAL_MATH__ \\\n"
    "    || defined __NO_SIGNED_ZEROS__ || __FINITE_MATH_ONLY__ || __FLT_EVAL_METHOD__ == 2\n"
    "#error the compiler named by CC insists on fast or extended arithmetic\n"
    "#endif\n";

/* A library that was linked for fast math makes the thread that loads it flush denormals. */
static void *open_library(const char *path)
{
    fenv_t before;
    fegetenv(&before);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    fesetenv(&before);
    return handle;
}

ingot_hash ingot_library_key(const ingot_isa *isa, const char *source)
{
    static ingot_hash prelude;
    if (!prelude.low) {
        ingot_hash_string(&prelude, ingot_cpu_prelude());
        for (const char *const *flag = FLAGS; *flag; flag++)
            ingot_hash_string(&prelude, *flag);
    }
    ingot_hash key = prelude;
    ingot_hash_string(&key, isa->name);
    ingot_hash_string(&key, ingot_rt.settings.compiler);
    ingot_hash_string(&key, source);
    return key;
}

void *ingot_library_load(ingot_hash key)
{
    char record_path[INGOT_CACHE_PATH_MAX];
    ingot_error *err = ingot_cache_path(CACHE_KIND, key, record_path);
    if (err) {
        ingot_error_free(err);
        return NULL;
    }
    char path[PATH_ROOM];
    snprintf(path, sizeof path, "%s.so", record_path);
    return ingot_cache_check_file(path, record_path) ? open_library(path) : NULL;
}

static ingot_error *write_source(const char *path, const char *source)
{
    FILE *file = fopen(path, "w");
    /* GCC passes the file's name to the assembler as it is, and a quote in it would break that. */
    bool written = file && fputs("#line 1 \"kernel.c\"\n", file) >= 0 && fputs(GUARD, file) >= 0 &&
                   fputs(ingot_cpu_prelude(), file) >= 0 && fputs(source, file) >= 0;
    if (file && fclose(file) != 0)
        written = false;
    return written
               ? NULL
               : ingot_error_new(INGOT_ERROR_ENGINE, "cannot write %s: %s", path, strerror(errno));
}

static bool starts_with_any(const char *word, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(word, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

/* Compilers have too many options on arithmetic to list, so their whole families go. */
static bool may_change_results(const char *word)
{
    static const char *const families[] = {"-f", "-m", "-O", "-D", "-U", NULL};
    static const char *const harmless[] = {"-fuse-ld", "-fsanitize", "-fno-sanitize", "-mmacos",
                                           NULL};
    return starts_with_any(word, families) && word[2] && !starts_with_any(word, harmless);
}

/* CC may hold arguments, as in "ccache gcc", unless all of it names a program. */
static int split_command(char *command, const char **words)
{
    if (access(command, X_OK) == 0) {
        words[0] = command;
        return 1;
    }
    int count = 0;
    for (char *word = ingot_next_word(&command); word && count < MAX_WORDS / 2;
         word = ingot_next_word(&command))
        if (!count || !may_change_results(word))
            words[count++] = word;
    return count;
}

static ingot_error *run_compiler(const ingot_isa *isa, const char *input, const char *output,
                                 ingot_manner manner)
{
    char command[INGOT_PATH_MAX];
    const char *words[MAX_WORDS];
    memcpy(command, ingot_rt.settings.compiler, sizeof command);
    int count = split_command(command, words);
    const char *const files[] = {input, "-o", output, "-lm", NULL};
    const char *const *lists[] = {FLAGS, isa->flags, files};
    for (int list = 0; list < 3; list++)
        for (const char *const *word = lists[list]; *word; word++)
            words[count++] = *word;
    words[count] = NULL;

    ingot_text messages = {0};
    ingot_process process = {.argv = words, .timeout_s = TIMEOUT_S, .cancel = manner.cancel};
    ingot_error *err = manner.shell ? ingot_shell_run(manner.shell, &process, &messages)
                                    : ingot_process_run(&process, &messages);
    if (err && messages.length) {
        ingot_error *longer = ingot_error_new(INGOT_ERROR_ENGINE, "%s: %.1000s",
                                              ingot_error_message(err), messages.data);
        ingot_error_free(err);
        err = longer;
    }
    ingot_text_free(&messages);
    return err;
}

/* Failing to keep a library costs only a rebuild next time. */
static void publish(const char *built, const char *record_path)
{
    char path[PATH_ROOM];
    snprintf(path, sizeof path, "%s.so", record_path);
    ingot_error_free(ingot_cache_write_file(built, path, record_path));
}

/* Builds in a new folder, whose name is the template `folder`. `record_path` may be NULL. */
static ingot_error *build_in(char *folder, const ingot_isa *isa, const char *source,
                             const char *record_path, ingot_manner manner, void **handle)
{
    if (!mkdtemp(folder))
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot create %s: %s", folder, strerror(errno));
    char input[PATH_ROOM + 16];
    char output[PATH_ROOM + 16];
    snprintf(input, sizeof input, "%s/kernel.c", folder);
    snprintf(output, sizeof output, "%s/kernel.so", folder);
    ingot_error *err = write_source(input, source);
    err = err ? err : run_compiler(isa, input, output, manner);
    if (!err) {
        *handle = open_library(output);
        if (!*handle)
            err = ingot_error_new(INGOT_ERROR_ENGINE, "cannot load it: %s", dlerror());
    }
    unlink(input);
    if (!err && record_path)
        publish(output, record_path);
    unlink(output);
    rmdir(folder);
    return err;
}

ingot_error *ingot_library_build(const ingot_isa *isa, const char *source, ingot_hash key,
                                 ingot_manner manner, void **handle)
{
    *handle = NULL;
    char record_path[INGOT_CACHE_PATH_MAX];
    char folder[PATH_ROOM];
    ingot_error *err = ingot_cache_path(CACHE_KIND, key, record_path);
    if (!err) {
        snprintf(folder, sizeof folder, "%s.XXXXXX", record_path);
        err = build_in(folder, isa, source, record_path, manner, handle);
    }
    /* The cache's disk may be full, read-only or closed to programs. */
    if (err && !(manner.shell && manner.shell->has_ended)) {
        ingot_error_free(err);
        const char *temporary = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%.1000s/ingot-XXXXXX",
                 temporary && temporary[0] == '/' ? temporary : "/tmp");
        err = build_in(folder, isa, source, NULL, manner, handle);
    }
    return ingot_error_wrap(err, "compiling a kernel");
}
