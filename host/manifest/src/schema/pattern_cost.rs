//! Working out what it costs to compile and to match a schema's regular expressions.
//!
//! A regex engine cannot report its work, so a match is charged in advance for the most that it could take.

use fancy_regex::{Assertion, Expr};

/// A match is tried with each of these limits on backtracking in turn, so that an easy match is charged little.
pub(super) const BACKTRACK_LIMITS: [usize; 7] = [8, 64, 512, 4096, 1 << 15, 1 << 18, 1 << 21];
/// The only limit on backtracking for `patternProperties`, because the validator matches those patterns itself.
pub(super) const NAME_BACKTRACK_LIMIT: usize = 512;
/// This many steps of an automaton cost one unit of work. A step moves one state over one byte.
const STEPS_PER_UNIT: u64 = 32;
/// This many steps of the backtracking engine cost one unit of work. Its steps are slower.
const BACKTRACKING_STEPS_PER_UNIT: u64 = 4;

/// An upper bound on the steps of a match: `states` times the text's length raised to the power `degree`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct MatchCost {
    states: u64,
    degree: u32,
}

impl MatchCost {
    /// The units of work for matching `text`.
    pub(super) fn work(self, text: &str) -> u64 {
        let passes = (text.len() as u64 + 1).saturating_pow(self.degree);
        passes.saturating_mul(self.states) / STEPS_PER_UNIT
    }

    /// A bound on the cost of both matches together.
    pub(super) fn plus(self, other: Self) -> Self {
        Self { states: self.states.saturating_add(other.states), degree: self.degree.max(other.degree) }
    }
}

/// A regular expression, with what it costs.
pub(super) struct ParsedPattern {
    /// The pattern, translated to the syntax of fancy-regex.
    pub(super) source: String,
    /// About how many bytes the compiled pattern takes.
    pub(super) compiled_bytes: u64,
    /// The cost of one try from one starting point in the text.
    cost: MatchCost,
    may_backtrack: bool,
    /// The number of states, if the pattern backtracks but [cannot scan freely](can_scan_freely).
    per_iteration_states: Option<u64>,
}

impl ParsedPattern {
    /// Parses `pattern`. Returns `None` if it is not an ECMA-262 regular expression.
    pub(super) fn parse(pattern: &str) -> Option<Self> {
        let source = jsonschema_regex::to_rust_regex(pattern).ok()?.into_owned();
        let tree = Expr::parse_tree(&source).ok()?.expr;
        // These extensions of the engine are recursive, and their cost has no simple bound.
        if tree.has_descendant_or_self(|expr| matches!(expr, Expr::SubroutineCall(_) | Expr::Absent(_))) {
            return None;
        }
        // A Unicode class is an automaton of its own, with hundreds of states.
        let bytes_per_state = if source.contains("\\p") || source.contains("\\P") { 4096 } else { 64 };
        let may_backtrack = tree.has_descendant_or_self(rereads_text);
        let mut is_anchored = false;
        Some(Self {
            compiled_bytes: states(&tree).saturating_mul(bytes_per_state).saturating_add(4096),
            cost: MatchCost { states: live_states(&tree, &mut is_anchored).max(1), degree: degree(&tree) },
            may_backtrack,
            per_iteration_states: (may_backtrack && !can_scan_freely(&tree)).then(|| states(&tree)),
            source,
        })
    }

    /// The cost of a match that backtracks at most `limit` times.
    fn cost_within(&self, limit: usize) -> MatchCost {
        match limit / BACKTRACK_LIMITS[0] {
            // The search for a starting point reads the whole text.
            0 | 1 => MatchCost { degree: self.cost.degree.max(1), ..self.cost },
            tries => MatchCost { states: self.cost.states.saturating_mul(tries as u64), ..self.cost },
        }
    }

