/* threefry_answers.h: the known answers for Threefry-2x32-20 that its authors publish with their
 * library Random123: a counter, a key and the result, each with its first word as the low half. */
#ifndef INGOT_TESTS_THREEFRY_ANSWERS_H
#define INGOT_TESTS_THREEFRY_ANSWERS_H

#include <stdint.h>

static const uint64_t threefry_answers[][3] = {
    {0, 0, 0x99ba4efe6b200159},
    {UINT64_MAX, UINT64_MAX, 0xbb002be71cb996fc},
    {0x85a308d3243f6a88, 0x0370734413198a2e, 0x483df7a0c4923a9c},
};

#endif
