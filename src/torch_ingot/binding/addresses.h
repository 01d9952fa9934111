// addresses.h: an address range for each buffer, whether or not it has memory.
//
// PyTorch compares storages by address, and sometimes makes a new storage from an address alone.
#pragma once

#include "core.h"

#include <c10/util/FunctionRef.h>

namespace ingot
{

// Owns one reference to `buffer`.
struct Range {
    ingot_buffer *buffer;
    char *start; // faults when touched
    char *real;  // the buffer's bytes, once they have been exposed
    // Owns those bytes if they are shared memory. Freeing it may need the GIL, so libingot cannot.
    c10::Storage owner;
};

struct Place {
    ingot_buffer *buffer; // NULL if the address is not ours
    size_t offset;        // in bytes
};

// Takes over the caller's reference to `buffer`, even if it throws.
Range *open_range(ingot_buffer *buffer);
void close_range(void *opaque);

// Makes every later op on the buffer run at once, and gives the address of its bytes.
void *expose_range(Range *range);

// Accepts both kinds of address.
Place find_address(const void *address);

// As run_to_completion, for a `call` on `buffer`, which is at `address`. Throws if a signal handler
// frees that storage.
void run_on_buffer(ingot_buffer *buffer, const void *address,
                   c10::function_ref<ingot_error *()> call);

} // namespace ingot
