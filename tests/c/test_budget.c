/* Where the memory limit comes from, and that long runs stay level. */
#include "base/machine.h"
#include "base/runtime.h"
#include "engine/engine.h"
#include "engine/limit.h"
#include "folders.h"
#include "programs.h"

static void test_a_container_lowers_the_default(void)
{
    char root[INGOT_PATH_MAX];
    snprintf(root, sizeof root, "%s", scratch_path("."));
    size_t physical = ingot_machine_memory(root);
    CHECK(physical > 1 << 28);

    write_scratch_file("proc/self/cgroup", "0::/jobs/17\n");
    write_scratch_file("sys/fs/cgroup/jobs/17/memory.max", "max\n");
    CHECK(ingot_machine_memory(root) == physical);
    write_scratch_file("sys/fs/cgroup/jobs/memory.max", "5000000\n");
    CHECK(ingot_machine_memory(root) == 5000000);

    write_scratch_file("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/unseen\n");
    write_scratch_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK(ingot_machine_memory(root) == physical);
    write_scratch_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000000\n");
    CHECK(ingot_machine_memory(root) == 7000000);
}

static void test_a_gpu_lowers_only_the_default(void)
{
    start_ingot(NULL, NULL);
    CHECK(ingot_memory_limit() == ingot_machine_memory("") / 5 * 4);
    CHECK_OK(ingot_set_memory_fraction(0.5));
    ingot_limit_fit_gpu(1 << 20);
    CHECK(ingot_memory_limit() == 1 << 19);
    stop_ingot();

    start_ingot("INGOT_MEMORY_LIMIT", "2 GiB");
    ingot_limit_fit_gpu(1 << 20);
    CHECK(ingot_memory_limit() == 2UL << 30);
    stop_ingot();
}

static void test_what_is_not_a_size(void)
{
    static const char *const words[] = {"GB", "0", "-1GB", "2,5GB", "50%", "1e9", "2 GB each"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        setenv("INGOT_CACHE_LIMIT", words[i], 1);
        CHECK_FAILS(ingot_init(NULL), "INGOT_CACHE_LIMIT: '");
    }
    unsetenv("INGOT_CACHE_LIMIT");
}

/* Every step has a structure of its own, so it needs a new plan and a new kernel. */
static void test_plans_and_kernels_are_bounded(void)
{
    enum { STEPS = 10000, DEPTH = 14 };
    start_ingot("INGOT_TIER", "interpreter");
    for (int step = 0; step < STEPS; step++) {
        ingot_tensor x = noise(1, SHAPE(1 + step * 37 % 500));
        float wanted = floats(x)[0];
        for (int bit = 0; bit < DEPTH; bit++) {
            bool adds = step >> bit & 1;
            ingot_tensor next = scalar_into(like(x), adds ? INGOT_ADD : INGOT_MUL, x, 0.75);
            drop(x);
            x = next;
            wanted = adds ? wanted + 0.75F : wanted * 0.75F;
        }
        CHECK(floats(x)[0] == wanted);
        drop(x);
        CHECK(current_stats().bytes_reserved < 1 << 20);
        CHECK(ingot_kernel_count() < STEPS / 2 && ingot_kernel_instr_count() < 1 << 18);
    }
    CHECK(current_stats().plans_built >= STEPS);
    stop_ingot();
}

enum { MIB = 1 << 20, SLACK_MIB = 24 };

/* Holds `total` MiB at once in blocks of `each`, which then go to the pool. Nothing is touched. */
static void use_blocks(int total, int each)
{
    ingot_memory *blocks[256];
    for (int i = 0; i < total / each; i++)
        CHECK_OK(ingot_memory_acquire((size_t)each * MIB, &blocks[i]));
    for (int i = 0; i < total / each; i++)
        ingot_memory_release(blocks[i]);
}

static void test_a_new_phase_does_not_grow_the_pool(void)
{
    start_ingot("INGOT_MEMORY_LIMIT", "4 GiB");
    use_blocks(640, 8);
    use_blocks(160, 10);
    CHECK(current_stats().bytes_reserved <= (int64_t)(640 + SLACK_MIB) * MIB);
    stop_ingot();
}

static void test_blocks_of_different_sizes_share_memory(void)
{
    start_ingot("INGOT_MEMORY_LIMIT", "4 GiB");
    use_blocks(256, 256);
    int64_t before = ingot_memory_totals.ever_reserved;
    for (int each = 1; each <= 128; each++)
        use_blocks(192, each);
    use_blocks(256, 256);
    CHECK(ingot_memory_totals.ever_reserved - before <= (int64_t)SLACK_MIB * MIB);
    stop_ingot();
}

static void test_a_loop_earns_room_up_to_what_eager_execution_holds(void)
{
    start_ingot("INGOT_MEMORY_LIMIT", "4 GiB");
    ingot_memory_note_eager_peak((int64_t)(640 + 150) * MIB);
    int64_t before = 0;
    for (int round = 0; round < 30; round++) {
        before = ingot_memory_totals.ever_reserved;
        use_blocks(640, 8);
        use_blocks(160, 10);
    }
    CHECK(ingot_memory_totals.ever_reserved == before);
    CHECK(current_stats().bytes_reserved <= (int64_t)(640 + 150 + SLACK_MIB) * MIB);
    stop_ingot();
}

static void test_copies_to_the_host_shrink_the_pool(void)
{
    start_ingot("INGOT_MEMORY_LIMIT", "4 GiB");
    use_blocks(640, 8);
    for (int copy = 0; copy < 100; copy++)
        ingot_expect_host_copy((size_t)4 * MIB);
    CHECK(current_stats().bytes_reserved == (int64_t)(640 + SLACK_MIB - 400) * MIB);
    ingot_expect_host_copy(SIZE_MAX);
    CHECK(current_stats().bytes_reserved == (int64_t)SLACK_MIB * MIB);
    stop_ingot();
}

int main(void)
{
    test_a_container_lowers_the_default();
    test_a_gpu_lowers_only_the_default();
    test_what_is_not_a_size();
    test_plans_and_kernels_are_bounded();
    test_a_new_phase_does_not_grow_the_pool();
    test_blocks_of_different_sizes_share_memory();
    test_a_loop_earns_room_up_to_what_eager_execution_holds();
    test_copies_to_the_host_shrink_the_pool();
    return 0;
}
