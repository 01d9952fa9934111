/* attention_sizes.h: the sizes of attention's forward pass, for the host and for kernels alike. */

typedef struct {
    ingot_count batch, head, token, feature; /* a mask's features are the keys */
} ingot_attention_strides;

typedef struct {
    ingot_count batch, heads, queries, keys, features;
    ingot_count sharing;    /* how many query heads have the same key and value head */
    ingot_count is_causal;  /* query i sees the keys up to i */
    ingot_count scale_bits; /* of an f32 */
    ingot_attention_strides output, log_sums, query, key, value, mask;
} ingot_attention_sizes;
