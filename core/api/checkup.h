/* checkup.h: testing each engine afresh, for `ingot doctor`.
 * Call these after an ingot_init with INGOT_ENGINE=cpu, in a process that does nothing else. */
#ifndef INGOT_CHECKUP_H
#define INGOT_CHECKUP_H

#include "ingot.h"

typedef struct {
    bool is_present, has_passed;
    bool is_automatic; /* `auto` would consider it */
    char device[128];
    char reason[1024];                       /* unless it has passed and is automatic */
    double bytes_per_s, multiply_adds_per_s; /* of an automatic GPU */
} ingot_checkup;

/* Compiles a few kernels into the empty folder `scratch`, and runs them. */
INGOT_API void ingot_check_cpu(const char *scratch, ingot_checkup *out);

/* Runs its self-test in a child process. The new verdict replaces the cached one. */
INGOT_API void ingot_check_gpu(ingot_engine_id engine, ingot_checkup *out);

#endif
