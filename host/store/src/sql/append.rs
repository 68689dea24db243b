//! Writes a [`Commit`]. See [`EventLog::append`](crate::EventLog::append).

use std::sync::{Arc, LazyLock};

use loom_journal::{ExecutionId, Record, Sequence, Status};

use super::{
    accounts, attributes, chunks,
    create::{self, ExistingChain},
    db::Db,
    deployments, early_mail, events, key_values,
    locks::{BatchWrite, Lock},
    mail::{self, Sender},
    nodes::TimeSource,
    notes,
    projections::marks::{self, PROJECTED_FLOW},
    questions,
    queues::{self, Holder, OpenQueues, ticket_key},
    requests,
    rows::chain_head,
    tasks,
    values::{Cells, params},
};
use crate::traits::{
    AppendOutcome, Change, Commit, Condition, Fault, Fence, Listing, MailNo, MailOutcome, MemoryNote, NodeId,
    QueueNews, READY, Receipt, Result, TicketFor,
};

/// What an append needs to know about its execution's row.
struct Target {
    key: i64,
    /// The key of the chain's first execution.
    chain: i64,
    owner: Option<NodeId>,
    tip: Sequence,
    /// The number of the chain's latest mail.
    mail: MailNo,
    fence: Fence,
    tip_hash: Vec<u8>,
    /// The execution's flow, if the commit must mark its events for projections.
    projected_flow: Option<String>,
    /// True if this commit inserted the row with its final values, so that the row needs no update.
    is_up_to_date: bool,
}

/// A commit, as a write of the store.
#[derive(Clone)]
pub(crate) struct Append {
    pub(crate) commit: Arc<Commit>,
    pub(crate) time: TimeSource,
}

impl BatchWrite for Append {
    type Output = AppendOutcome;

    fn locks(&self) -> Vec<Lock> {
        let commit = &self.commit;
        let mut locks = Vec::with_capacity(4);
        locks.push(Lock::family(&commit.id));
        if let Some(condition) = &commit.condition {
            add_locks_for_condition(&mut locks, condition);
        }
        locks.extend(chunks::lock_for(&commit.chunks));
        for change in &commit.changes {
            add_locks_for_change(&mut locks, change);
        }
        if let Some((new, _)) = &commit.creates {
            locks.extend(create::locks(new));
        }
        locks
    }

    fn write_batch(db: &dyn Db, batch: &[Self]) -> Result<Vec<AppendOutcome>> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!(
                "SELECT key, chain, owner, tip, mail, fence, link, {PROJECTED_FLOW} FROM executions WHERE id = ?1
                /*pg FOR UPDATE */"
            )
        });
        let ids = Vec::from_iter(batch.iter().map(|write| &*write.commit.id.0));
        let mut targets = db.one_per_id(&SQL, &ids, read_target)?;
        // All inserts come first, so that the batch of inserts runs before the batch that updates those rows.
        for (write, target) in batch.iter().zip(&mut targets) {
            if target.is_none() {
                *target = create_execution(db, &write.commit)?;
            }
        }
        batch.iter().zip(targets).map(|(write, target)| append(db, write, target)).collect()
    }
}

fn add_locks_for_condition(locks: &mut Vec<Lock>, condition: &Condition) {
    match condition {
        Condition::Revision(key, _) => locks.push(Lock::key_value(key)),
        Condition::NotEnded(id) => locks.push(Lock::family(id)),
        Condition::CanCreate(new) => locks.extend(create::locks(new)),
        Condition::NoCycle(_) => locks.push(requests::calls_lock()),
        Condition::All(all) => all.iter().for_each(|condition| add_locks_for_condition(locks, condition)),
    }
}

/// Adds the locks that a change needs in addition to the lock on the commit's own family.
fn add_locks_for_change(locks: &mut Vec<Lock>, change: &Change) {
    match change {
        Change::Spend(account, _) => locks.push(Lock::Named("account", account.as_str().into())),
        Change::PutValue(key, _) => locks.push(Lock::key_value(key)),
        Change::AddNote(MemoryNote { scope, .. }) | Change::DeleteNotes(scope) => {
            locks.push(Lock::Named("scope", scope.as_str().into()));
        }
        Change::SendMail(mail) => locks.push(Lock::family(&mail.to)),
        Change::AnswerCall(caller, _) => locks.push(Lock::family(caller)),
        Change::Queue(change) => locks.push(queues::lock(&change.queue)),
        Change::Spawn(new) | Change::Continue(new) => locks.extend(create::locks_in_family(new)),
        Change::OpenQuestion(_)
        | Change::CloseQuestion(_)
        | Change::ConsumeMail(_)
        | Change::PinModule(_)
        | Change::BeginRequest { .. }
        | Change::EndRequest(..)
        | Change::OfferTask(_)
        | Change::EndDispatch(_)
        | Change::SetAttributes(_)
        | Change::PruneAt(_) => {}
        // The conditions of these changes have the locks.
        Change::Start(_) | Change::AddCall(..) => {}
    }
}

