#include "plan/facts.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "base/numeric.h"

enum { RECENT = 1024 };

static struct {
    ingot_fact_word *words;
    int count, capacity;
    bool is_incomplete;
    int recent[RECENT]; /* by hash: where a fact may stand. Most come again and again */
} facts;

void ingot_facts_start(void)
{
    facts.count = 0;
    facts.is_incomplete = false;
    memset(facts.recent, 0, sizeof facts.recent);
}

bool ingot_facts_get(const ingot_fact_word **words, int *count)
{
    *words = facts.words;
    *count = facts.count;
    return !facts.is_incomplete;
}

void ingot_facts_free(void)
{
    ingot_free(facts.words);
    facts.words = NULL;
    facts.count = facts.capacity = 0;
}

static ingot_fact_word *append(int count)
{
    if (!facts.words || facts.count + count > facts.capacity) {
        int capacity = 2 * facts.capacity + RECENT;
        ingot_fact_word *words = ingot_realloc(facts.words, (size_t)capacity * sizeof *words);
        facts.is_incomplete |= !words;
        if (!words)
            return NULL;
        facts.words = words;
        facts.capacity = capacity;
    }
    facts.count += count;
    return facts.words + facts.count - count;
}

int64_t ingot_derive(ingot_rule rule, int count, const int64_t *numbers)
{
    int64_t result = rule(numbers);
    ingot_hash hash = {.low = (uint64_t)result};
    ingot_hash_word(&hash, (uint64_t)numbers[0]);
    int *recent = &facts.recent[hash.low % RECENT];
    size_t bytes = (size_t)count * sizeof *numbers;
    const ingot_fact_word *known = facts.count ? facts.words + *recent : NULL;
    if (known && known[INGOT_FACT_RULE].rule == rule && known[INGOT_FACT_COUNT].number == count &&
        memcmp(known + INGOT_FACT_PREMISES, numbers, bytes) == 0)
        return result;
    ingot_fact_word *fact = append(INGOT_FACT_PREMISES + count);
    if (fact) {
        *recent = (int)(fact - facts.words);
        fact[INGOT_FACT_RULE].rule = rule;
        fact[INGOT_FACT_COUNT].number = count;
        fact[INGOT_FACT_RESULT].number = result;
        memcpy(fact + INGOT_FACT_PREMISES, numbers, bytes);
    }
    return result;
}

int64_t ingot_as_it_is(const int64_t *n)
{
    return n[0];
}

int64_t ingot_constant(int64_t value)
{
    return ingot_derive(ingot_as_it_is, 1, &value);
}

#define RULE(name, expression)            \
    static int64_t name(const int64_t *n) \
    {                                     \
        return expression;                \
    }

RULE(sum, n[0] + n[1])
RULE(difference, n[0] - n[1])
RULE(product, n[0] * n[1])
RULE(quotient, n[0] / n[1])
RULE(quotient_up, ingot_divide_up(n[0], n[1]))
RULE(is_multiple, n[0] % n[1] == 0)
RULE(is_below, n[0] < n[1])

int64_t ingot_sum(int64_t a, int64_t b)
{
    return a && b ? ingot_derive(sum, 2, (int64_t[]){a, b}) : a + b;
}

int64_t ingot_difference(int64_t a, int64_t b)
{
    return b && a != b ? ingot_derive(difference, 2, (int64_t[]){a, b}) : a - b;
}

int64_t ingot_product(int64_t a, int64_t b)
{
    bool is_plain = (uint64_t)a <= 1 || (uint64_t)b <= 1;
    return is_plain ? a * b : ingot_derive(product, 2, (int64_t[]){a, b});
}

int64_t ingot_quotient(int64_t a, int64_t b)
{
    return b == 1 ? a : ingot_derive(quotient, 2, (int64_t[]){a, b});
}

int64_t ingot_quotient_up(int64_t a, int64_t b)
{
    return ingot_derive(quotient_up, 2, (int64_t[]){a, b});
}

bool ingot_is_multiple(int64_t a, int64_t b)
{
    return a == b || ingot_derive(is_multiple, 2, (int64_t[]){a, b});
}

bool ingot_is_below(int64_t a, int64_t b)
{
    return ingot_derive(is_below, 2, (int64_t[]){a, b});
}

/* The premises are two layouts and the sizes, filled up to the greatest rank. */
typedef struct {
    ingot_layout layouts[2];
    int64_t sizes[INGOT_MAX_RANK];
} two_layouts;

static int64_t are_disjoint(const int64_t *numbers)
{
    two_layouts two;
    memcpy(&two, numbers, sizeof two);
    return ingot_surely_disjoint(&(ingot_use){.layout = two.layouts[0]},
                                 &(ingot_use){.layout = two.layouts[1]}, INGOT_MAX_RANK, two.sizes);
}

bool ingot_are_disjoint(const ingot_use *a, const ingot_use *b, int rank, const int64_t *sizes)
{
    if (!ingot_surely_disjoint(a, b, rank, sizes))
        return false;
    two_layouts two = {.layouts = {{.offset = a->layout.offset}, {.offset = b->layout.offset}}};
    for (int d = 0; d < rank; d++) {
        two.layouts[0].strides[d] = a->layout.strides[d];
        two.layouts[1].strides[d] = b->layout.strides[d];
        two.sizes[d] = sizes[d];
    }
    int64_t numbers[sizeof two / sizeof(int64_t)];
    return ingot_derive(are_disjoint, sizeof numbers / sizeof *numbers,
                        memcpy(numbers, &two, sizeof two));
}
