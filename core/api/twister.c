/* twister.c: the CPU's random stream, a block of words at a time and four words at once. */
#include <math.h>
#include <string.h>

#include "base/numeric.h"
#include "ingot.h"

enum { WORDS = INGOT_TWISTER_WORDS, SHIFT = 397, LANES = 4, MANTISSA = 53 };

typedef uint32_t quad __attribute__((vector_size(4 * LANES)));

static quad quad_at(const uint32_t *words)
{
    quad four;
    memcpy(&four, words, sizeof four);
    return four;
}

/* The recurrence, unrolled into a line: each new word follows from three that came before it. */
static void advance(ingot_twister *twister)
{
    uint32_t line[2 * WORDS];
    memcpy(line, twister->words, sizeof twister->words);
    for (int i = 0; i < WORDS; i += LANES) {
        quad next = quad_at(line + i + 1);
        quad joined = (quad_at(line + i) & 0x80000000U) | (next & 0x7fffffffU);
        quad fresh = quad_at(line + i + SHIFT) ^ joined >> 1 ^ (-(next & 1) & 0x9908b0dfU);
        memcpy(line + WORDS + i, &fresh, sizeof fresh);
    }
    memcpy(twister->words, line + WORDS, sizeof twister->words);
    twister->used = 0;
}

static void draw_words(ingot_twister *twister, uint32_t *out, int count)
{
    for (int done = 0; done < count;) {
        if (twister->used == WORDS)
            advance(twister);
        int taken = (int)ingot_least(count - done, WORDS - twister->used);
        memcpy(out + done, twister->words + twister->used, (size_t)taken * sizeof *out);
        twister->used += taken;
        done += taken;
    }
    for (int i = 0; i < count; i += LANES) {
        quad word = quad_at(out + i);
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c5680U;
        word ^= word << 15 & 0xefc60000U;
        word ^= word >> 18;
        memcpy(out + i, &word, sizeof word);
    }
}

void ingot_draw_bernoulli(ingot_twister *twister, double p, bool *out, int64_t count)
{
    /* The draw is a 53-bit integer over 2^53, so it compares with p exactly as integers do. */
    uint64_t threshold = (uint64_t)ceil(ldexp(p, MANTISSA));
    uint32_t words[WORDS] = {0};
    for (int64_t done = 0; done < count; done += WORDS / 2) {
        int64_t draws = ingot_least(count - done, WORDS / 2);
        draw_words(twister, words, 2 * (int)draws);
        for (int64_t i = 0; i < draws; i++) {
            uint64_t bits = (uint64_t)words[2 * i] << 32 | words[2 * i + 1];
            out[done + i] = (bits & ((1ULL << MANTISSA) - 1)) < threshold;
        }
    }
}
