//! Markdown that shows a text as it is.
//!
//! A renderer that has no Markdown parser shows each backslash. So a character is escaped only where CommonMark,
//! or GitHub's tables and strikethrough, could give it a meaning.

/// The length of the longest name of an HTML entity, such as `amp`.
const MAX_ENTITY_NAME: usize = 32;
/// Two spaces keep a line break from being joined into its paragraph.
const LINE_BREAK: &str = "  \n";
const NO_BREAK_SPACE: char = '\u{a0}';

/// Returns paragraphs that keep the lines of `text`.
pub(super) fn plain(text: &str) -> String {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.map(escape_line).collect::<Vec<_>>().join(LINE_BREAK)
}

pub(super) fn heading(text: &str) -> String {
    format!("## {}", one_line(text))
}

pub(super) fn bold(text: &str) -> String {
    match one_line(text) {
        line if line.is_empty() => line,
        line => format!("**{line}**"),
    }
}

fn one_line(text: &str) -> String {
    escape_line(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn escape_line(line: &str) -> String {
    let content = line.trim_start_matches([' ', '\t']);
    // An indent of ordinary spaces would begin a block of code.
    let mut escaped = String::from_iter(std::iter::repeat_n(NO_BREAK_SPACE, line.len() - content.len()));
    let marker = block_marker(content);
    for (at, character) in content.char_indices() {
        let before = content[..at].chars().next_back();
        let rest = &content[at + character.len_utf8()..];
        if marker == Some(at) || is_inline_syntax(before, character, rest) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Returns the position of the character that would make `line` a quote, a list item, a rule or a part of a table.
fn block_marker(line: &str) -> Option<usize> {
    let after_digits = line.trim_start_matches(|character: char| character.is_ascii_digit());
    let at = line.len() - after_digits.len();
    let mut characters = after_digits.chars();
    let is_marker = match characters.next()? {
        '>' | '=' | ':' => at == 0,
        '-' | '+' => at == 0 && !characters.next().is_some_and(char::is_alphanumeric),
        '.' | ')' => at > 0 && characters.next().is_none_or(char::is_whitespace),
        _ => false,
    };
    is_marker.then_some(at)
}

/// True if `character` could be syntax, between the character `before` it and the `rest` of its line.
fn is_inline_syntax(before: Option<char>, character: char, rest: &str) -> bool {
    let after = rest.chars().next();
    match character {
        '\\' | '*' | '`' | '~' | '[' | '|' => true,
        '_' => !(before.is_some_and(char::is_alphanumeric) && after.is_some_and(char::is_alphanumeric)),
        '<' => after.is_some_and(|after| !after.is_whitespace()),
        '#' => {
            before.is_none_or(char::is_whitespace)
                && after.is_none_or(|after| after == '#' || after.is_whitespace())
        }
        '&' => {
            rest.bytes().take(MAX_ENTITY_NAME + 1).take_while(|&byte| byte != b' ').any(|byte| byte == b';')
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_text_gets_no_backslash() {
        for text in
            ["Order #7 (2 items): $12.50!", "-5", "1.5 kg", "ann_lee@shop.example", "R&D < 3", "09:30"]
        {
            assert_eq!(plain(text), text);
        }
    }
}
