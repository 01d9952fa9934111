/* printer.h: what the kinds share while they print the body of a kernel. */
#ifndef INGOT_GPU_PRINTER_H
#define INGOT_GPU_PRINTER_H

#include "backends/gpu/source.h"

enum {
    INGOT_MAX_FIELDS = INGOT_MAX_OPERANDS * (INGOT_MAX_RANK + 1) + INGOT_MAX_PARAMS +
    2 * INGOT_MAX_AXES + INGOT_GPU_ROUTINE_SIZES + 64
};

typedef struct {
    const ingot_ir *ir;
    ingot_variant variant;
    ingot_text definitions; /* come before the kernel */
    ingot_text body;
    const char *system_program; /* if set, it is built instead, and its arguments are the fields */
    bool guards_loads;          /* by the variable `live` */
    const char *result;         /* in an epilogue, the variable that stands for `result_binding` */
    int result_binding;
    int last_phase;
    int field_count;
    ingot_field fields[INGOT_MAX_FIELDS];
    ingot_dependence dependence[INGOT_MAX_INSTRS];
    bool wanted[INGOT_MAX_INSTRS];
    bool in_scope[INGOT_MAX_INSTRS];
} ingot_printer;

typedef struct {
    char text[32];
} ingot_field_name;

ingot_field_name ingot_name_field(const ingot_printer *p, ingot_field field);

/* Adds a member to the argument block if it is new, and gives the expression that reads it. */
ingot_field_name ingot_use_field(ingot_printer *p, int id, int i, int j);

/* Declares c<first> to c<end - 1>: the position in those dimensions that `flat` counts up to. */
void ingot_print_coordinates(ingot_printer *p, const char *flat, int first, int end);

/* Declares the wanted values and what they need, except those in scope; then none is wanted. */
void ingot_print_wanted(ingot_printer *p);

/* Wants the arguments of instruction `i`. */
void ingot_want_arguments(ingot_printer *p, int i);

/* Declares at<i>, the element that store or scatter `i` writes. A scatter's offset is in scope. */
void ingot_print_target(ingot_printer *p, int i);

void ingot_print_store(ingot_printer *p, int i); /* or scatter; its arguments are in scope */

/* Computes and stores the point that `flat` counts up to, in a kernel that reduces nothing. */
void ingot_print_point(ingot_printer *p, const char *flat);

/* For routines */

/* Defines `element`, the type that it computes in, and LOAD and STORE for its inputs and result. */
void ingot_print_element(ingot_printer *p);

/* Declares `sizes`, a struct of that type whose members are the routine's sizes. */
void ingot_print_sizes(ingot_printer *p, const char *type);

typedef struct {
    char text[48];
} ingot_operand_text;

/* Its memory and its offset, as two arguments. */
ingot_operand_text ingot_name_operand(ingot_printer *p, int operand);

/* Passes the variable `result`, which is element number `point` of that operand, through the
 * epilogue if there is one, and stores it unless it is dropped. */
void ingot_print_result(ingot_printer *p, int operand);

#endif
