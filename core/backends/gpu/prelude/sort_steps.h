/* sort_steps.h: the parts of a sort that one thread does alone, for the host and for kernels alike.
 *
 * Values travel as bits. Whoever includes this defines `sort_key`, an unsigned type that holds
 * them, and LOAD_BITS and STORE_BITS. */

typedef struct {
    ingot_sort_sizes s;
    GLOBAL uchar *values, *indices;
    const GLOBAL uchar *input, *input_indices;
    position values_at, indices_at, input_at, input_indices_at;
    sort_key sign, infinity; /* their bits, or 0 if the dtype has none */
    uint bytes;              /* of a value */
    bool has_input_indices;  /* without them, an element's index is its place */
} sort_pass;

/* Where a row starts in the inputs and in the results. */
typedef struct {
    position from, to;
} sort_row;

FUNCTION sort_row find_row(const PRIVATE sort_pass *p, position number)
{
    const sort_row row = {INGOT_ROW_START(p->s.rows, input, number),
                          INGOT_ROW_START(p->s.rows, output, number)};
    return row;
}

FUNCTION sort_key bits_at(const PRIVATE sort_pass *p, sort_row row, position place)
{
    return LOAD_BITS(p, p->input_at + row.from + place * p->s.rows.input.along);
}

FUNCTION bool is_nan_bits(const PRIVATE sort_pass *p, sort_key bits)
{
    return p->infinity && (bits & (p->sign - 1)) > p->infinity;
}

/* Keys compare as their values are to be ordered. */
FUNCTION sort_key key_at(const PRIVATE sort_pass *p, sort_row row, position place)
{
    const sort_key bits = bits_at(p, row, place);
    sort_key key = bits ^ p->sign;
    if (p->infinity && bits & p->sign)
        key = p->sign - key;
    if (is_nan_bits(p, bits))
        key = ~(sort_key)0;
    return p->s.is_descending ? ~key : key;
}

FUNCTION void move_element(const PRIVATE sort_pass *p, sort_row row, position place,
                           position new_place)
{
    const position from = row.from + place * p->s.rows.input.along;
    const position to = row.to + new_place * p->s.rows.output.along;
    STORE_BITS(p, p->values_at + to, bits_at(p, row, place));
    ((GLOBAL ulong *)p->indices)[p->indices_at + to] =
        p->has_input_indices ? ((const GLOBAL ulong *)p->input_indices)[p->input_indices_at + from]
                             : (ulong)place;
}

FUNCTION position lesser(position a, position b)
{
    return a < b ? a : b;
}

FUNCTION position spans_in_row(const PRIVATE sort_pass *p)
{
    return (p->s.rows.length - 1) / p->s.span + 1;
}

/* A search finds how much of each half comes before the chunk. The left half wins ties. */
FUNCTION void merge_chunk(const PRIVATE sort_pass *p, position number)
{
    const position chunks = (p->s.kept - 1) / INGOT_SORT_CHUNK + 1;
    const position spans = spans_in_row(p);
    const position span = number / chunks % spans;
    const position first = span * p->s.span;
    const position middle = lesser(first + p->s.span / 2, p->s.rows.length);
    const position end = lesser(first + p->s.span, p->s.rows.length);
    const position before = number % chunks * INGOT_SORT_CHUNK;
    const position after = lesser(lesser(before + INGOT_SORT_CHUNK, p->s.kept), end - first);
    if (number / chunks / spans >= p->s.rows.count || before >= after)
        return;
    const sort_row row = find_row(p, number / chunks / spans);
    position left = first + before - lesser(before, end - middle);
    for (position high = lesser(first + before, middle); left < high;) {
        const position probe = left + (high - left) / 2;
        if (key_at(p, row, probe) <= key_at(p, row, middle + before - (probe - first) - 1))
            left = probe + 1;
        else
            high = probe;
    }
    position right = middle + before - (left - first);
    for (position place = before; place < after; place++) {
        const bool takes_left =
            right == end || (left < middle && key_at(p, row, left) <= key_at(p, row, right));
        move_element(p, row, takes_left ? left : right, span * p->s.kept + place);
        left += takes_left ? 1 : 0;
        right += takes_left ? 0 : 1;
    }
}

FUNCTION void pick_element(const PRIVATE sort_pass *p, position number)
{
    if (number >= p->s.rows.count)
        return;
    const sort_row row = find_row(p, number);
    const position length = p->s.rows.length;
    position numbers = 0;
    for (position high = length; numbers < high;) {
        const position probe = numbers + (high - numbers) / 2;
        if (is_nan_bits(p, bits_at(p, row, probe)))
            high = probe;
        else
            numbers = probe + 1;
    }
    position place = ((numbers ? numbers : length) - 1) / 2;
    if (numbers < length && !p->s.skips_nans)
        place = numbers;
    move_element(p, row, p->s.picks_median ? place : length - 1, 0);
}
