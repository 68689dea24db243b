//! What the regular expressions of a schema cost, and the keyword `pattern`, which pays for them.
//!
//! A regex engine cannot report its work, so a match is charged beforehand for the most that it could take.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use fancy_regex::{Assertion, Expr, Regex, RegexBuilder};
use jsonschema::{Keyword, ValidationError, json::Node};
use parking_lot::Mutex;
use serde_json::Value;

use super::meter::{self, At, Metered, Spent};

/// A match is tried with each of these limits on backtracking in turn, so that an easy one is cheap.
const BACKTRACK_LIMITS: [usize; 7] = [8, 64, 512, 4096, 1 << 15, 1 << 18, 1 << 21];
/// The one limit for `patternProperties`, which the validator matches by itself.
pub(super) const NAME_BACKTRACKS: usize = 512;
/// Moving this many states of an automaton over one byte costs one unit of work.
const STEPS_PER_UNIT: u64 = 32;
/// The same for the backtracking engine, whose steps are slower.
const ROUND_STEPS_PER_UNIT: u64 = 4;

/// A match takes at most `states` times the text's length to the power `degree` steps.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    states: u64,
    degree: u32,
}

impl Cost {
    /// The units of work for matching `text`.
    pub(super) fn of(self, text: &str) -> u64 {
        let passes = (text.len() as u64 + 1).saturating_pow(self.degree);
        passes.saturating_mul(self.states) / STEPS_PER_UNIT
    }

    /// The cost of matching against both patterns.
    pub(super) fn plus(self, other: Self) -> Self {
        Self { states: self.states.saturating_add(other.states), degree: self.degree.max(other.degree) }
    }
}

/// A parsed pattern.
pub(super) struct Shape {
    /// In the engine's syntax.
    source: String,
    /// About how many bytes it takes when compiled.
    pub(super) compiled_bytes: u64,
    /// The cost of one try from one starting point.
    cost: Cost,
    may_backtrack: bool,
    /// Its states, if it backtracks but never [scans](scans) the text.
    stepwise_states: Option<u64>,
}

impl Shape {
    /// Returns `None` if `pattern` is not a regular expression of ECMA-262.
    pub(super) fn of(pattern: &str) -> Option<Self> {
        let source = jsonschema_regex::to_rust_regex(pattern).ok()?.into_owned();
        let tree = Expr::parse_tree(&source).ok()?.expr;
        // These extensions of the engine recur in ways that have no simple bound.
        if tree.has_descendant_or_self(|it| matches!(it, Expr::SubroutineCall(_) | Expr::Absent(_))) {
            return None;
        }
        // A Unicode class is an automaton of its own, with hundreds of states.
        let bytes_per_state = if source.contains("\\p") || source.contains("\\P") { 4096 } else { 64 };
        let may_backtrack = tree.has_descendant_or_self(rereads);
        let mut is_pinned = false;
        Some(Self {
            compiled_bytes: states(&tree).saturating_mul(bytes_per_state).saturating_add(4096),
            cost: Cost { states: live_states(&tree, &mut is_pinned).max(1), degree: degree(&tree) },
            may_backtrack,
            stepwise_states: (may_backtrack && !scans(&tree)).then(|| states(&tree)),
            source,
        })
    }

    /// The cost of a match that backtracks at most `limit` times.
    fn cost_within(&self, limit: usize) -> Cost {
        match limit / BACKTRACK_LIMITS[0] {
            // The search for a starting point reads the whole text.
            0 | 1 => Cost { degree: self.cost.degree.max(1), ..self.cost },
            tries => Cost { states: self.cost.states.saturating_mul(tries as u64), ..self.cost },
        }
    }

    /// The units of work for matching `text` while backtracking at most `limit` times.
    fn work(&self, text: &str, limit: usize) -> u64 {
        let general = self.cost_within(limit).of(text);
        // Each round of such a pattern's loops is either backtracked over or part of the match.
        let rounds = (text.len() + limit) as u64;
        let stepwise =
            self.stepwise_states.map(|states| states.saturating_mul(rounds) / ROUND_STEPS_PER_UNIT);
        stepwise.map_or(general, |it| it.min(general)).saturating_add(limit as u64)
    }

    /// The cost of matching a member's name.
    pub(super) fn name_cost(&self) -> Cost {
        let search = self.cost_within(0);
        if self.may_backtrack { search.plus(self.cost_within(NAME_BACKTRACKS)) } else { search }
    }
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

/// Whether `expr` reads text that another part of the pattern reads too.
fn rereads(expr: &Expr) -> bool {
    matches!(expr, Expr::LookAround(..) | Expr::Backref { .. })
}

/// Whether `expr` can read any amount of text with no backtracking to count. A loop that holds a lookaround
/// cannot, as the engine marks a place to go back to in each round.
fn scans(expr: &Expr) -> bool {
    let is_loop = |it: &Expr| matches!(it, Expr::Repeat { hi: usize::MAX, .. });
    match expr {
        Expr::Backref { .. } => true,
        Expr::LookAround(..) | Expr::AtomicGroup(_) if expr.has_descendant_or_self(is_loop) => true,
        _ if is_loop(expr) && !expr.has_descendant_or_self(rereads) => true,
        _ => expr.children_iter().any(scans),
    }
}

fn is_one_character(expr: &Expr) -> bool {
    matches!(expr, Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. })
}

