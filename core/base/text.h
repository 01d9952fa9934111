/* text.h: a growing string that remembers a failed allocation. Starts as {0}. */
#ifndef INGOT_TEXT_H
#define INGOT_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    char *data; /* NULL while empty; otherwise terminated */
    size_t length, capacity;
    bool failed;
} ingot_text;

void ingot_text_add(ingot_text *text, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void ingot_text_add_bytes(ingot_text *text, const void *data, size_t bytes);
void ingot_text_free(ingot_text *text);

/* Prints the text to standard error and frees it. */
void ingot_text_report(ingot_text *text);

static inline bool ingot_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

#endif
