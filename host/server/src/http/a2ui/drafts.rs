//! The progress of running steps, as the lines that follow a `stream` component's text.
//!
//! A2UI can replace a value, but cannot append to one. A draft is therefore a list of short lines, and a delta sends
//! only the lines that it changes.

use std::{collections::VecDeque, sync::Arc};

use loom_engine::notify::Delta;
use loom_journal::ExecutionId;
use serde_json::{Value, json};

use super::markdown;

/// The most executions whose progress is shown at once. A further one takes the place of the oldest.
const MAX_DRAFTS: usize = 8;
/// A draft that has this many lines starts again.
const MAX_LINES: usize = 1000;
/// A line of this length ends at its next space. It ends in any case at twice this length.
const LONG_LINE_BYTES: usize = 1000;
/// How many replaced attempts a draft remembers.
const MAX_REPLACED: usize = 64;

/// One draft for each execution that has reported progress.
#[derive(Default)]
pub(super) struct Drafts {
    drafts: Vec<Draft>,
    /// How many drafts have been started.
    started: usize,
}

/// A change to the client's list of drafts.
pub(super) struct Update {
    /// Starts at the list.
    pub(super) path: String,
    pub(super) value: Value,
}

#[derive(Clone, PartialEq)]
struct Attempt {
    step: Arc<str>,
    number: u32,
}

struct Draft {
    execution: ExecutionId,
    /// Whose text is shown. It is `None` until the first delta.
    attempt: Option<Attempt>,
    /// Two steps that run at once would otherwise keep replacing each other's text.
    replaced: VecDeque<Attempt>,
    finished_lines: usize,
    last_line: String,
}

impl Drafts {
    pub(super) fn add(&mut self, delta: &Delta) -> Vec<Update> {
        let position = self.position_of(&delta.execution_id);
        let draft = &mut self.drafts[position];
        let attempt = Attempt { step: delta.step.clone(), number: delta.attempt };
        if draft.replaced.contains(&attempt) {
            return Vec::new();
        }
        let mut updates = Vec::new();
        if draft.switch_to(attempt) {
            updates.push(draft.clear(position));
        }
        for character in delta.delta.chars() {
            let length = draft.last_line.len();
            if character != '\n' {
                draft.last_line.push(character);
            }
            let is_full = length >= 2 * LONG_LINE_BYTES || (length >= LONG_LINE_BYTES && character == ' ');
            if character == '\n' || is_full {
                updates.extend(draft.show_last_line(position));
                draft.finish_line();
            }
            if draft.finished_lines == MAX_LINES {
                updates = vec![draft.clear(position)];
            }
        }
        updates.extend(draft.show_last_line(position));
        updates
    }

    /// Returns the position of the execution's draft, and starts that draft if there is none.
    fn position_of(&mut self, execution: &ExecutionId) -> usize {
        if let Some(position) = self.drafts.iter().position(|draft| draft.execution == *execution) {
            return position;
        }
        let draft = Draft {
            execution: execution.clone(),
            attempt: None,
            replaced: VecDeque::new(),
            finished_lines: 0,
            last_line: String::new(),
        };
        let position = self.started % MAX_DRAFTS;
        self.started += 1;
        match self.drafts.get_mut(position) {
            Some(oldest) => *oldest = draft,
            None => self.drafts.push(draft),
        }
        position
    }
}

impl Draft {
    /// Returns true if the draft did not already show `attempt`.
    fn switch_to(&mut self, attempt: Attempt) -> bool {
        if self.attempt.as_ref() == Some(&attempt) {
            return false;
        }
        self.replaced.extend(self.attempt.replace(attempt));
        if self.replaced.len() > MAX_REPLACED {
            self.replaced.pop_front();
        }
        true
    }

    fn clear(&mut self, position: usize) -> Update {
        self.finished_lines = 0;
        self.last_line.clear();
        Update { path: position.to_string(), value: json!({"lines": []}) }
    }

    /// Returns `None` for an empty line. A renderer sets lines apart anyway.
    fn show_last_line(&self, position: usize) -> Option<Update> {
        (!self.last_line.is_empty()).then(|| Update {
            path: format!("{position}/lines/{}", self.finished_lines),
            value: json!({"text": markdown::plain(&self.last_line)}),
        })
    }

    fn finish_line(&mut self) {
        self.finished_lines += usize::from(!self.last_line.is_empty());
        self.last_line.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(drafts: &mut Drafts, attempt: u32, text: &str) -> Vec<String> {
        let execution_id = ExecutionId("e".into());
        let delta = Delta { execution_id, step: "write".into(), attempt, delta: text.into() };
        drafts.add(&delta).iter().map(|update| format!("{} {}", update.path, update.value)).collect()
    }

    #[test]
    fn a_delta_sends_its_own_lines_and_a_retry_starts_again() {
        let drafts = &mut Drafts::default();
        assert_eq!(add(drafts, 1, "a"), [r#"0 {"lines":[]}"#, r#"0/lines/0 {"text":"a"}"#]);
        assert_eq!(add(drafts, 1, "b\n\nc"), [r#"0/lines/0 {"text":"ab"}"#, r#"0/lines/1 {"text":"c"}"#]);
        assert_eq!(add(drafts, 2, "d"), [r#"0 {"lines":[]}"#, r#"0/lines/0 {"text":"d"}"#]);
        assert!(add(drafts, 1, "late").is_empty());
    }

    #[test]
    fn a_long_draft_costs_no_more_for_each_delta() {
        let drafts = &mut Drafts::default();
        add(drafts, 1, &"x".repeat(100 * LONG_LINE_BYTES));
        assert!(add(drafts, 1, "y").concat().len() < 3 * LONG_LINE_BYTES);
        assert!(add(drafts, 1, &"z\n".repeat(5 * MAX_LINES)).len() <= MAX_LINES);
    }
}