    /// The units of work for matching `text` while backtracking at most `limit` times.
    pub(super) fn work(&self, text: &str, limit: usize) -> u64 {
        let mut work = self.cost_within(limit).work(text);
        if let Some(states) = self.per_iteration_states {
            // Each iteration of this pattern's loops is either backtracked over or part of the match. That gives
            // a second bound, which may be lower.
            let iterations = (text.len() + limit) as u64;
            work = work.min(states.saturating_mul(iterations) / BACKTRACKING_STEPS_PER_UNIT);
        }
        work.saturating_add(limit as u64)
    }

    /// The cost of matching a member's name, when this pattern is in `patternProperties`.
    pub(super) fn name_cost(&self) -> MatchCost {
        let search = self.cost_within(0);
        if self.may_backtrack { search.plus(self.cost_within(NAME_BACKTRACK_LIMIT)) } else { search }
    }
}

fn saturating_sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

/// True if `expr` reads text that another part of the pattern reads too.
fn rereads_text(expr: &Expr) -> bool {
    matches!(expr, Expr::LookAround(..) | Expr::Backref { .. })
}

/// True if `expr` can read any amount of text without adding to the engine's count of backtracks.
///
/// A loop that holds a lookaround cannot do that, because the engine saves a backtrack point in each iteration.
fn can_scan_freely(expr: &Expr) -> bool {
    let is_loop = |expr: &Expr| matches!(expr, Expr::Repeat { hi: usize::MAX, .. });
    match expr {
        Expr::Backref { .. } => true,
        Expr::LookAround(..) | Expr::AtomicGroup(_) if expr.has_descendant_or_self(is_loop) => true,
        _ if is_loop(expr) && !expr.has_descendant_or_self(rereads_text) => true,
        _ => expr.children_iter().any(can_scan_freely),
    }
}

fn is_one_character(expr: &Expr) -> bool {
    matches!(expr, Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. })
}

/// How many states `expr` has, once each counted repetition such as `{3}` is written out.
fn states(expr: &Expr) -> u64 {
    match expr {
        Expr::Repeat { child, lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi };
            states(child).saturating_mul(copies.max(1) as u64)
        }
        _ => saturating_sum(expr.children_iter().map(states)).max(1),
    }
}

/// How many of the states of `expr` can be live at once.
///
/// `is_anchored` is true while `expr` can begin at only one position in the text. It is updated for whatever
/// follows `expr`. For example, `^.{1,1000}` is anchored, and so is in one state at a time.
fn live_states(expr: &Expr, is_anchored: &mut bool) -> u64 {
    match expr {
        Expr::Assertion(Assertion::StartText) => {
            *is_anchored = true;
            0
        }
        Expr::Concat(_) | Expr::Group(_) => {
            saturating_sum(expr.children_iter().map(|child| live_states(child, is_anchored)))
        }
        // Literal text at a known position is compared once, so a list of words costs one state for each word.
        _ if *is_anchored && is_one_character(expr) => 0,
        Expr::Alt(branches) => {
            let was_anchored = std::mem::take(is_anchored);
            saturating_sum(
                branches.iter().map(|branch| live_states(branch, &mut was_anchored.clone()).max(1)),
            )
        }
        Expr::Repeat { child, lo, hi, .. } if *is_anchored && is_one_character(child) => {
            *is_anchored = lo == hi;
            1
        }
        _ => {
            *is_anchored &= matches!(expr, Expr::LookAround(..));
            states(expr)
        }
    }
}

/// The power of the text's length in the cost of one try. Each iteration of a loop may scan the text again.
fn degree(expr: &Expr) -> u32 {
    match expr {
        Expr::Backref { .. } => 1,
        Expr::Repeat { child, hi: usize::MAX, .. } => 1 + rescan_degree(child),
        _ => expr.children_iter().map(degree).max().unwrap_or(0),
    }
}

/// The highest [`degree`] among the lookarounds and backreferences in `expr`.
fn rescan_degree(expr: &Expr) -> u32 {
    if rereads_text(expr) { degree(expr) } else { expr.children_iter().map(rescan_degree).max().unwrap_or(0) }
}
