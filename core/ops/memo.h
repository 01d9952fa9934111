/* memo.h: remembers what lowerings made, so that a repeated call is not lowered again.
 *
 * A lowering that looks at no values depends only on its arguments' numbers and layouts, on the
 * sizes of their buffers, and on which of those are the same. Used under the lock. */
#ifndef INGOT_OPS_MEMO_H
#define INGOT_OPS_MEMO_H

#include "ops/op.h"

enum { INGOT_MEMO_WORDS = 96, INGOT_MEMO_BUFFERS = 16 };

typedef struct {
    int word_count; /* 0 if such a call is not remembered */
    int buffer_count;
    uint64_t digest;
    ingot_buffer *buffers[INGOT_MEMO_BUFFERS]; /* of the arguments, and then the new ones */
    uint64_t words[INGOT_MEMO_WORDS];
} ingot_memo_key;

/* `count` includes `out`. If the call is known, this fills its builder and its outcome, or fails
 * the builder, and returns true. The arguments may be any at all. */
bool ingot_memo_recall(ingot_call *c, int count, ingot_memo_key *key);

/* After a call that was not recalled has been lowered. */
void ingot_memo_keep(const ingot_call *c, ingot_memo_key *key);

void ingot_memo_clear(void);

#endif
