/* test_attention.c: the GPU's kernels for attention, against the CPU's decomposition into scores.
 */
#include "base/runtime.h"
#include "injector.h"
#include "nodes/layout.h"

static const double summing = 2e-5;

typedef struct {
    int64_t heads, key_heads, queries, keys, features;
    bool is_causal, has_mask;
    ingot_dtype dtype;
} layer;

enum { BLOCKS, CAUSAL, MASKED, WIDE, DECODING, FEW_CAUSAL, HALF_CACHE, LAYERS };

static const layer layers[] = {
    [BLOCKS] = {2, 1, 11, 70, .features = 20},
    [CAUSAL] = {1, 1, 70, 66, 7, .is_causal = true},
    [MASKED] = {1, 1, 9, 67, 5, .has_mask = true},
    [WIDE] = {1, 1, 9, 5, .features = 131},
    [DECODING] = {4, 2, 1, 260, 12, .has_mask = true},
    [FEW_CAUSAL] = {1, 1, 3, 5, 64, .is_causal = true},
    [HALF_CACHE] = {2, 2, 1, 9, 8, .dtype = INGOT_F16},
};

/* The first tokens of a longer cache, with a token's heads together. */
static ingot_tensor drawn(const layer *l, int64_t batch, int64_t heads, int64_t tokens)
{
    ingot_tensor cache = random_tensor(l->dtype ? l->dtype : INGOT_F32, -2, 2,
                                       SHAPE(batch, tokens + 2, heads, l->features));
    cache = ingot_narrow(&cache, 1, 1, tokens);
    return ingot_transpose(&cache, 1, 2);
}

/* The first query sees only the last key. The second, or the second sample's, sees none. */
static ingot_tensor masking(const layer *l, int64_t batch)
{
    static double values[2048];
    for (int64_t i = 0; i < batch * l->queries * l->keys; i++)
        values[i] =
            i != l->keys - 1 && (i < 2 * l->keys || i % 5 == 0) ? -INFINITY : (double)(i % 3);
    return listed_tensor(INGOT_F32, values, SHAPE(batch, 1, l->queries, l->keys));
}

static void attend(int number)
{
    use_routines_on_gpu();
    const layer *l = &layers[number];
    int64_t batch = l->queries == 1 ? 2 : 1;
    ingot_tensor query = drawn(l, batch, l->heads, l->queries);
    ingot_tensor key = drawn(l, batch, l->key_heads, l->keys);
    ingot_tensor value = drawn(l, batch, l->key_heads, l->keys);
    const ingot_arg none = {.kind = INGOT_ARG_NONE};
    ingot_arg mask = l->has_mask ? tensor_arg(masking(l, batch)) : none;
    CALL("_scaled_dot_product_flash_attention_for_cpu", tensor_arg(query), tensor_arg(key),
         tensor_arg(value), int_arg(0), int_arg(l->is_causal), mask, none);
}

/* The mask hides the first and the last block of keys from all, and every key from the last query.
 * Hidden values that are not read cannot spoil the results, as the GPU's NaNs would. */
static void attend_in_a_window(int queries)
{
    use_routines_on_gpu();
    enum { FEATURES = 3, MOST_KEYS = 2 * 256 + 3 };
    int block = queries > 8 ? 64 : 256;
    int keys = 2 * block + 3;
    static double hidden[3 * MOST_KEYS];
    static double values[MOST_KEYS][FEATURES];
    for (int i = 0; i < queries * keys; i++) {
        int key = i % keys;
        bool shows = key == 2 * block - 1 - i / keys || key == block + 1;
        hidden[i] = shows && i / keys < queries - 1 ? 0 : -INFINITY;
    }
    for (int key = 0; key < keys; key++)
        for (int f = 0; f < FEATURES; f++)
            values[key][f] = key / block != 1 && ingot_rt.host.run_op ? NAN : sin(key + f);
    ingot_tensor query = random_tensor(INGOT_F32, -2, 2, SHAPE(1, 1, queries, FEATURES));
    ingot_tensor key = random_tensor(INGOT_F32, -2, 2, SHAPE(1, 1, keys, FEATURES));
    ingot_tensor value = listed_tensor(INGOT_F32, values[0], SHAPE(1, 1, keys, FEATURES));
    ingot_tensor mask = listed_tensor(INGOT_F32, hidden, SHAPE(1, 1, queries, keys));
    CALL("_scaled_dot_product_flash_attention_for_cpu", tensor_arg(query), tensor_arg(key),
         tensor_arg(value), int_arg(0), int_arg(0), tensor_arg(mask), {.kind = INGOT_ARG_NONE});
    let_go(&value);
}

int main(void)
{
    require_engine();
    inject((injection){0});
    CHECK_OK(start());
    for (int number = 0; number < LAYERS; number++) {
        int64_t before = launches_on(tested_engine);
        COMPARE(attend, number, summing);
        CHECK(launches_on(tested_engine) == before + 1);
    }
    COMPARE(attend_in_a_window, 3, summing);
    COMPARE(attend_in_a_window, 10, summing);
    CHECK(ingot_gpu_uses_simd_folds(ingot_registry_gpu()) == (tested_engine == INGOT_ENGINE_METAL));
    CHECK(ingot_gpu_uses_simd_matrix(ingot_registry_gpu()) ==
          (tested_engine == INGOT_ENGINE_METAL));
    compare_after_failure(attend, CAUSAL, summing);
    compare_after_failure(attend, DECODING, summing);
    stop();
    return 0;
}
