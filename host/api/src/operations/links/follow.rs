//! What the holder of a link can do: look at its gate, and answer it.
//!
//! The holder is a stranger, so nothing here tells them of the execution beyond the gate's own page.

use loom_engine::{
    commands::{self, Answer, ReplyTarget},
    history::Redaction,
    links::{GatePage, Link},
};
use loom_journal::{Digest, Json, Millis, Sequence, Work};
use loom_manifest::view::{Drawing, FieldValues};
use loom_store::QuestionKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    access::{Caller, Grant, Maker},
    context::Context,
    error::{Error, ErrorCode, Result},
    operations::{
        ActOutcome, ViewFrame,
        operation::{Operation, Route, requests},
    },
    views::responses,
};

const PATH: &str = "/links/{token}";
/// The name that the log records for a link's holder, before who the link was for.
const HOLDER: &str = "link";

requests! {
    /// Returns what a link's page shows. This changes nothing.
    OpenLink {
        /// The last segment of the link's URL.
        token: String
    }

    /// Answers a link's gate with a button or a form of its page.
    AnswerLink {
        /// The last segment of the link's URL.
        #[serde(skip)]
        token: String,
        /// The id of the button or the form.
        component: String,
        /// The `sequence` of the frame that the user saw.
        sequence: Sequence,
        /// The `digest` of that frame.
        digest: String,
        /// Makes the request safe to repeat.
        action_id: String;
        /// What the user has entered in the form.
        values: FieldValues
    }
}

/// Whether a link can answer its gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    /// It can.
    Open,
    /// The gate has been answered, or has closed in another way.
    Closed,
    /// The link's time has run out.
    Expired,
    /// This server did not make the link, or its maker has been revoked.
    Invalid,
}

responses! {
    /// What a link's page shows. Only an open link has more than a state and a message.
    LinkPage {
        /// Whether the link can answer.
        state: LinkState;
        /// Why it cannot, for its holder.
        message: String,
        /// Who the link is for.
        #[serde(rename = "for")]
        recipient: String,
        /// When the link expires.
        expires_at: Millis,
        /// The gate's view and its controls.
        frame: ViewFrame
    }
}

/// Why a link does nothing.
#[derive(Clone, Copy)]
enum DeadLink {
    Unknown,
    Revoked,
    Expired,
    Closed,
}

impl DeadLink {
    fn state(self) -> LinkState {
        match self {
            Self::Unknown | Self::Revoked => LinkState::Invalid,
            Self::Expired => LinkState::Expired,
            Self::Closed => LinkState::Closed,
        }
    }

    fn message(self) -> &'static str {
        match self {
            Self::Unknown => "The link is incomplete or has been changed. Check that you have all of it.",
            Self::Revoked => "This server does not accept the link's sender now. Ask them for a new link.",
            Self::Expired => "The link has expired. Ask its sender for a new one.",
            Self::Closed => "The request has already been answered, has timed out or has been withdrawn.",
        }
    }
}

impl From<DeadLink> for Error {
    fn from(dead: DeadLink) -> Self {
        let code = if dead.state() == LinkState::Invalid { ErrorCode::NotFound } else { ErrorCode::Conflict };
        code.with(dead.message())
    }
}

/// A link whose gate waits for an answer.
struct LiveLink {
    link: Link,
    holder: Caller,
    view_digest: Digest,
    /// The gate's view, with its sensitive fields masked.
    view: Option<Json>,
    page: GatePage,
    sequence: Sequence,
}

impl LiveLink {
    async fn find(context: &Context, token: &str) -> Result<std::result::Result<Self, DeadLink>> {
        let engine = &context.engine;
        let notary = engine.keys().existing_notary().await?;
        let Some(link) = notary.and_then(|notary| Link::from_token(&notary, token)) else {
            return Ok(Err(DeadLink::Unknown));
        };
        let Some(holder) = holder_of(context, &link).await? else { return Ok(Err(DeadLink::Revoked)) };
        if link.expires_at <= engine.now() {
            return Ok(Err(DeadLink::Expired));
        }

        let opening = &link.opening;
        let row = context.store().find(&opening.execution).await?;
        let Some(row) = row.filter(|row| !row.is_closed() && !row.is_shredded) else {
            return Ok(Err(DeadLink::Closed));
        };
        // This costs far less than a fold. And only the store knows of an answer that the log does not have yet.
        let question = context.store().find_question(&row.id, QuestionKind::Answer, &opening.gate_id).await?;
        let Some(question) = question.filter(|question| question.frame == opening.frame) else {
            return Ok(Err(DeadLink::Closed));
        };
        let state = context.fold(&row, None, Redaction::Exact, |state| state).await?;
        let Some(gate) = opening.gate_in(&state) else { return Ok(Err(DeadLink::Closed)) };
        let view_digest = state.view_digest(opening.frame);
        if question.digest != view_digest {
            return Ok(Err(DeadLink::Closed));
        }

        let mut view = gate.view.clone();
        if state.is_sensitive {
            let masked = context.fold(&row, None, Redaction::Masked, |state| state).await?;
            view = match masked.frame(opening.frame).map(|frame| &frame.work) {
                Some(Work::Gate(gate)) => gate.view.clone(),
                _ => None,
            };
        }
        let catalog = engine.refresh_catalog().await?;
        let page = GatePage::of(&catalog.views, &state.flow, gate)
            .map_err(|why| ErrorCode::Unavailable.with(why))?;
        Ok(Ok(Self { link, holder, view_digest, view, page, sequence: state.sequence }))
    }

