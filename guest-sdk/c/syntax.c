// Whether text is UTF-8, and whether it is JSON. The host traps on text that is not.

#include "internal.h"

// Far over the host's limit on nesting, and far under what the stack holds.
#define DEEPEST 2000

bool loom_is_text(const char *text) {
    // The least code point that needs this many more bytes.
    static const uint32_t LEAST[] = {0, 0x80, 0x800, 0x10000};
    for (const uint8_t *at = (const uint8_t *)text; at && *at;) {
        uint32_t point = *at++;
        if (point < 0x80) continue;
        if (point < 0xC0 || point >= 0xF8) return false;
        int more = 1 + (point >= 0xE0) + (point >= 0xF0);
        point &= 0x3F >> more;
        for (int i = 0; i < more; i++) {
            if ((*at & 0xC0) != 0x80) return false;
            point = point << 6 | (*at++ & 0x3F);
        }
        if (point < LEAST[more] || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000)) return false;
    }
    return true;
}

// Each of these reads one piece of JSON at `*at`, moves past it, and says whether it was there.

static bool take(const char **at, const char *word) {
    size_t length = strlen(word);
    if (strncmp(*at, word, length) != 0) return false;
    *at += length;
    return true;
}

static void skip_space(const char **at) {
    *at += strspn(*at, " \t\r\n");
}

static bool digits(const char **at) {
    size_t count = strspn(*at, "0123456789");
    *at += count;
    return count > 0;
}

static bool number(const char **at) {
    take(at, "-");
    if (!take(at, "0") && !digits(at)) return false;
    if (take(at, ".") && !digits(at)) return false;
    if (!take(at, "e") && !take(at, "E")) return true;
    if (!take(at, "+")) take(at, "-");
    return digits(at);
}

static bool string(const char **at) {
    if (!take(at, "\"")) return false;
    for (; **at != '"'; ++*at) {
        if ((uint8_t)**at < ' ') return false;
        if (**at != '\\') continue;
        ++*at;
        bool is_unit = **at == 'u' && strspn(*at + 1, "0123456789abcdefABCDEF") >= 4;
        if (!is_unit && !(**at && strchr("\"\\/bfnrt", **at))) return false;
    }
    return take(at, "\"");
}

static bool value(const char **at, int depth);

// The rest of an array or an object.
static bool members(const char **at, const char *closer, int depth) {
    skip_space(at);
    if (take(at, closer)) return true;
    do {
        if (*closer == '}') {
            skip_space(at);
            if (!string(at)) return false;
            skip_space(at);
            if (!take(at, ":")) return false;
        }
        if (!value(at, depth)) return false;
        skip_space(at);
    } while (take(at, ","));
    return take(at, closer);
}

static bool value(const char **at, int depth) {
    skip_space(at);
    if (depth > DEEPEST) return false;
    if (**at == '"') return string(at);
    if (take(at, "[")) return members(at, "]", depth + 1);
    if (take(at, "{")) return members(at, "}", depth + 1);
    return take(at, "true") || take(at, "false") || take(at, "null") || number(at);
}

bool loom_is_json(loom_json json) {
    const char *at = or_null(json);
    if (!value(&at, 0)) return false;
    skip_space(&at);
    return !*at && loom_is_text(json);
}
