//! One store: its role, its limits, and what to say when it traps.

use std::{collections::HashMap, fmt::Write, sync::Arc};

use futures_util::FutureExt;
use loom_egress::GrantedCall;
use loom_engine::{
    capacity::shortage::{self, DescriptorUser, Headroom, MemoryNeed, check_descriptors, is_shortage},
    guest::SyscallChannel,
};
use loom_journal::Json;
use loom_manifest::{Size, Span};
use tokio::task::yield_now;
use wasmtime::{
    Engine, Error, OutOfMemory, ResourceLimiter, Result, Store, Trap, UpdateDeadline, WasmBacktrace, bail,
    component::ResourceTable,
};
use wasmtime_wasi::{FsPerms, HostMonotonicClock, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::{
    http_hooks::HttpHooks,
    image::Image,
    output::Output,
    ticker::{TICK, Ticker},
};

/// Together these bound the host's memory that a guest can hold: open resources, and one set of headers.
const RESOURCES: usize = 2048;
const HEADER_BYTES: usize = 64 << 10;
/// Where address space is short, a memory takes more of it in steps of this size.
pub(crate) const GROWTH_STEP: usize = 16 << 20;

#[derive(Clone)]
pub(crate) enum Role {
    Flow(SyscallChannel),
    Tool(GrantedCall),
    Describing,
}

pub(crate) struct Instance {
    role: Role,
    wasi: WasiCtx,
    http: (WasiHttpCtx, HttpHooks),
    /// Made when anything but a tool uses `wasi:http`. It has no room, so that call traps.
    no_network: Option<ResourceTable>,
    pub(crate) table: ResourceTable,
    pub(crate) output: Output,
    /// A flow's clock subscriptions: the virtual deadline of each pollable, in nanoseconds.
    pub(crate) timers: HashMap<u32, u64>,
    /// The one that it is starting from, or that it has made.
    pub(crate) image: Option<Arc<Image>>,
    memory: u64,
    memory_limit: Size,
    /// Milliseconds of computing since the last syscall.
    cpu: u64,
    headroom: Headroom,
}

/// A limit that depends on the host was passed.
#[derive(Debug)]
struct Exhausted(String);

impl std::fmt::Display for Exhausted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Exhausted {}

/// The cause of `error`, if that is a shortage of the host.
pub(crate) fn shortage_in(error: &Error) -> Option<String> {
    let cause = error.root_cause().to_string();
    // An error about a module may quote the module's own names, so its text alone proves nothing.
    let is_from_system = error.chain().any(|it| it.is::<std::io::Error>() || it.is::<shortage::Errno>());
    (error.is::<OutOfMemory>() || (is_from_system && is_shortage(&cause))).then_some(cause)
}

/// The host had no memory for a guest that was within its limit.
#[derive(Debug)]
struct Starved(String);

impl std::fmt::Display for Starved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Starved {}

/// The clock that a tool's sleeps go by, so that the two agree under virtual time too.
struct TaskClock(tokio::time::Instant);

impl HostMonotonicClock for TaskClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}

/// Why a guest was stopped.
pub(crate) enum Stopped {
    Exhausted(String),
    Trapped(String),
    /// A trap that is also how a guest runs off the stack that it keeps in its own memory.
    OutOfBounds(String),
    /// The host ran short of something, through no fault of the guest.
    Starved(String),
}

impl Instance {
    pub(crate) fn store(
        (engine, ticker): (&Engine, &Ticker),
        role: Role,
        memory_limit: Size,
        cpu: Option<Span>,
    ) -> Result<Store<Self>> {
        let headroom = Headroom::enter();
        match role {
            Role::Flow(_) => headroom.check(MemoryNeed::Flow)?,
            Role::Tool(_) => headroom.check(MemoryNeed::Tool)?,
            // Flows wait for a module's description, and not the other way round.
            Role::Describing => {}
        }
        let output = Output::new(role.clone());
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        wasi.monotonic_clock(TaskClock(tokio::time::Instant::now()));
        wasi.stdout(output.stdout()).stderr(output.stderr());
        let mut http = (WasiHttpCtx::new(), HttpHooks(None));
        http.0.set_field_size_limit(HEADER_BYTES);
        if let Role::Tool(attempt) = &role {
            let call = &attempt.call;
            http.1 = HttpHooks(Some(attempt.clone()));
            for (name, value) in attempt.secrets().environment() {
                wasi.env(name, value);
            }
            if let Some(model) = call.spec.kind.model() {
                wasi.env("LOOM_MODEL", Json::of(model).text());
                attempt
                    .secrets()
                    .environment()
                    .for_each(|(_, placeholder)| _ = wasi.env("LOOM_MODEL_KEY", placeholder));
            }
            for dir in &call.spec.access.dirs {
                check_descriptors(DescriptorUser::Tool)?;
                let perms = if dir.writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
                let opened = wasi.preopened_dir(&dir.host, &dir.guest, perms);
                opened.map_err(|error| {
                    error.context(format!("cannot open the folder {}", dir.host.display()))
                })?;
            }
        }
        let (wasi, mut table, timers) = (wasi.build(), ResourceTable::new(), HashMap::new());
        table.set_max_capacity(RESOURCES);
        let mut store = Store::new(
            engine,
            Self {
                role,
                wasi,
                http,
                no_network: None,
                table,
                output,
                timers,
                image: None,
                memory: 0,
                memory_limit,
                cpu: 0,
                headroom,
            },
        );
        store.limiter(|instance| instance);
        // What one call may pass to the host. The engine has the better message for a large value.
        store.set_hostcall_fuel(memory_limit.0.try_into().unwrap_or(usize::MAX));
        store.set_epoch_deadline(1);
        ticker.wind();
        let ticker = ticker.clone();
        store.epoch_deadline_callback(move |mut store| {
            let used = &mut store.data_mut().cpu;
            *used += TICK.as_millis() as u64;
            match cpu {
                // The first tick may have come while the guest was waiting.
                Some(limit) if *used > limit.0.saturating_add(TICK.as_millis() as u64) => {
                    Err(Exhausted(format!("it computed for over {limit} without a syscall (`limits.cpu`)"))
                        .into())
                }
                _ => {
                    let ticker = ticker.clone();
                    Ok(UpdateDeadline::YieldCustom(1, Box::pin(yield_now().map(move |()| ticker.wind()))))
                }
            }
        });
        Ok(store)
    }

