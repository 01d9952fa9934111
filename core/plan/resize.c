/* resize.c: fits a plan to a batch of the same form with other sizes, without planning again.
 *
 * Each number of the plan's own batch is mapped to the one in its place in the new batch. Equal
 * numbers must map to equal numbers, and signs, 0 and 1 must stay. The plan's facts then extend the
 * map to all that was computed from them. If none contradicts it, every step of the planner that
 * mattered would be right for the new numbers too, and the plan needs only its own mapped.
 *
 * Numbers that were equal by chance make a plan serve fewer batches, never a wrong one. */
#include "plan/planner.h"

/* The passes' thresholds on sizes are powers of two. Batches of one form lie between the same ones,
 * so that a resized plan is seldom worse than a new one. */
enum { LONGEST_SHORT_SIZE = 16, FEWEST_POINTS = 1 << 11, FEWEST_BYTES = 1 << 20 };

static uint64_t magnitude(int64_t n)
{
    return (uint64_t)__builtin_clzll((uint64_t)n | 1);
}

ingot_hash ingot_batch_form(const ingot_batch *batch)
{
    ingot_hash form = {0};
    for (int n = 0; n < batch->node_count; n++) {
        const ingot_node *node = batch->nodes[n];
        int64_t points = ingot_volume(node->rank, node->sizes, INGOT_ALL_DIMS);
        uint64_t magnitudes = magnitude(ingot_greatest(points, FEWEST_POINTS));
        for (int d = 0; d < node->rank; d++)
            magnitudes =
                magnitudes << 6 | magnitude(ingot_least(node->sizes[d], LONGEST_SHORT_SIZE));
        ingot_hash_word(&form, node->form.low);
        ingot_hash_word(&form, node->form.high);
        ingot_hash_word(&form, magnitudes);
        for (int u = 0; u < node->use_count; u++)
            ingot_hash_word(&form, (uint64_t)node->uses[u].slot);
    }
    for (const ingot_slot *slot = batch->slots; slot < batch->slots + batch->slot_count; slot++) {
        int64_t new_bytes = slot->has_memory ? 0 : (int64_t)slot->bytes;
        ingot_hash_word(&form, magnitude(ingot_greatest(new_bytes, FEWEST_BYTES)) << 3 |
                                   slot->liveness << 1 | slot->has_memory);
    }
    return form;
}

static int add(int64_t *out, int count, const int64_t *numbers, int more)
{
    if (out)
        memcpy(out + count, numbers, (size_t)more * sizeof *numbers);
    return count + more;
}

/* Returns how many there are. `out` may be NULL. */
static int list_numbers(const ingot_batch *batch, int64_t *out)
{
    int count = 0;
    for (int n = 0; n < batch->node_count; n++) {
        const ingot_node *node = batch->nodes[n];
        count = add(out, count, node->sizes, node->rank);
        for (const ingot_use *use = node->uses; use < node->uses + node->use_count; use++) {
            count = add(out, count, &use->layout.offset, 1);
            count = add(out, count, use->layout.strides, node->rank);
        }
        for (const ingot_axis *axis = node->axes; axis < node->axes + node->axis_count; axis++)
            count = add(out, count, (int64_t[]){axis->size, axis->stride}, 2);
    }
    for (const ingot_slot *slot = batch->slots; slot < batch->slots + batch->slot_count; slot++)
        count = add(out, count, (int64_t[]){(int64_t)slot->bytes, slot->base}, 2);
    return count;
}

void ingot_keep_facts(ingot_planner *planner)
{
    ingot_plan *plan = planner->plan;
    const ingot_fact_word *words = NULL;
    /* A decomposition's arithmetic is not written down. */
    if (planner->decomposed || !ingot_facts_get(&words, &plan->fact_words))
        return;
    plan->number_count = list_numbers(planner->batch, NULL);
    plan->facts = ingot_plan_keep(planner, words, plan->fact_words, sizeof *words);
    plan->numbers = ingot_planner_alloc(planner, &plan->arena, (size_t)plan->number_count,
                                        sizeof *plan->numbers);
    if (plan->numbers)
        list_numbers(planner->batch, plan->numbers);
}

typedef struct {
    int64_t old, new; /* `old` is 0 in an empty place */
} pair;

typedef struct {
    ingot_planner *planner;
    pair *pairs;
    size_t count, capacity;
    bool has_failed;
} number_map;

static pair *place_of(const number_map *map, int64_t old)
{
    size_t at = (size_t)((uint64_t)old * 0x9e3779b97f4a7c15ULL >> 32);
    while (map->pairs[at &= map->capacity - 1].old && map->pairs[at].old != old)
        at++;
    return &map->pairs[at];
}

