/* engine.c: the CPU engine's vtable, and the choice between its two tiers. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backends/cpu/common.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/grid.h"
#include "backends/cpu/reorder.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/source.h"
#include "base/error.h"
#include "base/numeric.h"
#include "base/runtime.h"

/* Work is counted as points times the cost of one. The rule looks at single launches, not at a
 * running total, so a program's set of compiled kernels is settled after its second round. */
enum {
    WORTH_COMPILING = 1 << 16,      /* when a kernel is launched again */
    WORTH_COMPILING_ONCE = 1 << 26, /* even if it never is */
    POINTS_PER_RUN = 64, /* what starting a run of lanes costs the interpreter, however short */
    WANTED_ROWS = 16,
};

/* A short kernel on short rows is mostly loop control, which a fixed row length removes. */
enum {
    WORTH_FIXING = 1 << 20,
    MAX_FIXED_INSTRS = 48,
    MAX_FIXED_LENGTHS = 3, /* a kernel that sees more runs the others with its general code */
};

/* Rough figures for compiled code on one thread, which matter only to when a compile starts. */
static const double VECTOR_SECONDS = 2.5e-10, BYTE_SECONDS = 4e-11;
static const double MOST_SAVED = 0.7; /* of the interpreter's time */

typedef struct {
    int fixed_lanes; /* or 0 */
    ingot_compilation *compilation;
} version;

/* A kernel with its dimensions in one order. */
typedef struct prepared {
    struct prepared *next; /* the same kernel in another order */
    ingot_exchange exchange;
    ingot_arena arena;
    ingot_schedule schedule;
    ingot_program program;
    int cost, bytes; /* of one point */
    version general, fixed[MAX_FIXED_LENGTHS];
} prepared;

static const ingot_isa *isa;

static void free_prepared(prepared *own)
{
    ingot_compilation_free(own->general.compilation);
    for (int v = 0; v < MAX_FIXED_LENGTHS; v++)
        ingot_compilation_free(own->fixed[v].compilation);
    ingot_arena_free(&own->arena);
    ingot_free(own);
}

static void forget(ingot_engine *engine, ingot_kernel *kernel)
{
    for (prepared *own = kernel->prepared[engine->id], *next; own; own = next) {
        next = own->next;
        free_prepared(own);
    }
    kernel->prepared[engine->id] = NULL;
}

static int bytes_of_point(const ingot_ir *ir)
{
    const unsigned all = (1U << ir->rank) - 1;
    int bytes = 0;
    for (const ingot_operand *o = ir->operands; o < ir->operands + ir->operand_count; o++)
        if (o->binding != INGOT_NO_BINDING && o->moves == all)
            bytes += (int)ingot_dtype_size(o->dtype);
    return bytes;
}

static prepared *prepare(const ingot_ir *ir, ingot_exchange exchange)
{
    prepared *own = ingot_alloc_zeroed(1, sizeof *own);
    if (!own)
        return NULL;
    own->exchange = exchange;
    own->cost = ingot_ir_cost(ir);
    own->bytes = bytes_of_point(ir);
    if (exchange.long_dim != exchange.short_dim)
        ir = ingot_exchange_ir(exchange, ir, &own->arena);
    if (ir && ingot_schedule_build(ir, &own->arena, &own->schedule) &&
        ingot_program_build(&own->schedule, isa->lanes, &own->arena, &own->program))
        return own;
    free_prepared(own);
    return NULL;
}

static prepared *prepare_exchanged(prepared *own, ingot_exchange exchange)
{
    prepared **place = &own->next;
    while (*place && memcmp(&(*place)->exchange, &exchange, sizeof exchange) != 0)
        place = &(*place)->next;
    return *place ? *place : (*place = prepare(own->schedule.ir, exchange));
}

