/* source.h: the generator. One text for each variant of a kernel, in either dialect. */
#ifndef INGOT_GPU_SOURCE_H
#define INGOT_GPU_SOURCE_H

#include "backends/gpu/dialect.h"
#include "backends/gpu/grid.h"
#include "backends/gpu/variant.h"
#include "base/text.h"

enum { INGOT_GPU_ARGUMENT_BYTES = 4096 };

/* The members of the argument block that a kernel of any kind may have. */
typedef enum {
    INGOT_FIELD_FIRST_GROUP,
    INGOT_FIELD_SIZE,       /* of the IR's dimension i */
    INGOT_FIELD_MULTIPLIER, /* with the shift, divides by that size */
    INGOT_FIELD_SHIFT,
    INGOT_FIELD_OFFSET, /* of the IR's operand i */
    INGOT_FIELD_STRIDE, /* of that operand along dimension j */
    INGOT_FIELD_PARAM,  /* i, of type j */
    INGOT_FIELD_AXIS_SIZE,
    INGOT_FIELD_AXIS_STRIDE,
    INGOT_FIELD_ROUTINE_SIZE,   /* i */
    INGOT_FIELD_ROUTINE_OFFSET, /* of its operand i */
    INGOT_FIELD_KEEPS_RESULT,
} ingot_common_field;

/* Each kind numbers its own from here. */
enum { INGOT_FIELD_OWN = 32 };

/* A member of the argument block. */
typedef struct {
    uint8_t id, i, j, bytes;
} ingot_field;

typedef struct {
    ingot_text text;
    size_t prelude_length;
    ingot_field *fields; /* in the block's order */
    int field_count;
    size_t argument_bytes;
} ingot_source;

/* `ir` is NULL for a routine with no epilogue. The caller frees `out` either way. */
ingot_error *ingot_source_generate(const ingot_dialect *dialect, const ingot_ir *ir,
                                   const ingot_variant *variant, ingot_source *out);
void ingot_source_free(ingot_source *source);

/* Fills source->argument_bytes of `block`. */
void ingot_source_pack(const ingot_source *source, const ingot_job *job, const ingot_grid *grid,
                       const ingot_piece *piece, void *block);

#endif
