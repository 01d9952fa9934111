/* loop.c: building a loop node: its values, its tensors, and the checks that make it safe to run.
 */
#include <math.h>

#include "base/dtype.h"
#include "base/numeric.h"
#include "nodes/staging.h"

enum { NONE = INGOT_NO_VALUE };

static ingot_value refuse(ingot_builder *b)
{
    ingot_decline(b);
    return NONE;
}

static bool is_value(const ingot_builder *b, ingot_value value)
{
    return value >= 0 && value < b->instr_count;
}

static ingot_value add(ingot_builder *b, ingot_instr instr)
{
    if (!ingot_builder_ok(b) || b->instr_count == INGOT_NODE_INSTRS)
        return refuse(b);
    b->instrs[b->instr_count] = instr;
    return (ingot_value)b->instr_count++;
}

static ingot_instr make(ingot_opcode opcode, ingot_dtype type, ingot_value x, int ref, int detail)
{
    return (ingot_instr){
        .opcode = opcode, .type = type, .args = {x, NONE, NONE}, .ref = ref, .detail = detail};
}

void ingot_begin(ingot_builder *b, int rank, const int64_t *sizes, unsigned reduced)
{
    b->rank = b->instr_count = b->use_count = b->param_count = b->axis_count = 0;
    b->reduced = 0;
    b->points = 1;
    if (rank < 0 || rank > INGOT_MAX_RANK) {
        ingot_decline(b);
        return;
    }
    b->rank = rank;
    for (int d = 0; d < rank; d++) {
        b->sizes[d] = sizes[d];
        b->reduced |= sizes[d] == 1 ? 0 : reduced & 1U << d;
        if (sizes[d] < 0 || __builtin_mul_overflow(b->points, sizes[d], &b->points))
            ingot_decline(b);
    }
    /* A kernel needs one dimension for its rows. */
    if (b->reduced == (1U << INGOT_MAX_RANK) - 1)
        ingot_decline(b);
}

static ingot_use *new_use(ingot_builder *b, ingot_dtype dtype)
{
    if (!ingot_builder_ok(b) || b->use_count == INGOT_NODE_OPERANDS) {
        ingot_decline(b);
        return NULL;
    }
    ingot_use *use = &b->uses[b->use_count++];
    *use = (ingot_use){.slot = INGOT_NO_SLOT, .dtype = dtype};
    return use;
}

/* Lays the tensor over the node's dimensions. */
static ingot_use *place(ingot_builder *b, const ingot_tensor *tensor)
{
    if (!ingot_tensor_fits(tensor) || ingot_is_complex(tensor->dtype))
        ingot_decline(b);
    ingot_use *use = new_use(b, tensor->dtype);
    if (!use)
        return NULL;
    use->buffer = tensor->buffer;
    use->layout.offset = tensor->offset;
    for (int own = 0, d = b->rank - tensor->rank; own < tensor->rank; own++, d++) {
        if (tensor->sizes[own] == 1)
            continue;
        if (d < 0 || tensor->sizes[own] != b->sizes[d]) {
            ingot_decline(b);
            return NULL;
        }
        use->layout.strides[d] = tensor->strides[own];
    }
    return use;
}

ingot_value ingot_load(ingot_builder *b, const ingot_tensor *tensor)
{
    if (!place(b, tensor))
        return NONE;
    return add(b, make(INGOT_LOAD, ingot_value_type(tensor->dtype), NONE, b->use_count - 1, 0));
}

/* True if each stride that is not 0 steps over all that the smaller ones reach. */
static bool is_one_to_one(const ingot_builder *b, const int64_t *strides)
{
    for (int d = 0; d < b->rank; d++) {
        int64_t reach = 0;
        for (int other = 0; other < b->rank && strides[d]; other++)
            if (other != d && strides[other] <= strides[d])
                reach += (b->sizes[other] - 1) * strides[other];
        if (strides[d] && strides[d] <= reach)
            return false;
    }
    return true;
}

