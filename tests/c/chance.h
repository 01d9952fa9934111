/* chance.h: repeatable random numbers, one stream to a test program. */
#ifndef INGOT_TESTS_CHANCE_H
#define INGOT_TESTS_CHANCE_H

#include <stdint.h>

static uint64_t chance_state = 1;

static inline int64_t below(int64_t limit)
{
    chance_state = chance_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int64_t)(chance_state >> 33) % limit;
}

#endif
