//! Python's keywords and docstrings.

use crate::codegen::names::quote;

const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif \
    else except finally for from global if import in is lambda nonlocal not or pass raise return try while \
    with yield";

/// The names that annotations use, apart from those of the project's types.
const USED_IN_ANNOTATIONS: &str = "bool dict float int list loom_client str tuple typing";

/// The names that a member of a class cannot have.
pub(super) fn reserved_members<'a>() -> impl Iterator<Item = &'a str> {
    KEYWORDS.split(' ').chain(USED_IN_ANNOTATIONS.split(' '))
}

/// Returns a docstring whose lines start with `indent`, or nothing.
pub(super) fn docstring(description: Option<&str>, indent: &str) -> String {
    let Some(description) = description.map(str::trim).filter(|text| !text.is_empty()) else {
        return String::new();
    };
    let escape = |line| {
        let literal = quote(line);
        literal[1..literal.len() - 1].to_owned()
    };
    let text = Vec::from_iter(description.lines().map(escape)).join(&format!("\n{indent}"));
    format!("{indent}\"\"\"{text}\"\"\"\n")
}
