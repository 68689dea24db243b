// Minimal JSON support: reads fields, items and strings, and writes strings.
//
// These functions assume valid JSON, which is all that the host sends. On invalid input, they guarantee only
// that they do not read past the terminating NUL.

#include "internal.h"

#define SPACE " \t\r\n"

// Returns the position after the first character of `json` if that character is `opener`, and otherwise NULL.
static const char *skip_opener(loom_json json, char opener) {
    if (!json) return NULL;
    json += strspn(json, SPACE);
    return *json == opener ? json + 1 : NULL;
}

// Returns the position just after the value that starts at `at`.
static const char *end_of_value(const char *at) {
    size_t depth = 0;
    for (bool quoted = false; *at; at++) {
        if (quoted && *at == '\\' && at[1]) {
            at++;
        } else if (*at == '"') {
            quoted = !quoted;
        } else if (!quoted) {
            if (depth == 0 && strchr(SPACE ",:]}", *at)) break;
            if (*at == '[' || *at == '{') depth++;
            if (*at == ']' || *at == '}') depth--;
        }
    }
    return at;
}

// Returns the next key or value of an object or array, and moves `cursor` past it. At the end of the object
// or array, the result's length is 0.
static loom_text next_element(const char **cursor) {
    const char *start = *cursor + strspn(*cursor, SPACE ",:");
    *cursor = end_of_value(start);
    return (loom_text){start, (size_t)(*cursor - start)};
}

loom_json loom_field(loom_json object, const char *key) {
    const char *cursor = skip_opener(object, '{');
    if (!cursor) return NULL;
    // If a key is repeated, the last value wins. The host uses the same rule when it checks a schema.
    loom_text found = {0};
    size_t mark = loom_mark();
    while (true) {
        loom_text quoted_name = next_element(&cursor);
        if (quoted_name.length == 0) break;
        loom_text name = loom_unquote(quoted_name.bytes);
        loom_text value = next_element(&cursor);
        if (name.bytes && name.length == strlen(key) && strcmp(name.bytes, key) == 0) found = value;
        loom_release(mark);
    }
    return found.bytes ? loom_copy(found.bytes, found.length) : NULL;
}

const loom_json *loom_items(loom_json array, size_t *count) {
    *count = 0;
    const char *cursor = skip_opener(array, '[');
    if (!cursor) return NULL;
    const char *lookahead = cursor;
    while (next_element(&lookahead).length > 0) ++*count;
    loom_json *items = loom_allocate(*count, sizeof *items);
    for (size_t i = 0; i < *count; i++) {
        loom_text item = next_element(&cursor);
        items[i] = loom_copy(item.bytes, item.length);
    }
    return items;
}

// Returns the UTF-16 code unit of the `\uXXXX` escape at `at`, or -1 if there is no such escape.
static long utf16_unit_at(const char *at) {
    char digits[5] = {0};
    if (strncmp(at, "\\u", 2) != 0 || strnlen(at, 6) < 6) return -1;
    return strtol(memcpy(digits, at + 2, 4), NULL, 16) & 0xFFFF;
}

static void write_utf8(long code_point, FILE *out) {
    static const uint8_t LEAD[] = {0x00, 0xC0, 0xE0, 0xF0};
    int trailing_bytes = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    fputc(LEAD[trailing_bytes] | code_point >> 6 * trailing_bytes, out);
    while (trailing_bytes--) fputc(0x80 | (code_point >> 6 * trailing_bytes & 0x3F), out);
}

// Decodes the escape sequence at `at` into `out`, and returns the length of the sequence.
static size_t unescape(const char *at, FILE *out) {
    long unit = utf16_unit_at(at);
    if (unit < 0) {
        static const char LETTERS[] = "bfnrt";
        static const char CONTROLS[] = "\b\f\n\r\t";
        const char *letter = strchr(LETTERS, at[1]);
        fputc(letter ? CONTROLS[letter - LETTERS] : at[1], out);
        return at[1] ? 2 : 1;
    }
    long low = utf16_unit_at(at + 6);
    if (unit >= 0xD800 && unit < 0xDC00 && low >= 0xDC00 && low < 0xE000) {
        write_utf8(0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00), out);
        return 12;
    }
    // UTF-8 cannot encode a lone surrogate, so it becomes U+FFFD.
    write_utf8(unit >= 0xD800 && unit < 0xE000 ? 0xFFFD : unit, out);
    return 6;
}

loom_text loom_unquote(loom_json string) {
    const char *at = skip_opener(string, '"');
    if (!at) return (loom_text){0};
    loom_buffer text;
    FILE *out = loom_buffer_open(&text);
    while (*at && *at != '"') {
        size_t plain = strcspn(at, "\"\\");
        fwrite(at, 1, plain, out);
        at += plain ? plain : unescape(at, out);
    }
    return loom_buffer_close(&text);
}

const char *loom_escape(const char *bytes, size_t length) {
    // The other SDKs use the same escapes, so the same text produces the same request in every language.
    static const char SPECIAL[] = "\"\\\b\f\n\r\t";
    static const char LETTERS[] = "\"\\bfnrt";
    loom_buffer text;
    FILE *out = loom_buffer_open(&text);
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = bytes[i];
        const char *special = memchr(SPECIAL, byte, sizeof SPECIAL - 1);
        if (special) {
            fprintf(out, "\\%c", LETTERS[special - SPECIAL]);
        } else if (byte < ' ') {
            fprintf(out, "\\u%04x", byte);
        } else {
            fputc(byte, out);
        }
    }
    return loom_buffer_close(&text).bytes;
}

loom_json loom_quote(const char *text) {
    return text ? loom_format("\"%s\"", loom_escape(text, strlen(text))) : "null";
}
