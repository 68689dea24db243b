//! Splits Python source into statements, without parsing them. Invalid source gives some result, and no error.

/// The keywords that open a block.
const BLOCK_KEYWORDS: [&str; 12] =
    ["if", "elif", "else", "try", "except", "finally", "with", "for", "while", "def", "class", "async"];

/// A simple statement, or the header of a block.
#[derive(Default)]
pub(super) struct Statement {
    pub(super) line: usize,
    /// A body on the same line as its header counts as indented.
    pub(super) indent: usize,
    /// The code on one line, with no comments, and with `"` in place of each string literal.
    pub(super) code: String,
    /// The short string literals, with their escapes as written.
    pub(super) strings: Vec<String>,
}

impl Statement {
    pub(super) fn first_word(&self) -> &str {
        self.code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default()
    }

    pub(super) fn opens_block(&self) -> bool {
        BLOCK_KEYWORDS.contains(&self.first_word()) || self.code.ends_with(':')
    }
}

pub(super) fn split(source: &[u8]) -> Vec<Statement> {
    let source = String::from_utf8_lossy(source);
    let mut rest = source.trim_start_matches('\u{feff}');
    let mut statements = Vec::new();
    let mut current = Statement::default();
    let mut line = 1;
    let mut depth = 0_usize;
    while let Some(letter) = rest.chars().next() {
        let mut length = letter.len_utf8();
        let mut next_indent = None;
        if current.code.is_empty() {
            current.line = line;
        }
        match letter {
            '#' => length = rest.find('\n').unwrap_or(rest.len()),
            '"' | '\'' => {
                length = string_length(rest);
                let literal = &rest[..length];
                line += memchr::memchr_iter(b'\n', literal.as_bytes()).count();
                if length < 200 {
                    current.strings.push(literal.trim_matches(letter).into());
                }
                current.code.push('"');
            }
            '\\' => {
                length = rest.find('\n').map_or(rest.len(), |end| end + 1);
                line += 1;
                current.code.push(' ');
            }
            '\n' => {
                line += 1;
                // The nested quotes of an f-string can hide a bracket. No expression goes on with these words.
                if depth == 0 || ["\nimport ", "\ndef ", "\nclass "].iter().any(|word| rest.starts_with(word))
                {
                    depth = 0;
                    next_indent = Some(0);
                } else {
                    current.code.push(' ');
                }
            }
            ';' if depth == 0 => next_indent = Some(current.indent),
            ':' if depth == 0 && current.opens_block() => next_indent = Some(current.indent + 1),
            ' ' | '\t' if current.code.is_empty() => {
                // After a `;` or a `:`, white space is not indentation.
                if statements.last().is_none_or(|last: &Statement| last.line != line) {
                    current.indent += 1;
                }
            }
            '\r' => {}
            _ => {
                match letter {
                    '(' | '[' | '{' => depth += 1,
                    ')' | ']' | '}' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                current.code.push(letter);
            }
        }
        rest = &rest[length..];
        if rest.is_empty() || next_indent.is_some() {
            let next = Statement { indent: next_indent.unwrap_or_default(), ..Statement::default() };
            let mut finished = std::mem::replace(&mut current, next);
            finished.code.truncate(finished.code.trim_end().len());
            if !finished.code.is_empty() {
                statements.push(finished);
            }
        }
    }
    statements
}

/// Returns the length of the string literal that `text` starts with.
fn string_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let quote = bytes[0];
    let delimiter = if bytes.starts_with(&[quote; 3]) { &bytes[..3] } else { &bytes[..1] };
    let mut position = delimiter.len();
    while let Some(offset) = bytes.get(position..).and_then(|rest| memchr::memchr3(quote, b'\\', b'\n', rest))
    {
        position += offset;
        match bytes[position] {
            b'\\' => position += if bytes[position..].starts_with(b"\\\r\n") { 3 } else { 2 },
            b'\n' if delimiter.len() == 1 => return position,
            _ if bytes[position..].starts_with(delimiter) => return position + delimiter.len(),
            _ => position += 1,
        }
    }
    bytes.len()
}
