//! `loom.budget`: what is left of the budgets that an execution spends.

use async_trait::async_trait;
use loom_engine::tools::{
    Denial, InlineOutcome, InlineProvider, InlineStep, Prerequisite, Provider, ToolDescription,
};
use loom_journal::Json;
use loom_manifest::{ToolKind, ToolSpec};
use serde_json::json;

pub(crate) struct BudgetTool;

impl Provider for BudgetTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Budget)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        Some(ToolDescription::new(
            "Says how much time, bytes, tokens and money are left to spend.",
            &[],
            json!({}),
        ))
    }
}

#[async_trait]
impl InlineProvider for BudgetTool {
    fn prerequisite(&self) -> Prerequisite {
        Prerequisite::Budget
    }

    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        Ok(InlineOutcome::output_only(Json::of(&step.remaining)))
    }
}
