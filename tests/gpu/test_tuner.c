/* test_tuner.c: every schedule is right, and the tuner keeps the fastest, within its budget. Its
 * clock counts dispatches, and one tile's count for less. */
#include "../c/folders.h"
#include "backends/gpu/shader.h"
#include "base/runtime.h"
#include "injector.h"

static const double summing = 2e-5;
static const char winner[] = "#define EDGE 32\n#define DEPTH 32\n";

static void product(int unused)
{
    (void)unused;
    ingot_tensor x = random_tensor(INGOT_F32, -1, 1, SHAPE(67, 41));
    ingot_tensor y = random_tensor(INGOT_F32, -1, 1, SHAPE(41, 70));
    CALL("relu", tensor_arg(CALL("mm", tensor_arg(x), tensor_arg(y))));
}

static void convolution(int unused)
{
    (void)unused;
    use_routines_on_gpu();
    ingot_tensor x = random_tensor(INGOT_F32, -1, 1, SHAPE(2, 11, 35));
    ingot_tensor weight = random_tensor(INGOT_F32, -1, 1, SHAPE(66, 11, 3));
    const ingot_arg one = ints_arg(SHAPE(1));
    CALL("convolution", tensor_arg(x), tensor_arg(weight), {.kind = INGOT_ARG_NONE}, one, one, one,
         int_arg(0), ints_arg(SHAPE(0)), int_arg(1));
}

static void attend(int64_t queries, int64_t features)
{
    use_routines_on_gpu();
    ingot_tensor query = random_tensor(INGOT_F32, -1, 1, SHAPE(1, 1, queries, features));
    ingot_tensor key = random_tensor(INGOT_F32, -1, 1, SHAPE(1, 1, 37, features));
    const ingot_arg none = {.kind = INGOT_ARG_NONE};
    CALL("_scaled_dot_product_flash_attention_for_cpu", tensor_arg(query), tensor_arg(key),
         tensor_arg(key), int_arg(0), int_arg(0), none, none);
}

static void attention(int unused)
{
    (void)unused;
    attend(35, 34);
}

static void decoding(int unused)
{
    (void)unused;
    attend(1, 19);
}

static void map(int unused)
{
    (void)unused;
    CALL("neg", tensor_arg(random_tensor(INGOT_F32, -1, 1, SHAPE(9000))));
}

/* A race would repeat it. Its memory is mapped, so the result cannot go to another. */
static void map_in_place(int unused)
{
    (void)unused;
    ingot_tensor x = random_tensor(INGOT_F32, -1, 1, SHAPE(9000));
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(x.buffer, INGOT_READ, &data));
    CALL("neg_", tensor_arg(x));
    CHECK_OK(ingot_synchronize());
    ingot_buffer_unmap(x.buffer);
}

static void row_sums(int unused)
{
    (void)unused;
    CALL("mv", tensor_arg(random_tensor(INGOT_F32, -1, 1, SHAPE(64, 70))),
         tensor_arg(random_tensor(INGOT_F32, -1, 1, SHAPE(70))));
}

static ingot_gpu *gpu(void)
{
    return (ingot_gpu *)ingot_registry_gpu();
}

/* The tiles whose kernels for this kind have passed their trial. */
static unsigned tiles_that_work(ingot_kind kind)
{
    unsigned tiles = 0;
    for (const ingot_shader *shader = gpu()->routines; shader; shader = shader->next)
        if (shader->variant.kind == kind && shader->state == INGOT_SHADER_READY)
            tiles |= 1U << shader->variant.tile;
    return tiles;
}

/* Kernels are built in the background, so this takes as many runs as it takes. */
static void run_until_tuned(void (*scene)(int))
{
    do
        COMPARE(scene, 0, summing);
    while (ingot_tuner_is_busy(&gpu()->engine));
}

static bool runs_on_the_winner(void (*scene)(int))
{
    int64_t before = calls.favoured_dispatches;
    COMPARE(scene, 0, summing);
    return calls.favoured_dispatches > before;
}

