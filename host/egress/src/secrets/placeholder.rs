//! The text that stands for a secret wherever a tool or a log can see it.

/// No URL or JSON encoder changes a placeholder, and no placeholder is a prefix of another.
pub(super) fn placeholder(name: &str) -> String {
    format!("loom-secret.{name}.placeholder")
}

/// Replaces each `${NAME}` in `template` with that secret's placeholder.
pub fn expand(template: &str) -> String {
    let mut parts = template.split("${");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}') {
            Some((name, rest)) => text.extend([&placeholder(name), rest]),
            None => text.extend(["${", part]),
        }
    }
    text
}

/// The name in each `${NAME}` of `template`.
pub(super) fn names_in(template: &str) -> impl Iterator<Item = &str> {
    template.split("${").skip(1).filter_map(|part| part.split_once('}')).map(|(name, _)| name)
}
