/* test_contraction.c: random contractions of small integers, whose sums are exact, on each
 * instruction set that this CPU has. */
#include "backends/cpu/scratch.h"
#include "chance.h"
#include "check.h"
#include "machines.h"

enum { SETS = 4, BATCH = 0, ROWS, COLUMNS, TERMS, ROUNDS = 150 };

/* Which operands move along each set. */
static const unsigned movers[SETS] = {
    1 << INGOT_SUMS | 1 << INGOT_LEFT | 1 << INGOT_RIGHT, 1 << INGOT_SUMS | 1 << INGOT_LEFT,
    1 << INGOT_SUMS | 1 << INGOT_RIGHT, 1 << INGOT_LEFT | 1 << INGOT_RIGHT};

static int64_t size_of(const ingot_index_set *set)
{
    int64_t size = 1;
    for (int d = 0; d < set->rank; d++)
        size *= set->dims[d].size;
    return size;
}

static int64_t offset_of(const ingot_index_set *set, int operand, int64_t index)
{
    int64_t offset = 0;
    for (int d = set->rank - 1; d >= 0; index /= set->dims[d--].size)
        offset += index % set->dims[d].size * set->dims[d].strides[operand];
    return offset;
}

/* Lays an operand's dimensions out in a random order, some with gaps. Returns its length. */
static int64_t lay_out(ingot_index_set *sets, int operand, unsigned moving, bool has_batch_last)
{
    ingot_extent *dims[SETS * INGOT_MAX_INDEX_RANK];
    int count = 0;
    for (int s = 0; s < SETS; s++)
        for (int d = 0; d < sets[s].rank && (moving >> s & 1); d++)
            dims[count++] = &sets[s].dims[d];
    int64_t length = 1;
    for (int done = 0; done < count; done++) {
        int next = done || !has_batch_last ? done + (int)below(count - done) : 0;
        dims[next]->strides[operand] = length;
        length = length * dims[next]->size + (below(4) ? 0 : below(3));
        dims[next] = dims[done];
    }
    return length;
}

static void choose_sizes(ingot_index_set *sets, bool is_lanewise)
{
    static const int64_t longest[SETS] = {3, 500, 1100, 1300};
    const int64_t long_set = 1 + below(3);
    for (int s = 0; s < SETS; s++) {
        int64_t most = s == long_set || s == BATCH ? longest[s] : 1 + below(70);
        for (int64_t left = below(3); left >= 0; left--) {
            int64_t size = 1 + below(left ? 3 : most);
            most = most / size + 1;
            ingot_index_set_add(&sets[s], (ingot_extent){size, {0}});
        }
    }
    if (is_lanewise) {
        sets[COLUMNS].rank = 0;
        sets[BATCH] = (ingot_index_set){1, {{2 + below(90), {0}}}};
    }
}

static void check_sums(const ingot_contraction *c)
{
    const int64_t terms = size_of(&c->terms);
    const int64_t rows = size_of(&c->rows);
    const int64_t columns = size_of(&c->columns);
    int64_t (*term_at)[2] = malloc((size_t)terms * sizeof *term_at);
    CHECK(term_at);
    for (int64_t t = 0; t < terms; t++) {
        term_at[t][0] = offset_of(&c->terms, INGOT_LEFT, t);
        term_at[t][1] = offset_of(&c->terms, INGOT_RIGHT, t);
    }
    for (int64_t point = 0; point < size_of(&c->batch) * rows * columns; point++) {
        int64_t at[INGOT_CONTRACTION_OPERANDS];
        for (int o = 0; o < INGOT_CONTRACTION_OPERANDS; o++)
            at[o] = offset_of(&c->batch, o, point / columns / rows) +
                    offset_of(&c->rows, o, point / columns % rows) +
                    offset_of(&c->columns, o, point % columns);
        float sum = c->bias ? c->bias[at[INGOT_BIAS]] : 0;
        for (int64_t t = 0; t < terms; t++)
            sum +=
                c->left[at[INGOT_LEFT] + term_at[t][0]] * c->right[at[INGOT_RIGHT] + term_at[t][1]];
        CHECK_NEAR(c->sums[at[INGOT_SUMS]], sum, 0);
        c->sums[at[INGOT_SUMS]] = NAN;
    }
    free((void *)term_at);
}

static void try_one(const ingot_isa *isa, bool is_lanewise)
{
    ingot_index_set sets[SETS] = {0};
    choose_sizes(sets, is_lanewise);
    float *data[INGOT_CONTRACTION_OPERANDS];
    int64_t lengths[INGOT_CONTRACTION_OPERANDS];
    for (int o = 0; o < INGOT_CONTRACTION_OPERANDS; o++) {
        unsigned moving = o == INGOT_BIAS ? 1U << BATCH | 1U << (below(2) ? ROWS : COLUMNS) : 0;
        for (int s = 0; s < SETS; s++)
            moving |= (movers[s] >> o & 1) << s;
        lengths[o] = lay_out(sets, o, moving, is_lanewise);
        data[o] = malloc((size_t)lengths[o] * sizeof(float));
        CHECK(data[o]);
        for (int64_t i = 0; i < lengths[o]; i++)
            data[o][i] = o == INGOT_SUMS ? NAN : (float)(below(9) - 4);
    }
    const ingot_contraction c = {
        data[INGOT_SUMS], data[INGOT_LEFT], data[INGOT_RIGHT], below(2) ? data[INGOT_BIAS] : NULL,
        sets[BATCH],      sets[ROWS],       sets[COLUMNS],     sets[TERMS]};
    use_threads(1 + (int)below(5));
    CHECK_OK(ingot_contract_on(isa, &c));
    check_sums(&c);
    for (int64_t i = 0; i < lengths[INGOT_SUMS]; i++)
        CHECK(isnan(c.sums[i])); /* nothing was written in the gaps */
    for (int o = 0; o < INGOT_CONTRACTION_OPERANDS; o++)
        free(data[o]);
}

static void threads_do_not_change_the_bits(const ingot_isa *isa)
{
    enum { M = 50, N = 150, K = 900 };
    static float left[M * K];
    static float right[K * N];
    static float sums[2][M * N];
    for (int i = 0; i < K * N; i++)
        left[i % (M * K)] = right[i] = 1 / (float)(1 + below(1000));
    for (int run = 0; run < 2; run++) {
        use_threads(run ? 7 : 1);
        CHECK_OK(ingot_contract_on(isa, &(ingot_contraction){.sums = sums[run],
                                                             .left = left,
                                                             .right = right,
                                                             .rows = {1, {{M, {N, K, 0}}}},
                                                             .columns = {1, {{N, {1, 0, 1}}}},
                                                             .terms = {1, {{K, {0, 1, N}}}}}));
    }
    for (int i = 0; i < M * N; i++)
        CHECK(sums[0][i] == sums[1][i]);
}

int main(void)
{
    for (const ingot_isa *isa = next_isa(NULL); isa; isa = next_isa(isa)) {
        for (int round = 0; round < ROUNDS; round++)
            try_one(isa, round % 5 == 0);
        threads_do_not_change_the_bits(isa);
    }
    ingot_cpu_free_scratch();
    return 0;
}