    pub(crate) fn port(&self) -> Result<&SyscallChannel> {
        match &self.role {
            Role::Flow(port) => Ok(port),
            _ => bail!("only a running flow may make syscalls"),
        }
    }

    /// The port, for a call that is journaled and so starts the flow's allowances afresh.
    pub(crate) fn syscall(&mut self) -> Result<&SyscallChannel> {
        self.cpu = 0;
        self.output.start_afresh();
        self.port()
    }

    pub(crate) fn is_describing(&self) -> bool {
        matches!(self.role, Role::Describing)
    }

    pub(crate) fn attempt(&self) -> Result<&GrantedCall> {
        match &self.role {
            Role::Tool(attempt) => Ok(attempt),
            _ => bail!("only a running tool may use `tool-context`"),
        }
    }

    pub(crate) fn explain(&self, error: &Error) -> Stopped {
        if let Some(Exhausted(why)) = error.downcast_ref() {
            return Stopped::Exhausted(why.clone());
        }
        if let Some(Starved(why)) = error.downcast_ref() {
            return Stopped::Starved(why.clone());
        }
        if error.is::<OutOfMemory>() {
            return Stopped::Starved(error.root_cause().to_string());
        }
        let mut message = match (error.downcast_ref::<Trap>(), self.output.last_words()) {
            (Some(Trap::StackOverflow), _) => return Stopped::Exhausted("it ran out of stack".into()),
            // How most languages end a panic, having printed its message.
            (Some(Trap::UnreachableCodeReached), words) if !words.is_empty() => words,
            _ if self.no_network.is_some() => {
                "a flow cannot reach the network, as a replay would do so again; make the request in a tool"
                    .into()
            }
            (_, words) => format!("{}\n{words}", error.root_cause()).trim_end().into(),
        };
        // An interpreter's own frames would only bury those of the program that it ran.
        let has_trace =
            message.contains("\n    at ") || message.contains("Traceback (most recent call last)");
        if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>().filter(|_| !has_trace) {
            for frame in backtrace.frames() {
                message += "\n    at ";
                let _ = match frame.func_name() {
                    Some(name) => write!(message, "{:#}", rustc_demangle::demangle(name)),
                    None => write!(message, "function {}", frame.func_index()),
                };
            }
        }
        if let Role::Tool(attempt) = &self.role {
            message = attempt.secrets().scrub(message);
        }
        match error.downcast_ref() {
            Some(Trap::MemoryOutOfBounds) => Stopped::OutOfBounds(message),
            _ => Stopped::Trapped(message),
        }
    }

    fn grow(&mut self, bytes: usize) -> Result<bool> {
        self.memory = self.memory.saturating_add(bytes as u64);
        if self.memory > self.memory_limit.0 {
            let (wanted, limit) = (self.memory, self.memory_limit);
            return Err(Exhausted(format!(
                "it asked for {wanted} bytes of memory, over its limit of {limit} (`memory`)"
            ))
            .into());
        }
        if let Role::Flow(port) = &self.role {
            port.report_memory(self.memory);
        }
        Ok(true)
    }
}

impl ResourceLimiter for Instance {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.grow(desired - current)?;
        // A memory that outgrows its reservation is copied, so all of it is needed a second time.
        if desired / GROWTH_STEP > current / GROWTH_STEP {
            self.headroom
                .check(MemoryNeed::Growth(desired as u64))
                .map_err(|error| Starved(error.to_string()))?;
        }
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    fn memory_grow_failed(&mut self, error: Error) -> Result<()> {
        Err(match shortage_in(&error) {
            Some(why) => Starved(why).into(),
            None => Exhausted(format!("it could not be given more memory: {error}")).into(),
        })
    }

    fn table_grow_failed(&mut self, error: Error) -> Result<()> {
        self.memory_grow_failed(error)
    }
}

impl WasiView for Instance {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Instance {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let table = match self.role {
            Role::Tool(_) => &mut self.table,
            Role::Flow(_) | Role::Describing => {
                let table = self.no_network.get_or_insert_default();
                table.set_max_capacity(0);
                table
            }
        };
        WasiHttpCtxView { ctx: &mut self.http.0, hooks: &mut self.http.1, table }
    }
}
