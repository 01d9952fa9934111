/* test_checks.c: indices on the GPU are checked there, with no wait at the call, and nothing that
 * was made from a bad one can be read. */
#include "base/runtime.h"
#include "injector.h"
#include "tape/checks.h"

enum { SIZE = 6, PICKS = 3 };

static const char bad[] = "index_select: index 6 is out of bounds for size 6";

static ingot_tensor table(void)
{
    return listed_tensor(INGOT_F32, (double[]){10, 11, 12, 13, 14, 15}, SHAPE(SIZE));
}

/* 4, `middle` and 0, still to be computed by an odd number of ops. */
static ingot_tensor after_ops(int count, double middle)
{
    ingot_tensor index = listed_tensor(INGOT_I64, (double[]){-4, -middle, 0}, SHAPE(PICKS));
    for (int i = 0; i < count; i++) {
        ingot_tensor old = index;
        index = CALL("neg", tensor_arg(old));
        let_go(&old);
    }
    return index;
}

static ingot_tensor pending(double middle)
{
    return after_ops(1, middle);
}

static ingot_tensor pick(ingot_tensor from, double middle)
{
    ingot_tensor index = pending(middle);
    ingot_tensor picked = CALL("index_select", tensor_arg(from), int_arg(0), tensor_arg(index));
    let_go(&index);
    return picked;
}

static ingot_error *map(ingot_tensor tensor, ingot_access access)
{
    void *data = NULL;
    return ingot_buffer_map(tensor.buffer, access, &data);
}

/* For a call that must not be recorded. */
static ingot_error *refused(const char *name, int count, const ingot_arg *args)
{
    ingot_outcome outcome;
    ingot_error *err = ingot_op_call(ingot_op_find(name), args, count, &outcome);
    CHECK(!outcome.recorded);
    return err;
}

static void good_indices_cost_no_wait_and_no_flush(void)
{
    ingot_tensor from = table();
    for (int held = 0; held < 2; held++) { /* a new kernel's trial waits */
        hold_batches(held);
        int64_t flushes = ingot_rt.stats.flushes;
        ingot_tensor index = pending(5);
        ingot_tensor first = CALL("index_select", tensor_arg(from), int_arg(0), tensor_arg(index));
        CHECK(ingot_rt.stats.flushes == flushes);
        flush_without_waiting();
        ingot_tensor again = CALL("index_select", tensor_arg(from), int_arg(0), tensor_arg(index));
        CHECK(!is_held_batch_awaited());
        hold_batches(false);
        CHECK_NEAR(element(&again, 1), 15, 0);
        CHECK_NEAR(element(&first, 0), 14, 0);
        CHECK(ingot_rt.stats.flushes == flushes + 2 && !ingot_checks_open());
    }
}

static void indices_on_the_host_are_declined_at_the_call(void)
{
    ingot_tensor index = listed_tensor(INGOT_I64, (double[]){SIZE}, SHAPE(1));
    ingot_arg args[] = {tensor_arg(table()), int_arg(0), tensor_arg(index)};
    CHECK_OK(refused("index_select", 3, args));
}

static void auto_computes_light_indices_on_the_cpu(void)
{
    ingot_registry_gpu()->is_forced = false;
    ingot_tensor from = CALL("neg", tensor_arg(table()));
    int64_t on_gpu = launches_on(tested_engine);
    ingot_arg args[] = {tensor_arg(from), int_arg(0), tensor_arg(after_ops(3, SIZE))};
    CHECK_OK(refused("index_select", 3, args));
    ingot_tensor picked = CALL("index_select", args[0], args[1], tensor_arg(after_ops(3, 5)));
    CHECK(!ingot_checks_open() && launches_on(tested_engine) == on_gpu);
    CALL("index_select", args[0], args[1], tensor_arg(after_ops(17, 5)));
    CHECK(ingot_checks_open());
    ingot_registry_gpu()->is_forced = true;
    CHECK_NEAR(element(&picked, 1), -15, 0);
}

static void positions_need_no_check_until_they_are_written(void)
{
    ingot_tensor rows = CALL("neg", tensor_arg(random_tensor(INGOT_F32, 0, 1, SHAPE(PICKS, SIZE))));
    flush_without_waiting();
    ingot_tensor best = CALL("argmax", tensor_arg(rows), int_arg(1), int_arg(0));
    CALL("index_select", tensor_arg(table()), int_arg(0), tensor_arg(best));
    CHECK(!ingot_checks_open());
    ingot_tensor shorter = listed_tensor(INGOT_F32, (double[]){1, 2, 3, 4, 5}, SHAPE(SIZE - 1));
    ingot_tensor picked = CALL("index_select", tensor_arg(shorter), int_arg(0), tensor_arg(best));
    CHECK(ingot_checks_open());
    let_go(&picked);
    ingot_error_free(ingot_synchronize());
    CALL("fill_.Scalar", tensor_arg(best), int_arg(SIZE));
    flush_without_waiting();
    CHECK_FAILS(
        map(CALL("index_select", tensor_arg(table()), int_arg(0), tensor_arg(best)), INGOT_READ),
        bad);
}

