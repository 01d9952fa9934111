/* op.h: what an op is (a row of a family), and what its lowering is handed (a call).
 *
 * A lowering accepts only what it knows to be valid and right, and declines the rest, which the
 * host then computes or refuses. Everything here stays safe to use after a call has declined. */
#ifndef INGOT_OP_H
#define INGOT_OP_H

#include "base/dtype.h"
#include "tape/record.h"

typedef struct ingot_call ingot_call;

/* A complex value, or a real one, whose `imag` is INGOT_NO_VALUE. */
typedef struct {
    ingot_value real, imag;
} ingot_pair;

/* Sets of dtypes. */
enum {
    ON_BOOL = 1 << INGOT_BOOL,
    ON_INTEGERS = 1 << INGOT_U8 | 1 << INGOT_I8 | 1 << INGOT_I16 | 1 << INGOT_I32 | 1 << INGOT_I64,
    ON_HALVES = 1 << INGOT_F16 | 1 << INGOT_BF16,
    ON_WIDE_FLOATS = 1 << INGOT_F32 | 1 << INGOT_F64,
    ON_COMPLEX = 1 << INGOT_C64 | 1 << INGOT_C128,
    ON_FLOATS = ON_HALVES | ON_WIDE_FLOATS,
    ON_INEXACT = ON_FLOATS | ON_COMPLEX,
    ON_BITS = ON_BOOL | ON_INTEGERS,
    ON_NUMBERS = ON_INTEGERS | ON_FLOATS,
    ON_REALS = ON_BOOL | ON_NUMBERS,
    ON_ALL = ON_REALS | ON_COMPLEX,
};

/* Traits of a row. All but the first two are for pointwise ops. */
enum {
    MAY_ALIAS = 1 << 0,    /* the destination may share a buffer with an input */
    CASTS_OUT = 1 << 1,    /* the destination may have any dtype that the result casts to */
    PROMOTES = 1 << 2,     /* the operands' dtypes may differ */
    TO_FLOAT = 1 << 3,     /* integers compute in the default dtype */
    TO_BOOL = 1 << 4,      /* the result is bool */
    TO_REAL = 1 << 5,      /* the result of complex operands is real */
    TO_COMPLEX = 1 << 6,   /* the result of real operands is complex */
    NO_BOOL = 1 << 7,      /* no operand may be a bool */
    WIDE_SCALAR = 1 << 8,  /* a second operand with one element is not rounded to a half type */
    SWAPPED = 1 << 9,      /* the second operand takes priority for the result's strides */
    LIKE_FIRST = 1 << 10,  /* the result is laid out like the first operand */
    CONTIGUOUS = 1 << 11,  /* the result is contiguous */
    UNBROADCAST = 1 << 12, /* the first operand has the result's shape */
    MIXES = PROMOTES | CASTS_OUT,
};

/* What a row accepts as one argument. Each kind may be wrapped in OPTIONAL, to accept None too. */
typedef enum {
    TENSOR = 1,
    OPERAND,         /* a tensor or a number */
    MASK,            /* a bool tensor */
    NUMBER,          /* real or complex */
    PROMOTED_NUMBER, /* a number that takes part in dtype promotion */
    REAL,
    INTEGER, /* also a bool or an enum */
    ZERO,    /* 0 or false: the lowering handles no other value */
    DIM,
    KEEPDIM,
    INTEGERS,
    DIMS,
    TENSOR_LIST, /* whose members may be None */
    SCALAR_TYPE, /* a dtype */
    STRING,
    DEVICE,
} ingot_parameter_kind;

enum { INGOT_MAX_PARAMETERS = 16, INGOT_OPTIONAL_BIT = 0x80 };

#define OPTIONAL(kind) ((kind) | INGOT_OPTIONAL_BIT)
#define ARGS(...) {__VA_ARGS__}

/* dtype, layout, device and pin_memory. */
#define TENSOR_OPTIONS OPTIONAL(SCALAR_TYPE), OPTIONAL(ZERO), OPTIONAL(DEVICE), OPTIONAL(ZERO)

typedef struct {
    const char *names; /* ATen overloads, between spaces; a name tells if it is in place or `out` */
    uint8_t signature[INGOT_MAX_PARAMETERS]; /* ARGS(the kind of each argument but `out`) */
    void (*lower)(ingot_call *c);
    unsigned dtypes; /* the dtypes that it can compute in */
    unsigned traits;
    ingot_value (*formula)(ingot_call *c, const ingot_value *in);
    ingot_pair (*complex_formula)(ingot_call *c, const ingot_pair *in);
    int variant; /* tells apart the rows that share a lowering or formula; often a primitive */
} ingot_row;

static inline ingot_parameter_kind ingot_kind_of(const ingot_row *row, int index)
{
    return (ingot_parameter_kind)(row->signature[index] & ~INGOT_OPTIONAL_BIT);
}