static void wait_for_the_winner(void (*scene)(int))
{
    double deadline = ingot_seconds() + ingot_rt.settings.gpu_timeout_s;
    while (!runs_on_the_winner(scene))
        CHECK(ingot_seconds() < deadline);
}

static void nothing_is_tried(void (*scene)(int))
{
    COMPARE(scene, 0, summing);
    int64_t builds = calls.builds;
    for (int run = 0; run < 3; run++)
        CHECK(!runs_on_the_winner(scene));
    CHECK(calls.builds == builds && gpu()->tuner.seconds == 0);
}

static double made_up_seconds(void)
{
    return (double)(2 * calls.dispatches - calls.favoured_dispatches);
}

static double groups_so_far(void)
{
    return (double)calls.groups;
}

static int64_t groups_of(void (*scene)(int))
{
    int64_t before = calls.groups;
    COMPARE(scene, 0, summing);
    return calls.groups - before;
}

static bool always(void)
{
    return true;
}

/* By this clock the fewest groups win. */
static void loops_are_tuned(void)
{
    void (*const scenes[])(int) = {map_in_place, map, row_sums};
    int64_t usual[3];
    ingot_rt.host.deterministic = always;
    for (int s = 0; s < 3; s++) {
        groups_of(scenes[s]); /* with its trial */
        usual[s] = groups_of(scenes[s]);
    }
    ingot_rt.host.deterministic = NULL;
    ingot_budget_for_tuning = (ingot_tuning_budget){.share = 1, .clock = groups_so_far};
    int64_t builds = calls.builds;
    CHECK(groups_of(map_in_place) == usual[0] && !ingot_tuner_is_busy(&gpu()->engine));
    /* A class that runs once and never again is not waited for. */
    groups_of(map);
    CHECK(ingot_tuner_is_busy(&gpu()->engine));
    CHECK(!ingot_tuner_is_busy(&gpu()->engine));
    run_until_tuned(map);
    run_until_tuned(row_sums);
    for (int s = 0; s < 3; s++) {
        CHECK(groups_of(scenes[s]) < usual[s]);
        ingot_rt.host.deterministic = always;
        CHECK(groups_of(scenes[s]) == usual[s]);
        ingot_rt.host.deterministic = NULL;
    }
    CHECK(calls.builds == builds);
}

static int working_shaders(ingot_kind kind)
{
    int count = 0;
    for (const ingot_shader *shader = gpu()->routines; shader; shader = shader->next)
        count += shader->variant.kind == kind && shader->variant.is_optional &&
                 shader->state == INGOT_SHADER_READY;
    return count;
}

int main(void)
{
    setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable", 1); /* which builds twice as fast */
    require_engine();
    setenv("INGOT_CACHE_DIR", scratch_path("cache"), 1);
    inject((injection){.cores = 2, .favoured = winner});
    CHECK_OK(start());
    ingot_budget_for_tuning.clock = made_up_seconds;
    nothing_is_tried(product);

    ingot_budget_for_tuning = (ingot_tuning_budget){.share = 1, .clock = made_up_seconds};
    ingot_rt.host.deterministic = always;
    nothing_is_tried(product);
    ingot_rt.host.deterministic = NULL;

    const unsigned all = (1U << INGOT_TILE_COUNT) - 1;
    run_until_tuned(product);
    CHECK(tiles_that_work(INGOT_KIND_MATMUL) == all);
    wait_for_the_winner(product);
    run_until_tuned(convolution);
    CHECK(tiles_that_work(INGOT_KIND_CONVOLUTION) == all);
    wait_for_the_winner(convolution);
    run_until_tuned(attention);
    wait_for_the_winner(attention);
    run_until_tuned(decoding);
    CHECK(working_shaders(INGOT_KIND_ATTENTION) == 6);
    stop();

    /* The next process needs no race. In deterministic mode it ignores what is known. */
    CHECK_OK(start());
    wait_for_the_winner(product);
    CHECK(gpu()->tuner.seconds == 0);
    ingot_rt.host.deterministic = always;
    CHECK(!runs_on_the_winner(product));
    stop();

    CHECK_OK(start());
    loops_are_tuned();
    stop();
    return 0;
}
