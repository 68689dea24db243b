//! Starting flows by the clock.
//!
//! An occurrence's execution is named after its time, so any number of nodes may start it, any
//! number of times, and it runs once. Each schedule's cursor only saves them from trying for ever.

use croner::Cron;
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use loom_journal::{ExecutionId, Json, Millis};
use loom_store::Keyed;
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Error, Launch, Result, StartRequest,
    manifest::{CatchUp, Overlap, ScheduleSpec},
};

/// Stands for the occurrence's time, in any string of a schedule's input.
const SCHEDULED_AT: &str = "${scheduledAt}";
/// An occurrence that is found later than this was missed.
const GRACE: Millis = 60_000;
/// How often a schedule that waits for its last run looks again.
const RECHECK: Millis = 250;

/// A deployed schedule.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub(crate) spec: ScheduleSpec,
    /// When its times were last changed. It owes no occurrence from before.
    pub(crate) since: Millis,
}

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// The last occurrence that was started or passed over.
    at: Millis,
    /// The last one that was started.
    last: Option<ExecutionId>,
    /// Whether that one has been told to make way.
    is_cancelled: bool,
}

/// A schedule's times.
pub(crate) struct Times(Cron, TimeZone);

impl Times {
    fn zoned(&self, time: Millis) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second((time / 1000) as i64).ok()?.to_zoned_datetime(self.1.clone()))
    }

    pub(crate) fn after(&self, time: Millis) -> Option<Millis> {
        let next = self.0.find_next_occurrence(&self.zoned(time)?, false).ok()?;
        Some(next.timestamp().as_millisecond() as Millis)
    }

    fn at_or_before(&self, time: Millis) -> Option<Millis> {
        let last = self.0.find_previous_occurrence(&self.zoned(time)?, true).ok()?;
        Some(last.timestamp().as_millisecond() as Millis)
    }
}

impl ScheduleSpec {
    pub(crate) fn times(&self) -> std::result::Result<Times, String> {
        let cron = crate::cron::parse(&self.cron)?;
        let zone = TimeZone::get(self.time_zone.as_deref().unwrap_or("UTC"))
            .map_err(|error| format!("{error}; write `time-zone` like \"America/New_York\""))?;
        Ok(Times(cron, zone))
    }

    /// Its next occurrence after `time`, if it has one.
    pub fn next_after(&self, time: Millis) -> Option<Millis> {
        self.times().ok()?.after(time)
    }

    pub(crate) fn request(&self, name: &str, time: Millis) -> StartRequest {
        let time = Timestamp::from_millisecond(time as i64).unwrap_or_default().to_string();
        let input = self.input.clone().unwrap_or_else(|| serde_json::json!({"scheduledAt": SCHEDULED_AT}));
        let input =
            Json::parse(&input.to_string().replace(SCHEDULED_AT, &time)).expect("a time needs no escape");
        let (tenant, owner) = (self.tenant.clone(), Some(format!("schedule:{name}").into()));
        StartRequest {
            tenant,
            owner,
            ..StartRequest::new(&self.flow, input, Some(&format!("{name}@{time}")))
        }
    }
}

impl Engine {
    /// Starts what is due, and says when to look again.
    pub(crate) async fn tend_schedules(&self, up_since: Millis) -> Option<Millis> {
        let mut soonest = None;
        for (name, schedule) in &self.host.catalog().schedules {
            let next = self.tend_schedule(name, schedule, up_since).await.unwrap_or_else(|error| {
                self.warn_of(&error, &format!("[schedules.{name}] waits"));
                Some(self.host.clock.now() + RECHECK)
            });
            soonest = soonest.into_iter().chain(next).min();
        }
        soonest
    }

    /// Deals with at most one occurrence, so that a long catch-up holds nothing else up.
    async fn tend_schedule(
        &self,
        name: &str,
        Schedule { spec, since }: &Schedule,
        up_since: Millis,
    ) -> Result<Option<Millis>> {
        let (key, now, times) =
            (format!("#schedule/{name}"), self.host.clock.now(), spec.times().map_err(Error::Invalid)?);
        let Keyed { revision, value } = self.store().keyed(&key).await?;
        // If another node was first, its cursor is as good.
        let save = |cursor: Cursor| {
            self.store()
                .swap(&key, Keyed { revision: revision + 1, value: Some(Json::of(&cursor).text().into()) })
        };
        let mut cursor: Cursor = match value.as_deref().map(serde_json::from_str) {
            None => Cursor::default(),
            Some(Ok(cursor)) => cursor,
            // Nothing says which past occurrences have run, so none of them is started.
            Some(Err(_)) => {
                save(Cursor { at: now, ..Cursor::default() }).await?;
                tracing::error!("the cursor of [schedules.{name}] was damaged, so it goes on from now");
                return Ok(Some(now));
            }
        };
        let Some(mut at) = times.after(cursor.at.max(*since)) else { return Ok(None) };
        if at > now {
            return Ok(Some(at));
        } else if spec.catch_up != CatchUp::All {
            at = times.at_or_before(now).unwrap_or(at).max(at);
        }

        let last = match &cursor.last {
            Some(id) => self.store().head(id).await?.zip(self.store().find(id).await?),
            None => None,
        };
        let is_running = last.as_ref().is_some_and(|(head, _)| !head.listing.status.is_terminal());
        // A run that catches up began after this occurrence, and is no reason to skip it.
        let was_running = last
            .as_ref()
            .is_some_and(|(head, first)| first.started_at <= at && (is_running || head.updated_at > at));
        let has_waited = spec.overlap == Overlap::Queue && was_running;
        let mut is_wanted = spec.catch_up != CatchUp::None || now - at <= GRACE || has_waited;
        match (spec.overlap, last) {
            // With no server up, the last run could not end.
            (Overlap::Skip, _) if was_running && (spec.catch_up != CatchUp::All || up_since <= at) => {
                is_wanted = false
            }
            (Overlap::Allow, _) => {}
            (overlap, Some((head, _))) if is_running && is_wanted => {
                if overlap == Overlap::Cancel && !cursor.is_cancelled {
                    let (reason, by) =
                        (format!("the schedule `{name}` is due again"), format!("schedule:{name}"));
                    // It may have just ended, and then so much the better.
                    let _ = self.cancel(&head.id.0, reason, false, Some(by.into())).await;
                    save(Cursor { is_cancelled: true, ..cursor }).await?;
                }
                return Ok(Some(now + RECHECK));
            }
            _ => {}
        }
        let request = spec.request(name, at);
        let id = request.id.as_deref().unwrap_or_default();
        if !is_wanted {
            tracing::info!(
                "{id} is skipped: {}",
                if was_running { "the last run had not ended" } else { "it was missed" }
            );
        } else {
            match self.start(&request, None, Launch::Here).await {
                Ok(id) => cursor.last = Some(id),
                Err(Error::Store(fault)) => return Err(fault.into()),
                Err(refusal) => tracing::error!("{id} was not started: {refusal}"),
            }
        }
        save(Cursor { at, is_cancelled: false, ..cursor }).await?;
        Ok(Some(now))
    }
}
