/* residence.h: the slots of ingot_device_vtable for a memory that has been on the GPU. */
#ifndef INGOT_GPU_RESIDENCE_H
#define INGOT_GPU_RESIDENCE_H

#include "engine/engine.h"

ingot_fence ingot_residence_fence(const ingot_memory *memory, ingot_access access);
ingot_error *ingot_residence_for_host(ingot_memory *memory, ingot_access access);
ingot_location ingot_residence_locate(const ingot_memory *memory);
void ingot_residence_discard(ingot_memory *memory, bool is_held);
bool ingot_residence_recycle(ingot_memory *memory);
bool ingot_residence_end(ingot_memory *memory);

#endif
