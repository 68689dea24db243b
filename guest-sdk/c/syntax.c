// Validates UTF-8 and JSON. The SDK checks both first, because the host traps on invalid text.

#include "internal.h"

// This is well above the host's limit on nesting, and well below the depth that would overflow the stack.
#define MAX_DEPTH 2000

bool loom_is_utf8(const char *text) {
    // The smallest code point that needs each number of trailing bytes.
    static const uint32_t MIN_CODE_POINT[] = {0, 0x80, 0x800, 0x10000};
    for (const uint8_t *at = (const uint8_t *)text; at && *at;) {
        uint32_t code_point = *at++;
        if (code_point < 0x80) continue;
        if (code_point < 0xC0 || code_point >= 0xF8) return false;
        int trailing_bytes = 1 + (code_point >= 0xE0) + (code_point >= 0xF0);
        code_point &= 0x3F >> trailing_bytes;
        for (int i = 0; i < trailing_bytes; i++) {
            if ((*at & 0xC0) != 0x80) return false;
            code_point = code_point << 6 | (*at++ & 0x3F);
        }
        bool is_overlong = code_point < MIN_CODE_POINT[trailing_bytes];
        bool is_surrogate = code_point >= 0xD800 && code_point < 0xE000;
        if (is_overlong || is_surrogate || code_point > 0x10FFFF) return false;
    }
    return true;
}

// Each `read_` function reads one piece of JSON at `*at` and moves `*at` past it. It returns false if that
// piece is missing or invalid.

static bool read_literal(const char **at, const char *literal) {
    size_t length = strlen(literal);
    if (strncmp(*at, literal, length) != 0) return false;
    *at += length;
    return true;
}

static void skip_space(const char **at) {
    *at += strspn(*at, " \t\r\n");
}

static bool read_digits(const char **at) {
    size_t count = strspn(*at, "0123456789");
    *at += count;
    return count > 0;
}

static bool read_number(const char **at) {
    read_literal(at, "-");
    if (!read_literal(at, "0") && !read_digits(at)) return false;
    if (read_literal(at, ".") && !read_digits(at)) return false;
    if (!read_literal(at, "e") && !read_literal(at, "E")) return true;
    if (!read_literal(at, "+")) read_literal(at, "-");
    return read_digits(at);
}

static bool read_string(const char **at) {
    if (!read_literal(at, "\"")) return false;
    for (; **at != '"'; ++*at) {
        if ((uint8_t)**at < ' ') return false;
        if (**at != '\\') continue;
        ++*at;
        bool is_unicode_escape = **at == 'u' && strspn(*at + 1, "0123456789abcdefABCDEF") >= 4;
        if (!is_unicode_escape && !(**at && strchr("\"\\/bfnrt", **at))) return false;
    }
    return read_literal(at, "\"");
}

static bool read_value(const char **at, int depth);

// Reads an array or an object whose opening bracket has already been read.
static bool read_members(const char **at, const char *closer, int depth) {
    skip_space(at);
    if (read_literal(at, closer)) return true;
    do {
        if (*closer == '}') {
            skip_space(at);
            if (!read_string(at)) return false;
            skip_space(at);
            if (!read_literal(at, ":")) return false;
        }
        if (!read_value(at, depth)) return false;
        skip_space(at);
    } while (read_literal(at, ","));
    return read_literal(at, closer);
}

static bool read_value(const char **at, int depth) {
    skip_space(at);
    if (depth > MAX_DEPTH) return false;
    if (**at == '"') return read_string(at);
    if (read_literal(at, "[")) return read_members(at, "]", depth + 1);
    if (read_literal(at, "{")) return read_members(at, "}", depth + 1);
    return read_literal(at, "true") || read_literal(at, "false") || read_literal(at, "null") ||
           read_number(at);
}

bool loom_is_json(loom_json json) {
    const char *at = json_or_null(json);
    if (!read_value(&at, 0)) return false;
    skip_space(&at);
    return !*at && loom_is_utf8(json);
}
