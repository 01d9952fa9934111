/* probe.h: finding out in a child process whether a GPU works, and how fast it is.
 *
 * A driver may crash or hang, and loading one takes time, so the host process loads none until a
 * report says that it is worth it. The child is the program ingot-probe, which lies beside the
 * library. Reports are cached by what can be told about the drivers without loading them. */
#ifndef INGOT_PROBE_H
#define INGOT_PROBE_H

#include "engine/engine.h"

typedef enum {
    INGOT_PROBE_FAILED,
    INGOT_PROBE_ABSENT, /* or, to a survey, no more than the host's own cores */
    INGOT_PROBE_PASSED,
} ingot_probe_outcome;

typedef struct {
    ingot_probe_outcome outcome;
    bool is_fresh; /* not from the cache */
    int64_t time;
    ingot_hash identity;
    ingot_rates rates; /* from a survey */
    char device[128];  /* its name, if one was found */
    char reason[1024]; /* unless it passed */
} ingot_probe_report;

typedef struct {
    ingot_engine_id id;
    bool surveys; /* for `auto`: measures the rates too, and passes over a device that is a CPU */
    bool ignores_cache;
} ingot_probe_request;

/* Tests put another child in the place of ingot-probe. */
extern const char *ingot_probe_program;

void ingot_probe(ingot_probe_request request, ingot_probe_report *out);
ingot_hash ingot_probe_identity(const ingot_engine *gpu);

/* The child's side. */
int ingot_probe_main(int argc, char **argv);

#endif