static void the_wait_before_an_update_brings_the_loss(void)
{
    for (int round = 0; round < 2; round++) { /* a new kernel's trial waits */
        int64_t waits = ingot_rt.stats.waits;
        ingot_tensor weights = listed_tensor(INGOT_F32, (double[]){1, 2, 3}, SHAPE(PICKS));
        ingot_tensor picked = pick(table(), 1);
        ingot_tensor loss = CALL("max", tensor_arg(picked));
        CALL("mul_.Tensor", tensor_arg(weights), tensor_arg(picked));
        CHECK_NEAR(element(&loss, 0), 14, 0);
        CHECK(round == 0 || ingot_rt.stats.waits == waits + 1);
        CHECK_NEAR(element(&weights, 1), 22, 0);
    }
}

static void only_what_was_made_from_it_is_lost(void)
{
    ingot_tensor from = table();
    ingot_tensor before = pick(from, 1);
    ingot_tensor wrong = pick(from, SIZE);
    ingot_tensor after = pick(from, 2);
    ingot_tensor good = CALL("mul.Tensor", tensor_arg(before), tensor_arg(after));
    ingot_tensor derived = CALL("mul.Tensor", tensor_arg(good), tensor_arg(wrong));
    CHECK_FAILS(map(from, INGOT_READ), bad);
    CHECK_NEAR(element(&good, 1), 11 * 12, 0);
    CHECK_OK(ingot_synchronize());
    for (int again = 0; again < 2; again++) {
        CHECK_FAILS(map(wrong, INGOT_READ), bad);
        CHECK_FAILS(map(derived, INGOT_UPDATE), bad);
    }
    ingot_arg update[] = {tensor_arg(good), tensor_arg(derived)};
    CHECK_FAILS(refused("mul_.Tensor", 2, update), bad);
    CHECK_NEAR(element(&good, 1), 11 * 12, 0);

    CALL("neg.out", tensor_arg(good), tensor_arg(derived));
    CHECK_NEAR(element(&derived, 1), -11 * 12, 0);
    CHECK_OK(map(wrong, INGOT_OVERWRITE));
    CHECK_OK(map(wrong, INGOT_READ));
}

static void a_dropped_result_raises_once(void)
{
    static const double strays[] = {-1, 0x1p62, -0x1p62};
    ingot_tensor from = table();
    for (int s = 0; s < 3; s++) {
        ingot_tensor wrong = pick(from, strays[s]);
        pick(from, SIZE);
        let_go(&wrong);
        ingot_error *err = ingot_synchronize();
        CHECK(err && ingot_error_get_kind(err) == INGOT_ERROR_INDEX);
        CHECK(!strstr(ingot_error_message(err), bad)); /* the earlier one is named */
        ingot_error_free(err);
        CHECK_OK(ingot_synchronize());
    }
}

static void an_update_in_place_keeps_the_old_value(void)
{
    ingot_tensor target = listed_tensor(INGOT_F32, (double[]){1, 2, 3}, SHAPE(PICKS));
    ingot_arg scatter[] = {tensor_arg(target), int_arg(0), tensor_arg(pending(1)), int_arg(9)};
    CHECK_OK(refused("scatter_.value", 4, scatter));
    ingot_arg update[] = {tensor_arg(target), tensor_arg(pick(table(), SIZE))};
    CHECK_FAILS(refused("mul_.Tensor", 2, update), bad);
    ingot_arg replacement[] = {tensor_arg(pick(table(), SIZE)), tensor_arg(target)};
    CHECK_FAILS(refused("neg.out", 2, replacement), bad);
    for (int i = 0; i < PICKS; i++)
        CHECK_NEAR(element(&target, i), i + 1, 0);

    /* A tensor that hangs on the same check has nothing to lose. */
    ingot_tensor picked = pick(table(), 1);
    CALL("mul_.Tensor", tensor_arg(picked), tensor_arg(picked));
    CHECK(ingot_checks_open());
    CHECK_NEAR(element(&picked, 1), 11 * 11, 0);
}

