/* facts.h: the arithmetic on sizes that a plan rests on, written down so that it can be done again.
 *
 * A batch's *numbers* are its sizes, strides, offsets and byte counts. Whatever a pass computes
 * from them must come from the functions here, if it goes into the plan or if the plan would be
 * wrong without it. What only weighs one right plan against another need not. Nor need a test for
 * equal numbers, or of a sign, or for 0 or 1: see resize.c. Used under the lock. */
#ifndef INGOT_FACTS_H
#define INGOT_FACTS_H

#include "nodes/use.h"

typedef int64_t (*ingot_rule)(const int64_t *numbers);

enum { INGOT_MOST_PREMISES = 3 * INGOT_MAX_RANK + 4 };

/* A fact is its rule, its count of premises, its result, and then the premises. */
typedef union {
    ingot_rule rule;
    int64_t number;
} ingot_fact_word;

enum { INGOT_FACT_RULE, INGOT_FACT_COUNT, INGOT_FACT_RESULT, INGOT_FACT_PREMISES };

/* Forgets the facts so far. */
void ingot_facts_start(void);

/* The facts since then. False if there was no memory for all of them. */
bool ingot_facts_get(const ingot_fact_word **words, int *count);

void ingot_facts_free(void);

/* rule(numbers), as a fact. */
int64_t ingot_derive(ingot_rule rule, int count, const int64_t *numbers);

/* The rule of a constant, whose premise stays what it was. */
int64_t ingot_as_it_is(const int64_t *numbers);

/* A premise that is not made from the batch's numbers, such as the size of a dtype. */
int64_t ingot_constant(int64_t value);

int64_t ingot_sum(int64_t a, int64_t b);
int64_t ingot_difference(int64_t a, int64_t b);
int64_t ingot_product(int64_t a, int64_t b);
int64_t ingot_quotient(int64_t a, int64_t b); /* rounded down */
int64_t ingot_quotient_up(int64_t a, int64_t b);
bool ingot_is_multiple(int64_t a, int64_t b);
bool ingot_is_below(int64_t a, int64_t b);

/* As ingot_surely_disjoint. */
bool ingot_are_disjoint(const ingot_use *a, const ingot_use *b, int rank, const int64_t *sizes);

#endif
