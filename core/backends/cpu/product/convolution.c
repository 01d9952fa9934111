/* convolution.c: runs a convolution's routine, or its derivative's, by the best method. */
#include "backends/cpu/product/convolution.h"

#include "backends/cpu/cpu.h"

static array array_of(const ingot_tensor *tensor, void *memory)
{
    array a = {(float *)memory + tensor->offset, {1, 1, 1, 1, 1}, {0}};
    for (int d = 0; d < tensor->rank; d++) {
        int own = d < SPACE ? d : d + SPACE + AXES - tensor->rank;
        a.sizes[own] = tensor->sizes[d];
        a.strides[own] = tensor->strides[d];
    }
    return a;
}

/* Hands out the routine's operands, which are the op's tensors in order and then its results. */
typedef struct {
    const ingot_routine *routine;
    int next;
} operands;

/* Its data is NULL if it is absent. */
static array take(operands *from, const ingot_tensor *tensor)
{
    return tensor->buffer ? array_of(tensor, from->routine->memories[from->next++]->host)
                          : (array){0};
}

/* As the convolution's own tensors are named, whether or not it is transposed. */
typedef enum { INPUT, WEIGHT, OUTPUT } role;

static ingot_error *find(const ingot_convolution *conv, role unknown, array input, array weight,
                         array output, array bias)
{
    ingot_problem p = {.g = {{1, 1, 1}, {0}, {1, 1, 1}, conv->groups},
                       .unknown = (ingot_unknown)(conv->transposed ? OUTPUT - unknown : unknown),
                       .fine = conv->transposed ? output : input,
                       .weight = weight,
                       .coarse = conv->transposed ? input : output,
                       .bias = bias};
    for (int d = 0, x = AXES - conv->spatial_rank; x < AXES; d++, x++) {
        p.g.stride[x] = conv->stride[d];
        p.g.padding[x] = conv->padding[d];
        p.g.dilation[x] = conv->dilation[d];
    }
    if ((ingot_winograd_suits(conv) && ingot_solve_by_winograd(&p)) ||
        (ingot_depthwise_suits(conv) && ingot_solve_depthwise(&p)))
        return NULL;
    return ingot_solve_directly(&p);
}

static ingot_error *forward(const ingot_convolution *conv, operands from)
{
    const array input = take(&from, &conv->input);
    const array weight = take(&from, &conv->weight);
    const array bias = take(&from, &conv->bias);
    return find(conv, OUTPUT, input, weight, take(&from, &conv->output), bias);
}

static ingot_error *backward(const ingot_convolution *conv, operands from)
{
    const array grad = take(&from, &conv->output);
    const array input = take(&from, &conv->input);
    const array weight = take(&from, &conv->weight);
    const array of_input = take(&from, &conv->of_input);
    const array of_weight = take(&from, &conv->of_weight);
    const array of_bias = take(&from, &conv->of_bias);
    ingot_error *err = of_input.data ? find(conv, INPUT, of_input, weight, grad, (array){0}) : NULL;
    if (of_weight.data && !err)
        err = find(conv, WEIGHT, input, of_weight, grad, (array){0});
    return of_bias.data && !err ? ingot_sum_channels(&of_bias, &grad) : err;
}

ingot_error *ingot_cpu_convolve(const ingot_routine *routine)
{
    for (int o = 0; o < routine->operand_count; o++) {
        ingot_error *err = ingot_memory_for_host(
            routine->memories[o], routine->results >> o & 1 ? INGOT_OVERWRITE : INGOT_READ);
        if (err)
            return err;
    }
    return (routine->kind == INGOT_KIND_CONVOLUTION ? forward : backward)(routine->call->details,
                                                                          (operands){routine, 0});
}
