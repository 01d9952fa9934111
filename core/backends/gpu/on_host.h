/* on_host.h: the words of the kernels' language, for a part of prelude/ that the host runs too. */
#ifndef INGOT_GPU_ON_HOST_H
#define INGOT_GPU_ON_HOST_H

#include <stdint.h>

#define GLOBAL
#define PRIVATE
#define FUNCTION static inline

/* Not typedefs, since some C libraries have their own. */
#define uchar uint8_t
#define uint uint32_t
#define ulong uint64_t

typedef int64_t position;

#endif