static version *version_for(prepared *own, const ingot_launch *launch, double points)
{
    if (points * own->cost < WORTH_FIXING || launch->kernel->ir.instr_count > MAX_FIXED_INSTRS)
        return &own->general;
    int lanes = ingot_grid_short_lanes(isa, &own->schedule, launch);
    for (int v = 0; v < MAX_FIXED_LENGTHS && lanes; v++) {
        if (!own->fixed[v].fixed_lanes)
            own->fixed[v].fixed_lanes = lanes;
        if (own->fixed[v].fixed_lanes == lanes)
            return &own->fixed[v];
    }
    return &own->general;
}

static ingot_compilation *new_job(const prepared *own, const version *wanted, const char *name)
{
    ingot_text source = {0};
    ingot_cpu_print_kernel(&source, &own->schedule, wanted->fixed_lanes);
    if (ingot_debugging(INGOT_DEBUG_SOURCE) && !source.failed)
        fprintf(stderr, "ingot source: %s\n%s", name, source.data);
    return ingot_compilation_new(isa, &source, own->cost);
}

static ingot_error *compile_now(const prepared *own, version *wanted, const char *name)
{
    wanted->compilation = wanted->compilation ? wanted->compilation : new_job(own, wanted, name);
    return wanted->compilation ? ingot_compilation_build(wanted->compilation)
                               : ingot_error_no_memory();
}

static ingot_compiled code_of(const version *v)
{
    return v->compilation ? ingot_compilation_code(v->compilation) : NULL;
}

static void collect(const prepared *own)
{
    ingot_text source = {0};
    ingot_cpu_print_kernel(&source, &own->schedule, 0);
    ingot_common_kernels_add(isa, source.failed ? NULL : source.data);
    ingot_text_free(&source);
}

/* Looks for the code of a launch with enough work. True if it is missing, and should be built. */
static bool is_hot(prepared *own, version *wanted, const ingot_launch *launch, double points)
{
    const ingot_kernel *kernel = launch->kernel;
    int64_t lanes = launch->sizes[own->schedule.lane];
    if (lanes < POINTS_PER_RUN)
        points *= (double)POINTS_PER_RUN / (double)lanes;
    double work = points * own->cost;
    if (work < WORTH_COMPILING || code_of(wanted))
        return false;
    if (ingot_common_kernels_are_wanted()) {
        collect(own);
        return false;
    }
    bool again = wanted->compilation;
    wanted->compilation = again ? wanted->compilation : new_job(own, wanted, kernel->name);
    if (!wanted->compilation || code_of(wanted))
        return false;
    /* The general code may be at hand, and serves until the fixed one is built. */
    if (!own->general.compilation)
        own->general.compilation = new_job(own, &own->general, kernel->name);
    return again || work >= WORTH_COMPILING_ONCE;
}

/* How much of the interpreter's `seconds` compiled code would have saved. */
static double lost_seconds(const ingot_cpu_code *code, double points, double seconds)
{
    double each = fmax(code->cost * VECTOR_SECONDS / isa->lanes, code->bytes * BYTE_SECONDS);
    double compiled = points * each / (double)ingot_grid_threads(code, (int64_t)points);
    return fmax(0, fmin(seconds - compiled, seconds * MOST_SAVED));
}

static void request(const version *wanted, double lost)
{
    ingot_error *err = ingot_compilation_request(wanted->compilation, lost);
    if (err)
        ingot_warn("kernels will be interpreted, which gives the same results more slowly: %s",
                   ingot_error_message(err));
    ingot_error_free(err);
}

