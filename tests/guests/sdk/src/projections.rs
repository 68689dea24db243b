//! Projections. The TypeScript and Python probes have the same ones, which must give the same rows.

use loom::Event;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Payment {
    cents: i64,
    plan: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Revenue {
    payments: u64,
    cents: i64,
    plan: Option<String>,
}

#[loom::projection]
impl Revenue {
    #[on("PAID")]
    fn paid(&mut self, event: Event<Payment>) {
        self.payments += 1;
        self.cents += event.payload.cents;
        self.plan = Some(event.payload.plan);
    }

    #[on("REFUNDED", "CHARGED_BACK")]
    fn reversed(&mut self) {
        self.cents = 0;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Trail {
    events: Vec<Entry>,
    /// Counts the events that saw `scratch` set.
    leaks: u64,
    /// Is not in the JSON, so no event may see what an earlier one stored here.
    #[serde(skip)]
    scratch: bool,
}

/// Every field of an event.
type Entry = (String, Box<RawValue>, u64, u64, String, String, Option<String>);

#[loom::projection(id = "trail", version = "1")]
impl Trail {
    #[on("NOTED", "STEP_COMPLETED")]
    fn record(&mut self, event: Event<Box<RawValue>>) -> loom::Result<()> {
        let Event { event_type, payload, sequence, timestamp, execution_id, flow, id, .. } = event;
        self.events.push((event_type, payload, sequence, timestamp, execution_id, flow, id));
        self.leaks += u64::from(self.scratch);
        self.scratch = true;
        Ok(())
    }
}
