/* simulator.h: an imaginary Apple chip, on which libingot plans and places work as usual, and
 * computes next to nothing. mk/simulator.mk links it into a second build of the library. */
#ifndef INGOT_TESTS_SIMULATOR_H
#define INGOT_TESTS_SIMULATOR_H

#include "backends/gpu/gpu.h"
#include "backends/probe.h"
#include "backends/registry.h"

/* chips.c */

typedef struct {
    double teraflops;       /* of a float32 matmul */
    double gigabytes_per_s; /* of a copy */
    double operations_per_s;
} processor;

typedef struct {
    const char *name;
    processor gpu, cpu;
    size_t memory_gib;
} chip;

const chip *simulated_chip(void); /* the one that SIMULATED_CHIP names, or NULL */
ingot_gpu_facts facts_of_chip(const chip *model);
ingot_costs costs_of_chip(const chip *model);

/* driver.c */

extern const ingot_gpu_driver simulated_driver;

/* Stands for a result that was not computed: floats are 1, and all else is 0. Those are valid as
 * probabilities, divisors and indices. */
void make_up_values(void *data, size_t bytes, ingot_dtype dtype);

/* What a download of the buffer makes up from now on. */
void set_dtype_of(ingot_gpu_buffer *buffer, ingot_dtype dtype);

/* stand_ins.c: each is called in the place of the function whose name starts with ingot_. */

ingot_engine *simulated_cpu_open(void);
ingot_error *simulated_gpu_open(const ingot_gpu_options *options,
                                ingot_engine *(*fallback)(ingot_kind), ingot_engine **out);
void simulated_probe(ingot_probe_request request, ingot_probe_report *out);
ingot_error *simulated_rates_measure(ingot_engine *cpu, ingot_rates *out);

#endif
