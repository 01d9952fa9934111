#include "backends/cpu/common.h"

#include "backends/cpu/source.h"
#include "base/error.h"
#include "base/runtime.h"

/* Every library has it, and its name covers all that the names of the others share. */
static const char EMPTY_KERNEL[] = INGOT_EMPTY_KERNEL;

static void *library;

static struct {
    bool is_open, failed;
    ingot_arena texts;
    ingot_text sources; /* an array of ingot_source */
} collection;

bool ingot_common_kernels_use(const char *path)
{
    ingot_lock();
    ingot_loaded opened = {.handle = library ? NULL : ingot_library_open(path)};
    if (ingot_library_find(opened.handle, ingot_source_key(ingot_isa_detect(), EMPTY_KERNEL)))
        library = opened.handle;
    else
        ingot_library_unload(&opened);
    bool is_used = library;
    ingot_unlock();
    return is_used;
}

ingot_compiled ingot_common_kernels_find(ingot_hash key)
{
    return ingot_library_find(library, key);
}

void ingot_common_kernels_collect(void)
{
    ingot_lock();
    collection.is_open = true;
    ingot_common_kernels_add(ingot_isa_detect(), EMPTY_KERNEL);
    ingot_unlock();
}

bool ingot_common_kernels_are_wanted(void)
{
    return collection.is_open;
}

void ingot_common_kernels_add(const ingot_isa *isa, const char *source)
{
    collection.failed |= !source;
    if (collection.failed)
        return;
    ingot_source added = {.key = ingot_source_key(isa, source)};
    added.text = ingot_arena_copy(&collection.texts, source, strlen(source) + 1, 1);
    ingot_text_add_bytes(&collection.sources, &added, sizeof added);
    collection.failed = !added.text || collection.sources.failed;
}

ingot_error *ingot_common_kernels_build(const char *path)
{
    ingot_lock();
    const ingot_build build = {.isa = ingot_isa_detect(),
                               .sources = (const void *)collection.sources.data,
                               .count = (int)(collection.sources.length / sizeof(ingot_source))};
    ingot_error *err =
        collection.failed ? ingot_error_no_memory() : ingot_toolchain_run(&build, path);
    ingot_arena_free(&collection.texts);
    ingot_text_free(&collection.sources);
    collection.is_open = collection.failed = false;
    ingot_unlock();
    return err;
}
