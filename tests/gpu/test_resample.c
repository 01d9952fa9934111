/* test_resample.c: each gradient of the GPU's resampling is the transpose of its forward pass. The
 * conformance suite compares both with stock. */
#include "injector.h"
#include "nodes/layout.h"

#define INTS(...) ints_arg(SHAPE(__VA_ARGS__))

enum { AVERAGE, REFLECT, BILINEAR, METHODS };

static const ingot_arg none = {.kind = INGOT_ARG_NONE};

static ingot_tensor forward(int method, ingot_arg x)
{
    if (method == AVERAGE)
        return CALL("avg_pool2d", x, INTS(3), INTS(2), INTS(1), int_arg(1), int_arg(0), none);
    if (method == REFLECT)
        return CALL("reflection_pad2d", x, INTS(5, 4, 0, 2));
    return CALL("upsample_bilinear2d", x, INTS(13, 4), int_arg(0), none, none);
}

static ingot_tensor backward(int method, ingot_arg grad, ingot_arg x)
{
    if (method == AVERAGE)
        return CALL("avg_pool2d_backward", grad, x, INTS(3), INTS(2), INTS(1), int_arg(1),
                    int_arg(0), none);
    if (method == REFLECT)
        return CALL("reflection_pad2d_backward", grad, x, INTS(5, 4, 0, 2));
    return CALL("upsample_bilinear2d_backward", grad, INTS(13, 4),
                ints_arg(x.tensor.rank, x.tensor.sizes), int_arg(0), none, none);
}

static double dot(const ingot_tensor *a, const ingot_tensor *b)
{
    double sum = 0;
    for (int64_t i = 0; i < ingot_numel(a); i++)
        sum += element(a, i) * element(b, i);
    return sum;
}

static void check(int method)
{
    use_routines_on_gpu();
    ingot_tensor x = random_tensor(INGOT_F32, -1, 1, SHAPE(2, 5, 5, 6));
    ingot_tensor y = forward(method, tensor_arg(x));
    ingot_tensor of_y = random_tensor(INGOT_F32, -1, 1, y.rank, y.sizes);
    ingot_tensor of_x = backward(method, tensor_arg(of_y), tensor_arg(x));
    CHECK(dot(&y, &y) > 1);
    CHECK(fabs(dot(&y, &of_y) - dot(&x, &of_x)) < 1e-4);
    clear_scene();
}

int main(void)
{
    require_engine();
    inject((injection){0});
    CHECK_OK(start());
    for (int method = 0; method < METHODS; method++)
        check(method);
    CHECK(!warning_count && !launches_on(INGOT_ENGINE_CPU));
    if (keeps_journal()) {
        inject((injection){.failing_batch = calls.committed + 1});
        check(REFLECT);
        CHECK(failures_on_gpu() == 1);
    }
    stop();
    return 0;
}
