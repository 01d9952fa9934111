/* host.h: the engine that hands routines to the host's own kernels (ingot_host.run_op). */
#ifndef INGOT_HOST_ENGINE_H
#define INGOT_HOST_ENGINE_H

#include "engine/engine.h"

/* It needs no opening, and its launches count as the CPU's. */
ingot_engine *ingot_host_engine(void);

#endif
