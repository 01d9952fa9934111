/* Names in the generated code: t<i> is value i, a<i> its accumulator, c<i> its float64 total and
 * k<i> where it is kept; p<o> is operand o's address, and s<o>_<d> its stride along dimension d,
 * whose position is i<d>. `l` is the first lane of a vector and `n` the number of valid ones. */
#include "backends/cpu/source.h"

#include "backends/cpu/packed.h"
#include "base/dtype.h"
#include "ir/print.h"

/* A longer loop body is printed once for whole and ragged vectors alike, to halve compile time. */
enum { MAX_PRINTED_TWICE = 48 };
enum { PREFETCHED_BYTES = 2048, PREFETCHED_RUNS = 2 };
enum { MAX_UNROLLED = 16 }; /* instructions; a longer body hides the cost of its loop */

typedef struct {
    ingot_text *out;
    const ingot_schedule *schedule;
    const ingot_ir *ir;
    int fixed_lanes;
    int stage;
} printer;

#define PRINT(...) ingot_text_add(p->out, __VA_ARGS__)

const char *ingot_cpu_prelude(void)
{
    static const unsigned char text[] = {
    // clang-format off
#include "backends/cpu/simd/types.h.inc"
#include "backends/cpu/simd/arithmetic.h.inc"
#include "backends/cpu/simd/threefry.h.inc"
#include "backends/cpu/simd/bits.h.inc"
#include "backends/cpu/simd/convert.h.inc"
#include "backends/cpu/simd/division.h.inc"
#include "backends/cpu/simd/access.h.inc"
#include "backends/cpu/simd/terms.h.inc"
#include "backends/cpu/simd/elementary.h.inc"
#include "backends/cpu/simd/wide.h.inc"
#include "backends/cpu/simd/special.h.inc"
#include "backends/cpu/prelude/block.h.inc"
#include "backends/cpu/prelude/sum.h.inc"
#include "backends/cpu/prelude/packed.h.inc"
        // clang-format on
        0};
    return (const char *)text;
}

static const char *type_of(const printer *p, ingot_value value)
{
    return ingot_dtype_name(p->ir->instrs[value].type);
}

static void print_stride(const printer *p, int o, int dim)
{
    const ingot_operand *operand = &p->ir->operands[o];
    if (operand->dense >> dim & 1)
        PRINT("1");
    else if (operand->moves >> dim & 1)
        PRINT("s%d_%d", o, dim);
    else
        PRINT("0");
}

/* The element offset from p<o>. */
static void print_position(const printer *p, int o)
{
    const ingot_schedule *schedule = p->schedule;
    PRINT("(0");
    for (int d = schedule->outer < 0 ? 0 : schedule->outer; d < p->ir->rank; d++) {
        if (!(p->ir->operands[o].moves >> d & 1))
            continue;
        if (d == schedule->lane)
            PRINT(" + l * ");
        else
            PRINT(" + i%d * ", d);
        print_stride(p, o, d);
    }
    PRINT(")");
}

/* Prints "address, stride, lanes". `shift`, if any, is one offset for all lanes. */
static void print_place(const printer *p, ingot_value value, ingot_value shift)
{
    int o = p->ir->instrs[value].ref;
    PRINT("p%d + (", o);
    print_position(p, o);
    if (shift != INGOT_NO_VALUE)
        PRINT(" + v_first_i64(t%d)", shift);
    PRINT(") * %d, ", (int)ingot_dtype_size(p->ir->operands[o].dtype));
    print_stride(p, o, p->schedule->lane);
    PRINT(p->schedule->placements[value].wide ? ", n" : ", 1");
}

