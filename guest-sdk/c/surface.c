// State that a flow publishes. The host validates the patches and folds them.

#include "internal.h"

#define MOST_PARTS 32

// The first character of `json` that is not a space.
static char opener(loom_json json) {
    return json[strspn(json, " \t\r\n")];
}

// A NULL `value` leaves the key out.
static void patch(const char *surface, const char *op, const char *path, loom_json value) {
    size_t parts = 1;
    for (const char *at = path; at && *at; at++) parts += *at == '.';
    if (!loom_expect(surface && path, "a surface's name or path is NULL")) return;
    if (!loom_expect(parts <= MOST_PARTS, "a surface's path has too many parts")) return;
    if (!loom_expect(loom_is_json(value), "a surface's value is not JSON in UTF-8")) return;
    size_t mark = loom_mark();
    loom_emit("SURFACE_PATCH",
              loom_format("{\"surface\":%s,\"op\":\"%s\",\"path\":%s%s%s}", loom_quote(surface), op,
                          loom_quote(path), value ? ",\"value\":" : "", value ? value : ""));
    loom_release(mark);
}

void loom_surface_set(const char *surface, const char *path, loom_json value) {
    patch(surface, "set", path, or_null(value));
}

void loom_surface_merge(const char *surface, const char *path, loom_json object) {
    if (!loom_expect(opener(or_null(object)) == '{', "only an object can be merged")) return;
    patch(surface, "merge", path, object);
}

void loom_surface_append(const char *surface, const char *path, loom_json value) {
    patch(surface, "append", path, or_null(value));
}

void loom_surface_remove(const char *surface, const char *path) {
    patch(surface, "remove", path, NULL);
}

void loom_surface_increment(const char *surface, const char *path, loom_json number) {
    if (!loom_expect(strchr("-0123456789", opener(or_null(number))), "only a number can be added")) return;
    patch(surface, "increment", path, number);
}