static void grow(number_map *map)
{
    number_map larger = *map;
    larger.capacity = map->capacity ? 4 * map->capacity : 256;
    larger.pairs =
        ingot_planner_alloc(map->planner, &map->planner->arena, larger.capacity, sizeof(pair));
    map->has_failed |= !larger.pairs;
    if (!larger.pairs)
        return;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->pairs[i].old)
            *place_of(&larger, map->pairs[i].old) = map->pairs[i];
    *map = larger;
}

static bool is_special(int64_t n)
{
    return n == 0 || n == 1;
}

static void define(number_map *map, int64_t old, int64_t new)
{
    if (is_special(old) || is_special(new) || (old < 0) != (new < 0)) {
        map->has_failed |= old != new;
        return;
    }
    pair *place = place_of(map, old);
    if (place->old) {
        map->has_failed |= place->new != new;
        return;
    }
    *place = (pair){old, new};
    if (++map->count > map->capacity / 2)
        grow(map);
}

static int64_t mapped(number_map *map, int64_t old)
{
    if (is_special(old))
        return old;
    const pair *place = place_of(map, old);
    map->has_failed |= !place->old;
    return place->new;
}

static void follow_facts(number_map *map, const ingot_plan *plan)
{
    const ingot_fact_word *end = plan->facts + plan->fact_words;
    for (const ingot_fact_word *fact = plan->facts; fact < end && !map->has_failed;) {
        ingot_rule rule = fact[INGOT_FACT_RULE].rule;
        int count = (int)fact[INGOT_FACT_COUNT].number;
        int64_t premises[INGOT_MOST_PREMISES] = {0};
        for (int i = 0; i < count; i++) {
            int64_t old = fact[INGOT_FACT_PREMISES + i].number;
            premises[i] = rule == ingot_as_it_is ? old : mapped(map, old);
        }
        if (!map->has_failed)
            define(map, fact[INGOT_FACT_RESULT].number, rule(premises));
        fact += INGOT_FACT_PREMISES + count;
    }
}

static void resize_step(number_map *map, ingot_step *step)
{
    ingot_planner *planner = map->planner;
    const ingot_ir *ir = step->kernel ? &step->kernel->ir : &(ingot_ir){0};
    step->uses = ingot_plan_keep(planner, step->uses, step->use_count, sizeof *step->uses);
    step->axes = ingot_plan_keep(planner, step->axes, ir->axis_count, sizeof *step->axes);
    if (planner->error)
        return;
    for (int d = 0; d < step->rank; d++)
        step->sizes[d] = mapped(map, step->sizes[d]);
    for (ingot_use *use = step->uses; use < step->uses + step->use_count; use++) {
        use->layout.offset = mapped(map, use->layout.offset);
        for (int d = 0; d < step->rank; d++)
            use->layout.strides[d] = mapped(map, use->layout.strides[d]);
    }
    for (ingot_axis *axis = step->axes; axis < step->axes + ir->axis_count; axis++)
        *axis = (ingot_axis){mapped(map, axis->size), mapped(map, axis->stride)};
    if (step->kernel)
        ingot_describe_loop(step);
    else
        ingot_describe_routine(planner, step, planner->batch->nodes[step->node]);
}

bool ingot_resize_steps(ingot_planner *planner, const ingot_plan *model)
{
    number_map map = {.planner = planner};
    int64_t *numbers =
        ingot_planner_alloc(planner, &planner->arena, (size_t)model->number_count, sizeof *numbers);
    grow(&map);
    if (planner->error)
        return false;
    list_numbers(planner->batch, numbers);
    for (int i = 0; i < model->number_count && !map.has_failed; i++)
        define(&map, model->numbers[i], numbers[i]);
    follow_facts(&map, model);
    if (map.has_failed)
        return false;

    ingot_plan *plan = planner->plan;
    plan->step_count = model->step_count;
    plan->slot_count = model->slot_count;
    plan->steps = ingot_plan_keep(planner, model->steps, plan->step_count, sizeof *plan->steps);
    plan->slots = ingot_plan_keep(planner, model->slots, plan->slot_count, sizeof *plan->slots);
    plan->stays_pending = model->stays_pending;
    plan->model = model;
    ++*model->holders;
    for (int s = 0; s < plan->slot_count && !planner->error; s++)
        plan->slots[s].bytes = (size_t)mapped(&map, (int64_t)plan->slots[s].bytes);
    for (int i = 0; i < plan->step_count && !planner->error; i++)
        resize_step(&map, &plan->steps[i]);
    return !map.has_failed && !planner->error;
}
