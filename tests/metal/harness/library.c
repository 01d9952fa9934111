/* library.c: the stand-in's compile options, libraries, functions and pipelines. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "metal.h"

enum { PATH_BYTES = 1024, COMPILE_FAILURE = 3, COMPILE_WARNING = 4 };

typedef struct {
    object base;
    bool initialised, safe_mode, precise_functions;
    uint64_t language;
} options;

static word options_alloc(void *class, const word *args)
{
    return pointer(create(&options_class));
}

static word options_init(void *self, const word *args)
{
    ((options *)self)->initialised = true;
    return pointer(self);
}

static options *settable(void *target, int since_macos)
{
    options *self = target;
    REQUIRE(self->initialised, "compile options are used before init");
    REQUIRE(macos_version() >= since_macos, "unknown selector before macOS %d", since_macos);
    return self;
}

static word options_set_language(void *self, const word *args)
{
    settable(self, 10)->language = args[0].number;
    return NOTHING;
}

static word options_set_fast_math(void *target, const word *args)
{
    options *self = settable(target, 10);
    self->safe_mode = self->precise_functions = !args[0].number;
    return NOTHING;
}

static word options_set_mode(void *self, const word *args)
{
    settable(self, 15)->safe_mode = args[0].number == 0;
    return NOTHING;
}

static word options_set_functions(void *self, const word *args)
{
    settable(self, 15)->precise_functions = args[0].number == 1;
    return NOTHING;
}

static const method options_methods[] = {
    {"+alloc", "@", options_alloc},
    {"init", "@", options_init},
    {"setLanguageVersion:", "vu", options_set_language},
    {"setFastMathEnabled:", "vb", options_set_fast_math},
    {"setMathMode:", "vi", options_set_mode},
    {"setMathFloatingPointFunctions:", "vi", options_set_functions},
    {0},
};
const class_info options_class = {"MTLCompileOptions", sizeof(options), options_methods, NULL};

typedef struct {
    object base;
    void *handle;
    char *source_path;
} library;

static void write_source(const char *path, const char *source)
{
    char draft[PATH_BYTES + 16];
    snprintf(draft, sizeof draft, "%s.%d", path, gettid());
    FILE *file = fopen(draft, "w");
    REQUIRE(file, "cannot create %s", draft);
    fputs(source, file);
    REQUIRE(fclose(file) == 0 && rename(draft, path) == 0, "cannot write %s", path);
}

/* A rejected source is a fault in the generator, which a quiet move to the CPU would hide. */
static void run_compiler(char *source_path, char *object_path)
{
    char *argv[] = {HARNESS_PYTHON,   "-I",           "-S",
                    HARNESS_COMPILER, source_path,    object_path,
                    HARNESS_TARGET,   HARNESS_LINKER, NULL};
    char search_path[4096];
    snprintf(search_path, sizeof search_path, "PATH=%s", getenv("PATH"));
    char *environment[] = {search_path, NULL};
    pid_t child = 0;
    int status = -1;
    REQUIRE(posix_spawn(&child, argv[0], NULL, NULL, argv, environment) == 0, "cannot run %s",
            argv[0]);
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    REQUIRE(status == 0, "%s is not valid Metal Shading Language", source_path);
}

