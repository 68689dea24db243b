//! End-to-end scenarios, all on real components.
//!
//! Most scenarios run the `loom` binary on a data folder of their own. Those that need virtual time or
//! store faults run the engine in this process. [`support`] explains how to write a scenario.
//!
//! All scenarios are in one test binary, because each test binary links all of wasmtime.

mod access;
mod agents;
mod audit;
mod builtins;
mod c;
mod callers;
mod cancellation;
mod children;
mod cluster;
mod compaction;
mod conformance;
mod conversations;
mod crashes;
mod damage;
mod databases;
mod decisions;
mod deployments;
mod docs;
mod effects;
mod egress;
mod examples;
mod forks;
mod formats;
mod http_answers;
mod inbox;
mod incidents;
mod inspector;
mod isolation;
mod javascript;
mod js_values;
mod large_values;
mod limits;
mod masking;
mod mcp;
mod memory;
mod migration;
mod models;
mod overload;
mod platform;
mod policies;
mod projects;
mod properties;
mod python;
mod python_build;
mod queue_operations;
mod queued_starts;
mod queued_steps;
mod refusals;
mod replay;
mod retention;
mod room;
mod sandbox;
mod schedules;
mod sdk;
mod sdk_values;
mod secrets;
mod server;
mod shortages;
mod snapshots;
mod sql;
mod steps;
mod subjects;
mod support;
mod terminal;
mod testing;
mod waits;
mod webhooks;
