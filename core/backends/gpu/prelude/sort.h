/* sort.h: a group sorts one block, or several short rows, in shared memory. In each round every
 * element finds its place in the next run by a search, so runs double. They stop growing at `kept`.
 */

typedef struct {
    sort_key keys[INGOT_SORT_BLOCK];
    ushort order[2 * INGOT_SORT_BLOCK]; /* of this round and the next */
} workspace;

FUNCTION void sort_blocks(const PRIVATE sort_pass *p, SHARED workspace *shared, uint group,
                          uint thread_id)
{
    const uint longest = (uint)p->s.span, kept = (uint)p->s.kept;
    uint lanes = 1;
    while (lanes < longest && lanes < GROUP)
        lanes *= 2;
    const uint lane = thread_id & (lanes - 1), base = thread_id - lane;
    const position number = (position)group * (GROUP / lanes) + thread_id / lanes;
    const position spans = spans_in_row(p), span = number % spans, first = span * longest;
    const uint count =
        number / spans < p->s.rows.count ? (uint)lesser(longest, p->s.rows.length - first) : 0;
    const sort_row row = find_row(p, number / spans);
    for (uint i = lane; i < count; i += GROUP) {
        shared->keys[base + i] = key_at(p, row, first + i);
        shared->order[base + i] = (ushort)i;
    }
    BARRIER();

    uint now = base;
    for (uint width = 1; width < longest; width *= 2) {
        for (uint i = lane; i < count; i += GROUP) {
            const uint place = i & (width - 1), other = (i - place) ^ width;
            if (place >= kept)
                continue;
            const ushort own = shared->order[now + i];
            const sort_key key = shared->keys[base + own];
            uint ahead = 0;
            for (uint high = other < count ? min(min(width, count - other), kept) : 0;
                 ahead < high;) {
                const uint probe = (ahead + high) / 2;
                const sort_key rival = shared->keys[base + shared->order[now + other + probe]];
                if (rival < key || (rival == key && other < i))
                    ahead = probe + 1;
                else
                    high = probe;
            }
            if (place + ahead < kept)
                shared->order[(now ^ INGOT_SORT_BLOCK) + (i & ~width) + ahead] = own;
        }
        now ^= INGOT_SORT_BLOCK;
        BARRIER();
    }
    for (uint i = lane; i < min(count, kept); i += GROUP)
        move_element(p, row, first + shared->order[now + i], span * p->s.kept + i);
}
