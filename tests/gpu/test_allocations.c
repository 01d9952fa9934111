/* Each allocation fails in turn, from opening the GPU through a kernel's trial to closing it. */
#include "base/alloc.h"
#include "base/runtime.h"
#include "scene.h"

/* Returns whether there were that many allocations. */
static bool run_failing(int64_t nth)
{
    ingot_alloc_fail_at(nth);
    ingot_error *err = start();
    int64_t left = ingot_alloc_fail_at(0);
    if (err) {
        ingot_error_free(err);
        CHECK(left <= 0);
        return true;
    }
    ingot_rt.settings.cache_dir[0] = '\0'; /* nothing is cached, so the trial runs each time */
    ingot_tensor x = random_tensor(INGOT_F32, 1, 2, SHAPE(100));
    ingot_tensor y = CALL("neg", tensor_arg(x));
    void *data = NULL;
    ingot_alloc_fail_at(left);
    err = ingot_buffer_map(y.buffer, INGOT_READ, &data);
    bool reached = ingot_alloc_fail_at(0) <= 0;
    CHECK(err ? ingot_error_get_kind(err) == INGOT_ERROR_MEMORY
              : ((float *)data)[99] == -element(&x, 99));
    ingot_error_free(err);
    stop();
    return reached;
}

int main(void)
{
    require_engine();
    int64_t nth = 1;
    while (run_failing(nth))
        nth++;
    printf("%lld allocations\n", (long long)nth - 1);
    CHECK(launches_on(tested_engine) > 0);
    return 0;
}
