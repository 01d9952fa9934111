/* print_sorted_scatter.c: the schedule of a loop whose keys are sorted (see sorted_scatter.h).
 *
 * A thread has one span of a row's keys, and does every run of equal keys that starts there, to its
 * end. The terms are added in the CPU's order. But a span that lies wholly inside a run is summed
 * in an earlier stage, and counts as one term, so that no thread has much more to do than another.

 *
 * After a failed batch the keys and points may be anything. So a key is only ever compared, and a
 * point is clamped, which keeps every access in its memory. */
#include <stddef.h>

#include "backends/gpu/sorted_scatter.h"

enum { VALUE, OFFSET }; /* a scatter's arguments */

#define SIZE(p, member)                                                             \
    ingot_use_field(p, INGOT_FIELD_ROUTINE_SIZE,                                    \
                    offsetof(ingot_scatter_sizes, member) / sizeof(ingot_count), 0) \
        .text

static void print_opening(ingot_printer *p)
{
    ingot_text *out = &p->body;
    const uint8_t *bound = p->variant.bindings;
    int kept = p->ir->rank - p->ir->reduced_rank;
    ingot_text_add(
        &p->definitions,
        "#define KEY(place) v_load_%s(m%d, keys + (place))\n"
        "#define POINT(place) min((position)v_load_i64(m%d, keys + (place)), row_length - 1)\n"
        "#define SUM(number) ((GLOBAL ulong *)m%d)[sums + (number)]\n",
        ingot_dtype_name(p->variant.dtype), bound[INGOT_SCATTER_KEYS], bound[INGOT_SCATTER_POINTS],
        bound[INGOT_SCATTER_SUMS]);
    ingot_text_add(out, "const position rows = %s, span = %s;\n",
                   ingot_use_field(p, INGOT_FIELD_ROWS, 0, 0).text, SIZE(p, span));
    ingot_text_add(
        out,
        "const position row_length = %s, row = number %% rows;\n"
        "const position first = number / rows * span, end = min(first + span, row_length);\n",
        SIZE(p, length));
    ingot_print_coordinates(p, "row", 0, kept);
    ingot_text_add(out, "const position own_keys = 0");
    int strides = offsetof(ingot_scatter_sizes, strides) / sizeof(ingot_count);
    for (int d = 0; d < kept; d++)
        ingot_text_add(out, " + c%d * %s", d,
                       ingot_use_field(p, INGOT_FIELD_ROUTINE_SIZE, strides + d, 0).text);
    ingot_text_add(out, ";\n");
}

/* For the scatter that is the kernel's `ordinal`th. */
static void open_stage(ingot_printer *p, int stage, int ordinal)
{
    ingot_text_add(&p->body, "if (stage == %d) {\nconst position keys = own_keys + %d * %s;\n",
                   stage, ordinal, SIZE(p, keys));
    ingot_text_add(&p->body, "const position sums = %d * %s;\n", ordinal, SIZE(p, threads));
}

static void close_blocks(ingot_printer *p, int count)
{
    for (int i = 0; i < count; i++)
        ingot_text_add(&p->body, "}\n");
    memset(p->in_scope, 0, sizeof p->in_scope);
}

/* Declares an argument of scatter `i`, at the point whose key has the `place`. */
static void print_argument(ingot_printer *p, int i, int argument)
{
    ingot_print_coordinates(p, "POINT(place)", p->ir->rank - p->ir->reduced_rank, p->ir->rank);
    p->wanted[p->ir->instrs[i].args[argument]] = true;
    ingot_print_wanted(p);
}

static void print_span_sum(ingot_printer *p, int i)
{
    const ingot_instr *instr = &p->ir->instrs[i];
    const char *type = ingot_dtype_name(instr->type);
    ingot_text_add(&p->body,
                   "if (first && first + span == end && KEY(first - 1) == KEY(end - 1)) {\n"
                   "v%s sum = 0;\nfor (position place = first; place < end; place++) {\n",
                   type);
    print_argument(p, i, VALUE);
    ingot_text_add(
        &p->body,
        "sum = place == first ? t%d : v_add_%s(sum, t%d);\n}\nSUM(number) = v_raw_%s(sum);\n",
        instr->args[0], type, instr->args[0], type);
    close_blocks(p, 2);
}

