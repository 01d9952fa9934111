/* rates.h: measuring an engine's rates. */
#ifndef INGOT_RATES_H
#define INGOT_RATES_H

#include "engine/engine.h"

/* Takes some tenths of a second, and a few tens of MiB. */
ingot_error *ingot_rates_measure(ingot_engine *engine, ingot_rates *out);

/* Runs one small job of each schedule, which on a GPU gives their kernels a trial. */
ingot_error *ingot_engine_exercise(ingot_engine *engine);

#endif
