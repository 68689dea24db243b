//! Counts the work of one check, and stops the check when its allowance is spent.
//!
//! The validator has no way to be interrupted, but it reads a value only through the traits that
//! [`Metered`] implements. Each read is charged here. When the allowance runs out, the stack is
//! unwound to [`run`]. That is not a panic, so no panic hook sees it.

use std::{
    borrow::Cow,
    cell::Cell,
    collections::HashSet,
    hash::{Hash, Hasher},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use jsonschema::{
    JsonType,
    json::{self, NodeIdentity, SerdeJson},
};
use jsonschema_value::LazyInstance;
use serde_json::{Map, Number, Value};

use super::patterns::Cost;

/// Reading this many bytes of text costs one unit of work.
const BYTES_PER_UNIT: usize = 16;

/// What one run may use.
#[derive(Clone, Copy, Default)]
pub(super) struct Allowance {
    /// Units of work. One is about one look at one value.
    pub(super) work: u64,
    /// Bytes that the validator's errors may hold.
    pub(super) error_bytes: usize,
    /// Bytes of stack.
    pub(super) stack: usize,
}

/// The work that a schema can cause between two reads, which is charged in advance.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Prices {
    /// For each item or member that is visited.
    pub(super) child: u64,
    /// For following a reference that could recur.
    pub(super) reference: u64,
    /// For matching a member's name against every `patternProperties`.
    pub(super) name: Cost,
    /// An error may hold a copy of any part of the schema.
    pub(super) error_bytes: usize,
}

/// What a run ran out of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Spent {
    Work,
    Stack,
}

/// Where a value is within the one that is checked.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub(super) depth: u32,
    /// About how long its JSON pointer is.
    pointer_bytes: u32,
}

impl Position {
    fn child(self, name: &str) -> Self {
        let pointer_bytes = self.pointer_bytes.saturating_add(name.len() as u32 + 8);
        Self { depth: self.depth + 1, pointer_bytes }
    }
}

/// The deepest value that the validator has made an error for.
#[derive(Clone, Copy)]
pub(super) struct Misfit {
    pub(super) address: usize,
    pub(super) depth: u32,
}

thread_local! {
    static WORK: Cell<u64> = const { Cell::new(0) };
    static ERROR_BYTES: Cell<usize> = const { Cell::new(0) };
    /// The lowest address that the stack may grow down to.
    static STACK_END: Cell<usize> = const { Cell::new(0) };
    static PRICES: Cell<Prices> = Cell::default();
    static DEEPEST: Cell<Option<Misfit>> = const { Cell::new(None) };
}

pub(super) fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

fn stack_position() -> usize {
    let local = 0u8;
    address(std::hint::black_box(&local))
}

/// Runs `check` until it returns or has used up `allowance`.
pub(super) fn run<T>(allowance: Allowance, prices: Prices, check: impl FnOnce() -> T) -> Result<T, Spent> {
    WORK.set(allowance.work);
    ERROR_BYTES.set(allowance.error_bytes);
    STACK_END.set(stack_position().saturating_sub(allowance.stack));
    PRICES.set(prices);
    DEEPEST.set(None);
    // A validator keeps the state of a check on the stack, so it is as good as new afterwards.
    catch_unwind(AssertUnwindSafe(check)).map_err(|cause| match cause.downcast::<Spent>() {
        Ok(spent) => *spent,
        Err(panic) => resume_unwind(panic),
    })
}

/// The deepest misfit of this thread's last run.
pub(super) fn deepest_misfit() -> Option<Misfit> {
    DEEPEST.get()
}

#[cold]
pub(super) fn stop(spent: Spent) -> ! {
    resume_unwind(Box::new(spent))
}

pub(super) fn charge(units: u64) {
    match WORK.get().checked_sub(units) {
        Some(left) => WORK.set(left),
        None => stop(Spent::Work),
    }
}

fn charge_text(text: &str) {
    charge(1 + (text.len() / BYTES_PER_UNIT) as u64);
}

/// Charges for reading all of `value`.
fn charge_whole(value: &Value) {
    charge(1);
    match value {
        Value::String(text) => charge_text(text),
        Value::Array(items) => items.iter().for_each(charge_whole),
        Value::Object(members) => {
            for (name, member) in members {
                charge_text(name);
                charge_whole(member);
            }
        }
        _ => {}
    }
}

/// JSON that charges for being read.
pub(super) struct Metered;

/// A value, or the items or members of one, with its position.
#[derive(Clone, Copy)]
pub(super) struct At<T> {
    content: T,
    position: Position,
}

impl<'a> At<&'a Value> {
    pub(super) fn root(value: &'a Value) -> Self {
        Self { content: value, position: Position::default() }
    }

    fn read(&self) -> &'a Value {
        charge(1);
        self.content
    }
}

impl<T> At<T> {
    fn with<U>(&self, content: U) -> At<U> {
        At { content, position: self.position }
    }

    fn child<'a>(&self, name: &str, value: &'a Value) -> At<&'a Value> {
        charge(PRICES.get().child);
        At { content: value, position: self.position.child(name) }
    }
}

impl json::Json for Metered {
    type Node<'a> = At<&'a Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = SerdeJson::KEYS_PER_LOOKUP;
    const SORTED_MEMBERS: bool = SerdeJson::SORTED_MEMBERS;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.into()
    }

    fn with_string_node<T>(buffer: &mut (), string: &str, check: impl FnOnce(At<&Value>) -> T) -> T {
        SerdeJson::with_string_node(buffer, string, |name| check(At::root(name)))
    }
}