    /// Draws the page as of `sequence`, and returns it with its digest.
    async fn draw(&self, context: &Context, sequence: Sequence) -> Result<(Drawing, Digest)> {
        let drawing = self.page.draw(self.view.as_ref(), sequence);
        let seen = [Json::of(&self.link).text().as_bytes(), &drawing.substance].concat();
        let digest = context.engine.keys().notary().await?.digest("link page", &seen);
        Ok((drawing, digest))
    }
}

/// The caller that the holder of `link` acts as, unless the link's maker has been revoked.
async fn holder_of(context: &Context, link: &Link) -> Result<Option<Caller>> {
    let maker = match &link.maker {
        Some(maker) => serde_json::from_str::<Maker>(maker.text()).ok(),
        None => Some(Caller::new(HOLDER, Grant::default()).maker()),
    };
    let Some(maker) = maker else { return Ok(None) };
    let recipient = link.recipient.as_deref();
    let name = recipient.map_or(HOLDER.into(), |recipient| format!("{HOLDER}:{recipient}"));
    Ok(context.tokens().is_live(&maker).await?.then(|| Caller::for_link(&name, &maker, recipient)))
}

/// Replaces an error that could name the execution or the store.
fn for_holder(error: Error) -> Error {
    match error.code {
        // An erasure or a deletion has overtaken the request, or another answer has.
        ErrorCode::Conflict | ErrorCode::NotFound => DeadLink::Closed.into(),
        ErrorCode::Invalid => error,
        code => {
            tracing::warn!(%error, "the request of an approval link has failed");
            code.with("The server cannot handle this link now. Try again later.")
        }
    }
}

impl Operation for OpenLink {
    type Output = LinkPage;
    const ROUTE: Route = Route::get_with_any_token(PATH);

    async fn run(self, context: &Context, _: &Caller) -> Result<LinkPage> {
        let live = match LiveLink::find(context, &self.token).await.map_err(for_holder)? {
            Ok(live) => live,
            Err(dead) => {
                let message = Some(dead.message().into());
                return Ok(LinkPage {
                    state: dead.state(),
                    message,
                    recipient: None,
                    expires_at: None,
                    frame: None,
                });
            }
        };
        let (drawing, digest) = live.draw(context, live.sequence).await.map_err(for_holder)?;
        let frame = ViewFrame {
            name: live.page.view_name.unwrap_or(HOLDER.into()),
            execution_id: None,
            sequence: live.sequence,
            digest,
            ended: false,
            root: drawing.root,
        };
        Ok(LinkPage {
            state: LinkState::Open,
            message: None,
            recipient: live.link.recipient,
            expires_at: Some(live.link.expires_at),
            frame: Some(frame),
        })
    }
}

impl Operation for AnswerLink {
    type Output = ActOutcome;
    const ROUTE: Route = Route::post_with_any_token(PATH);

    async fn run(self, context: &Context, _: &Caller) -> Result<ActOutcome> {
        // Only the very same request is a repeat. Somebody who now presses another button must not be told that it worked.
        let once = Digest::of(&[b"link", self.token.as_bytes(), Json::of(&self).text().as_bytes()]);
        let result = self.answer(context, once).await;
        let is_dead = result.as_ref().is_err_and(|error| error.code == ErrorCode::Conflict);
        let was_accepted =
            async { context.store().find_answered(once).await.map_err(|it| for_holder(it.into())) };
        if !is_dead || was_accepted.await?.is_none() {
            result?;
        }
        Ok(ActOutcome::accepted())
    }
}

impl AnswerLink {
    async fn answer(&self, context: &Context, once: Digest) -> Result<()> {
        let live = LiveLink::find(context, &self.token).await.map_err(for_holder)??;
        let (drawing, digest) =
            live.draw(context, self.sequence.min(live.sequence)).await.map_err(for_holder)?;
        if digest.to_string() != self.digest {
            return Err(ErrorCode::Conflict.with("The page has changed. Load it again."));
        }
        let Some(control) = drawing.controls.get(&self.component) else {
            return Err(ErrorCode::Invalid.with("the page has no such button or form"));
        };
        let payload = live.page.answer(control, &self.values.clone().unwrap_or_default());
        let answer = Answer {
            payload: payload.map_err(|why| ErrorCode::Invalid.with(why))?,
            reply_target: ReplyTarget::ByDigest(live.view_digest),
            by: live.holder.by(),
            once: Some(once),
        };
        let id = live.link.opening.execution.with_generation();
        let replied = commands::resume(&context.engine, &id, &live.link.opening.gate_id, answer).await;
        replied.map(drop).map_err(|error| for_holder(error.into()))
    }
}
