/* print_matmul.c: the schedule of a matmul, around prelude/matmul.h. Its epilogue is a kernel that
 * reduces nothing, run at the point that has the number of each result. */
#include "backends/gpu/matmul.h"

/* Declares the `factor` that is called `name`, for one of the two inputs. */
static void print_factor(ingot_printer *p, const char *name, int matrix)
{
    bool is_b = matrix == INGOT_MATMUL_B;
    ingot_field_name offset = ingot_use_field(p, INGOT_FIELD_ROUTINE_OFFSET, matrix, 0);
    ingot_field_name batch = ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, 0);
    ingot_field_name across = ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, is_b ? 2 : 1);
    ingot_field_name depth = ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, is_b ? 1 : 2);
    ingot_text_add(&p->body,
                   "const factor %s = place_factor(%s + batch * %s + %s * %s,\n"
                   "    %s, %s, %s, %s < %s, thread_id);\n",
                   name, offset.text, batch.text, is_b ? "first_column / PARTS" : "first_row",
                   across.text, across.text, depth.text,
                   is_b ? "n - first_column" : "m - first_row", depth.text, across.text);
}

void ingot_print_matmul(ingot_printer *p)
{
    ingot_variant variant = p->variant;
    ingot_print_element(p);
    ingot_print_tile(p);
    ingot_text *out = &p->body;
    ingot_text_add(out, "SHARED float4 slices[SHARED_ELEMENTS * sizeof(element) / 16];\n");
    for (int e = 0; e < 3; e++)
        ingot_text_add(out, "const position %c = %s;\n", "mnk"[e],
                       ingot_use_field(p, INGOT_FIELD_EXTENT, e, 0).text);
    ingot_text_add(out, "const uint high = (uint)((m + EDGE - 1) / EDGE);\n"
                        "const uint broad = (uint)((n + EDGE - 1) / EDGE);\n"
                        "const position batch = group / broad / high;\n"
                        "const position first_row = (position)(group / broad %% high) * EDGE;\n"
                        "const position first_column = (position)(group %% broad) * EDGE;\n");
    ingot_text_add(out,
                   "const position whole_k = %s, k_left = whole_k - batch * k;\n"
                   "const position depth = whole_k && k_left < k ? k_left : k;\n",
                   ingot_use_field(p, INGOT_FIELD_ROUTINE_SIZE, INGOT_MATMUL_WHOLE_K, 0).text);
    print_factor(p, "left", INGOT_MATMUL_A);
    print_factor(p, "right", INGOT_MATMUL_B);
    ingot_text_add(
        out,
        "element results[RESULTS];\n"
        "multiply(m%d, left, m%d, right, depth, (SHARED element *)slices, thread_id, results);\n"
        "%sfor (uint i = 0; i < RESULTS; i++) {\n"
        "const position row = first_row + RESULT_ROW(i, thread_id);\n"
        "const position column = first_column + RESULT_COLUMN(i, thread_id);\n"
        "if (row >= m || column >= n)\n"
        "    continue;\n"
        "const position point = (batch * m + row) * n + column;\n"
        "const element result = results[i];\n",
        variant.bindings[INGOT_MATMUL_A], variant.bindings[INGOT_MATMUL_B],
        p->ir ? "#pragma unroll 1\n" : "");
    ingot_print_result(p, INGOT_MATMUL_OUT);
    ingot_text_add(out, "}\n");
}
