/* A library is named after the hash of its bytes. Each of its kernels has a record, which holds
 * that hash and is written later. A library that does not match the hash is never loaded. */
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

enum { PATH_ROOM = INGOT_CACHE_PATH_MAX + 32 };

/* A library that was linked for fast math makes the thread that loads it flush denormals. */
void *ingot_library_open(const char *path)
{
    fenv_t before;
    fegetenv(&before);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    fesetenv(&before);
    return handle;
}

ingot_compiled ingot_library_find(void *handle, ingot_hash key)
{
    char name[INGOT_SYMBOL_ROOM];
    ingot_source_symbol(key, name);
    void *symbol = handle ? dlsym(handle, name) : NULL;
    ingot_compiled code = NULL;
    memcpy((void *)&code, (const void *)&symbol, sizeof code);
    return code;
}

void ingot_library_unload(ingot_loaded *loaded)
{
    if (loaded->handle)
        dlclose(loaded->handle);
    *loaded = (ingot_loaded){0};
}

static ingot_error *load_from(const char *path, ingot_hash key, ingot_loaded *out)
{
    out->handle = ingot_library_open(path);
    out->code = ingot_library_find(out->handle, key);
    if (out->code)
        return NULL;
    ingot_error *err = ingot_error_new(INGOT_ERROR_ENGINE, "cannot load it: %s", dlerror());
    ingot_library_unload(out);
    return err;
}

/* Each compiler has its own records, so that choosing another has an effect. */
static ingot_hash record_key(ingot_hash key)
{
    ingot_hash_string(&key, ingot_rt.settings.compiler);
    return key;
}

static ingot_error *cached_path(ingot_hash key, const char *suffix, char out[PATH_ROOM])
{
    char entry[INGOT_CACHE_PATH_MAX];
    ingot_error *err = ingot_cache_path(INGOT_LIBRARY_KIND, key, entry);
    if (!err)
        snprintf(out, PATH_ROOM, "%s%s", entry, suffix);
    return err;
}

ingot_loaded ingot_library_load(ingot_hash key)
{
    ingot_loaded loaded = {0};
    ingot_hash wanted;
    ingot_hash found;
    char path[PATH_ROOM];
    if (!ingot_cache_get(INGOT_LIBRARY_KIND, record_key(key), &wanted, sizeof wanted))
        return loaded;
    ingot_error *err = cached_path(wanted, ".so", path);
    if (!err && ingot_hash_file(path, &found) && ingot_hash_equal(found, wanted))
        err = load_from(path, key, &loaded);
    ingot_error_free(err);
    return loaded;
}

/* Failing to keep a library costs only a rebuild next time. */
static void publish(const ingot_build *build, const char *built)
{
    ingot_hash hash;
    char path[PATH_ROOM];
    if (!ingot_hash_file(built, &hash))
        return;
    ingot_error *err = cached_path(hash, ".so", path);
    bool is_kept = !err && rename(built, path) == 0;
    ingot_error_free(err);
    for (int s = 0; s < build->count && is_kept; s++)
        ingot_cache_put(INGOT_LIBRARY_KIND, record_key(build->sources[s].key), &hash, sizeof hash);
}

/* Builds in a new folder, whose name is the template `folder`. */
static ingot_error *build_in(char *folder, const ingot_build *build, bool keeps, ingot_loaded *out)
{
    if (!mkdtemp(folder))
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot create %s: %s", folder, strerror(errno));
    char output[PATH_ROOM + 16];
    snprintf(output, sizeof output, "%s/kernel.so", folder);
    ingot_error *err = ingot_toolchain_run(build, output);
    for (int s = 0; s < build->count && !err; s++)
        err = load_from(output, build->sources[s].key, &out[s]);
    for (int s = 0; s < build->count && err; s++)
        ingot_library_unload(&out[s]);
    if (!err && keeps)
        publish(build, output);
    unlink(output);
    rmdir(folder);
    return err;
}

static bool may_try_again(ingot_manner manner)
{
    return !(manner.shell && manner.shell->has_ended) &&
           !(manner.cancel && atomic_load(manner.cancel));
}

ingot_error *ingot_library_build(const ingot_build *build, ingot_loaded *out)
{
    memset(out, 0, (size_t)build->count * sizeof *out);
    char folder[PATH_ROOM];
    ingot_error *err = cached_path(build->sources[0].key, ".XXXXXX", folder);
    err = err ? err : build_in(folder, build, true, out);
    /* The cache's disk may be full, read-only or closed to programs. */
    if (err && may_try_again(build->manner)) {
        ingot_error_free(err);
        snprintf(folder, sizeof folder, "%.1000s/ingot-XXXXXX", ingot_temporary_folder());
        err = build_in(folder, build, false, out);
    }
    return ingot_error_wrap(err, "compiling a kernel");
}

static bool compiler_works(ingot_build build)
{
    ingot_loaded loaded;
    build.sources = &(ingot_source){.text = INGOT_EMPTY_KERNEL};
    build.count = 1;
    ingot_error_free(ingot_library_build(&build, &loaded));
    bool works = loaded.code;
    ingot_library_unload(&loaded);
    return works;
}

ingot_error *ingot_library_build_most(const ingot_build *build, ingot_loaded *out)
{
    ingot_error *err = ingot_library_build(build, out);
    if (!err || !may_try_again(build->manner) || !compiler_works(*build))
        return err;
    ingot_error_free(err);
    if (build->count == 1)
        return NULL;
    ingot_build first = *build;
    ingot_build second = *build;
    first.count /= 2;
    second.count -= first.count;
    second.sources += first.count;
    err = ingot_library_build_most(&first, out);
    return err ? err : ingot_library_build_most(&second, out + first.count);
}
