//! Checking a log one event at a time: each event's link, signature and value, and that the events fold.

use loom_engine::{Error, Result, history::Opener};
use loom_journal::{
    BrokenEvent, DamagedEvent, ExecutionId, Link, PublicKey, Record, Sequence, State, Verifier,
};

use super::report::Audit;

/// Why an audit stops early.
pub(super) enum AuditError {
    /// An event is not as it was written. This becomes the audit's finding.
    Broken(BrokenEvent),
    /// The audit could not be carried out. This goes back to the caller as an error.
    Failed(Error),
}

pub(super) type CheckResult<T = ()> = std::result::Result<T, AuditError>;

impl AuditError {
    /// `reason` finishes a sentence that begins "event N".
    pub(super) fn broken(sequence: Sequence, reason: impl Into<String>) -> Self {
        Self::Broken(BrokenEvent { sequence, reason: reason.into() })
    }

    pub(super) fn damaged(damaged: &DamagedEvent) -> Self {
        Self::broken(damaged.sequence, format!("is damaged: {}", damaged.reason))
    }
}

impl From<loom_store::Fault> for AuditError {
    fn from(fault: loom_store::Fault) -> Self {
        Self::Failed(fault.into())
    }
}

/// The progress of the check of one log.
pub(super) struct LogCheck<'a> {
    id: &'a ExecutionId,
    flow: &'a str,
    verifier: Verifier<'a>,
    checks_signatures: bool,
    state: Option<State>,
    /// A link that some event must have. This becomes `None` once such an event is found.
    expected_link: Option<&'a str>,
}

impl<'a> LogCheck<'a> {
    pub(super) fn new(
        id: &'a ExecutionId,
        flow: &'a str,
        keys: &'a [PublicKey],
        expected_link: Option<&'a str>,
    ) -> Self {
        let verifier = Verifier::new(flow, keys);
        Self { id, flow, verifier, checks_signatures: !keys.is_empty(), state: None, expected_link }
    }

    /// The sequence of the event that must come next.
    pub(super) fn next_sequence(&self) -> Sequence {
        self.verifier.next
    }

    /// The link of the last event that was added.
    pub(super) fn last_link(&self) -> Link {
        self.verifier.link
    }

    /// The fold of the events that have been added. It is `None` before the first event.
    pub(super) fn state(&self) -> Option<&State> {
        self.state.as_ref()
    }

    /// Checks the next event of the log.
    pub(super) async fn add(&mut self, record: Record, opener: &mut Opener<'_>) -> CheckResult {
        self.verifier.check(&record).map_err(AuditError::Broken)?;
        if self.expected_link.is_some_and(|link| link.eq_ignore_ascii_case(&self.last_link().to_string())) {
            self.expected_link = None;
        }
        match self.fold(record, opener).await {
            Ok(()) => Ok(()),
            Err(Error::Damaged(damaged)) => Err(AuditError::damaged(&damaged)),
            Err(error) => Err(AuditError::Failed(error)),
        }
    }

    async fn fold(&mut self, record: Record, opener: &mut Opener<'_>) -> Result<()> {
        let event = opener.open(record).await?.decode()?;
        match &mut self.state {
            Some(state) => state.apply(&event)?,
            None => self.state = Some(State::new(self.id.clone(), self.flow.into(), &event)?),
        }
        Ok(())
    }

    /// Makes the report. `result` is how the caller's checks ended, and `unopened` is why the log's sealed values
    /// could not be opened, if they could not.
    pub(super) fn finish(self, result: CheckResult, unopened: Option<String>) -> Result<Audit> {
        let broken = match result.and_then(|()| self.check_whole_log()) {
            Ok(()) => None,
            Err(AuditError::Broken(broken)) => Some(broken),
            Err(AuditError::Failed(error)) => return Err(error),
        };
        let intact_events = match &broken {
            Some(broken) => broken.sequence.0,
            None => self.next_sequence().0,
        };
        Ok(Audit {
            execution_id: self.id.clone(),
            ok: broken.is_none(),
            events: intact_events,
            link: self.last_link().to_string(),
            signed: self.verifier.signed,
            signatures_checked: self.checks_signatures,
            values_checked: unopened.is_none(),
            unopened,
            broken,
        })
    }

    /// Checks that the events were the log of this execution, and that one of them had the expected link.
    fn check_whole_log(&self) -> CheckResult {
        self.verifier.check_owner(self.id).map_err(AuditError::Broken)?;
        if self.expected_link.is_some() {
            let reason = "is missing, or an earlier event was replaced: no event has the expected link";
            return Err(AuditError::broken(self.next_sequence(), reason));
        }
        Ok(())
    }
}
