//! The same work with no Loom around it.

use std::{path::Path, time::Instant};

use wasmtime::{
    Config, Engine, PoolingAllocationConfig, Store,
    component::{Component, Linker, ResourceTable, Val},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

pub const SCRIPT: &str = r#"{"script": "return input.i + 1", "input": {"i": 1}}"#;

/// Seconds for `count` commits of one 150-byte row, with Loom's durability settings.
pub fn commits(folder: &Path, count: u32) -> f64 {
    let db = rusqlite::Connection::open(folder.join("bare.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE rows (key INTEGER PRIMARY KEY, body TEXT)";
    db.execute_batch(setup).unwrap();
    let mut insert = db.prepare("INSERT INTO rows (body) VALUES (?1)").unwrap();
    let started = Instant::now();
    (0..count).for_each(|_| assert_eq!(insert.execute(["x".repeat(150)]).unwrap(), 1));
    started.elapsed().as_secs_f64()
}

struct Bare(WasiCtx, ResourceTable);

impl WasiView for Bare {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

/// Seconds to run the sandbox's component `count` times, each in a fresh store, with the pooling
/// allocator and epochs on.
pub fn scripts(count: u32) -> f64 {
    let engine = Engine::new(
        Config::new().epoch_interruption(true).allocation_strategy(PoolingAllocationConfig::new()),
    )
    .unwrap();
    let component = Component::new(&engine, loom_wasm::SANDBOX_COMPONENT).unwrap();
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
    let pre = linker.instantiate_pre(&component).unwrap();
    let interface = component.get_export_index(None, "loom:kernel/tool@1.0.0");
    let call = component.get_export_index(interface.as_ref(), "call").unwrap();

    let started = Instant::now();
    for _ in 0..count {
        let mut store = Store::new(&engine, Bare(WasiCtx::default(), ResourceTable::new()));
        store.set_epoch_deadline(1);
        let function = pre.instantiate(&mut store).unwrap().get_func(&mut store, call).unwrap();
        let mut outcome = [Val::Bool(false)];
        function.call(&mut store, &["", SCRIPT].map(|text| Val::String(text.into())), &mut outcome).unwrap();
        assert_eq!(outcome, [Val::Result(Ok(Some(Val::String("2".into()).into())))]);
    }
    started.elapsed().as_secs_f64()
}
