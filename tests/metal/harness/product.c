/* product.c: the stand-in for Metal Performance Shaders' matmul. It rejects what Apple's headers
 * forbid, and the sizes at which the real one is reported to give wrong numbers. */
#include <math.h>

#include "metal.h"

enum { FLOAT32 = 0x10000020, FAULTY_SIZE = 32767 };
enum { TERMS_PER_ACCESS = 8 }; /* by the watchdog's clock, as in a kernel with tiles */

typedef struct {
    size_t rows, columns, count, row_bytes, matrix_bytes;
} layout;

typedef struct {
    object base;
    layout layout;
} descriptor;

typedef struct {
    object base;
    buffer *data; /* NULL before init */
    size_t offset;
    layout layout;
} matrix;

typedef struct {
    object base;
    bool transposes[3];
    product work; /* with no sizes before init */
} multiplication;

EXPORT bool MPSSupportsMTLDevice(void *device)
{
    lock_runtime();
    expect(pointer(device), &device_class);
    unlock_runtime();
    return !injected("no-product");
}

static word describe(void *class, const word *args)
{
    layout own = {args[0].number, args[1].number, args[2].number, args[3].number, args[4].number};
    REQUIRE(args[5].number == FLOAT32, "only matrices of float32 are modelled");
    REQUIRE(own.rows && own.columns && own.count, "a matrix is empty");
    REQUIRE(own.row_bytes % sizeof(float) == 0 && own.row_bytes >= own.columns * sizeof(float),
            "rowBytes is %zu for %zu columns", own.row_bytes, own.columns);
    REQUIRE(own.matrix_bytes % own.row_bytes == 0 && own.matrix_bytes >= own.rows * own.row_bytes,
            "matrixBytes is %zu for %zu rows of %zu", own.matrix_bytes, own.rows, own.row_bytes);
    descriptor *self = create(&descriptor_class);
    self->layout = own;
    return pointer(autorelease(self));
}

static const method descriptor_methods[] = {
    {"+matrixDescriptorWithRows:columns:matrices:rowBytes:matrixBytes:dataType:", "@uuuuuw",
     describe},
    {0},
};
const class_info descriptor_class = {"MPSMatrixDescriptor", sizeof(descriptor), descriptor_methods,
                                     NULL};

static word matrix_alloc(void *class, const word *args)
{
    return pointer(create(&matrix_class));
}

static word matrix_init(void *target, const word *args)
{
    matrix *self = target;
    REQUIRE(!self->data, "a matrix is initialised twice");
    self->data = retain(expect(args[0], &buffer_class));
    self->offset = args[1].number;
    layout own = self->layout = ((descriptor *)expect(args[2], &descriptor_class))->layout;
    size_t bytes = (own.count - 1) * own.matrix_bytes + (own.rows - 1) * own.row_bytes +
                   own.columns * sizeof(float);
    REQUIRE(self->offset % 16 == 0, "a matrix starts at the offset %zu", self->offset);
    REQUIRE(span_holds(self->data->bytes, self->data->bytes.start + self->offset, bytes),
            "a matrix runs past the end of its buffer");
    return pointer(self);
}

static void matrix_destroy(void *self)
{
    release(((matrix *)self)->data);
}

static const method matrix_methods[] = {
    {"+alloc", "@", matrix_alloc},
    {"initWithBuffer:offset:descriptor:", "@@u@", matrix_init},
    {0},
};
const class_info matrix_class = {"MPSMatrix", sizeof(matrix), matrix_methods, matrix_destroy};

static word product_alloc(void *class, const word *args)
{
    return pointer(create(&product_class));
}