/* A target moves along every dimension, or along exactly the kept ones. */
static ingot_use *place_target(ingot_builder *b, const ingot_tensor *tensor, bool scattered)
{
    ingot_use *use = place(b, tensor);
    if (!use)
        return NULL;
    use->writes = true;
    if (b->points == 0) {
        if (!scattered && ingot_tensor_end(tensor) > 0 && b->reduced)
            ingot_decline(b);
        return use;
    }
    unsigned still = 0;
    for (int d = 0; d < b->rank; d++)
        still |= (unsigned)(b->sizes[d] > 1 && !use->layout.strides[d]) << d;
    bool fits = still == b->reduced || (!still && !scattered);
    if (!fits || !is_one_to_one(b, use->layout.strides))
        ingot_decline(b);
    /* An expanded tensor is not a row store's target, though it has the same strides. */
    for (int d = 0; d < tensor->rank && !scattered; d++)
        if (tensor->sizes[d] > 1 && !tensor->strides[d])
            ingot_decline(b);
    return use;
}

static bool fills_buffer(const ingot_tensor *tensor)
{
    int64_t count = ingot_volume(tensor->rank, tensor->sizes, INGOT_ALL_DIMS);
    return (size_t)(count * ingot_dtype_size(tensor->dtype)) == tensor->buffer->bytes;
}

static void store(ingot_builder *b, const ingot_tensor *tensor, ingot_value value,
                  const ingot_tensor *whole)
{
    value = ingot_cast(b, value, tensor->dtype);
    ingot_use *use = place_target(b, tensor, false);
    if (!use)
        return;
    use->covers = whole && fills_buffer(whole);
    add(b, make(INGOT_STORE, ingot_value_type(tensor->dtype), value, b->use_count - 1, 0));
}

void ingot_store(ingot_builder *b, const ingot_tensor *tensor, ingot_value value)
{
    store(b, tensor, value, tensor);
}

void ingot_store_complex(ingot_builder *b, const ingot_tensor *tensor, ingot_value real,
                         ingot_value imag)
{
    if (!ingot_is_complex(tensor->dtype))
        ingot_decline(b);
    /* Only the first half covers, or it would look as if the second had replaced it. */
    ingot_tensor parts[] = {ingot_part(tensor, 0), ingot_part(tensor, 1)};
    store(b, &parts[0], real, tensor);
    store(b, &parts[1], imag, NULL);
}

/* The largest offset that a sum of indexes can have, or -1 if it is something else. */
static int64_t index_reach(const ingot_builder *b, ingot_value value)
{
    const ingot_instr *instr = &b->instrs[value];
    if (instr->opcode == INGOT_INDEX)
        return (b->axes[instr->ref].size - 1) * b->axes[instr->ref].stride;
    if (instr->opcode != INGOT_ADD)
        return -1;
    int64_t first = index_reach(b, instr->args[0]);
    int64_t second = index_reach(b, instr->args[1]);
    return first < 0 || second < 0 ? -1 : first + second;
}

static bool make_indirect(ingot_builder *b, ingot_use *use, const ingot_tensor *tensor,
                          ingot_value offset)
{
    if (!use || !is_value(b, offset))
        return false;
    use->indirect = true;
    int64_t reach = index_reach(b, offset);
    ingot_tensor farthest = *tensor;
    farthest.offset += reach;
    return b->points == 0 || (reach >= 0 && ingot_tensor_fits(&farthest));
}

ingot_value ingot_gather(ingot_builder *b, const ingot_tensor *tensor, ingot_value offset)
{
    if (!make_indirect(b, place(b, tensor), tensor, offset))
        return refuse(b);
    return add(b, make(INGOT_LOAD, ingot_value_type(tensor->dtype), offset, b->use_count - 1, 0));
}

void ingot_scatter(ingot_builder *b, const ingot_tensor *tensor, ingot_value offset,
                   ingot_value value, bool accumulate)
{
    value = ingot_cast(b, value, tensor->dtype);
    if (!make_indirect(b, place_target(b, tensor, true), tensor, offset)) {
        ingot_decline(b);
        return;
    }
    ingot_instr instr =
        make(INGOT_SCATTER, ingot_value_type(tensor->dtype), value, b->use_count - 1, accumulate);
    instr.args[1] = offset;
    add(b, instr);
}

ingot_value ingot_index(ingot_builder *b, ingot_value index, int64_t size, int64_t stride)
{
    index = ingot_cast(b, index, INGOT_I64);
    if (b->axis_count == INGOT_NODE_AXES || stride < 0 || (size < 1 && b->points))
        return refuse(b);
    b->axes[b->axis_count] = (ingot_axis){size, stride};
    return add(b, make(INGOT_INDEX, INGOT_I64, index, b->axis_count++, 0));
}

