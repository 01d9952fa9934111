/* Child processes: what they get from the host. */
#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/shell.h"
#include "check.h"

static ingot_error *run_shell(const char *command, ingot_text *output)
{
    const char *const argv[] = {"sh", "-c", command, NULL};
    return ingot_process_run(&(ingot_process){.argv = argv, .timeout_s = 60}, output);
}

static void test_a_child_gets_none_of_the_hosts_files(void)
{
    int file = open("/dev/null", O_WRONLY);
    CHECK(file >= 0 && dup2(file, 9) == 9);
    ingot_text output = {0};
    CHECK_OK(run_shell("echo out; echo error >&2", &output));
    CHECK(strcmp(output.data, "out\nerror\n") == 0);
    CHECK_FAILS(run_shell("echo lost >&9", &output), "ended with status");
    CHECK(write(9, "kept", 4) == 4);
    ingot_text_free(&output);
    close(9);
    close(file);
}

static void test_time_spent_suspended_does_not_count(void)
{
    const char *const argv[] = {"sh", "-c",
                                "kill -STOP $PPID; sleep 3; kill -CONT $PPID; sleep 0.1", NULL};
    ingot_text output = {0};
    CHECK_OK(ingot_process_run(&(ingot_process){.argv = argv, .timeout_s = 2.5}, &output));
    ingot_text_free(&output);
}

static ingot_error *run_in(ingot_shell *shell, const char *const *argv, double timeout_s,
                           ingot_text *output)
{
    return ingot_shell_run(shell, &(ingot_process){.argv = argv, .timeout_s = timeout_s}, output);
}

static void test_a_shell_runs_words_as_they_are_and_is_nobodys_child(void)
{
    ingot_shell shell;
    ingot_text output = {0};
    CHECK_OK(ingot_shell_open(&shell, true));
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    static const char awkward[] = "it's \"$HOME\" `id` * ; \\ \n ''";
    CHECK_OK(run_in(&shell, (const char *[]){"printf", "%s", awkward, NULL}, 60, &output));
    CHECK(strcmp(output.data, awkward) == 0);
    CHECK_FAILS(run_in(&shell, (const char *[]){"sh", "-c", "cat; exit 3", NULL}, 60, &output),
                "ended with status 3");
    CHECK_FAILS(run_in(&shell, (const char *[]){"no-such-program", NULL}, 60, &output),
                "cannot start no-such-program");
    CHECK(!shell.has_ended);
    CHECK_FAILS(run_in(&shell, (const char *[]){"sleep", "100", NULL}, 0.05, &output),
                "did not finish");
    CHECK(shell.has_ended);
    ingot_shell_close(&shell);
    ingot_text_free(&output);
}

int main(void)
{
    test_a_shell_runs_words_as_they_are_and_is_nobodys_child();
    test_time_spent_suspended_does_not_count();
    test_a_child_gets_none_of_the_hosts_files();
    return 0;
}
