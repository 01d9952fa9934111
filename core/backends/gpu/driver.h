/* driver.h: the thin layer over one GPU API. Schedules, residency, trials and placement sit above.
 *
 * One thread at a time calls a device, except that `build` and `unload` may run on a second thread
 * beside the rest. Nothing is called after a fork, and nothing but `unload` after a hang,
 * or `download` if the device is coherent. */
#ifndef INGOT_GPU_DRIVER_H
#define INGOT_GPU_DRIVER_H

#include "backends/gpu/dialect.h"
#include "ingot.h"

/* The name of the one kernel in each source text. */
#define INGOT_GPU_ENTRY "ingot_main"

/* Built in the place of a source text, this is the system's own matmul of f32. The arguments of its
 * dispatches are an ingot_gpu_product, and their grids mean nothing. */
#define INGOT_GPU_SYSTEM_PRODUCT "the system's own matmul\n"

/* In elements. Rows lie one after the other, and so do the matrices, a whole number of rows apart.
 */
typedef struct {
    int64_t binding, offset, row_stride, matrix_stride;
    int64_t is_transposed; /* what is stored as a row is the factor's column */
} ingot_gpu_matrices;

typedef struct {
    int64_t count, m, n, k;
    ingot_gpu_matrices result, left, right;
} ingot_gpu_product;

/* No more batches than this are committed and not yet finished. */
enum { INGOT_GPU_MAX_BATCHES = 16 };

typedef struct ingot_gpu_buffer ingot_gpu_buffer;
typedef struct ingot_gpu_program ingot_gpu_program;

typedef struct {
    char name[128];     /* for people */
    char identity[512]; /* device, driver and system versions: the key of cached trials */
    bool is_cpu;        /* computes on the host's own cores */
    bool is_coherent;   /* copies are plain accesses to memory, which need nothing of the device */
    bool has_f64;
    bool has_system_product; /* or may have, if it builds */
    bool flushes_denormals;  /* of f32, wherever it computes */
    size_t share_alignment;  /* of the address and size of host memory it can use; 0 if none */
    size_t max_buffer_bytes;
    size_t memory_bytes;       /* what should be in use at once; 0 if unknown */
    size_t group_memory_bytes; /* shared by one group */
    size_t max_argument_bytes; /* with max_bindings buffers bound */
    int max_bindings;          /* not counting the argument block */
    int max_group_size;
    int cores; /* that each run whole groups; 0 if unknown */
} ingot_gpu_facts;

/* A driver's own state starts with this. */
typedef struct {
    ingot_gpu_facts facts;
} ingot_gpu_device;

/* Borrowed for the call. The kernel's parameters are the buffers, all different and bound from
 * their start, and then the argument block, a struct. The grid has one dimension. */
typedef struct {
    ingot_gpu_program *program;
    ingot_gpu_buffer *const *buffers;
    int buffer_count;
    const void *arguments;
    size_t argument_bytes; /* never 0 */
    uint32_t group_count, group_size;
} ingot_gpu_dispatch;

typedef struct ingot_gpu_driver {
    const ingot_dialect *dialect;

    /* Loads the API and picks its best device. The error says why there is none. */
    ingot_error *(*open)(ingot_gpu_device **out);
    /* Every batch has finished, and every buffer and program has been freed. */
    void (*close)(ingot_gpu_device *);

    /* `bytes` is never 0. If `host` is not NULL, it meets share_alignment, outlives the buffer, and
     * the buffer is those very bytes. Exhaustion is an INGOT_ERROR_MEMORY. */
    ingot_error *(*allocate)(ingot_gpu_device *, void *host, size_t bytes, ingot_gpu_buffer **out);
    /* No unfinished work uses the buffer. */
    void (*release)(ingot_gpu_device *, ingot_gpu_buffer *);
    /* These copy the buffer's first bytes before they return, without waiting for other work. No
     * unfinished work writes the buffer, nor reads it during an upload. A buffer made on host
     * memory gets these calls too. When they name that same address, no unfinished work uses it at
     * all, unless the device is coherent. */
    ingot_error *(*upload)(ingot_gpu_device *, ingot_gpu_buffer *, const void *host, size_t bytes);
    ingot_error *(*download)(ingot_gpu_device *, ingot_gpu_buffer *, void *host, size_t bytes);

    /* Compiles with precise math. The error holds the compiler's log. */
    ingot_error *(*build)(ingot_gpu_device *, const char *source, ingot_gpu_program **out,
                          int *max_group_size);
    /* No unfinished work uses the program. */
    void (*unload)(ingot_gpu_device *, ingot_gpu_program *);

    /* Adds to the open batch, opening one if need be; on failure it adds nothing. Dispatches take
     * effect in order, within a batch and across batches. */
    ingot_error *(*dispatch)(ingot_gpu_device *, const ingot_gpu_dispatch *);
    /* Starts the open batch, which is not empty, without waiting. A failure drops it. */
    ingot_error *(*commit)(ingot_gpu_device *);
    /* Waits up to `timeout_s`, which may be 0, for the oldest committed batch; there is one. If it
     * ends, well or with the error returned, `*finished` is set and the batch is forgotten. Callers
     * wait in short slices, and between them look for Ctrl-C and for their own deadline. */
    ingot_error *(*finish)(ingot_gpu_device *, double timeout_s, bool *finished);
} ingot_gpu_driver;

extern const ingot_gpu_driver ingot_metal_driver;
extern const ingot_gpu_driver ingot_opencl_driver;

#endif
