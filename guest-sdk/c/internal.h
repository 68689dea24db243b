// What the SDK's own files share.

#ifndef LOOM_INTERNAL_H
#define LOOM_INTERNAL_H

// Generated from loom.wit by `loom build`.
#include "app.h"
#include "loom.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Traps with a message, unless `holds`.
void loom_require(bool holds, const char *message);
// Zeroed memory that lives until `loom_release`.
void *loom_allocate(size_t count, size_t size);
// Copies `length` bytes into such memory, and adds a NUL.
const char *loom_copy(const char *bytes, size_t length);
// Moves a string from the host into such memory.
const char *loom_take(app_string_t *string);
// Moves an outcome from the host into such memory.
loom_result loom_take_outcome(loom_kernel_types_outcome_t *outcome);
// Drops a later result in favour of `failure`, but remembers a cancellation: that comes only once.
void loom_supersede(loom_failure *failure, loom_result later);

// Whether `text` is UTF-8, and whether `json` is JSON in UTF-8. NULL passes both.
bool loom_is_text(const char *text);
bool loom_is_json(loom_json json);

// The failure for a wrong argument.
loom_result loom_invalid(const char *message);
// What is wrong with `op`, or NULL.
const char *loom_mistake_in(loom_op op);
// For a call that returns no result. Unless `holds`, the next operation fails with `message`, a literal.
bool loom_expect(bool holds, const char *message);
// Whether such a failure is waiting for the next operation.
bool loom_has_postponed(void);
// Adds that failure, if there is one, to `result`.
loom_result loom_add_postponed(loom_result result);
// A failure if `op` must not start.
loom_result loom_check(loom_op op);

// Text that grows. `loom_finish` closes its `stream`, and moves it into such memory.
typedef struct {
    FILE *stream;
    char *bytes;
    size_t length;
} loom_buffer;

FILE *loom_begin(loom_buffer *buffer);
loom_text loom_finish(loom_buffer *buffer);

static inline app_string_t lend(const char *text) {
    return (app_string_t){(uint8_t *)text, text ? strlen(text) : 0};
}

static inline loom_json or_null(loom_json json) {
    return json ? json : "null";
}

#endif
