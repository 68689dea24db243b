// Declarations that the SDK's source files share. Programs include only `loom.h`.
//
// The SDK wraps the generated bindings. Retries, timers and replay are the host's job. The SDK keeps two
// invariants: `loom_release` can free every pointer that it returns, and no operation's handle stays open
// between calls.

#ifndef LOOM_INTERNAL_H
#define LOOM_INTERNAL_H

// `loom build` generates this header from loom.wit.
#include "app.h"
#include "loom.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Memory. "Tracked memory" is memory that `loom_release` frees.

// Prints `message` and traps if `condition` is false.
void loom_require(bool condition, const char *message);
// Allocates zeroed, tracked memory.
void *loom_allocate(size_t count, size_t size);
// Copies `length` bytes into tracked memory and appends a NUL.
const char *loom_copy(const char *bytes, size_t length);
// Moves a string from the host into tracked memory.
const char *loom_take_string(app_string_t *string);

// A growable string.
typedef struct {
    FILE *stream;
    char *bytes;
    size_t length;
} loom_buffer;

// Initializes `buffer` and returns a stream that writes to it.
FILE *loom_buffer_open(loom_buffer *buffer);
// Closes the stream and returns the text, in tracked memory.
loom_text loom_buffer_close(loom_buffer *buffer);

// Results

// Moves an outcome from the host into tracked memory.
loom_result loom_take_outcome(loom_kernel_types_outcome_t *outcome);
// Copies `result` into either `value` or `failure`, which the bindings free. Returns true if it is a success.
bool loom_copy_to_host(loom_result result, app_string_t *value, loom_kernel_types_failure_t *failure);
// Marks `failure` as cancelled if `discarded` is a cancellation. Call it before you discard a result in
// favour of `failure`, because the host delivers a cancellation only once.
void loom_keep_cancellation(loom_failure *failure, loom_result discarded);

// Waiting

typedef loom_kernel_concurrent_handle_t loom_host_handle;

// An operation that has started.
typedef struct {
    const loom_op *op;
    // True if it started after the cancellation, which therefore does not fail it.
    bool is_cleanup;
    // A condition never has a handle. A receive loses its handle if a handler sets it aside.
    bool is_open;
    loom_host_handle handle;
    // If the host has delivered the outcome, this is its position among all outcomes, from 1. Otherwise 0.
    uint64_t arrival;
    loom_kernel_types_outcome_t outcome;
} loom_started;

// Starts `op`, which must stay valid until it has ended or been abandoned.
loom_started loom_start(const loom_op *op);
// Waits until one of `started` ends, and runs handlers meanwhile. Returns its result and stores its `index`.
loom_result loom_wait_for_any(loom_started *started, size_t count, size_t *index);
void loom_abandon(loom_started *started);
// Returns true if a wait must use `loom_wait_for_any`, because a request may arrive during it.
bool loom_takes_requests(void);
// Closes the open `accept`, if there is one.
void loom_stop_accepting(void);
// Returns true once the host has delivered the cancellation.
bool loom_was_cancelled(void);
// Notes whether `result` is the cancellation, and returns it. Every outcome of an operation must pass here.
loom_result loom_note_cancellation(loom_result result);
// Returns the cancellation if the flow's own code has missed it. It does so only once.
loom_result loom_take_missed_cancellation(void);

// Handlers

bool loom_has_handlers(void);
// Runs the handler of the request that `accept` took, and replies. `request` is that handle's outcome.
void loom_serve(loom_host_handle accept, loom_json request);

// Argument checks

// Returns true if the host allows `name` as an event's type or a handler's name.
bool loom_is_name(const char *name);
// Returns true if `text` is valid UTF-8 or NULL.
bool loom_is_utf8(const char *text);
// Returns true if `json` is valid JSON in UTF-8, or NULL.
bool loom_is_json(loom_json json);

// Makes a `loom.invalid` failure.
loom_result loom_invalid(const char *message);
// Returns a message that says why `op` is invalid, or NULL if it is valid.
const char *loom_op_error(loom_op op);
// Checks an argument of a call that cannot return a failure, and returns `is_valid`. If that is false,
// `message` becomes the deferred error, and the next operation fails with it. `message` must be static.
bool loom_check_or_defer(bool is_valid, const char *message);
// Returns true if a deferred error has not been reported yet.
bool loom_has_deferred_error(void);
// Reports the deferred error, if there is one, and clears it. A successful `result` becomes a failure.
// A failed `result` gets the error appended to its message.
loom_result loom_apply_deferred_error(loom_result result);
// Returns a failure if `op` must not start, because it is invalid, there is a deferred error, or the flow has
// missed the cancellation.
loom_result loom_check_op(loom_op op);

// Wraps `text` for the bindings without copying it.
static inline app_string_t borrow_string(const char *text) {
    return (app_string_t){(uint8_t *)text, text ? strlen(text) : 0};
}

static inline loom_json json_or_null(loom_json json) {
    return json ? json : "null";
}

#endif
