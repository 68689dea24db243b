// Tracks the memory behind every pointer that the SDK returns.
//
// The allocations form a stack. A mark is the height of that stack, and `loom_release` frees down to it.

#include "internal.h"

#include <stdarg.h>

static void **tracked;
static size_t tracked_count;
static size_t tracked_capacity;

void loom_require(bool condition, const char *message) {
    if (condition) return;
    fprintf(stderr, "%s\n", message);
    abort();
}

static void *track(void *memory) {
    if (tracked_count == tracked_capacity) {
        tracked_capacity = tracked_capacity * 2 + 16;
        tracked = realloc(tracked, tracked_capacity * sizeof *tracked);
    }
    loom_require(memory && tracked, "out of memory");
    tracked[tracked_count++] = memory;
    return memory;
}

size_t loom_mark(void) {
    return tracked_count;
}

void loom_release(size_t mark) {
    while (tracked_count > mark) free(tracked[--tracked_count]);
}

void *loom_allocate(size_t count, size_t size) {
    return track(calloc(count ? count : 1, size));
}

const char *loom_copy(const char *bytes, size_t length) {
    return memcpy(loom_allocate(length + 1, 1), bytes, length);
}

const char *loom_take_string(app_string_t *string) {
    const char *text = loom_copy((const char *)string->ptr, string->len);
    app_string_free(string);
    return text;
}

FILE *loom_buffer_open(loom_buffer *buffer) {
    buffer->stream = open_memstream(&buffer->bytes, &buffer->length);
    loom_require(buffer->stream, "out of memory");
    return buffer->stream;
}

loom_text loom_buffer_close(loom_buffer *buffer) {
    loom_require(!ferror(buffer->stream) && fclose(buffer->stream) == 0, "out of memory");
    return (loom_text){track(buffer->bytes), buffer->length};
}

const char *loom_format(const char *format, ...) {
    loom_buffer text;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(loom_buffer_open(&text), format, arguments);
    va_end(arguments);
    return loom_buffer_close(&text).bytes;
}
