/* kernels.h: the table of kernels, one for each distinct IR. Used under the lock. */
#ifndef INGOT_KERNELS_H
#define INGOT_KERNELS_H

#include "ir/ir.h"

typedef struct ingot_engine ingot_engine;

/* One IR, shared by all plans that use it. */
typedef struct {
    ingot_ir ir;
    ingot_hash hash;
    int cost; /* of one point */
    bool uses_f64, scatters;
    char name[64];                      /* the ops that first made it, for messages */
    void *prepared[INGOT_ENGINE_COUNT]; /* each engine's own, freed by its `forget` */
} ingot_kernel;

/* Returns the kernel with this IR, which is copied if it is new. The table owns it. */
ingot_error *ingot_kernel_intern(const ingot_ir *ir, const char *name, ingot_kernel **out);
int ingot_kernel_count(void);
int64_t ingot_kernel_instr_count(void); /* of all together, which is what their memory follows */

/* No plan may remain. `engines` is by id, with NULL for one that is not open. */
void ingot_kernels_clear(ingot_engine *const *engines);

#endif
