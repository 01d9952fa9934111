/* matmul.h: one group's EDGE by EDGE block of a matrix product.
 *
 * The generator defines EDGE, DEPTH, `element` and LOAD, and perhaps COMPLEX, SIMD_MATRIX, or
 * LOAD_A and LOAD_B. The group walks along k, with a slice of each factor in shared memory while it
 * fetches the next. */
#ifndef LOAD_A
#define LOAD_A LOAD
#define LOAD_B LOAD
#endif
#define PITCH (EDGE + 4) /* keeps rows aligned, and a transposing copy off a single bank */
#define FETCHES (EDGE * DEPTH / GROUP)
#define WORK (EDGE / 16)          /* a thread has WORK by WORK results, */
#define RUN (WORK < 4 ? WORK : 4) /* in runs of neighbours */
#define RESULTS (WORK * WORK)

/* Where one thread fetches from. "Across" is the rows of a, or the columns of b. */
typedef struct {
    position start, across_stride, depth_stride;
    position across_left;
    uint across, depth, across_step, depth_step;
} factor;

/* Neighbouring threads should fetch along whichever dimension is closer in memory. */
FUNCTION factor place_factor(position start, position across_stride, position depth_stride,
                             position across_left, bool by_depth, uint thread_id)
{
    factor f;
    f.start = start;
    f.across_stride = across_stride;
    f.depth_stride = depth_stride;
    f.across_left = across_left;
    f.across = by_depth ? thread_id / DEPTH : thread_id % EDGE;
    f.depth = by_depth ? thread_id % DEPTH : thread_id / EDGE;
    f.across_step = by_depth ? GROUP / DEPTH : 0;
    f.depth_step = by_depth ? 0 : GROUP / EDGE;
    return f;
}

#ifdef COMPLEX
/* The product is that of two real matrices: in a, x + iy stands for [x y]; in b, for [x y; -y x].
 */
#define PARTS 2
FUNCTION element load_factor(const GLOBAL uchar *memory, factor f, position across, position depth,
                             bool is_b)
{
    const position number =
        f.start + (is_b ? across / 2 : across) * f.across_stride + depth / 2 * f.depth_stride;
    const element part = LOAD(memory, 2 * number + ((is_b ? across ^ depth : depth) & 1));
    return is_b && (depth & ~across & 1) ? -part : part;
}
#else
#define PARTS 1
FUNCTION element load_factor(const GLOBAL uchar *memory, factor f, position across, position depth,
                             bool is_b)
{
    const position at = f.start + across * f.across_stride + depth * f.depth_stride;
    return is_b ? LOAD_B(memory, at) : LOAD_A(memory, at);
}
#endif

FUNCTION void fetch(const GLOBAL uchar *memory, factor f, position from, position k, bool is_b,
                    PRIVATE element *fetched)
{
#pragma unroll
    for (uint i = 0; i < FETCHES; i++) {
        const position across = f.across + i * f.across_step;
        const position depth = from + f.depth + i * f.depth_step;
        const bool inside = across < f.across_left && depth < k;
        fetched[i] = inside ? load_factor(memory, f, across, depth, is_b) : (element)0;
    }
}

FUNCTION void share(SHARED element *slice, factor f, const PRIVATE element *fetched)
{
#pragma unroll
    for (uint i = 0; i < FETCHES; i++)
        slice[(f.depth + i * f.depth_step) * PITCH + f.across + i * f.across_step] = fetched[i];
}

#ifdef SIMD_MATRIX
/* Eight SIMD-groups, two by four, each have HIGH by BROAD matrices of results. Those reach the
 * threads through shared memory, in ROUNDS that each take STRIP rows from both halves. */
#define HIGH (EDGE / 16)
#define BROAD (EDGE / 32)
#define SUMS (HIGH * BROAD)
#define ROUNDS (EDGE > 64 ? 4 : 1)
#define STRIP (EDGE / 2 / ROUNDS)
#define SHARED_ELEMENTS (2 * (STRIP * EDGE > DEPTH * PITCH ? STRIP * EDGE : DEPTH * PITCH))
#define NO_SUM make_filled_simdgroup_matrix<float, 8, 8>(0.0F)
#define SHARED_ROW(i, thread_id) ((i) % (RESULTS / ROUNDS) * (GROUP / EDGE) + (thread_id) / EDGE)
#define RESULT_ROW(i, thread_id)                                                        \
    (SHARED_ROW(i, thread_id) / STRIP * (EDGE / 2) + (i) / (RESULTS / ROUNDS) * STRIP + \
     SHARED_ROW(i, thread_id) % STRIP)
#define RESULT_COLUMN(i, thread_id) ((thread_id) % EDGE)
#define FIRST_COLUMN(thread_id) ((thread_id) / 32 % 4 * (EDGE / 4))
typedef simdgroup_float8x8 sum_type;

