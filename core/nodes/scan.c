/* scan.c: the cost of a scan, and the one scan that the host has no kernel for. */
#include "nodes/scan.h"

#include "nodes/kind.h"
#include "nodes/layout.h"

/* Each step waits for the one before it, so vectors do this much in its time. */
enum { STEP_OPERATIONS = 64, LOG_STEP_OPERATIONS = 512 };

static double operations(const ingot_node *node)
{
    const ingot_scan *scan = node->call->details;
    return (double)ingot_numel(&scan->rows.input) *
           (scan->fold == INGOT_SCAN_LOG_SUM ? LOG_STEP_OPERATIONS : STEP_OPERATIONS);
}

static int64_t row_start(const ingot_tensor *view, int64_t row)
{
    int64_t inner_count = view->sizes[INGOT_ROWS_INNER];
    return row / inner_count * view->strides[INGOT_ROWS_OUTER] +
           row % inner_count * view->strides[INGOT_ROWS_INNER];
}

static bool run(const ingot_routine *routine)
{
    enum { INPUT, SUMS };
    const ingot_scan *scan = routine->call->details;
    if (scan->fold != INGOT_SCAN_ROUNDED_SUM)
        return false;
    const ingot_rows *rows = &scan->rows;
    const void *terms = routine->memories[INPUT]->host;
    void *sums = routine->memories[SUMS]->host;
    for (int64_t row = 0; row < ingot_row_count(rows); row++) {
        int64_t from = routine->layouts[INPUT].offset + row_start(&rows->input, row);
        int64_t to = routine->layouts[SUMS].offset + row_start(&rows->output, row);
        float narrow = 0;
        double wide = 0;
        for (int64_t i = 0; i < rows->input.sizes[INGOT_ROWS_ALONG]; i++) {
            if (routine->dtype == INGOT_F32)
                ((float *)sums)[to] = narrow += ((const float *)terms)[from];
            else
                ((double *)sums)[to] = wide += ((const double *)terms)[from];
            from += rows->input.strides[INGOT_ROWS_ALONG];
            to += rows->output.strides[INGOT_ROWS_ALONG];
        }
    }
    return true;
}

const ingot_kind_info ingot_scan_kind = {.operations = operations, .run = run};
