/* The compiled tier: its cache, and what happens without a compiler or a usable cache. */
#include <sys/stat.h>
#include <unistd.h>

#include "backends/cpu/library.h"
#include "backends/cpu/source.h"
#include "base/runtime.h"
#include "folders.h"
#include "programs.h"

static int warnings;

static void count_warning(const char *message)
{
    CHECK(strstr(message, "cannot start no-such-compiler"));
    warnings++;
}

static void run_kernel(void)
{
    ingot_tensor x = noise(1, SHAPE(100000));
    ingot_tensor root_of_x = unary_into(like(x), INGOT_SQRT, x);
    CHECK(floats(root_of_x)[99999] == sqrtf(floats(x)[99999]));
    DROP(x, root_of_x);
}

static int64_t compiles_of_a_run(void)
{
    start_ingot("INGOT_TIER", "compiled");
    int64_t before = current_stats().compiles;
    run_kernel();
    stop_ingot();
    return current_stats().compiles - before;
}

static int cut_short(const char *path)
{
    return truncate(path, 1000);
}

static void test_the_cache_is_used_and_verified(void)
{
    CHECK(compiles_of_a_run() == 1);
    CHECK(compiles_of_a_run() == 0);
    CHECK(for_scratch_files("cpu-1/*.so", cut_short) == 1);
    CHECK(compiles_of_a_run() == 1);
    CHECK(compiles_of_a_run() == 0);

    CHECK(chmod(scratch_path("cpu-1"), 0777) == 0);
    CHECK(compiles_of_a_run() == 1);
    CHECK(chmod(scratch_path("cpu-1"), 0700) == 0);
    CHECK(for_scratch_files("cpu-1/*", unlink) == 2);
}

static void test_a_hot_kernel_is_compiled_in_the_background(void)
{
    start_ingot("INGOT_TIER", "auto");
    int64_t before = current_stats().compiles;
    run_kernel();
    CHECK(current_stats().compiles == before);
    double deadline = ingot_seconds() + 120;
    while (for_scratch_files("cpu-1/*", NULL) != 2 || !for_scratch_files("cpu-1/*.so", NULL) ||
           for_scratch_files("cpu-1/*/", NULL)) {
        CHECK(ingot_seconds() < deadline);
        run_kernel();
        usleep(20000);
    }
    run_kernel();
    CHECK(current_stats().compiles == before + 1);
    stop_ingot();
    CHECK(compiles_of_a_run() == 0);
    for_scratch_files("cpu-1/*", unlink);
}

static const char gated_compiler[] =
    "#!/bin/sh\n"
    "for _ in $(seq 2000); do [ -e \"$INGOT_CACHE_DIR/go\" ] || sleep 0.05; done\n"
    "exec ${REAL_CC:-cc} \"$@\"\n";

static const ingot_opcode PRIMITIVES[] = {INGOT_NEG, INGOT_ABS, INGOT_FLOOR, INGOT_CEIL,
                                          INGOT_SQRT};
enum { KERNELS = sizeof PRIMITIVES / sizeof *PRIMITIVES };

static void run_each_kernel(void)
{
    ingot_tensor x = fill_into(tensor_of(INGOT_F32, SHAPE(100000)), 2.25);
    const float wanted[KERNELS] = {-2.25F, 2.25F, 2, 3, 1.5F};
    floats(x);
    for (int k = 0; k < KERNELS; k++) {
        ingot_tensor result = unary_into(like(x), PRIMITIVES[k], x);
        CHECK(floats(result)[99999] == wanted[k]);
        drop(result);
    }
    drop(x);
}

/* The first call may start before the others are wanted. */
static void test_waiting_kernels_share_a_call(void)
{
    write_scratch_file("gated cc", gated_compiler);
    CHECK(chmod(scratch_path("gated cc"), 0700) == 0);
    const char *real = getenv("CC");
    setenv("REAL_CC", real ? real : "", 1);
    setenv("CC", scratch_path("gated cc"), 1);
    start_ingot("INGOT_TIER", "auto");
    int64_t before = current_stats().compiles;
    run_each_kernel();
    run_each_kernel();
    int64_t requested = current_stats().compiles - before;
    write_scratch_file("go", "");
    for (double deadline = ingot_seconds() + 120;
         for_scratch_files("cpu-1/????????????????????????????????", NULL) < (size_t)requested;
         run_each_kernel())
        CHECK(ingot_seconds() < deadline);
    stop_ingot();
    CHECK(requested >= KERNELS && for_scratch_files("cpu-1/*.so", NULL) <= 2);

    start_ingot("INGOT_TIER", "compiled");
    run_each_kernel();
    CHECK(current_stats().compiles == before + requested);
    stop_ingot();
    for_scratch_files("cpu-1/*", unlink);
    CHECK(for_scratch_files("g*", unlink) == 2);
}

static void test_a_kernel_that_does_not_compile_costs_no_other(void)
{
    start_ingot(NULL, NULL);
    const ingot_source sources[] = {{.key = {.low = 1}, .text = INGOT_EMPTY_KERNEL},
                                    {.key = {.low = 2}, .text = "#error a bug"},
                                    {.key = {.low = 3}, .text = INGOT_EMPTY_KERNEL}};
    ingot_loaded loaded[3];
    CHECK_OK(ingot_library_build_most(
        &(ingot_build){.isa = ingot_isa_detect(), .sources = sources, .count = 3}, loaded));
    for (int s = 0; s < 3; s++) {
        CHECK(!loaded[s].code == (s == 1));
        ingot_library_unload(&loaded[s]);
    }
    stop_ingot();
    for_scratch_files("cpu-1/*", unlink);
}

static void test_the_interpreter_serves_without_a_compiler(void)
{
    setenv("CC", "no-such-compiler", 1);
    start_ingot("INGOT_TIER", "auto");
    ingot_rt.host.warn = count_warning;
    for (double deadline = ingot_seconds() + 120; !warnings; run_kernel())
        CHECK(ingot_seconds() < deadline);
    run_kernel();
    CHECK(warnings == 1);
    stop_ingot();

    start_ingot("INGOT_TIER", "compiled");
    ingot_tensor x = fill_into(tensor_of(INGOT_F32, SHAPE(3)), 1);
    CHECK_FAILS(ingot_synchronize(), "cannot start no-such-compiler");
    drop(x);
    stop_ingot();
}

int main(void)
{
    setenv("INGOT_CACHE_DIR", scratch_path("."), 1);
    test_the_cache_is_used_and_verified();
    test_a_hot_kernel_is_compiled_in_the_background();
    test_a_kernel_that_does_not_compile_costs_no_other();
    test_waiting_kernels_share_a_call();
    test_the_interpreter_serves_without_a_compiler();
    CHECK(rmdir(scratch_path("cpu-1")) == 0);
    return 0;
}
