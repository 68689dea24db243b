//! Reading executions. None of it wakes one.

use std::collections::BTreeMap;

use loom_engine::{Difference, Sight, Span};
use loom_journal::{
    Body, Envelope, ExecutionId, Fingerprint, FrameNo, Json, MASKED, SURFACE_PATCH, Sequence, State, Status,
    Surfaces, payload::Reason, present,
};
use loom_store::{Filter, Row};

use super::{Operation, Package, Route, answers, get, post, requests};
use crate::{
    Action, Api, Caller, ErrorCode, Result,
    api::deadline,
    viewing::History,
    views::{FrameView, Replayed, StateView, Summary, Value},
};

/// The most executions or events in one answer, and the default number of frames.
pub const PAGE: u32 = 1000;
/// How many frames an event about the whole execution is shown to have changed.
const CHANGED_FRAMES: usize = 100;

requests! {
    /// Lists executions, newest first.
    List {;
        /// Only this status.
        status: Status,
        /// Only this flow.
        flow: String,
        /// Only this tenant.
        tenant: String,
        /// Only those waiting on this gate, topic or `__loom_…__` reason.
        waiting_on: String,
        /// Only those suspended for this sort of reason.
        reason: Reason,
        /// Only those that a failure with this code ended, or holds up.
        code: String,
        /// Only those that the step of this name failed, or holds up.
        step: String,
        /// Only those that pin this module.
        module: String,
        /// Only the forks of this execution.
        forked_from: String,
        /// Only those of this subject, which is the `tenant`'s.
        subject: String,
        /// With true, only the roots of the families that are under a legal hold.
        held: bool,
        /// Only those started longer ago than this.
        older_than: Span,
        /// Only those started within this.
        newer_than: Span,
        /// The `next` of the page before.
        cursor: String,
        /// At most this many: 100 unless given, and never over 1,000.
        limit: u32
    }

    /// Gives an execution's state.
    Show {
        /// The execution.
        #[serde(alias = "executionId")]
        id: String;
        /// As it was just after this event.
        at: Sequence,
        /// The first frame to list.
        from: u32,
        /// How many frames to list: 1,000 unless given.
        limit: u32
    }

    /// Gives one event, and what it changed in the state.
    Change {
        /// The execution.
        id: String,
        /// The event.
        sequence: Sequence
    }

    /// Gives a page of an execution's events.
    Events {
        /// The execution.
        id: String;
        /// The first event.
        from: Sequence,
        /// At most this many, and never over 1,000.
        limit: u32,
        /// With true, also those that compaction has moved to the archive.
        archived: bool,
        /// How long to wait, if there is none yet.
        wait: Span
    }

    /// Gives state that a flow has published.
    Surface {
        /// The execution.
        id: String,
        /// The surface.
        name: String
    }

    /// Checks that code would write an execution's log again, with no effects.
    Replay {
        /// The execution.
        id: String;
        /// Code in place of the pinned module. Only an operator may give any.
        package: Package
    }
}

answers! {
    /// Part of a list.
    Page {
        /// Its lines.
        executions: Vec<Summary>;
        /// The cursor of the next part, if there may be one.
        next: String
    }

    /// Part of a log.
    EventPage {
        /// Whose.
        execution_id: ExecutionId,
        /// Its events, in order.
        events: Vec<Envelope>,
        /// Where the next part begins.
        next: Sequence,
        /// The last event that has been archived, or 0.
        compacted_through: Sequence,
        /// Whether the execution has ended, and these are the last.
        ended: bool;
        /// Then, the execution that it continued as.
        successor: ExecutionId
    }

    /// An event, and what it did.
    Transition {
        /// The event.
        event: Envelope,
        /// What differs in the state.
        changes: Vec<FieldChange>
    }

    /// One field of a state.
    FieldChange {
        /// Such as `status` or `frames.3.output`.
        path: String;
        /// What it was, if it was there.
        #[serde(deserialize_with = "present")]
        before: Value,
        /// What it is, if it is there.
        #[serde(deserialize_with = "present")]
        after: Value
    }

    /// A surface at one moment.
    SurfaceView {
        /// The execution that it was read from.
        execution_id: ExecutionId,
        /// The last event that it takes in.
        sequence: Sequence,
        /// False if the flow has not patched a surface of this name, or not yet.
        published: bool,
        /// What it holds, which is `{}` until it is published.
        state: Value,
        /// If it is not published, the names of the surfaces that are.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        others: Vec<String>
    }
}

