/* The cache on disk: whatever happens to it costs a rebuild at worst. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/mount.h>
#endif

#include "base/cache.h"
#include "base/machine.h"
#include "base/runtime.h"
#include "folders.h"
#include "programs.h"

enum { PROCESSES = 3, DAY_S = 24 * 60 * 60, PATIENCE_S = 120 };

static void start_afresh(void)
{
    for_scratch_files("cache", remove_tree);
}

/* Runs one compiled kernel and checks its result. Returns whether it had to be built. */
static bool builds(void)
{
    start_ingot("INGOT_TIER", "compiled");
    int64_t before = current_stats().compiles;
    ingot_tensor x = noise(1, SHAPE(100));
    ingot_tensor negated = unary_into(like(x), INGOT_NEG, x);
    CHECK(floats(negated)[99] == -floats(x)[99]);
    DROP(x, negated);
    stop_ingot();
    return current_stats().compiles > before;
}

static pid_t in_child(void (*work)(void))
{
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        work();
        fflush(stdout);
        _exit(0);
    }
    return child;
}

static void expect_success(pid_t child)
{
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int make_empty(const char *path)
{
    return truncate(path, 0);
}

static int flip_a_byte(const char *path)
{
    int file = open(path, O_RDWR);
    unsigned char byte = 0;
    CHECK(file >= 0 && pread(file, &byte, 1, 9) == 1);
    byte ^= 1;
    CHECK(pwrite(file, &byte, 1, 9) == 1);
    return close(file);
}

static int make_old(const char *path)
{
    const struct timeval then = {.tv_sec = time(NULL) - DAY_S};
    return utimes(path, (const struct timeval[]){then, then});
}

static void test_a_damaged_kernel_is_rebuilt(void)
{
    start_afresh();
    CHECK(builds());
    CHECK(for_scratch_files("cache/cpu-1/*.so", flip_a_byte) == 1);
    CHECK(builds());
    CHECK(for_scratch_files("cache/cpu-1/*[0-9a-f]", make_empty) == 1);
    CHECK(builds());
    CHECK(!builds());
}

static void test_a_cache_that_others_could_swap_is_not_used(void)
{
    struct stat status;
    CHECK(stat(scratch_path("cache"), &status) == 0 && (status.st_mode & 0777) == 0700);
    CHECK(chmod(scratch_path("cache"), 0777) == 0);
    CHECK(builds());
    CHECK(chmod(scratch_path("cache"), 0700) == 0);
    CHECK(!builds());
}

static void test_another_processor_has_its_own_entries(void)
{
    ingot_machine_identity.low ^= 1;
    CHECK(builds());
    ingot_machine_identity.low ^= 1;
    CHECK(!builds());
    CHECK(for_scratch_files("cache/cpu-1/*.so", NULL) == 2);
}

static void build_anyway(void)
{
    builds();
}

static void test_processes_share_one_cache(void)
{
    start_afresh();
    pid_t children[PROCESSES];
    for (int p = 0; p < PROCESSES; p++)
        children[p] = in_child(build_anyway);
    for (int p = 0; p < PROCESSES; p++)
        expect_success(children[p]);
    builds();
    CHECK(!builds());
    CHECK(for_scratch_files("cache/cpu-1/*", NULL) == 2);
}

/* Writes half a library, says so, and waits for its parent to be gone. */
static const char stalling_compiler[] = "#!/bin/sh\n"
                                        "while [ \"$1\" != -o ]; do shift; done\n"
                                        "echo half >\"$2\"\n"
                                        "while kill -0 $PPID 2>/dev/null; do sleep 0.05; done\n";

static void build_slowly(void)
{
    setenv("CC", scratch_path("stalling cc"), 1);
    builds();
}

static void build_and_sweep(void)
{
    setenv("INGOT_CACHE_LIMIT", "256k", 1); /* so small that every write sweeps */
    CHECK(builds());
}

static void test_a_killed_build_leaves_nothing_for_long(void)
{
    start_afresh();
    write_scratch_file("stalling cc", stalling_compiler);
    CHECK(chmod(scratch_path("stalling cc"), 0700) == 0);
    pid_t child = in_child(build_slowly);
    double deadline = ingot_seconds() + PATIENCE_S;
    while (!for_scratch_files("cache/cpu-1/*/kernel.so", NULL) && ingot_seconds() < deadline)
        usleep(1000);
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    CHECK(for_scratch_files("cache/cpu-1/*/", make_old) == 1);
    expect_success(in_child(build_and_sweep));
    CHECK(for_scratch_files("cache/cpu-1/*/", NULL) == 0);
}

/* A file system that only this process sees. */
static void build_on_bad_disks(void)
{
#ifdef __linux__
    char disk[INGOT_PATH_MAX];
    snprintf(disk, sizeof disk, "%s", scratch_path("cache"));
    if (unshare(CLONE_NEWNS) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
        mount("tmpfs", disk, "tmpfs", 0, "size=8k,mode=700") == 0) {
        CHECK(builds());
        CHECK(for_scratch_files("cache/cpu-1/*", NULL) == 0);
        CHECK(mount("tmpfs", disk, NULL, MS_REMOUNT | MS_RDONLY, "size=1m") == 0);
        CHECK(builds());
        CHECK(mount("tmpfs", disk, NULL, MS_REMOUNT | MS_NOEXEC, "size=1m") == 0);
        CHECK(builds());
        return;
    }
#endif
    puts("SKIPPED: full and read-only disks need the right to mount a tmpfs");
}

static void test_a_full_or_read_only_disk(void)
{
    start_afresh();
    write_scratch_file("cache", "a file, where the folder should be");
    CHECK(builds());
    start_afresh();
    CHECK(mkdir(scratch_path("cache"), 0700) == 0);
    expect_success(in_child(build_on_bad_disks));
}

static bool holds(uint64_t key)
{
    uint64_t record = 0;
    return ingot_cache_get("verdicts", (ingot_hash){key, 0}, &record, sizeof record) &&
           record == key;
}

static void put(uint64_t key, uint64_t record)
{
    ingot_cache_put("verdicts", (ingot_hash){key, 0}, &record, sizeof record);
}

static void overwrite_without_room(void)
{
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4}) == 0);
    put(1, 99);
}