static inline bool ingot_accepts_none(const ingot_row *row, int index)
{
    return (row->signature[index] & INGOT_OPTIONAL_BIT) != 0;
}

/* The usual names of the forms of an op, and of its backward op. */
#define FORMS(name) name " " name "_ " name ".out"
#define BACKWARD(name) name "_backward " name "_backward.grad_input"

/* Each family is one file, and its rows end with one that has no names. */
// clang-format off
#define INGOT_FAMILIES(X)                                                                          \
    X(unary) X(arithmetic) X(logic) X(activation) X(loss) X(fill) X(copy) X(reduction) X(extremum) \
    X(softmax) X(norm) X(matmul) X(gather) X(scatter) X(nonzero) X(optimizer) X(convolution)       \
    X(pooling) X(attention) X(random) X(sort) X(scan) X(search) X(padding) X(upsampling)
// clang-format on

#define INGOT_DECLARE_FAMILY(family) extern const ingot_row ingot_##family##_rows[];
INGOT_FAMILIES(INGOT_DECLARE_FAMILY)
#undef INGOT_DECLARE_FAMILY

typedef enum { INGOT_FUNCTIONAL, INGOT_IN_PLACE, INGOT_OUT } ingot_op_form;

struct ingot_call {
    int op;
    const ingot_row *row;
    ingot_op_form form;
    const ingot_arg *args; /* they match the signature */
    int count;             /* without `out` */
    ingot_outcome *outcome;
    ingot_dtype dtype;          /* what formulas compute in */
    ingot_error_kind bad_index; /* what PyTorch raises for one */
    ingot_builder builder;
};

/* Declines unless `condition` holds. Tells whether the call is still good. */
static inline bool ingot_require(ingot_call *c, bool condition)
{
    if (!condition)
        ingot_decline(&c->builder);
    return condition && ingot_builder_ok(&c->builder);
}

static inline bool ingot_dtype_in(ingot_dtype dtype, unsigned dtypes)
{
    return (dtypes >> dtype & 1) != 0;
}

/* Sets the computing dtype, and requires it to be one of the row's. */
static inline bool ingot_compute_in(ingot_call *c, ingot_dtype dtype)
{
    c->dtype = dtype;
    return ingot_require(c, ingot_dtype_in(dtype, c->row->dtypes));
}

/* Arguments */

static inline bool ingot_given(const ingot_call *c, int index)
{
    return c->args[index].kind != INGOT_ARG_NONE;
}

/* NULL if the argument is not a tensor. */
static inline const ingot_tensor *ingot_optional(const ingot_call *c, int index)
{
    return c->args[index].kind == INGOT_ARG_TENSOR ? &c->args[index].tensor : NULL;
}

static inline int64_t ingot_integer(const ingot_call *c, int index)
{
    return c->args[index].number.integer;
}

static inline double ingot_real(const ingot_call *c, int index)
{
    return c->args[index].number.real;
}

/* The first argument of this kind, optional or not. NULL if there is none, or it is None. */
const ingot_arg *ingot_find_arg(const ingot_call *c, ingot_parameter_kind kind);

/* The dtype argument, or `fallback`. */
ingot_dtype ingot_dtype_arg(const ingot_call *c, ingot_dtype fallback);

/* Counts a negative dimension from the end. A 0-d tensor has a dimension 0, as in ATen. */
int ingot_dim(ingot_call *c, int64_t dim, int rank);

/* A bit for each dimension in a list, which must not repeat any. */
unsigned ingot_dims(ingot_call *c, const ingot_arg *list, int rank);

/* Results. A meta tensor, as in PyTorch, has a dtype and a layout but no buffer. */

/* Contiguous, for sizes that are not yet known to make sense. */
ingot_tensor ingot_meta(ingot_call *c, ingot_dtype dtype, int rank, const int64_t *sizes);

/* As empty_like, with the call's dtype argument if it has one. `format` may be NULL. */
ingot_tensor ingot_meta_like(ingot_call *c, const ingot_tensor *tensor, const ingot_arg *format);

/* The next result: new and like `meta`, or the argument that this form writes, which must have
 * its shape and dtype. */
ingot_tensor ingot_output(ingot_call *c, const ingot_tensor *meta);

/* Reads a backward op's output_mask, its last argument. If the next result, number `result`, is not
 * wanted, it becomes undefined. */
bool ingot_wants_output(ingot_call *c, int result);

/* Records the whole call as one routine, which fills its results. `details` may be NULL. */
void ingot_record_call(ingot_call *c, ingot_kind kind, const void *details, size_t detail_bytes);

/* Follows a loop that the host's kernel outruns on the CPU, and whose values are exact. That kernel
 * then runs in its place, if the loop is long and nothing fuses with it. */
void ingot_prefer_host(ingot_call *c);

static inline ingot_tensor ingot_temporary(ingot_call *c, const ingot_tensor *meta)
{
    return ingot_new_tensor(&c->builder, meta->dtype, meta->rank, meta->sizes, meta->strides);
}

#endif
