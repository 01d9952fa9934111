#include "observe/tally.h"

#include "base/alloc.h"
#include "base/hash.h"

enum { BUCKETS = 1024, MOST_TALLIES = 1 << 16 };

typedef struct entry {
    ingot_tally tally;
    struct entry *next_in_bucket;
    char strings[];
} entry;

static entry *buckets[BUCKETS];
static ingot_tally *latest;
static int count;

static const char *keep(char **room, const char *string)
{
    size_t bytes = strlen(string) + 1;
    const char *copy = memcpy(*room, string, bytes);
    *room += bytes;
    return copy;
}

static entry *add_entry(entry **bucket, ingot_event event, const char *name, int engine,
                        const ingot_line *line)
{
    size_t strings = strlen(name) + strlen(line->file) + strlen(line->own_file) + 3;
    entry *fresh = ingot_alloc_zeroed(1, sizeof *fresh + strings);
    if (!fresh)
        return NULL;
    char *room = fresh->strings;
    fresh->tally = (ingot_tally){.older = latest,
                                 .event = event,
                                 .engine = engine,
                                 .line = line->number,
                                 .own_line = line->own_number};
    fresh->tally.name = keep(&room, name);
    fresh->tally.file = keep(&room, line->file);
    fresh->tally.own_file = keep(&room, line->own_file);
    fresh->next_in_bucket = *bucket;
    latest = &fresh->tally;
    count++;
    return *bucket = fresh;
}

static bool is_at(const ingot_tally *tally, const ingot_line *line)
{
    return tally->line == line->number && tally->own_line == line->own_number &&
           strcmp(tally->file, line->file) == 0 && strcmp(tally->own_file, line->own_file) == 0;
}

ingot_tally *ingot_tally_of(ingot_event event, const char *name, int engine, const ingot_line *line)
{
    static const ingot_line nowhere;
    line = line ? line : &nowhere;
    ingot_hash hash = {0};
    ingot_hash_word(&hash, (uint64_t)line->number);
    ingot_hash_word(&hash, (uint64_t)line->own_number);
    ingot_hash_string(&hash, line->file);
    ingot_hash_string(&hash, name);
    entry **bucket = &buckets[hash.low % BUCKETS];
    for (entry *known = *bucket; known; known = known->next_in_bucket)
        if (known->tally.event == event && known->tally.engine == engine &&
            is_at(&known->tally, line) && strcmp(known->tally.name, name) == 0)
            return &known->tally;
    if (count >= MOST_TALLIES && (*name || line != &nowhere))
        return ingot_tally_of(event, "", engine, NULL);
    static ingot_tally lost;
    entry *fresh = add_entry(bucket, event, name, engine, line);
    return fresh ? &fresh->tally : &lost;
}

ingot_tally *ingot_tallies_detach(void)
{
    ingot_tally *all = latest;
    memset((void *)buckets, 0, sizeof buckets);
    latest = NULL;
    count = 0;
    return all;
}

void ingot_tallies_free(ingot_tally *newest)
{
    while (newest) {
        ingot_tally *gone = newest;
        newest = gone->older;
        ingot_free(gone);
    }
}
