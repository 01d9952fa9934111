/* print_rows.c: the schedule of a kernel with reduced dimensions.
 *
 * A group holds whole rows, each with a power of two of threads, its lanes. The launch chooses how
 * many, so one kernel serves rows of any length. Lanes take a row's points in turn, once for each
 * phase, and then fold. A scatter needs no atomics: the lanes divide the targets
 * between them, and each goes through the whole row, so collisions resolve in the CPU's order. */
#include "backends/gpu/loop.h"
#include "base/dtype.h"
#include "ir/print.h"

static bool is_of_row(const ingot_printer *p, int i)
{
    return !(p->dependence[i].varies & ingot_ir_reduced(p->ir));
}

/* True if the store `i` writes a memory that the kernel also reads. */
static bool is_in_place(const ingot_ir *ir, int i)
{
    int binding = ir->operands[ir->instrs[i].ref].binding;
    for (int j = 0; j < ir->instr_count; j++)
        if (ir->instrs[j].opcode == INGOT_LOAD &&
            ir->operands[ir->instrs[j].ref].binding == binding)
            return true;
    return false;
}

/* The pass that folds or stores instruction `i` at each point, or -1. */
static int pass_of(const ingot_printer *p, int i)
{
    int opcode = p->ir->instrs[i].opcode;
    if (opcode == INGOT_REDUCE)
        return p->dependence[i].phase - 1;
    if (opcode != INGOT_STORE || is_of_row(p, i))
        return -1;
    return is_in_place(p->ir, i) ? p->last_phase : p->dependence[i].phase;
}

static void print_vectors_first(ingot_printer *p)
{
    int last = p->ir->rank - p->ir->reduced_rank - 1;
    ingot_field_name vectors = ingot_use_field(p, INGOT_FIELD_SIZE, last - 1, 0);
    ingot_text_add(&p->body,
                   "const position vectors = %s, height = %s, within = row %% (vectors * height);\n"
                   "row += within %% vectors * height + within / vectors - within;\n",
                   vectors.text, ingot_use_field(p, INGOT_FIELD_SIZE, last, 0).text);
}

static void print_opening(ingot_printer *p, const char *group)
{
    ingot_text *out = &p->body;
    if (p->last_phase)
        ingot_text_add(out, "SHARED ulong scratch[GROUP];\n");
    ingot_text_add(out, "const uint lane_bits = (uint)%s, row_bits = %d - lane_bits;\n",
                   ingot_use_field(p, INGOT_FIELD_LANE_BITS, 0, 0).text, INGOT_GPU_GROUP_BITS);
    ingot_text_add(out, "const uint part_bits = (uint)%s, lanes = 1U << lane_bits;\n",
                   ingot_use_field(p, INGOT_FIELD_PART_BITS, 0, 0).text);
    /* Neighbouring threads are to read neighbouring memory. */
    if (p->ir->along)
        ingot_text_add(out, "const uint lane_step = 1, lane = thread_id & (lanes - 1);\n"
                            "const uint own_row = thread_id >> lane_bits;\n");
    else
        ingot_text_add(out, "const uint lane_step = 1U << row_bits, lane = thread_id >> row_bits;\n"
                            "const uint own_row = thread_id & (lane_step - 1);\n");
    ingot_text_add(out,
                   "position row = ((position)(%s >> part_bits) << row_bits) + own_row;\n"
                   "const bool live = row < %s;\n",
                   group, ingot_use_field(p, INGOT_FIELD_ROWS, 0, 0).text);
    ingot_text_add(out, "const position points = live ? %s : 0;\n",
                   ingot_use_field(p, INGOT_FIELD_END_POINT, 0, 0).text);
    if (p->variant.schedule == INGOT_LOOP_VECTORS_FIRST)
        print_vectors_first(p);
    ingot_print_coordinates(p, "row", 0, p->ir->rank - p->ir->reduced_rank);
}

/* Declares what is the same all along the row and known by this pass. */
static void print_row_values(ingot_printer *p, int pass)
{
    for (int i = 0; i < p->ir->instr_count; i++)
        p->wanted[i] = is_of_row(p, i) && p->dependence[i].phase <= pass &&
                       !ingot_instr_stores(&p->ir->instrs[i]);
    p->guards_loads = true;
    ingot_print_wanted(p);
    p->guards_loads = false;
}

static void open_loop(ingot_printer *p, const char *first, const char *step)
{
    ingot_text_add(&p->body, "for (position point = %s; point < points; point += %s) {\n", first,
                   step);
    ingot_print_coordinates(p, "point", p->ir->rank - p->ir->reduced_rank, p->ir->rank);
}

static void close_loop(ingot_printer *p)
{
    ingot_text_add(&p->body, "}\n");
    for (int i = 0; i < p->ir->instr_count; i++)
        p->in_scope[i] &= is_of_row(p, i);
}