impl SurfaceView {
    /// `surfaces` is the fold of the whole log of `row`.
    pub(crate) fn new(row: &Row, surfaces: &Surfaces, name: &str) -> Self {
        let published = surfaces.names().any(|other| other == name);
        Self {
            execution_id: row.id.clone(),
            sequence: row.tip,
            published,
            state: surfaces.get(name),
            others: if published { Vec::new() } else { surfaces.names().map(String::from).collect() },
        }
    }
}

impl List {
    pub(super) fn cursor_after(row: &Row) -> String {
        format!("{}:{}", row.started_at, row.id)
    }

    pub(super) async fn rows(self, api: &Api, caller: &Caller) -> Result<(Vec<Row>, Option<String>)> {
        self.flow.iter().try_for_each(|flow| caller.check_flow(flow))?;
        let ago = |span: Span| api.engine.now().saturating_sub(span.0);
        let place = |cursor: &str| {
            let (time, id) = cursor.split_once(':')?;
            Some((time.parse().ok()?, ExecutionId::within(caller.grant.tenant.as_deref(), id)))
        };
        let foreign = || ErrorCode::Invalid.with("the `cursor` is not the `next` of a page");
        let module = self.module.as_deref().map(|it| it.trim_start_matches("blake3:"));
        if module.is_some_and(|hash| hash.parse::<blake3::Hash>().is_err()) {
            return Err(
                ErrorCode::Invalid.with("give a module's whole fingerprint, as `loom show` prints it")
            );
        }
        caller.may(self.held.map(|_| Action::Operate))?;
        let (tenant, mut subjects, mut forked_from) = (caller.tenant(self.tenant)?, Vec::new(), Vec::new());
        if let Some(name) = &self.subject {
            subjects = match api.engine.subject_ids(tenant.as_deref(), name).await {
                // A refusal would tell a token for some flows which people the other flows know.
                Err(loom_engine::Error::NotFound(_)) if !caller.grant.flows.is_empty() => {
                    return Ok((Vec::new(), None));
                }
                found => found?,
            };
        }
        if let Some(id) = &self.forked_from {
            // A chain's id means its first execution too.
            let id = ExecutionId::within(caller.grant.tenant.as_deref(), id);
            forked_from = vec![api.locate(caller, &id.0).await?.id, id];
        }
        let filter = Filter {
            status: self.status,
            flows: self.flow.map_or_else(|| caller.grant.flows.clone(), |flow| vec![flow]),
            tenant,
            subjects,
            module: module.map(|hash| Fingerprint(format!("blake3:{hash}").into())),
            waiting_on: self.waiting_on,
            reason: self.reason,
            code: self.code,
            step: self.step,
            forked_from,
            is_held: self.held == Some(true),
            since: self.newer_than.map(ago),
            until: self.older_than.map(ago),
            before: self.cursor.map(|cursor| place(&cursor).ok_or_else(foreign)).transpose()?,
            limit: self.limit.unwrap_or(100).min(PAGE) as usize,
        };
        let rows = api.store().list(&filter).await?;
        if rows.is_empty() {
            api.check_spelling(caller, &filter).await?;
        }
        let next = rows.last().filter(|_| rows.len() == filter.limit).map(Self::cursor_after);
        Ok((rows, next))
    }
}

