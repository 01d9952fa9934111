/* resample_sizes.h: the sizes of a resampling, for the host and for kernels alike. */

/* As ingot_resample_axis, but `kernel` is a keyword. One that is not used has sizes of 1. */
typedef struct {
    ingot_count input, output, window, stride, dilation, padding;
    ingot_count scale_bits, more_scale_bits; /* of an f32, or the low and high half of an f64 */
    ingot_count source_stride;
} ingot_axis_sizes;

typedef struct {
    ingot_count method, rank, is_backward;
    ingot_count counts_padding, aligns_corners, divisor, has_wide_scales;
    ingot_count count, channels, has_channels_last; /* of the target */
    ingot_count image_stride, channel_stride;       /* of the source */
    ingot_axis_sizes x, y, z;                       /* from the last dimension back */
} ingot_resample_sizes;
