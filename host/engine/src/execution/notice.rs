//! Mail from commands and other executions to an execution's driver.

use loom_journal::{
    ExecutionId, Fingerprint, FrameNo, Json, Millis, Status,
    payload::{ChildEnd, Verdict},
};
use loom_store::{Post, PostKind};
use serde::{Deserialize, Serialize};

/// Who gave a command, unless it was the host.
pub type By = Option<std::sync::Arc<str>>;

/// A notice that names a frame also names its execution, as the mailbox outlives a rollover.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Notice {
    Answer { execution: ExecutionId, frame: FrameNo, payload: Json, by: By },
    Verdict { execution: ExecutionId, frame: FrameNo, verdict: Verdict, by: By },
    ChildEnded { execution: ExecutionId, frame: FrameNo, status: Status, end: ChildEnd },
    Cancel { reason: String, force: bool, by: By },
    Retry { module: Option<Fingerprint>, by: By },
    Migrate { module: Fingerprint, by: By },
}

impl Notice {
    pub(crate) fn post(&self, to: ExecutionId, at: Millis, kind: PostKind) -> Post {
        let kind = if let Self::Cancel { force: true, .. } = self { PostKind::Final } else { kind };
        Post { to, at, kind, body: serde_json::to_string(self).expect("notices serialise") }
    }
}
