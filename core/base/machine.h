/* machine.h: facts about the computer that this process runs on. */
#ifndef INGOT_MACHINE_H
#define INGOT_MACHINE_H

#include <stddef.h>

#include "base/hash.h"

/* A hash of the type of processor. Code built for one machine runs on any with the same hash. */
extern ingot_hash ingot_machine_identity;

/* Physical memory, or the limit of the process's control group if that is less. /proc and /sys are
 * looked for under `root`, which is empty outside tests. */
size_t ingot_machine_memory(const char *root);

#endif
