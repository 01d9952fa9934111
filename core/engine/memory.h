/* memory.h: blocks of memory, counted against the limit. Used under the lock. */
#ifndef INGOT_MEMORY_H
#define INGOT_MEMORY_H

#include "ingot.h"

typedef struct ingot_engine ingot_engine;
typedef struct ingot_residence ingot_residence;

/* What a routine has left with its result for its gradient. A copy of the result has neither. */
typedef struct {
    bool is_filled;  /* it has stored the result */
    void *workspace; /* of the host's kernel, which stores nothing in it */
    void (*free_workspace)(void *);
} ingot_keepsake;

typedef struct ingot_memory {
    void *host;
    size_t bytes, capacity;  /* what was asked for, and what it has */
    void (*release)(void *); /* NULL unless adopted */
    void *context;
    ingot_engine *device;       /* NULL until a GPU uses it */
    ingot_residence *residence; /* that engine's own state */
    ingot_error *failure;       /* of the GPU work that should have written it */
    bool blank;                 /* nothing has been put in it */
    bool exposed;               /* its address has escaped, so it stays on the host */
    uint16_t plans_served;      /* with its present contents or their updates */
    ingot_keepsake keepsake;

    /* The pool's. */
    uint64_t pooled_at;                 /* 0 while it is in use */
    struct ingot_memory *newer, *older; /* in its size class */
    struct ingot_memory *below, *above; /* the blocks that it touches, in the same mapping */
} ingot_memory;

typedef struct {
    int64_t requested;                     /* by the blocks in use, without their padding */
    int64_t ever_allocated, ever_reserved; /* since the process started, with nothing taken off */
} ingot_memory_counts;

extern ingot_memory_counts ingot_memory_totals;

/* The capacity of the smallest block that can hold `bytes`. */
size_t ingot_memory_footprint(size_t bytes);

/* A block is padded to a size class, which makes it easier to reuse, unless the limit is near. */
ingot_error *ingot_memory_acquire(size_t bytes, ingot_memory **out);
ingot_error *ingot_memory_acquire_unpadded(size_t bytes, ingot_memory **out);

/* For a block that the host is about to fill, which no GPU may still be using. */
ingot_error *ingot_memory_acquire_for_host(size_t bytes, ingot_memory **out);

/* Fails unless blocks with so much footprint in all fit under the limit. *padded says whether they
 * would with their padding too. */
ingot_error *ingot_memory_check_room(size_t footprint, bool *padded);

ingot_error *ingot_memory_adopt(void *data, size_t bytes, void (*release)(void *), void *context,
                                ingot_memory **out);
/* Adopts `data`, which is never released, in the place of a block that is no smaller. */
ingot_error *ingot_memory_replace(ingot_memory **memory, void *data, size_t bytes);
void ingot_memory_release(ingot_memory *memory); /* accepts NULL */

/* Gives the pages of a large block, whose contents do not matter, back to the system until they are
 * next touched. False if it is not the pool's alone. */
bool ingot_memory_drop_pages(ingot_memory *memory);

/* Adopts `data` in the place of those pages. */
void ingot_memory_take_over(ingot_memory *memory, void *data, void (*release)(void *),
                            void *context);

/* Copies the contents to a new block, and leaves the old one to a lost GPU that may still write to
 * it. False if that cannot be done. */
bool ingot_memory_move(ingot_memory *memory);

void ingot_memory_clear_failure(ingot_memory *memory);

/* Makes `host` safe to use in this way, which may wait. All host access goes through here. */
ingot_error *ingot_memory_for_host(ingot_memory *memory, ingot_access access);

/* Whether that would wait. */
bool ingot_memory_is_busy(const ingot_memory *memory, ingot_access access);

typedef struct {
    bool on_host, on_device; /* the contents are there, or will be once the device is done */
    bool in_use;             /* unfinished work writes it */
    bool is_busy;            /* taking it away from the device would wait */
} ingot_location;

ingot_location ingot_memory_locate(const ingot_memory *memory);

/* The size of the pool */

void ingot_memory_trim(void); /* empties it */

/* While it is frozen, no free block is used or destroyed. Returns whether it was. */
bool ingot_memory_freeze_pool(bool frozen);

/* Eager execution would have held `bytes` at once, so the pool may grow towards that. */
void ingot_memory_note_eager_peak(int64_t bytes);

/* Makes room for `bytes` that somebody else allocates, given that `freeable` bytes could go. */
ingot_error *ingot_memory_expect(size_t bytes, size_t freeable);

/* Shrinks the pool by what the host is about to allocate, so that the process does not grow. */
void ingot_memory_hand_out(size_t bytes);

#endif