static void print_load(const printer *p, ingot_value value)
{
    const ingot_instr *instr = &p->ir->instrs[value];
    ingot_value offset = instr->args[0];
    bool gathers = offset != INGOT_NO_VALUE && !ingot_moves_a_run(p->schedule, instr);
    PRINT("v_%s_%s(", gathers ? "gather" : "load",
          ingot_dtype_name(ingot_accessed_dtype(p->ir, instr)));
    print_place(p, value, (ingot_value)(gathers ? INGOT_NO_VALUE : offset));
    if (gathers)
        PRINT(", t%d", offset);
    PRINT(")");
}

static void print_store(const printer *p, ingot_value value)
{
    const ingot_instr *instr = &p->ir->instrs[value];
    const char *dtype = ingot_dtype_name(ingot_accessed_dtype(p->ir, instr));
    ingot_value offset = instr->args[1];
    if (offset != INGOT_NO_VALUE && !ingot_moves_a_run(p->schedule, instr)) {
        PRINT("v_scatter_%s%s(", instr->detail ? "add_" : "", dtype);
        print_place(p, value, INGOT_NO_VALUE);
        PRINT(", t%d, t%d);\n", offset, instr->args[0]);
        return;
    }
    PRINT("v_store_%s(", dtype);
    print_place(p, value, offset);
    if (instr->detail) {
        PRINT(", v_add_%s(v_load_%s(", type_of(p, value), dtype);
        print_place(p, value, offset);
        PRINT("), t%d));\n", instr->args[0]);
    } else {
        PRINT(", t%d);\n", instr->args[0]);
    }
}

static void print_address(const printer *p, int o)
{
    PRINT("p%d + ", o);
    print_position(p, o);
    PRINT(" * %d", (int)ingot_dtype_size(p->ir->operands[o].dtype));
}

/* Whether operand `imag` is always the element after operand `real`, and they alternate. */
static void print_are_pairs(const printer *p, int real, int imag)
{
    int size = (int)ingot_dtype_size(p->ir->operands[real].dtype);
    PRINT("p%d == p%d + %d && s%d_%d == 2", imag, real, size, real, p->schedule->lane);
    for (int d = p->schedule->outer < 0 ? 0 : p->schedule->outer; d < p->ir->rank; d++) {
        PRINT(" && ");
        print_stride(p, real, d);
        PRINT(" == ");
        print_stride(p, imag, d);
    }
}

static void print_pair_of_stores(const printer *p, ingot_value first, ingot_value second)
{
    const ingot_instr *real = &p->ir->instrs[first];
    const ingot_instr *imag = &p->ir->instrs[second];
    PRINT("if (n == V_LANES && ");
    print_are_pairs(p, real->ref, imag->ref);
    PRINT(") {\nv_store_pairs_%s(", type_of(p, first));
    print_address(p, real->ref);
    PRINT(", t%d, t%d);\n} else {\n", real->args[0], imag->args[0]);
    print_store(p, first);
    print_store(p, second);
    PRINT("}\n");
}

static void print_identity(const printer *p, const ingot_instr *instr)
{
    ingot_print_scalar(p->out, instr->type, ingot_reduce_identity(instr->detail, instr->type));
}

static void print_fold(const printer *p, ingot_value value)
{
    const ingot_instr *instr = &p->ir->instrs[value];
    const char *name = ingot_opcodes[instr->detail].name;
    const char *type = type_of(p, value);
    ingot_value term = instr->args[0];
    if (!p->ir->along) {
        PRINT("a%d[v] = v_%s_%s(a%d[v], t%d);\n", value, name, type, value, term);
        return;
    }
    PRINT("a%d = v_%s_%s(a%d, n == V_LANES ? t%d : v_where_%s(v_lanes_below(n), t%d, ", value, name,
          type, value, term, type, term);
    print_identity(p, instr);
    PRINT("));\n");
}

