//! Reads the state of a chain, which is an execution and its successors.

use loom_api::{Result, operations::Show, views::StateView};
use loom_journal::{ExecutionId, FrameKind};
use loom_server::Client;

/// Returns the state of the execution `id` itself, even if it has a successor. The state has every frame.
pub(super) async fn read_state(client: &Client, id: &ExecutionId) -> Result<StateView> {
    client.call(Show { id: id.with_generation(), limit: Some(u32::MAX), ..Show::default() }).await
}

/// Returns the states of `first` and of all its successors, in order.
pub(super) async fn read_chain(client: &Client, first: &ExecutionId) -> Result<Vec<StateView>> {
    let mut chain = Vec::new();
    let mut next = Some(first.clone());
    while let Some(id) = next {
        let state = read_state(client, &id).await?;
        next = state.successor.clone();
        chain.push(state);
    }
    Ok(chain)
}

/// Returns the ids of a chain's steps, in the order in which the flow called them.
pub(super) fn step_ids(chain: &[StateView]) -> Vec<String> {
    let frames = chain.iter().flat_map(|state| &state.frames);
    frames.filter(|frame| frame.kind == FrameKind::Step).map(|frame| frame.id.to_string()).collect()
}