impl<'a> json::Node<'a, Metered> for At<&'a Value> {
    type Object = At<&'a Map<String, Value>>;
    type Array = At<&'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.read().as_object().map(|members| self.with(members))
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.read().as_array().map(|items| self.with(items.as_slice()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.read().as_str()?;
        charge_text(text);
        Some(text.into())
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.read().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.read().as_bool()
    }

    fn is_null(&self) -> bool {
        self.read().is_null()
    }

    fn json_type(&self) -> JsonType {
        json::Node::<SerdeJson>::json_type(&self.read())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        // Values of different types or lengths are told apart at once.
        match (self.read(), expected) {
            (Value::String(own), Value::String(other)) if own.len() == other.len() => charge_text(own),
            (Value::Array(own), Value::Array(other)) if own.len() == other.len() => charge_whole(expected),
            (Value::Object(own), Value::Object(other)) if own.len() == other.len() => charge_whole(expected),
            _ => {}
        }
        json::cmp::equal(self.content, expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        charge_whole(self.content);
        Cow::Borrowed(self.content)
    }

    /// The validator calls this once for each error that it makes.
    fn lazy_value(&self) -> LazyInstance<'a> {
        let depth = self.position.depth;
        if DEEPEST.get().is_none_or(|deepest| depth > deepest.depth) {
            DEEPEST.set(Some(Misfit { address: address(self.content), depth }));
        }
        let quoted_bytes = match self.content {
            Value::String(text) => text.len(),
            // An error may list the names that were not expected.
            Value::Object(members) => members.keys().map(|name| size_of::<String>() + name.len()).sum(),
            _ => 0,
        };
        let bytes = PRICES.get().error_bytes + self.position.pointer_bytes as usize + quoted_bytes;
        // One error is always allowed, however large it is.
        match ERROR_BYTES.get() {
            0 => stop(Spent::Work),
            left => ERROR_BYTES.set(left.saturating_sub(bytes)),
        }
        match self.content {
            // Errors copy their values, and a complaint finds the value again by its path.
            Value::Array(_) | Value::Object(_) => LazyInstance::Ready(Cow::Owned(Value::Null)),
            scalar => scalar.into(),
        }
    }

    /// The validator calls this when it follows a reference that could recur.
    fn identity(&self) -> Option<NodeIdentity> {
        charge(PRICES.get().reference);
        if stack_position() < STACK_END.get() {
            stop(Spent::Stack);
        }
        Some(NodeIdentity::new(address(self.content)))
    }
}

impl<'a> json::Object<'a, Metered> for At<&'a Map<String, Value>> {
    type Node = At<&'a Value>;
    type MemberName = &'a str;
    type MembersIter = At<serde_json::map::Iter<'a>>;

    fn len(&self) -> usize {
        self.content.len()
    }

    fn get(&self, name: &String) -> Option<At<&'a Value>> {
        charge_text(name);
        self.content.get(name).map(|member| self.child(name, member))
    }

    fn members(&self) -> Self::MembersIter {
        self.with(self.content.iter())
    }
}

impl<'a> Iterator for At<serde_json::map::Iter<'a>> {
    type Item = (&'a str, At<&'a Value>);

    fn next(&mut self) -> Option<Self::Item> {
        let (name, member) = self.content.next()?;
        charge_text(name);
        charge(PRICES.get().name.of(name));
        Some((name, self.child(name, member)))
    }
}

impl<'a> json::Array<'a, Metered> for At<&'a [Value]> {
    type Node = At<&'a Value>;
    type ElementsIter = At<std::slice::Iter<'a, Value>>;

    fn len(&self) -> usize {
        self.content.len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.with(self.content.iter())
    }

    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.content.iter().all(|item| {
            charge_whole(item);
            seen.insert(Distinct(item))
        })
    }
}

impl<'a> Iterator for At<std::slice::Iter<'a, Value>> {
    type Item = At<&'a Value>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.content.next()?;
        Some(self.child("", item))
    }
}

/// An item under `uniqueItems`. The validator's own hash ignores how arrays nest, so an array of
/// items that differ only in that would take it quadratic time.
struct Distinct<'a>(&'a Value);

impl PartialEq for Distinct<'_> {
    fn eq(&self, other: &Self) -> bool {
        json::cmp::equal(self.0, other.0)
    }
}

impl Eq for Distinct<'_> {}

impl Hash for Distinct<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::mem::discriminant(self.0).hash(hasher);
        match self.0 {
            // 1 and 1.0 are equal, so they must hash alike.
            Value::Number(number) => match (number.as_i128(), number.as_f64().unwrap_or_default()) {
                (Some(integer), _) => integer.hash(hasher),
                (None, float) if float.fract() == 0.0 && float.abs() < 1e30 => (float as i128).hash(hasher),
                (None, float) => float.to_bits().hash(hasher),
            },
            Value::Array(items) => {
                items.len().hash(hasher);
                items.iter().for_each(|item| Distinct(item).hash(hasher));
            }
            Value::Object(members) => {
                let mut sorted = Vec::from_iter(members.iter().map(|(name, value)| (name, Distinct(value))));
                sorted.sort_by_key(|(name, _)| *name);
                sorted.hash(hasher);
            }
            scalar => scalar.hash(hasher),
        }
    }
}
