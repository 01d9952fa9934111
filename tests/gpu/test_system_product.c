/* test_system_product.c: the system's own matmul is used where it wins its race, and only where it
 * is right. The tuner's clock counts dispatches, and the favoured ones count for less. */
#include "backends/gpu/matmul.h"
#include "backends/gpu/shader.h"
#include "base/runtime.h"
#include "injector.h"
#include "nodes/layout.h"

static const double summing = 2e-5;

/* No tile but the smallest suits so few columns and terms, which keeps the races few. */
enum { ROWS = 580, COLUMNS = 8, TERMS = 12 };
enum { FLIP_A = 1, FLIP_B = 2, BATCHED = 4, WITH_EPILOGUE = 8, UNALIGNED = 16 };

static ingot_tensor factor(int how, int64_t rows, int64_t columns, bool flipped)
{
    int64_t length = flipped ? rows : columns;
    ingot_tensor whole = random_tensor(
        INGOT_F32, -1, 1, SHAPE(how & BATCHED ? 5 : 1, flipped ? columns : rows, length + 4));
    ingot_tensor part = ingot_narrow(&whole, 2, how & UNALIGNED ? 1 : 4, length);
    return flipped ? ingot_transpose(&part, 1, 2) : part;
}

static void product(int how)
{
    ingot_tensor a = factor(how, ROWS, TERMS, how & FLIP_A);
    ingot_tensor b = factor(how, TERMS, COLUMNS, how & FLIP_B);
    ingot_tensor result = CALL("bmm", tensor_arg(a), tensor_arg(b));
    if (how & WITH_EPILOGUE)
        CALL("relu", tensor_arg(result));
}

static bool suits(int64_t m, int64_t n, int64_t k)
{
    ingot_memory memory = {.capacity = 1};
    const ingot_layout layouts[] = {{0, {0, n, 1}}, {0, {0, 1, m}}, {0, {0, n, 1}}};
    return ingot_system_product_suits(
        &(ingot_routine){.dtype = INGOT_F32,
                         .sizes = (int64_t[]){1, m, n, k, 0},
                         .memories = (ingot_memory *[]){&memory, &memory, &memory},
                         .layouts = layouts});
}

static int64_t favoured_dispatches_of(void (*scene)(int), int how)
{
    int64_t before = calls.favoured_dispatches;
    COMPARE(scene, how, summing);
    return calls.favoured_dispatches - before;
}

static int64_t once_tuned(void (*scene)(int), int how)
{
    do
        COMPARE(scene, how, summing);
    while (ingot_tuner_is_busy(ingot_registry_gpu()));
    return favoured_dispatches_of(scene, how);
}

static double made_up_seconds(void)
{
    return (double)(4 * calls.dispatches - 3 * calls.favoured_dispatches);
}

/* By this clock the tiles take longer than the system and an epilogue together. */
static double groups_so_far(void)
{
    return (double)calls.groups;
}

static bool always(void)
{
    return true;
}

static void start_afresh(const char *fault)
{
    setenv("METAL_HARNESS_FAULT", fault, 1);
    inject((injection){.favoured = INGOT_GPU_SYSTEM_PRODUCT});
    CHECK_OK(start());
    ingot_rt.settings.cache_dir[0] = '\0';
    ingot_budget_for_tuning = (ingot_tuning_budget){.share = 1, .clock = made_up_seconds};
}

static void it_is_cut_and_journaled(void)
{
    limit_batches(4 * 64 * COLUMNS * TERMS);
    CHECK(favoured_dispatches_of(product, 0) == 3 && favoured_dispatches_of(product, FLIP_A) == 3);
    limit_batches(4 * ROWS * COLUMNS * TERMS);
    CHECK(favoured_dispatches_of(product, BATCHED) == 2);
    limit_batches(0x1p32);
    compare_after_failure(product, 0, summing);
}

int main(void)
{
    require_engine();
    /* The sizes at which Apple's is reported to be wrong. */
    CHECK(suits(16, 16, 32766) && !suits(16, 16, 32767) && !suits(1024, 32772, 4));
    CHECK(suits(4096, 4096, 4096) && !suits(13500, 13500, 13500));
    start_afresh("");
    /* Only the harness has a matmul of the system's that is sure to be there. */
    if (strcmp(ingot_gpu_get_facts(ingot_registry_gpu())->name, "Harness GPU") != 0) {
        stop();
        return 0;
    }
    for (int how = 0; how < 2 * BATCHED; how++)
        CHECK(once_tuned(product, how) == 1);
    CHECK(once_tuned(product, UNALIGNED) == 0);
    /* A launch for the epilogue would cost more than the system saves. */
    CHECK(once_tuned(product, WITH_EPILOGUE) == 0);
    it_is_cut_and_journaled();
    ingot_rt.host.deterministic = always;
    CHECK(favoured_dispatches_of(product, 0) == 0);
    stop();

    start_afresh("");
    ingot_budget_for_tuning.clock = groups_so_far;
    CHECK(once_tuned(product, WITH_EPILOGUE) == 1);
    stop();

    static const char *const faults[] = {"no-product", "product-refused", "product-reads-result"};
    for (size_t f = 0; f < sizeof faults / sizeof *faults; f++) {
        start_afresh(faults[f]);
        CHECK(once_tuned(product, 0) == 0);
        stop();
    }
    return 0;
}
