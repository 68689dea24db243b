//! Makes identifiers from names that users chose. An identifier has only ASCII letters, digits and `_`.

use std::collections::BTreeSet;

/// The identifiers that one scope has.
#[derive(Clone)]
pub(super) struct Scope {
    taken: BTreeSet<String>,
}

impl Scope {
    /// Makes a scope that never gives out the `reserved` identifiers.
    pub(super) fn new<'a>(reserved: impl IntoIterator<Item = &'a str>) -> Self {
        Self { taken: reserved.into_iter().map(String::from).collect() }
    }

    /// Returns `wanted` if it is free, and otherwise the first free one of `wanted_`, `wanted_2` and so on.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut tries = 0;
        while !self.taken.insert(name.clone()) {
            tries += 1;
            name = if tries == 1 { format!("{wanted}_") } else { format!("{wanted}_{tries}") };
        }
        name
    }

    /// Returns a snake-case identifier for each of `names`, in order. A name that is already in snake case is
    /// served first, so adding `add-item` to a project does not rename `add_item`.
    pub(super) fn claim_members(&mut self, names: &[&str]) -> Vec<String> {
        let mut order = Vec::from_iter(0..names.len());
        order.sort_by_key(|&index| snake_case(names[index]) != names[index]);
        let mut members = vec![String::new(); names.len()];
        for index in order {
            members[index] = self.claim(&snake_case(names[index]));
        }
        members
    }
}

/// Splits `name` at punctuation, and before each capital that follows a small letter.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphanumeric() { character } else { ' ' });
    }
    let mut words = Vec::from_iter(spaced.split_whitespace().map(String::from));
    match words.first_mut() {
        None => words.push("unnamed".into()),
        Some(first) if first.starts_with(|first: char| first.is_ascii_digit()) => first.insert(0, 'n'),
        Some(_) => {}
    }
    words
}

/// Returns an identifier that starts with a capital, such as `AddItem` for `add-item`.
pub(super) fn pascal_case(name: &str) -> String {
    words(name).iter().map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
}

/// Returns an identifier that starts with a small letter, such as `add_item` for `addItem`.
pub(super) fn snake_case(name: &str) -> String {
    words(name).join("_").to_ascii_lowercase()
}

/// True if `name` has the form of an identifier in both languages. It may still be a keyword.
pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// True for a character that ends a line in some language or editor, or changes the direction of text.
pub(super) fn is_invisible(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns a string literal for `text` that is valid in both languages, and is on one line.
pub(super) fn quote(text: &str) -> String {
    let mut literal = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => literal.extend(['\\', character]),
            '\n' => literal += "\\n",
            _ if is_invisible(character) => literal += &format!("\\u{:04x}", u32::from(character)),
            _ => literal.push(character),
        }
    }
    literal + "\""
}