ingot_value ingot_iota(ingot_builder *b, const int64_t *strides)
{
    ingot_use *use = new_use(b, INGOT_I64);
    if (!use)
        return NONE;
    for (int d = 0; d < b->rank; d++)
        use->layout.strides[d] = b->sizes[d] == 1 ? 0 : strides[d];
    return add(b, make(INGOT_IOTA, INGOT_I64, NONE, b->use_count - 1, 0));
}

ingot_value ingot_position(ingot_builder *b, int dim)
{
    int64_t strides[INGOT_MAX_RANK] = {0};
    if (dim < 0 || dim >= INGOT_MAX_RANK)
        return refuse(b);
    strides[dim] = 1;
    return ingot_iota(b, strides);
}

static ingot_scalar from_integer(ingot_dtype type, int64_t value)
{
    if (type == INGOT_F32)
        return (ingot_scalar){.real = (float)value};
    if (type == INGOT_F64)
        return (ingot_scalar){.real = (double)value};
    if (type == INGOT_I32)
        return (ingot_scalar){.integer = (int32_t)value};
    return (ingot_scalar){.integer = type == INGOT_BOOL ? value != 0 : value};
}

static ingot_scalar from_real(ingot_dtype type, double value)
{
    if (ingot_is_float(type))
        return (ingot_scalar){.real = type == INGOT_F32 ? (float)value : value};
    if (type == INGOT_BOOL)
        return (ingot_scalar){.integer = value != 0};
    if (fabs(value) < 0x1p63)
        return from_integer(type, (int64_t)value);
    return from_integer(type, value > 0 ? INT64_MAX : INT64_MIN);
}

ingot_value ingot_const(ingot_builder *b, ingot_dtype dtype, double value)
{
    ingot_instr instr = make(INGOT_CONST, ingot_value_type(dtype), NONE, 0, 0);
    instr.literal = from_real(instr.type, value);
    return add(b, instr);
}

static ingot_value add_param(ingot_builder *b, ingot_dtype type, ingot_scalar scalar)
{
    if (b->param_count == INGOT_NODE_PARAMS)
        return refuse(b);
    b->params[b->param_count] = scalar;
    return add(b, make(INGOT_PARAM, type, NONE, b->param_count++, 0));
}

ingot_value ingot_param(ingot_builder *b, ingot_dtype dtype, double value)
{
    return add_param(b, ingot_value_type(dtype), from_real(ingot_value_type(dtype), value));
}

ingot_value ingot_param_int(ingot_builder *b, ingot_dtype dtype, int64_t value)
{
    return add_param(b, ingot_value_type(dtype), from_integer(ingot_value_type(dtype), value));
}

ingot_dtype ingot_type_of(const ingot_builder *b, ingot_value value)
{
    return is_value(b, value) ? b->instrs[value].type : INGOT_F32;
}

static bool takes(const ingot_builder *b, ingot_opcode primitive, ingot_value x)
{
    return (int)primitive < INGOT_PRIMITIVE_COUNT && is_value(b, x) &&
           ingot_opcodes[primitive].types >> b->instrs[x].type & 1;
}

ingot_value ingot_unary(ingot_builder *b, ingot_opcode primitive, ingot_value x)
{
    if (!takes(b, primitive, x) || ingot_opcodes[primitive].form != INGOT_UNARY)
        return refuse(b);
    return add(b, make(primitive, b->instrs[x].type, x, 0, 0));
}

ingot_value ingot_binary(ingot_builder *b, ingot_opcode primitive, ingot_value x, ingot_value y)
{
    if (!takes(b, primitive, x) || !is_value(b, y) || b->instrs[x].type != b->instrs[y].type)
        return refuse(b);
    ingot_form form = ingot_opcodes[primitive].form;
    if (form != INGOT_BINARY && form != INGOT_COMPARE)
        return refuse(b);
    ingot_instr instr =
        make(primitive, form == INGOT_COMPARE ? INGOT_BOOL : b->instrs[x].type, x, 0, 0);
    instr.args[1] = y;
    return add(b, instr);
}

ingot_value ingot_where(ingot_builder *b, ingot_value condition, ingot_value x, ingot_value y)
{
    if (ingot_type_of(b, condition) != INGOT_BOOL || !is_value(b, x) || !is_value(b, y) ||
        b->instrs[x].type != b->instrs[y].type)
        return refuse(b);
    return add(b, (ingot_instr){
                      .opcode = INGOT_WHERE, .type = b->instrs[x].type, .args = {condition, x, y}});
}

