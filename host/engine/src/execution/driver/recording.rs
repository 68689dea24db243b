//! Recording events. Each method here also brings the [`FrameIndex`](super::FrameIndex) up to date.

use loom_journal::{Body, FrameNo, Meta};

use loom_store::Change;

use super::{Driver, log::Urgency, suspension::BLOCKED};
use crate::execution::By;

impl Driver {
    /// Records an event about an existing frame.
    pub(super) fn record(&mut self, frame_no: FrameNo, body: Body, urgency: Urgency) {
        let domain = matches!(body, Body::Domain(..));
        self.log.record(Meta { domain, ..self.frame_meta(frame_no) }, body, urgency);
        self.refresh_frame(frame_no);
    }

    /// Records a reply to a frame, and who gave it.
    pub(super) fn record_reply(&mut self, frame_no: FrameNo, body: Body, by: By) {
        self.log.record(self.frame_meta(frame_no).authored(by), body, Urgency::Soon);
        self.refresh_frame(frame_no);
    }

    /// Records an event about the whole execution.
    pub(super) fn record_lifecycle(&mut self, body: Body) {
        self.record_lifecycle_by(body, None);
    }

    /// Records an event about the whole execution, and who asked for it.
    pub(super) fn record_lifecycle_by(&mut self, body: Body, by: By) {
        let affects_frames = !matches!(
            body,
            Body::Suspended(_)
                | Body::Recovered(_)
                | Body::Unpaused(_)
                | Body::ProbationBegan(_)
                | Body::ProbationEnded(_)
        );
        let is_divergence = matches!(&body, Body::Blocked(blocked) if blocked.actual.is_some());
        // The description of a divergence quotes inputs, which may have sensitive fields.
        let sensitive = if is_divergence && self.catalog.divergence_may_be_sensitive(self.state()) {
            vec!["/expected".into(), "/actual".into()]
        } else {
            Vec::new()
        };
        self.log.record(Meta { sensitive, ..Meta::default() }.authored(by), body, Urgency::Soon);
        if affects_frames {
            self.refresh_all_frames();
        }
    }

    /// If the last events have changed the attributes, makes their commit update the index too.
    pub(super) async fn index_new_attributes(&mut self) {
        if !std::mem::take(&mut self.log.has_new_attributes) {
            return;
        }
        let state = self.log.state();
        match self.context.keys.attribute_terms(&state.attributes, state.start.subject.is_some()).await {
            Ok(terms) => self.log.add_change(Change::SetAttributes(terms)),
            Err(error) => self.block(BLOCKED, error.to_string(), None),
        }
    }

    /// The metadata that ties an event to the existing frame `frame_no`.
    pub(super) fn frame_meta(&self, frame_no: FrameNo) -> Meta {
        Meta { frame: Some(frame_no), id: Some(self.state()[frame_no].id.clone()), ..Meta::default() }
    }
}