static void print_finish(const printer *p, ingot_value value)
{
    const ingot_instr *instr = &p->ir->instrs[value];
    if (ingot_is_long_sum(instr) && p->ir->along)
        PRINT("v_sum_along(c%d, a%d, carried)", value, value);
    else if (ingot_is_long_sum(instr))
        PRINT("v_sum_across(c%d[v], a%d[v])", value, value);
    else if (ingot_is_sum_of(instr, INGOT_F64) && p->ir->along)
        PRINT("v_sum_along_f64(a%d)", value);
    else if (p->ir->along)
        PRINT("v_fold_%s_%s(a%d)", ingot_opcodes[instr->detail].name, type_of(p, value), value);
    else
        PRINT("a%d[v]", value);
}

static void print_expression(const printer *p, ingot_value value)
{
    const ingot_instr *instr = &p->ir->instrs[value];
    if (ingot_print_expression(p->out, p->ir, value))
        return;
    if (instr->opcode == INGOT_PARAM) {
        PRINT("v_splat_%s(b->params[%d].%s)", type_of(p, value), instr->ref,
              ingot_is_float(instr->type) ? "real" : "integer");
    } else if (instr->opcode == INGOT_LOAD) {
        print_load(p, value);
    } else if (instr->opcode == INGOT_IOTA) {
        PRINT("v_ramp(p%d + ", instr->ref);
        print_position(p, instr->ref);
        PRINT(", ");
        print_stride(p, instr->ref, p->schedule->lane);
        PRINT(")");
    } else if (instr->opcode == INGOT_INDEX) {
        PRINT(p->schedule->placements[value].wide
                  ? "v_index(t%d, x%d.size, x%d.stride)"
                  : "v_splat_i64(v_index_one(v_first_i64(t%d), x%d.size, x%d.stride))",
              instr->args[0], instr->ref, instr->ref);
    } else {
        print_finish(p, value);
    }
}

/* A reduction does so little with each load that it outruns the hardware's prefetcher, which also
 * loses track of a walk down the columns. */
static void print_prefetch(const printer *p, ingot_value value)
{
    const ingot_schedule *schedule = p->schedule;
    const ingot_instr *instr = &p->ir->instrs[value];
    if (p->stage != 1 || p->fixed_lanes || instr->opcode != INGOT_LOAD ||
        instr->args[0] != INGOT_NO_VALUE)
        return;
    const ingot_operand *operand = &p->ir->operands[instr->ref];
    int next_run = p->ir->along ? schedule->outer : p->ir->rank - 1;
    if (!(operand->dense >> schedule->lane & 1) || !(operand->moves >> next_run & 1))
        return;
    int size = (int)ingot_dtype_size(operand->dtype);
    PRINT("__builtin_prefetch(");
    print_address(p, instr->ref);
    if (p->ir->along) {
        PRINT(" + %d);\n", PREFETCHED_BYTES);
    } else {
        PRINT(" + %d * ", PREFETCHED_RUNS * size);
        print_stride(p, instr->ref, next_run);
        PRINT(");\n");
    }
}

static void print_list(const printer *p, ingot_value_list list)
{
    for (int n = 0; n < list.count; n++) {
        ingot_value value = list.values[n];
        const ingot_instr *instr = &p->ir->instrs[value];
        if (n + 1 < list.count && p->schedule->placements[value].wide &&
            ingot_may_store_pairs(p->schedule, instr, &p->ir->instrs[list.values[n + 1]])) {
            print_pair_of_stores(p, value, list.values[++n]);
        } else if (ingot_instr_stores(instr)) {
            print_store(p, value);
        } else if (instr->opcode == INGOT_REDUCE && p->stage % 2) {
            print_fold(p, value);
        } else {
            print_prefetch(p, value);
            PRINT("const v%s t%d = ", type_of(p, value), value);
            print_expression(p, value);
            PRINT(";\n");
            if (p->schedule->placements[value].kept != INGOT_NOT_KEPT)
                PRINT("k%d[v] = t%d;\n", value, value);
        }
    }
}

