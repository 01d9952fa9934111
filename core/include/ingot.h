/* ingot.h: the public interface of libingot, a lazy, fusing tensor runtime.
 *
 * Ops are recorded and run when a result is read. Every function may be called from any thread.
 * A function that can fail returns an error, which the caller frees; NULL means success. */
#ifndef INGOT_H
#define INGOT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_API __attribute__((visibility("default")))

enum { INGOT_MAX_RANK = 8, INGOT_MAX_RESULTS = 8 };

/* Errors */

typedef struct ingot_error ingot_error;

typedef enum {
    INGOT_ERROR_VALUE,       /* a bad argument or setting */
    INGOT_ERROR_MEMORY,      /* an allocation was refused */
    INGOT_ERROR_ENGINE,      /* a compiler, driver or host callback failed */
    INGOT_ERROR_INTERRUPTED, /* the host asked to stop; the call had no effect, so repeat it */
    INGOT_ERROR_INDEX,       /* an index on a GPU was out of range, as ATen's IndexError says */
} ingot_error_kind;

INGOT_API ingot_error *ingot_error_new(ingot_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
INGOT_API ingot_error_kind ingot_error_get_kind(const ingot_error *error);
INGOT_API const char *ingot_error_message(const ingot_error *error);
INGOT_API void ingot_error_free(ingot_error *error); /* accepts NULL */

/* Buffers: reference-counted storage that gets memory only when it must. */

typedef struct ingot_buffer ingot_buffer;

typedef enum {
    INGOT_READ,      /* runs the buffer's pending writes */
    INGOT_UPDATE,    /* also runs its pending readers, so the caller may write */
    INGOT_OVERWRITE, /* as INGOT_UPDATE, but the caller replaces every byte */
} ingot_access;

INGOT_API ingot_error *ingot_buffer_create(size_t bytes, ingot_buffer **out);

/* Wraps the caller's memory, which nobody else may touch from now on. `release(context)` is called
 * once, from any thread, and must not call ingot. On failure the caller keeps the memory. */
INGOT_API ingot_error *ingot_buffer_adopt(void *data, size_t bytes, void (*release)(void *),
                                          void *context, ingot_buffer **out);
INGOT_API void ingot_buffer_retain(ingot_buffer *buffer);
INGOT_API void ingot_buffer_release(ingot_buffer *buffer); /* accepts NULL */
INGOT_API size_t ingot_buffer_size(const ingot_buffer *buffer);

/* Gives the buffer's bytes to the host. Blocks. The address stays the same until the caller unmaps,
 * moves or releases the buffer, but its contents are good only until an op that writes it is
 * recorded. After a failure the work stays pending, or every later read fails too. */
INGOT_API ingot_error *ingot_buffer_map(ingot_buffer *buffer, ingot_access access, void **data);

/* Optional: the caller is done with the address that one call of ingot_buffer_map gave. A GPU
 * updates a buffer at less cost if none is in use. */
INGOT_API void ingot_buffer_unmap(ingot_buffer *buffer);

/* Whether mapping it in order to write might wait for a GPU. */
INGOT_API bool ingot_buffer_is_busy(ingot_buffer *buffer);

/* As INGOT_UPDATE, for an address that escapes: every later op on the buffer runs at once. */
INGOT_API ingot_error *ingot_buffer_expose(ingot_buffer *buffer, void **data);

/* Copies the buffer to `data` and exposes it there, in one step, so that no op of another thread is
 * lost. The caller keeps `data` alive for as long as it holds the buffer. */
INGOT_API ingot_error *ingot_buffer_move(ingot_buffer *buffer, void *data);

/* Tensors: strided views of buffers. They own nothing. */

typedef enum {
    INGOT_BOOL,
    INGOT_U8,
    INGOT_I8,
    INGOT_I16,
    INGOT_I32,
    INGOT_I64,
    INGOT_F16,
    INGOT_BF16,
    INGOT_F32,
    INGOT_F64,
    INGOT_C64,
    INGOT_C128,
    INGOT_DTYPE_COUNT
} ingot_dtype;

typedef struct {
    ingot_buffer *buffer;
    ingot_dtype dtype;
    int rank;
    int64_t offset; /* in elements, as are the strides, which are never negative */
    int64_t sizes[INGOT_MAX_RANK];
    int64_t strides[INGOT_MAX_RANK];
} ingot_tensor;

/* Ops, named and called as in ATen: "add.Tensor", "add_.Tensor", "sum.dim_IntList", "relu". */

typedef enum {
    INGOT_ARG_NONE,   /* also an undefined tensor */
    INGOT_ARG_TENSOR, /* on this device */
    INGOT_ARG_NUMBER, /* Scalar, int, float, bool, MemoryFormat, Layout; a 0-d host tensor */
    INGOT_ARG_DTYPE,  /* ScalarType */
    INGOT_ARG_DEVICE, /* this device: no op is offered an argument that names another */
    INGOT_ARG_STRING, /* str */
    INGOT_ARG_INTS,   /* int[] and bool[] */
    INGOT_ARG_LIST,   /* Tensor[], Tensor?[], Scalar[] */
} ingot_arg_kind;

typedef struct {
    ingot_dtype dtype; /* BOOL, I64, F64 or C128, unless it was a tensor */
    bool was_tensor;   /* a 0-d host tensor, which ranks above a Python number in promotion */
    int64_t integer;   /* for BOOL and the integers */
    double real, imag; /* for every dtype */
} ingot_number;

typedef struct ingot_arg {
    ingot_arg_kind kind;
    int count; /* of `ints` or `list` */
    union {
        ingot_tensor tensor;
        ingot_number number;
        ingot_dtype dtype;
        const char *string;
        const int64_t *ints;
        const struct ingot_arg *list;
    };
} ingot_arg;

typedef enum {
    INGOT_RESULT_NONE,     /* an undefined tensor */
    INGOT_RESULT_NEW,      /* `tensor`, whose buffer the caller releases */
    INGOT_RESULT_ARGUMENT, /* args[argument], written in place */
} ingot_result_kind;

typedef struct {
    ingot_result_kind kind;
    int argument;
    ingot_tensor tensor;
} ingot_result;

typedef struct {
    /* False: nothing was recorded, because the arguments are invalid or the lowering does not cover
     * them. The host then runs its own kernel, which raises its own error. */
    bool recorded;
    int count;
    ingot_result results[INGOT_MAX_RESULTS];
} ingot_outcome;

INGOT_API int ingot_op_count(void);
INGOT_API const char *ingot_op_name(int op);
INGOT_API int ingot_op_find(const char *name); /* -1 if it has no lowering */

/* Records one op. `args` holds every argument of its schema, in order, and is borrowed. With a GPU
 * open, a bad index may be an error of the next read or ingot_synchronize instead, and then of
 * every use of what was made from it. */
INGOT_API ingot_error *ingot_op_call(int op, const ingot_arg *args, int count, ingot_outcome *out);

/* Recurrent layers. ATen has no op for one direction of one layer, or for its gradient. */

typedef enum { INGOT_CELL_LSTM, INGOT_CELL_GRU, INGOT_CELL_TANH, INGOT_CELL_RELU } ingot_cell;

/* A layer's tensors, laid out as PyTorch's. The input and the output have a row for each sequence
 * at each step, as in a PackedSequence. States have a row for each sequence. */
typedef enum {
    INGOT_RNN_INPUT,
    INGOT_RNN_FIRST_HIDDEN,
    INGOT_RNN_FIRST_CELL, /* of an LSTM */
    INGOT_RNN_INPUT_WEIGHT,
    INGOT_RNN_HIDDEN_WEIGHT,
    INGOT_RNN_INPUT_BIAS, /* both or neither */
    INGOT_RNN_HIDDEN_BIAS,
    INGOT_RNN_PROJECTION, /* optional, of an LSTM */
    INGOT_RNN_OUTPUT,     /* the results start here */
    INGOT_RNN_LAST_HIDDEN,
    INGOT_RNN_LAST_CELL,
    INGOT_RNN_SAVED, /* for the gradient */
    INGOT_RNN_ROLES
} ingot_rnn_role;

typedef struct {
    ingot_cell cell;
    bool is_reversed;
    bool has_host_kernel; /* on the CPU, the host's `run_recurrence` is to run it */
    int64_t steps;
    const int64_t *batch_sizes; /* by step, never rising; NULL if all sequences have every step */
    ingot_tensor values[INGOT_RNN_ROLES], gradients[INGOT_RNN_ROLES]; /* absent with no buffer */
} ingot_recurrence;

/* These two are as ingot_op_call, and put their new tensors in `layer`. */

/* Makes the values of the results, but that of INGOT_RNN_SAVED only if it `saves`. */
INGOT_API ingot_error *ingot_record_recurrence(ingot_recurrence *layer, bool saves, bool *recorded);

/* Makes the gradient of each argument whose bit is in `wanted`, from those of any results. Of the
 * results' values it needs the saved one, and for the host's kernel the output. */
INGOT_API ingot_error *ingot_record_recurrence_backward(ingot_recurrence *layer, unsigned wanted,
                                                        bool *recorded);

/* Random numbers. An op such as "normal_" takes an integer in the place of its generator: a key,
 * on which alone its numbers depend. */

/* Whether INGOT_RANDOM asks the host to record such ops, rather than follow its own stream. */
INGOT_API bool ingot_records_draws(void);

/* For that stream: a Mersenne Twister (MT19937) that the caller keeps. */

enum { INGOT_TWISTER_WORDS = 624 };

typedef struct {
    uint32_t words[INGOT_TWISTER_WORDS];
    int used; /* how many of them have been drawn; all, after seeding */
} ingot_twister;

/* Each of `out` is true with probability `p`, in [0, 1], and takes two words, as in PyTorch. */
INGOT_API void ingot_draw_bernoulli(ingot_twister *twister, double p, bool *out, int64_t count);

/* The host: what a surrounding framework provides. Any slot may be NULL.
 * Callbacks run under ingot's lock and must not call back, except to make an error or give a
 * result. */

typedef struct {
    void *data; /* the first element */
    int64_t strides[3];
} ingot_matrices;

/* out[batch, m, n] = a[batch, m, k] @ b[batch, k, n]. No size is zero; `out`'s matrices are dense.
 */
typedef struct {
    ingot_dtype dtype;
    int64_t batch, m, n, k;
    ingot_matrices out, a, b;
} ingot_gemm;

/* What a host's products and convolutions run on. */
enum {
    INGOT_HOST_MKL = 1,
    INGOT_HOST_ACCELERATE = 2,
    INGOT_HOST_OTHER_BLAS = 4,
    INGOT_HOST_ONEDNN = 8,     /* for convolutions, which are otherwise products of patches */
    INGOT_HOST_F16_UNITS = 16, /* its products use instructions for that type */
    INGOT_HOST_BF16_UNITS = 32,
};

typedef struct {
    /* Calls body(context, begin, end) on disjoint ranges that cover [0, count), and waits. */
    void (*parallel_for)(int64_t count, void (*body)(void *, int64_t, int64_t), void *context);
    int (*thread_count)(void);
    ingot_error *(*gemm)(const ingot_gemm *gemm);
    ingot_dtype (*default_dtype)(void); /* what integers promote to; F32 if NULL */
    /* Runs the host's own kernel for a recorded op. For each tensor in `args` (lists included) and
     * `results`, `buffer` holds the address of the buffer's bytes instead. It fills `results`. */
    ingot_error *(*run_op)(int op, const ingot_arg *args, int count, const ingot_tensor *results,
                           int result_count);
    void (*warn)(const char *message); /* standard error if NULL */
    bool (*interrupted)(void);         /* polled during long waits */
    bool (*deterministic)(void);       /* true: no choice may depend on how long work has taken */
    /* Fills the results of a layer, whose tensors are given as for `run_op`. If the layer saves, it
     * sets *workspace instead of that result. Given a workspace, it fills the wanted gradients. */
    ingot_error *(*run_recurrence)(const ingot_recurrence *layer, void **workspace);
    void (*free_workspace)(void *workspace);
    /* The INGOT_HOST_ flags that hold now. With none, `gemm` and `run_op` get all their work. */
    unsigned (*libraries)(void);
} ingot_host;

/* For `run_op`: offers the host's own memory in the place of the result's buffer at `address`,
 * which saves filling that. `release` is as for ingot_buffer_adopt. If false, the host keeps the
 * memory. */
INGOT_API bool ingot_give_result(const void *address, void *data, size_t bytes,
                                 void (*release)(void *), void *context);

/* For `run_op`: whether the host's kernel may be handed the results' memory when it allocates. It
 * may not if it could be a library's, which keeps memory between calls. */
INGOT_API bool ingot_may_lend_results(void);

/* The runtime */

/* Reads the INGOT_* settings. Call it before anything else; `host` is copied and may be NULL. */
INGOT_API ingot_error *ingot_init(const ingot_host *host);

/* Runs all work whose results are still held, and waits for it. */
INGOT_API ingot_error *ingot_synchronize(void);

/* While this is on, results that are dropped or overwritten unread are computed all the same, by
 * the next ingot_synchronize at the latest. It is for a program that may be timing its work. */
INGOT_API void ingot_set_timing(bool is_on);

/* As ingot_synchronize, then returns pooled memory to the system. Work that would not fit in memory
 * stays pending, and is no error. */
INGOT_API ingot_error *ingot_empty_cache(void);

/* Drops pending work and frees the caches and engines. ingot_init may follow. */
INGOT_API void ingot_shutdown(void);

typedef enum {
    INGOT_ENGINE_CPU,
    INGOT_ENGINE_METAL,
    INGOT_ENGINE_OPENCL,
    INGOT_ENGINE_COUNT
} ingot_engine_id;

INGOT_API const char *ingot_engine_name(ingot_engine_id engine);

/* Every field is 64 bits wide. */
typedef struct {
    int64_t ops_recorded, flushes, plans_built, compiles;
    int64_t kernels_launched[INGOT_ENGINE_COUNT]; /* matmuls included */
    int64_t bytes_read, bytes_written;            /* by those kernels, each element once */
    int64_t pending_nodes, live_buffers;
    int64_t bytes_allocated, peak_bytes_allocated, bytes_reserved, peak_bytes_reserved;
    int64_t kernels_refused; /* because a GPU failed to build them or got them wrong */
    int64_t waits; /* for GPU work that had not been seen to end, other than for room to add more */
    double multiply_adds[INGOT_ENGINE_COUNT]; /* of routines; a GPU would overflow an integer */
    int64_t plans_resized;                    /* from one that was built for other sizes */
} ingot_stats;

INGOT_API void ingot_get_stats(ingot_stats *out);
INGOT_API void ingot_reset_peaks(void);

/* The memory limit. Sizes are in bytes. */

typedef struct {
    int64_t total;   /* INGOT_MEMORY_LIMIT, or its default */
    double fraction; /* the limit is this much of the total */
    int64_t ever_allocated, ever_reserved;
    bool is_unified;                  /* every open engine computes on the host's memory */
    bool used_by[INGOT_ENGINE_COUNT]; /* the engines that are open */
} ingot_memory_info;

INGOT_API size_t ingot_memory_limit(void);
INGOT_API void ingot_get_memory_info(ingot_memory_info *out);

/* From 0 to 1. Buffers that have memory keep it. */
INGOT_API ingot_error *ingot_set_memory_fraction(double fraction);

/* Fails if `bytes` that the host is about to allocate would pass the limit. It runs nothing. */
INGOT_API ingot_error *ingot_expect_allocation(size_t bytes);

/* Gives idle memory back to the system before the host allocates `bytes` for itself, as for a
 * checkpoint. It does nothing while ingot is busy, and so may be called from an allocator. */
INGOT_API void ingot_expect_host_copy(size_t bytes);

/* INGOT_CACHE_LIMIT, or its default. It may be called before ingot_init. */
INGOT_API ingot_error *ingot_read_cache_limit(size_t *out);

/* Observing: what `ingot run --report`, `--trace` and `--verify` are built on. */

typedef enum {
    INGOT_EVENT_KERNEL,
    INGOT_EVENT_FALLBACK,
    INGOT_EVENT_FLUSH,
    INGOT_EVENT_FORCED_FLUSH,
    INGOT_EVENT_ELEMENT_READ,
    INGOT_EVENT_ANOMALY_CHECK,
} ingot_event;

/* Files are UTF-8. If the line is in an installed package, the user's own line is the one that led
 * to it. */
typedef struct {
    char file[1024], own_file[1024];
    int number, own_number;
} ingot_line;

/* Fills in the line of the program that this thread is on, if it can. It may call ingot. */
typedef void (*ingot_locator)(ingot_line *out);

/* Starts to count and time events, after ingot_init. Each GPU kernel is then waited for. The
 * timeline is added to the file `trace` under the name `title`. `locate` and `trace` may be NULL.
 */
INGOT_API void ingot_observe_start(ingot_locator locate, const char *trace, const char *title);
INGOT_API void ingot_observe_stop(void);
INGOT_API void ingot_observe_line(ingot_event event); /* counts it against the present line */

/* Around a kernel that the host runs by itself. `call` is needed only if `start` is not 0. It is
 * the op's name, which a space and its arguments in words may follow. */
INGOT_API double ingot_fallback_begin(void);
INGOT_API void ingot_fallback_end(const char *call, double start);

/* Numbers the op that this thread records next. A profile names the ops in a kernel by it. */
INGOT_API int64_t ingot_profile_call(void);

/* One floating-point result of an op, beside the host's. Each array has `count` elements. */
typedef struct {
    ingot_dtype dtype; /* that it was computed in; of the parts, if it is complex */
    int64_t count;
    const double *got, *stock;
    const double *exact;       /* the host's result in double precision, or NULL */
    const double *sensitivity; /* with `exact`: how far ingot_jitter on the arguments moves it */
    double largest_argument;   /* among the finite magnitudes */
    bool has_infinite_argument;
} ingot_comparison;

/* Marks the elements that differ by more than rounding explains, and returns how many. */
INGOT_API int64_t ingot_compare(const ingot_comparison *comparison, bool *wrong);

/* Moves each value at random, by about as much as computing in `dtype` would round it. */
INGOT_API void ingot_jitter(double *values, int64_t count, ingot_dtype dtype, uint64_t seed);

#ifdef __cplusplus
}
#endif
#endif
