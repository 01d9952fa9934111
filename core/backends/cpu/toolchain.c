#include "backends/cpu/toolchain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "backends/cpu/source.h"
#include "base/error.h"
#include "base/runtime.h"

enum { MAX_WORDS = 64, TIMEOUT_S = 120 };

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

ingot_hash ingot_source_key(const ingot_isa *isa, const char *text)
{
    static ingot_hash prelude;
    if (!prelude.low) {
        ingot_hash_string(&prelude, ingot_cpu_prelude());
        for (const char *const *flag = FLAGS; *flag; flag++)
            ingot_hash_string(&prelude, *flag);
    }
    ingot_hash key = prelude;
    ingot_hash_string(&key, isa->name);
    ingot_hash_string(&key, text);
    return key;
}

void ingot_source_symbol(ingot_hash key, char out[INGOT_SYMBOL_ROOM])
{
    snprintf(out, INGOT_SYMBOL_ROOM, "ingot_%016" PRIx64 "%016" PRIx64, key.high, key.low);
}

/* Two kernels may differ only in what their source does not show. */
static bool is_repeated(const ingot_source *sources, int at)
{
    for (int s = 0; s < at; s++)
        if (ingot_hash_equal(sources[s].key, sources[at].key))
            return true;
    return false;
}

static bool write_kernel(FILE *file, const ingot_source *source)
{
    char symbol[INGOT_SYMBOL_ROOM];
    ingot_source_symbol(source->key, symbol);
    return fprintf(file, "#define " INGOT_KERNEL_SYMBOL " %s\n%s\n#undef " INGOT_KERNEL_SYMBOL "\n",
                   symbol, source->text) >= 0;
}

static ingot_error *write_unit(const ingot_build *build, const char *path)
{
    FILE *file = fopen(path, "we");
    /* GCC passes the file's name to the assembler as it is, and a quote in it would break that. */
    bool written = file && fputs("#line 1 \"kernel.c\"\n", file) >= 0 && fputs(GUARD, file) >= 0 &&
                   fputs(ingot_cpu_prelude(), file) >= 0;
    for (int s = 0; s < build->count && written; s++)
        written = is_repeated(build->sources, s) || write_kernel(file, &build->sources[s]);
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

ingot_error *ingot_toolchain_run(const ingot_build *build, const char *output)
{
    char input[2 * INGOT_PATH_MAX];
    snprintf(input, sizeof input, "%s.c", output);
    ingot_error *err = write_unit(build, input);
    err = err ? err : run_compiler(build->isa, input, output, build->manner);
    unlink(input);
    return err;
}