impl Operation for List {
    type Output = Page;
    const ROUTE: Route = get("/v1/executions", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Page> {
        let (rows, next) = self.rows(api, caller).await?;
        Ok(Page { executions: rows.into_iter().map(Summary::from).collect(), next })
    }
}

impl Operation for Show {
    type Output = StateView;
    const ROUTE: Route = get("/v1/executions/{id}", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<StateView> {
        let (row, from) = (api.locate(caller, &self.id).await?, self.from.unwrap_or(0));
        let window = from..from.saturating_add(self.limit.unwrap_or(PAGE));
        let (mut history, sight) = (History::new(window.clone()), caller.sight());
        let _turn = api.turn_to_read(row.id.tenant(), self.at.unwrap_or(row.tip).0).await;
        let whole = api.engine.fold(&row, self.at, sight, Some(&mut |event| history.note(event))).await;
        let (state, warning) = match whole {
            // The checkpoint may be enough for the state, though not for its frames' histories.
            Err(error @ loom_engine::Error::Archive(..)) => {
                history = History::new(0..0);
                (api.engine.fold(&row, self.at, sight, None).await?, Some(error.to_string()))
            }
            state => (state?, None),
        };
        let mut view = StateView {
            compacted_through: Some(row.compacted).filter(|at| at.0 > 0),
            hold: api.engine.hold(&row.id).await?.filter(|_| caller.may(Some(Action::Operate)).is_ok()),
            sealed: row.seal.as_ref().map(|_| true),
            erased: (row.seal.is_some() && state.start.subject.is_none()).then_some(true),
            warning,
            ..StateView::new(&state, window.map(FrameNo).take_while(|no| *no < state.next_frame()))
        };
        history.add_to(&mut view.frames);
        Ok(view)
    }
}

impl Operation for Change {
    type Output = Transition;
    const ROUTE: Route = get("/v1/executions/{id}/changes/{sequence}", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<Transition> {
        let row = api.locate(caller, &self.id).await?;
        let Some(record) = api.engine.history(&row, self.sequence, 1, caller.sight()).await?.pop() else {
            return Err(ErrorCode::NotFound.with(format!("{} has only events 0 to {}", row.id, row.tip)));
        };
        let (event, earlier) = (record.decode()?, self.sequence.0.checked_sub(1).map(Sequence));
        let compare = |mut state: State| {
            let mut frames = Vec::from_iter(event.meta.frame);
            match &event.body {
                Body::HandleAbandoned(abandon) => frames.push(abandon.handle),
                _ if frames.is_empty() => frames.extend(state.live().take(CHANGED_FRAMES)),
                _ => {}
            }
            let before = earlier.map(|_| fields(&state, &frames)).unwrap_or_default();
            earlier.map_or(Ok(()), |_| state.apply(&event)).map(|()| (before, fields(&state, &frames)))
        };
        let (before, after) =
            api.fold(&row, earlier.or(Some(Sequence(0))), caller.sight(), compare).await??;
        let paths: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changes =
            paths.into_iter().filter_map(|path| {
                let (before, after) = (before.get(path).cloned(), after.get(path).cloned());
                (before.as_ref().map(|it| it.get()) != after.as_ref().map(|it| it.get()))
                    .then(|| FieldChange { path: path.clone(), before, after })
            });
        Ok(Transition { changes: changes.collect(), event: record.envelope(&row.id, &row.flow)? })
    }
}

/// A state's fields and those of some of its frames, by path, less those that every event changes.
fn fields(state: &State, frames: &[FrameNo]) -> BTreeMap<String, Value> {
    let of = |json: Json| {
        serde_json::from_str::<BTreeMap<String, Value>>(json.text()).expect("a view is an object")
    };
    let mut view = StateView::new(state, frames.iter().copied().filter(|no| *no < state.next_frame()));
    let (frames, surfaces): (Vec<FrameView>, _) =
        (std::mem::take(&mut view.frames), std::mem::take(&mut view.surfaces));
    let mut all = of(Json::of(&view));
    all.retain(|name, _| !["sequence", "updatedAt", "frames", "frameCount"].contains(&&**name));
    all.extend(surfaces.into_iter().map(|(name, value)| (format!("surfaces.{name}"), value)));
    for frame in frames {
        all.extend(
            of(Json::of(&frame))
                .into_iter()
                .map(|(name, value)| (format!("frames.{}.{name}", frame.no), value)),
        );
    }
    all
}

impl Api {
    /// Refuses a filter's tenant or flow if it is not deployed and no execution has it either.
    /// An empty list would look as though nothing were wrong.
    async fn check_spelling(&self, caller: &Caller, filter: &Filter) -> Result<()> {
        // A token's own tenant and flows were checked when it was made.
        let own_tenant = &caller.grant.tenant;
        if own_tenant.is_none() && filter.tenant.is_some() {
            let any = Filter { tenant: filter.tenant.clone(), limit: 1, ..Filter::default() };
            if self.store().list(&any).await?.is_empty() {
                self.engine.check_deployed(filter.tenant.as_deref(), &[]).await?;
            }
        }
        if caller.grant.flows.is_empty() && !filter.flows.is_empty() {
            let any = Filter {
                tenant: own_tenant.clone(),
                flows: filter.flows.clone(),
                limit: 1,
                ..Filter::default()
            };
            if self.store().list(&any).await?.is_empty() {
                self.engine.check_deployed(None, &filter.flows).await?;
            }
        }
        Ok(())
    }