static ingot_error *run(prepared *own, const ingot_launch *launch)
{
    const ingot_ir *ir = &launch->kernel->ir;
    double points = (double)ingot_volume(ir->rank, launch->sizes, INGOT_ALL_DIMS);
    version *wanted = version_for(own, launch, points);
    ingot_error *err = NULL;
    if (ingot_rt.settings.tier == INGOT_TIER_COMPILED)
        err =
            ingot_error_wrap(compile_now(own, wanted, launch->kernel->name), "INGOT_TIER=compiled");
    for (int b = 0; b < ir->binding_count && !err; b++) {
        ingot_access writes = launch->overwritten >> b & 1 ? INGOT_OVERWRITE : INGOT_UPDATE;
        err = ingot_memory_for_host(launch->memories[b],
                                    ir->stored_bindings >> b & 1 ? writes : INGOT_READ);
    }
    if (err)
        return err;
    const bool builds =
        ingot_rt.settings.tier == INGOT_TIER_AUTO && is_hot(own, wanted, launch, points);
    const version *used = !code_of(wanted) && code_of(&own->general) ? &own->general : wanted;
    const ingot_cpu_code code = {isa, &own->program, used->compilation, own->cost, own->bytes};
    if (builds)
        request(wanted, 0); /* now, since a long launch may take it up half way */
    if (!builds || code_of(used))
        return ingot_grid_run(&code, launch);
    const double start = ingot_seconds();
    err = ingot_grid_run(&code, launch);
    if (!code_of(used))
        request(wanted, lost_seconds(&code, points, ingot_seconds() - start));
    return err;
}

static ingot_error *launch(ingot_engine *engine, const ingot_launch *launch)
{
    void **place = &launch->kernel->prepared[engine->id];
    prepared *own = *place ? *place : (*place = prepare(&launch->kernel->ir, (ingot_exchange){0}));
    if (!own)
        return ingot_error_no_memory();
    const ingot_exchange exchange = ingot_exchange_choose(&own->schedule, launch, isa->lanes);
    if (exchange.long_dim == exchange.short_dim)
        return run(own, launch);
    ingot_exchanged_launch exchanged;
    ingot_exchange_launch(exchange, launch, &exchanged);
    own = prepare_exchanged(own, exchange);
    return own ? run(own, &exchanged.launch) : ingot_error_no_memory();
}

static double price(ingot_engine *engine, ingot_kind kind, const ingot_cost *cost)
{
    /* A vector holds half as many f64 as f32. */
    return ingot_cpu_runs(kind) ? ingot_rates_price_kind(&engine->rates, kind, cost, 2) : INFINITY;
}

static ingot_error *submit(ingot_engine *engine, const ingot_job *job, ingot_answer *out)
{
    if (job->routine && ingot_kinds[job->routine->kind]->unroll)
        return ingot_unroll(engine, job->routine, true, out);
    *out = INGOT_TAKEN;
    if (job->routine && job->routine->kind != INGOT_KIND_MATMUL)
        return ingot_cpu_convolve(job->routine);
    const ingot_routine *matmul = job->routine;
    ingot_error *err = NULL;
    if (matmul && (matmul->cast_from[0] || matmul->cast_from[1]))
        err = ingot_cpu_matmul_cast(engine, matmul);
    else if (matmul)
        err = matmul->dtype == matmul->result_dtype ? ingot_cpu_matmul(matmul)
                                                    : ingot_cpu_matmul_widened(engine, matmul);
    return err || !job->launch ? err : launch(engine, job->launch);
}

static void close_engine(ingot_engine *engine)
{
    (void)engine;
    ingot_compiler_stop();
    ingot_cpu_free_scratch();
}

ingot_engine *ingot_cpu_open(void)
{
    static const ingot_engine_vtable vtable = {
        .price = price, .submit = submit, .forget = forget, .close = close_engine};
    static ingot_engine engine = {.vtable = &vtable,
                                  .id = INGOT_ENGINE_CPU,
                                  .caps = {.max_bindings = INGOT_MAX_OPERANDS,
                                           .wanted_rows = WANTED_ROWS,
                                           .updates_in_place = true,
                                           .takes_stand_ins = true},
                                  .max_buffer_bytes = SIZE_MAX,
                                  .is_unified = true};
    isa = ingot_isa_detect();
    engine.name = isa->name;
    return &engine;
}
