//! The same work with no Loom around it.

use std::{
    hint::black_box,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use loom_journal::{Event, Key, Link, Proof, Record, Scribe, Sequence, Signer};
use rusqlite::Connection;
use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig, Store,
    component::{Component, Linker, ResourceTable, Val, types::ComponentItem},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::{
    Figures,
    node::{guests, scratch, syncs},
};

const COUNT: u32 = 5000;

/// Milliseconds that `work` takes, on average.
fn each(mut work: impl FnMut()) -> f64 {
    let started = Instant::now();
    (0..COUNT).for_each(|_| work());
    started.elapsed().as_secs_f64() * 1000.0 / f64::from(COUNT)
}

/// Gives `measure` a commit of one 150-byte row, with Loom's durability settings.
fn with_commit(measure: impl FnOnce(&mut dyn FnMut()) -> Figures) -> Figures {
    let folder = scratch();
    let db = Connection::open(folder.path().join("bare.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE rows (key INTEGER PRIMARY KEY, body TEXT)";
    db.execute_batch(setup).unwrap();
    let mut insert = db.prepare("INSERT INTO rows (body) VALUES (?1)").unwrap();
    let mut commit = || assert_eq!(insert.execute(["x".repeat(150)]).unwrap(), 1);
    // A WAL is slower while it grows.
    (0..1500).for_each(|_| commit());
    measure(&mut commit)
}

pub fn commits() -> Figures {
    with_commit(|commit| {
        let synced = syncs();
        [("floor_ms", each(commit)), ("floor_syncs", (syncs() - synced) / f64::from(COUNT))].into()
    })
}

/// Two commits, as of a message and of a result, after the machine has idled for 100 ms.
pub fn cold_commits() -> Figures {
    with_commit(|commit| {
        let mut times: [_; 15] = std::array::from_fn(|_| {
            std::thread::sleep(Duration::from_millis(100));
            let started = Instant::now();
            (0..2).for_each(|_| commit());
            started.elapsed()
        });
        times.sort();
        [("floor_ms", times[7].as_secs_f64() * 1000.0)].into()
    })
}

struct Bare(WasiCtx, ResourceTable);

impl WasiView for Bare {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

/// Calls of a tool, each in a fresh store on bare wasmtime, with epochs and a pool like Loom's.
pub fn fresh_stores() -> Figures {
    let (component, item) = (std::fs::read(guests().join("build/bench_flows.wasm")).unwrap(), r#"{"i":1}"#);
    let mut pool = PoolingAllocationConfig::new();
    pool.table_keep_resident(64 << 10);
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(1 << 20);
    }
    let engine = Engine::new(Config::new().epoch_interruption(true).allocation_strategy(pool)).unwrap();
    let (component, mut linker) = (Component::new(&engine, component).unwrap(), Linker::new(&engine));
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
    for name in ["syscalls", "concurrent", "tool-context"] {
        let (name, kind) = (format!("loom:kernel/{name}@1.0.0"), component.component_type());
        let Some(ComponentItem::ComponentInstance(imported)) =
            kind.get_import(&engine, &name).map(|it| it.ty)
        else {
            continue;
        };
        let mut interface = linker.instance(&name).unwrap();
        for (function, _) in
            imported.exports(&engine).filter(|(_, it)| matches!(it.ty, ComponentItem::ComponentFunc(_)))
        {
            interface.func_new(function, |_, _, _, _| unreachable!("the tool calls none")).unwrap();
        }
    }
    let pre = linker.instantiate_pre(&component).unwrap();
    let interface = component.get_export_index(None, "loom:kernel/tool@1.0.0");
    let call = component.get_export_index(interface.as_ref(), "call").unwrap();
    let ms = each(|| {
        let mut store = Store::new(&engine, Bare(WasiCtx::default(), ResourceTable::new()));
        store.set_epoch_deadline(1);
        let function = pre.instantiate(&mut store).unwrap().get_func(&mut store, call).unwrap();
        let mut outcome = [Val::Bool(false)];
        function
            .call(&mut store, &["echo", item].map(|text| Val::String(text.into())), &mut outcome)
            .unwrap();
        assert_eq!(outcome, [Val::Result(Ok(Some(Val::String(item.into()).into())))]);
    });
    [("floor_ms", ms)].into()
}

/// Reads every column of every event of the execution `id`, on a new connection.
pub fn read_rows(data: &Path, id: &str, mut visit: impl FnMut(Record)) {
    let db = Connection::open(data.join("loom.db")).unwrap();
    let sql = "SELECT events.* FROM executions, events WHERE id = ?1
        AND events.key >= executions.key << 32 AND events.key < (executions.key + 1) << 32";
    let record = |row: &rusqlite::Row<'_>| {
        Ok(Record {
            sequence: Sequence(row.get::<_, u64>(0)? & 0xffff_ffff),
            timestamp: row.get(1)?,
            event_type: row.get::<_, String>(2)?.into(),
            metadata: row.get(3)?,
            payload: row.get(4)?,
            proof: Proof(row.get(5)?),
        })
    };
    db.prepare(sql).unwrap().query_map([id], record).unwrap().for_each(|record| visit(record.unwrap()));
}

/// The CPU that chaining, sealing and signing `events` add to each of their `steps`.
pub fn protection(events: &[Event], steps: u32) -> Figures {
    let time = |write: &mut dyn FnMut(&Event) -> Record| {
        let started = Instant::now();
        events.iter().for_each(|event| drop(black_box(write(event))));
        started.elapsed().as_secs_f64() * 1e6 / f64::from(steps)
    };
    let (key, signer) = (Arc::new(Key::generate()), Arc::new(Signer::new(&Key::generate())));
    let [chain, seal, sign] = [(None, None), (Some(key), None), (None, Some(signer))].map(|(key, signer)| {
        let mut scribe = Scribe::new(Link::default(), key, signer);
        time(&mut |event| scribe.write(event, &mut Vec::new()))
    });
    [("chain_us", chain - time(&mut Event::encode)), ("seal_us", seal - chain), ("sign_us", sign - chain)]
        .into()
}
