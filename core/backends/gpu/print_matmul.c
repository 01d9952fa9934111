/* print_matmul.c: the schedules of a matmul, around prelude/matmul.h and prelude/few_rows.h. Its
 * epilogue is a kernel that reduces nothing, run at the point that has the number of each result.
 */
#include "backends/gpu/matmul.h"

static const char few_rows[] = {
#include "backends/gpu/prelude/few_rows.h.inc"
    0};

/* The arguments that place a group's part of one of the two inputs: its start, its strides across
 * and along the sum, and how much of it is left across. */
static void print_place(ingot_printer *p, int matrix)
{
    bool is_b = matrix == INGOT_MATMUL_B;
    ingot_field_name offset = ingot_use_field(p, INGOT_FIELD_ROUTINE_OFFSET, matrix, 0);
    ingot_field_name batch = ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, 0);
    ingot_field_name across = ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, is_b ? 2 : 1);
    ingot_field_name depth = ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, is_b ? 1 : 2);
    ingot_text_add(&p->body, "%s + batch * %s + %s * %s,\n    %s, %s, %s", offset.text, batch.text,
                   is_b ? "first_column / PARTS" : "first_row", across.text, across.text,
                   depth.text, is_b ? "n - first_column" : "m - first_row");
}

/* Declares the `factor` that is called `name`. */
static void print_factor(ingot_printer *p, const char *name, int matrix)
{
    int along = matrix == INGOT_MATMUL_B ? 1 : 2;
    ingot_text_add(&p->body, "const factor %s = place_factor(", name);
    print_place(p, matrix);
    ingot_field_name depth = ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, along);
    ingot_text_add(&p->body, ", %s < %s, thread_id);\n", depth.text,
                   ingot_use_field(p, INGOT_FIELD_MATRIX_STRIDE, matrix, 3 - along).text);
}

/* A group has `height` by `width` results. */
static void print_opening(ingot_printer *p, const char *height, const char *width)
{
    ingot_text *out = &p->body;
    ingot_text_add(out, "SHARED float4 slices[SHARED_ELEMENTS * sizeof(element) / 16];\n");
    for (int e = 0; e < 3; e++)
        ingot_text_add(out, "const position %c = %s;\n", "mnk"[e],
                       ingot_use_field(p, INGOT_FIELD_EXTENT, e, 0).text);
    ingot_text_add(out,
                   "const uint height = %s, high = (uint)((m + height - 1) / height);\n"
                   "const uint width = %s, broad = (uint)((n + width - 1) / width);\n"
                   "const position batch = group / broad / high;\n"
                   "const position first_row = (position)(group / broad %% high) * height;\n"
                   "const position first_column = (position)(group %% broad) * width;\n",
                   height, width);
    ingot_text_add(out,
                   "const position whole_k = %s, k_left = whole_k - batch * k;\n"
                   "const position depth = whole_k && k_left < k ? k_left : k;\n"
                   "element results[RESULTS];\n",
                   ingot_use_field(p, INGOT_FIELD_ROUTINE_SIZE, INGOT_MATMUL_WHOLE_K, 0).text);
}

/* `row` and `column` place result i in the group's. */
static void print_results(ingot_printer *p, const char *row, const char *column)
{
    ingot_text_add(&p->body,
                   "%sfor (uint i = 0; i < RESULTS; i++) {\n"
                   "const position row = first_row + %s;\n"
                   "const position column = first_column + %s;\n"
                   "if (row >= m || column >= n)\n"
                   "    continue;\n"
                   "const position point = (batch * m + row) * n + column;\n"
                   "const element result = results[i];\n",
                   p->ir ? "#pragma unroll 1\n" : "", row, column);
    ingot_print_result(p, INGOT_MATMUL_OUT);
    ingot_text_add(&p->body, "}\n");
}

static void print_tiles(ingot_printer *p)
{
    ingot_print_tile(p);
    print_opening(p, "EDGE", "EDGE");
    print_factor(p, "left", INGOT_MATMUL_A);
    print_factor(p, "right", INGOT_MATMUL_B);
    ingot_text_add(
        &p->body,
        "multiply(m%d, left, m%d, right, depth, (SHARED element *)slices, thread_id, results);\n",
        p->variant.bindings[INGOT_MATMUL_A], p->variant.bindings[INGOT_MATMUL_B]);
    print_results(p, "RESULT_ROW(i, thread_id)", "RESULT_COLUMN(i, thread_id)");
}

static void print_few_vectors(ingot_printer *p)
{
    static const char *const spans[] = {"VECTORS", "SPAN"};
    static const char *const places[] = {"RESULT_VECTOR(i, thread_id)", "RESULT_LINE(thread_id)"};
    bool few_columns = p->variant.schedule & INGOT_MATMUL_FEW_COLUMNS;
    ingot_text_add(&p->definitions,
                   "#define VECTORS %d\n#define SPAN %d\n#define PARTS 1\n"
                   "#define LOAD_VECTOR LOAD_%c\n#define LOAD_MATRIX LOAD_%c\n%s",
                   p->variant.schedule - few_columns, INGOT_MATMUL_SPAN, "AB"[few_columns],
                   "BA"[few_columns], few_rows);
    print_opening(p, spans[few_columns], spans[!few_columns]);
    ingot_text_add(&p->body, "multiply(");
    for (int turn = 0; turn < 2; turn++) {
        int matrix = turn == few_columns ? INGOT_MATMUL_A : INGOT_MATMUL_B;
        ingot_text_add(&p->body, "m%d, ", p->variant.bindings[matrix]);
        print_place(p, matrix);
        ingot_text_add(&p->body, ",\n    ");
    }
    ingot_text_add(&p->body, "depth, (SHARED element *)slices, thread_id, results);\n");
    print_results(p, places[few_columns], places[!few_columns]);
}

static void print_load(ingot_printer *p, int factor)
{
    ingot_dtype source = p->variant.cast_from[factor];
    ingot_text_add(&p->definitions, "#define LOAD_%c", "AB"[factor]);
    if (source)
        ingot_text_add(&p->definitions, "(memory, at) v_narrow_%s(v_load_%s(memory, at))\n",
                       ingot_dtype_name(p->variant.dtype), ingot_dtype_name(source));
    else
        ingot_text_add(&p->definitions, " LOAD\n");
}

void ingot_print_matmul(ingot_printer *p)
{
    ingot_print_element(p);
    print_load(p, 0);
    print_load(p, 1);
    if (p->variant.schedule == INGOT_MATMUL_BY_SYSTEM)
        ingot_print_system_product(p);
    else if (p->variant.schedule)
        print_few_vectors(p);
    else
        print_tiles(p);
}
