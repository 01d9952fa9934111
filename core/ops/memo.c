#include "ops/memo.h"

#include "ops/promotion.h"

enum { PLACE_BITS = 10, MOST_NODES = 4, MOST_USES = 32, MOST_INTS = 16 };
enum { NO_BUFFER = INGOT_MEMO_BUFFERS };

/* Buffers stand as their numbers in the key's `buffers`. */
typedef struct {
    int word_count, created_count, result_count;
    ingot_node *nodes;
    uint8_t buffer_of_use[MOST_USES];
    uint8_t buffer_of_result[INGOT_MAX_RESULTS];
    struct {
        size_t bytes;
        int64_t index_bound;
    } *created;
    ingot_result *results;
    uint64_t words[];
} entry;

/* A call takes a place when it is the second in a row to miss there, so one whose numbers never
 * repeat pushes nothing out. */
static struct {
    uint64_t digest, missed;
    entry *held;
} places[1 << PLACE_BITS];

static int number_of(const ingot_memo_key *key, const ingot_buffer *buffer)
{
    int number = 0;
    while (number < key->buffer_count && key->buffers[number] != buffer)
        number++;
    return number;
}

static uint64_t *add_tensor(ingot_memo_key *key, uint64_t *word, const ingot_tensor *tensor)
{
    int number = number_of(key, tensor->buffer);
    if (!tensor->buffer || (unsigned)tensor->rank > INGOT_MAX_RANK || number == NO_BUFFER)
        return NULL;
    key->buffers[number] = tensor->buffer;
    key->buffer_count += number == key->buffer_count;
    word[-1] |=
        (uint64_t)(uint32_t)tensor->dtype << 32 | (unsigned)(tensor->rank << 16 | number << 8);
    *word++ = tensor->buffer->bytes;
    *word++ = (uint64_t)tensor->offset;
    for (int d = 0; d < tensor->rank; d++) {
        *word++ = (uint64_t)tensor->sizes[d];
        *word++ = (uint64_t)tensor->strides[d];
    }
    return word;
}

/* Returns the next free word, or NULL. */
static uint64_t *add_arg(ingot_memo_key *key, uint64_t *word, const ingot_arg *arg)
{
    *word++ = arg->kind;
    switch (arg->kind) {
    case INGOT_ARG_NONE:
    case INGOT_ARG_DEVICE:
        return word;
    case INGOT_ARG_TENSOR:
        return add_tensor(key, word, &arg->tensor);
    case INGOT_ARG_NUMBER:
        word[-1] |= (uint64_t)(uint32_t)arg->number.dtype << 32 | arg->number.was_tensor << 8;
        word[0] = (uint64_t)arg->number.integer;
        memcpy(word + 1, &arg->number.real, sizeof *word);
        memcpy(word + 2, &arg->number.imag, sizeof *word);
        return word + 3;
    case INGOT_ARG_DTYPE:
        word[-1] |= (uint64_t)(uint32_t)arg->dtype << 32;
        return word;
    case INGOT_ARG_INTS:
        if ((unsigned)arg->count > MOST_INTS || (arg->count && !arg->ints))
            return NULL;
        word[-1] |= (uint64_t)arg->count << 8;
        for (int i = 0; i < arg->count; i++)
            *word++ = (uint64_t)arg->ints[i];
        return word;
    case INGOT_ARG_STRING:
        if (!arg->string || strlen(arg->string) > sizeof *word)
            return NULL;
        *word = 0;
        memcpy(word, arg->string, strlen(arg->string));
        return word + 1;
    default:
        return NULL;
    }
}

static void make_key(const ingot_call *c, int count, ingot_memo_key *key)
{
    enum { LONGEST_ARG = 3 + 2 * INGOT_MAX_RANK };
    _Static_assert(LONGEST_ARG > (int)MOST_INTS, "a tensor takes the most words");
    key->word_count = key->buffer_count = 0;
    uint64_t *word = key->words;
    *word++ = (uint64_t)(uint32_t)count << 32 | (unsigned)(c->op << 8) | ingot_default_dtype();
    for (int i = 0; i < count; i++) {
        bool has_room = word + LONGEST_ARG <= key->words + INGOT_MEMO_WORDS;
        word = has_room && c->args ? add_arg(key, word, &c->args[i]) : NULL;
        if (!word)
            return;
    }
    key->word_count = (int)(word - key->words);
    /* It only finds the place, so it can be weak and quick. */
    uint64_t digest = 0;
    for (int w = 0; w < key->word_count; w++)
        digest = (digest << 7 | digest >> 57) + key->words[w];
    key->digest = (digest ^ digest >> 32) * 0x9e3779b97f4a7c15ULL;
}

