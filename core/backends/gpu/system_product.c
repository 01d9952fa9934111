/* system_product.c: a matmul as the system's own library takes it, for the tuner to try.
 *
 * Apple's ends the process over a call that it dislikes, and is reported to give wrong numbers for
 * large sizes. So it gets only plain cases, well within those sizes. A "group" is a block of rows,
 * or in a batch a whole matrix, by which the launch is cut as any other is. */
#include "backends/gpu/matmul.h"

enum {
    BLOCK_ROWS = 64,
    FAULTY_SIZE = 32767, /* from here on, M1 and M2 add up what lies past the factors */
};

static ingot_gpu_matrices matrices_of(const ingot_routine *matmul, int operand)
{
    const ingot_layout *layout = &matmul->layouts[operand];
    bool is_transposed = layout->strides[2] != 1;
    bool is_repeated =
        operand == INGOT_MATMUL_B && matmul->memories[operand] == matmul->memories[INGOT_MATMUL_A];
    return (ingot_gpu_matrices){operand - is_repeated, layout->offset,
                                layout->strides[1 + is_transposed], layout->strides[0],
                                is_transposed};
}

static bool is_plain(const ingot_routine *matmul, int operand, int64_t rows, int64_t columns)
{
    ingot_gpu_matrices own = matrices_of(matmul, operand);
    int64_t stride = own.row_stride;
    if (matmul->layouts[operand].strides[2 - own.is_transposed] != 1 ||
        ingot_least(rows, columns) == 1 || ingot_greatest(rows, columns) >= FAULTY_SIZE ||
        stride >= FAULTY_SIZE || stride < (own.is_transposed ? rows : columns) ||
        (own.offset | stride) % INGOT_SYSTEM_ALIGNMENT ||
        matmul->memories[operand]->capacity > INT32_MAX)
        return false;
    return matmul->sizes[INGOT_MATMUL_BATCH] == 1 ||
           (own.matrix_stride % stride == 0 &&
            own.matrix_stride >= stride * (own.is_transposed ? columns : rows));
}

bool ingot_system_product_suits(const ingot_routine *matmul)
{
    int64_t m = matmul->sizes[INGOT_MATMUL_M];
    int64_t n = matmul->sizes[INGOT_MATMUL_N];
    int64_t k = matmul->sizes[INGOT_MATMUL_K];
    /* The last count overflows 32 bits in Apple's kernel, which then writes NaNs. */
    return matmul->dtype == INGOT_F32 && !matmul->cast_from[0] && !matmul->cast_from[1] &&
           !matmul->sizes[INGOT_MATMUL_WHOLE_K] && is_plain(matmul, INGOT_MATMUL_OUT, m, n) &&
           is_plain(matmul, INGOT_MATMUL_A, m, k) && is_plain(matmul, INGOT_MATMUL_B, k, n) &&
           (m + 2 * k) * n * (int64_t)sizeof(float) < INT32_MAX / 2;
}

int64_t ingot_system_product_groups(const ingot_routine *matmul)
{
    int64_t count = matmul->sizes[INGOT_MATMUL_BATCH];
    return count > 1 ? count : ingot_divide_up(matmul->sizes[INGOT_MATMUL_M], BLOCK_ROWS);
}

ingot_gpu_product ingot_system_product_of(const ingot_routine *matmul, const ingot_piece *piece)
{
    const int64_t *sizes = matmul->sizes;
    bool is_batch = sizes[INGOT_MATMUL_BATCH] > 1;
    int64_t first_row = is_batch ? 0 : piece->first_group * BLOCK_ROWS;
    ingot_gpu_matrices all[INGOT_MATMUL_OPERANDS];
    for (int o = 0; o < INGOT_MATMUL_OPERANDS; o++) {
        const int64_t *strides = matmul->layouts[o].strides;
        all[o] = matrices_of(matmul, o);
        if (is_batch)
            all[o].offset += piece->first_group * strides[0];
        else if (o != INGOT_MATMUL_B)
            all[o].offset += first_row * strides[1];
    }
    int64_t rows_left = sizes[INGOT_MATMUL_M] - first_row;
    return (ingot_gpu_product){.count = is_batch ? piece->groups : 1,
                               .m = is_batch ? rows_left
                                             : ingot_least(piece->groups * BLOCK_ROWS, rows_left),
                               .n = sizes[INGOT_MATMUL_N],
                               .k = sizes[INGOT_MATMUL_K],
                               .result = all[INGOT_MATMUL_OUT],
                               .left = all[INGOT_MATMUL_A],
                               .right = all[INGOT_MATMUL_B]};
}

void ingot_print_system_product(ingot_printer *p)
{
    p->system_program = INGOT_GPU_SYSTEM_PRODUCT;
    for (p->field_count = 0; p->field_count < (int)(sizeof(ingot_gpu_product) / sizeof(int64_t));
         p->field_count++)
        p->fields[p->field_count] =
            (ingot_field){INGOT_FIELD_PRODUCT_WORD, (uint8_t)p->field_count, 0, sizeof(int64_t)};
}