/// How many states `expr` has, with each counted repetition written out.
fn states(expr: &Expr) -> u64 {
    match expr {
        Expr::Repeat { child, lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi };
            states(child).saturating_mul(copies.max(1) as u64)
        }
        _ => sum(expr.children_iter().map(states)).max(1),
    }
}

/// How many of those can be live at once. While `is_pinned`, there is only one place in the text
/// where `expr` can begin, so `^.{1,1000}` is in one state at a time.
fn live_states(expr: &Expr, is_pinned: &mut bool) -> u64 {
    match expr {
        Expr::Assertion(Assertion::StartText) => {
            *is_pinned = true;
            0
        }
        Expr::Concat(_) | Expr::Group(_) => sum(expr.children_iter().map(|it| live_states(it, is_pinned))),
        // Literal text at a known place is compared once, so a list of words costs one state for each word.
        _ if *is_pinned && is_one_character(expr) => 0,
        Expr::Alt(branches) => {
            let was_pinned = std::mem::take(is_pinned);
            sum(branches.iter().map(|branch| live_states(branch, &mut was_pinned.clone()).max(1)))
        }
        Expr::Repeat { child, lo, hi, .. } if *is_pinned && is_one_character(child) => {
            *is_pinned = lo == hi;
            1
        }
        _ => {
            *is_pinned &= matches!(expr, Expr::LookAround(..));
            states(expr)
        }
    }
}

/// The power of the text's length that one try takes. Each round of a loop may scan the text again.
fn degree(expr: &Expr) -> u32 {
    match expr {
        Expr::Backref { .. } => 1,
        Expr::Repeat { child, hi: usize::MAX, .. } => 1 + rescans(child),
        _ => expr.children_iter().map(degree).max().unwrap_or(0),
    }
}

fn rescans(expr: &Expr) -> u32 {
    if rereads(expr) { degree(expr) } else { expr.children_iter().map(rescans).max().unwrap_or(0) }
}

/// The keyword `pattern`.
#[derive(Clone)]
pub(super) struct Pattern(Arc<Compiled>);

struct Compiled {
    /// As the schema has it.
    text: String,
    shape: Shape,
    /// One for each of [`BACKTRACK_LIMITS`], built when it is first needed.
    engines: [OnceLock<Option<Regex>>; BACKTRACK_LIMITS.len()],
}

impl Compiled {
    fn engine(&self, level: usize) -> Option<&Regex> {
        let build =
            || RegexBuilder::new(&self.shape.source).backtrack_limit(BACKTRACK_LIMITS[level]).build().ok();
        self.engines[level].get_or_init(build).as_ref()
    }

    fn matches(&self, text: &str) -> bool {
        for (level, limit) in BACKTRACK_LIMITS.into_iter().enumerate() {
            meter::charge(self.shape.work(text, limit));
            if let Some(Ok(matches)) = self.engine(level).map(|engine| engine.is_match(text)) {
                return matches;
            }
        }
        // "No match" would be a guess, and under `not` it would let the value pass.
        meter::stop(Spent::Work)
    }
}

/// The patterns of one schema, so that each is compiled once however often it is used.
#[derive(Default)]
pub(super) struct Patterns(Mutex<HashMap<String, Pattern>>);

impl Patterns {
    pub(super) fn compile(&self, pattern: &Value) -> Result<Pattern, ValidationError<'static>> {
        let invalid = || ValidationError::custom(format!("{pattern} is not a usable regular expression"));
        let text = pattern.as_str().ok_or_else(invalid)?;
        let mut known = self.0.lock();
        if !known.contains_key(text) {
            let shape = Shape::of(text).ok_or_else(invalid)?;
            let compiled = Compiled { text: text.into(), shape, engines: Default::default() };
            compiled.engine(0).ok_or_else(invalid)?;
            known.insert(text.into(), Pattern(Arc::new(compiled)));
        }
        Ok(known[text].clone())
    }
}

impl<'i> Keyword<'i, Metered> for Pattern {
    fn is_valid(&self, value: At<&'i Value>) -> bool {
        value.as_string().is_none_or(|text| self.0.matches(&text))
    }

    fn validate(&self, value: At<&'i Value>) -> Result<(), ValidationError<'i>> {
        match value.as_string() {
            Some(text) if !self.0.matches(&text) => {
                let shown = loom_journal::excerpt(&Value::from(text).to_string());
                Err(ValidationError::custom(format!("{shown} does not match \"{}\"", self.0.text)))
            }
            _ => Ok(()),
        }
    }
}
