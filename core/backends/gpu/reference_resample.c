/* reference_resample.c: the CPU's version of the GPU's resampling, which adds in double precision.
 */
#include <math.h>
#include <string.h>

#include "backends/gpu/reference.h"
#include "backends/gpu/resample.h"
#include "base/dtype.h"

#include "backends/gpu/on_host.h"

typedef int64_t coordinate;
typedef double real;
typedef const ingot_routine *source_memory;

static double scale_of(const ingot_axis_sizes *axis, bool is_wide)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } scale = {(uint64_t)axis->more_scale_bits << 32 | (uint64_t)axis->scale_bits};
    return is_wide ? scale.wide : scale.narrow;
}

static double rounded(double x, bool is_wide)
{
    return is_wide ? x : (float)x;
}

#define READ(routine, at) ingot_reference_read(routine, (routine)->operand_count - 1, at)
#define SCALE_OF(axis) scale_of(axis, s->has_wide_scales)
#define ROUNDED_TO_DTYPE(x) rounded(x, s->has_wide_scales)
#define METHOD s->method
#define RANK s->rank
#define IS_BACKWARD s->is_backward

#include "backends/gpu/prelude/resample.h"

static char *address_of(const ingot_routine *routine, int operand, int64_t at)
{
    return (char *)routine->memories[operand]->host +
           (routine->layouts[operand].offset + at) * ingot_dtype_size(routine->dtype);
}

ingot_error *ingot_resample_run(ingot_engine *engine, const ingot_routine *routine)
{
    (void)engine;
    const ingot_resample_sizes *s = ingot_resample_sizes_of(routine);
    int source = routine->operand_count - 1;
    ingot_error *err = ingot_reference_begin(routine);
    for (int64_t at = 0; at < s->count && !err; at++) {
        resampled found = resample(s, routine, 0, at);
        if (ingot_is_float(routine->dtype))
            ingot_reference_write(routine, INGOT_RESAMPLE_TARGET, routine->dtype, at, found.value);
        else
            memcpy(address_of(routine, INGOT_RESAMPLE_TARGET, at),
                   address_of(routine, source, found.place),
                   (size_t)ingot_dtype_size(routine->dtype));
        if (source > INGOT_RESAMPLE_INDICES)
            ingot_reference_write(routine, INGOT_RESAMPLE_INDICES, INGOT_I64, at,
                                  (double)found.place);
    }
    return err;
}
