/* test_decomposition.c: convolution and attention become loops and matmuls when they are run, by
 * the engines that are open then. Results and gradients are compared with their definitions. */
#include "base/runtime.h"
#include "nodes/layout.h"
#include "scene.h"

enum { BATCH = 2, CHANNELS = 3, FILTERS = 4, LENGTH = 9, TAPS = 3 };
enum { HEADS = 2, TOKENS = 5, FEATURES = 4 };
enum { MOST_ELEMENTS = BATCH * HEADS * TOKENS * FEATURES, ROUTINES = 4 };

static const double tolerance = 2e-5;

typedef struct {
    ingot_tensor input, weight, bias, of_output; /* with a padding of 1 */
    ingot_tensor output, of_input, of_weight, of_bias;
} convolution;

typedef struct {
    double scale;
    ingot_tensor query, key, value, of_output;
    ingot_tensor output, of_query, of_key, of_value;
} attention;

typedef struct {
    convolution conv;
    attention attention;
} program;

static int host_calls;

static ingot_error *count_call(int op, const ingot_arg *args, int count,
                               const ingot_tensor *results, int result_count)
{
    CHECK(op >= 0 && args && count > 0 && results && result_count > 0);
    host_calls++;
    return NULL;
}

/* A view that starts `offset` elements into a buffer, whose size is always the same. */
static ingot_tensor drawn(int offset, int rank, const int64_t *sizes)
{
    ingot_tensor view = ingot_contiguous(INGOT_F32, rank, sizes);
    view.buffer = random_tensor(INGOT_F32, -1, 1, SHAPE(2 * (int64_t)MOST_ELEMENTS)).buffer;
    view.offset = offset;
    return view;
}

static ingot_arg real_arg(double value)
{
    return (ingot_arg){.kind = INGOT_ARG_NUMBER, .number = {.dtype = INGOT_F64, .real = value}};
}

static convolution record_convolution(int shift)
{
    convolution c = {.input = drawn(shift, SHAPE(BATCH, CHANNELS, LENGTH))};
    c.weight = drawn(2 * shift, SHAPE(FILTERS, CHANNELS, TAPS));
    c.bias = drawn(3 * shift, SHAPE(FILTERS));
    c.of_output = drawn(4 * shift, SHAPE(BATCH, FILTERS, LENGTH));
    const ingot_arg one = ints_arg(SHAPE(1));
    const ingot_arg zero = ints_arg(SHAPE(0));
    c.output = CALL("convolution", tensor_arg(c.input), tensor_arg(c.weight), tensor_arg(c.bias),
                    one, one, one, int_arg(0), zero, int_arg(1));
    c.of_input = CALL("convolution_backward", tensor_arg(c.of_output), tensor_arg(c.input),
                      tensor_arg(c.weight), ints_arg(SHAPE(FILTERS)), one, one, one, int_arg(0),
                      zero, int_arg(1), ints_arg(SHAPE(1, 1, 1)));
    c.of_weight = last_result(1);
    c.of_bias = last_result(2);
    return c;
}

static attention record_attention(int shift, double scale)
{
    attention a = {.scale = scale};
    ingot_tensor *inputs[] = {&a.query, &a.key, &a.value, &a.of_output};
    for (int i = 0; i < 4; i++)
        *inputs[i] = drawn((i + 1) * shift, SHAPE(BATCH, HEADS, TOKENS, FEATURES));
    const ingot_arg no_mask = {.kind = INGOT_ARG_NONE};
    a.output =
        CALL("_scaled_dot_product_flash_attention_for_cpu", tensor_arg(a.query), tensor_arg(a.key),
             tensor_arg(a.value), real_arg(0), int_arg(0), no_mask, real_arg(scale));
    ingot_tensor log_sums = last_result(1);
    a.of_query =
        CALL("_scaled_dot_product_flash_attention_for_cpu_backward", tensor_arg(a.of_output),
             tensor_arg(a.query), tensor_arg(a.key), tensor_arg(a.value), tensor_arg(a.output),
             tensor_arg(log_sums), real_arg(0), int_arg(0), no_mask, real_arg(scale));
    a.of_key = last_result(1);
    a.of_value = last_result(2);
    return a;
}

/* Each op is one node, whatever is open. */
static program record_program(int shift, double scale)
{
    program p = {.conv = record_convolution(shift)};
    p.attention = record_attention(shift, scale);
    CHECK(ingot_rt.stats.pending_nodes == ROUTINES);
    return p;
}

/* Element `index`, counted in the order of the tensor's dimensions. */
static double at(const ingot_tensor *tensor, int64_t index)
{
    int64_t offset = tensor->offset;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        offset += index % tensor->sizes[d] * tensor->strides[d];
        index /= tensor->sizes[d];
    }
    return element(tensor, offset);
}

static void check_tensor(const ingot_tensor *tensor, const double *expected)
{
    for (int64_t i = 0; i < ingot_numel(tensor); i++)
        CHECK_NEAR(at(tensor, i), expected[i], tolerance * (1 + fabs(expected[i])));
}