ingot_value ingot_fma(ingot_builder *b, ingot_value x, ingot_value y, ingot_value z)
{
    if (!takes(b, INGOT_FMA, x) || !is_value(b, y) || !is_value(b, z) ||
        b->instrs[y].type != b->instrs[x].type || b->instrs[z].type != b->instrs[x].type)
        return refuse(b);
    return add(b, (ingot_instr){.opcode = INGOT_FMA, .type = b->instrs[x].type, .args = {x, y, z}});
}

ingot_value ingot_cast(ingot_builder *b, ingot_value x, ingot_dtype dtype)
{
    if (!is_value(b, x) || (unsigned)dtype >= INGOT_C64)
        return refuse(b);
    const ingot_instr *source = &b->instrs[x];
    if (source->opcode == INGOT_NARROW && source->detail == (int)dtype)
        return x;
    if (source->opcode == INGOT_LOAD && b->uses[source->ref].dtype == dtype)
        return x;
    ingot_dtype type = ingot_value_type(dtype);
    if (source->type != type)
        x = add(b, make(INGOT_CAST, type, x, 0, 0));
    return type == dtype ? x : add(b, make(INGOT_NARROW, type, x, 0, (int)dtype));
}

ingot_value ingot_reinterpret(ingot_builder *b, ingot_value x)
{
    ingot_dtype type = ingot_type_of(b, x);
    if (!is_value(b, x) || type == INGOT_BOOL)
        return refuse(b);
    if (ingot_is_float(type))
        return add(b,
                   make(INGOT_ENCODE, type == INGOT_F32 ? INGOT_I32 : INGOT_I64, x, 0, (int)type));
    return add(b, make(INGOT_DECODE, type == INGOT_I32 ? INGOT_F32 : INGOT_F64, x, 0, 0));
}

ingot_value ingot_reduce(ingot_builder *b, ingot_opcode primitive, ingot_value x)
{
    bool folds = primitive == INGOT_ADD || primitive == INGOT_MUL || primitive == INGOT_MIN ||
                 primitive == INGOT_MAX || primitive == INGOT_AND || primitive == INGOT_OR;
    if (!folds || !takes(b, primitive, x))
        return refuse(b);
    ingot_dtype type = b->instrs[x].type;
    if (b->reduced)
        return add(b, make(INGOT_REDUCE, type, x, 0, (int)primitive));
    /* A sum starts from +0, so even that of one term is never -0. */
    if (primitive == INGOT_ADD && ingot_is_float(type))
        return ingot_binary(b, INGOT_ADD, x, ingot_const(b, type, 0));
    return x;
}

static bool stores_are_ordered(const ingot_builder *b)
{
    for (int w = 0; w < b->use_count; w++) {
        const ingot_use *write = &b->uses[w];
        for (int u = 0; u < b->use_count && write->writes; u++) {
            const ingot_use *use = &b->uses[u];
            if (u == w || use->buffer != write->buffer)
                continue;
            if (!use->writes && ingot_same_elements(use, write, b->rank))
                continue;
            if (!ingot_surely_disjoint(use, write, b->rank, b->sizes))
                return false;
        }
    }
    return true;
}

static bool row_stores_get_row_values(const ingot_builder *b)
{
    bool varies[INGOT_NODE_INSTRS];
    for (int i = 0; i < b->instr_count; i++) {
        const ingot_instr *instr = &b->instrs[i];
        bool moves = ingot_instr_has_operand(instr) &&
                     ingot_use_moves(&b->uses[instr->ref], b->rank) & b->reduced;
        varies[i] = moves;
        for (int a = 0; a < 3 && instr->args[a] != NONE && instr->opcode != INGOT_REDUCE; a++)
            varies[i] |= varies[instr->args[a]];
        if (instr->opcode == INGOT_STORE && varies[i] && !moves)
            return false;
    }
    return true;
}

void ingot_end(ingot_builder *b)
{
    if (!ingot_builder_ok(b) || b->points == 0)
        return;
    bool writes = false;
    for (int u = 0; u < b->use_count; u++)
        writes |= b->uses[u].writes;
    if (!stores_are_ordered(b) || (b->reduced && !row_stores_get_row_values(b)))
        ingot_decline(b);
    else if (writes)
        ingot_stage_node(b, INGOT_KIND_LOOP, NULL, (ingot_hash){0});
}
