/* queue.c: the stand-in's command queues, command buffers and compute encoders.
 *
 * Committed work runs as late as it may: when its status is asked for the second time. A host that
 * touches a buffer without waiting therefore sees wrong numbers on every run.
 *
 * A watchdog kills a command buffer that takes too long, with accesses to memory for its clock. A
 * queue that has caused errors has all its later command buffers ignored. */
#include <stdlib.h>
#include <string.h>

#include "metal.h"

enum { NOT_ENQUEUED = 0, SCHEDULED = 3, COMPLETED = 4, FAILED = 5 };
enum { PAGE_FAULT = 3, IGNORED = 4, OUT_OF_MEMORY = 8, KILLED = 14 };
enum { MOST_INLINE_BYTES = 4096, TOLERATED_ERRORS = 2 };

/* A buffer or a copy of some bytes. Either way the binding holds a reference. */
typedef struct {
    buffer *target;
    size_t offset;
} binding;

typedef struct command {
    pipeline *program; /* NULL for a product */
    binding bindings[SLOTS];
    dispatch work;
    product product;
    struct command *next;
} command;

typedef struct batch batch;

typedef struct {
    object base;
    uint64_t room;       /* for more unfinished command buffers */
    batch *first, *last; /* committed and unfinished */
    int errors;
} queue;

struct batch {
    object base;
    queue *owner;
    command *first, *last;
    bool encoding, polled;
    uint64_t status;
    object *error;
    batch *next;
};

typedef struct {
    object base;
    batch *owner; /* NULL once ended */
    pipeline *program;
    binding bindings[SLOTS];
} encoder;

static void bind(binding *slot, buffer *target, size_t offset)
{
    if (target)
        ((buffer *)retain(target))->pending_uses++;
    if (slot->target)
        slot->target->pending_uses--;
    release(slot->target);
    *slot = (binding){target, offset};
}

static void unbind_all(binding *slots)
{
    for (int i = 0; i < SLOTS; i++)
        bind(&slots[i], NULL, 0);
}

static encoder *still_open(void *target)
{
    encoder *self = target;
    REQUIRE(self->owner, "an encoder is used after endEncoding");
    return self;
}

static binding *slot_at(void *target, word index)
{
    REQUIRE(index.number < SLOTS, "buffer slot %lu does not exist", index.number);
    return &still_open(target)->bindings[index.number];
}

static word encoder_set_pipeline(void *target, const word *args)
{
    encoder *self = still_open(target);
    pipeline *old = self->program;
    self->program = retain(expect(args[0], &pipeline_class));
    release(old);
    return NOTHING;
}

static word encoder_set_buffer(void *self, const word *args)
{
    buffer *target = expect(args[0], &buffer_class);
    REQUIRE(args[1].number < target->bytes.size && args[1].number % 4 == 0,
            "a buffer is bound at the offset %lu", args[1].number);
    bind(slot_at(self, args[2]), target, args[1].number);
    return NOTHING;
}

static word encoder_set_bytes(void *self, const word *args)
{
    size_t size = args[1].number;
    REQUIRE(args[0].pointer && size > 0 && size <= MOST_INLINE_BYTES, "setBytes gets %zu bytes",
            size);
    buffer *copy = create(&buffer_class);
    copy->bytes = (span){memcpy(allocated(malloc(size)), args[0].pointer, size), size};
    bind(slot_at(self, args[2]), copy, 0);
    release(copy);
    return NOTHING;
}

static void capture_slot(command *entry, const binding *bound, int slot)
{
    const char *path = entry->work.code->source_path;
    REQUIRE(bound->target, "%s: nothing is bound to buffer %d", path, slot);
    bind(&entry->bindings[slot], bound->target, bound->offset);
    span whole = bound->target->bytes;
    span bytes = {whole.start + bound->offset, whole.size - bound->offset};
    REQUIRE(bytes.size >= entry->work.code->parameters[slot].bytes,
            "%s: buffer %d is smaller than its type", path, slot);
    for (int other = 0; other < slot; other++) {
        span earlier = entry->work.slots[other];
        REQUIRE(!span_holds(bytes, earlier.start, 1) && !span_holds(earlier, bytes.start, 1),
                "%s: buffers %d and %d overlap", path, other, slot);
    }
    entry->work.slots[slot] = bytes;
}

