/* split.c: cuts a long reduction with few rows into chunks that can run side by side.
 *
 * The chunks depend on the sizes alone, so sums do not depend on threads or their timing. Each pass
 * over the rows becomes a kernel for the chunks, one for a shorter last chunk, and one that
 * combines them. Stores wait for the last pass, so every kernel loads memory as it was. */
#include "plan/planner.h"

enum {
    MIN_POINTS = 1 << 15,
    MIN_CHUNK_ALONG = 4096,
    MIN_CHUNK_ACROSS = 32,
    ROWS_IN_A_VECTOR = 32, /* across the rows, about this many go together as one piece of work */
};

typedef struct {
    ingot_planner *planner;
    const ingot_draft *whole;
    const ingot_dependence *dependence;
    const char *name;
    int cut; /* the outermost reduced dimension */
    int64_t chunk;
    int phases;
    bool stores_early;     /* no store of points needs the last phase, so they go with its chunks */
    ingot_box partial_box; /* the chunks, which it reduces, then the rows */
    ingot_use *partials, *totals; /* by REDUCE, over `partial_box` and over the whole's box */
} splitter;

static int64_t chunks_for(const ingot_box *box, bool along, int64_t wanted_rows)
{
    int64_t points = ingot_box_points(box);
    if (!box->reduced || points < MIN_POINTS)
        return 1;
    int64_t rows = ingot_box_rows(box);
    int64_t pieces = along ? rows : ingot_divide_up(rows, ROWS_IN_A_VECTOR);
    int64_t most = points / rows / (along ? MIN_CHUNK_ALONG : MIN_CHUNK_ACROSS);
    return ingot_greatest(1, ingot_least(wanted_rows / pieces, most));
}

int64_t ingot_wanted_chunks(const ingot_planner *planner, const ingot_box *box, bool along)
{
    return chunks_for(box, along, planner->caps.wanted_rows);
}

enum { ROWS, ROW_LENGTH, ALONG, WANTED_ROWS, CHUNK_PREMISES };

static int64_t chunk_rule(const int64_t *n)
{
    ingot_box box = {.rank = 2, .reduced = 2, .sizes = {n[ROWS], n[ROW_LENGTH]}};
    return chunks_for(&box, n[ALONG], n[WANTED_ROWS]);
}

int64_t ingot_derive_chunks(const ingot_planner *planner, const ingot_box *box, bool along)
{
    if (!box->reduced)
        return 1;
    int64_t n[CHUNK_PREMISES] = {1, 1, along, ingot_constant(planner->caps.wanted_rows)};
    for (int d = 0; d < box->rank; d++) {
        int64_t *count = &n[box->reduced >> d & 1 ? ROW_LENGTH : ROWS];
        *count = ingot_product(*count, box->sizes[d]);
    }
    return ingot_derive(chunk_rule, CHUNK_PREMISES, n);
}

static bool is_reduction_of(const splitter *s, int i, int phase)
{
    return s->whole->instrs[i].opcode == INGOT_REDUCE && s->dependence[i].phase == phase;
}

/* Starts a kernel that loads the results of the phases before `phase`. */
static void start(const splitter *s, ingot_copier *copier, const ingot_dim_map *map, int phase)
{
    ingot_draft_writer *writer = s->planner->spare;
    ingot_writer_start(writer, map ? &map->box : &s->whole->box);
    ingot_copier_start(copier, writer, s->whole, map);
    for (int i = 0; i < s->whole->instr_count; i++) {
        if (s->whole->instrs[i].opcode != INGOT_REDUCE || s->dependence[i].phase >= phase)
            continue;
        ingot_use total = s->totals[i];
        if (map)
            ingot_dim_map_apply(map, &total);
        copier->copies[i] = ingot_writer_load(writer, &total);
    }
}

static void finish(const splitter *s)
{
    ingot_planner *planner = s->planner;
    ingot_copier copier;
    ingot_writer_start(planner->writer, &planner->spare->draft.box);
    ingot_copier_start(&copier, planner->writer, &planner->spare->draft, NULL);
    ingot_copy_stores(&copier);
    ingot_draft draft;
    if (planner->writer->draft.instr_count && ingot_planner_keep(planner, planner->writer, &draft))
        ingot_emit(planner, &draft, s->name);
}

static void copy_stores(const splitter *s, ingot_copier *copier, bool of_rows)
{
    for (int i = 0; i < s->whole->instr_count; i++)
        if (ingot_instr_stores(&s->whole->instrs[i]) &&
            !(s->dependence[i].varies & s->whole->box.reduced) == of_rows)
            ingot_copy_value(copier, (ingot_value)i);
}

