//! Floors that run the benchmark's component directly on wasmtime. Epoch interruption and the pooling
//! allocator are set up as in Loom.

use std::time::Instant;

use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig, Store, StoreContextMut,
    component::{Component, Linker},
};

use self::loom::kernel::{
    concurrent::Completion,
    types::{Ending, Task},
};
use crate::{Figures, floors::mean_ms, node::guests, workloads::outputs};

wasmtime::component::bindgen!({ path: "../../wit", world: "app" });

#[derive(Default)]
struct HostState {
    /// The input of the step that is open.
    input: String,
}

/// Links the component to a host that completes each step at once, with the step's input as its output.
fn link() -> AppPre<HostState> {
    let mut pool = PoolingAllocationConfig::new();
    pool.table_keep_resident(64 << 10);
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(4 << 20);
    }
    let engine = Engine::new(Config::new().epoch_interruption(true).allocation_strategy(pool)).unwrap();
    let component = Component::from_file(&engine, guests().join("build/bench_flows.wasm")).unwrap();
    let mut linker = Linker::new(&engine);
    let mut steps = linker.instance("loom:kernel/concurrent@1.1.0").unwrap();
    let execute = |mut store: StoreContextMut<'_, HostState>, (task,): (Task,)| {
        store.data_mut().input = task.input;
        Ok((0_u32,))
    };
    let next = |mut store: StoreContextMut<'_, HostState>, (): ()| {
        Ok((Completion { handle: 0, outcome: Ok(std::mem::take(&mut store.data_mut().input)) },))
    };
    steps.func_wrap("execute", execute).and_then(|()| steps.func_wrap("next", next)).unwrap();
    linker.define_unknown_imports_as_traps(&component).unwrap();
    AppPre::new(linker.instantiate_pre(&component).unwrap()).unwrap()
}

fn instantiate(pre: &AppPre<HostState>) -> (App, Store<HostState>) {
    let mut store = Store::new(pre.engine(), HostState::default());
    store.set_epoch_deadline(1);
    (pre.instantiate(&mut store).unwrap(), store)
}

/// Returns a function that calls a tool in a fresh wasmtime store.
pub fn fresh_call() -> impl Fn() {
    let pre = link();
    let item = String::from(r#"{"i":1}"#);
    move || {
        let (app, store) = instantiate(&pre);
        assert_eq!(app.loom_kernel_tool().call_call(store, "echo", &item).unwrap().unwrap(), item);
    }
}

/// Measures a call of a tool in a fresh wasmtime store, after a warm-up.
pub fn fresh_stores() -> Figures {
    let call = fresh_call();
    mean_ms(&call);
    [("floor_ms", mean_ms(call))].into()
}

/// Returns the seconds that a flow's own code takes for `steps` steps.
pub fn flow_alone(steps: u32) -> f64 {
    let (app, store) = instantiate(&link());
    let started = Instant::now();
    let ending = app.loom_kernel_flow().call_run(store, "pure", &steps.to_string()).unwrap().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    assert!(matches!(ending, Ending::Completed(output) if output == outputs(steps)));
    seconds
}
