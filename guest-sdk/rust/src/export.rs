//! Implements the component's exports: `describe`, `run` and `call`.
//!
//! This module is public only because the code that the macros generate refers to it.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bindings::types;
pub use crate::bindings::{flows, tools};
pub use crate::entity::{Method, entity_schemas, run_entity, run_method};
pub use crate::projection::{EventHandler, Folded, parse_event, projection_schemas, run_projection};
use crate::{Failure, Request, Result, Topic, deferred, dispatcher, failure, json};

/// Exports a component's flows, tools and projections:
/// `export!(flows: [order], tools: [charge, ship], projections: [Revenue])`.
///
/// Call it once, in a `cdylib` crate. Omit a list that would be empty. An entity belongs in the list of
/// flows.
#[macro_export]
macro_rules! export {
    (
        $(flows: [$($flow:ty),+ $(,)?] $(,)?)?
        $(tools: [$($tool:ty),+ $(,)?] $(,)?)?
        $(projections: [$($projection:ty),+ $(,)?] $(,)?)?
    ) => {
        // The host runs a projection through the same export as a flow.
        $crate::export!(
            @role flows flow run export_flows FlowSuccess [$($($flow,)+)? $($($projection,)+)?]
        );
        $crate::export!(@role tools tool call export_tools ToolSuccess [$($($tool,)+)?]);
    };
    (@role $world:ident $role:ident $run:ident $export:ident $success:ident []) => {};
    (@role $world:ident $role:ident $run:ident $export:ident $success:ident [$($item:ty,)+]) => {
        const _: &[$crate::export::Entry<$crate::export::$success>] = &[$(<$item>::ENTRY),+];

        // Native linkers reject a component's symbol names, so the exports exist only on WebAssembly.
        // On other targets, the line above keeps the entries type-checked and avoids dead-code warnings.
        #[cfg(target_family = "wasm")]
        const _: () = {
            const ENTRIES: &[$crate::export::Entry<$crate::export::$success>] = &[$(<$item>::ENTRY),+];
            struct LoomExports;

            impl $crate::export::$world::exports::loom::kernel::$role::Guest for LoomExports {
                fn describe() -> String {
                    $crate::export::describe(ENTRIES)
                }

                fn $run(id: String, input: String) -> $crate::export::HostResult<$crate::export::$success> {
                    $crate::export::dispatch(stringify!($role), ENTRIES, &id, &input)
                }
            }

            $crate::export::$world::$export!(LoomExports with_types_in $crate::export::$world);
        };
    };
}

/// The return value of a flow that can continue as new. `T` is the flow's output type, and `I` is its
/// input type.
pub enum Ending<T, I> {
    /// Completes the flow with this output. No successor starts.
    Done(T),
    /// Ends this execution and starts a successor with this input and an empty log. The successor
    /// inherits the unread messages.
    Continue(I),
}

pub type FlowSuccess = types::Ending;
pub type ToolSuccess = types::Json;
pub type HostResult<T> = Result<T, types::Failure>;
pub type FlowEntry = Entry<FlowSuccess>;
pub type ToolEntry = Entry<ToolSuccess>;

/// One exported flow, entity, projection or tool.
pub struct Entry<T> {
    pub id: &'static str,
    pub description: &'static str,
    pub version: &'static str,
    /// This is a function so that the schemas are built only when the host calls `describe`.
    pub schemas: fn() -> Schemas,
    pub run: fn(&str) -> Result<T>,
}

/// The keys in `describe` that come from the types of a flow, a tool, an entity, a projection or a request.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Schemas {
    #[serde(skip_serializing_if = "Option::is_none")]
    input_schema: Option<Schema>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<Schema>,
    // The rest are already JSON, so that a component that declares nothing has no code to encode them.
    #[serde(skip_serializing_if = "Option::is_none")]
    requests: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topics: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    entity: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    projection: Option<Box<RawValue>>,
}

/// The name and the schemas of one request, query or topic.
pub type Declaration<T> = (&'static str, T);

impl Schemas {
    pub fn with_requests(self, requests: Vec<Declaration<Schemas>>) -> Self {
        Self { requests: Some(json::raw(&by_name(requests))), ..self }
    }

    pub fn with_topics(self, topics: Vec<Declaration<Schema>>) -> Self {
        Self { topics: Some(json::raw(&by_name(topics))), ..self }
    }

    pub(crate) fn of_projection(description: Box<RawValue>) -> Self {
        Self { projection: Some(description), ..Self::default() }
    }

    pub(crate) fn with_entity(self, queries: Vec<Declaration<Schemas>>, state_schema: Schema) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Entity {
            queries: BTreeMap<&'static str, Schemas>,
            state_schema: Schema,
        }

        Self { entity: Some(json::raw(&Entity { queries: by_name(queries), state_schema })), ..self }
    }
}

/// Panics if two declarations have one name, which makes the host refuse to deploy the component.
fn by_name<T>(declarations: Vec<Declaration<T>>) -> BTreeMap<&'static str, T> {
    let mut named = BTreeMap::new();
    for (name, schemas) in declarations {
        assert!(named.insert(name, schemas).is_none(), "`{name}` is declared twice");
    }
    named
}