fn read_target(row: &dyn Cells) -> Result<Target> {
    Ok(Target {
        key: row.get(0)?,
        chain: row.get(1)?,
        owner: row.get(2)?,
        tip: row.get(3)?,
        mail: row.get(4)?,
        fence: Fence(row.get(5)?),
        tip_hash: row.get(6)?,
        projected_flow: row.get(7)?,
        is_up_to_date: false,
    })
}

/// Inserts the execution's row if this is its first commit and its subject is open.
fn create_execution(db: &dyn Db, commit: &Commit) -> Result<Option<Target>> {
    let Some((new, creator)) = &commit.creates else { return Ok(None) };
    let is_first_commit = commit.fence == Fence::FIRST && commit.after == new.first.sequence;
    if !create::is_subject_open(db, new)? || !is_first_commit {
        return Ok(None);
    }
    let owner = create::first_owner(new, Some(*creator));
    // If the commit changes nothing in the row but the tip, the insert can write the final tip and save
    // an update.
    let is_up_to_date = owner.is_some()
        && !commit.release
        && commit.listing.is_none()
        && commit.condition.is_none()
        && commit.mail_seen == MailNo(0);
    let last = match commit.events.last() {
        Some(last) if is_up_to_date => last,
        _ => &new.first,
    };
    let key = create::insert(db, new, owner, None, last)?;
    Ok(Some(Target {
        key,
        chain: key,
        owner,
        tip: commit.after,
        mail: MailNo(0),
        fence: commit.fence,
        tip_hash: new.first.proof.link().0.into(),
        projected_flow: None,
        is_up_to_date,
    }))
}

/// Returns true if `target` has the commit's fence and is the log that the commit is for.
///
/// A commit that creates its execution may find that another start took the id first. The hash of the
/// tip tells the two apart, because no other log has the hash of this commit's first or last event.
fn is_commit_for(commit: &Commit, target: &Target) -> bool {
    if target.fence != commit.fence {
        return false;
    }
    let Some((new, _)) = &commit.creates else { return true };
    let is_tip = |record: &Record| record.proof.link().0[..] == target.tip_hash;
    is_tip(&new.first) || commit.events.last().is_some_and(is_tip)
}

fn append(db: &dyn Db, Append { commit, time }: &Append, target: Option<Target>) -> Result<AppendOutcome> {
    let target = match target {
        Some(target) if is_commit_for(commit, &target) => target,
        _ => return Ok(AppendOutcome::Fenced),
    };
    let new_tip = commit.events.last().map_or(commit.after, |record| record.sequence);
    // If this call repeats a commit, only a sweep can tell what the first call did to the queues.
    let mut news = QueueNews { called: Vec::new(), needs_sweep: true };
    if target.tip == commit.after && target.owner.is_some() {
        if let Some(condition) = &commit.condition
            && !holds(db, condition)?
        {
            return Ok(AppendOutcome::ConditionFailed);
        }
        events::insert(db, target.key, &commit.events)?;
        if let Some(flow) = &target.projected_flow {
            marks::mark_events(db, target.chain, &commit.id, flow, &commit.events)?;
        }
        chunks::add(db, target.key, &commit.chunks)?;
        let mut queues = OpenQueues::new(db, *time);
        for change in &commit.changes {
            apply(db, &commit.id, &target, change, &mut queues)?;
        }
        news = queues.close()?;
        // A commit with no events may be a repeat too.
        news.needs_sweep |= commit.events.is_empty()
            && commit.changes.iter().any(|change| matches!(change, Change::Queue(_)));
        if !target.is_up_to_date {
            update_row(db, commit, &target, new_tip)?;
        }
    } else if target.tip != new_tip {
        return Ok(AppendOutcome::Fenced);
    }
    // The commit was written either above, or by an earlier call whose acknowledgement was lost.
    let mut recipients = Vec::new();
    for change in &commit.changes {
        if let Change::SendMail(mail) = change {
            recipients.extend(chain_head(db, &mail.to)?.map(|head| head.id));
        }
    }
    Ok(AppendOutcome::Written(Receipt { mail: target.mail, recipients, queues: news }))
}

fn holds(db: &dyn Db, condition: &Condition) -> Result<bool> {
    Ok(match condition {
        Condition::Revision(key, revision) => key_values::get(db, key)?.revision == *revision,
        Condition::NotEnded(id) => {
            chain_head(db, id)?.is_some_and(|head| !head.status.is_terminal() && !head.is_imported)
        }
        Condition::CanCreate(new) => !create::is_id_taken(db, new)? && create::may_take_free_id(db, new)?,
        Condition::NoCycle(edge) => requests::call_path(db, &edge.target, &edge.source)?.is_none(),
        Condition::All(all) => {
            all.iter().try_fold(true, |so_far, next| Ok(so_far && holds(db, next)?) as Result<_>)?
        }
    })
}

