//! Metrics, traces and log lines, all made from what the engine has committed.

mod metrics;
mod traces;

use std::sync::Arc;

use loom_engine::notify::{Ended, EndedKind, Observer};
use loom_journal::Status;
pub use traces::Collector;

pub(crate) struct Telemetry {
    pub(crate) metrics: metrics::Metrics,
    traces: Option<traces::Exporter>,
}

impl Telemetry {
    pub(crate) fn start(collector: Option<Collector>) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            metrics: metrics::Metrics::new(),
            traces: collector.map(traces::Exporter::start).transpose()?,
        }))
    }

    pub(crate) async fn flush(&self) {
        if let Some(traces) = &self.traces {
            traces.flush().await;
        }
    }
}

impl Observer for Telemetry {
    fn observe(&self, ended: Ended) {
        self.metrics.count(&ended);
        if let EndedKind::Execution(Status::Failed) = ended.kind {
            tracing::warn!(execution = %ended.execution, flow = &*ended.flow, code = ended.failure, "an execution failed");
        }
        if self.traces.as_ref().is_some_and(|traces| !traces.add(ended)) {
            self.metrics.dropped_spans.inc();
        }
    }
}
