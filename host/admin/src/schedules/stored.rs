//! Reading and writing a schedule, whether a manifest declares it or it was made at run time.

use loom_engine::{Engine, Error, Result, commands::StartRequest, storage::open_text};
use loom_journal::{ExecutionId, Json, Millis, present};
use loom_manifest::ScheduleSpec;
use loom_store::{ScheduleRow, VersionedValue};
use serde::{Deserialize, Serialize};

/// How far a schedule has got. It is stored as JSON, so the names of its fields are part of the storage format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// The time of the latest occurrence that was started or skipped.
    pub(super) at: Millis,
    /// The latest run that was started.
    pub(super) last: Option<ExecutionId>,
    /// True if that run has been cancelled because the schedule is due again.
    pub(super) is_cancelled: bool,
    /// True if the schedule skips every occurrence.
    #[serde(default)]
    pub(super) is_paused: bool,
    /// True while the deployment refuses the run that is due.
    #[serde(default)]
    pub(super) is_refused: bool,
}

/// What a run-time schedule's row holds in its `body`.
#[derive(Serialize, Deserialize)]
pub(super) struct Body {
    pub(super) spec: ScheduleSpec,
    /// This is apart from `spec`, so that its numbers keep their digits.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub(super) input: Option<Json>,
    pub(super) subject: Option<String>,
}

/// Where a schedule's cursor was read from.
pub(super) enum Origin {
    /// A manifest declares the schedule, and its cursor has this revision.
    Manifest(u64),
    Row(Box<ScheduleRow>),
}

/// A schedule, as it was read from the store.
pub struct Schedule {
    /// The schedule's name, without its tenant.
    pub name: String,
    /// The schedule's settings.
    pub spec: ScheduleSpec,
    /// The input of its runs, if it has one.
    pub input: Option<Json>,
    /// The subject of its runs.
    pub subject: Option<String>,
    pub(super) cursor: Cursor,
    pub(super) had_damaged_cursor: bool,
    pub(super) origin: Origin,
}

fn cursor_key(name: &str) -> String {
    format!("#schedule/{name}")
}

/// Returns the cursor, and true if the stored text is damaged.
fn parse_cursor(engine: &Engine, name: &str, text: Option<&str>) -> (Cursor, bool) {
    match text.map_or(Ok(Cursor::default()), serde_json::from_str) {
        Ok(cursor) => (cursor, false),
        // It is not known which past occurrences have run, so none of them is started.
        Err(_) => {
            tracing::error!("the cursor of [schedules.{name}] was damaged, so the schedule goes on from now");
            (Cursor { at: engine.now(), ..Cursor::default() }, true)
        }
    }
}

impl Schedule {
    /// Returns `None` if no manifest declares the schedule `name`.
    pub(super) async fn read_declared(engine: &Engine, name: &str) -> Result<Option<Self>> {
        let Some(declared) = engine.catalog().schedules.get(name).cloned() else { return Ok(None) };
        let stored = engine.store().get_value(&cursor_key(name)).await?;
        let (mut cursor, had_damaged_cursor) = parse_cursor(engine, name, stored.value.as_deref());
        cursor.at = cursor.at.max(declared.since);
        Ok(Some(Self {
            name: name.into(),
            input: declared.spec.input.as_ref().map(Json::of),
            spec: declared.spec,
            subject: None,
            cursor,
            had_damaged_cursor,
            origin: Origin::Manifest(stored.revision),
        }))
    }

    /// Decrypts and parses the row of a run-time schedule.
    pub(super) async fn open(engine: &Engine, row: ScheduleRow) -> Result<Self> {
        let key = match &row.wrapped_key {
            Some(wrapped) => engine.keys().unseal(wrapped).await?,
            None => None,
        };
        let body =
            open_text(key.as_deref(), row.body.clone()).and_then(|text| serde_json::from_str(&text).ok());
        let Some(Body { spec, input, subject }) = body else {
            return Err(Error::Locked(format!("the schedule `{}` cannot be read; set it again", row.name)));
        };
        let name = ExecutionId::from(&*row.name).without_tenant().to_owned();
        let (cursor, had_damaged_cursor) = parse_cursor(engine, &name, Some(&row.cursor));
        Ok(Self {
            name,
            spec,
            input,
            subject,
            cursor,
            had_damaged_cursor,
            origin: Origin::Row(Box::new(row)),
        })
    }

    /// Stores the cursor, and when the schedule is next due. Returns false if somebody has changed the schedule
    /// since it was read.
    pub(super) async fn save(&self, engine: &Engine, due_at: Option<Millis>) -> Result<bool> {
        let cursor = Json::of(&self.cursor).text().to_owned();
        Ok(match &self.origin {
            Origin::Manifest(revision) => {
                let new = VersionedValue { revision: revision + 1, value: Some(cursor) };
                engine.store().swap_value(&cursor_key(&self.name), new).await?
            }
            Origin::Row(row) => {
                let revision = engine.clock().entropy().to_string();
                let due_at = due_at.filter(|_| !self.cursor.is_paused);
                let is_refused = self.is_refused();
                let new = ScheduleRow { revision, due_at, cursor, is_refused, ..(**row).clone() };
                engine.store().swap_schedule(Some(&row.revision), new.into()).await?
            }
        })
    }

    /// The request that starts the run of the occurrence at `time`.
    pub(super) fn start_request(&self, time: Millis) -> StartRequest {
        let mut request = StartRequest::scheduled(&self.name, &self.spec, time);
        if let Some(input) = &self.input {
            request.input = ScheduleSpec::fill_in_time(input.text(), time);
        }
        StartRequest { subject: self.subject.clone(), ..request }
    }

    /// True if a manifest declares the schedule.
    pub fn is_in_manifest(&self) -> bool {
        matches!(self.origin, Origin::Manifest(_))
    }

    /// True if the schedule skips every occurrence.
    pub fn is_paused(&self) -> bool {
        self.cursor.is_paused
    }

    /// True if an occurrence is due, and the deployment has refused to start its run.
    pub fn is_refused(&self) -> bool {
        self.cursor.is_refused && !self.is_paused()
    }

    /// The next occurrence that has not been started or skipped. A paused schedule has none.
    pub fn next_at(&self) -> Option<Millis> {
        self.spec.next_after(self.cursor.at).filter(|_| !self.is_paused())
    }

    /// The latest run that an occurrence has started.
    pub fn last_run(&self) -> Option<&ExecutionId> {
        self.cursor.last.as_ref()
    }
}
