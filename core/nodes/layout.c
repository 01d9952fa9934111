/* layout.c: shapes, views and result strides. Programs depend on strides, through view(). */
#include "nodes/layout.h"

#include <assert.h>

/* Dimensions, from the one that moves fastest in memory to the slowest. */
typedef struct {
    uint8_t dims[INGOT_MAX_RANK];
} dim_order;

bool ingot_has_shape(const ingot_tensor *tensor, int rank, const int64_t *sizes)
{
    if (tensor->rank != rank)
        return false;
    for (int d = 0; d < rank; d++)
        if (tensor->sizes[d] != sizes[d])
            return false;
    return true;
}

bool ingot_broadcast(ingot_tensor *shape, const ingot_tensor *tensor)
{
    if (tensor->rank > shape->rank)
        *shape = ingot_unsqueeze(shape, ingot_first_dims(tensor->rank - shape->rank));
    assert(shape->rank <= INGOT_MAX_RANK);
    for (int d = shape->rank - 1, own = tensor->rank - 1; d >= 0 && own >= 0; d--, own--) {
        if (shape->sizes[d] == 1)
            shape->sizes[d] = tensor->sizes[own];
        else if (tensor->sizes[own] != 1 && tensor->sizes[own] != shape->sizes[d])
            return false;
    }
    return true;
}

bool ingot_broadcasts_to(const ingot_tensor *tensor, const ingot_tensor *shape)
{
    ingot_tensor grown = *shape;
    return ingot_broadcast(&grown, tensor) && ingot_same_shape(&grown, shape);
}

bool ingot_is_expanded(const ingot_tensor *tensor)
{
    for (int d = 0; d < tensor->rank; d++)
        if (tensor->strides[d] == 0 && tensor->sizes[d] > 1)
            return true;
    return false;
}

static dim_order order_of_format(int rank, ingot_format format)
{
    dim_order order = {{0}};
    int count = 0;
    bool channels_first = format == INGOT_CONTIGUOUS;
    if (!channels_first)
        order.dims[count++] = 1;
    for (int d = rank - 1; d >= 0; d--)
        if (channels_first || d != 1)
            order.dims[count++] = (uint8_t)d;
    return order;
}

static bool is_packed(const ingot_tensor *tensor, const dim_order *order)
{
    int64_t expected = 1;
    for (int i = 0; i < tensor->rank; i++) {
        int d = order->dims[i];
        if (tensor->sizes[d] != 1 && tensor->strides[d] != expected)
            return false;
        expected *= tensor->sizes[d];
    }
    return true;
}

/* An empty dimension counts as one of size `least`: PyTorch's routines differ in this. */
static void pack(ingot_tensor *meta, const dim_order *order, int64_t least)
{
    int64_t stride = 1;
    for (int i = 0; i < meta->rank; i++) {
        meta->strides[order->dims[i]] = stride;
        stride *= ingot_greatest(meta->sizes[order->dims[i]], least);
    }
}

static void pack_in_format(ingot_tensor *meta, ingot_format format)
{
    dim_order order = order_of_format(meta->rank, format);
    pack(meta, &order, format == INGOT_CONTIGUOUS);
}

ingot_format ingot_channels_last_for(int rank)
{
    if (rank == 4)
        return INGOT_CHANNELS_LAST;
    return rank == 5 ? INGOT_CHANNELS_LAST_3D : INGOT_CONTIGUOUS;
}

bool ingot_is_in_format(const ingot_tensor *tensor, ingot_format format)
{
    if (format != INGOT_CONTIGUOUS && format != ingot_channels_last_for(tensor->rank))
        return false;
    dim_order order = order_of_format(tensor->rank, format);
    return is_packed(tensor, &order) || (format == INGOT_CONTIGUOUS && ingot_numel(tensor) == 0);
}

ingot_format ingot_suggest_format(const ingot_tensor *tensor)
{
    ingot_format format = ingot_channels_last_for(tensor->rank);
    if (format == INGOT_CONTIGUOUS || tensor->strides[1] == 0)
        return INGOT_CONTIGUOUS;
    dim_order order = order_of_format(tensor->rank, format);
    int64_t reach = 0;
    for (int i = 0; i < tensor->rank; i++) {
        int d = order.dims[i];
        bool ambiguous = d == 0 && reach == tensor->strides[1];
        if (tensor->sizes[d] == 0 || tensor->strides[d] < reach || ambiguous)
            return INGOT_CONTIGUOUS;
        reach = tensor->strides[d] * tensor->sizes[d];
    }
    return format;
}

static int64_t broadcast_stride(const ingot_tensor *input, const ingot_tensor *shape, int dim)
{
    int d = dim - (shape->rank - input->rank);
    return d >= 0 && input->sizes[d] == shape->sizes[dim] ? input->strides[d] : 0;
}

/* Positive if dimension `a` is the slower one, for the first input that can tell; 0 if none can. */
static int compare_dims(const ingot_tensor *shape, const ingot_tensor *const *inputs, int count,
                        int a, int b)
{
    for (int i = 0; i < count; i++) {
        int64_t stride_a = broadcast_stride(inputs[i], shape, a);
        int64_t stride_b = broadcast_stride(inputs[i], shape, b);
        if (stride_a == 0 || stride_b == 0)
            continue;
        if (stride_a != stride_b)
            return stride_a > stride_b ? 1 : -1;
        if (shape->sizes[a] > shape->sizes[b])
            return 1;
    }
    return 0;
}

/* The comparison is not a total order, so only an insertion sort that steps over ties agrees with
 * PyTorch. Tells whether anything moved. */
