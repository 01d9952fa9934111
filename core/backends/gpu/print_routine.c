/* print_routine.c: the parts of a kernel's text that every kind of routine has. */
#include <stdio.h>

#include "backends/gpu/kind.h"
#include "base/dtype.h"

/* Of one real number. */
static const char *stored_name(ingot_dtype dtype)
{
    return ingot_dtype_name(ingot_is_complex(dtype) ? ingot_value_type(dtype) : dtype);
}

void ingot_print_element(ingot_printer *p)
{
    ingot_text_add(&p->definitions,
                   "typedef position ingot_count;\ntypedef v%s element;\n"
                   "#define LOAD v_load_%s\n#define STORE v_store_%s\n",
                   ingot_dtype_name(ingot_value_type(p->variant.dtype)),
                   stored_name(p->variant.dtype), stored_name(p->variant.result_dtype));
}

void ingot_print_sizes(ingot_printer *p, const char *type)
{
    enum { IN_A_LINE = 5 };
    int count = ingot_gpu_kinds[p->variant.kind]->rank;
    ingot_text_add(&p->body, "const %s sizes = {\n", type);
    for (int i = 0; i < count; i++)
        ingot_text_add(&p->body, "%s,%c", ingot_use_field(p, INGOT_FIELD_ROUTINE_SIZE, i, 0).text,
                       (i + 1) % IN_A_LINE && i + 1 < count ? ' ' : '\n');
    ingot_text_add(&p->body, "};\n");
}

ingot_operand_text ingot_name_operand(ingot_printer *p, int operand)
{
    ingot_operand_text name;
    snprintf(name.text, sizeof name.text, "m%d, %s", p->variant.bindings[operand],
             ingot_use_field(p, INGOT_FIELD_ROUTINE_OFFSET, operand, 0).text);
    return name;
}

void ingot_print_result(ingot_printer *p, int operand)
{
    if (p->ir) {
        p->result = "result";
        p->result_binding = p->variant.bindings[operand];
        ingot_print_point(p, "point");
        p->result = NULL;
        ingot_text_add(&p->body, "if (%s)\n    ",
                       ingot_use_field(p, INGOT_FIELD_KEEPS_RESULT, 0, 0).text);
    }
    ingot_text_add(&p->body, "STORE(%s%s + point, result);\n", ingot_name_operand(p, operand).text,
                   ingot_is_complex(p->variant.dtype) ? " * 2" : "");
}
