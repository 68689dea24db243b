//! Floors: the time that a workload's basic work takes without the engine. [`crate::bare`] has the floors
//! that run WebAssembly.

use std::{
    hint::black_box,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use loom_journal::{Event, Key, Link, Proof, Record, RecordEncoder, Sequence, Signer};
use rusqlite::{Connection, params_from_iter};

use crate::{
    Figures,
    bare::fresh_call,
    node::{scratch, syncs},
};

const COUNT: u32 = 5000;
const INSERT: &str = "INSERT INTO rows (body) VALUES (?1)";

/// Returns the mean time of `work`, in milliseconds.
pub fn mean_ms(mut work: impl FnMut()) -> f64 {
    let started = Instant::now();
    (0..COUNT).for_each(|_| work());
    started.elapsed().as_secs_f64() * 1000.0 / f64::from(COUNT)
}

/// Passes `measure` a function that commits these statements to SQLite, with Loom's durability settings.
/// A statement that has a parameter gets 150 bytes for it.
fn with_commit<T>(statements: &[&str], measure: impl FnOnce(&mut dyn FnMut()) -> T) -> T {
    let folder = scratch();
    let db = Connection::open(folder.path().join("bare.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE rows (key INTEGER PRIMARY KEY, body TEXT);
        CREATE TABLE tips (tip INTEGER, body TEXT); INSERT INTO tips VALUES (0, '')";
    db.execute_batch(setup).unwrap();
    let mut statements = Vec::from_iter(statements.iter().map(|sql| db.prepare(sql).unwrap()));
    let body = ["x".repeat(150)];
    let mut commit = || {
        for statement in &mut statements {
            let body = &body[..statement.parameter_count()];
            let rows = statement.execute(params_from_iter(body)).unwrap();
            assert!(body.is_empty() || rows == 1, "it wrote {rows} rows");
        }
    };
    // A WAL is slower while it grows.
    (0..1500).for_each(|_| commit());
    measure(&mut commit)
}

/// Measures a commit of one row, and a step that follows Loom's design without Loom's code. That step
/// commits two events and the log's tip, and then calls the tool in a fresh wasmtime store.
pub fn commits() -> Figures {
    let (floor, syncs) = with_commit(&[INSERT], |commit| {
        let synced = syncs();
        (mean_ms(commit), (syncs() - synced) / f64::from(COUNT))
    });
    let step = ["BEGIN IMMEDIATE", INSERT, INSERT, "UPDATE tips SET tip = tip + 1, body = ?1", "COMMIT"];
    let call = fresh_call();
    mean_ms(&call);
    let step = with_commit(&step, |commit| {
        mean_ms(|| {
            commit();
            call();
        })
    });
    [("floor_ms", floor), ("floor_syncs", syncs), ("bare_step_ms", step)].into()
}

/// Measures the floor of a wake-up. A client sends a byte over loopback to a thread that has been idle
/// for 100 ms. The thread makes two commits, as for a message and a result, and sends a byte back.
pub fn cold_commits() -> Figures {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let mut server = listener.accept().unwrap().0;
    with_commit(&[INSERT], |commit| {
        let times = thread::spawn(move || {
            Vec::from_iter((0..15).map(|_| {
                thread::sleep(Duration::from_millis(100));
                let started = Instant::now();
                client.write_all(&[0]).and_then(|()| client.read_exact(&mut [0])).unwrap();
                started.elapsed()
            }))
        });
        while server.read_exact(&mut [0]).is_ok() {
            (0..2).for_each(|_| commit());
            server.write_all(&[0]).unwrap();
        }
        let mut times = times.join().unwrap();
        times.sort();
        [("floor_ms", times[7].as_secs_f64() * 1000.0)].into()
    })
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

/// Measures the CPU time that chaining, sealing and signing add to a step. `events` come from `steps` steps.
pub fn protection(events: &[Event], steps: u32) -> Figures {
    let time = |write: &mut dyn FnMut(&Event) -> Record| {
        let started = Instant::now();
        events.iter().for_each(|event| drop(black_box(write(event))));
        started.elapsed().as_secs_f64() * 1e6 / f64::from(steps)
    };
    let key = Arc::new(Key::generate());
    let signer = Arc::new(Signer::new(&Key::generate()));
    let time_encoder = |key, signer| {
        let mut encoder = RecordEncoder::new(Link::default(), key, signer);
        time(&mut |event| encoder.encode_next(event, &mut Vec::new()))
    };
    let chain = time_encoder(None, None);
    let seal = time_encoder(Some(key), None);
    let sign = time_encoder(None, Some(signer));
    [("chain_us", chain - time(&mut Event::encode)), ("seal_us", seal - chain), ("sign_us", sign - chain)]
        .into()
}