static bool sort_dims(const ingot_tensor *shape, const ingot_tensor *const *inputs, int count,
                      dim_order *order)
{
    bool moved = false;
    *order = order_of_format(shape->rank, INGOT_CONTIGUOUS);
    for (int next = 1; next < shape->rank; next++) {
        uint8_t dim = order->dims[next];
        for (int at = next, before = next - 1; before >= 0; before--) {
            int verdict = compare_dims(shape, inputs, count, order->dims[before], dim);
            if (verdict < 0)
                break;
            if (verdict > 0) {
                order->dims[at] = order->dims[before];
                order->dims[before] = dim;
                at = before;
                moved = true;
            }
        }
    }
    return moved;
}

/* Whether the elements fill a block of memory, once each, in some order. */
bool ingot_is_dense(const ingot_tensor *tensor)
{
    int64_t volume = ingot_numel(tensor);
    for (int64_t filled = 1; filled < volume;) {
        int d = 0;
        while (d < tensor->rank && (tensor->sizes[d] == 1 || tensor->strides[d] != filled))
            d++;
        if (d == tensor->rank)
            return false;
        filled *= tensor->sizes[d];
    }
    return true;
}

ingot_tensor ingot_contiguous(ingot_dtype dtype, int rank, const int64_t *sizes)
{
    ingot_tensor meta = {.dtype = dtype, .rank = rank};
    for (int d = 0; d < rank; d++)
        meta.sizes[d] = sizes[d];
    pack_in_format(&meta, INGOT_CONTIGUOUS);
    return meta;
}

ingot_tensor ingot_like(const ingot_tensor *tensor, ingot_dtype dtype, ingot_format format)
{
    ingot_tensor meta = *tensor;
    meta.buffer = NULL;
    meta.offset = 0;
    meta.dtype = dtype;
    if (format != INGOT_PRESERVE) {
        pack_in_format(&meta, format);
    } else if (!ingot_is_dense(tensor)) {
        dim_order order;
        sort_dims(tensor, &tensor, 1, &order);
        pack(&meta, &order, 1);
    }
    return meta;
}

static bool same_strides(const ingot_tensor *a, const ingot_tensor *b)
{
    for (int d = 0; d < a->rank; d++)
        if (a->strides[d] != b->strides[d])
            return false;
    return true;
}

static bool all_in_format(const ingot_tensor *const *inputs, int count, ingot_format format)
{
    for (int i = 0; i < count; i++)
        if (!ingot_is_in_format(inputs[i], format))
            return false;
    return true;
}

/* Inputs of one shape that agree on a dense layout pass it on. */
static bool inherit_layout(ingot_tensor *meta, const ingot_tensor *const *inputs, int count)
{
    for (int i = 0; i < count; i++)
        if (!ingot_same_shape(inputs[i], meta))
            return false;
    static const ingot_format formats[] = {INGOT_CONTIGUOUS, INGOT_CHANNELS_LAST};
    for (int f = 0; f < 2; f++) {
        if (all_in_format(inputs, count, formats[f])) {
            pack_in_format(meta, formats[f]);
            return true;
        }
    }
    for (int i = 0; i < count; i++)
        if (!ingot_is_dense(inputs[i]) || !same_strides(inputs[i], inputs[0]))
            return false;
    *meta = ingot_like(inputs[0], meta->dtype, INGOT_PRESERVE);
    return true;
}

void ingot_follow_inputs(ingot_tensor *meta, const ingot_tensor *const *inputs, int count)
{
    if (inherit_layout(meta, inputs, count))
        return;
    dim_order order;
    bool moved = sort_dims(meta, inputs, count, &order);
    pack(meta, &order, !moved);
}

ingot_tensor ingot_unsqueeze(const ingot_tensor *tensor, unsigned dims)
{
    ingot_tensor view = *tensor;
    view.rank = tensor->rank + __builtin_popcount(dims);
    for (int d = 0, from = 0; d < view.rank; d++) {
        bool inserted = dims >> d & 1;
        view.sizes[d] = inserted ? 1 : tensor->sizes[from];
        view.strides[d] = inserted ? 0 : tensor->strides[from];
        from += !inserted;
    }
    return view;
}

ingot_tensor ingot_squeeze(const ingot_tensor *tensor, unsigned dims)
{
    ingot_tensor view = *tensor;
    view.rank = 0;
    for (int d = 0; d < tensor->rank; d++) {
        if (!(dims >> d & 1)) {
            view.sizes[view.rank] = tensor->sizes[d];
            view.strides[view.rank++] = tensor->strides[d];
        }
    }
    return view;
}

ingot_tensor ingot_expand(const ingot_tensor *tensor, const ingot_tensor *shape)
{
    ingot_tensor view = ingot_unsqueeze(tensor, ingot_first_dims(shape->rank - tensor->rank));
    for (int d = 0; d < view.rank; d++) {
        view.strides[d] = view.sizes[d] == shape->sizes[d] ? view.strides[d] : 0;
        view.sizes[d] = shape->sizes[d];
    }
    return view;
}

ingot_tensor ingot_narrow(const ingot_tensor *tensor, int dim, int64_t start, int64_t length)
{
    ingot_tensor view = *tensor;
    view.offset += start * tensor->strides[dim];
    view.sizes[dim] = length;
    return view;
}

ingot_tensor ingot_transpose(const ingot_tensor *tensor, int a, int b)
{
    ingot_tensor view = *tensor;
    view.sizes[a] = tensor->sizes[b];
    view.sizes[b] = tensor->sizes[a];
    view.strides[a] = tensor->strides[b];
    view.strides[b] = tensor->strides[a];
    return view;
}
