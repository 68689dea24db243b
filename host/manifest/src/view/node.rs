//! Reading JSON text without changing its numbers.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use loom_journal::Json;
use serde_json::value::RawValue;

/// A JSON value. It is parsed one level at a time, and each level only once, however many bindings pass through it.
#[derive(Clone)]
pub(super) struct Node<'a>(Rc<Parsed<'a>>);

struct Parsed<'a> {
    raw: &'a RawValue,
    fields: OnceCell<Option<BTreeMap<String, &'a RawValue>>>,
    items: OnceCell<Option<Vec<&'a RawValue>>>,
    display: OnceCell<String>,
    visited: RefCell<BTreeMap<String, Node<'a>>>,
}

impl<'a> Node<'a> {
    pub(super) fn new(raw: &'a RawValue) -> Self {
        Self(Rc::new(Parsed {
            raw,
            fields: OnceCell::new(),
            items: OnceCell::new(),
            display: OnceCell::new(),
            visited: RefCell::default(),
        }))
    }

    pub(super) fn null() -> Self {
        Self::new(RawValue::NULL)
    }

    pub(super) fn raw(&self) -> &'a RawValue {
        self.0.raw
    }

    pub(super) fn is_null(&self) -> bool {
        self.raw().get() == "null"
    }

    /// True for a string, a number, a boolean and `null`.
    pub(super) fn is_scalar(&self) -> bool {
        !self.raw().get().starts_with(['{', '['])
    }

    pub(super) fn fields(&self) -> Option<&BTreeMap<String, &'a RawValue>> {
        self.0.fields.get_or_init(|| self.parse_if('{')).as_ref()
    }

    pub(super) fn items(&self) -> Option<&[&'a RawValue]> {
        self.0.items.get_or_init(|| self.parse_if('[')).as_deref()
    }

    fn parse_if<T: serde::Deserialize<'a>>(&self, opening: char) -> Option<T> {
        let text = self.raw().get();
        if text.starts_with(opening) { serde_json::from_str(text).ok() } else { None }
    }

    pub(super) fn string(&self) -> Option<&str> {
        self.raw().get().starts_with('"').then(|| self.display())
    }

    pub(super) fn number(&self) -> Option<f64> {
        const MAX_DIGITS: usize = 400;
        let text = self.display();
        if text.len() > MAX_DIGITS {
            None
        } else {
            text.parse().ok().filter(|number: &f64| number.is_finite())
        }
    }

    /// The field of an object, or the item of an array, that `key` names.
    pub(super) fn get(&self, key: &str) -> Option<Self> {
        let raw = match self.fields() {
            Some(fields) => fields.get(key)?,
            None => self.items()?.get(key.parse::<usize>().ok()?)?,
        };
        Some(self.0.visited.borrow_mut().entry(key.into()).or_insert_with(|| Self::new(raw)).clone())
    }

    /// The value at a path of keys. A value that is missing is `null`.
    pub(super) fn at(&self, path: &str) -> Self {
        path.split_terminator('.')
            .try_fold(self.clone(), |node, key| node.get(key))
            .unwrap_or_else(Self::null)
    }

    /// The value as a user sees it: a string without its quotes, nothing for `null`, and otherwise its JSON.
    pub(super) fn display(&self) -> &str {
        self.0.display.get_or_init(|| {
            let json = Json::from(std::sync::Arc::from(self.raw().to_owned()));
            match self.raw().get().as_bytes()[0] {
                b'"' => json.strings().next().unwrap_or_default().into_owned(),
                b'n' => String::new(),
                _ => json.minified(),
            }
        })
    }

    /// False for `null`, `false`, 0, and an empty string, array or object.
    pub(super) fn is_truthy(&self) -> bool {
        match self.string() {
            Some(text) => !text.is_empty(),
            None => !matches!(self.display(), "" | "false" | "[]" | "{}") && self.number() != Some(0.0),
        }
    }
}
