//! What an instance may see through WASI: its streams, its clock, and a tool's environment and folders.

use loom_egress::GrantedCall;
use loom_engine::capacity::shortage::{DescriptorUser, check_descriptors};
use loom_journal::Json;
use loom_manifest::Dir;
use wasmtime::Result;
use wasmtime_wasi::{FsPerms, HostMonotonicClock, WasiCtx, WasiCtxBuilder};

use super::{Purpose, output::Output};

/// Returns a builder that has everything but the folders.
pub(super) fn wasi_builder(purpose: &Purpose, output: &Output) -> WasiCtxBuilder {
    let mut wasi = WasiCtx::builder();
    wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
    wasi.monotonic_clock(TokioClock(tokio::time::Instant::now()));
    wasi.stdout(output.stdout()).stderr(output.stderr());
    if let Purpose::Tool(attempt) = purpose {
        set_environment(&mut wasi, attempt);
    }
    wasi
}

fn set_environment(wasi: &mut WasiCtxBuilder, attempt: &GrantedCall) {
    for (name, value) in attempt.secrets().environment() {
        wasi.env(name, value);
    }
    if let Some(model) = attempt.call.spec.kind.model() {
        wasi.env("LOOM_MODEL", Json::of(model).text());
        for (_, placeholder) in attempt.secrets().environment() {
            wasi.env("LOOM_MODEL_KEY", placeholder);
        }
    }
}

pub(super) fn open_folders(mut wasi: WasiCtxBuilder, folders: &[Dir]) -> Result<WasiCtx> {
    for dir in folders {
        check_descriptors(DescriptorUser::Tool)?;
        let permissions = if dir.writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        wasi.preopened_dir(&dir.host, &dir.guest, permissions)
            .map_err(|error| error.context(format!("cannot open the folder {}", dir.host.display())))?;
    }
    Ok(wasi.build())
}

/// A tool's monotonic clock. The tool's sleeps use tokio's clock too, so the two agree even when that clock is paused.
struct TokioClock(tokio::time::Instant);

impl HostMonotonicClock for TokioClock {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}
