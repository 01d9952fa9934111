/* few_rows.h: a product of up to VECTORS vectors with a matrix, which is read once and not staged.
 *
 * A group has SPAN of the matrix's lines, each as long as the sum. LANES threads take the terms of
 * EACH lines in turn, with no barrier, and their sums meet in shared memory at the end. The
 * generator defines VECTORS, SPAN, `element`, LOAD_VECTOR and LOAD_MATRIX. */
#define LANES 32
#define TEAMS (GROUP / LANES)
#define EACH (SPAN / TEAMS)
#define ROUND 4 /* so many vectors' sums fit in shared memory */
#define PITCH (LANES + 1)
#define SHARED_ELEMENTS (ROUND * SPAN * PITCH)
#define RESULTS (VECTORS / ROUND)
#define RESULT_VECTOR(i, thread_id) \
    ((thread_id) < ROUND * SPAN ? (i) * ROUND + (thread_id) / SPAN : VECTORS)
#define RESULT_LINE(thread_id) ((thread_id) % SPAN)

/* Past the last line, threads repeat it, which spares a test at every term. */
FUNCTION position line_start(position start, position stride, position lines, uint line)
{
    return start + min((position)line, lines - 1) * stride;
}

FUNCTION void multiply(const GLOBAL uchar *vectors, position vector_start, position vector_stride,
                       position vector_step, position vector_count, const GLOBAL uchar *matrix,
                       position matrix_start, position line_stride, position line_step,
                       position lines, position k, SHARED element *shared, uint thread_id,
                       PRIVATE element *results)
{
    /* Neighbouring threads should read along whichever dimension is closer in memory. */
    const bool by_term = line_step < line_stride;
    const uint lane = by_term ? thread_id % LANES : thread_id / TEAMS;
    const uint team = by_term ? thread_id / LANES : thread_id % TEAMS;
    element sums[VECTORS * EACH];
#pragma unroll
    for (uint s = 0; s < VECTORS * EACH; s++)
        sums[s] = 0;
    for (position term = lane; term < k; term += LANES) {
        element weights[EACH];
#pragma unroll
        for (uint i = 0; i < EACH; i++)
            weights[i] =
                LOAD_MATRIX(matrix, line_start(matrix_start, line_stride, lines, i * TEAMS + team) +
                                        term * line_step);
#pragma unroll
        for (uint v = 0; v < VECTORS; v++) {
            const element x =
                LOAD_VECTOR(vectors, line_start(vector_start, vector_stride, vector_count, v) +
                                         term * vector_step);
#pragma unroll
            for (uint i = 0; i < EACH; i++)
                sums[v * EACH + i] = fma(x, weights[i], sums[v * EACH + i]);
        }
    }
#pragma unroll
    for (uint r = 0; r < RESULTS; r++) {
        if (r)
            BARRIER();
#pragma unroll
        for (uint s = 0; s < ROUND * EACH; s++)
            shared[(s / EACH * SPAN + s % EACH * TEAMS + team) * PITCH + lane] =
                sums[r * ROUND * EACH + s];
        BARRIER();
        element total = 0;
        for (uint other = 0; thread_id < ROUND * SPAN && other < LANES; other++)
            total += shared[thread_id * PITCH + other];
        results[r] = total;
    }
}
