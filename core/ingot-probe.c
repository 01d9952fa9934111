/* ingot-probe.c: the child process in which libingot tests a GPU. See backends/probe.h. */
#include "backends/probe.h"

int main(int argc, char **argv)
{
    return ingot_probe_main(argc, argv);
}
