//! A view's entry in `loom.toml`.

use loom_journal::Json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::layout::Layout;
use crate::{ProjectionQuery, suggest};

const DEFAULT_SURFACE: &str = "ui";

/// `[views.NAME]`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ViewSpec {
    /// The flows whose executions the view shows. A view across executions has none.
    pub flows: Vec<String>,
    /// The surface that holds the data.
    pub surface: Option<String>,
    /// The projection that holds the data.
    pub projection: Option<String>,
    /// The gate whose `view` is the data, while that gate is open.
    pub gate: Option<String>,
    /// For a view across executions: the query whose response is the data.
    pub query: Option<ProjectionQuery>,
    /// A table, the JSON text of an object, or the path of a file. The command line replaces a path with the
    /// file's text. A view with no layout gets one from each execution, through `loom.view`.
    pub layout: Option<Value>,
    /// The gates and requests that a layout from `loom.view` may act on.
    pub actions: Vec<String>,
}

/// Where a view's data comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataSource<'a> {
    /// The execution's surface with this name.
    Surface(&'a str),
    /// The execution's state in the projection with this name.
    Projection(&'a str),
    /// The `view` of the execution's oldest open gate with this name.
    Gate(&'a str),
    /// The response to a query of the projection with this name.
    Query(&'a str, &'a ProjectionQuery),
}

/// The name of the surface in which `loom.view` keeps the layout of the view `name`.
pub fn layout_surface(name: &str) -> String {
    format!("loom.view.{name}")
}

impl ViewSpec {
    /// Where the data comes from.
    pub fn source(&self) -> DataSource<'_> {
        match (&self.projection, &self.query, &self.gate) {
            (Some(projection), Some(query), _) => DataSource::Query(projection, query),
            (Some(projection), None, _) => DataSource::Projection(projection),
            (None, _, Some(gate)) => DataSource::Gate(gate),
            (None, _, None) => DataSource::Surface(self.surface.as_deref().unwrap_or(DEFAULT_SURFACE)),
        }
    }

    /// True if the view shows a query's response, and not one execution.
    pub fn is_across_executions(&self) -> bool {
        self.query.is_some()
    }

    /// True if the view shows the executions of `flow`.
    pub fn shows(&self, flow: &str) -> bool {
        self.flows.iter().any(|listed| listed == flow)
    }

    /// The path in `layout`, if it names a file.
    pub fn layout_file(&self) -> Option<&str> {
        self.layout.as_ref()?.as_str().filter(|text| !text.trim_start().starts_with('{'))
    }

    /// The layout that the entry declares, if it declares one.
    pub fn declared_layout(&self) -> Result<Option<Layout>, String> {
        if let Some(path) = self.layout_file() {
            return Err(format!(
                "`layout` names the file {path:?}, which was not sent; give the layout itself"
            ));
        }
        let json = match &self.layout {
            None => return Ok(None),
            Some(Value::String(text)) => {
                Json::parse(text).map_err(|error| format!("the layout is not JSON: {error}"))?
            }
            Some(table) => Json::of(table),
        };
        Layout::parse(&json).map(Some)
    }

    /// Checks a layout that an execution has composed for this view.
    pub fn composed_layout(&self, json: &Json) -> Result<Layout, String> {
        let layout = Layout::parse(json)?;
        layout.check_targets(|target| {
            if self.actions.iter().any(|action| action == target.name()) {
                return Ok(());
            }
            Err(format!(
                "{target} is not among the view's `actions`; {}",
                suggest(target.name(), &self.actions)
            ))
        })?;
        Ok(layout)
    }

    /// Checks the keys that need nothing but this entry, and returns the declared layout.
    pub fn check(&self) -> Result<Option<Layout>, String> {
        if [&self.surface, &self.projection, &self.gate].into_iter().flatten().count() > 1 {
            return Err(
                "a view has one source of data; give only one of `surface`, `projection` and `gate`".into()
            );
        }
        if self.layout.is_some() && !self.actions.is_empty() {
            return Err(
                "`actions` limits the layouts that `loom.view` publishes, so it takes no `layout`".into()
            );
        }
        let layout = self.declared_layout()?;
        if self.is_across_executions() {
            self.check_across_executions(layout.as_ref())?;
        } else if self.flows.is_empty() {
            return Err(
                "list the `flows` whose executions the view shows, or give a `projection` and a `query`"
                    .into(),
            );
        }
        Ok(layout)
    }

    fn check_across_executions(&self, layout: Option<&Layout>) -> Result<(), String> {
        if self.projection.is_none() {
            return Err("`query` needs a `projection`".into());
        }
        if !self.flows.is_empty() {
            return Err("a view with a `query` shows no single execution, so it takes no `flows`".into());
        }
        let layout = layout.ok_or("a view with a `query` needs a `layout`")?;
        layout.check_targets(|target| Err(format!("a view with a `query` has no execution for {target}")))
    }
}