static word product_init(void *target, const word *args)
{
    multiplication *self = target;
    expect(args[0], &device_class);
    REQUIRE(!self->work.m, "a product is initialised twice");
    REQUIRE(!injected("no-product"), "a product is made for a device that has none");
    if (injected("product-refused")) {
        release(self);
        return pointer(NULL);
    }
    self->transposes[1] = args[1].number;
    self->transposes[2] = args[2].number;
    product *work = &self->work;
    *work = (product){.m = args[3].number,
                      .n = args[4].number,
                      .k = args[5].number,
                      .alpha = (float)args[6].real,
                      .beta = (float)args[7].real};
    REQUIRE(work->m && work->n && work->k, "a product is empty");
    REQUIRE(work->m < FAULTY_SIZE && work->n < FAULTY_SIZE && work->k < FAULTY_SIZE &&
                (work->m + 2 * work->k) * work->n * sizeof(float) <= INT32_MAX,
            "a product of %zu by %zu by %zu would be wrong", work->m, work->k, work->n);
    return pointer(self);
}

static word product_encode(void *target, const word *args)
{
    const multiplication *self = target;
    product work = self->work;
    REQUIRE(work.m, "a product is used before init");
    const word given[] = {args[3], args[1], args[2]};
    const size_t shapes[][2] = {{work.m, work.n}, {work.m, work.k}, {work.k, work.n}};
    buffer *buffers[3];
    for (int i = 0; i < 3; i++) {
        const matrix *own = expect(given[i], &matrix_class);
        bool transposed = self->transposes[i];
        REQUIRE(own->data, "a matrix is used before init");
        REQUIRE(own->layout.rows >= shapes[i][transposed] &&
                    own->layout.columns >= shapes[i][!transposed],
                "a matrix is too small for its product");
        work.count = i ? work.count : own->layout.count;
        REQUIRE(own->layout.count == work.count, "a product's batches differ in size");
        buffers[i] = own->data;
        REQUIRE(!i || buffers[i] != buffers[0], "a product's result shares a factor's buffer");
        work.matrices[i].offset = own->offset;
        work.matrices[i].matrix_step = own->layout.matrix_bytes;
        work.matrices[i].row_step = transposed ? sizeof(float) : own->layout.row_bytes;
        work.matrices[i].column_step = transposed ? own->layout.row_bytes : sizeof(float);
    }
    encode_product(args[0], &work, buffers);
    return NOTHING;
}

static const method product_methods[] = {
    {"+alloc", "@", product_alloc},
    {"initWithDevice:transposeLeft:transposeRight:resultRows:resultColumns:interiorColumns:"
     "alpha:beta:",
     "@@bbuuudd", product_init},
    {"encodeToCommandBuffer:leftMatrix:rightMatrix:resultMatrix:", "v@@@@", product_encode},
    {0},
};
const class_info product_class = {"MPSMatrixMultiplication", sizeof(multiplication),
                                  product_methods, NULL};

static float *element(const product *work, buffer *const buffers[3], int i, size_t number,
                      size_t row, size_t column)
{
    return (float *)(buffers[i]->bytes.start + work->matrices[i].offset +
                     number * work->matrices[i].matrix_step + row * work->matrices[i].row_step +
                     column * work->matrices[i].column_step);
}

/* Its terms go in another order than ingot's own. */
char *run_product(const product *work, buffer *const buffers[3], int64_t *budget)
{
    bool reads_result = work->beta != 0 || injected("product-reads-result");
    float *result = NULL;
    for (size_t line = 0; line < work->count * work->m && *budget >= 0; line++) {
        size_t number = line / work->m;
        size_t row = line % work->m;
        for (size_t column = 0; column < work->n; column++) {
            float sum = 0;
            for (size_t term = work->k; term-- > 0;)
                sum = fmaf(*element(work, buffers, 1, number, row, term),
                           *element(work, buffers, 2, number, term, column), sum);
            result = element(work, buffers, 0, number, row, column);
            *result = work->alpha * sum + (reads_result ? work->beta * *result : 0);
        }
        *budget -= (int64_t)(work->n * work->k / TERMS_PER_ACCESS);
    }
    return result ? (char *)(result + 1) - 1 : NULL;
}
