// Just enough JSON to pick a value apart and to write a string. It trusts its input to be valid, as all that
// comes from the host is, and otherwise promises only to stop at the NUL.

#include "internal.h"

#define SPACE " \t\r\n"

// Where the content starts, if the value opens with `opener`.
static const char *enter(loom_json json, char opener) {
    if (!json) return NULL;
    json += strspn(json, SPACE);
    return *json == opener ? json + 1 : NULL;
}

// The first character after the value that starts at `at`.
static const char *end_of(const char *at) {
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

// Steps over the next key or value of an object or array. Its length is 0 when there are no more.
static loom_text advance(const char **cursor) {
    const char *start = *cursor + strspn(*cursor, SPACE ",:");
    *cursor = end_of(start);
    return (loom_text){start, (size_t)(*cursor - start)};
}

loom_json loom_field(loom_json object, const char *key) {
    const char *cursor = enter(object, '{');
    if (!cursor) return NULL;
    // Of repeated keys the last counts, as it does when the host checks a schema.
    loom_text found = {0};
    size_t mark = loom_mark();
    for (loom_text name; (name = advance(&cursor)).length; loom_release(mark)) {
        loom_text text = loom_unquote(name.bytes), value = advance(&cursor);
        if (text.bytes && text.length == strlen(key) && strcmp(text.bytes, key) == 0) found = value;
    }
    return found.bytes ? loom_copy(found.bytes, found.length) : NULL;
}

const loom_json *loom_items(loom_json array, size_t *count) {
    *count = 0;
    const char *cursor = enter(array, '[');
    if (!cursor) return NULL;
    for (const char *ahead = cursor; advance(&ahead).length;) ++*count;
    loom_json *items = loom_allocate(*count, sizeof *items);
    for (size_t i = 0; i < *count; i++) {
        loom_text item = advance(&cursor);
        items[i] = loom_copy(item.bytes, item.length);
    }
    return items;
}

// The UTF-16 unit of the `\uXXXX` at `at`, or -1.
static long unit_at(const char *at) {
    char digits[5] = {0};
    if (strncmp(at, "\\u", 2) != 0 || strnlen(at, 6) < 6) return -1;
    return strtol(memcpy(digits, at + 2, 4), NULL, 16) & 0xFFFF;
}

static void put_utf8(long point, FILE *out) {
    static const uint8_t LEAD[] = {0x00, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    fputc(LEAD[more] | point >> 6 * more, out);
    while (more--) fputc(0x80 | (point >> 6 * more & 0x3F), out);
}

// Writes what the escape at `at` stands for, and returns its length.
static size_t unescape(const char *at, FILE *out) {
    long unit = unit_at(at);
    if (unit < 0) {
        static const char LETTERS[] = "bfnrt", CONTROLS[] = "\b\f\n\r\t";
        const char *letter = strchr(LETTERS, at[1]);
        fputc(letter ? CONTROLS[letter - LETTERS] : at[1], out);
        return at[1] ? 2 : 1;
    }
    long low = unit_at(at + 6);
    if (unit >= 0xD800 && unit < 0xDC00 && low >= 0xDC00 && low < 0xE000) {
        put_utf8(0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00), out);
        return 12;
    }
    // UTF-8 cannot hold half a pair.
    put_utf8(unit >= 0xD800 && unit < 0xE000 ? 0xFFFD : unit, out);
    return 6;
}

loom_text loom_unquote(loom_json string) {
    const char *at = enter(string, '"');
    if (!at) return (loom_text){0};
    loom_buffer text;
    FILE *out = loom_begin(&text);
    while (*at && *at != '"') {
        size_t plain = strcspn(at, "\"\\");
        fwrite(at, 1, plain, out);
        at += plain ? plain : unescape(at, out);
    }
    return loom_finish(&text);
}

const char *loom_escape(const char *bytes, size_t length) {
    // The same spellings as the other SDKs, so that the same text gives the same request.
    static const char SPECIAL[] = "\"\\\b\f\n\r\t", LETTERS[] = "\"\\bfnrt";
    loom_buffer text;
    FILE *out = loom_begin(&text);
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
    return loom_finish(&text).bytes;
}

loom_json loom_quote(const char *text) {
    return text ? loom_format("\"%s\"", loom_escape(text, strlen(text))) : "null";
}
