//! Metrics, traces and log lines about executions, made from what the engine has committed.
//!
//! Telemetry never holds up an execution, and it carries names and failure codes but no values. This
//! folder may not import the HTTP server.

mod collector;
mod metrics;
mod traces;

use std::sync::Arc;

pub use collector::Collector;
use loom_engine::notify::{Ended, EndedKind, Observer};
use loom_journal::Status;
use metrics::Metrics;
use traces::SpanExporter;

pub(crate) struct Telemetry {
    pub(crate) metrics: Metrics,
    exporter: Option<SpanExporter>,
}

impl Telemetry {
    /// If there is a collector, this starts the task that sends spans to it.
    pub(crate) fn start(collector: Option<Collector>) -> Result<Arc<Self>, String> {
        let exporter = collector.map(SpanExporter::start).transpose()?;
        Ok(Arc::new(Self { metrics: Metrics::new(), exporter }))
    }

    /// Waits a short time for the queued spans to be sent.
    pub(crate) async fn flush(&self) {
        if let Some(exporter) = &self.exporter {
            exporter.flush().await;
        }
    }
}

impl Observer for Telemetry {
    fn observe(&self, ended: Ended) {
        self.metrics.record_ended(&ended);
        if let EndedKind::Execution(Status::Failed) = ended.kind {
            tracing::warn!(execution = %ended.execution, flow = &*ended.flow, code = ended.failure, "an execution failed");
        }
        if let Some(exporter) = &self.exporter
            && !exporter.enqueue(ended)
        {
            self.metrics.dropped_spans.inc();
        }
    }
}
