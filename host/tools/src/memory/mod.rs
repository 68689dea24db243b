//! `loom.memory`: notes that outlive executions, with a full-text search.

mod agent_scopes;
mod scope;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use loom_engine::{
    Engine, Error,
    history::History,
    storage::Keys,
    tools::{Denial, InlineOutcome, InlineProvider, InlineStep, Provider, ToolDescription},
};
use loom_journal::{Failure, Json, code};
use loom_manifest::{ToolKind, ToolSpec};
use loom_store::Row;
pub use scope::Recollection;
use scope::{Scope, open_note, words};
use serde::Deserialize;
use serde_json::{json, value::RawValue};

use crate::input::{invalid, parse, string_schema};

const MAX_INPUT_BYTES: usize = 64 << 10;
const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 100;
const MAX_QUERY_WORDS: usize = 64;

pub(crate) struct MemoryTool;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    op: Op,
    scope: String,
    content: Option<Arc<RawValue>>,
    query: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Op {
    Append,
    Recall,
    Search,
    Clear,
}

fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Failure> {
    if size > limit {
        return Err(Failure::permanent(code::LIMIT, format!("{what} is {size}, over the limit of {limit}")));
    }
    Ok(())
}

impl Provider for MemoryTool {
    fn handles(&self, kind: &ToolKind) -> bool {
        matches!(kind, ToolKind::Memory)
    }

    fn describe(&self, _: &ToolSpec) -> Option<ToolDescription> {
        Some(ToolDescription::new(
            "Keeps notes for later. `append` stores `content`, `recall` gives the latest notes, and `search` gives \
             those that share words with `query`.",
            &["op", "scope"],
            json!({
                "op": {"enum": ["append", "recall", "search"]},
                "scope": string_schema(),
                "content": string_schema(),
                "query": string_schema(),
            }),
        ))
    }
}

#[async_trait]
impl InlineProvider for MemoryTool {
    async fn run(&self, step: InlineStep<'_>) -> Result<InlineOutcome, Denial> {
        let input: Input = parse(step.input)?;
        let limit = input.limit.unwrap_or(DEFAULT_LIMIT);
        check_size("`limit`", limit, MAX_LIMIT)?;
        check_size("the size of the input", step.input.text().len(), MAX_INPUT_BYTES)?;
        let query = input.query.as_deref().map(words);
        check_size(
            "the number of words in `query`",
            query.as_ref().map_or(0, BTreeSet::len),
            MAX_QUERY_WORDS,
        )?;

        let storage = step.storage;
        let tenant = step.state.id.tenant();
        let subject = step.wrapped_key.map(|seal| &*seal.subject);
        let scope =
            storage.retry_store_errors(|| Scope::open(step.keys, tenant, subject, &input.scope)).await?;
        Ok(match input.op {
            Op::Append => {
                let content = input.content.ok_or_else(|| invalid("`append` needs a `content`"))?;
                InlineOutcome::write(Json::null(), scope.append(&content.into(), step.now()), None)
            }
            Op::Clear => InlineOutcome::write(Json::null(), scope.clear(), None),
            Op::Recall => InlineOutcome::output_only(
                storage.retry_store_errors(|| scope.recall(storage.store(), limit)).await?,
            ),
            Op::Search => {
                let query = query.ok_or_else(|| invalid("`search` needs a `query`"))?;
                InlineOutcome::output_only(
                    storage.retry_store_errors(|| scope.search(storage.store(), &query, limit)).await?,
                )
            }
        })
    }

    async fn private_scopes(
        &self,
        history: &History,
        keys: &Keys,
        row: &Row,
    ) -> Result<BTreeSet<String>, Error> {
        let subject = row.wrapped_key.as_ref().map(|seal| &*seal.subject);
        let mut ids = BTreeSet::new();
        for name in agent_scopes::drawn_by(history, row).await? {
            ids.insert(Scope::open(keys, row.id.tenant(), subject, &name).await?.id);
        }
        Ok(ids)
    }
}

/// The notes that the executions of the subject with the id `subject` have made.
pub async fn notes_of(engine: &Engine, subject: &str) -> Result<Vec<Recollection>, Error> {
    let Some(key) = engine.keys().subject_key(subject).await? else { return Ok(Vec::new()) };
    engine
        .store()
        .notes_of_subject(subject)
        .await?
        .into_iter()
        .map(|text| open_note(Some(&key), text))
        .collect()
}
