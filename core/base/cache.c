#include "base/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/runtime.h"
#include "base/sweep.h"

enum {
    ENTRY_BYTES = 64 << 10, /* more than nearly any kernel takes */
    SLACK_SHARE = 8,        /* of the limit, which a sweep leaves for the writes until the next */
    WRITE_COUNTERS = 64,    /* folders share them by hash */
};

static ingot_error *system_error(const char *action, const char *path)
{
    return ingot_error_new(INGOT_ERROR_ENGINE, "cannot %s %s: %s", action, path, strerror(errno));
}

static bool parent_of(const char *path, char out[INGOT_CACHE_PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    if (slash)
        snprintf(out, INGOT_CACHE_PATH_MAX, "%.*s", (int)(slash - path), path);
    return slash != NULL;
}

static void make_folders(const char *folder)
{
    char path[INGOT_CACHE_PATH_MAX];
    snprintf(path, sizeof path, "%s", folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    mkdir(path, 0700);
}

/* Whether no other user can rename what is in the folder. The user's own group is trusted, since
 * many systems give each user one. */
static bool guards_its_contents(const char *folder)
{
    struct stat status;
    if (stat(folder, &status) != 0 || (status.st_uid != geteuid() && status.st_uid != 0))
        return false;
    mode_t strangers = status.st_gid == getegid() ? S_IWOTH : S_IWOTH | S_IWGRP;
    return status.st_mode & S_ISVTX || !(status.st_mode & strangers);
}

bool ingot_cache_is_private(const char *folder)
{
    char root[INGOT_CACHE_PATH_MAX];
    struct stat status;
    return parent_of(folder, root) && stat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH)) &&
           guards_its_contents(root);
}

ingot_error *ingot_cache_make_folder(const char *folder)
{
    struct stat status;
    if (stat(folder, &status) != 0) {
        make_folders(folder);
        if (stat(folder, &status) != 0)
            return system_error("create the cache folder", folder);
    }
    if (!ingot_cache_is_private(folder))
        return ingot_error_new(INGOT_ERROR_ENGINE,
                               "%s is not a folder that only this user can write to", folder);
    return NULL;
}

ingot_error *ingot_cache_path(const char *kind, ingot_hash key, char path[INGOT_CACHE_PATH_MAX])
{
    const char *root = ingot_rt.settings.cache_dir;
    if (!*root)
        return ingot_error_new(INGOT_ERROR_ENGINE, "neither INGOT_CACHE_DIR nor HOME is set");
    int length = snprintf(path, INGOT_CACHE_PATH_MAX, "%s/%s", root, kind);
    ingot_error *err = ingot_cache_make_folder(path);
    if (err)
        return err;
    ingot_hash_bytes(&key, &ingot_machine_identity, sizeof ingot_machine_identity);
    snprintf(path + length, (size_t)(INGOT_CACHE_PATH_MAX - length), "/%016" PRIx64 "%016" PRIx64,
             key.high, key.low);
    return NULL;
}

bool ingot_write_all(int file, const void *data, size_t bytes)
{
    for (const char *at = data; bytes;) {
        ssize_t written = write(file, at, bytes);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            at += written;
            bytes -= (size_t)written;
        }
    }
    return true;
}

/* At a process's first write to a folder, and then whenever it may have used up the slack. */
static void sweep_if_due(const char *path)
{
    static atomic_size_t writes[WRITE_COUNTERS];
    char folder[INGOT_CACHE_PATH_MAX];
    if (!parent_of(path, folder))
        return;
    ingot_hash name = {0};
    ingot_hash_string(&name, folder);
    size_t slack = ingot_rt.settings.cache_limit / SLACK_SHARE;
    if (atomic_fetch_add(&writes[name.low % WRITE_COUNTERS], 1) % (slack / ENTRY_BYTES + 1) == 0)
        ingot_sweep(folder, ingot_rt.settings.cache_limit - slack);
}