static void print_vector(const printer *p, ingot_value_list list, const char *lanes)
{
    PRINT("{\nconst int n = %s;\n", lanes);
    PRINT("const int64_t v = %s(int64_t)((uint64_t)l / V_LANES);\n", p->ir->along ? "run + " : "");
    for (int i = 0; i < p->ir->instr_count; i++) {
        const ingot_placement *placement = &p->schedule->placements[i];
        if (placement->kept != INGOT_NOT_KEPT && placement->home < p->stage)
            PRINT("const v%s t%d = k%d[v];\n", type_of(p, (ingot_value)i), i, i);
    }
    print_list(p, list);
    PRINT("}\n");
}

/* Runs from `l` to `end`. */
static void print_lane_loop(const printer *p, ingot_value_list list, const char *end)
{
    if (p->fixed_lanes && list.count <= MAX_UNROLLED)
        PRINT("#pragma GCC unroll %d\n", INGOT_SHORT_ROW_VECTORS);
    if (list.count > MAX_PRINTED_TWICE) {
        PRINT("for (; l < %s; l += V_LANES) {\n", end);
        PRINT("const int64_t left = %s - l;\n", end);
        print_vector(p, list, "__builtin_expect(left >= V_LANES, 1) ? V_LANES : (int)left");
    } else if (p->schedule->may_repeat) {
        PRINT("for (int64_t at = l; at < lanes && lanes >= V_LANES; at += V_LANES) {\n");
        PRINT("l = at < lanes - V_LANES ? at : lanes - V_LANES;\n");
        print_vector(p, list, "V_LANES");
        PRINT("}\nif (lanes < V_LANES) {\n");
        print_vector(p, list, "(int)lanes & (V_LANES - 1)");
    } else {
        PRINT("for (; l + V_LANES <= %s; l += V_LANES)\n", end);
        print_vector(p, list, "V_LANES");
        PRINT("if (l < %s) {\nconst int64_t left = %s - l;\n", end, end);
        print_vector(p, list, "(int)left & (V_LANES - 1)");
        PRINT("l += V_LANES;\n");
    }
    PRINT("}\n");
}

/* Starts the accumulators of a pass, or moves its float32 sums into float64. */
static void print_tending(const printer *p, ingot_value_list list, bool starting)
{
    const char *index = p->ir->along ? "" : "[v]";
    PRINT(p->ir->along ? "{\n" : "for (int64_t v = 0; v * V_LANES < lanes; v++) {\n");
    for (int n = 0; n < list.count; n++) {
        ingot_value value = list.values[n];
        const ingot_instr *instr = &p->ir->instrs[value];
        if (instr->opcode == INGOT_REDUCE && starting) {
            PRINT("a%d%s = ", value, index);
            print_identity(p, instr);
            PRINT(";\n");
        }
        if (ingot_is_long_sum(instr) && starting)
            PRINT("c%d%s = v_splat_f64(0);\n", value, index);
        else if (ingot_is_long_sum(instr))
            PRINT("v_sum_carry(&c%d%s, &a%d%s);\n", value, index, value, index);
    }
    PRINT("}\n");
}

static void print_pass(const printer *p, const ingot_stage *stage)
{
    const ingot_schedule *schedule = p->schedule;
    PRINT("carried = 0;\nterms = run = 0;\n");
    print_tending(p, stage->wide, true);
    for (int d = schedule->first_middle; d < schedule->first_middle + schedule->middle_count; d++)
        PRINT("for (int64_t i%d = 0; i%d < n%d; i%d++)\n", d, d, d, d);
    PRINT("{\n");
    print_list(p, stage->uniform);
    PRINT("int64_t l = 0;\ndo {\nif (__builtin_expect(terms >= TILE_VECTORS, 0)) {\n");
    print_tending(p, stage->wide, false);
    PRINT("carried = 1;\nterms = 0;\n}\n");
    PRINT(p->ir->along ? "const int64_t end = l + TILE_LANES < lanes ? l + TILE_LANES : lanes;\n"
                         "terms += (uint64_t)(end - l + V_LANES - 1) / V_LANES;\n"
                       : "const int64_t end = lanes;\nterms++;\n");
    print_lane_loop(p, stage->wide, "end");
    PRINT("} while (l < lanes);\nrun += (uint64_t)(lanes + V_LANES - 1) / V_LANES;\n}\n");
}

