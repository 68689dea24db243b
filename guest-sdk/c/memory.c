// The stack of allocations behind every pointer that the SDK returns.

#include "internal.h"

#include <stdarg.h>

static void **kept;
static size_t kept_count, kept_capacity;

void loom_require(bool holds, const char *message) {
    if (holds) return;
    fprintf(stderr, "%s\n", message);
    abort();
}

static void *keep(void *memory) {
    if (kept_count == kept_capacity) {
        kept_capacity = kept_capacity * 2 + 16;
        kept = realloc(kept, kept_capacity * sizeof *kept);
    }
    loom_require(memory && kept, "out of memory");
    return kept[kept_count++] = memory;
}

size_t loom_mark(void) {
    return kept_count;
}

void loom_release(size_t mark) {
    while (kept_count > mark) free(kept[--kept_count]);
}

void *loom_allocate(size_t count, size_t size) {
    return keep(calloc(count ? count : 1, size));
}

const char *loom_copy(const char *bytes, size_t length) {
    return memcpy(loom_allocate(length + 1, 1), bytes, length);
}

const char *loom_take(app_string_t *string) {
    const char *text = loom_copy((const char *)string->ptr, string->len);
    app_string_free(string);
    return text;
}

FILE *loom_begin(loom_buffer *buffer) {
    buffer->stream = open_memstream(&buffer->bytes, &buffer->length);
    loom_require(buffer->stream, "out of memory");
    return buffer->stream;
}

loom_text loom_finish(loom_buffer *buffer) {
    loom_require(!ferror(buffer->stream) && fclose(buffer->stream) == 0, "out of memory");
    return (loom_text){keep(buffer->bytes), buffer->length};
}

const char *loom_format(const char *format, ...) {
    loom_buffer text;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(loom_begin(&text), format, arguments);
    va_end(arguments);
    return loom_finish(&text).bytes;
}
