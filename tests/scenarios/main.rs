//! End-to-end scenarios, all on real components. Most run the `loom` binary on a data folder of
//! their own; those that need virtual time or store faults run the engine in this process.
//! One test binary, because each links all of wasmtime.

mod access;
mod audit;
mod builtins;
mod c;
mod cancellation;
mod children;
mod compaction;
mod conformance;
mod crashes;
mod docs;
mod egress;
mod examples;
mod forks;
mod formats;
mod inbox;
mod incidents;
mod inspector;
mod isolation;
mod javascript;
mod large_values;
mod limits;
mod masking;
mod migration;
mod overload;
mod policies;
mod projects;
mod properties;
mod python;
mod refusals;
mod replay;
mod retention;
mod sandbox;
mod schedules;
mod sdk;
mod secrets;
mod server;
mod steps;
mod subjects;
mod support;
mod terminal;
mod testing;
mod waits;
mod webhooks;
