//! Flows that exercise each feature of the Rust SDK and return something exact.
//!
//! The component needs no manifest: `loom run sdk_probe.wasm --flow NAME`. Races are settled by timers
//! far apart or by outside input, never by which tool is faster. A cancelled execution has no output,
//! so the flows that are meant to be cancelled leave their evidence in domain events.

mod basics;
mod children;
mod concurrency;
mod entities;
mod failures;
mod links;
mod messages;
mod projections;
mod requests;
mod sagas;
mod tools;
mod values;

loom::export!(
    flows: [
        basics::raw,
        basics::big,
        basics::records,
        basics::publish,
        basics::clock,
        basics::entropy,
        basics::ask,
        basics::countdown,
        basics::renamed,
        links::mailed,
        concurrency::joined,
        concurrency::race,
        concurrency::unbiased,
        concurrency::unordered,
        concurrency::wide,
        concurrency::bounded,
        concurrency::bounded_failure,
        concurrency::deadlock,
        messages::stale_receive,
        messages::set_aside,
        messages::many_set_aside,
        failures::retries,
        failures::typed,
        failures::declining,
        failures::mismatches,
        failures::panics,
        sagas::unwind,
        sagas::dropped_step,
        sagas::cancel_body,
        sagas::cancel_compensator,
        sagas::timed_out_saga,
        sagas::joined_sagas,
        sagas::cancel_channel,
        sagas::cancel_stuck,
        sagas::unreadable_step,
        values::purge,
        values::read_purges,
        values::wrong_arguments,
        children::family,
        children::doubling,
        children::forget,
        children::impatient,
        children::waiting,
        requests::fund,
        requests::desk,
        requests::hopeless,
        requests::dominoes,
        requests::closing,
        requests::nameless,
        requests::ballot,
        requests::donor,
        requests::lingering,
        entities::Counter,
        entities::FragileList,
        entities::count,
    ],
    tools: [
        tools::echo,
        tools::double,
        tools::nap,
        tools::flaky,
        tools::decline,
        tools::undo,
        tools::whoami,
        values::average,
        requests::linger,
    ],
    projections: [projections::Revenue, projections::Trail],
);
