#include "base/sweep.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numeric.h"
#include "base/text.h"

enum {
    KEY_DIGITS = 32,
    DRAFT_SUFFIX = sizeof ".XXXXXX" - 1,
    LONGEST_NAME = 127,
    ABANDONED_AFTER_S = 60 * 60,
    BLOCK_BYTES = 512,
};

typedef enum {
    FOREIGN,
    ENTRY,
    COMPANION, /* a library of kernels, or a binding's checksum or log */
    DRAFT,     /* a file or a folder of files that is still being written, or was abandoned */
} file_role;

typedef struct {
    char name[LONGEST_NAME + 1];
    file_role role;
    int64_t used_at, changed_at, bytes;
} cached_file;

/* Our files in one folder, those used longest ago first. */
typedef struct {
    DIR *folder;
    ingot_text memory;
    cached_file *files;
    size_t count;
} listing;

/* INGOT_CACHE_DIR may name a folder that holds other things too. */
static file_role role_of(const char *name)
{
    const char *suffix = strrchr(name, '.');
    bool is_library = suffix && (strcmp(suffix, ".so") == 0 || strcmp(suffix, ".dylib") == 0);
    if (strlen(name) > LONGEST_NAME)
        return FOREIGN;
    if (ingot_starts_with(name, "binding-draft-"))
        return DRAFT;
    if (ingot_starts_with(name, "binding-"))
        return is_library ? ENTRY : COMPANION;
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS)
        return FOREIGN;
    if (!name[KEY_DIGITS])
        return ENTRY;
    if (suffix != name + KEY_DIGITS)
        return FOREIGN;
    if (is_library)
        return COMPANION;
    return strlen(suffix) == DRAFT_SUFFIX ? DRAFT : FOREIGN;
}

/* Then by name, so that the files of one key go together. */
static int by_age(const void *a, const void *b)
{
    const cached_file *first = a;
    const cached_file *second = b;
    if (first->used_at != second->used_at)
        return first->used_at < second->used_at ? -1 : 1;
    return strcmp(first->name, second->name);
}

/* The caller closes `out`, even after a failure. */
static ingot_error *open_listing(const char *folder, listing *out)
{
    *out = (listing){.folder = opendir(folder)};
    if (!out->folder && (errno == ENOENT || errno == ENOTDIR))
        return NULL;
    int at = out->folder ? dirfd(out->folder) : -1;
    if (at < 0)
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot read %s: %s", folder, strerror(errno));
    for (const struct dirent *item; (item = readdir(out->folder));) {
        struct stat status;
        cached_file file = {.role = role_of(item->d_name)};
        if (file.role == FOREIGN || fstatat(at, item->d_name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        strcpy(file.name, item->d_name);
        file.changed_at = status.st_mtime;
        file.used_at = ingot_greatest(status.st_atime, status.st_mtime);
        file.bytes = ingot_greatest(status.st_blocks * BLOCK_BYTES, status.st_size);
        ingot_text_add_bytes(&out->memory, &file, sizeof file);
    }
    out->files = (void *)out->memory.data;
    out->count = out->files ? out->memory.length / sizeof *out->files : 0;
    if (out->files)
        qsort(out->files, out->count, sizeof *out->files, by_age);
    return out->memory.failed ? ingot_error_no_memory() : NULL;
}

static void close_listing(listing *list)
{
    ingot_text_free(&list->memory);
    if (list->folder)
        closedir(list->folder);
}

/* Removes a file, or a folder of files. Returns an errno, but none for a folder, which a compiler
 * may still be filling. */
static int remove_file(const listing *list, const char *name)
{
    int at = dirfd(list->folder);
    if (at < 0)
        return errno;
    int inside = openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK);
    if (inside < 0)
        return unlinkat(at, name, 0) == 0 || errno == ENOENT ? 0 : errno;
    DIR *files = fdopendir(inside);
    if (files) {
        for (const struct dirent *file; (file = readdir(files));)
            unlinkat(inside, file->d_name, 0);
        closedir(files);
    } else {
        close(inside);
    }
    unlinkat(at, name, AT_REMOVEDIR);
    return 0;
}

void ingot_sweep(const char *folder, size_t limit)
{
    listing list;
    ingot_error_free(open_listing(folder, &list));
    int64_t newer_bytes = 0;
    for (size_t i = list.count; i-- > 0;) {
        const cached_file *file = &list.files[i];
        newer_bytes += file->role == DRAFT ? 0 : file->bytes;
        if (file->role == DRAFT ? time(NULL) - file->changed_at > ABANDONED_AFTER_S
                                : newer_bytes > (int64_t)limit)
            remove_file(&list, file->name);
    }
    close_listing(&list);
}

static void remove_with_checksum(const listing *list, const char *name, const char *suffix)
{
    char whole[2 * LONGEST_NAME];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    remove_file(list, whole);
    snprintf(whole, sizeof whole, "%s%s" INGOT_CHECKSUM_SUFFIX, name, suffix);
    remove_file(list, whole);
}

void ingot_sweep_bindings(const char *folder, int kept)
{
    listing list;
    ingot_error_free(open_listing(folder, &list));
    for (size_t i = list.count; i-- > 0;) {
        const cached_file *file = &list.files[i];
        if (file->role == DRAFT || (file->role == ENTRY && kept-- <= 0)) {
            remove_with_checksum(&list, file->name, "");
            remove_with_checksum(&list, file->name, INGOT_COMMON_KERNELS_SUFFIX);
        }
    }
    close_listing(&list);
}

ingot_error *ingot_cache_measure(const char *folder, int64_t *entries, int64_t *bytes)
{
    listing list;
    ingot_error *err = open_listing(folder, &list);
    *entries = *bytes = 0;
    for (size_t i = 0; i < list.count; i++) {
        *entries += list.files[i].role == ENTRY;
        *bytes += list.files[i].bytes;
    }
    close_listing(&list);
    return err;
}

ingot_error *ingot_cache_clear(const char *folder)
{
    listing list;
    ingot_error *err = open_listing(folder, &list);
    for (size_t i = 0; i < list.count && !err; i++) {
        int failure = remove_file(&list, list.files[i].name);
        if (failure)
            err = ingot_error_new(INGOT_ERROR_ENGINE, "cannot clear %s/%s: %s", folder,
                                  list.files[i].name, strerror(failure));
    }
    close_listing(&list);
    return err;
}