pub fn declare_request<I: JsonSchema, O: JsonSchema>(request: &Request<I, O>) -> Declaration<Schemas> {
    (request.name(), schemas::<I, O>())
}

pub fn declare_topic<T: JsonSchema>(topic: &Topic<T>) -> Declaration<Schema> {
    (topic.name(), input_schema::<T>())
}

/// The input is ignored.
// The line above becomes the description in the input schema of each flow or tool that takes no argument.
#[derive(Deserialize, JsonSchema)]
pub struct NoInput(#[schemars(with = "serde_json::Value")] IgnoredAny);

/// Gives the `Ok` type of a `Result`. A macro cannot read that type from the syntax, which may be an alias.
#[diagnostic::on_unimplemented(
    message = "a flow or tool must return a `Result`, such as `loom::Result<{Self}>`"
)]
pub trait Returned {
    type Value;
}

impl<T, E> Returned for Result<T, E> {
    type Value = T;
}

/// The `Ok` type of a flow whose input is `I`. It is either the flow's output or an [`Ending`].
pub trait FlowValue<I> {
    type Output;

    fn into_ending(self) -> Result<types::Ending>;
}

impl<I, T: Serialize> FlowValue<I> for T {
    type Output = T;

    fn into_ending(self) -> Result<types::Ending> {
        json::try_encode(&self).map(types::Ending::Completed)
    }
}

impl<I: Serialize, T: Serialize> FlowValue<I> for Ending<T, I> {
    type Output = T;

    fn into_ending(self) -> Result<types::Ending> {
        match self {
            Self::Done(output) => json::try_encode(&output).map(types::Ending::Completed),
            Self::Continue(input) => json::try_encode(&input).map(types::Ending::Continued),
        }
    }
}

pub fn schemas<I: JsonSchema, O: JsonSchema>() -> Schemas {
    Schemas {
        input_schema: Some(input_schema::<I>()),
        output_schema: Some(output_schema::<O>()),
        ..Schemas::default()
    }
}

pub(crate) fn input_schema<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_deserialize().into_generator().into_root_schema_for::<T>()
}

pub(crate) fn output_schema<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}

pub fn describe<T>(entries: &[Entry<T>]) -> String {
    #[derive(Serialize)]
    struct Description {
        id: &'static str,
        #[serde(skip_serializing_if = "str::is_empty")]
        description: &'static str,
        #[serde(skip_serializing_if = "str::is_empty")]
        version: &'static str,
        #[serde(flatten)]
        schemas: Schemas,
    }

    let describe = |&Entry { id, description, version, schemas, .. }: &Entry<T>| Description {
        id,
        description,
        version,
        schemas: schemas(),
    };
    let descriptions: Vec<_> = entries.iter().map(describe).collect();
    for Description { id, .. } in descriptions.iter().filter(|entry| entry.schemas.projection.is_some()) {
        assert!(
            entries.iter().filter(|entry| entry.id == *id).count() == 1,
            "the projection `{id}` shares its id with a flow or another projection; give it an `id = \"…\"`"
        );
    }
    json::encode(&descriptions)
}

pub fn dispatch<T>(role: &str, entries: &[Entry<T>], id: &str, input: &str) -> HostResult<T> {
    let result = match entries.iter().find(|entry| entry.id == id) {
        Some(entry) => (entry.run)(input),
        None => {
            let known = entries.iter().map(|entry| entry.id).collect::<Vec<_>>().join(", ");
            Err(Failure::permanent(
                "not_found",
                format!("this component has no {role} `{id}`; it has {known}"),
            ))
        }
    };
    result.map_err(Failure::into_host)
}

pub fn run_flow<I: DeserializeOwned, T: FlowValue<I>, E: Into<Failure>>(
    id: &str,
    input: &str,
    flow: impl AsyncFnOnce(I) -> Result<T, E>,
) -> Result<FlowSuccess> {
    let input = failure::parse(input, "invalid_input", format_args!("the input of flow `{id}`"))?;
    let result = match dispatcher::run(flow(input)) {
        Some(result) => result.map_err(Into::into).and_then(T::into_ending),
        None => match deferred::cancellation() {
            // A cancellation can stop one branch while another still waits for it. That is not a bug in
            // the flow, so report the cancellation.
            Some(cancellation) => Err(cancellation),
            None => panic!(
                "the flow is deadlocked: it awaits something, \
                 but has no step, child, gate, timer or receive open"
            ),
        },
    };
    deferred::apply_to(result).map_err(deferred::add_failed_compensations)
}

pub fn run_tool<I: DeserializeOwned, T: Serialize, E: Into<Failure>>(
    id: &str,
    input: &str,
    tool: impl FnOnce(I) -> Result<T, E>,
) -> Result<ToolSuccess> {
    let input = failure::parse(input, "invalid_input", format_args!("the input of tool `{id}`"))?;
    let output = match tool(input) {
        Ok(output) => output,
        Err(error) => return deferred::apply_to(Err(error.into())),
    };
    deferred::apply_to(json::try_encode(&output))
        .map_err(|invalid| Failure::permanent(failure::ERROR, invalid.message))
}
