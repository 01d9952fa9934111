/* draft.h: the planner's working form of a node or a kernel, and how one is made from others. */
#ifndef INGOT_DRAFT_H
#define INGOT_DRAFT_H

#include "base/numeric.h"
#include "plan/batch.h"

typedef struct {
    int rank;
    unsigned reduced;
    int64_t sizes[INGOT_MAX_RANK];
} ingot_box;

/* As the IR, but dimensions are in any order, and a PARAM or INDEX names its node in `detail`. */
typedef struct {
    ingot_box box;
    int instr_count, use_count;
    ingot_instr *instrs;
    ingot_use *uses;
} ingot_draft;

/* Lays the points of `box` into an older box: a step along dimension d is `scale[d]` steps along
 * the old dimension `from[d]`, and the origin lies at `start` there. */
typedef struct {
    ingot_box box;
    int from[INGOT_MAX_RANK];
    int64_t scale[INGOT_MAX_RANK];
    int64_t start[INGOT_MAX_RANK];
} ingot_dim_map;

static inline int64_t ingot_box_points(const ingot_box *box)
{
    return ingot_volume(box->rank, box->sizes, INGOT_ALL_DIMS);
}

static inline int64_t ingot_box_rows(const ingot_box *box)
{
    return ingot_volume(box->rank, box->sizes, ~box->reduced);
}

/* How many distinct elements it touches, at most. */
static inline int64_t ingot_use_elements(const ingot_use *use, const ingot_box *box)
{
    return ingot_volume(box->rank, box->sizes,
                        use->indirect ? INGOT_ALL_DIMS : ingot_use_moves(use, box->rank));
}

void ingot_dim_map_add(ingot_dim_map *map, int64_t size, bool reduced, int from, int64_t scale);
void ingot_dim_map_apply(const ingot_dim_map *map, ingot_use *use);
void ingot_draft_remap(ingot_draft *draft, const ingot_dim_map *map);

/* Puts kept dimensions before reduced ones, each in memory order, and joins all that can be joined.
 * Returns whether memory runs along the last reduced dimension. */
bool ingot_draft_normalise(ingot_draft *draft);

bool ingot_draft_has(const ingot_draft *draft, ingot_opcode opcode);
int ingot_draft_cost(const ingot_draft *draft); /* of one point */

/* A draft being written. Equal instructions and equal uses are shared. */
typedef struct {
    ingot_draft draft;
    bool overflowed; /* then the values that it hands out mean nothing */
    ingot_instr instrs[INGOT_MAX_INSTRS];
    ingot_use uses[INGOT_MAX_INSTRS / 2];
} ingot_draft_writer;

void ingot_writer_start(ingot_draft_writer *writer, const ingot_box *box);
ingot_value ingot_writer_add(ingot_draft_writer *writer, ingot_instr instr);
ingot_value ingot_writer_load(ingot_draft_writer *writer, const ingot_use *use);
void ingot_writer_store(ingot_draft_writer *writer, const ingot_use *use, ingot_value value);

/* Copies values from one draft into a writer, each with all that it depends on. Set an entry of
 * `copies` beforehand to put something else in a value's place. */
typedef struct {
    ingot_draft_writer *writer;
    const ingot_draft *source;
    const ingot_dim_map *map; /* from the writer's box into the source's; NULL if they are one */
    ingot_value copies[INGOT_MAX_INSTRS];
} ingot_copier;

void ingot_copier_start(ingot_copier *copier, ingot_draft_writer *writer, const ingot_draft *source,
                        const ingot_dim_map *map);
ingot_value ingot_copy_value(ingot_copier *copier, ingot_value value);
void ingot_copy_stores(ingot_copier *copier);

/* Copies the writer into the arena. False if there is no memory. */
bool ingot_writer_keep(const ingot_draft_writer *writer, ingot_arena *arena, ingot_draft *out);

#endif
