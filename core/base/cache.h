/* cache.h: files under INGOT_CACHE_DIR. They may hold code, so they are private to the user,
 * written atomically and verified when read. Any thread may call these, without the lock. */
#ifndef INGOT_CACHE_H
#define INGOT_CACHE_H

#include "base/hash.h"
#include "base/settings.h"
#include "base/text.h"

enum { INGOT_CACHE_PATH_MAX = INGOT_PATH_MAX + 128 };

/* Each kind of entry has a folder. Gives the path of the entry `key` for this type of processor,
 * and fails as ingot_cache_make_folder does. */
ingot_error *ingot_cache_path(const char *kind, ingot_hash key, char path[INGOT_CACHE_PATH_MAX]);

/* Replaces the entry with `data` and a checksum. Now and then it sweeps the folder, which stays
 * within INGOT_CACHE_LIMIT. */
ingot_error *ingot_cache_write(const char *path, const void *data, size_t bytes);

/* False if the entry is missing or damaged. The caller frees `out` either way. */
bool ingot_cache_read(const char *path, ingot_text *out);

/* For a record of a fixed size, where a cache that does not work is no more than a miss. */
bool ingot_cache_get(const char *kind, ingot_hash key, void *record, size_t bytes);
void ingot_cache_put(const char *kind, ingot_hash key, const void *record, size_t bytes);

/* These take any file, whole. */
bool ingot_read_file(const char *path, ingot_text *out);
bool ingot_hash_file(const char *path, ingot_hash *out);
bool ingot_read_all(int file, ingot_text *out);
bool ingot_write_all(int file, const void *data, size_t bytes);

const char *ingot_temporary_folder(void);

/* For the binding, which Python builds. These take absolute paths, and need no ingot_init. */

/* Whether no other user can write to the folder, or put another in its place. */
INGOT_API bool ingot_cache_is_private(const char *folder);

/* Creates the folder and its parents if need be. Fails unless it is private. */
INGOT_API ingot_error *ingot_cache_make_folder(const char *folder);

/* Renames the file `draft` to `path`, and stores its checksum beside it. */
INGOT_API ingot_error *ingot_cache_add_file(const char *draft, const char *path);

/* Whether the file is as it was added, in a private folder. */
INGOT_API bool ingot_cache_has_file(const char *path);

#endif
