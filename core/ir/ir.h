/* ir.h: the kernel IR that every engine runs.
 *
 * A kernel is a pure expression graph, evaluated at each point of a box of `rank` dimensions. The
 * last `reduced_rank` of them are reduced; a choice of the others is a row. The IR fixes no loops:
 *  - Every load sees memory as it was before the kernel. A location that is stored is loaded only
 *    at the same point (or in the same row, for a row store), and stored once.
 *  - A REDUCE gives one value for each row, which later instructions may use anywhere in the row.
 *  - A store whose operand does not move along the reduced dimensions is a row store.
 *  - Rows never scatter to the same location. Within a row the last point wins, or all are added.
 *  - An i32 that is loaded from a half type, or stored to one, is its bits.
 * Complex numbers do not appear: lowerings split them into two real operands.
 * Sizes, strides, offsets and parameters belong to the launch, not to the kernel. */
#ifndef INGOT_IR_H
#define INGOT_IR_H

#include "base/dtype.h"
#include "base/hash.h"
#include "ingot.h"
#include "ir/primitives.h"

enum {
    INGOT_MAX_INSTRS = 1024,
    INGOT_MAX_OPERANDS = 64,
    INGOT_MAX_PARAMS = 192,
    INGOT_MAX_AXES = 32,
};

/* The index of the instruction that computes a value. */
typedef int16_t ingot_value;
enum { INGOT_NO_VALUE = -1 };

#define INGOT_AS_OPCODE(id, ...) INGOT_##id,
typedef enum {
    INGOT_PRIMITIVES(INGOT_AS_OPCODE) INGOT_CONST, /* `literal` */
    INGOT_PARAM,                                   /* params[ref] */
    INGOT_LOAD,    /* operands[ref], moved by the i64 args[0] elements if there is one (a gather) */
    INGOT_IOTA,    /* i64: the element offset that operands[ref] has at this point */
    INGOT_INDEX,   /* i64: clamp(args[0] < 0 ? args[0] + size : args[0]) * stride, of axes[ref] */
    INGOT_CAST,    /* args[0] as `type`: v_<type>_from_<its type> */
    INGOT_NARROW,  /* args[0] rounded or wrapped to the stored dtype `detail`: v_narrow_<dtype> */
    INGOT_ENCODE,  /* the bits of args[0] as the float dtype `detail`: v_to_bits_<dtype> */
    INGOT_DECODE,  /* the f32 or f64 whose bits are args[0]: v_from_bits_<type> */
    INGOT_REDUCE,  /* args[0] folded over the row by the primitive `detail`: ADD MUL MIN MAX AND OR
                    */
    INGOT_STORE,   /* args[0] to operands[ref] */
    INGOT_SCATTER, /* as STORE, moved by args[1] elements; adds to the target if `detail` is 1 */
    INGOT_OPCODE_COUNT
} ingot_opcode;
#undef INGOT_AS_OPCODE

enum { INGOT_PRIMITIVE_COUNT = INGOT_CONST };

/* `integer` for bool (0 or 1), i32 and i64; `real` for f32 and f64. */
typedef union {
    int64_t integer;
    double real;
} ingot_scalar;

/* Has no padding, so it can be hashed and compared as bytes. */
typedef struct {
    uint8_t opcode;
    uint8_t type;        /* of the result; for a store, of the stored value */
    ingot_value args[3]; /* earlier instructions, then INGOT_NO_VALUE */
    union {
        ingot_scalar literal;
        struct {
            int32_t ref, detail;
        };
    };
} ingot_instr;

enum { INGOT_NO_BINDING = 0xff };

typedef struct {
    uint8_t dtype;
    uint8_t binding; /* which of the launch's memories; each is bound once. None for an IOTA */
    uint8_t moves;   /* bit d: the stride along dimension d is not 0 */
    uint8_t dense;   /* bit d: it is 1 */
} ingot_operand;

typedef struct {
    int rank, reduced_rank; /* at least one dimension is not reduced */
    bool along; /* memory runs along the last reduced dimension, not the last kept one */
    int instr_count, operand_count, binding_count, param_count, axis_count;
    uint64_t stored_bindings; /* bit b: the kernel writes binding b */
    const ingot_instr *instrs;
    const ingot_operand *operands;
} ingot_ir;

typedef struct {
    int64_t size, stride;
} ingot_axis;

typedef struct {
    int64_t offset; /* in elements, from the start of the memory */
    int64_t strides[INGOT_MAX_RANK];
} ingot_layout;

typedef enum { INGOT_UNARY, INGOT_BINARY, INGOT_TERNARY, INGOT_COMPARE, INGOT_SELECT } ingot_form;

typedef struct {
    const char *name;
    ingot_form form; /* of a primitive */
    unsigned types;  /* bit t: the primitive takes dtype t */
    int cost;
} ingot_opcode_info;

extern const ingot_opcode_info ingot_opcodes[INGOT_OPCODE_COUNT];

static inline bool ingot_instr_stores(const ingot_instr *instr)
{
    return instr->opcode == INGOT_STORE || instr->opcode == INGOT_SCATTER;
}

static inline bool ingot_instr_has_operand(const ingot_instr *instr)
{
    return instr->opcode == INGOT_LOAD || instr->opcode == INGOT_IOTA || ingot_instr_stores(instr);
}

/* The dtype that a load or store treats its operand as. */
static inline ingot_dtype ingot_accessed_dtype(const ingot_ir *ir, const ingot_instr *instr)
{
    ingot_dtype dtype = ir->operands[instr->ref].dtype;
    return ingot_is_half(dtype) && instr->type == INGOT_I32 ? INGOT_I16 : dtype;
}

/* The bits of the reduced dimensions. */
static inline unsigned ingot_ir_reduced(const ingot_ir *ir)
{
    return ((1U << ir->reduced_rank) - 1) << (ir->rank - ir->reduced_rank);
}

/* What a schedule must know of each instruction. */
typedef struct {
    uint8_t varies; /* bit d: the value, or the place stored to, changes along dimension d */
    uint8_t phase;  /* how many passes over the row must end before it is known */
} ingot_dependence;

/* Fills out[instr_count] and returns the highest phase. A REDUCE is folded in pass `phase - 1`. */
int ingot_ir_analyse(const ingot_ir *ir, ingot_dependence *out);

/* The dimensions along which the offsets of its scatters may differ; 0 if it has none. */
unsigned ingot_ir_index_dims(const ingot_ir *ir);

/* The value that a fold by `primitive` starts from. */
ingot_scalar ingot_reduce_identity(ingot_opcode primitive, ingot_dtype type);

int ingot_ir_cost(const ingot_ir *ir); /* of one point */
ingot_hash ingot_ir_hash(const ingot_ir *ir);

#endif
