#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/runtime.h"

enum { POLL_MS = 10, BACKGROUND_NICENESS = 15, OUTPUT_MAX = 1 << 20 };

/* POSIX lets posix_spawn report a missing program by this status, and under qemu-user it does. */
enum { EXEC_FAILED = 127 };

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
static int spawn(const char *const *argv, int output, pid_t *child)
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
        posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        int flags = POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | close_other_files(&files);
        posix_spawnattr_setflags(&attributes, (short)flags);
        failure = posix_spawnp(child, argv[0], &files, &attributes, (char *const *)argv, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static void lower_priority(pid_t child)
{
#ifdef SCHED_IDLE
    /* A merely nice process keeps its core to the end of its slice, while the host's threads wait.
     */
    sched_setscheduler(child, SCHED_IDLE, &(struct sched_param){0});
#endif
    setpriority(PRIO_PGRP, (id_t)child, BACKGROUND_NICENESS);
}

/* Waits briefly for output, and returns whether there was some. */
static bool drain(struct pollfd *pipe_end, int wait_ms, ingot_text *output)
{
    if (poll(pipe_end, 1, pipe_end->fd < 0 ? 1 : wait_ms) <= 0)
        return false;
    char chunk[4096];
    ssize_t got = read(pipe_end->fd, chunk, sizeof chunk);
    if (got > 0 && output->length < OUTPUT_MAX)
        ingot_text_add_bytes(output, chunk, (size_t)got);
    if (got == 0)
        pipe_end->fd = -1;
    return got > 0;
}

static ingot_error *verdict(const char *program, int status)
{
    if (WIFSIGNALED(status))
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s died of signal %d", program,
                               WTERMSIG(status));
    if (WEXITSTATUS(status) == EXEC_FAILED)
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot start %s: it ended with status %d",
                               program, EXEC_FAILED);
    if (WEXITSTATUS(status))
        return ingot_error_new(INGOT_ERROR_ENGINE, "%s ended with status %d", program,
                               WEXITSTATUS(status));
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
        bool cancelled = (process->cancel && atomic_load(process->cancel)) ||
                         (process->interruptible && ingot_interrupted());
        if (cancelled || ingot_waking_seconds() > deadline) {
            kill(-child, SIGKILL);
            while (waitpid(child, &status, 0) < 0 && errno == EINTR)
                continue;
            if (cancelled)
                return ingot_error_new(INGOT_ERROR_ENGINE, "%s was cancelled", process->argv[0]);
            return ingot_error_new(INGOT_ERROR_ENGINE, "%s did not finish within %g s",
                                   process->argv[0], process->timeout_s);
        }
        drain(&pipe_end, POLL_MS, output);
    }
    while (drain(&pipe_end, 0, output))
        continue;
    return verdict(process->argv[0], status);
}

ingot_error *ingot_process_run(const ingot_process *process, ingot_text *output)
{
    int ends[2];
    pid_t child = 0;
    int failure = pipe(ends) == 0 ? 0 : errno;
    if (!failure) {
        fcntl(ends[0], F_SETFD, FD_CLOEXEC);
        fcntl(ends[1], F_SETFD, FD_CLOEXEC);
        failure = spawn(process->argv, ends[1], &child);
        close(ends[1]);
        if (failure)
            close(ends[0]);
    }
    if (failure)
        return ingot_error_new(INGOT_ERROR_ENGINE, "cannot start %s: %s", process->argv[0],
                               strerror(failure));
    if (process->background)
        lower_priority(child);
    ingot_error *err = await(process, child, ends[0], output);
    close(ends[0]);
    return err;
}
