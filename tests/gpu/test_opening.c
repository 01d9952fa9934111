/* test_opening.c: a named engine passes its self-test and takes all the work. The makefile reads
 * this program's output to tell whether the engine is absent. */
#include "scene.h"

int main(void)
{
    require_engine();
    CHECK_OK(start());
    CHECK(ingot_registry_gpu()->is_forced && ingot_registry_gpu()->id == tested_engine);
    stop();
    return 0;
}
