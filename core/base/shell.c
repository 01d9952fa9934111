#include "base/shell.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/runtime.h"

enum { BACKGROUND_NICENESS = 15 };

/* The shell follows each command's output with its status, between two of these. */
enum { MARK = '\001' };
static const char REPORT[] = " </dev/null; printf '\\001%d\\001' $?\n";

/* A command in the background would read /dev/null, unless it is given another input. */
static const char DETACH[] = "exec 3<&0; /bin/sh <&3 3<&- & echo $!";

static void lower_priority(pid_t shell)
{
#ifdef SCHED_IDLE
    /* With niceness alone, a process keeps its core for a whole time slice. */
    sched_setscheduler(shell, SCHED_IDLE, &(struct sched_param){0});
#endif
    setpriority(PRIO_PROCESS, (id_t)shell, BACKGROUND_NICENESS);
}

static ingot_error *cannot_start(int failure)
{
    return ingot_error_new(INGOT_ERROR_ENGINE, "cannot start /bin/sh: %s", strerror(failure));
}

ingot_error *ingot_shell_open(ingot_shell *shell, bool background)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return cannot_start(errno);
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
#ifdef SO_NOSIGPIPE
    setsockopt(ends[0], SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int));
#endif
    pid_t parent = 0;
    const char *const argv[] = {"/bin/sh", "-c", DETACH, NULL};
    int failure = ingot_process_spawn(argv, ends[1], ends[1], &parent);
    close(ends[1]);
    while (!failure && waitpid(parent, NULL, 0) < 0 && errno == EINTR)
        continue;
    char reply[32] = "";
    long id =
        recv(ends[0], reply, sizeof reply - 1, MSG_DONTWAIT) > 0 ? strtol(reply, NULL, 10) : 0;
    if (id <= 0) {
        close(ends[0]);
        return cannot_start(failure ? failure : EAGAIN);
    }
    if (background)
        lower_priority((pid_t)id);
    *shell = (ingot_shell){.group = parent, .socket = ends[0]};
    return NULL;
}

void ingot_shell_close(ingot_shell *shell)
{
    if (shell->group)
        close(shell->socket);
    shell->group = 0;
}

/* Between single quotes, only the quote itself means anything to a shell. */
static void add_word(ingot_text *line, const char *word)
{
    ingot_text_add(line, " '");
    for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1)
        ingot_text_add(line, "%.*s'\\''", (int)(quote - word), word);
    ingot_text_add(line, "%s'", word);
}

static ingot_error *send_command(const ingot_shell *shell, const char *const *argv)
{
    ingot_text line = {0};
    for (; *argv; argv++)
        add_word(&line, *argv);
    ingot_text_add(&line, "%s", REPORT);
#ifdef SO_NOSIGPIPE
    const int flags = 0;
#else
    const int flags = MSG_NOSIGNAL;
#endif
    ingot_error *err = line.failed ? ingot_error_no_memory() : NULL;
    if (!err && send(shell->socket, line.data, line.length, flags) != (ssize_t)line.length)
        err = cannot_start(errno);
    ingot_text_free(&line);
    return err;
}

typedef struct {
    bool in_status, is_complete;
    int status;
} reply;

/* Waits briefly for output. Returns false once every process of the shell has gone. */
static bool receive(const ingot_shell *shell, reply *r, ingot_text *output)
{
    char chunk[4096];
    if (poll(&(struct pollfd){.fd = shell->socket, .events = POLLIN}, 1, INGOT_PROCESS_POLL_MS) <=
        0)
        return true;
    ssize_t got = read(shell->socket, chunk, sizeof chunk);
    for (ssize_t i = 0; i < got; i++) {
        bool is_digit = chunk[i] >= '0' && chunk[i] <= '9';
        if (r->in_status && is_digit) {
            r->status = (r->status * 10 + chunk[i] - '0') % 1000;
        } else if (r->in_status && chunk[i] == MARK && i == got - 1) {
            r->is_complete = true;
        } else {
            *r = (reply){.in_status = chunk[i] == MARK};
            if (!r->in_status && output->length < INGOT_PROCESS_OUTPUT_MAX)
                ingot_text_add_bytes(output, &chunk[i], 1);
        }
    }
    return got > 0;
}

/* Gives the commands a moment to exit, so that none writes a file after its folder is removed. */
static void kill_all(ingot_shell *shell, ingot_text *output)
{
    enum { MAX_POLLS = 10 };
    kill(-shell->group, SIGKILL);
    reply ignored = {0};
    for (int tries = 0; tries < MAX_POLLS && receive(shell, &ignored, output); tries++)
        continue;
}

ingot_error *ingot_shell_run(ingot_shell *shell, const ingot_process *process, ingot_text *output)
{
    ingot_error *err = send_command(shell, process->argv);
    double deadline = ingot_waking_seconds() + process->timeout_s;
    reply r = {0};
    while (!err && !r.is_complete) {
        err = ingot_process_check_deadline(process, deadline);
        if (err)
            kill_all(shell, output);
        else if (!receive(shell, &r, output))
            err = ingot_error_new(INGOT_ERROR_ENGINE, "%s was killed", process->argv[0]);
    }
    shell->has_ended = err != NULL;
    return err ? err : ingot_process_check_status(process->argv[0], r.status);
}
