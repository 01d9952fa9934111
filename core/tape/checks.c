#include "tape/checks.h"

#include "base/error.h"
#include "tape/batch.h"
#include "tape/flush.h"

enum { PLACES = 64 };

typedef struct {
    ingot_check check; /* whose result it holds while it is open */
    const char *op;
    uint64_t number;
    ingot_error *failure;
} place;

static struct {
    place places[PLACES];
    ingot_check_set open, failed, unreported;
    uint64_t count;
    ingot_buffer *doubted; /* the held buffers that have doubts */
} checks;

static place *place_of(ingot_check_set set)
{
    return &checks.places[__builtin_ctzll(set)];
}

static ingot_check_set first_of(ingot_check_set set)
{
    return set & -set;
}

ingot_check_set ingot_checks_open(void)
{
    return checks.open;
}

ingot_buffer *ingot_checks_result(ingot_check_set set)
{
    return place_of(set)->check.farthest;
}

static const ingot_error *earliest_failure(ingot_check_set set)
{
    const place *earliest = NULL;
    for (set &= checks.failed; set; set &= set - 1)
        if (!earliest || place_of(set)->number < earliest->number)
            earliest = place_of(set);
    return earliest ? earliest->failure : NULL;
}

const ingot_error *ingot_checks_failure(const ingot_buffer *buffer)
{
    return earliest_failure(buffer->doubts);
}

static void set_doubts(ingot_buffer *buffer, ingot_check_set doubts)
{
    if (doubts && !buffer->doubts) {
        buffer->previous_doubted = NULL;
        buffer->next_doubted = checks.doubted;
        if (checks.doubted)
            checks.doubted->previous_doubted = buffer;
        checks.doubted = buffer;
    } else if (!doubts && buffer->doubts) {
        ingot_buffer *previous = buffer->previous_doubted;
        *(previous ? &previous->next_doubted : &checks.doubted) = buffer->next_doubted;
        if (buffer->next_doubted)
            buffer->next_doubted->previous_doubted = previous;
    }
    buffer->doubts = doubts;
}

void ingot_checks_forget(ingot_buffer *buffer)
{
    set_doubts(buffer, 0);
}

static ingot_check_set unwanted(void)
{
    ingot_check_set wanted = checks.unreported;
    for (const ingot_buffer *buffer = checks.doubted; buffer; buffer = buffer->next_doubted)
        wanted |= buffer->doubts;
    return ~wanted;
}

static ingot_check_set yet_to_run(void)
{
    ingot_check_set pending = 0;
    for (ingot_check_set rest = checks.open; rest; rest &= rest - 1)
        if (ingot_checks_result(rest)->pending_writes)
            pending |= first_of(rest);
    return pending;
}

static void close_checks(ingot_check_set set)
{
    for (set &= checks.open; set; set &= set - 1) {
        checks.open &= ~first_of(set);
        ingot_buffer_drop(ingot_checks_result(set));
    }
}

static void free_places(ingot_check_set set)
{
    close_checks(set);
    for (ingot_check_set rest = set & checks.failed; rest; rest &= rest - 1)
        ingot_error_free(place_of(rest)->failure);
    checks.failed &= ~set;
    checks.unreported &= ~set;
    for (ingot_buffer *buffer = checks.doubted, *next; buffer; buffer = next) {
        next = buffer->next_doubted;
        set_doubts(buffer, buffer->doubts & ~set);
    }
}

bool ingot_checks_drop_unwanted(void)
{
    ingot_check_set dropped = yet_to_run() & unwanted();
    free_places(dropped);
    return dropped != 0;
}

void ingot_checks_clear(void)
{
    for (ingot_buffer *buffer = checks.doubted; buffer; buffer = buffer->next_doubted)
        if (!buffer->failure)
            buffer->failure = ingot_error_new(
                INGOT_ERROR_VALUE, "ingot was shut down before this tensor's indices had passed");
    free_places(INGOT_ALL_CHECKS);
}

static ingot_error *judge(const place *p, int64_t farthest)
{
    static const char advice[] = "this was found after the call; INGOT_SYNC=1 raises it there";
    const ingot_check *check = &p->check;
    uint64_t distance = (uint64_t)farthest;
    if (distance < (uint64_t)(check->high - check->low))
        return NULL;
    if (check->complaint)
        return ingot_error_new(check->kind, "%s: %s (%s)", p->op, check->complaint, advice);
    int64_t index = (int64_t)distance + check->low;
    return ingot_error_new(check->kind, "%s: index %lld is out of bounds for size %lld (%s)", p->op,
                           (long long)index, (long long)check->high, advice);
}