static void print_adding(ingot_printer *p, int i)
{
    const ingot_instr *instr = &p->ir->instrs[i];
    const char *type = ingot_dtype_name(instr->type);
    const char *dtype = ingot_dtype_name(ingot_accessed_dtype(p->ir, instr));
    int binding = p->ir->operands[instr->ref].binding;
    ingot_text *out = &p->body;
    ingot_text_add(out, "position place = first, target;\n"
                        "while (first && place < end && KEY(place) == KEY(first - 1))\n"
                        "    place++;\n"
                        "while (place < end) {\n{\n");
    print_argument(p, i, OFFSET);
    ingot_print_target(p, i);
    ingot_text_add(out, "target = at%d;\n", i);
    close_blocks(p, 1);
    ingot_text_add(
        out,
        "v%s sum = v_load_%s(m%d, target);\n"
        "for (const v%s key = KEY(place); place < row_length && KEY(place) == key; place++) {\n",
        type, dtype, binding, ingot_dtype_name(p->variant.dtype));
    if (ingot_scatter_sums_spans(p->ir, instr))
        ingot_text_add(
            out,
            "if (place >= end && !(place & (span - 1)) && place + span <= row_length &&\n"
            "    KEY(place + span - 1) == key) {\n"
            "sum = v_add_%s(sum, v_bits_%s((%s)SUM(place / span * rows + row)));\n"
            "place += span - 1;\ncontinue;\n}\n",
            type, type, ingot_dtype_size(instr->type) == 8 ? "ulong" : "uint");
    print_argument(p, i, VALUE);
    ingot_text_add(out,
                   "sum = v_narrow_%s(v_add_%s(sum, t%d));\n}\nv_store_%s(m%d, target, sum);\n",
                   dtype, type, instr->args[VALUE], dtype, binding);
    close_blocks(p, 2);
}

/* The last of each run wins. */
static void print_replacing(ingot_printer *p, int i)
{
    ingot_text_add(&p->body, "for (position place = first; place < end; place++) {\n"
                             "if (place + 1 < row_length && KEY(place + 1) == KEY(place))\n"
                             "    continue;\n");
    p->wanted[p->ir->instrs[i].args[OFFSET]] = true;
    print_argument(p, i, VALUE);
    ingot_print_store(p, i);
    close_blocks(p, 2);
}

void ingot_print_sorted_scatter(ingot_printer *p)
{
    const ingot_ir *ir = p->ir;
    int stages = ingot_scatter_stages(ir);
    int scatters = ingot_count_scatters(ir);
    ingot_text_add(
        &p->body,
        "const uint stage_groups = (uint)%s, stage = group / stage_groups;\n"
        "const position number = (position)(group %% stage_groups) * GROUP + thread_id;\n",
        ingot_use_field(p, INGOT_FIELD_STAGE_GROUPS, 0, 0).text);
    ingot_text_add(&p->body, "if (stage < %d && number < %s) {\n", stages, SIZE(p, threads));
    print_opening(p);
    for (int i = 0, ordinal = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode != INGOT_SCATTER)
            continue;
        if (ingot_scatter_sums_spans(ir, instr)) {
            open_stage(p, 0, ordinal);
            print_span_sum(p, i);
        }
        open_stage(p, stages - scatters + ordinal, ordinal);
        (instr->detail ? print_adding : print_replacing)(p, i);
        ordinal++;
    }
    close_blocks(p, 1);
    if (ingot_only_scatters(ir))
        return;
    ingot_text_add(&p->body,
                   "if (stage < %d)\n    return;\n"
                   "const uint later_group = group - %d * stage_groups;\n",
                   stages, stages);
    ingot_print_rows(p, "later_group", false);
}
