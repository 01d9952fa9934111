#include "tape/period.h"

#include "tape/tape.h"

ingot_period ingot_period_find(int longest, int fewest)
{
    const ingot_node *earlier = ingot_tape.last ? ingot_tape.last->previous : NULL;
    for (int length = 1; length <= longest && earlier; length++, earlier = earlier->previous) {
        ingot_period period = {.length = length, .node_count = length};
        for (const ingot_node *a = earlier, *b = ingot_tape.last;
             a && ingot_hash_equal(a->hash, b->hash); a = a->previous, b = b->previous) {
            period.first = a;
            period.node_count++;
        }
        if (period.first && period.node_count >= fewest)
            return period;
    }
    return (ingot_period){0};
}
