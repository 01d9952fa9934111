/* process.h: child processes. Any thread may call this. */
#ifndef INGOT_PROCESS_H
#define INGOT_PROCESS_H

#include <stdatomic.h>
#include <sys/types.h>

#include "base/text.h"
#include "ingot.h"

typedef struct {
    const char *const *argv; /* ends with NULL; argv[0] is looked up on the PATH */
    double timeout_s;
    bool interruptible;        /* Ctrl-C cancels it */
    const atomic_bool *cancel; /* may be NULL */
} ingot_process;

/* Runs it to the end, and adds what it prints to `output`. A status other than 0 is an error.
 * It inherits none of the host's files.
 * On a timeout or cancellation the process and its children are killed. */
ingot_error *ingot_process_run(const ingot_process *process, ingot_text *output);

/* The path of a program that lies beside libingot, or "". Call it at load time, because the
 * library's path may be relative and the host may change directory. */
void ingot_locate_program(const char *name, char *out, size_t room);

/* The parts that shell.c shares */

enum { INGOT_PROCESS_POLL_MS = 10, INGOT_PROCESS_OUTPUT_MAX = 1 << 20 };

/* `input` and `output` may be -1, for none. Returns an errno. */
int ingot_process_spawn(const char *const *argv, int input, int output, pid_t *child);

/* An error if the process is cancelled, or ingot_waking_seconds has passed `deadline`. */
ingot_error *ingot_process_check_deadline(const ingot_process *process, double deadline);

/* An error unless `status` is 0. */
ingot_error *ingot_process_check_status(const char *program, int status);

#endif
