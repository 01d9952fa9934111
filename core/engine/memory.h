/* memory.h: blocks of memory, pooled and counted against the budget. Used under the lock. */
#ifndef INGOT_MEMORY_H
#define INGOT_MEMORY_H

#include "ingot.h"

typedef struct ingot_residence ingot_residence;

typedef struct ingot_memory {
    void *host;
    size_t capacity;
    void (*release)(void *); /* NULL unless adopted */
    void *context;
    struct ingot_memory *next; /* in the pool */
    uint64_t pooled_at;
    ingot_residence *residence; /* NULL until a GPU uses it */
    ingot_error *failure;       /* of the GPU work that should have written it */
    bool blank;                 /* nothing has been put in it */
    bool exposed;               /* its address has escaped, so it stays on the host */
    uint16_t plans_served;      /* with its present contents or their updates */
} ingot_memory;

/* Bytes since the process started, with nothing taken off. */
typedef struct {
    int64_t allocated, reserved;
} ingot_turnover;

extern ingot_turnover ingot_memory_turnover;

void ingot_memory_set_budget(size_t total, double fraction);

/* Lowers the default budget to what a GPU that shares the host's memory can use well. */
void ingot_memory_fit_gpu(size_t working_set);

/* Fails if `bytes` could never be had, however much were freed. */
ingot_error *ingot_memory_check(size_t bytes);

/* Makes room for `bytes` that somebody else allocates, given that `freeable` bytes could go. */
ingot_error *ingot_memory_expect(size_t bytes, size_t freeable);

/* Shrinks the pool by what the host is about to copy out, so that the process does not grow. */
void ingot_memory_hand_out(size_t bytes);

ingot_error *ingot_memory_acquire(size_t bytes, ingot_memory **out);
ingot_error *ingot_memory_adopt(void *data, size_t bytes, void (*release)(void *), void *context,
                                ingot_memory **out);
/* Adopts `data`, which is never released, in the place of a block that is no smaller. */
ingot_error *ingot_memory_replace(ingot_memory **memory, void *data, size_t bytes);
void ingot_memory_release(ingot_memory *memory); /* accepts NULL */
void ingot_memory_trim(void);                    /* empties the pool */

/* Forgets the contents, for a new owner. False if a lost GPU may still write to it: it then fails
 * whoever uses it. */
bool ingot_memory_recycle(ingot_memory *memory);

/* Copies the contents to a new block, and leaves the old one to a lost GPU that may still write to
 * it. False if that cannot be done. */
bool ingot_memory_move(ingot_memory *memory);

void ingot_memory_clear_failure(ingot_memory *memory); /* clears its failure */

/* Makes `host` safe to use in this way. All host access goes through here. */
ingot_error *ingot_memory_for_host(ingot_memory *memory, ingot_access access);

#endif
