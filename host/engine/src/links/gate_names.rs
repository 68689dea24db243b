//! Which gate a name or an id means. A guess could send one person the link that was meant for another.

use std::collections::BTreeSet;

use loom_journal::{Frame, FrameNo, Interaction, State, Work, excerpt};

use super::Opening;

/// True if `frame` is a gate that has the name or the id `name`. `NAME#0` is the id of the first gate with a name.
pub fn is_gate_called(frame: &Frame, name: &str) -> bool {
    let Work::Gate(gate) = &frame.work else { return false };
    *gate.on == *name || frame.name() == name || *frame.id == *name.strip_suffix("#0").unwrap_or(name)
}

/// Finds the gate that `name` meant when the flow started `step`. `gets_links` tells whether a tool has `links`.
///
/// The gate may have closed, because an answer can come by another way before the mail has gone. That must not fail
/// the flow.
pub(super) fn gate_at_step(
    state: &State,
    step: FrameNo,
    name: &str,
    gets_links: &dyn Fn(&str) -> bool,
) -> Result<Opening, String> {
    let Some(latest) = (0..step.0).rev().map(FrameNo).find(|no| is_gate_called(&state[*no], name)) else {
        return Err(format!(
            "the flow has not opened the gate `{}`; open it before this step starts",
            excerpt(name)
        ));
    };
    let is_id = name.contains('#');
    if is_id {
        return Ok(Opening::of(state, latest));
    }

    let gate = only_gate_named(state, step, name, latest)?;
    // A flow that starts each step before its gate would send everybody the gate of the person before them.
    // The log no longer holds an earlier step's input, so each gate of another name may account for one such step.
    let is_open_meanwhile = |frame: &&Frame| {
        matches!(frame.work, Work::Gate(_))
            && !is_gate_called(frame, name)
            && frame.handed_over_at.is_none_or(|at| at >= state[gate].issued_at)
    };
    let other_gates = state.frames[..step.0 as usize].iter().filter(is_open_meanwhile).count();
    let frames_between = state.frames[gate.0 as usize..step.0 as usize].iter();
    let mut link_steps = frames_between.filter(|frame| frame.step().is_some() && gets_links(&frame.target));
    if let Some(earlier) = link_steps.nth(other_gates) {
        return Err(format!(
            "the step `{}` may have sent a link to the gate `{name}` already; to send another, give the id `{}`, or \
             else open the new gate before this step starts",
            earlier.id,
            numbered_id(&state[gate])
        ));
    }
    Ok(Opening::of(state, gate).asked_by(name))
}

/// Returns the one gate named `name` that was open when `step` started, or `latest` if none was.
fn only_gate_named(state: &State, step: FrameNo, name: &str, latest: FrameNo) -> Result<FrameNo, String> {
    let mut open = BTreeSet::new();
    let mut meant = latest;
    let mut was_open = false;
    for &interaction in &state.interactions {
        match interaction {
            Interaction::Issue(no) if no == step => {
                if open.len() > 1 {
                    return Err(format!(
                        "several gates named `{name}` are open; give each its own name, or give an id such as `{}`",
                        numbered_id(&state[latest])
                    ));
                }
                was_open = !open.is_empty();
                meant = open.first().copied().unwrap_or(latest);
            }
            Interaction::Issue(no) if is_gate_called(&state[no], name) => {
                if no < step {
                    open.insert(no);
                } else if was_open && open.is_empty() {
                    // The gate has closed while the step waited, and the flow has gone on.
                    break;
                } else {
                    return Err(format!(
                        "another gate named `{name}` has opened after this step started; open the gate first, or \
                         give the id `{}` if the link is for the earlier gate",
                        numbered_id(&state[meant])
                    ));
                }
            }
            Interaction::Issue(no) => {
                if let Work::Abandon(handle) = &state[no].work {
                    open.remove(handle);
                }
            }
            Interaction::HandOver(no) => {
                open.remove(&no);
            }
        }
    }
    Ok(meant)
}

/// The id of `gate`, in a form that cannot be taken for a name.
fn numbered_id(gate: &Frame) -> String {
    if gate.name() == &*gate.id { format!("{}#0", gate.id) } else { gate.id.to_string() }
}
