/* test_skinny.c: random skinny products on each instruction set that this CPU has. */
#include "backends/cpu/scratch.h"
#include "chance.h"
#include "check.h"
#include "machines.h"

enum { ROUNDS = 40 };

typedef struct {
    ingot_matrices matrices;
    int64_t length;
} owned;

/* By rows or by columns, with gaps that hold NaNs. It ends at its last element. */
static owned lay_out(int64_t batch, int64_t rows, int64_t columns)
{
    const bool by_rows = below(2);
    const int64_t pitch = (by_rows ? columns : rows) + below(3);
    const int64_t plane = pitch * (by_rows ? rows : columns);
    const int64_t row_step = by_rows ? pitch : 1;
    const int64_t column_step = by_rows ? 1 : pitch;
    const int64_t length =
        (batch - 1) * plane + (rows - 1) * row_step + (columns - 1) * column_step + 1;
    float *data = malloc((size_t)length * sizeof *data);
    CHECK(data);
    for (int64_t i = 0; i < length; i++)
        data[i] = NAN;
    return (owned){{data, {plane, row_step, column_step}}, length};
}

static float *at(const ingot_matrices *m, int64_t batch, int64_t row, int64_t column)
{
    return (float *)m->data + batch * m->strides[0] + row * m->strides[1] + column * m->strides[2];
}

static void fill(const ingot_matrices *m, int64_t batch, int64_t rows, int64_t columns, float unit)
{
    for (int64_t i = 0; i < batch * rows * columns; i++)
        *at(m, i / columns / rows, i / columns % rows, i % columns) = (float)(below(9) - 4) * unit;
}

static void check_exact_sums(const ingot_gemm *g)
{
    for (int64_t i = 0; i < g->batch * g->m * g->n; i++) {
        const int64_t batch = i / g->n / g->m;
        const int64_t row = i / g->n % g->m;
        float sum = 0;
        for (int64_t t = 0; t < g->k; t++)
            sum += *at(&g->a, batch, row, t) * *at(&g->b, batch, t, i % g->n);
        const float got = *at(&g->out, batch, row, i % g->n);
        CHECK(got == sum || (isnan(got) && isnan(sum)));
    }
}

static void check_that_threads_change_no_bit(const ingot_isa *isa, const ingot_gemm *g,
                                             int64_t length)
{
    const size_t bytes = (size_t)length * sizeof(float);
    char *first = malloc(bytes);
    CHECK(first);
    fill(&g->a, g->batch, g->m, g->k, 0.1F);
    use_threads(1);
    CHECK_OK(ingot_multiply_skinny(isa, g));
    memcpy(first, g->out.data, bytes);
    use_threads(7);
    CHECK_OK(ingot_multiply_skinny(isa, g));
    CHECK(memcmp(first, g->out.data, bytes) == 0);
    free(first);
}

static void try_one(const ingot_isa *isa)
{
    const bool is_wide = below(8) == 0;
    const int64_t sides[] = {1 + below(8), 64 + below(is_wide ? 40000 : 400)};
    const int64_t first = below(2);
    ingot_gemm g = {.dtype = INGOT_F32,
                    .batch = 1 + below(2),
                    .m = sides[first],
                    .n = sides[!first],
                    .k = 64 + below(is_wide ? 20 : 600)};
    const owned out = lay_out(g.batch, g.m, g.n);
    g.out = out.matrices;
    g.a = lay_out(g.batch, g.m, g.k).matrices;
    g.b = lay_out(g.batch, g.k, g.n).matrices;
    fill(&g.a, g.batch, g.m, g.k, 1);
    fill(&g.b, g.batch, g.k, g.n, 1);
    /* In a ragged vector, which must not count it once for each idle lane. */
    *at(&g.b, 0, g.k - 1 - below(4), below(g.n)) = INFINITY;
    use_threads(1 + (int)below(5));
    CHECK_OK(ingot_multiply_skinny(isa, &g));
    check_exact_sums(&g);
    check_that_threads_change_no_bit(isa, &g, out.length);
    free(g.out.data);
    free(g.a.data);
    free(g.b.data);
}

/* The scratch is kept between kernels, and no limit counts it. */
static void scratch_does_not_grow_with_the_result(void)
{
    enum { VECTORS = 8, TERMS = 64, COLUMNS = 200000, SCRATCH_BYTES = 1 << 20 };
    static float ones[TERMS];
    static float sums[VECTORS * COLUMNS];
    for (int t = 0; t < TERMS; t++)
        ones[t] = 1;
    use_threads(2);
    ingot_cpu_free_scratch();
    CHECK(ingot_cpu_scratch(SCRATCH_BYTES));
    ingot_alloc_fail_at(1);
    CHECK_OK(ingot_multiply_skinny(ingot_isa_detect(), &(ingot_gemm){INGOT_F32,
                                                                     1,
                                                                     VECTORS,
                                                                     COLUMNS,
                                                                     TERMS,
                                                                     {sums, {0, COLUMNS, 1}},
                                                                     {ones, {0, 0, 1}},
                                                                     {ones, {0, 1, 0}}}));
    ingot_alloc_fail_at(0);
    for (int i = 0; i < VECTORS * COLUMNS; i++)
        CHECK(sums[i] == TERMS);
}

int main(void)
{
    for (const ingot_isa *isa = next_isa(NULL); isa; isa = next_isa(isa))
        for (int round = 0; round < ROUNDS; round++)
            try_one(isa);
    scratch_does_not_grow_with_the_result();
    ingot_cpu_free_scratch();
    return 0;
}
