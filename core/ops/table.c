/* table.c: numbers the overloads that the families name, on first use. */
#include "ops/table.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

enum { MAX_OVERLOADS = 768 };

static ingot_overload overloads[MAX_OVERLOADS];
static int overload_count;

static ingot_op_form form_of(const char *name)
{
    const char *overload = name + strcspn(name, ".");
    if (overload[-1] == '_')
        return INGOT_IN_PLACE;
    if (strstr(overload, "out") || strstr(overload, "Out") || strstr(overload, "grad_input"))
        return INGOT_OUT;
    return INGOT_FUNCTIONAL;
}

static int arity_of(const ingot_row *row)
{
    int arity = 0;
    while (arity < INGOT_MAX_PARAMETERS && row->signature[arity])
        arity++;
    return arity;
}

static void add_row(const ingot_row *row)
{
    for (const char *name = row->names; *name; name += strspn(name, " ")) {
        size_t length = strcspn(name, " ");
        assert(overload_count < MAX_OVERLOADS && length < sizeof overloads->name);
        ingot_overload *overload = &overloads[overload_count++];
        memcpy(overload->name, name, length);
        overload->row = row;
        overload->form = form_of(overload->name);
        overload->arity = arity_of(row);
        name += length;
    }
}

static void add_families(void)
{
#define AS_ROWS(family) ingot_##family##_rows,
    static const ingot_row *const families[] = {INGOT_FAMILIES(AS_ROWS) NULL};
    for (const ingot_row *const *family = families; *family; family++)
        for (const ingot_row *row = *family; row->names; row++)
            add_row(row);
}

int ingot_op_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_families);
    return overload_count;
}

const ingot_overload *ingot_overload_of(int op)
{
    return op >= 0 && op < ingot_op_count() ? &overloads[op] : NULL;
}

const char *ingot_op_name(int op)
{
    const ingot_overload *overload = ingot_overload_of(op);
    return overload ? overload->name : NULL;
}

int ingot_op_find(const char *name)
{
    int count = name ? ingot_op_count() : 0;
    for (int op = 0; op < count; op++)
        if (strcmp(overloads[op].name, name) == 0)
            return op;
    return -1;
}
