//! The cases for [`Mailbox`].

use loom_journal::{FrameNo, Status};
use loom_store::*;

use crate::support::{
    ClaimableIds, append, commit, listing, message, new_execution, new_mail, node_owning, unlabelled,
};

on_every_store![
    unseen_mail_keeps_an_execution_due,
    the_mailbox_belongs_to_the_chain,
    a_question_takes_one_reply_in_time,
];

async fn unseen_mail_keeps_an_execution_due(store: &dyn Store) {
    let node = node_owning(store, "a").await;
    store.send_mail(message("a", 1)).await.unwrap();
    let park = Commit { listing: listing(Status::Suspended, Some(70)), ..commit("a", 0, 0) };
    assert_eq!(append(store, park.clone()).await.unwrap().mail, MailNo(1));
    let due = store.find_due(&unlabelled(&node), None, 10, &ClaimLimits::per_flow(9)).await.unwrap();
    assert_eq!((due.with_news, due.earliest), (vec!["a".into()], Some(READY)));

    append(store, Commit { mail_seen: MailNo(1), release: true, ..park }).await.unwrap();
    let quiet = DueWork { earliest: Some(70), upcoming: Some(70), ..DueWork::default() };
    assert_eq!(store.find_due(&unlabelled(&node), None, 69, &ClaimLimits::per_flow(9)).await.unwrap(), quiet);
    assert_eq!(store.claim(&"a".into(), &unlabelled(&node), 69).await.unwrap(), None);
    assert_eq!(
        store
            .find_due(&unlabelled(&node), None, 70, &ClaimLimits::per_flow(9))
            .await
            .unwrap()
            .claimable_ids(),
        ["a".into()]
    );
}

async fn the_mailbox_belongs_to_the_chain(store: &dyn Store) {
    let _node = node_owning(store, "a").await;
    for n in 1..=2 {
        assert_eq!(store.send_mail(message("a", n)).await.unwrap(), MailOutcome::Accepted("a".into()));
    }
    let changes = vec![Change::ConsumeMail(MailNo(1)), Change::Continue(new_execution("a~1"))];
    append(store, Commit { changes, listing: listing(Status::Continued, None), ..commit("a", 0, 1) }).await;
    assert_eq!(store.find(&"a".into()).await.unwrap().unwrap().listing.wake_at, None);
    assert_eq!(store.find_head(&"a".into()).await.unwrap().unwrap().id, "a~1".into());
    assert_eq!(store.send_mail(message("a", 1)).await.unwrap(), MailOutcome::Duplicate("a~1".into()));
    assert_eq!(store.send_mail(message("a", 3)).await.unwrap(), MailOutcome::Accepted("a~1".into()));
    let inbox = store.messages(&"a~1".into(), "t", MailNo(0)).await.unwrap();
    assert_eq!(inbox.iter().map(|it| (it.no.0, &*it.id)).collect::<Vec<_>>(), [(2, "m2"), (3, "m3")]);
    assert_eq!(store.read_mailbox(&"a~1".into(), MailNo(0), MailNo(2)).await.unwrap().topics, ["t"]);

    append(store, Commit { listing: listing(Status::Failed, None), ..commit("a~1", 0, 1) }).await.unwrap();
    assert_eq!(store.send_mail(message("a", 4)).await.unwrap(), MailOutcome::Ended(Status::Failed));
    assert_eq!(
        store.send_mail(new_mail("a", 5, MailKind::Notice)).await.unwrap(),
        MailOutcome::Ended(Status::Failed)
    );
    assert_eq!(
        store.send_mail(new_mail("a", 6, MailKind::NoticeEvenIfEnded)).await.unwrap(),
        MailOutcome::Accepted("a~1".into())
    );
    assert_eq!(store.send_mail(message("b", 1)).await.unwrap(), MailOutcome::Missing);
}

async fn a_question_takes_one_reply_in_time(store: &dyn Store) {
    let _node = node_owning(store, "a").await;
    let ask = |frame, id: &str| {
        let kind = QuestionKind::Answer;
        let name = "ok".into();
        Change::OpenQuestion(Question {
            digest: loom_journal::Digest(u128::MAX),
            correlation_key: Some("k".into()),
            frame: FrameNo(frame),
            kind,
            id: id.into(),
            name,
            deadline: Some(50),
            schema: None,
            cause: None,
        })
    };
    let reply = async |frame, id: &str, at| {
        store
            .send_mail(new_mail(
                "a",
                at,
                MailKind::Reply {
                    id: id.into(),
                    frame: FrameNo(frame),
                    digest: loom_journal::Digest(u128::MAX),
                    once: None,
                },
            ))
            .await
            .unwrap()
    };
    let find = async |name| {
        store.find_question(&"a".into(), QuestionKind::Answer, name).await.unwrap().map(|it| it.frame.0)
    };
    append(store, Commit { changes: vec![ask(0, "ok"), ask(1, "ok#1")], ..commit("a", 0, 1) }).await;
    assert_eq!((find("ok").await, find("ok#1").await, find("no").await), (Some(0), Some(1), None));

    assert_eq!(reply(0, "x", 49).await, MailOutcome::Accepted("a".into()));
    assert_eq!(reply(0, "x", 49).await, MailOutcome::Duplicate("a".into()));
    assert_eq!(reply(0, "y", 49).await, MailOutcome::Closed);
    assert_eq!(find("ok").await, Some(1));
    assert_eq!(reply(1, "z", 50).await, MailOutcome::Closed);
    append(store, Commit { changes: vec![Change::CloseQuestion(FrameNo(1))], ..commit("a", 1, 1) }).await;
    assert_eq!(reply(1, "z", 49).await, MailOutcome::Closed);
}
