/* program.h: a schedule as the tile interpreter runs it, with a place in scratch for every value.
 */
#ifndef INGOT_PROGRAM_H
#define INGOT_PROGRAM_H

#include "backends/cpu/prelude/block.h"
#include "backends/cpu/product/piece.h"
#include "backends/cpu/product/skinny.h"
#include "backends/cpu/product/winograd.h"
#include "backends/cpu/schedule.h"

enum { INGOT_MOST_VIEWS = INGOT_MAX_OPERANDS };

typedef struct {
    int32_t offset; /* in scratch */
    int16_t spill;  /* if not INGOT_NOT_KEPT, it lies in this spilled row instead */
    uint8_t step;   /* 1 if it is a tile of vectors, 0 if one vector serves for all */
    uint8_t lane_bytes;
    uint8_t view; /* if not 0, its load may leave it in memory, and says where under this number */
} ingot_register;

typedef enum {
    INGOT_DO_INSTR,
    INGOT_DO_FOLD,   /* `result` is the accumulator, and args[1] the float64 total of a long sum */
    INGOT_DO_FINISH, /* the same, with `result` in args[0] too */
} ingot_action_kind;

typedef struct {
    const ingot_instr *instr;
    ingot_action_kind kind;
    bool is_plain;      /* none of its registers is spilled */
    uint8_t input_type; /* of the first argument */
    ingot_register result, args[3];
} ingot_action;

typedef struct {
    ingot_action *actions;
    int count;
} ingot_action_list;

/* A short run of lanes would leave most of a tile empty, and an action costs as much to start as to
 * do. So a stacked program puts several runs in each tile: those of one row if it has middle
 * dimensions, and otherwise whole rows. A value that differs between those runs is then a tile
 * too, even if it is the same in all lanes. */
enum { INGOT_MOST_STACKED_VECTORS = 8 }; /* in one run */

typedef struct ingot_program {
    const ingot_schedule *schedule;
    const struct ingot_program *stacked; /* the same kernel for short runs, or NULL */
    ingot_action_list setup;
    ingot_action_list (*stages)[2]; /* uniform, wide */
    int32_t scratch_bytes;
} ingot_program;

bool ingot_program_build(const ingot_schedule *schedule, int lanes, ingot_arena *arena,
                         ingot_program *out);

/* One build of the interpreter and of the products, and how to compile kernels that give the same
 * bits. */
typedef struct ingot_isa {
    const char *name;
    int lanes;
    void (*interpret)(const ingot_program *program, const ingot_block *block);
    int tile_columns;
    void (*multiply)(const ingot_piece *piece);
    void (*multiply_lanewise)(const ingot_piece *piece);
    void (*multiply_skinny)(const ingot_skinny_piece *piece);
    bool (*transform)(const ingot_transform *transform);
    const char *const *flags; /* ends with NULL */
} ingot_isa;

/* The best that this CPU runs. */
const ingot_isa *ingot_isa_detect(void);

extern const ingot_isa ingot_isa_baseline, ingot_isa_avx2, ingot_isa_avx512;

#endif
