//! The host's state for one instance: what the instance runs, its WASI context, its limits and what it prints.
//!
//! An instance lives for one run of a flow or one attempt at a tool, and shares nothing with any other instance.
//! Only an attempt at a tool gets folders, secrets or a network. The functions that a guest calls are in `imports/`.

mod http_hooks;
mod limits;
mod masking;
mod output;
mod stop;
mod ticker;
mod top_level;
mod wasi;

use std::{collections::HashMap, sync::Arc};

use http_hooks::HttpHooks;
pub(crate) use limits::GROWTH_STEP;
use limits::{CpuMeter, MemoryLimiter};
use loom_egress::GrantedCall;
use loom_engine::{
    capacity::shortage::{Headroom, MemoryNeed},
    guest::SyscallChannel,
};
use loom_manifest::{Size, Span};
use output::Output;
use parking_lot::Mutex;
pub(crate) use stop::StopReason;
pub(crate) use ticker::{TICK, Ticker};
pub(crate) use top_level::{Environment, EnvironmentRead, TopLevel};
use wasi::{open_folders, wasi_builder};
use wasmtime::{Engine, Result, Store, bail, component::ResourceTable, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

/// How many resources a guest may have open. With [`MAX_HEADER_BYTES`], this bounds how much of the host's
/// memory a guest can hold.
const MAX_RESOURCES: usize = 2048;
/// The limit on one set of HTTP headers.
const MAX_HEADER_BYTES: usize = 64 << 10;

/// What an instance is for.
#[derive(Clone)]
pub(crate) enum Purpose {
    Flow(SyscallChannel),
    Tool(GrantedCall),
    /// The instance describes its module or makes a [`MemoryImage`]. It belongs to no execution.
    Setup,
    /// The instance runs a script's top level for a snapshot. It belongs to no execution.
    TopLevel(Arc<Mutex<TopLevel>>),
}

/// A copy of the memory of format 1's interpreter. `component/copied_image.rs` explains its use.
pub(crate) struct MemoryImage {
    /// The address at which `bytes` belong.
    pub(crate) start: u32,
    /// The size of the whole memory.
    pub(crate) pages: u32,
    pub(crate) bytes: Arc<[u8]>,
}

/// The data of an instance's [`Store`].
pub(crate) struct InstanceState {
    purpose: Purpose,
    /// Most instances never need this, so it is made on first use.
    wasi: Option<Box<WasiCtx>>,
    http: WasiHttpCtx,
    http_hooks: HttpHooks,
    pub(crate) table: ResourceTable,
    /// If an instance that is not a tool uses `wasi:http`, it gets this table. The table has no room, so the call traps.
    no_network_table: Option<ResourceTable>,
    pub(crate) output: Output,
    /// For each pollable of a flow's clock, the virtual deadline in nanoseconds.
    pub(crate) timers: HashMap<u32, u64>,
    /// The image that the instance is starting from, or the image that it has just made.
    pub(crate) image: Option<Arc<MemoryImage>>,
    memory: MemoryLimiter,
    cpu: CpuMeter,
}

impl InstanceState {
    /// Makes the store for one instance. `cpu_limit` is how long the instance may compute between two syscalls.
    pub(crate) fn new_store(
        engine: &Engine,
        ticker: &Ticker,
        purpose: Purpose,
        memory_limit: Size,
        cpu_limit: Option<Span>,
    ) -> Result<Store<Self>> {
        let headroom = Headroom::enter();
        match purpose {
            Purpose::Flow(_) => headroom.check(MemoryNeed::Flow)?,
            Purpose::Tool(_) => headroom.check(MemoryNeed::Tool)?,
            // Flows wait for their module's setup, so the setup must not wait for flows to free memory.
            Purpose::Setup | Purpose::TopLevel(_) => {}
        }
        let output = Output::new(purpose.clone());
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADER_BYTES);
        let mut http_hooks = HttpHooks(None);
        let mut wasi = None;
        if let Purpose::Tool(attempt) = &purpose {
            http_hooks = HttpHooks(Some(attempt.clone()));
            let folders = &attempt.call.spec.access.dirs;
            // Opening a folder can fail, which must happen before the tool starts.
            if !folders.is_empty() {
                wasi = Some(Box::new(open_folders(wasi_builder(&purpose, &output), folders)?));
            }
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);

        let state = Self {
            memory: MemoryLimiter::new(memory_limit, headroom, &purpose),
            cpu: CpuMeter::new(cpu_limit, ticker.clone()),
            purpose,
            wasi,
            http,
            http_hooks,
            table,
            no_network_table: None,
            output,
            timers: HashMap::new(),
            image: None,
        };
        let mut store = Store::new(engine, state);
        store.limiter(|state| &mut state.memory);
        // This limits how much one call may pass to the host. It is generous, because the engine refuses a large
        // value with a better message.
        store.set_hostcall_fuel(memory_limit.0.try_into().unwrap_or(usize::MAX));
        store.set_epoch_deadline(1);
        ticker.request_tick();
        store.epoch_deadline_callback(|mut store| {
            if let Purpose::Tool(attempt) = &store.data().purpose {
                attempt.call.note_end_of_slice();
            }
            store.data_mut().cpu.on_tick()
        });
        Ok(store)
    }

    pub(crate) fn channel(&self) -> Result<&SyscallChannel> {
        match &self.purpose {
            Purpose::Flow(channel) => Ok(channel),
            _ => bail!("only a running flow may make syscalls"),
        }
    }

    /// Returns the channel for a syscall that is journaled. Such a call resets the flow's allowances of CPU and output.
    pub(crate) fn begin_syscall(&mut self) -> Result<&SyscallChannel> {
        self.cpu.reset();
        self.output.reset_allowance();
        self.channel()
    }

    pub(crate) fn top_level(&self) -> Option<&Mutex<TopLevel>> {
        match &self.purpose {
            Purpose::TopLevel(top_level) => Some(top_level),
            _ => None,
        }
    }

    pub(crate) fn is_setup(&self) -> bool {
        matches!(self.purpose, Purpose::Setup)
    }

    pub(crate) fn attempt_if_any(&self) -> Option<&GrantedCall> {
        match &self.purpose {
            Purpose::Tool(attempt) => Some(attempt),
            _ => None,
        }
    }

    pub(crate) fn attempt(&self) -> Result<&GrantedCall> {
        self.attempt_if_any().ok_or_else(|| format_err!("only a running tool may use `tool-context`"))
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx =
            self.wasi.get_or_insert_with(|| Box::new(wasi_builder(&self.purpose, &self.output).build()));
        WasiCtxView { ctx, table: &mut self.table }
    }
}

impl WasiHttpView for InstanceState {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let table = match self.purpose {
            Purpose::Tool(_) => &mut self.table,
            Purpose::Flow(_) | Purpose::Setup | Purpose::TopLevel(_) => {
                let table = self.no_network_table.get_or_insert_default();
                table.set_max_capacity(0);
                table
            }
        };
        WasiHttpCtxView { ctx: &mut self.http, hooks: &mut self.http_hooks, table }
    }
}