    /// Folds the events of `row` from `from` on into `surfaces`.
    pub(crate) async fn fold_surfaces(
        &self,
        row: &Row,
        mut from: Sequence,
        surfaces: &mut Surfaces,
    ) -> Result<()> {
        let _turn = self.turn_to_read(row.id.tenant(), row.tip.0.saturating_sub(from.0)).await;
        if from <= row.compacted && row.compacted.0 > 0 {
            let state = self.engine.fold(row, Some(row.compacted), Sight::Revealed, None).await?;
            (*surfaces, from) = (state.surfaces, row.compacted.next());
        }
        while from <= row.tip {
            for record in self.engine.history(row, from, u64::MAX, Sight::Revealed).await? {
                from = record.sequence.next();
                if record.sequence == Sequence(0)
                    && let Body::Started(start) = record.decode()?.body
                {
                    *surfaces = start.surfaces.unwrap_or_default();
                } else if record.event_type == SURFACE_PATCH {
                    surfaces.apply(&record.payload);
                }
            }
        }
        Ok(())
    }
}

impl Operation for Events {
    type Output = EventPage;
    const ROUTE: Route = get("/v1/executions/{id}/events", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<EventPage> {
        let (mut row, from) = (api.locate(caller, &self.id).await?, self.from.unwrap_or(Sequence(0)));
        if let Some(wait) = self.wait {
            let (mut watch, deadline) = (api.engine.watch(&row.id), deadline(wait));
            loop {
                row = api.engine.locate(&row.id.exactly()).await?;
                if row.tip >= from
                    || row.listing.status.is_terminal()
                    || row.is_imported
                    || !api.news(&mut watch, deadline).await
                {
                    break;
                }
            }
        }
        let limit = self.limit.unwrap_or(PAGE).min(PAGE).into();
        let records = match self.archived {
            Some(true) => api.engine.history(&row, from, limit, caller.sight()).await?,
            _ => api.engine.events_in_place(&row, from, limit, caller.sight()).await?,
        };
        let rest = if limit == 0 { from } else { from.max(row.tip.next()) };
        let next = records.last().map_or(rest, |last| last.sequence.next());
        let ended = next > row.tip && (row.listing.status.is_terminal() || row.is_imported);
        let events = records.iter().map(|record| record.envelope(&row.id, &row.flow));
        Ok(EventPage {
            events: events.collect::<std::result::Result<_, _>>()?,
            next,
            compacted_through: row.compacted,
            ended,
            successor: (ended && row.listing.status == Status::Continued && !row.is_imported)
                .then(|| row.id.successor()),
            execution_id: row.id,
        })
    }
}

impl Operation for Surface {
    type Output = SurfaceView;
    const ROUTE: Route = get("/v1/executions/{id}/surfaces/{name}", Action::Read);

    async fn run(self, api: &Api, caller: &Caller) -> Result<SurfaceView> {
        let (row, mut surfaces) = (api.locate(caller, &self.id).await?, Surfaces::default());
        api.fold_surfaces(&row, Sequence(0), &mut surfaces).await?;
        Ok(SurfaceView::new(&row, &surfaces, &self.name))
    }
}

impl Operation for Replay {
    type Output = Replayed;
    const ROUTE: Route = post("/v1/executions/{id}/replay", Action::Resolve);
    const TAKES_CODE: bool = true;

    async fn run(self, api: &Api, caller: &Caller) -> Result<Replayed> {
        let state = api.fold(&api.locate(caller, &self.id).await?, None, Sight::Exact, |state| state).await?;
        let release = Package::check_for(self.package, api, caller).await?;
        // A difference quotes the log.
        let is_masked =
            !caller.may_read() || (caller.sight() == Sight::Masked && api.engine.could_quote(&state));
        let mask =
            |it| if is_masked { Difference { expected: MASKED.into(), actual: MASKED.into() } } else { it };
        let difference = api.engine.replay(&state, release.as_ref()).await?.map(mask);
        Ok(Replayed {
            execution_id: state.id,
            calls: state.frames.len(),
            matches: difference.is_none(),
            difference,
        })
    }
}
