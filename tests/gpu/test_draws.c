/* test_draws.c: a GPU draws the numbers that the CPU engine draws, and the host fills new memory
 * with its own draws while the GPU works. */
#include "../c/threefry_answers.h"
#include "base/runtime.h"
#include "injector.h"
#include "nodes/layout.h"

enum { ROWS = 37, COLUMNS = 41 };

static ingot_arg real_arg(double value)
{
    return (ingot_arg){.kind = INGOT_ARG_NUMBER, .number = {.dtype = INGOT_F64, .real = value}};
}

static void gives_the_known_answers(void)
{
    ingot_tensor table = random_tensor(INGOT_I64, 0, 1, SHAPE(3, 3));
    ingot_tensor out = random_tensor(INGOT_I64, 0, 1, SHAPE(3, 1));
    void *data = NULL;
    CHECK_OK(ingot_buffer_map(table.buffer, INGOT_OVERWRITE, &data));
    memcpy(data, threefry_answers, sizeof threefry_answers);
    ingot_tensor counters = ingot_narrow(&table, 1, 0, 1);
    ingot_tensor keys = ingot_narrow(&table, 1, 1, 1);
    ingot_builder *b = begin_node(2, out.sizes, 0);
    ingot_value counter = ingot_load(b, &counters);
    ingot_store(b, &out, ingot_binary(b, INGOT_THREEFRY, counter, ingot_load(b, &keys)));
    record();
    CHECK_OK(ingot_buffer_map(out.buffer, INGOT_READ, &data));
    for (int k = 0; k < 3; k++)
        CHECK(((const uint64_t *)data)[k] == threefry_answers[k][2]);
    CHECK(launches_on(tested_engine) == 1 && launches_on(INGOT_ENGINE_CPU) == 0);
    clear_scene();
}

/* The columns of one matrix, so that their draws make one kernel. */
static ingot_arg part(const ingot_tensor *tensor, int index)
{
    ingot_tensor view = ingot_narrow(tensor, 0, index, 1);
    return tensor_arg(ingot_transpose(&view, 1, 2));
}

static void exact_draws(int dtype)
{
    ingot_tensor out = random_tensor(dtype, 0, 1, SHAPE(3, ROWS, COLUMNS));
    CALL("uniform_", part(&out, 0), real_arg(-2), real_arg(3), int_arg(INT64_MIN + 5));
    CALL("bernoulli_.float", part(&out, 1), real_arg(0.3), int_arg(77));
    CALL("random_.from", part(&out, 2), int_arg(-9), int_arg(100), int_arg(-1));
}

static void rounded_draws(int dtype)
{
    ingot_tensor out = random_tensor(dtype, 0, 1, SHAPE(2, ROWS, COLUMNS));
    CALL("normal_", part(&out, 0), real_arg(1), real_arg(2), int_arg(INT64_MAX - 5));
    CALL("exponential_", part(&out, 1), real_arg(0.5), int_arg(3));
}

/* A wait would last until the GPU's timeout, which gives a warning. */
static void the_host_draws_while_the_gpu_works(void)
{
    CHECK_OK(start());
    for (int step = 0; step < 4; step++) {
        ingot_tensor noise = random_tensor(INGOT_F32, 1, 2, SHAPE(128, 128));
        CHECK(!ingot_buffer_is_busy(noise.buffer));
        double drawn = element(&noise, 5);
        ingot_tensor result = CALL("neg", tensor_arg(noise));
        CHECK(ingot_buffer_is_busy(noise.buffer));
        flush_without_waiting();
        if (step == 0) { /* a new kernel's trial waits */
            CHECK_OK(ingot_synchronize());
            hold_batches(true);
        }
        CHECK(ingot_buffer_is_busy(noise.buffer) == (step > 0));
        let_go(&noise);
        if (step == 3) {
            CHECK(warning_count == 0);
            hold_batches(false);
            CHECK_NEAR(element(&result, 5), -drawn, 0);
        }
    }
    stop();
}

int main(void)
{
    require_engine();
    CHECK_OK(start());
    gives_the_known_answers();
    bool has_f64 = ingot_gpu_get_facts(ingot_registry_gpu())->has_f64;
    COMPARE(exact_draws, INGOT_F32, 0);
    COMPARE(exact_draws, INGOT_BF16, 0);
    COMPARE(rounded_draws, INGOT_F32, 2e-6);
    if (has_f64)
        COMPARE(rounded_draws, INGOT_F64, 2e-6);
    bool is_unified = ingot_registry_gpu()->is_unified;
    stop();
    inject((injection){0});
    if (is_unified) /* a card with its own memory waits at the upload instead */
        the_host_draws_while_the_gpu_works();
    return 0;
}
