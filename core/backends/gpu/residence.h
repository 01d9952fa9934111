/* residence.h: what the pool asks about a memory that has been on the GPU (memory->residence). */
#ifndef INGOT_GPU_RESIDENCE_H
#define INGOT_GPU_RESIDENCE_H

#include "engine/memory.h"

/* As ingot_memory_for_host. */
ingot_error *ingot_residence_for_host(ingot_memory *memory, ingot_access access);

/* Nobody will read the contents, so they are never fetched. */
void ingot_residence_discard(ingot_memory *memory);

/* Forgets the contents, for a new owner. False if the memory must be destroyed instead. */
bool ingot_residence_recycle(ingot_memory *memory);

/* Frees the residence. False if the device may still touch the host's bytes, which must then stay.
 */
bool ingot_residence_end(ingot_memory *memory);

typedef struct {
    bool on_host, on_device; /* the contents are there, or will be once the device is done */
    bool in_use;             /* by unfinished work */
} ingot_whereabouts;

/* For any memory. */
ingot_whereabouts ingot_residence_find(const ingot_memory *memory);

#endif
