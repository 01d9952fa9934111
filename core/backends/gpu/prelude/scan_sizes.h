/* scan_sizes.h: the sizes of one pass of a scan, for the host and for kernels alike. */

/* A row is cut into spans. A span has `lanes` threads, which go through it together and take
 * `chunk` adjacent elements each at a time. A row has no more spans than that. */
typedef struct {
    ingot_row_sizes rows;
    ingot_count span, lanes, chunk;
    ingot_count fold; /* an ingot_scan_fold */
    ingot_count gives_totals;
} ingot_scan_sizes;

/* An f32 sum that is larger than this is scaled down. */
#define INGOT_SCAN_LARGE 0x1p120F
#define INGOT_SCAN_SCALING 32
