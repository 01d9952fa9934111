/* align.c: matching the dimensions of two boxes through a tensor that both touch.
 *
 * Any pairing of the points would be correct, since the hazards are checked afterwards. This one
 * makes the two uses equal, through transposes and reshapes. */
#include "plan/planner.h"

typedef struct {
    int dims[INGOT_MAX_RANK]; /* innermost first */
    int count;
} dim_list;

/* A piece of one dimension of each box. */
typedef struct {
    int64_t size;
    int from[2];
    int64_t scale[2];
} piece;

typedef struct {
    piece pieces[INGOT_MAX_RANK];
    int count;
} piece_list;

static void sort_dims(const ingot_box *box, const ingot_use *use, dim_list *moving, dim_list *still)
{
    const int64_t *strides = use->layout.strides;
    moving->count = still->count = 0;
    for (int d = box->rank - 1; d >= 0; d--) {
        dim_list *list = strides[d] ? moving : still;
        int at = list->count++;
        for (; at > 0 && strides[list->dims[at - 1]] > strides[d]; at--)
            list->dims[at] = list->dims[at - 1];
        list->dims[at] = d;
    }
}

static bool add_piece(piece_list *out, piece next)
{
    /* One dimension is left free for the rows of a kernel that reduces all others. */
    if (out->count == INGOT_MAX_RANK - 1)
        return false;
    out->pieces[out->count++] = next;
    return true;
}

/* Cuts both lists into the same pieces. */
static bool pair_up(const ingot_box boxes[2], const ingot_use *const uses[2],
                    const dim_list lists[2], piece_list *out)
{
    int at[2] = {0, 0};
    int64_t done[2] = {1, 1};
    while (at[0] < lists[0].count && at[1] < lists[1].count) {
        piece next;
        int64_t left[2];
        int64_t strides[2];
        for (int s = 0; s < 2; s++) {
            next.from[s] = lists[s].dims[at[s]];
            next.scale[s] = done[s];
            left[s] = ingot_quotient(boxes[s].sizes[next.from[s]], done[s]);
            strides[s] = ingot_product(uses[s]->layout.strides[next.from[s]], done[s]);
        }
        next.size = ingot_least(left[0], left[1]);
        if (strides[0] != strides[1] || !ingot_is_multiple(left[0], next.size) ||
            !ingot_is_multiple(left[1], next.size) || !add_piece(out, next))
            return false;
        for (int s = 0; s < 2; s++) {
            at[s] += left[s] == next.size;
            done[s] = left[s] == next.size ? 1 : ingot_product(done[s], next.size);
        }
    }
    return at[0] == lists[0].count && at[1] == lists[1].count;
}

/* One box reduces exactly the dimensions that the other lacks: the other runs once for each row. */
static bool add_lone_dims(const ingot_box boxes[2], const dim_list *dims, int side, piece_list *out)
{
    unsigned mask = 0;
    for (int i = 0; i < dims->count; i++) {
        piece next = {.size = boxes[side].sizes[dims->dims[i]]};
        next.from[side] = dims->dims[i];
        next.scale[side] = 1;
        mask |= 1U << dims->dims[i];
        if (!add_piece(out, next))
            return false;
    }
    return mask == boxes[side].reduced && !boxes[!side].reduced;
}

static bool is_outer(const piece *a, const piece *b)
{
    if (!a->scale[0] || !b->scale[0])
        return a->scale[0] || (!b->scale[0] && a->from[1] < b->from[1]);
    return a->from[0] != b->from[0] ? a->from[0] < b->from[0] : a->scale[0] > b->scale[0];
}

bool ingot_align(const ingot_box boxes[2], const ingot_use *const uses[2], ingot_dim_map maps[2])
{
    dim_list moving[2];
    dim_list still[2];
    for (int s = 0; s < 2; s++)
        sort_dims(&boxes[s], uses[s], &moving[s], &still[s]);
    piece_list list = {.count = 0};
    if (!pair_up(boxes, uses, moving, &list))
        return false;
    int side = still[1].count > 0;
    if (still[side].count && !still[!side].count ? !add_lone_dims(boxes, &still[side], side, &list)
                                                 : !pair_up(boxes, uses, still, &list))
        return false;

    /* In the first box's order, so that it seldom has to change. */
    piece *pieces = list.pieces;
    for (int i = 1; i < list.count; i++) {
        piece next = pieces[i];
        int at = i;
        for (; at > 0 && is_outer(&next, &pieces[at - 1]); at--)
            pieces[at] = pieces[at - 1];
        pieces[at] = next;
    }
    maps[0] = maps[1] = (ingot_dim_map){0};
    for (int i = 0; i < list.count; i++) {
        bool reduced[2];
        for (int s = 0; s < 2; s++)
            reduced[s] = pieces[i].scale[s] && boxes[s].reduced >> pieces[i].from[s] & 1;
        if (boxes[0].reduced && boxes[1].reduced && reduced[0] != reduced[1])
            return false;
        for (int s = 0; s < 2; s++)
            ingot_dim_map_add(&maps[s], pieces[i].size, reduced[0] || reduced[1], pieces[i].from[s],
                              pieces[i].scale[s]);
    }
    return true;
}
