/* error.h: errors gain context on their way up. */
#ifndef INGOT_ERROR_H
#define INGOT_ERROR_H

#include "ingot.h"

/* Takes `cause` and puts the context before its message. Wrapping NULL yields NULL. */
ingot_error *ingot_error_wrap(ingot_error *cause, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
ingot_error *ingot_error_copy(const ingot_error *error) __attribute__((returns_nonnull));

/* For a failed allocation of bookkeeping. It allocates nothing itself. */
ingot_error *ingot_error_no_memory(void) __attribute__((returns_nonnull));

static inline bool ingot_error_is_memory(const ingot_error *error)
{
    return error && ingot_error_get_kind(error) == INGOT_ERROR_MEMORY;
}

static inline ingot_error *ingot_error_interrupted(void)
{
    return ingot_error_new(INGOT_ERROR_INTERRUPTED, "interrupted");
}

static inline bool ingot_error_is_interrupt(const ingot_error *error)
{
    return error && ingot_error_get_kind(error) == INGOT_ERROR_INTERRUPTED;
}

/* Takes the error, and gives it back unless it is for want of memory. */
static inline ingot_error *ingot_error_unless_memory(ingot_error *error)
{
    if (!ingot_error_is_memory(error))
        return error;
    ingot_error_free(error);
    return NULL;
}

#endif
