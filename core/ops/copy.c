/* copy.c: ops that convert and rearrange elements. */
#include "ops/indexing.h"
#include "ops/promotion.h"

/* cat copies fewer pieces than this one by one, so that each may fuse with what computes it. */
enum { FEWEST_GATHERED_PIECES = 8 };

/* Recording the copy of a smaller piece takes longer than making it. */
enum { SMALL_PIECE_BYTES = 32 << 10, SHORT_RUN_BYTES = 64, MOST_SHORT_RUNS = 128 };

static void lower_copy(ingot_call *c)
{
    const ingot_tensor *source = ingot_optional(c, 1);
    ingot_tensor out = ingot_output(c, &c->args[0].tensor);
    if (ingot_require(c, !source || ingot_broadcasts_to(source, &out)))
        ingot_assign(c, &out, &c->args[1]);
}

static void lower_clone(ingot_call *c)
{
    const ingot_tensor *self = &c->args[0].tensor;
    int format = c->count - 1;
    ingot_tensor meta = ingot_meta_like(c, self, ingot_given(c, format) ? &c->args[format] : NULL);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_copy(c, &out, self);
}

/* cat lets an empty vector stand among tensors of any shape. */
static bool is_skipped(const ingot_tensor *piece)
{
    return piece->rank == 1 && piece->sizes[0] == 0;
}

/* Gives the dimension along which the pieces are joined. */
static int meta_cat(ingot_call *c, const ingot_arg *pieces, ingot_tensor *meta)
{
    const ingot_tensor *model = NULL;
    ingot_dtype dtype = INGOT_BOOL;
    ingot_format format = INGOT_CONTIGUOUS;
    for (int i = 0; i < pieces->count; i++) {
        const ingot_tensor *piece = &pieces->list[i].tensor;
        if (!ingot_require(c, pieces->list[i].kind == INGOT_ARG_TENSOR && piece->rank > 0))
            return 0;
        ingot_format suggested = ingot_suggest_format(piece);
        format = i == 0 || suggested == format ? suggested : INGOT_CONTIGUOUS;
        dtype = ingot_promote(dtype, piece->dtype);
        if (!model && !is_skipped(piece))
            model = piece;
    }
    if (!ingot_require(c, model))
        return 0;

    int dim = ingot_dim(c, ingot_integer(c, 1), model->rank);
    ingot_tensor shape = *model;
    int64_t length = 0;
    for (int i = 0; i < pieces->count; i++) {
        const ingot_tensor *piece = &pieces->list[i].tensor;
        if (is_skipped(piece))
            continue;
        shape.sizes[dim] = dim < piece->rank ? piece->sizes[dim] : 0;
        ingot_require(c, ingot_same_shape(piece, &shape) &&
                             !__builtin_add_overflow(length, shape.sizes[dim], &length));
    }
    shape.sizes[dim] = length;
    *meta = ingot_like(&shape, dtype, format);
    return dim;
}

static bool can_join_now(const ingot_call *c, const ingot_tensor *out, const ingot_arg *pieces)
{
    if (c->form != INGOT_FUNCTIONAL || !ingot_numel(out) ||
        !ingot_is_in_format(out, INGOT_CONTIGUOUS) ||
        out->buffer->bytes / (size_t)pieces->count > SMALL_PIECE_BYTES)
        return false;
    for (int i = 0; i < pieces->count; i++) {
        const ingot_tensor *piece = &pieces->list[i].tensor;
        if (piece->dtype != out->dtype || piece->buffer->pending_writes ||
            !ingot_is_in_format(piece, INGOT_CONTIGUOUS) || ingot_peek_may_wait(piece))
            return false;
    }
    return true;
}

/* Copies small pieces that are computed already, and records nothing. */
static bool join_now(ingot_call *c, const ingot_tensor *out, const ingot_arg *pieces, int dim)
{
    int64_t rows = ingot_volume(dim, out->sizes, INGOT_ALL_DIMS);
    int64_t row_bytes = ingot_numel(out) / ingot_greatest(rows, 1) * ingot_dtype_size(out->dtype);
    /* A call of memcpy for every few bytes would be slower than a kernel. */
    bool is_choppy = rows > MOST_SHORT_RUNS && row_bytes / pieces->count < SHORT_RUN_BYTES;
    if (is_choppy || !can_join_now(c, out, pieces))
        return false;
    char *to = ingot_poke(&c->builder, out);
    for (int i = 0; i < pieces->count && to; i++) {
        const ingot_tensor *piece = &pieces->list[i].tensor;
        int64_t run = ingot_numel(piece) / rows * ingot_dtype_size(out->dtype);
        const char *from = run ? ingot_peek(&c->builder, piece) : NULL;
        for (int64_t row = 0; row < rows && from; row++)
            memcpy(to + row * row_bytes, from + row * run, (size_t)run);
        to += run;
    }
    return true;
}

static void lower_cat(ingot_call *c)
{
    const ingot_arg *pieces = &c->args[0];
    ingot_tensor meta = {0};
    int dim = meta_cat(c, pieces, &meta);
    ingot_tensor out = ingot_output(c, &meta);
    if (ingot_builder_ok(&c->builder) && pieces->count >= FEWEST_GATHERED_PIECES &&
        (ingot_gather_pieces(c, &out, pieces, dim) || join_now(c, &out, pieces, dim)))
        return;
    int64_t start = 0;
    for (int i = 0; i < pieces->count && ingot_builder_ok(&c->builder); i++) {
        const ingot_tensor *piece = &pieces->list[i].tensor;
        if (is_skipped(piece))
            continue;
        ingot_tensor place = ingot_narrow(&out, dim, start, piece->sizes[dim]);
        ingot_copy(c, &place, piece);
        start += piece->sizes[dim];
    }
}

/* The variant tells whether to keep the upper triangle. */
static void lower_triangle(ingot_call *c)
{
    const ingot_tensor *self = &c->args[0].tensor;
    if (!ingot_compute_in(c, self->dtype) || !ingot_require(c, self->rank >= 2))
        return;
    ingot_tensor meta = ingot_like(self, self->dtype, INGOT_CONTIGUOUS);
    ingot_tensor out = ingot_output(c, &meta);
    ingot_open(c, &meta, 0);
    ingot_value diagonal = sub(c, position(c, self->rank - 1), position(c, self->rank - 2));
    ingot_value edge = index_parameter(c, ingot_integer(c, 1));
    ingot_value outside = c->row->variant ? less(c, diagonal, edge) : less(c, edge, diagonal);
    store(c, &out, unless(c, outside, load(c, self)));
    ingot_close(c);
}

const ingot_row ingot_copy_rows[] = {
    {"copy_", ARGS(TENSOR, OPERAND, INTEGER), lower_copy, .traits = MAY_ALIAS},
    {"clone", ARGS(TENSOR, OPTIONAL(INTEGER)), .lower = lower_clone},
    {"_to_copy", ARGS(TENSOR, TENSOR_OPTIONS, INTEGER, OPTIONAL(INTEGER)), .lower = lower_clone},
    {"cat cat.out", ARGS(TENSOR_LIST, DIM), .lower = lower_cat},
    {"tril tril_", ARGS(TENSOR, INTEGER), lower_triangle, ON_REALS, .variant = false},
    {"triu triu_", ARGS(TENSOR, INTEGER), lower_triangle, ON_REALS, .variant = true},
    {0},
};
