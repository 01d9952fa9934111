/* shell.h: runs commands that are not children of the host.
 *
 * A program that waits for any child, as os.wait() does, must get one of its own. So commands that
 * run beside the program are started by a shell whose parent has gone. */
#ifndef INGOT_SHELL_H
#define INGOT_SHELL_H

#include "base/process.h"

typedef struct {
    pid_t group; /* of the shell and its commands; 0 while it is closed */
    int socket;
    bool has_ended; /* it takes no more commands */
} ingot_shell;

/* The shell's parent is the host's child for a moment, so call this on a thread of the host.
 * With `background`, its commands run at a low priority. */
ingot_error *ingot_shell_open(ingot_shell *shell, bool background);

/* As ingot_process_run. A timeout or cancellation ends the shell. */
ingot_error *ingot_shell_run(ingot_shell *shell, const ingot_process *process, ingot_text *output);

/* The shell ends once no process has it open. Accepts a closed one. */
void ingot_shell_close(ingot_shell *shell);

#endif
