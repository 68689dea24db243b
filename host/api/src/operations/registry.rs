use super::operation::Operation;
use crate::operations::{
    admin::{
        AbandonKeys, Branches, Check, Collect, Compact, CreateToken, Delete, DeleteBranch, Deploy, Deployed,
        Doctor, EraseSubject, Export, ExportSubject, Fork, Import, ListTokens, Migrate, MigrateAll, Pause,
        RevokeToken, Rewrap, RollBack, SetBranch, SetHold, SigningKey, SubjectStatus, Undeploy, Verify,
        VerifyExport, Whoami,
    },
    control::{
        AnswerByKey, Cancel, CancelAll, Offers, Recover, Resolve, ResolveAll, Resume, Retry, RetryAll, Run,
        SendMessage, Start, Wait,
    },
    read::{Change, Diff, Events, List, Replay, Show, Stats, Surface, Transcript},
};

/// Something done with each type of operation.
pub trait Visitor {
    fn visit<O: Operation>(&mut self);
}

pub fn visit_all(visitor: &mut impl Visitor) {
    macro_rules! each {
        ($($operation:ty),*) => { $(visitor.visit::<$operation>();)* };
    }
    each!(Start, Run, Wait, Recover, Resume, AnswerByKey, SendMessage, Cancel, Resolve, Retry);
    each!(List, Show, Change, Events, Surface, Replay, Stats, Doctor, RetryAll, CancelAll, ResolveAll);
    each!(Deployed, Deploy, Check, RollBack, Undeploy, Pause, Whoami, ListTokens, CreateToken, RevokeToken);
    each!(Transcript, Offers);
    each!(Compact, SetHold, Delete, Collect, Export, Import);
    each!(Fork, Diff, Branches, SetBranch, DeleteBranch, Migrate, MigrateAll);
    each!(ExportSubject, SubjectStatus, EraseSubject, Verify, VerifyExport, SigningKey, Rewrap, AbandonKeys);
}
