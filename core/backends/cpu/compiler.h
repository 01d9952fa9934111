/* compiler.h: turns kernel source into code with the system's C compiler, and caches it on disk.
 * Call these under the runtime's lock. */
#ifndef INGOT_COMPILER_H
#define INGOT_COMPILER_H

#include "backends/cpu/program.h"
#include "base/text.h"

typedef void (*ingot_compiled)(const ingot_block *);
typedef struct ingot_compilation ingot_compilation;

/* Takes the source, and loads its code if the cache has it. NULL if there is no memory. */
ingot_compilation *ingot_compilation_new(const ingot_isa *isa, ingot_text *source);

/* Builds it now. */
ingot_error *ingot_compilation_build(ingot_compilation *compilation);

/* Has it built in the background, once. `waste` is the time that interpreting is about to lose, as
 * a share of what the compile takes. Returns the reason, once, if the background compiler has given
 * up. */
ingot_error *ingot_compilation_request(ingot_compilation *compilation, double waste);

ingot_compiled
ingot_compilation_code(const ingot_compilation *compilation); /* NULL until it is built */
void ingot_compilation_free(ingot_compilation *compilation);

/* Ends the background compiler, and any compile that is under way. */
void ingot_compiler_stop(void);

#endif
