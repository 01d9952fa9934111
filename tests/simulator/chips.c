/* chips.c: each chip's limits and rates. docs/internals/gpu.md gives their sources. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "simulator.h"

static const chip chips[] = {
    {"m1", .gpu = {1.4, 56, 600e9}, .cpu = {0.8, 46, 100e9}, .memory_gib = 16},
    {"m4", .gpu = {2.9, 100, 1200e9}, .cpu = {1.5, 100, 150e9}, .memory_gib = 16},
    {"m4-max", .gpu = {13.27, 396, 5000e9}, .cpu = {2.85, 336, 400e9}, .memory_gib = 128},
};

const chip *simulated_chip(void)
{
    const char *name = getenv("SIMULATED_CHIP");
    for (size_t c = 0; name && c < sizeof chips / sizeof *chips; c++)
        if (strcmp(name, chips[c].name) == 0)
            return &chips[c];
    return NULL;
}

/* As backends/metal/driver.c gives them, and so without a count of cores. */
ingot_gpu_facts facts_of_chip(const chip *model)
{
    size_t memory = model->memory_gib << 30;
    ingot_gpu_facts facts = {.is_coherent = true,
                             .flushes_denormals = true,
                             .share_alignment = (size_t)sysconf(_SC_PAGESIZE),
                             .max_buffer_bytes = memory / 2,
                             .memory_bytes = memory / 3 * 2,
                             .group_memory_bytes = 32 << 10,
                             .max_argument_bytes = 4096,
                             .max_bindings = 30,
                             .max_group_size = 1024};
    snprintf(facts.name, sizeof facts.name, "simulated %s", model->name);
    snprintf(facts.identity, sizeof facts.identity, "%s", facts.name);
    return facts;
}

static ingot_rates rates_of(const processor *side, ingot_rates overheads)
{
    overheads.byte = 1e-9 / side->gigabytes_per_s;
    overheads.operation = 1 / side->operations_per_s;
    overheads.multiply_add = 2e-12 / side->teraflops;
    return overheads;
}

/* What timing would have found, had the kind taken so many times as long as a matmul. */
static void slow_down(ingot_rates *rates, ingot_kind kind, double factor)
{
    rates->of_kind[kind] =
        (ingot_best_time){(float)(factor * rates->multiply_add), INGOT_TIMINGS_OF_A_KIND};
}

ingot_costs costs_of_chip(const chip *model)
{
    ingot_costs costs = {
        .cpu = rates_of(&model->cpu, (ingot_rates){.launch = 0.3e-6}),
        .gpu =
            rates_of(&model->gpu, (ingot_rates){.launch = 5e-6, .wait = 200e-6, .copy = 0.5e-6})};
    /* PyTorch for macOS has no oneDNN, and its attention's softmax cannot use the matrix unit. */
    slow_down(&costs.cpu, INGOT_KIND_CONVOLUTION, 4);
    slow_down(&costs.cpu, INGOT_KIND_CONVOLUTION_BACKWARD, 4);
    slow_down(&costs.cpu, INGOT_KIND_ATTENTION, 2);
    slow_down(&costs.cpu, INGOT_KIND_ATTENTION_BACKWARD, 2);
    return costs;
}
