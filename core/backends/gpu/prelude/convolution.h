/* convolution.h: a patch product, one thread for each result or one group for each tile.
 *
 * The generator defines RANK, `element` and LOAD, and HAS_PATCHES unless `b` is all ones. With EDGE
 * it has put matmul.h before this. */
typedef const PRIVATE ingot_patch_product *product_sizes;

FUNCTION position next_digit(PRIVATE position *number, position base)
{
    const position digit = *number % base;
    *number /= base;
    return digit;
}

/* The first term of a phase and a part along one axis, and its place in b for their first column.
 */
typedef struct {
    position term;
    uint place;
} first_term;

FUNCTION first_term find_first_term(ingot_patch_axis axis, position phase, position part)
{
    first_term first;
    first.term = 0;
    if (axis.phases > 1) {
        while (first.term < axis.period &&
               (int)(axis.origin + phase + first.term * axis.term_slope) % (int)axis.phases != 0)
            first.term++;
    }
    first.term = first.term < axis.period ? first.term + part * axis.period : axis.terms;
    const int reach = (int)(axis.origin + phase + first.term * axis.term_slope);
    first.place = (uint)(axis.phases > 1 ? reach / (int)axis.phases : reach);
    return first;
}

#ifndef EDGE
FUNCTION position next_digit_fast(PRIVATE position *number, ingot_divisor base)
{
    const position whole = *number;
    *number = sizeof(position) > 4
                  ? whole / base.size
                  : divide_fast((uint)whole, (uint)base.multiplier, (uint)base.shift);
    return whole - *number * base.size;
}