fn update_row(db: &dyn Db, commit: &Commit, target: &Target, new_tip: Sequence) -> Result<()> {
    let last = commit.events.last();
    let updated_at = last.map(|record| record.timestamp);
    let tip_hash = last.map(|record| record.proof.link().0);
    let common = params![target.key, new_tip, updated_at, commit.mail_seen, tip_hash];
    if commit.release && commit.listing.is_none() {
        db.run("UPDATE executions SET owner = NULL WHERE key = ?1", params![target.key])?;
    }

    let Some(Listing { status, waiting_on, wake_at, reason, code, step }) = &commit.listing else {
        // An ordinary step changes no entry of any index.
        let sql = "UPDATE executions SET tip = ?2, updated_at = coalesce(?3, updated_at), mail_seen = ?4,
            link = coalesce(?5, link) WHERE key = ?1";
        return db.run_batched(sql, common);
    };

    // Mail or a deployment may have arrived since the owner chose the wake time. The execution then stays
    // due.
    let has_unseen_mail = target.mail > commit.mail_seen && *status != Status::Continued;
    let wake_at = match commit.paused_by {
        _ if has_unseen_mail => Some(READY),
        Some(version) if deployments::exists_after(db, version)? => Some(READY),
        _ => *wake_at,
    };
    let is_paused = commit.paused_by.map(|_| true);
    let status = status.name();
    let reason = reason.map(|reason| reason.name());
    let owner = if commit.release { None } else { target.owner };
    let listed = params![owner, status, waiting_on, wake_at, is_paused, reason, code, step];
    let sql = "UPDATE executions SET tip = ?2, updated_at = coalesce(?3, updated_at), mail_seen = ?4,
        link = coalesce(?5, link), owner = ?6, status = ?7, waiting_on = ?8, wake_at = ?9, held = ?10,
        reason = ?11, code = ?12, step = ?13 WHERE key = ?1";
    db.run_batched(sql, &[&common[..], listed].concat())
}

/// Applies one change of a commit to the execution `id`.
fn apply(
    db: &dyn Db,
    id: &ExecutionId,
    target: &Target,
    change: &Change,
    queues: &mut OpenQueues<'_>,
) -> Result<()> {
    match change {
        Change::OpenQuestion(question) => questions::open(db, target.key, question),
        Change::CloseQuestion(frame) => {
            early_mail::record_closed_key(db, target.key, *frame)?;
            questions::delete(db, target.key, *frame)
        }
        Change::ConsumeMail(number) => mail::consume(db, target.chain, *number),
        Change::Spend(account, usage) => accounts::spend(db, account, *usage),
        Change::PutValue(key, value) => key_values::put(db, key, value),
        Change::AddNote(note) => notes::add(db, note),
        Change::DeleteNotes(scope) => notes::delete_scopes(db, scope),
        Change::PinModule(module) => {
            db.run("UPDATE executions SET module = ?2 WHERE key = ?1", params![target.key, module])
        }
        Change::SendMail(mail) => match mail::send(db, mail, Sender::Execution)? {
            // A parent is never deleted without its children, so a missing parent must have a damaged id.
            // The commit fails, because the parent must not miss this mail.
            MailOutcome::Missing if id.0.starts_with(&format!("{}/", mail.to)) => {
                Err(Fault::permanent(format!("the row of its parent {} is missing or damaged", mail.to)))
            }
            _ => Ok(()),
        },
        Change::Spawn(new) | Change::Continue(new) if create::is_id_taken(db, new)? => Ok(()),
        Change::Spawn(child) => {
            let key =
                create::insert(db, child, create::first_owner(child, target.owner), None, &child.first)?;
            create::join_first_queue(queues, child, key)
        }
        Change::Continue(successor) => {
            let owner = create::first_owner(successor, target.owner);
            let chain = ExistingChain { key: target.chain, mail: target.mail };
            let key = create::insert_as_head(db, successor, owner, chain)?;
            attributes::pass_on(db, target.key, key)?;
            queues::pass_on(db, target.key, key)
        }
        Change::Start(new) => create::start_chain(db, new, queues),
        Change::BeginRequest { id, start, reply } => {
            let sql = "INSERT INTO requests VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
            db.run(sql, params![target.chain, id, target.key, start, reply])
        }
        Change::EndRequest(id, reply) => {
            let sql = "UPDATE requests SET reply = ?3 WHERE chain = ?1 AND id = ?2";
            db.run(sql, params![target.chain, id, reply])
        }
        Change::OfferTask(task) => tasks::offer(db, target.key, task),
        Change::AddCall(frame, edge) => {
            requests::add_call(db, ticket_key(target.key, TicketFor::Step(*frame)), edge)
        }
        Change::AnswerCall(caller, frame) => requests::end_call(db, caller, *frame),
        Change::EndDispatch(frame) => {
            let key = ticket_key(target.key, TicketFor::Step(*frame));
            db.run("DELETE FROM tasks WHERE key = ?1", params![key])?;
            db.run("DELETE FROM calls WHERE key = ?1", params![key])
        }
        Change::SetAttributes(terms) => attributes::replace(db, target.key, terms),
        Change::PruneAt(time) => {
            db.run("UPDATE executions SET prune_at = ?2 WHERE key = ?1", params![target.key, time])
        }
        Change::Queue(change) => queues.apply(Holder { id, key: target.key, owner: target.owner }, change),
    }
}
