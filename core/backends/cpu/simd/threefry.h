/* threefry.h: the block function Threefry-2x32-20, of Salmon, Moraes, Dror and Shaw (2011).
 *
 * It only adds, rotates and XORs 32-bit words, which every processor does at full speed. The text
 * serves vectors and a GPU's scalars alike. */
#ifndef INGOT_SIMD_THREEFRY_H
#define INGOT_SIMD_THREEFRY_H

#ifndef ROTATED
#define ROTATED(x, bits) ((x) << (bits) | (x) >> (32 - (bits)))
#endif

#define THREEFRY_MIX(x, y, turn) \
    (x) += (y);                  \
    (y) = ROTATED(y, turn) ^ (x)

#define THREEFRY_FOUR_ROUNDS(x, y, a, b, c, d, key_x, key_y) \
    THREEFRY_MIX(x, y, a);                                   \
    THREEFRY_MIX(x, y, b);                                   \
    THREEFRY_MIX(x, y, c);                                   \
    THREEFRY_MIX(x, y, d);                                   \
    (x) += (key_x);                                          \
    (y) += (key_y)

/* Encrypts the unsigned variables x and y, under the key k0, k1. */
#define THREEFRY_ENCRYPT(x, y, k0, k1)                                                \
    (x) += (k0);                                                                      \
    (y) += (k1);                                                                      \
    THREEFRY_FOUR_ROUNDS(x, y, 13, 15, 26, 6, k1, ((k0) ^ (k1) ^ 0x1bd11bdaU) + 1U);  \
    THREEFRY_FOUR_ROUNDS(x, y, 17, 29, 16, 24, (k0) ^ (k1) ^ 0x1bd11bdaU, (k0) + 2U); \
    THREEFRY_FOUR_ROUNDS(x, y, 13, 15, 26, 6, k0, (k1) + 3U);                         \
    THREEFRY_FOUR_ROUNDS(x, y, 17, 29, 16, 24, k1, ((k0) ^ (k1) ^ 0x1bd11bdaU) + 4U); \
    THREEFRY_FOUR_ROUNDS(x, y, 13, 15, 26, 6, (k0) ^ (k1) ^ 0x1bd11bdaU, (k0) + 5U)

#endif