static void exposed_memory_never_gets_a_wrong_number(void)
{
    ingot_tensor target = listed_tensor(INGOT_F32, (double[]){1, 2, 3}, SHAPE(PICKS));
    void *data = NULL;
    CHECK_OK(ingot_buffer_expose(target.buffer, &data));
    ingot_arg scatter[] = {tensor_arg(target), int_arg(0), tensor_arg(pending(1)), int_arg(9)};
    CHECK_OK(refused("scatter_.value", 4, scatter));
    ingot_arg update[] = {tensor_arg(target), tensor_arg(pick(table(), SIZE))};
    CHECK_FAILS(refused("mul_.Tensor", 2, update), bad);
    for (int i = 0; i < PICKS; i++)
        CHECK_NEAR(((const float *)data)[i], i + 1, 0);
}

static void a_loop_without_reads_goes_on(void)
{
    ingot_tensor from = table();
    ingot_tensor total = listed_tensor(INGOT_F32, (double[]){0, 0, 0}, SHAPE(PICKS));
    for (int round = 0; round < 200; round++) {
        ingot_tensor picked = pick(from, 2);
        CALL("add_.Tensor", tensor_arg(total), tensor_arg(picked), int_arg(1));
        let_go(&picked);
    }
    CHECK_NEAR(element(&total, 1), 200 * 12, 0);
    for (int round = 0; round < 100; round++) {
        ingot_tensor wrong = pick(from, SIZE);
        CHECK_FAILS(map(wrong, INGOT_READ), bad);
        let_go(&wrong);
    }
}

/* Otherwise a search for the largest batch would fail for ever after its first refusal. */
static void a_check_that_does_not_fit_goes_with_its_tensors(void)
{
    ingot_tensor from = table();
    ingot_tensor large = random_tensor(INGOT_I64, 0, SIZE, SHAPE(1 << 18));
    ingot_tensor index = CALL("abs", tensor_arg(large));
    ingot_tensor picked = CALL("index_select", tensor_arg(from), int_arg(0), tensor_arg(index));
    size_t limit = ingot_rt.settings.memory_limit;
    ingot_rt.settings.memory_limit = (size_t)ingot_rt.stats.bytes_allocated;
    CHECK_FAILS(map(picked, INGOT_READ), "memory");
    CHECK_NEAR(element(&from, 1), 11, 0);
    CHECK(ingot_checks_open());
    let_go(&index);
    let_go(&picked);
    CHECK_OK(ingot_synchronize());
    CHECK(!ingot_checks_open() && ingot_rt.stats.pending_nodes == 0);
    ingot_rt.settings.memory_limit = limit;
}

static void ctrl_c_does_not_lose_the_error(void)
{
    ingot_tensor from = table();
    ingot_tensor wrong = pick(from, SIZE);
    CHECK_FAILS(map(wrong, INGOT_READ), bad); /* a new kernel's trial waits */
    wrong = pick(from, SIZE);
    is_interrupted = is_held_batch_awaited;
    hold_batches(true);
    CHECK_FAILS(map(wrong, INGOT_READ), "interrupted");
    is_interrupted = NULL;
    hold_batches(false);
    CHECK_FAILS(map(from, INGOT_READ), bad);
}

static void a_failed_batch_does_not_lose_the_error(void)
{
    ingot_tensor from = table();
    CHECK_FAILS(map(pick(from, SIZE), INGOT_READ), bad);
    ingot_tensor wrong = pick(from, SIZE);
    inject((injection){.failing_batch = calls.committed + 1});
    /* A forced card with its own memory has no journal, so there the result is lost anyway. */
    CHECK_FAILS(map(wrong, INGOT_READ), ingot_registry_gpu()->is_unified ? bad : "injected fault");
    CHECK_NEAR(element(&from, 1), 11, 0);
    CHECK(failures_on_gpu() == 1);
    pick(from, 1); /* still open at the shutdown */
}

int main(void)
{
    static void (*const tests[])(void) = {good_indices_cost_no_wait_and_no_flush,
                                          indices_on_the_host_are_declined_at_the_call,
                                          auto_computes_light_indices_on_the_cpu,
                                          positions_need_no_check_until_they_are_written,
                                          the_wait_before_an_update_brings_the_loss,
                                          only_what_was_made_from_it_is_lost,
                                          a_dropped_result_raises_once,
                                          an_update_in_place_keeps_the_old_value,
                                          exposed_memory_never_gets_a_wrong_number,
                                          a_loop_without_reads_goes_on,
                                          a_check_that_does_not_fit_goes_with_its_tensors,
                                          ctrl_c_does_not_lose_the_error,
                                          a_failed_batch_does_not_lose_the_error};
    require_engine();
    inject((injection){0});
    CHECK_OK(start());
    for (size_t t = 0; t < sizeof tests / sizeof *tests; t++) {
        tests[t]();
        CHECK(warning_count == 0);
        clear_scene();
    }
    stop();
    return 0;
}