static void print_row_stage(const printer *p, const ingot_stage *stage)
{
    print_list(p, stage->uniform);
    if (!stage->wide.count)
        return;
    PRINT("{\nint64_t l = 0;\n");
    ingot_print_packed_loop(p->out, p->schedule);
    print_lane_loop(p, stage->wide, "lanes");
    PRINT("}\n");
}

/* Everything is copied to locals, which the compiler knows that no store can alias. */
static void print_arguments(const printer *p)
{
    const ingot_ir *ir = p->ir;
    PRINT("const int64_t rows = b->outer_count;\n");
    if (p->fixed_lanes)
        PRINT("const int64_t lanes = %d;\n", p->fixed_lanes);
    else
        PRINT("const int64_t lanes = b->lane_count;\n");
    for (int d = p->schedule->first_middle; d < ir->rank; d++)
        PRINT("const int64_t n%d = b->sizes[%d];\n", d, d);
    for (int x = 0; x < ir->axis_count; x++)
        PRINT("const block_axis x%d = b->axes[%d];\n", x, x);
    for (int o = 0; o < ir->operand_count; o++) {
        const ingot_operand *operand = &ir->operands[o];
        if (operand->binding == INGOT_NO_BINDING)
            PRINT("const int64_t p%d = b->origins[%d];\n", o, o);
        else
            PRINT("char *const p%d = b->memory[%d] + b->origins[%d] * %d;\n", o, o, o,
                  (int)ingot_dtype_size(operand->dtype));
        for (int d = 0; d < ir->rank; d++)
            if ((operand->moves & ~operand->dense) >> d & 1)
                PRINT("const int64_t s%d_%d = b->layouts[%d].strides[%d];\n", o, d, o, d);
    }
}

static void print_variables(const printer *p)
{
    const char *extent = p->ir->along ? "" : "[TILES * TILE_VECTORS]";
    PRINT("enum { TILES = %d };\n", p->schedule->tiles_across);
    PRINT("int carried = 0;\nint64_t terms = 0, run = 0;\n");
    for (int i = 0; i < p->ir->instr_count; i++) {
        const char *type = type_of(p, (ingot_value)i);
        int kept = p->schedule->placements[i].kept;
        if (p->ir->instrs[i].opcode == INGOT_REDUCE)
            PRINT("v%s a%d%s;\n", type, i, extent);
        if (ingot_is_long_sum(&p->ir->instrs[i]))
            PRINT("vf64 c%d%s;\n", i, extent);
        if (kept != INGOT_NOT_KEPT)
            PRINT("v%s *const k%d = (v%s *)(b->scratch + %d * b->spill_bytes);\n", type, i, type,
                  kept);
    }
}

void ingot_cpu_print_kernel(ingot_text *out, const ingot_schedule *schedule, int fixed_lanes)
{
    printer state = {out, schedule, schedule->ir, fixed_lanes, 0};
    printer *p = &state;
    PRINT("void " INGOT_KERNEL_SYMBOL "(const ingot_block *b)\n{\n");
    print_arguments(p);
    print_variables(p);
    print_list(p, schedule->setup);
    if (schedule->outer != INGOT_NO_DIM)
        PRINT("for (int64_t i%d = 0; i%d < rows; i%d++)\n", schedule->outer, schedule->outer,
              schedule->outer);
    PRINT("{\n");
    for (; p->stage < schedule->stage_count; p->stage++)
        (p->stage % 2 ? print_pass : print_row_stage)(p, &schedule->stages[p->stage]);
    PRINT("}\n}\n");
}
