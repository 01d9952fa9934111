#include "base/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/runtime.h"

/* POSIX lets posix_spawn report a missing program by this status, and under qemu-user it does. */
enum { EXEC_FAILED = 127 };

void ingot_locate_program(const char *name, char *out, size_t room)
{
    Dl_info library;
    char *path = dladdr(&ingot_rt, &library) ? realpath(library.dli_fname, NULL) : NULL;
    const char *slash = path ? strrchr(path, '/') : NULL;
    *out = '\0';
    if (slash)
        snprintf(out, room, "%.*s/%s", (int)(slash - path), path, name);
    free(path);
}

/* A child that kept the host's files open would keep their locks, as HDF5's, and their pipes from
 * ending. Returns the spawn flags that this needs. */
static short close_other_files(posix_spawn_file_actions_t *files)
{
#if defined(POSIX_SPAWN_CLOEXEC_DEFAULT)
    (void)files;
    return POSIX_SPAWN_CLOEXEC_DEFAULT;
#elif defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
    posix_spawn_file_actions_addclosefrom_np(files, STDERR_FILENO + 1);
    return 0;
#else
    for (int file = STDERR_FILENO + 1; file < FD_SETSIZE; file++)
        posix_spawn_file_actions_addclose(files, file);
    return 0;
#endif
}

/* The child gets its own process group: the terminal's Ctrl-C is not for it, and it can be killed
 * together with its own children. */
int ingot_process_spawn(const char *const *argv, int input, int output, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int failure = posix_spawn_file_actions_init(&files);
    if (failure)
        return failure;
    failure = posix_spawnattr_init(&attributes);
    if (!failure) {
        sigset_t none;
        sigemptyset(&none);
        posix_spawnattr_setsigmask(&attributes, &none);
        if (input < 0)
            posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        else
            posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
        for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
            if (output < 0)
                posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_WRONLY, 0);
            else
                posix_spawn_file_actions_adddup2(&files, output, stream);
        }
        int flags = POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | close_other_files(&files);
        posix_spawnattr_setflags(&attributes, (short)flags);
        failure = posix_spawnp(child, argv[0], &files, &attributes, (char *const *)argv, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

/* Waits briefly for output, and returns whether there was some. */
static bool drain(struct pollfd *pipe_end, int wait_ms, ingot_text *output)
{
    if (poll(pipe_end, 1, pipe_end->fd < 0 ? 1 : wait_ms) <= 0)
        return false;
    char chunk[4096];
    ssize_t got = read(pipe_end->fd, chunk, sizeof chunk);
    if (got > 0 && output->length < INGOT_PROCESS_OUTPUT_MAX)
        ingot_text_add_bytes(output, chunk, (size_t)got);
    if (got == 0)
        pipe_end->fd = -1;
    return got > 0;
}

ingot_error *ingot_process_check_status(const char *program, int status)
{
    if (status == EXEC_FAILED)
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot start %s: it ended with status %d",
                               program, EXEC_FAILED);
    return status ? ingot_error_new(INGOT_ERROR_ENGINE, "%s ended with status %d", program, status)
                  : NULL;
}

ingot_error *ingot_process_check_deadline(const ingot_process *process, double deadline)
{
    if ((process->cancel && atomic_load(process->cancel)) ||
        (process->interruptible && ingot_interrupted()))
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s was cancelled", process->argv[0]);
    if (ingot_waking_seconds() > deadline)
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s did not finish within %g s",
                               process->argv[0], process->timeout_s);
    return NULL;
}

static ingot_error *await(const ingot_process *process, pid_t child, int from, ingot_text *output)
{
    struct pollfd pipe_end = {.fd = from, .events = POLLIN};
    double deadline = ingot_waking_seconds() + process->timeout_s;
    int status = 0;
    /* The end of the output is not the test, since a fork of the host may hold the pipe open.
     * waitpid fails if the host reaps its children itself; the status is then taken to be 0. */
    while (waitpid(child, &status, WNOHANG) == 0) {
        ingot_error *err = ingot_process_check_deadline(process, deadline);
        if (err) {
            kill(-child, SIGKILL);
            while (waitpid(child, &status, 0) < 0 && errno == EINTR)
                continue;
            return err;
        }
        drain(&pipe_end, INGOT_PROCESS_POLL_MS, output);
    }
    while (drain(&pipe_end, 0, output))
        continue;
    if (WIFSIGNALED(status))
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s died of signal %d", process->argv[0],
                               WTERMSIG(status));
    return ingot_process_check_status(process->argv[0], WEXITSTATUS(status));
}

ingot_error *ingot_process_run(const ingot_process *process, ingot_text *output)
{
    int ends[2];
    pid_t child = 0;
    int failure = pipe(ends) == 0 ? 0 : errno;
    if (!failure) {
        fcntl(ends[0], F_SETFD, FD_CLOEXEC);
        fcntl(ends[1], F_SETFD, FD_CLOEXEC);
        failure = ingot_process_spawn(process->argv, -1, ends[1], &child);
        close(ends[1]);
        if (failure)
            close(ends[0]);
    }
    if (failure)
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot start %s: %s", process->argv[0],
                               strerror(failure));
    ingot_error *err = await(process, child, ends[0], output);
    close(ends[0]);
    return err;
}
