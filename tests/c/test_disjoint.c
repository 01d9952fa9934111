/* Uses that are said to be disjoint share no element, by counting them all. */
#include "chance.h"
#include "check.h"
#include "nodes/use.h"

enum { RANK = 3, MAX_SIZE = 4, MAX_STRIDE = 24, ROOM = 512 };

static int64_t element_at(const ingot_use *use, const int64_t *sizes, int64_t point)
{
    int64_t element = use->layout.offset;
    for (int d = 0; d < RANK; point /= sizes[d++])
        element += point % sizes[d] * use->layout.strides[d];
    return element;
}

static bool overlap(const ingot_use *a, const ingot_use *b, const int64_t *sizes)
{
    bool touched[ROOM] = {false};
    int64_t points = sizes[0] * sizes[1] * sizes[2];
    for (int64_t point = 0; point < points; point++)
        touched[element_at(a, sizes, point)] = true;
    for (int64_t point = 0; point < points; point++)
        if (touched[element_at(b, sizes, point)])
            return true;
    return false;
}

static void test_no_overlap_is_missed(void)
{
    int proven = 0;
    for (int trial = 0; trial < 200000; trial++) {
        int64_t sizes[RANK];
        ingot_use a = {.layout.offset = below(MAX_STRIDE)};
        ingot_use b = {.layout.offset = below(MAX_STRIDE)};
        for (int d = 0; d < RANK; d++) {
            sizes[d] = 1 + below(MAX_SIZE);
            a.layout.strides[d] = below(2) ? below(3) : 6 * below(MAX_STRIDE / 6 + 1);
            b.layout.strides[d] = below(3) ? a.layout.strides[d] : below(MAX_STRIDE);
        }
        if (ingot_surely_disjoint(&a, &b, RANK, sizes)) {
            CHECK(!overlap(&a, &b, sizes));
            proven++;
        }
    }
    CHECK(proven > 10000);
}

static void test_blocks_of_columns_are_disjoint(void)
{
    const ingot_use left = {.layout = {0, {10, 1}}};
    const ingot_use right = {.layout = {5, {10, 1}}};
    CHECK(ingot_surely_disjoint(&left, &right, 2, (int64_t[]){7, 5}));
    CHECK(!ingot_surely_disjoint(&left, &right, 2, (int64_t[]){7, 6}));
}

int main(void)
{
    test_no_overlap_is_missed();
    test_blocks_of_columns_are_disjoint();
    return 0;
}