static void print_fold(ingot_printer *p, int i)
{
    const ingot_instr *instr = &p->ir->instrs[i];
    const char *name = ingot_opcodes[instr->detail].name;
    const char *type = ingot_dtype_name(instr->type);
    bool defined = false;
    for (int j = 0; j < p->ir->instr_count; j++) {
        const ingot_instr *other = &p->ir->instrs[j];
        defined |= p->in_scope[j] && other->opcode == INGOT_REDUCE &&
                   other->detail == instr->detail && other->type == instr->type;
    }
    if (!defined)
        ingot_text_add(&p->definitions, "DEFINE_FOLD(_%s_%s, v%s, _%s, %s)\n", name, type, type,
                       type, ingot_dtype_size(instr->type) == 8 ? "ulong" : "uint");
    ingot_text_add(&p->body,
                   "t%d = v_fold_%s_%s(t%d, scratch, thread_id, lane, lanes, lane_step);\n", i,
                   name, type, i);
    p->in_scope[i] = true;
}

static void print_pass(ingot_printer *p, int pass)
{
    const ingot_ir *ir = p->ir;
    ingot_text *out = &p->body;
    int16_t members[INGOT_MAX_INSTRS];
    int count = 0;
    for (int i = 0; i < ir->instr_count; i++) {
        const ingot_instr *instr = &ir->instrs[i];
        if (pass_of(p, i) != pass)
            continue;
        members[count++] = (int16_t)i;
        ingot_want_arguments(p, i);
        if (instr->opcode == INGOT_REDUCE) {
            ingot_text_add(out, "v%s t%d = ", ingot_dtype_name(instr->type), i);
            ingot_print_scalar(out, instr->type, ingot_reduce_identity(instr->detail, instr->type));
            ingot_text_add(out, ";\n");
        }
    }
    if (!count)
        return;
    open_loop(p, "lane", "lanes");
    ingot_print_wanted(p);
    for (int m = 0; m < count; m++) {
        int i = members[m];
        const ingot_instr *instr = &ir->instrs[i];
        if (instr->opcode == INGOT_REDUCE)
            ingot_text_add(out, "t%d = v_%s_%s(t%d, t%d);\n", i, ingot_opcodes[instr->detail].name,
                           ingot_dtype_name(instr->type), i, instr->args[0]);
        else
            ingot_print_store(p, i);
    }
    close_loop(p);
    for (int m = 0; m < count; m++)
        if (ir->instrs[members[m]].opcode == INGOT_REDUCE)
            print_fold(p, members[m]);
}

static void print_scatter(ingot_printer *p, int i)
{
    ingot_value offset = p->ir->instrs[i].args[1];
    open_loop(p, ingot_use_field(p, INGOT_FIELD_FIRST_POINT, 0, 0).text, "1");
    p->wanted[offset] = true;
    ingot_print_wanted(p);
    ingot_text_add(&p->body,
                   "if (owner_of(t%d, lane_bits + part_bits) !=\n"
                   "    ((group & ((1U << part_bits) - 1)) << lane_bits) + lane)\n"
                   "    continue;\n",
                   offset);
    ingot_want_arguments(p, i);
    ingot_print_wanted(p);
    ingot_print_store(p, i);
    close_loop(p);
}

/* Holds back the stores of a row, or those of its points, until other lanes have read. */
static void print_barrier_before_stores(ingot_printer *p, bool of_row)
{
    for (int i = 0; i < p->ir->instr_count; i++) {
        if (p->ir->instrs[i].opcode == INGOT_STORE && is_of_row(p, i) == of_row &&
            is_in_place(p->ir, i)) {
            ingot_text_add(&p->body, "GLOBAL_BARRIER();\n");
            return;
        }
    }
}

void ingot_print_rows(ingot_printer *p, const char *group, bool with_scatters)
{
    const ingot_ir *ir = p->ir;
    print_opening(p, group);
    for (int pass = 0; pass < p->last_phase; pass++) {
        print_row_values(p, pass);
        print_pass(p, pass);
    }
    print_row_values(p, p->last_phase);

    bool scatters = false;
    for (int i = 0; i < ir->instr_count; i++) {
        if (ir->instrs[i].opcode == INGOT_SCATTER && with_scatters) {
            print_scatter(p, i);
            scatters = true;
        }
    }
    if (scatters)
        print_barrier_before_stores(p, false);
    print_pass(p, p->last_phase);

    print_barrier_before_stores(p, true);
    ingot_text_add(&p->body, "if (live && lane == 0) {\n");
    for (int i = 0; i < ir->instr_count; i++)
        if (ir->instrs[i].opcode == INGOT_STORE && is_of_row(p, i))
            ingot_print_store(p, i);
    ingot_text_add(&p->body, "}\n");
}
