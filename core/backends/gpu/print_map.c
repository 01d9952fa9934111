/* print_map.c: the schedule of a kernel that reduces nothing. Threads take points in turn. */
#include "backends/gpu/printer.h"

void ingot_print_point(ingot_printer *p, const char *flat)
{
    const ingot_ir *ir = p->ir;
    ingot_print_coordinates(p, flat, 0, ir->rank);
    for (int i = 0; i < ir->instr_count; i++)
        if (ingot_instr_stores(&ir->instrs[i]))
            ingot_want_arguments(p, i);
    ingot_print_wanted(p);
    for (int i = 0; i < ir->instr_count; i++)
        if (ingot_instr_stores(&ir->instrs[i]))
            ingot_print_store(p, i);
}

void ingot_print_map(ingot_printer *p)
{
    ingot_field_name points = ingot_use_field(p, INGOT_FIELD_ROWS, 0, 0);
    ingot_text_add(&p->body,
                   "for (position point = (position)group * GROUP + thread_id; point < %s; "
                   "point += %s) {\n",
                   points.text, ingot_use_field(p, INGOT_FIELD_THREADS, 0, 0).text);
    ingot_print_point(p, "point");
    ingot_text_add(&p->body, "}\n");
}