/* Folds `count` chunks of `length`, from chunk `first` on. */
static void emit_chunks(const splitter *s, int phase, int64_t first, int64_t count, int64_t length)
{
    const ingot_box *box = &s->whole->box;
    ingot_dim_map map = {0};
    ingot_dim_map_add(&map, count, false, s->cut, s->chunk);
    for (int d = 0; d < box->rank; d++)
        ingot_dim_map_add(&map, d == s->cut ? length : box->sizes[d], d >= s->cut, d, 1);
    map.start[s->cut] = ingot_product(first, s->chunk);

    ingot_copier copier;
    start(s, &copier, &map, phase);
    if (phase == s->phases && s->stores_early)
        copy_stores(s, &copier, false);
    /* When two kernels share a store, neither replaces the whole buffer. */
    for (int u = 0; u < copier.writer->draft.use_count; u++)
        copier.writer->uses[u].covers &= ingot_product(count, length) == box->sizes[s->cut];
    for (int i = 0; i < s->whole->instr_count; i++) {
        if (!is_reduction_of(s, i, phase))
            continue;
        ingot_use partial = s->partials[i];
        partial.covers = first == 0;
        partial.layout.offset = ingot_product(first, partial.layout.strides[0]);
        partial.layout.strides[0] *= count > 1;
        ingot_writer_store(copier.writer, &partial, ingot_copy_value(&copier, (ingot_value)i));
    }
    finish(s);
}

static void emit_combination(const splitter *s, int phase)
{
    ingot_draft_writer *writer = s->planner->spare;
    ingot_writer_start(writer, &s->partial_box);
    for (int i = 0; i < s->whole->instr_count; i++) {
        if (!is_reduction_of(s, i, phase))
            continue;
        ingot_instr fold = s->whole->instrs[i];
        fold.args[0] = ingot_writer_load(writer, &s->partials[i]);
        ingot_use total = s->partials[i];
        total.slot = s->totals[i].slot;
        total.layout.strides[0] = 0;
        ingot_writer_store(writer, &total, ingot_writer_add(writer, fold));
    }
    finish(s);
}

static void emit_phase(const splitter *s, int phase)
{
    int64_t size = s->whole->box.sizes[s->cut];
    int64_t whole = ingot_quotient(size, s->chunk);
    int64_t rest = ingot_difference(size, ingot_product(whole, s->chunk));
    emit_chunks(s, phase, 0, whole, s->chunk);
    if (rest)
        emit_chunks(s, phase, whole, 1, rest);
    emit_combination(s, phase);
}

static void emit_stores(const splitter *s, bool of_rows)
{
    ingot_copier copier;
    start(s, &copier, NULL, INT32_MAX);
    copy_stores(s, &copier, of_rows);
    finish(s);
}

bool ingot_split(ingot_planner *planner, const ingot_draft *draft, int64_t chunks, const char *name)
{
    const ingot_box *box = &draft->box;
    int reductions = 0;
    for (int i = 0; i < draft->instr_count; i++)
        reductions += draft->instrs[i].opcode == INGOT_REDUCE;
    if (!reductions || box->rank == INGOT_MAX_RANK || ingot_draft_has(draft, INGOT_SCATTER) ||
        draft->use_count + reductions > planner->caps.max_bindings ||
        2 * reductions > planner->caps.max_bindings ||
        draft->instr_count + reductions > INGOT_MAX_INSTRS)
        return false;

    splitter s = {.planner = planner, .whole = draft, .name = name};
    s.dependence = ingot_draft_analyse(planner, draft);
    s.partials = ingot_planner_alloc(planner, &planner->arena, 2 * (size_t)draft->instr_count,
                                     sizeof *s.partials);
    if (planner->error)
        return true;
    s.totals = s.partials + draft->instr_count;
    s.cut = __builtin_ctz(box->reduced);
    s.chunk = ingot_quotient_up(box->sizes[s.cut], chunks);
    s.partial_box = (ingot_box){
        .rank = s.cut + 1, .reduced = 1, .sizes = {ingot_quotient_up(box->sizes[s.cut], s.chunk)}};
    memcpy(s.partial_box.sizes + 1, box->sizes, (size_t)s.cut * sizeof *box->sizes);

    int last_store = 0;
    for (int i = 0; i < draft->instr_count; i++) {
        if (ingot_instr_stores(&draft->instrs[i]) && s.dependence[i].varies & box->reduced)
            last_store = (int)ingot_greatest(last_store, s.dependence[i].phase);
        if (draft->instrs[i].opcode != INGOT_REDUCE)
            continue;
        ingot_dtype type = draft->instrs[i].type;
        s.partials[i] = ingot_add_temporary(planner, type, &s.partial_box, INGOT_ALL_DIMS);
        s.totals[i] = ingot_add_temporary(planner, type, box, ~box->reduced);
        s.phases = (int)ingot_greatest(s.phases, s.dependence[i].phase);
    }
    s.stores_early = last_store < s.phases;
    for (int phase = 1; phase <= s.phases; phase++)
        emit_phase(&s, phase);
    if (!s.stores_early)
        emit_stores(&s, false);
    emit_stores(&s, true);
    return true;
}