/* Takes `failure`, which is NULL if the check has passed. */
static void conclude(ingot_check_set one, ingot_error *failure)
{
    if (!failure) {
        free_places(one);
        return;
    }
    close_checks(one);
    place_of(one)->failure = failure;
    checks.failed |= one;
}

/* After an error it is still open. */
static ingot_error *settle_one(ingot_check_set one)
{
    ingot_buffer *result = ingot_checks_result(one);
    result->holders++; /* another thread may settle it during the wait */
    void *data = NULL;
    ingot_error *err = ingot_flush_buffer(result, INGOT_READ, &data);
    bool is_ours = (checks.open & one) && ingot_checks_result(one) == result;
    if (is_ours && data) {
        conclude(one, judge(place_of(one), *(const int64_t *)data));
        checks.unreported |= one & checks.failed;
    } else if (is_ours && !result->pending_writes && !ingot_error_is_interrupt(err)) {
        conclude(one, err); /* an engine has failed, so nobody will ever know */
        err = NULL;
    }
    ingot_buffer_drop(result);
    return err;
}

/* All but the `needed` ones may stay open for want of memory. */
static ingot_error *settle_each(ingot_check_set set, ingot_check_set needed)
{
    ingot_error *err = NULL;
    while (!err && (set &= checks.open)) {
        ingot_check_set one = first_of(set);
        set &= ~one;
        err = settle_one(one);
        if (!(needed & one))
            err = ingot_error_unless_memory(err);
    }
    return err;
}

static ingot_error *settle(ingot_demand demand, ingot_check_set needed)
{
    ingot_error *err = demand.checks ? ingot_batch_run(&demand) : NULL;
    err = err ? err : settle_each(demand.checks, needed);
    if (err || !checks.unreported)
        return err;
    /* One bad index fails many checks, those of the backward pass for example. It is one error. */
    err = settle_each(checks.open, 0);
    if (err || !checks.unreported)
        return err;
    err = ingot_error_copy(earliest_failure(checks.unreported));
    checks.unreported = 0;
    return err;
}

ingot_error *ingot_checks_settle(ingot_check_set set)
{
    return settle((ingot_demand){.checks = set & checks.open}, set);
}

ingot_error *ingot_checks_settle_all(void)
{
    /* A program that is about to read its loss would otherwise wait a second time. */
    return settle((ingot_demand){.checks = checks.open, .numbers = true}, 0);
}

ingot_error *ingot_checks_settle_with(ingot_buffer *buffer)
{
    if (!(checks.open | checks.unreported))
        return NULL;
    return settle((ingot_demand){buffer->pending_writes ? buffer : NULL, .checks = checks.open}, 0);
}

static bool has_room_for(const ingot_builder *b)
{
    if (checks.failed)
        free_places(checks.failed & unwanted());
    return __builtin_popcountll(checks.open | checks.failed) + b->check_count <= PLACES;
}

ingot_error *ingot_checks_make_room(ingot_builder *b)
{
    if (!b->check_count || has_room_for(b))
        return NULL;
    /* Those that have been submitted come first, since settling them cuts no batch in two. */
    ingot_error *err = ingot_checks_settle(checks.open & ~yet_to_run());
    if (!err && !has_room_for(b))
        err = ingot_checks_settle_all();
    if (!err && !has_room_for(b))
        ingot_decline(b);
    return err;
}

ingot_check_set ingot_checks_add(const ingot_builder *b)
{
    ingot_check_set added = 0;
    for (int i = 0; i < b->check_count; i++) {
        ingot_check_set one = first_of(~(checks.open | checks.failed));
        *place_of(one) = (place){b->checks[i], b->name, .number = checks.count++};
        b->checks[i].farthest->holders++;
        b->checks[i].farthest->is_check = true;
        checks.open |= one;
        added |= one;
    }
    return added;
}

void ingot_checks_follow(const ingot_node *node, ingot_check_set own)
{
    if (!own && !checks.doubted)
        return;
    const ingot_use *end = node->uses + node->use_count;
    ingot_check_set doubts = own;
    for (const ingot_use *use = node->uses; use < end; use++)
        if (use->buffer && !use->writes)
            doubts |= use->buffer->doubts;
    for (const ingot_use *use = node->uses; use < end; use++)
        if (use->buffer && use->writes && !use->buffer->is_check)
            set_doubts(use->buffer, use->covers ? doubts : doubts | use->buffer->doubts);
}
