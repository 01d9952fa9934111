/* simd.c: what the 32 lanes of a SIMD-group do together: shuffles, and 8x8 matrices of floats, of
 * which each lane holds two elements. */
#include <math.h>
#include <string.h>

#include "execute.h"
#include "runtime.h"

enum { SIDE = 8 };

/* What each lane brought to the last two meetings: a lane may be one meeting ahead of another. */
typedef struct {
    float a[SIDE * SIDE], b[SIDE * SIDE];
    uint64_t place[SIMD_WIDTH][2];
    uint32_t bits[SIMD_WIDTH], masks[SIMD_WIDTH];
} exchange;

static exchange exchanges[2];
static uint8_t turns[SIMD_WIDTH];

static size_t lane(void)
{
    return running.thread % SIMD_WIDTH;
}

static exchange *next_exchange(void)
{
    if (running.work->group_size % SIMD_WIDTH)
        kernel_violation("a SIMD-group function is used in a SIMD-group that is not full");
    return &exchanges[turns[lane()] ^= 1];
}

EXPORT uint32_t harness_shuffle_xor(uint32_t bits, uint32_t mask)
{
    exchange *shared = next_exchange();
    shared->bits[lane()] = bits;
    shared->masks[lane()] = mask;
    meet_simd_group(__builtin_return_address(0));
    if (mask != shared->masks[0])
        kernel_violation("the lanes of a SIMD-group shuffle by different masks");
    if (mask >= SIMD_WIDTH)
        kernel_violation("a shuffle names a lane that does not exist");
    return shared->bits[lane() ^ mask];
}

/* Moves this lane's elements to or from memory. */
EXPORT void harness_matrix_move(float *mine, float *memory, uint64_t row_length, bool transposed,
                                bool stores)
{
    exchange *shared = next_exchange();
    shared->place[lane()][0] = (uintptr_t)memory;
    shared->place[lane()][1] = row_length * 2 + transposed;
    meet_simd_group(__builtin_return_address(0));
    if (memcmp(shared->place[lane()], shared->place[0], sizeof shared->place[0]) != 0)
        kernel_violation("the lanes of a SIMD-group name different places for one matrix");
    for (size_t i = 0; i < 2; i++) {
        size_t row = (2 * lane() + i) / SIDE;
        size_t column = (2 * lane() + i) % SIDE;
        float *element =
            memory + (transposed ? column * row_length + row : row * row_length + column);
        check_access(element, sizeof *element, stores);
        *(stores ? element : &mine[i]) = stores ? mine[i] : *element;
    }
}

EXPORT void harness_matrix_multiply(float *d, const float *a, const float *b, const float *c)
{
    exchange *shared = next_exchange();
    memcpy(&shared->a[2 * lane()], a, 2 * sizeof *a);
    memcpy(&shared->b[2 * lane()], b, 2 * sizeof *b);
    meet_simd_group(__builtin_return_address(0));
    for (size_t i = 0; i < 2; i++) {
        size_t row = (2 * lane() + i) / SIDE;
        size_t column = (2 * lane() + i) % SIDE;
        float sum = c[i];
        for (size_t k = 0; k < SIDE; k++)
            sum = fmaf(shared->a[row * SIDE + k], shared->b[k * SIDE + column], sum);
        d[i] = sum;
    }
}
