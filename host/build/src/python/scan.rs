//! Finds the imports of a Python source file, and the circumstances in which each one runs.

use super::statements::{self, Statement};

/// What decides whether an import runs, or whether it matters. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Guard {
    None,
    /// The import is in a branch or a loop.
    Condition,
    /// The code is prepared for the import to fail.
    Try,
    /// Only a type checker sees the import. Packages that import lazily list their modules in this way.
    TypeChecking,
    /// The import runs only if the file is run as a script.
    Script,
}

#[derive(Debug)]
pub(super) struct Import {
    /// The module's absolute name.
    pub(super) module: String,
    /// The names after `from … import`. They may be submodules.
    pub(super) names: Vec<String>,
    pub(super) line: usize,
    pub(super) guard: Guard,
    pub(super) in_function: bool,
    /// True if the file has only imported and defined things so far.
    pub(super) is_leading: bool,
}

impl Import {
    /// Lists the modules that this import may load, with each package before its submodules.
    pub(super) fn candidates(&self) -> Vec<String> {
        let mut modules = with_parents(&self.module);
        modules.extend(self.names.iter().map(|name| format!("{}.{name}", self.module)));
        modules
    }
}

/// Returns `a`, `a.b` and `a.b.c` for `a.b.c`.
pub(super) fn with_parents(module: &str) -> Vec<String> {
    let parents = module.match_indices('.').map(|(end, _)| &module[..end]);
    parents.chain([module]).map(String::from).collect()
}

#[derive(Debug, Default)]
pub(super) struct Scan {
    pub(super) imports: Vec<Import>,
    /// The string literals that could be the name of a module, a distribution or a group of entry points.
    pub(super) names: Vec<String>,
    /// True if the top level does something other than import and define things.
    pub(super) has_effects: bool,
    /// True if the file may find modules by other means than an `import` statement.
    pub(super) computes_imports: bool,
}

struct Block {
    indent: usize,
    guard: Guard,
    in_function: bool,
}

/// Scans the file at `path`, which is relative to its entry in `sys.path`.
pub(super) fn scan(path: &str, source: &[u8]) -> Scan {
    let package = path.rsplit_once('/').map_or("", |(folder, _)| folder).replace('/', ".");
    let mut scan = Scan::default();
    let mut blocks: Vec<Block> = Vec::new();
    for statement in statements::split(source) {
        blocks.retain(|block| block.indent < statement.indent);
        let guard = blocks.last().map_or(Guard::None, |block| block.guard);
        let in_function = blocks.last().is_some_and(|block| block.in_function);
        let is_leading = blocks.is_empty() && !scan.has_effects;
        let code = &statement.code;
        let line = statement.line;

        for (module, names) in parse_import(&statement) {
            scan.imports.extend(absolute_name(&module, &package).map(|module| Import {
                module,
                names,
                line,
                guard,
                in_function,
                is_leading,
            }));
        }
        let names = statement.strings.iter().filter(|text| is_name(text));
        let names: Vec<_> = names.filter_map(|name| absolute_name(name, &package)).collect();
        if !names.is_empty() && (code.contains("import_module(") || code.contains("__import__(")) {
            let guard = guard.max(Guard::Try);
            let module = names[0].clone();
            scan.imports.push(Import {
                module,
                names: Vec::new(),
                line,
                guard,
                in_function,
                is_leading: false,
            });
        }
        scan.names.extend(names);
        scan.has_effects |= blocks.is_empty() && has_effect(&statement);
        if statement.opens_block() {
            let in_function = in_function || code.starts_with("def ") || code.starts_with("async def ");
            blocks.push(Block {
                indent: statement.indent,
                guard: guard.max(guard_of(&statement)),
                in_function,
            });
        }
    }
    let words = ["importlib", "__import__", "pkgutil", "runpy", "sys.path"];
    scan.computes_imports = words.iter().any(|word| memchr::memmem::find(source, word.as_bytes()).is_some());
    scan
}

fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    text.bytes().all(is_allowed) && text.bytes().any(|byte| byte.is_ascii_alphabetic())
}

fn guard_of(header: &Statement) -> Guard {
    match header.first_word() {
        "def" | "class" | "async" => Guard::None,
        "try" => Guard::Try,
        "with" if header.code.contains("suppress(") => Guard::Try,
        "if" if header.code.ends_with("TYPE_CHECKING") && !header.code.contains("not ") => {
            Guard::TypeChecking
        }
        "if" if header.code.starts_with("if __name__ ==") => Guard::Script,
        _ => Guard::Condition,
    }
}

/// True if a statement at the top level could change how a later import behaves.
fn has_effect(statement: &Statement) -> bool {
    let code = &statement.code;
    let word = statement.first_word();
    if ["import", "from", "def", "class", "async"].contains(&word) || code.starts_with(['@', '"']) {
        return false;
    }
    if statement.opens_block() {
        return guard_of(statement) < Guard::TypeChecking;
    }
    let assigns_name = code[word.len()..].trim_start().starts_with(['=', ':']);
    !assigns_name || code.contains('(')
}

/// Returns each module that an `import` statement names, with the names that it takes from that module.
fn parse_import(statement: &Statement) -> Vec<(String, Vec<String>)> {
    let list = |text: &str| -> Vec<String> {
        let items = text.trim_matches([' ', '(', ')']).split(',');
        items.filter_map(|item| item.split_whitespace().next()).map(String::from).collect()
    };
    let word = statement.first_word();
    let rest = &statement.code[word.len()..];
    match (word, rest.split_once(" import").or_else(|| rest.split_once("\timport"))) {
        ("import", _) => list(rest).into_iter().map(|module| (module, Vec::new())).collect(),
        ("from", Some((module, names))) => vec![(module.trim().into(), list(names))],
        _ => Vec::new(),
    }
}

/// Resolves the leading dots of `module`. Returns `None` if they lead out of `package`.
fn absolute_name(module: &str, package: &str) -> Option<String> {
    let name = module.trim_start_matches('.');
    let Some(levels_up) = (module.len() - name.len()).checked_sub(1) else { return Some(name.into()) };
    let parent = with_parents(package).into_iter().rev().nth(levels_up).filter(|name| !name.is_empty())?;
    Some(if name.is_empty() { parent } else { format!("{parent}.{name}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_import_is_found_with_its_circumstances() {
        let source = r#""""import docstring"""
import a.b as c, d  # import comment
from .. import (e,
    f as g)
LIMIT = 'import text\''
if TYPE_CHECKING:
    from .h import i
import j; os.environ["X"] = "1"; import k
try: import l
except ImportError:
    import m
class N:
    async def o(self, p: int) -> None:
        import q
        import_module("r.s")
from t \
    import u
"#;
        let found: Vec<_> = scan("top/sub/file.py", source.as_bytes())
            .imports
            .iter()
            .map(|it| {
                let place = if it.in_function { " function" } else { "" };
                let order = if it.is_leading { " leading" } else { "" };
                format!("{} {}({}) {:?}{place}{order}", it.line, it.module, it.names.join(" "), it.guard)
            })
            .collect();
        let expected = [
            "2 a.b() None leading",
            "2 d() None leading",
            "3 top(e f) None leading",
            "7 top.sub.h(i) TypeChecking",
            "8 j() None leading",
            "8 k() None",
            "9 l() Try",
            "11 m() Condition",
            "14 q() None function",
            "15 r.s() Try function",
            "16 t(u) None",
        ];
        assert_eq!(found, expected);
    }
}