static void *load(const char *source, char source_path[PATH_BYTES])
{
    ingot_hash hash = {0};
    ingot_hash_string(&hash, source);
    char object_path[PATH_BYTES];
    snprintf(source_path, PATH_BYTES, "%s/%016lx%016lx.metal", HARNESS_CACHE, hash.high, hash.low);
    snprintf(object_path, PATH_BYTES, "%s/%016lx%016lx.so", HARNESS_CACHE, hash.high, hash.low);
    if (access(object_path, R_OK) != 0) {
        write_source(source_path, source);
        run_compiler(source_path, object_path);
    }
    void *handle = dlopen(object_path, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(handle, "%s", dlerror());
    return handle;
}

static word fail(word slot, int64_t code, const char *description)
{
    if (slot.pointer)
        *(object **)slot.pointer = make_error(code, description);
    return pointer(NULL);
}

word new_library(void *device, const word *args)
{
    const char *source = text_of(args[0]);
    const options *chosen = expect(args[1], &options_class);
    REQUIRE(chosen->safe_mode && chosen->precise_functions, "fast math is left on");
    REQUIRE(chosen->language == (3 << 16) + 1 && macos_version() >= 14,
            "the language is not version 3.1, or the system lacks it");
    if (injected("build-error"))
        return fail(args[2], COMPILE_FAILURE, "program_source:1:1: error: injected");

    char source_path[PATH_BYTES];
    unlock_runtime();
    while (injected("build-hang"))
        usleep(10000);
    void *handle = load(source, source_path);
    lock_runtime();

    library *self = create(&library_class);
    self->handle = handle;
    self->source_path = allocated(strdup(source_path));
    fail(args[2], COMPILE_WARNING, "Compilation succeeded with: warning: unused function");
    return pointer(self);
}

/* With no C library linked in, the only zero-filled data are the threadgroup variables. */
static int find_segments(struct dl_phdr_info *info, size_t size, void *context)
{
    kernel *code = context;
    span image = {.start = (char *)info->dlpi_addr}; // NOLINT(performance-no-int-to-ptr): the API
    span zeroed = {0};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD)
            continue;
        image.size = segment->p_vaddr + segment->p_filesz;
        zeroed = (span){image.start + image.size, segment->p_memsz - segment->p_filesz};
    }
    if (!image.start || !span_holds(image, code->parameters, 1))
        return 0;
    code->image = image;
    code->group_memory = zeroed;
    return 1;
}

static void *find_symbol(const library *self, const char *prefix, const char *name)
{
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    return dlsym(self->handle, symbol);
}

static word library_new_function(void *target, const word *args)
{
    library *self = target;
    kernel code = {.source_path = self->source_path};
    code.parameters = find_symbol(self, "harness_parameters_", text_of(args[0]));
    code.run = (__typeof__(code.run))find_symbol(self, "harness_run_", text_of(args[0]));
    if (!code.run)
        return pointer(NULL);
    REQUIRE(dl_iterate_phdr(find_segments, &code), "a kernel's segments cannot be found");
    pipeline *function = create(&function_class);
    function->library = retain(self);
    function->code = code;
    return pointer(function);
}

static void library_destroy(void *target)
{
    library *self = target;
    dlclose(self->handle);
    free(self->source_path);
}

static const method library_methods[] = {{"newFunctionWithName:", "@@", library_new_function}, {0}};
const class_info library_class = {"MTLLibrary", sizeof(library), library_methods, library_destroy};

word new_pipeline(void *device, const word *args)
{
    const pipeline *function = expect(args[0], &function_class);
    /* The linker may pad the front of the group's memory to its alignment. */
    REQUIRE(function->code.group_memory.size < MOST_GROUP_BYTES + 32,
            "%s has too much threadgroup memory", function->code.source_path);
    if (injected("pipeline-error"))
        return fail(args[1], 2, "Compiler encountered an internal error");
    pipeline *self = create(&pipeline_class);
    self->library = retain(function->library);
    self->code = function->code;
    /* A kernel that needs many registers gets fewer threads than the device's limit. */
    self->most_threads = injected("few-threads") ? 96 : MOST_THREADS;
    return pointer(self);
}

static word pipeline_limit(void *self, const word *args)
{
    return number(((pipeline *)self)->most_threads);
}

static void pipeline_destroy(void *self)
{
    release(((pipeline *)self)->library);
}

static const method function_methods[] = {{0}};
const class_info function_class = {"MTLFunction", sizeof(pipeline), function_methods,
                                   pipeline_destroy};

static const method pipeline_methods[] = {
    {"maxTotalThreadsPerThreadgroup", "u", pipeline_limit},
    {0},
};
const class_info pipeline_class = {"MTLComputePipelineState", sizeof(pipeline), pipeline_methods,
                                   pipeline_destroy};
