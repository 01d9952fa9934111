/* The tallies, the trace's file, and what the verifier takes for a difference. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cache.h"
#include "observe/profile.h"
#include "programs.h"

static char trace_path[] = "/tmp/ingot-trace-XXXXXX";

/* It takes ingot's lock, as a host may. */
static void locate(ingot_line *out)
{
    strcpy(out->file, "/a/\"quoted\".py");
    out->number = current_stats().flushes ? 7 : 0;
}

static void run_two_flushes(void)
{
    ingot_tensor x = noise(1, SHAPE(5, 3));
    for (int i = 0; i < 2; i++)
        floats(unary_into(x, INGOT_NEG, x));
    drop(x);
}

static int64_t count_of(const ingot_tally *tallies, ingot_event event, int line)
{
    int64_t count = 0;
    for (const ingot_tally *t = tallies; t; t = t->older)
        count += t->event == event && t->line == line ? t->count : 0;
    return count;
}

static int count_in_trace(const char *words)
{
    ingot_text text = {0};
    CHECK(ingot_read_file(trace_path, &text) && text.data);
    CHECK(text.data[0] == '[' && strcmp(text.data + text.length - 4, "}\n]\n") == 0);
    int count = 0;
    for (const char *at = strstr(text.data, words); at; at = strstr(at + 1, words))
        count++;
    ingot_text_free(&text);
    return count;
}

static void test_events_are_counted_only_while_observed(void)
{
    start_ingot(NULL, NULL);
    for (int round = 1; round <= 2; round++) {
        run_two_flushes();
        ingot_observe_start(locate, trace_path, "title");
        run_two_flushes();
        ingot_observe_line(INGOT_EVENT_ELEMENT_READ);
        ingot_observe_stop();
        run_two_flushes();
        ingot_tally *tallies = ingot_observe_take();
        CHECK(count_of(tallies, INGOT_EVENT_KERNEL, 0) == 2);
        CHECK(count_of(tallies, INGOT_EVENT_FORCED_FLUSH, 7) == 2);
        CHECK(count_of(tallies, INGOT_EVENT_ELEMENT_READ, 7) == 1);
        ingot_tallies_free(tallies);
        CHECK(count_in_trace("\"name\":\"\\u0022quoted\\u0022.py:7\"") == 2 * round);
        CHECK(count_in_trace("[") == 1);
    }
    stop_ingot();
}

static void test_a_failed_allocation_costs_only_events(void)
{
    start_ingot(NULL, NULL);
    for (int64_t n = 1, left = 0; !left; n++) {
        ingot_observe_start(locate, trace_path, "title");
        int before = count_in_trace("\"sort\"");
        ingot_alloc_fail_at(n);
        ingot_fallback_end("sort float32 [3]", ingot_fallback_begin());
        ingot_observe_stop();
        left = ingot_alloc_fail_at(0);
        int written = count_in_trace("\"sort\"");
        CHECK(written == before + 1 || (written == before && !left));
    }
    stop_ingot();
}

static void test_a_full_disk_leaves_a_whole_trace(void)
{
    start_ingot(NULL, NULL);
    int before = count_in_trace("\"ph\"");
    struct stat status;
    struct rlimit usual;
    CHECK(stat(trace_path, &status) == 0 && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){status.st_size + 50, usual.rlim_max}) == 0);
    ingot_observe_start(locate, trace_path, "title");
    run_two_flushes();
    ingot_observe_stop();
    CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    CHECK(count_in_trace("\"ph\"") == before);
    ingot_tally *tallies = ingot_observe_take();
    CHECK(count_of(tallies, INGOT_EVENT_FLUSH, 0) == 2);
    ingot_tallies_free(tallies);
    stop_ingot();
}

static void test_the_tallies_are_bounded(void)
{
    enum { LINES = 70000 };
    ingot_line line = {.file = "generated.py"};
    for (line.number = 1; line.number <= LINES; line.number++)
        ingot_tally_of(INGOT_EVENT_ELEMENT_READ, "", 0, &line)->count++;
    line.number = 1;
    CHECK(ingot_tally_of(INGOT_EVENT_ELEMENT_READ, "", 0, &line)->count == 1);
    ingot_tally *tallies = ingot_tallies_detach();
    CHECK(count_of(tallies, INGOT_EVENT_ELEMENT_READ, 0) == LINES - (1 << 16));
    ingot_tallies_free(tallies);
}

/* The second round replays the first one's plan. */
static void test_a_profile_names_the_calls_in_each_kernel(void)
{
    start_ingot(NULL, NULL);
    ingot_tensor x = noise(1, SHAPE(5, 3));
    floats(x);
    for (int round = 0; round < 2; round++) {
        ingot_profile_start();
        int64_t cheap = ingot_profile_call();
        unary_into(x, INGOT_NEG, x);
        int64_t costly = ingot_profile_call();
        floats(unary_into(x, INGOT_EXP, x));
        ingot_profiled_launch *launch = ingot_profile_stop();
        CHECK(launch && !launch->next && launch->share_count == 2 && launch->start >= 0);
        CHECK(launch->shares[0].call == cheap && launch->shares[1].call == costly);
        CHECK(launch->shares[0].cost < launch->shares[1].cost);
        ingot_profile_free(launch);
        run_two_flushes();
        CHECK(!ingot_profile_stop());
    }
    drop(x);
    stop_ingot();
}

static void test_what_counts_as_a_difference(void)
{
    static const struct {
        double got, stock, exact, sensitivity, largest_argument;
        bool is_wrong;
    } cases[] = {
        {1.00001, 1, 1, 0, 1, false},
        {1.0001, 1, 1, 1e-7, 1, true},
        {1e-7, 0, 0, 0, 1, false},
        {2e-9, 1e-9, 1e-9, 0, 1e-9, true}, /* tiny, but so is all else */
        {0.01, 0, 0, 1e-3, 1e3, false},    /* a sum that cancels */
        {1, 1.01, 1, 0, 1, false},         /* nearer to the truth than stock */
        {NAN, NAN, NAN, NAN, 1, false},
        {NAN, 1, 1, INFINITY, 1, true},
        {1, INFINITY, INFINITY, 0, 1, true},
        {-INFINITY, INFINITY, INFINITY, 0, 1, true},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ingot_comparison comparison = {.dtype = INGOT_F32,
                                       .count = 1,
                                       .got = &cases[i].got,
                                       .stock = &cases[i].stock,
                                       .exact = &cases[i].exact,
                                       .sensitivity = &cases[i].sensitivity,
                                       .largest_argument = cases[i].largest_argument};
        bool wrong = false;
        if (ingot_compare(&comparison, &wrong) != cases[i].is_wrong || wrong != cases[i].is_wrong)
            FAIL("case %zu was misjudged", i);
    }
}

int main(void)
{
    int file = mkstemp(trace_path);
    CHECK(file >= 0 && close(file) == 0);
    test_events_are_counted_only_while_observed();
    test_a_failed_allocation_costs_only_events();
    test_a_full_disk_leaves_a_whole_trace();
    test_the_tallies_are_bounded();
    test_a_profile_names_the_calls_in_each_kernel();
    test_what_counts_as_a_difference();
    unlink(trace_path);
    return 0;
}
