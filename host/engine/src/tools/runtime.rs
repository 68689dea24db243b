//! The registry of everything that runs code for the engine.

use std::sync::Arc;

use loom_manifest::{ToolKind, ToolSpec};

use super::{AttemptProvider, InlineProvider, Provider, ToolDescription};
use crate::guest::Compiler;

/// A compiler for modules, and the providers of the tools that have no module.
///
/// If two attempt providers handle one kind, the one that was registered later runs it. Tests mock a kind that way.
/// An inline provider always comes before an attempt provider.
#[derive(Clone)]
pub struct Runtime {
    compiler: Arc<dyn Compiler>,
    providers: Vec<Arc<dyn AttemptProvider>>,
    inline_providers: Vec<Arc<dyn InlineProvider>>,
}

impl Runtime {
    /// A runtime that can run only components.
    pub fn new(compiler: Arc<dyn Compiler>) -> Self {
        Self { compiler, providers: Vec::new(), inline_providers: Vec::new() }
    }

    /// Replaces the compiler.
    pub fn with_compiler(self, compiler: Arc<dyn Compiler>) -> Self {
        Self { compiler, ..self }
    }

    /// Registers a provider whose tools run as attempts.
    pub fn with_provider(mut self, provider: impl AttemptProvider) -> Self {
        self.providers.push(Arc::new(provider));
        self
    }

    /// Registers a provider whose tools run inline.
    pub fn with_inline_provider(mut self, provider: impl InlineProvider) -> Self {
        self.inline_providers.push(Arc::new(provider));
        self
    }

    /// The compiler.
    pub fn compiler(&self) -> &Arc<dyn Compiler> {
        &self.compiler
    }

    /// The provider that runs `kind` as attempts.
    pub fn provider(&self, kind: &ToolKind) -> Option<&Arc<dyn AttemptProvider>> {
        self.providers.iter().rfind(|provider| provider.handles(kind))
    }

    pub(crate) fn inline_provider(&self, kind: &ToolKind) -> Option<&Arc<dyn InlineProvider>> {
        self.inline_providers.iter().rfind(|provider| provider.handles(kind))
    }

    /// Every provider whose tools run inline.
    pub fn inline_providers(&self) -> &[Arc<dyn InlineProvider>] {
        &self.inline_providers
    }

    /// True if `kind` is a worker's, and no provider mocks it.
    pub(crate) fn leaves_to_workers(&self, kind: &ToolKind) -> bool {
        kind.worker().is_some() && self.provider(kind).is_none()
    }

    fn any_provider(&self, kind: &ToolKind) -> Option<&dyn Provider> {
        match self.inline_provider(kind) {
            Some(provider) => Some(&**provider),
            None => Some(&**self.provider(kind)?),
        }
    }

    /// Asks the tool's provider, or the compiler, to check the tool's settings.
    pub fn check_tool(&self, spec: &ToolSpec) -> Result<(), String> {
        if spec.kind.module().is_some() {
            return self.compiler.check_tool(spec);
        }
        if self.leaves_to_workers(&spec.kind) {
            return Ok(());
        }
        self.any_provider(&spec.kind).ok_or(NO_PROVIDER)?.check(spec)
    }

    /// What the tool's provider would tell a model about the tool.
    pub fn describe(&self, spec: &ToolSpec) -> Option<ToolDescription> {
        self.any_provider(&spec.kind)?.describe(spec)
    }

    /// Says what this host lacks for running a tool, such as a secret. Returns `None` if it lacks nothing.
    pub async fn missing_for(&self, spec: &Arc<ToolSpec>) -> Option<String> {
        if spec.kind.module().is_some() {
            return self.compiler.missing_for(spec);
        }
        self.provider(&spec.kind)?.missing_for(spec).await
    }
}

pub(super) const NO_PROVIDER: &str = "this host has no provider for that kind of tool";