// clang-format off
#define EACH_TERM(d)                                                                               \
    for (position term##d = firsts[d].term, place##d = firsts[d].place;                            \
         term##d < p->axes[d].terms;                                                               \
         term##d += p->axes[d].term_step, place##d += p->axes[d].b_step)
// clang-format on
#define OUTSIDE(d) ((uint)place##d >= p->axes[d].bound ? 1 : 0)
#define A_OFFSET(d) (term##d * p->axes[d].a_stride)
#define B_OFFSET(d) ((uint)place##d * p->axes[d].b_stride)
#if RANK == 2
#define EACH_POINT EACH_TERM(0) EACH_TERM(1)
#define TOTAL(OFFSET) (OFFSET(0) + OFFSET(1))
#else
#define EACH_POINT EACH_TERM(0) EACH_TERM(1) EACH_TERM(2)
#define TOTAL(OFFSET) (OFFSET(0) + OFFSET(1) + OFFSET(2))
#endif

typedef struct {
    position point, channel, part;
    element sum;
} one_result;

FUNCTION one_result convolve(product_sizes p, const GLOBAL uchar *a_memory, position a_start,
                             const GLOBAL uchar *b_memory, position b_start, position number)
{
    one_result result;
    result.part = 0;
    if (p->all_parts > 1 && p->channels_are_inner) {
        result.part = number;
        number = next_digit(&result.part, p->outputs);
    } else if (p->all_parts > 1) {
        result.part = next_digit(&number, p->all_parts);
    }
    result.channel = p->channels_are_inner ? next_digit_fast(&number, p->channels) : 0;
    result.point = result.part * p->outputs;
    position part = result.part;
    first_term firsts[RANK];
#pragma unroll
    for (int d = RANK - 1; d >= 0; d--) {
        const ingot_patch_axis axis = p->axes[d];
        position column = next_digit_fast(&number, axis.columns);
        result.point += column * axis.out_stride;
        const position phase = axis.phases > 1 ? next_digit(&column, axis.phases) : 0;
        firsts[d] =
            find_first_term(axis, phase, axis.parts > 1 ? next_digit(&part, axis.parts) : 0);
        firsts[d].place += (uint)(column * axis.column_slope);
    }
    if (!p->channels_are_inner)
        result.channel = next_digit_fast(&number, p->channels);
    result.point += result.channel * p->out_channel + number * p->out_column;
    position channel_group = result.channel;
    a_start += next_digit_fast(&channel_group, p->rows) * p->a_row;
    a_start += channel_group * p->a_group;
    b_start += channel_group * p->b_group + number * p->b_column;

    result.sum = 0;
    for (position term = part; term < p->terms; term += p->parts) {
        EACH_POINT
        {
            const bool inside = TOTAL(OUTSIDE) == 0;
            if (!inside && p->skips_zeros)
                continue;
            const element x = LOAD(a_memory, a_start + term * p->a_term + TOTAL(A_OFFSET));
#ifdef HAS_PATCHES
            const element y =
                inside ? LOAD(b_memory, b_start + term * p->b_term + TOTAL(B_OFFSET)) : (element)0;
            result.sum = fma(x, y, result.sum);
#else
            result.sum += x;
#endif
        }
    }
    return result;
}
#else
/* What a column or a term adds to an offset into b, to its place along each axis, and to an offset
 * into the other matrix that has it. */
typedef struct {
    position b, other;
    uint places[RANK];
} contribution;

/* The rows, columns and terms of one group of threads. */
typedef struct {
    position channel_group, part, first_row, first_column;
    position columns, terms; /* of its phase and part */
    position plain_first_term, plain_terms;
    position phases[RANK], axis_columns[RANK], axis_terms[RANK];
    first_term firsts[RANK];
} tile;

FUNCTION position count_from(position first, position step, position end)
{
    return first < end ? (end - first + step - 1) / step : 0;
}

FUNCTION tile find_tile(product_sizes p, position number)
{
    tile t;
    t.first_row = next_digit(&number, count_from(0, EDGE, p->rows.size)) * EDGE;
    t.first_column = next_digit(&number, count_from(0, EDGE, p->most_columns)) * EDGE;
    position phase = next_digit(&number, p->all_phases);
    position part = t.part = next_digit(&number, p->all_parts);
    t.channel_group = number;
    t.columns = p->columns;
    t.terms = 1;
#pragma unroll
    for (int d = RANK - 1; d >= 0; d--) {
        const ingot_patch_axis axis = p->axes[d];
        t.phases[d] = next_digit(&phase, axis.phases);
        t.firsts[d] = find_first_term(axis, t.phases[d], next_digit(&part, axis.parts));
        t.axis_columns[d] = count_from(t.phases[d], axis.phases, axis.columns.size);
        t.axis_terms[d] = count_from(t.firsts[d].term, axis.term_step, axis.terms);
        t.columns *= t.axis_columns[d];
        t.terms *= t.axis_terms[d];
    }
    t.plain_first_term = part;
    t.plain_terms = count_from(part, p->parts, p->terms);
    t.terms *= t.first_column < t.columns ? t.plain_terms : 0;
    return t;
}

FUNCTION contribution locate_column(product_sizes p, const PRIVATE tile *t, position number)
{
    contribution c;
    c.b = c.other = 0;
    const position inner = p->columns_are_inner ? next_digit(&number, p->columns) : 0;
#pragma unroll
    for (int d = RANK - 1; d >= 0; d--) {
        const ingot_patch_axis axis = p->axes[d];
        const position column = next_digit(&number, max(t->axis_columns[d], (position)1));
        c.places[d] = (uint)(column * axis.column_slope);
        c.b += column * axis.column_slope * axis.b_stride;
        c.other += (t->phases[d] + column * axis.phases) * axis.out_stride;
    }
    c.b += (inner + number) * p->b_column;
    c.other += (inner + number) * p->out_column;
    return c;
}

FUNCTION contribution locate_term(product_sizes p, const PRIVATE tile *t, position number)
{
    contribution c;
    c.b = c.other = 0;
    const position inner = p->terms_are_inner ? next_digit(&number, t->plain_terms) : 0;
#pragma unroll
    for (int d = RANK - 1; d >= 0; d--) {
        const ingot_patch_axis axis = p->axes[d];
        const position steps = next_digit(&number, t->axis_terms[d]);
        c.places[d] = t->firsts[d].place + (uint)(steps * axis.b_step);
        c.b += (position)(int)c.places[d] * axis.b_stride;
        c.other += (t->firsts[d].term + steps * axis.term_step) * axis.a_stride;
    }
    const position plain = t->plain_first_term + (inner + number) * p->parts;
    c.b += plain * p->b_term;
    c.other += plain * p->a_term;
    return c;
}

/* Dividing is slow, so each thread does it for one term in GROUP, and all look the terms up. */
typedef struct {
    position a[GROUP], b[GROUP];
    uint places[RANK][GROUP];
    position out[EDGE]; /* by column */
} term_table;

/* Does nothing while the table still has the terms from `first` on. */
FUNCTION void fill_table(product_sizes p, const PRIVATE tile *t, position first,
                         SHARED term_table *table, uint thread_id)
{
    if (first % GROUP || first + thread_id >= t->terms)
        return;
    const contribution term = locate_term(p, t, first + thread_id);
    table->a[thread_id] = term.other;
    table->b[thread_id] = term.b;
#pragma unroll
    for (int d = 0; d < RANK; d++)
        table->places[d][thread_id] = term.places[d];
}

FUNCTION void fetch_by_table(const GLOBAL uchar *memory, factor f, const SHARED term_table *table,
                             position from, position count, PRIVATE element *fetched)
{
#pragma unroll
    for (uint i = 0; i < FETCHES; i++) {
        const position row = f.across + i * f.across_step;
        const position term = from + f.depth + i * f.depth_step;
        fetched[i] = row < f.across_left && term < count
                         ? LOAD(memory, f.start + row * f.across_stride + table->a[term % GROUP])
                         : (element)0;
    }
}

FUNCTION void fetch_patches(product_sizes p, const GLOBAL uchar *memory, factor f,
                            const PRIVATE contribution *columns, const SHARED term_table *table,
                            position from, position count, PRIVATE element *fetched)
{
#pragma unroll
    for (uint i = 0; i < FETCHES; i++) {
        const position term = from + f.depth + i * f.depth_step;
        bool inside = term < count;
#pragma unroll
        for (int d = 0; d < RANK; d++)
            inside =
                inside && columns[i].places[d] + table->places[d][term % GROUP] < p->axes[d].bound;
        fetched[i] =
            inside ? LOAD(memory, f.start + columns[i].b + table->b[term % GROUP]) : (element)0;
    }
}

/* For a tile that has met a weight which is not finite: one result, without the zeros of b. */
FUNCTION element sum_without_zeros(product_sizes p, const PRIVATE tile *t,
                                   const GLOBAL uchar *a_memory, position a_start,
                                   const GLOBAL uchar *b_memory, position b_start, position row,
                                   position column_number)
{
    const contribution column = locate_column(p, t, column_number);
    a_start += t->channel_group * p->a_group + row * p->a_row;
    b_start += t->channel_group * p->b_group + column.b;
    element sum = 0;
    for (position number = 0; number < t->terms; number++) {
        const contribution term = locate_term(p, t, number);
        bool inside = true;
#pragma unroll
        for (int d = 0; d < RANK; d++)
            inside = inside && column.places[d] + term.places[d] < p->axes[d].bound;
        if (inside)
            sum = fma(LOAD(a_memory, a_start + term.other), LOAD(b_memory, b_start + term.b), sum);
    }
    return sum;
}

FUNCTION bool has_met_infinity(const SHARED term_table *table)
{
    position any_thread = 0;
    for (uint i = 0; i < GROUP; i++)
        any_thread |= table->a[i];
    return any_thread != 0;
}

/* Also fills table->out, and leaves in table->a whether each thread met an `a` that is not finite.
 */
FUNCTION void convolve_tile(product_sizes p, const PRIVATE tile *t, const GLOBAL uchar *a_memory,
                            position a_start, const GLOBAL uchar *b_memory, position b_start,
                            SHARED element *shared, SHARED term_table *table, uint thread_id,
                            PRIVATE element *results)
{
    const factor a =
        place_factor(a_start + t->channel_group * p->a_group + t->first_row * p->a_row, p->a_row, 0,
                     p->rows.size - t->first_row, p->a_runs_along_terms != 0, thread_id);
    const factor b = place_factor(b_start + t->channel_group * p->b_group, 0, 0, 0,
                                  p->b_runs_along_terms != 0, thread_id);
    /* Columns past the edge are never stored, so they may repeat the last. */
    contribution columns[FETCHES];
#pragma unroll
    for (uint i = 0; i < FETCHES; i++)
        columns[i] = locate_column(
            p, t, min(t->first_column + b.across + i * b.across_step, t->columns - 1));
    if (thread_id < EDGE)
        table->out[thread_id] = locate_column(p, t, t->first_column + thread_id).other;
    fill_table(p, t, 0, table, thread_id);
    BARRIER();
    sum_type sums[SUMS];
    element a_fetched[FETCHES], b_fetched[FETCHES];
#pragma unroll
    for (uint s = 0; s < SUMS; s++)
        sums[s] = NO_SUM;
    fetch_by_table(a_memory, a, table, 0, t->terms, a_fetched);
    fetch_patches(p, b_memory, b, columns, table, 0, t->terms, b_fetched);
    element check = 0;
    for (position next = DEPTH; next - DEPTH < t->terms; next += DEPTH) {
#pragma unroll
        for (uint i = 0; i < FETCHES; i++)
            check = fma(a_fetched[i], (element)0, check);
        share(shared, a, a_fetched);
        share(shared + DEPTH * PITCH, b, b_fetched);
        fill_table(p, t, next, table, thread_id);
        BARRIER();
        fetch_by_table(a_memory, a, table, next, t->terms, a_fetched);
        fetch_patches(p, b_memory, b, columns, table, next, t->terms, b_fetched);
        accumulate(shared, shared + DEPTH * PITCH, thread_id, sums);
        BARRIER();
    }
    table->a[thread_id] = check != check ? 1 : 0;
    BARRIER();
    deliver(sums, shared, thread_id, results);
}
#endif
