//! The list of every operation.

use super::{admin::*, control::*, operation::Operation, read::*};

/// Does something with each operation's type, such as adding its route to a router.
pub trait OperationVisitor {
    /// Called once for each operation.
    fn visit<O: Operation>(&mut self);
}

/// Passes every operation to `visitor`. The server offers only the operations that are listed here.
pub fn visit_all(visitor: &mut impl OperationVisitor) {
    macro_rules! visit {
        ($($operation:ty),*) => { $(visitor.visit::<$operation>();)* };
    }
    visit!(Start, Run, Wait, Recover, Resume, AnswerByKey, SendMessage, Cancel, Resolve, Retry);
    visit!(List, Show, Change, Events, Surface, Replay, Stats, Doctor, RetryAll, CancelAll, ResolveAll);
    visit!(Deployed, Deploy, Check, RollBack, Undeploy, Pause, Whoami, ListTokens, CreateToken, RevokeToken);
    visit!(Transcript, Offers, Queues, Interfaces, Call, CallEntity, Publish);
    visit!(MintToken, ListTenants, SetTenant, DeleteTenant);
    visit!(ClaimTask, ClaimTasks, Heartbeat, CompleteTask, CompleteTasks);
    visit!(ListSchedules, ShowSchedule, SetSchedule, DeleteSchedule);
    visit!(PauseSchedule, ResumeSchedule, RunSchedule, BackfillSchedule);
    visit!(Compact, SetHold, Delete, Collect, Export, Import);
    visit!(Fork, Diff, Branches, SetBranch, DeleteBranch, Migrate, MigrateAll);
    visit!(ExportSubject, SubjectStatus, EraseSubject, Verify, VerifyExport, SigningKey, Rewrap, AbandonKeys);
    super::projections::visit_all(visitor);
    super::views::visit_all(visitor);
    super::links::visit_all(visitor);
}
