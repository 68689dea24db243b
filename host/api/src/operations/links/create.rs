//! Making a link for a gate that is open.

use loom_engine::{
    history::Redaction,
    links::{GatePage, Link, LinkTerms, Opening, is_gate_called},
};
use loom_journal::{FrameNo, Json, Millis, State, Work, excerpt, payload::Gate};
use loom_manifest::{Span, suggest};

use crate::{
    access::{Action, Caller},
    context::{Context, waiting::wait_for_first_suspension},
    error::{ErrorCode, Result},
    operations::operation::{Operation, Route, requests},
    views::responses,
};

/// How long a running execution gets to open the gate.
const GATE_WAIT: Span = Span(5000);

requests! {
    /// Makes a link with which somebody who has no token can see one open gate, and answer it once. It needs the
    /// action `read` as well as `answer`.
    CreateLink {
        /// The execution's id.
        id: String,
        /// The gate's name, or its id, such as `approval#1`.
        gate: String;
        /// Who the link is for. The log records this with the answer.
        #[serde(rename = "for")]
        recipient: String,
        /// How long the link lasts. By default it lasts until the gate times out, or for 7 days if the gate has
        /// no timeout.
        expires: Span
    }
}

responses! {
    /// An approval link. Loom does not store it.
    #[schemars(rename = "Link")]
    NewLink {
        /// Anybody who has this URL can answer the gate.
        url: String,
        /// When the link expires.
        expires_at: Millis
    }
}

impl Operation for CreateLink {
    type Output = NewLink;
    const ROUTE: Route = Route::post("/v1/executions/{id}/links", Action::Answer);

    async fn run(self, context: &Context, caller: &Caller) -> Result<NewLink> {
        let row = context.locate(caller, &self.id).await?;
        // The page shows the gate's view, and a link must give its maker nothing that they lack.
        caller.require(Action::Read)?;
        let engine = &context.engine;
        let public_url = engine.public_url().for_caller().map_err(|why| ErrorCode::Invalid.with(why))?;

        let mut state = context.fold(&row, None, Redaction::Exact, |state| state).await?;
        if open_gate(&state, &self.gate).is_err() && !state.status.is_terminal() {
            wait_for_first_suspension(context, &row.id, GATE_WAIT).await?;
            let row = context.locate(caller, &self.id).await?;
            state = context.fold(&row, None, Redaction::Exact, |state| state).await?;
        }
        let (frame, gate) = open_gate(&state, &self.gate)?;
        let catalog = engine.refresh_catalog().await?;
        GatePage::of(&catalog.views, &state.flow, gate).map_err(|why| ErrorCode::Invalid.with(why))?;

        let terms =
            LinkTerms::new(gate, self.recipient, self.expires).map_err(|why| ErrorCode::Invalid.with(why))?;
        let maker = Json::of(&caller.maker());
        let mut link = Link::new(Opening::of(&state, frame), &terms, engine.now(), Some(maker));
        // A JWT cannot be revoked, so its expiry is all that ends its holder's rights.
        link.expires_at = link.expires_at.min(caller.expires_at().unwrap_or(Millis::MAX));
        Ok(NewLink {
            url: link.url(&engine.keys().notary().await?, &public_url),
            expires_at: link.expires_at,
        })
    }
}

/// Finds the one open gate that has the name or the id `name`.
fn open_gate<'a>(state: &'a State, name: &str) -> Result<(FrameNo, &'a Gate)> {
    let mut open = Vec::new();
    for &no in &state.open {
        if let Work::Gate(gate) = &state[no].work
            && state[no].settled.is_none()
            && state.wants_work(no)
            && !state.is_imported
        {
            open.push((no, &**gate));
        }
    }
    let mut meant = open.iter().filter(|(no, _)| is_gate_called(&state[*no], name));
    match (meant.next(), meant.next()) {
        (Some(only), None) => Ok(*only),
        (Some(_), Some((second, _))) => Err(ErrorCode::Conflict.with(format!(
            "{} has several open gates named `{name}`; give an id, such as `{name}#0` or `{}`",
            state.id, state[*second].id
        ))),
        (None, _) => {
            let name = excerpt(name);
            let hint = suggest(&name, open.iter().map(|(no, _)| &state[*no].id));
            Err(ErrorCode::NotFound.with(format!("{} has no open gate `{name}`; {hint}", state.id)))
        }
    }
}