static void append(batch *owner, command *entry)
{
    *(owner->last ? &owner->last->next : &owner->first) = entry;
    owner->last = entry;
}

static word encoder_dispatch(void *target, const word *args)
{
    encoder *self = still_open(target);
    REQUIRE(self->program, "a dispatch has no pipeline");
    REQUIRE(args[1].number == 1 && args[2].number == 1 && args[4].number == 1 &&
                args[5].number == 1,
            "only grids of one dimension are modelled");
    uint64_t groups = args[0].number;
    uint64_t threads = args[3].number;
    REQUIRE(threads > 0 && threads <= self->program->most_threads && groups > 0 &&
                groups <= UINT32_MAX / threads,
            "a dispatch has %lu groups of %lu threads", groups, threads);

    command *entry = allocated(calloc(1, sizeof *entry));
    entry->program = retain(self->program);
    entry->work = (dispatch){&self->program->code, .group_count = groups, .group_size = threads};
    for (int slot = 0; slot < SLOTS; slot++)
        if (entry->work.code->parameters[slot].bytes)
            capture_slot(entry, &self->bindings[slot], slot);
    append(self->owner, entry);
    return NOTHING;
}

static word encoder_end(void *target, const word *args)
{
    encoder *self = still_open(target);
    unbind_all(self->bindings);
    release(self->program);
    self->owner->encoding = false;
    self->owner = NULL;
    return NOTHING;
}

static void encoder_destroy(void *self)
{
    REQUIRE(!((encoder *)self)->owner, "an encoder is released before endEncoding");
}

static const method encoder_methods[] = {
    {"setComputePipelineState:", "v@", encoder_set_pipeline},
    {"setBuffer:offset:atIndex:", "v@uu", encoder_set_buffer},
    {"setBytes:length:atIndex:", "vpuu", encoder_set_bytes},
    {"dispatchThreadgroups:threadsPerThreadgroup:", "vZZ", encoder_dispatch},
    {"endEncoding", "v", encoder_end},
    {0},
};
const class_info encoder_class = {"MTLComputeCommandEncoder", sizeof(encoder), encoder_methods,
                                  encoder_destroy};

static void run_command(const command *entry, int64_t *budget)
{
    for (int slot = 0; slot < SLOTS; slot++) {
        const buffer *used = entry->bindings[slot].target;
        REQUIRE(!used || !used->borrowed || used->base.references > used->pending_uses,
                "borrowed memory is given back before the work on it has run");
    }
    const binding *bound = entry->bindings;
    buffer *const buffers[] = {bound[0].target, bound[1].target, bound[2].target};
    char *last_written = entry->program ? execute(&entry->work, budget)
                                        : run_product(&entry->product, buffers, budget);
    if (last_written && injected("wrong-kernel"))
        *last_written ^= 0x41;
}

static void drop_commands(batch *self)
{
    while (self->first) {
        command *entry = self->first;
        self->first = entry->next;
        unbind_all(entry->bindings);
        release(entry->program);
        free(entry);
    }
    self->owner->room++;
}

/* By default, less than a product of 2048 by 4096 by 4096 takes, which macOS has killed. */
static int64_t watchdog_budget(void)
{
    const char *accesses = getenv("METAL_HARNESS_WATCHDOG");
    return accesses ? strtoll(accesses, NULL, 10) : 1LL << 32;
}

/* Returns its error. One that fails has done part of its work: a fault spares all but the last
 * dispatch. */