static void check_convolution(const convolution *c)
{
    double output[MOST_ELEMENTS] = {0};
    double of_input[MOST_ELEMENTS] = {0};
    double of_weight[MOST_ELEMENTS] = {0};
    double of_bias[MOST_ELEMENTS] = {0};
    for (int o = 0; o < BATCH * FILTERS * LENGTH; o++) {
        int filter = o / LENGTH % FILTERS;
        double grad = at(&c->of_output, o);
        output[o] = at(&c->bias, filter);
        of_bias[filter] += grad;
        for (int term = 0; term < CHANNELS * TAPS; term++) {
            int position = o % LENGTH + term % TAPS - 1;
            if (position < 0 || position >= LENGTH)
                continue;
            int i = (o / LENGTH / FILTERS * CHANNELS + term / TAPS) * LENGTH + position;
            int w = filter * CHANNELS * TAPS + term;
            output[o] += at(&c->input, i) * at(&c->weight, w);
            of_input[i] += grad * at(&c->weight, w);
            of_weight[w] += grad * at(&c->input, i);
        }
    }
    check_tensor(&c->output, output);
    check_tensor(&c->of_input, of_input);
    check_tensor(&c->of_weight, of_weight);
    check_tensor(&c->of_bias, of_bias);
}

/* Of the features of two tokens, which start at `i` and `j`. */
static double dot(const ingot_tensor *x, int i, const ingot_tensor *y, int j)
{
    double sum = 0;
    for (int f = 0; f < FEATURES; f++)
        sum += at(x, i + f) * at(y, j + f);
    return sum;
}

static void check_attention(const attention *a)
{
    double output[MOST_ELEMENTS] = {0};
    double of_query[MOST_ELEMENTS] = {0};
    double of_key[MOST_ELEMENTS] = {0};
    double of_value[MOST_ELEMENTS] = {0};
    for (int q = 0; q < MOST_ELEMENTS; q += FEATURES) {
        int first = q - q % (TOKENS * FEATURES);
        int end = first + TOKENS * FEATURES;
        double total = 0;
        double weighted = 0;
        for (int k = first; k < end; k += FEATURES) {
            double weight = exp(a->scale * dot(&a->query, q, &a->key, k));
            total += weight;
            weighted += weight * dot(&a->of_output, q, &a->value, k);
        }
        for (int k = first; k < end; k += FEATURES) {
            double share = exp(a->scale * dot(&a->query, q, &a->key, k)) / total;
            double of_score = share * (dot(&a->of_output, q, &a->value, k) - weighted / total);
            for (int f = 0; f < FEATURES; f++) {
                output[q + f] += share * at(&a->value, k + f);
                of_query[q + f] += a->scale * of_score * at(&a->key, k + f);
                of_key[k + f] += a->scale * of_score * at(&a->query, q + f);
                of_value[k + f] += share * at(&a->of_output, q + f);
            }
        }
    }
    check_tensor(&a->output, output);
    check_tensor(&a->of_query, of_query);
    check_tensor(&a->of_key, of_key);
    check_tensor(&a->of_value, of_value);
}

static void check_runs_on(ingot_engine_id engine, program p)
{
    ingot_engine_id other = engine == INGOT_ENGINE_CPU ? tested_engine : INGOT_ENGINE_CPU;
    int64_t launches = launches_on(engine);
    int64_t other_launches = launches_on(other);
    CHECK_OK(ingot_synchronize());
    CHECK(launches_on(engine) > launches + ROUTINES && launches_on(other) == other_launches);
    check_convolution(&p.conv);
    check_attention(&p.attention);
    clear_scene();
}

/* A plan has been made for a shift of 0 and this scale. Offsets are bound when a plan runs. A
 * scale may be part of the plan, which then must not serve for another. */
static void other_arguments_give_other_results(ingot_engine_id engine, double scale)
{
    int64_t plans = ingot_rt.stats.plans_built;
    check_runs_on(engine, record_program(1, scale));
    check_runs_on(engine, record_program(6, scale));
    CHECK(ingot_rt.stats.plans_built == plans);
    check_runs_on(engine, record_program(6, 3 * scale));
    check_runs_on(engine, record_program(1, scale));
}

static void a_gpu_that_opens_later_gets_them(void)
{
    CHECK_OK(ingot_init(&(ingot_host){.run_op = count_call}));
    record_program(0, 0.4);
    CHECK_OK(ingot_synchronize());
    CHECK(host_calls == ROUTINES);
    clear_scene();

    program p = record_program(0, 0.4);
    ingot_gpu_options options = {tested_engine, ingot_gpu_drivers[tested_engine],
                                 .awaits_builds = true};
    ingot_engine *gpu = NULL;
    CHECK_OK(ingot_registry_attach(&options, NULL, &gpu));
    check_runs_on(tested_engine, p);
    other_arguments_give_other_results(tested_engine, 0.4);
    CHECK(host_calls == ROUTINES);
    stop();
}

static void the_cpu_gets_them_if_there_is_no_host(void)
{
    CHECK_OK(ingot_init(NULL));
    check_runs_on(INGOT_ENGINE_CPU, record_program(0, 0.4));
    other_arguments_give_other_results(INGOT_ENGINE_CPU, 0.4);
    stop();
}

int main(void)
{
    require_engine();
    setenv("INGOT_ENGINE", "cpu", 1);
    the_cpu_gets_them_if_there_is_no_host();
    a_gpu_that_opens_later_gets_them();
    return 0;
}