FUNCTION void accumulate(const SHARED element *a, const SHARED element *b, uint thread_id,
                         PRIVATE sum_type *sums)
{
    a += thread_id / 128 * (EDGE / 2);
    b += FIRST_COLUMN(thread_id);
#pragma unroll
    for (uint depth = 0; depth < DEPTH; depth += 8) {
        sum_type left[HIGH], right[BROAD];
#pragma unroll
        for (uint i = 0; i < HIGH; i++)
            simdgroup_load(left[i], a + depth * PITCH + 8 * i, PITCH, ulong2(0, 0), true);
#pragma unroll
        for (uint j = 0; j < BROAD; j++)
            simdgroup_load(right[j], b + depth * PITCH + 8 * j, PITCH);
#pragma unroll
        for (uint s = 0; s < SUMS; s++)
            simdgroup_multiply_accumulate(sums[s], left[s / BROAD], right[s % BROAD], sums[s]);
    }
}

FUNCTION void deliver(const PRIVATE sum_type *sums, SHARED element *shared, uint thread_id,
                      PRIVATE element *results)
{
    SHARED element *own = shared + thread_id / 128 * STRIP * EDGE + FIRST_COLUMN(thread_id);
#pragma unroll
    for (uint turn = 0; turn < ROUNDS; turn++) {
        if (turn)
            BARRIER();
#pragma unroll
        for (uint s = 0; s < SUMS / ROUNDS; s++)
            simdgroup_store(sums[turn * (SUMS / ROUNDS) + s],
                            own + s / BROAD * 8 * EDGE + s % BROAD * 8, EDGE);
        BARRIER();
        for (uint i = 0; i < RESULTS / ROUNDS; i++)
            results[turn * (RESULTS / ROUNDS) + i] = shared[i * GROUP + thread_id];
    }
}
#else
#define SHARED_ELEMENTS (2 * DEPTH * PITCH)
#define SPREAD(i, among_16) ((i) / RUN * (16 * RUN) + (among_16) * RUN + (i) % RUN)
#define RESULT_ROW(i, thread_id) SPREAD((i) / WORK, (thread_id) / 16)
#define RESULT_COLUMN(i, thread_id) SPREAD((i) % WORK, (thread_id) % 16)
/* A run of floats is one vector, which a compiler may not see by itself. */
#if RUN == 4 && !defined USES_F64
#define WIDTH 4
#define REPEATED(x) (float4)(x)
typedef float4 sum_type;
#else
#define WIDTH 1
#define REPEATED(x) (x)
typedef element sum_type;
#endif
#define ACROSS (WORK / WIDTH)
#define SUMS (WORK * ACROSS)
#define NO_SUM REPEATED((element)0)

FUNCTION void accumulate(const SHARED element *a, const SHARED element *b, uint thread_id,
                         PRIVATE sum_type *sums)
{
#pragma unroll 4
    for (uint depth = 0; depth < DEPTH; depth++) {
        element left[WORK];
        sum_type right[ACROSS];
#pragma unroll
        for (uint i = 0; i < WORK; i++)
            left[i] = a[depth * PITCH + SPREAD(i, thread_id / 16)];
#pragma unroll
        for (uint i = 0; i < ACROSS; i++)
            right[i] =
                *(const SHARED sum_type *)(b + depth * PITCH + SPREAD(i * WIDTH, thread_id % 16));
#pragma unroll
        for (uint s = 0; s < SUMS; s++)
            sums[s] = fma(REPEATED(left[s / ACROSS]), right[s % ACROSS], sums[s]);
    }
}

FUNCTION void deliver(const PRIVATE sum_type *sums, SHARED element *shared, uint thread_id,
                      PRIVATE element *results)
{
#pragma unroll
    for (uint s = 0; s < SUMS; s++) {
#if WIDTH == 4
        results[4 * s] = sums[s].x;
        results[4 * s + 1] = sums[s].y;
        results[4 * s + 2] = sums[s].z;
        results[4 * s + 3] = sums[s].w;
#else
        results[s] = sums[s];
#endif
    }
}
#endif

/* `results` is apart from the sums so that the epilogue may index it while they stay in registers.
 */
FUNCTION void multiply(const GLOBAL uchar *a_memory, factor a, const GLOBAL uchar *b_memory,
                       factor b, position k, SHARED element *shared, uint thread_id,
                       PRIVATE element *results)
{
    sum_type sums[SUMS];
    element a_fetched[FETCHES], b_fetched[FETCHES];
#pragma unroll
    for (uint s = 0; s < SUMS; s++)
        sums[s] = NO_SUM;
    fetch(a_memory, a, 0, k, false, a_fetched);
    fetch(b_memory, b, 0, k, true, b_fetched);
    for (position from = 0; from < k; from += DEPTH) {
        share(shared, a, a_fetched);
        share(shared + DEPTH * PITCH, b, b_fetched);
        BARRIER();
        fetch(a_memory, a, from + DEPTH, k, false, a_fetched);
        fetch(b_memory, b, from + DEPTH, k, true, b_fetched);
        accumulate(shared, shared + DEPTH * PITCH, thread_id, sums);
        BARRIER();
    }
    deliver(sums, shared, thread_id, results);
}