static object *run_commands(const batch *self)
{
    queue *owner = self->owner;
    if (owner->errors >= TOLERATED_ERRORS || injected("ignored"))
        return make_error(IGNORED, "Ignored (for causing prior/excessive GPU errors)");
    bool fails = injected("command-error") || injected("command-memory");
    int64_t budget = watchdog_budget();
    for (command *entry = self->first; entry && (entry->next || !fails) && budget >= 0;
         entry = entry->next)
        run_command(entry, &budget);
    if (injected("command-memory"))
        return make_error(OUT_OF_MEMORY, "Insufficient Memory");
    if (!fails && budget >= 0)
        return NULL;
    owner->errors++;
    return fails ? make_error(PAGE_FAULT, "Caused GPU Address Fault Error")
                 : make_error(KILLED, "Impacting Interactivity");
}

static void run_oldest(queue *owner)
{
    batch *self = owner->first;
    object *error = run_commands(self);
    self->error = error ? retain(error) : NULL;
    self->status = self->error ? FAILED : COMPLETED;
    drop_commands(self);
    owner->first = self->next;
    release(self);
}

static batch *recording(void *target)
{
    batch *self = target;
    REQUIRE(self->status == NOT_ENQUEUED, "a command buffer is used after its commit");
    REQUIRE(!self->encoding, "a command buffer is used before endEncoding");
    return self;
}

static word batch_encoder(void *self, const word *args)
{
    encoder *opened = create(&encoder_class);
    opened->owner = recording(self);
    opened->owner->encoding = true;
    return pointer(autorelease(opened));
}

void encode_product(word command_buffer, const product *work, buffer *const buffers[3])
{
    batch *owner = recording(expect(command_buffer, &batch_class));
    command *entry = allocated(calloc(1, sizeof *entry));
    entry->product = *work;
    for (int slot = 0; slot < 3; slot++)
        bind(&entry->bindings[slot], buffers[slot], 0);
    append(owner, entry);
}

static word batch_commit(void *target, const word *args)
{
    batch *self = retain(recording(target));
    queue *owner = self->owner;
    *(owner->first ? &owner->last->next : &owner->first) = self;
    owner->last = self;
    self->status = SCHEDULED;
    return NOTHING;
}

static word batch_status(void *target, const word *args)
{
    batch *self = target;
    REQUIRE(self->status != NOT_ENQUEUED, "a command buffer is awaited before its commit");
    while (self->polled && self->status == SCHEDULED && !injected("hang"))
        run_oldest(self->owner);
    self->polled = true;
    return number(self->status);
}

static word batch_error(void *self, const word *args)
{
    return pointer(((batch *)self)->error);
}

static void batch_destroy(void *target)
{
    batch *self = target;
    if (self->status == NOT_ENQUEUED)
        drop_commands(self);
    release(self->error);
    release(self->owner);
}

static const method batch_methods[] = {
    {"computeCommandEncoder", "@", batch_encoder},
    {"commit", "v", batch_commit},
    {"status", "u", batch_status},
    {"error", "@", batch_error},
    {0},
};
const class_info batch_class = {"MTLCommandBuffer", sizeof(batch), batch_methods, batch_destroy};

word new_queue(void *device, const word *args)
{
    REQUIRE(args[0].number > 0, "a queue has no room");
    if (injected("no-queue"))
        return pointer(NULL);
    queue *self = create(&queue_class);
    self->room = args[0].number;
    return pointer(self);
}

static word queue_batch(void *target, const word *args)
{
    queue *self = target;
    if (injected("no-command-buffer"))
        return pointer(NULL);
    REQUIRE(self->room-- > 0, "a full queue would block with no timeout");
    batch *opened = create(&batch_class);
    opened->owner = retain(self);
    return pointer(autorelease(opened));
}

static const method queue_methods[] = {{"commandBuffer", "@", queue_batch}, {0}};
const class_info queue_class = {"MTLCommandQueue", sizeof(queue), queue_methods, NULL};
