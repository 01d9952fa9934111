/* compiler.h: turns kernel source into code with the system's C compiler, and caches it on disk.
 * Call these under the runtime's lock. */
#ifndef INGOT_COMPILER_H
#define INGOT_COMPILER_H

#include "backends/cpu/library.h"

typedef struct ingot_compilation ingot_compilation;

/* Takes the source, and loads its code if it has been built before. `cost` is that of one point.
 * NULL if there is no memory. */
ingot_compilation *ingot_compilation_new(const ingot_isa *isa, ingot_text *source, int cost);

/* Builds it now. */
ingot_error *ingot_compilation_build(ingot_compilation *compilation);

/* Has it built in the background, once, or else after the program's end. `lost_seconds` is what
 * doing without it has just cost. Returns the reason, once, if the background compiler has given
 * up. */
ingot_error *ingot_compilation_request(ingot_compilation *compilation, double lost_seconds);

ingot_compiled
ingot_compilation_code(const ingot_compilation *compilation); /* NULL until it is built */
void ingot_compilation_free(ingot_compilation *compilation);

/* Ends the background compiler, and any compile that is under way. */
void ingot_compiler_stop(void);

#endif
