//! The real component that a simulation runs. It is compiled once, and its instances are counted.

use std::{
    pin::Pin,
    sync::{Arc, OnceLock, atomic::Ordering::SeqCst},
    time::Duration,
};

use async_trait::async_trait;
use loom_engine::{
    Config,
    attempt::Runner,
    guest::{Allowance, Compiler, Exit, Module, Role, SyscallChannel},
};
use loom_journal::{Fingerprint, Json};
use loom_manifest::ToolSpec;

use super::world::World;
use crate::support::script;

#[derive(Clone)]
pub struct Compiled {
    pub bytes: Arc<[u8]>,
    module: Arc<dyn Module>,
}

/// Compiles a component on a thread of its own, so no virtual time passes meanwhile.
pub fn compile(bytes: Vec<u8>) -> Compiled {
    let compile = || {
        let bytes: Arc<[u8]> = bytes.into();
        let runtime =
            loom_wasm::runtime(&Config::default(), Some(env!("CARGO_TARGET_TMPDIR").into())).unwrap();
        let module = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(runtime.compiler().compile(&Fingerprint::of(&bytes), bytes.clone()));
        Compiled { bytes, module: module.unwrap() }
    };
    std::thread::spawn(compile).join().unwrap()
}

pub fn compiled_script() -> &'static Compiled {
    static SCRIPT: OnceLock<Compiled> = OnceLock::new();
    SCRIPT.get_or_init(|| compile(script(1)))
}

/// Reuses the world's compiled component. Any other component is compiled on demand, and is not counted.
pub struct SimCompiler(pub Arc<World>);

#[async_trait]
impl Compiler for SimCompiler {
    async fn compile(&self, _: &Fingerprint, bytes: Arc<[u8]>) -> Result<Arc<dyn Module>, String> {
        if bytes == self.0.component.bytes {
            Ok(Arc::new(CountedModule(self.0.clone())))
        } else {
            Ok(compile(bytes.to_vec()).module)
        }
    }
}

/// Runs the world's component, and counts how often a flow is instantiated.
struct CountedModule(Arc<World>);

#[async_trait]
impl Module for CountedModule {
    fn run(
        &self,
        export: Arc<str>,
        input: Json,
        allowance: Allowance,
        syscalls: SyscallChannel,
    ) -> Pin<Box<dyn Future<Output = Exit> + Send>> {
        self.0.instances.fetch_add(1, SeqCst);
        self.0.component.module.run(export, input, allowance, syscalls)
    }

    async fn describe(&self, role: Role, allowance: Allowance) -> Result<Option<String>, String> {
        self.0.component.module.describe(role, allowance).await
    }

    fn tool(self: Arc<Self>, spec: &Arc<ToolSpec>) -> Result<Runner, String> {
        let real = self.0.component.module.clone().tool(spec)?;
        let Some(attempts) = &self.0.attempts else {
            return Ok(real);
        };
        // Each attempt takes longer than the one before, so the CPU does not decide which ends first.
        let earlier = attempts.fetch_add(1, SeqCst);
        Ok(Box::new(move |call| {
            Box::pin(async move {
                tokio::time::sleep(Duration::from_millis(1 + earlier)).await;
                real(call).await
            })
        }))
    }

    fn imports(&self) -> Option<Vec<String>> {
        self.0.component.module.imports()
    }

    fn keep(&self) {}
}
