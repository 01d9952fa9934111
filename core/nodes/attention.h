/* attention.h: the details of a node of scaled dot-product attention, and of its derivative's. */
#ifndef INGOT_NODES_ATTENTION_H
#define INGOT_NODES_ATTENTION_H

#include "ingot.h"

/* The tensors are [batch, head, token, feature], share a floating dtype, and are not empty. Several
 * query heads may share a key and value head. There is no dropout. */
typedef struct {
    ingot_tensor query, key, value;
    ingot_tensor mask; /* added to the scores, to which it broadcasts; absent if it has no buffer */
    double scale;
    bool is_causal;
    ingot_tensor output, log_sums; /* the results, which the derivative reads */
    ingot_tensor of_output, of_query, of_key, of_value; /* gradients */
} ingot_attention;

#endif