static ingot_error *write_entry(const char *path, const void *data, size_t bytes)
{
    char draft[INGOT_CACHE_PATH_MAX + 16];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return system_error("write", path);
    ingot_hash checksum = {0};
    ingot_hash_bytes(&checksum, data, bytes);
    bool written =
        ingot_write_all(file, data, bytes) && ingot_write_all(file, &checksum, sizeof checksum);
    written = close(file) == 0 && written;
    ingot_error *err = written && rename(draft, path) == 0 ? NULL : system_error("write", path);
    if (err)
        unlink(draft);
    return err;
}

ingot_error *ingot_cache_write(const char *path, const void *data, size_t bytes)
{
    ingot_error *err = write_entry(path, data, bytes);
    sweep_if_due(path);
    return err;
}

bool ingot_read_all(int file, ingot_text *out)
{
    char chunk[8192];
    ssize_t got = 0;
    do {
        got = read(file, chunk, sizeof chunk);
        if (got > 0)
            ingot_text_add_bytes(out, chunk, (size_t)got);
    } while (got > 0 || (got < 0 && errno == EINTR));
    return got == 0 && !out->failed;
}

bool ingot_read_file(const char *path, ingot_text *out)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool is_read = ingot_read_all(file, out);
    close(file);
    return is_read;
}

const char *ingot_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && folder[0] == '/' ? folder : "/tmp";
}

bool ingot_cache_read(const char *path, ingot_text *out)
{
    ingot_hash checksum = {0};
    if (!ingot_read_file(path, out) || out->length < sizeof checksum)
        return false;
    out->length -= sizeof checksum;
    ingot_hash_bytes(&checksum, out->data, out->length);
    bool intact = memcmp(out->data + out->length, &checksum, sizeof checksum) == 0;
    out->data[out->length] = '\0';
    return intact;
}

bool ingot_cache_get(const char *kind, ingot_hash key, void *record, size_t bytes)
{
    char path[INGOT_CACHE_PATH_MAX];
    ingot_text entry = {0};
    ingot_error *err = ingot_cache_path(kind, key, path);
    bool found = !err && ingot_cache_read(path, &entry) && entry.length == bytes;
    if (found)
        memcpy(record, entry.data, bytes);
    ingot_text_free(&entry);
    ingot_error_free(err);
    return found;
}

void ingot_cache_put(const char *kind, ingot_hash key, const void *record, size_t bytes)
{
    char path[INGOT_CACHE_PATH_MAX];
    ingot_error *err = ingot_cache_path(kind, key, path);
    ingot_error_free(err ? err : ingot_cache_write(path, record, bytes));
}

bool ingot_hash_file(const char *path, ingot_hash *out)
{
    ingot_text bytes = {0};
    bool is_read = ingot_read_file(path, &bytes);
    *out = (ingot_hash){0};
    if (is_read)
        ingot_hash_bytes(out, bytes.data, bytes.length);
    ingot_text_free(&bytes);
    return is_read;
}

static ingot_error *move_in(const char *draft, const char *path, const char *checksum)
{
    ingot_hash hash;
    if (!ingot_hash_file(draft, &hash) || rename(draft, path) != 0)
        return system_error("write", path);
    return write_entry(checksum, &hash, sizeof hash);
}

static bool matches_checksum(const char *path, const char *checksum)
{
    ingot_text record = {0};
    ingot_hash hash;
    bool intact = ingot_cache_read(checksum, &record) && record.length == sizeof hash &&
                  ingot_hash_file(path, &hash) && memcmp(record.data, &hash, sizeof hash) == 0;
    ingot_text_free(&record);
    return intact;
}

ingot_error *ingot_cache_add_file(const char *draft, const char *path)
{
    char checksum[INGOT_CACHE_PATH_MAX];
    snprintf(checksum, sizeof checksum, "%s" INGOT_CHECKSUM_SUFFIX, path);
    return move_in(draft, path, checksum);
}

bool ingot_cache_has_file(const char *path)
{
    char folder[INGOT_CACHE_PATH_MAX];
    char checksum[INGOT_CACHE_PATH_MAX];
    snprintf(checksum, sizeof checksum, "%s" INGOT_CHECKSUM_SUFFIX, path);
    return parent_of(path, folder) && ingot_cache_is_private(folder) &&
           matches_checksum(path, checksum);
}
