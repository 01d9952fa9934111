/* Child processes: what they get from the host. */
#include <fcntl.h>
#include <unistd.h>

#include "base/process.h"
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

int main(void)
{
    test_time_spent_suspended_does_not_count();
    test_a_child_gets_none_of_the_hosts_files();
    return 0;
}
