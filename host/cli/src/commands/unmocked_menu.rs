//! The `loom.menu` of a test server.
//!
//! The menu tells an agent which of its tools are models, and describes the others by their kinds. A mocked tool
//! has become a worker's tool, so the menu has to read the deployment as it was before the mocks.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use loom_engine::{
    Runtime,
    catalog::Catalog,
    tools::{Denial, InlineOutcome, InlineProvider, InlineStep, Provider},
};
use loom_manifest::ToolKind;

#[derive(Clone)]
pub(super) struct UnmockedMenu {
    real: Arc<dyn InlineProvider>,
    catalog: Arc<OnceLock<Arc<Catalog>>>,
}

impl UnmockedMenu {
    pub fn new(runtime: &Runtime) -> Self {
        let real = runtime.inline_providers().iter().rfind(|provider| provider.handles(&ToolKind::Menu));
        Self { real: real.expect("every built-in tool has a provider").clone(), catalog: Arc::default() }
    }

    /// Gives the menu the deployment that has no mocks.
    pub fn set_catalog(&self, catalog: Arc<Catalog>) {
        self.catalog.get_or_init(|| catalog);
    }
}

impl Provider for UnmockedMenu {
    fn handles(&self, kind: &ToolKind) -> bool {
        self.real.handles(kind)
    }
}

#[async_trait]
impl InlineProvider for UnmockedMenu {
    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let catalog = self.catalog.get().expect("the server deploys before it runs anything");
        self.real.run(InlineStep { catalog, ..step }).await
    }
}