static void replay(ingot_call *c, const entry *known, ingot_memo_key *key)
{
    ingot_builder *b = &c->builder;
    for (int n = 0; n < known->created_count; n++) {
        ingot_buffer *buffer = ingot_new_buffer(b, known->created[n].bytes);
        if (!buffer)
            return;
        buffer->index_bound = known->created[n].index_bound;
        key->buffers[key->buffer_count++] = buffer;
    }
    const uint8_t *number = known->buffer_of_use;
    for (const ingot_node *model = known->nodes; model; model = model->next) {
        ingot_node *node = ingot_add_copy(b, model);
        if (!node)
            return;
        for (int u = 0; u < node->use_count; u++, number++)
            node->uses[u].buffer = *number == NO_BUFFER ? NULL : key->buffers[*number];
    }
    c->outcome->count = known->result_count;
    for (int r = 0; r < known->result_count; r++) {
        c->outcome->results[r] = known->results[r];
        if (known->buffer_of_result[r] != NO_BUFFER)
            c->outcome->results[r].tensor.buffer = key->buffers[known->buffer_of_result[r]];
    }
}

bool ingot_memo_recall(ingot_call *c, int count, ingot_memo_key *key)
{
    make_key(c, count, key);
    if (!key->word_count)
        return false;
    const size_t place = key->digest >> (64 - PLACE_BITS);
    const entry *known = places[place].digest == key->digest ? places[place].held : NULL;
    if (!known || known->word_count != key->word_count ||
        memcmp(known->words, key->words, (size_t)key->word_count * sizeof *key->words) != 0)
        return false;
    places[place].missed = 0;
    replay(c, known, key);
    return true;
}

static void free_entry(entry *known)
{
    if (!known)
        return;
    for (ingot_node *node; (node = known->nodes); ingot_node_free(node))
        known->nodes = node->next;
    ingot_free(known);
}

/* Also adds the new buffers to the key's. */
static bool can_keep(const ingot_builder *b, ingot_memo_key *key)
{
    if (!ingot_builder_ok(b) || b->depends_on_values || b->check_count)
        return false;
    int nodes = 0;
    int uses = 0;
    for (const ingot_node *node = b->first; node; node = node->next) {
        uses += node->use_count;
        if (node->call || ++nodes > MOST_NODES || uses > MOST_USES)
            return false;
    }
    for (ingot_buffer *buffer = b->created; buffer; buffer = buffer->next_created) {
        if (key->buffer_count == INGOT_MEMO_BUFFERS)
            return false;
        key->buffers[key->buffer_count++] = buffer;
    }
    return true;
}

static uint8_t stand_for(const ingot_memo_key *key, const ingot_buffer *buffer)
{
    return buffer ? (uint8_t)number_of(key, buffer) : NO_BUFFER;
}

/* `given` is how many of the key's buffers are the arguments'. NULL if there is no memory. */
static entry *new_entry(const ingot_call *c, const ingot_memo_key *key, int given)
{
    const int created = key->buffer_count - given;
    const int results = c->outcome->count;
    const size_t word_bytes = (size_t)key->word_count * sizeof *key->words;
    entry *known =
        ingot_alloc(sizeof *known + word_bytes + (size_t)created * sizeof *known->created +
                    (size_t)results * sizeof *known->results);
    if (!known)
        return NULL;
    *known =
        (entry){.word_count = key->word_count, .created_count = created, .result_count = results};
    memcpy(known->words, key->words, word_bytes);
    known->created = (void *)(known->words + key->word_count);
    known->results = (ingot_result *)(known->created + created);
    for (int n = 0; n < created; n++) {
        known->created[n].bytes = key->buffers[given + n]->bytes;
        known->created[n].index_bound = key->buffers[given + n]->index_bound;
    }
    for (int r = 0; r < results; r++) {
        const ingot_result *result = &c->outcome->results[r];
        known->results[r] = *result;
        known->buffer_of_result[r] =
            stand_for(key, result->kind == INGOT_RESULT_NEW ? result->tensor.buffer : NULL);
    }
    uint8_t *number = known->buffer_of_use;
    ingot_node **end = &known->nodes;
    for (const ingot_node *node = c->builder.first; node; node = node->next, end = &(*end)->next) {
        *end = ingot_node_copy(node);
        if (!*end) {
            free_entry(known);
            return NULL;
        }
        for (int u = 0; u < node->use_count; u++)
            *number++ = stand_for(key, node->uses[u].buffer);
    }
    return known;
}

void ingot_memo_keep(const ingot_call *c, ingot_memo_key *key)
{
    if (!key->word_count)
        return;
    const size_t place = key->digest >> (64 - PLACE_BITS);
    const bool is_repeated = places[place].missed == key->digest;
    const int given = key->buffer_count;
    places[place].missed = key->digest;
    entry *known = is_repeated && can_keep(&c->builder, key) ? new_entry(c, key, given) : NULL;
    if (!known)
        return;
    free_entry(places[place].held);
    places[place].held = known;
    places[place].digest = key->digest;
}

void ingot_memo_clear(void)
{
    for (size_t place = 0; place < sizeof places / sizeof *places; place++)
        free_entry(places[place].held);
    memset(places, 0, sizeof places);
}
