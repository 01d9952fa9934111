/* draft.c: changing a draft's dimensions. */
#include "plan/draft.h"

#include "plan/facts.h"

/* A loop shorter than this wastes most of a vector, so a longer neighbour takes its place. */
enum { SHORT_LOOP = 4, LONG_LOOP = 16 };

void ingot_dim_map_add(ingot_dim_map *map, int64_t size, bool reduced, int from, int64_t scale)
{
    int d = map->box.rank++;
    map->box.sizes[d] = size;
    map->box.reduced |= (unsigned)reduced << d;
    map->from[d] = from;
    map->scale[d] = size == 1 ? 0 : scale;
}

void ingot_dim_map_apply(const ingot_dim_map *map, ingot_use *use)
{
    ingot_layout old = use->layout;
    for (int d = 0; d < INGOT_MAX_RANK; d++) {
        if (map->start[d])
            use->layout.offset =
                ingot_sum(use->layout.offset, ingot_product(map->start[d], old.strides[d]));
        use->layout.strides[d] =
            d < map->box.rank ? ingot_product(old.strides[map->from[d]], map->scale[d]) : 0;
    }
}

void ingot_draft_remap(ingot_draft *draft, const ingot_dim_map *map)
{
    for (int u = 0; u < draft->use_count; u++)
        ingot_dim_map_apply(map, &draft->uses[u]);
    draft->box = map->box;
}

bool ingot_draft_has(const ingot_draft *draft, ingot_opcode opcode)
{
    for (int i = 0; i < draft->instr_count; i++)
        if (draft->instrs[i].opcode == opcode)
            return true;
    return false;
}

int ingot_draft_cost(const ingot_draft *draft)
{
    return ingot_ir_cost(&(ingot_ir){.instrs = draft->instrs, .instr_count = draft->instr_count});
}

/* Positive if memory would rather run along `a` than `b`. Each use that moves along both has a vote
 * in proportion to its size, and a store has a little more. */
static int64_t inner_preference(const ingot_draft *draft, int a, int b)
{
    int64_t votes = 0;
    for (int u = 0; u < draft->use_count; u++) {
        const ingot_use *use = &draft->uses[u];
        int64_t along_a = use->layout.strides[a];
        int64_t along_b = use->layout.strides[b];
        if (use->slot == INGOT_NO_SLOT || along_a == along_b)
            continue;
        /* A gather's stride of 0 stands for a jump to another row, if the other runs along one. */
        if ((along_a && along_b) || (use->indirect && along_a + along_b <= 2)) {
            int64_t weight = ingot_use_elements(use, &draft->box) / 2 * (use->writes ? 3 : 2) + 1;
            votes += along_a && (along_a < along_b || !along_b) ? weight : -weight;
        }
    }
    return votes;
}

static bool can_join(const ingot_draft *draft, int outer, int inner, int64_t inner_size)
{
    for (int u = 0; u < draft->use_count; u++) {
        const int64_t *strides = draft->uses[u].layout.strides;
        if (strides[outer] != ingot_product(strides[inner], inner_size))
            return false;
    }
    return true;
}

static void add_dims(const ingot_draft *draft, unsigned dims, bool reduced, bool sort,
                     ingot_dim_map *map)
{
    int order[INGOT_MAX_RANK];
    int count = 0;
    for (int d = 0; d < draft->box.rank; d++) {
        if (!(dims >> d & 1) || draft->box.sizes[d] == 1)
            continue;
        int at = count++;
        for (; sort && at > 0 && inner_preference(draft, order[at - 1], d) > 0; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    for (int i = 0; i < count; i++) {
        int d = order[i];
        if (i > 0 && can_join(draft, order[i - 1], d, draft->box.sizes[d])) {
            int64_t *size = &map->box.sizes[map->box.rank - 1];
            *size = ingot_product(*size, draft->box.sizes[d]);
            map->from[map->box.rank - 1] = d;
        } else {
            ingot_dim_map_add(map, draft->box.sizes[d], reduced, d, 1);
        }
    }
}

static void avoid_short_inner_loop(ingot_dim_map *map)
{
    int last = map->box.rank - 1;
    if (last < 1 || map->box.sizes[last] >= SHORT_LOOP || map->box.sizes[last - 1] < LONG_LOOP)
        return;
    int64_t size = map->box.sizes[last];
    int from = map->from[last];
    map->box.sizes[last] = map->box.sizes[last - 1];
    map->from[last] = map->from[last - 1];
    map->box.sizes[last - 1] = size;
    map->from[last - 1] = from;
}

static bool slides(const ingot_draft *draft, int a, int b)
{
    for (const ingot_use *use = draft->uses; use < draft->uses + draft->use_count; use++)
        if (use->slot != INGOT_NO_SLOT && use->layout.strides[a] == 1 &&
            use->layout.strides[b] == 1)
            return true;
    return false;
}

static bool runs_along_reduction(const ingot_draft *draft)
{
    const ingot_box *box = &draft->box;
    if (!box->reduced)
        return false;
    int kept = __builtin_ctz(box->reduced) - 1;
    int last = box->rank - 1;
    if (kept < 0 || (box->sizes[kept] < SHORT_LOOP && box->sizes[last] >= LONG_LOOP))
        return true;
    if (box->sizes[last] < SHORT_LOOP && box->sizes[kept] >= LONG_LOOP)
        return false;
    int64_t preference = inner_preference(draft, last, kept);
    /* Memory runs both ways under a sliding window. */
    if (!preference && slides(draft, last, kept))
        return box->sizes[last] >= box->sizes[kept];
    return preference >= 0;
}

bool ingot_draft_normalise(ingot_draft *draft)
{
    unsigned reduced = draft->box.reduced;
    unsigned kept = ~reduced;
    bool scatters = ingot_draft_has(draft, INGOT_SCATTER);
    if (reduced && !scatters && !ingot_draft_has(draft, INGOT_REDUCE)) {
        bool stores[2] = {false, false}; /* of rows, of points */
        for (int u = 0; u < draft->use_count; u++)
            if (draft->uses[u].writes)
                stores[(ingot_use_moves(&draft->uses[u], draft->box.rank) & reduced) != 0] = true;
        kept = stores[0] ? kept : INGOT_ALL_DIMS;
        reduced = stores[0] && stores[1] ? reduced : 0;
    }
    ingot_dim_map map = {0};
    add_dims(draft, kept, false, true, &map);
    avoid_short_inner_loop(&map);
    /* Where a scatter's points collide, their order matters. */
    add_dims(draft, reduced, true, !scatters, &map);
    ingot_draft_remap(draft, &map);
    return runs_along_reduction(draft);
}