static void test_records_are_atomic_and_verified(void)
{
    start_afresh();
    start_ingot(NULL, NULL);
    put(1, 1);
    expect_success(in_child(overwrite_without_room));
    CHECK(holds(1) && !holds(2));
    CHECK(for_scratch_files("cache/verdicts/*", flip_a_byte) == 1);
    CHECK(!holds(1));
    CHECK(for_scratch_files("cache/verdicts/*", make_empty) == 1);
    CHECK(!holds(1));
    stop_ingot();
}

static int64_t bytes_seen;

static int add_size(const char *path)
{
    struct stat status = {0};
    int failure = stat(path, &status);
    bytes_seen += status.st_blocks * 512;
    return failure;
}

static void test_a_folder_is_bounded_and_loses_its_oldest(void)
{
    enum { LIMIT = 1 << 20, ENTRIES = 600 };
    static const char page[4000];
    start_afresh();
    start_ingot("INGOT_CACHE_LIMIT", "1MB");
    write_scratch_file("cache/verdicts/notes", "not ours");
    put(0, 0);
    CHECK(for_scratch_files("cache/verdicts/*", make_old) == 2);
    for (uint64_t key = 1; key <= ENTRIES; key++) {
        ingot_cache_put("verdicts", (ingot_hash){key, 0}, page, sizeof page);
        bytes_seen = 0;
        if (key % 25 == 0)
            CHECK(for_scratch_files("cache/verdicts/*", add_size) > 20 && bytes_seen <= LIMIT);
    }
    CHECK(!holds(0) && for_scratch_files("cache/verdicts/notes", NULL) == 1);
    stop_ingot();
}

int main(void)
{
    setenv("INGOT_CACHE_DIR", scratch_path("cache"), 1);
    test_a_damaged_kernel_is_rebuilt();
    test_a_cache_that_others_could_swap_is_not_used();
    test_another_processor_has_its_own_entries();
    test_processes_share_one_cache();
    test_a_killed_build_leaves_nothing_for_long();
    test_a_full_or_read_only_disk();
    test_records_are_atomic_and_verified();
    test_a_folder_is_bounded_and_loses_its_oldest();
    return 0;
}
