#include "nodes/kind.h"

#include "base/dtype.h"

static const ingot_kind_info no_info;

/* Nothing is known of it but the tensors that it moves. */
const ingot_kind_info ingot_host_op_kind = {0};

#define AS_INFO(id, name) [INGOT_KIND_##id] = &ingot_##name##_kind,
const ingot_kind_info *const ingot_kinds[] = {[INGOT_KIND_LOOP] = &no_info,
                                              [INGOT_KIND_SORTED_SCATTER] = &no_info,
                                              INGOT_ROUTINE_KINDS(AS_INFO)};

ingot_cost ingot_routine_cost(const ingot_node *node)
{
    const ingot_kind_info *kind = ingot_kinds[node->kind];
    ingot_cost cost = {.multiply_adds = kind->multiply_adds ? kind->multiply_adds(node) : 0,
                       .operations = kind->operations ? kind->operations(node) : 0,
                       .is_f64 = ingot_value_type(node->uses[0].dtype) == INGOT_F64};
    for (int u = 0; u < node->use_count; u++)
        cost.bytes += node->uses[u].buffer ? (double)node->uses[u].buffer->bytes : 0;
    if (kind->unroll)
        kind->add_unrolled_cost(node, &cost);
    return cost;
}
