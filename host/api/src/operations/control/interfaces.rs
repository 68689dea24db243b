//! Describing the deployed flows, for the programs that generate clients.

use std::collections::BTreeMap;

use loom_engine::{
    commands::{self, Release},
    guest::Signature,
};
use loom_journal::Json;
use loom_manifest::Schema;

use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::{Value, responses},
};

requests! {
    /// Returns the schemas of the flows, entities and workers' tools that the token reaches.
    Interfaces {}
}

responses! {
    /// What applications can call, and what workers can be asked to do.
    InterfaceList {
        /// The flows and the entities.
        flows: Vec<FlowInterface>,
        /// The tools that workers run.
        workers: Vec<WorkerInterface>
    }

    /// What one flow or entity takes and gives.
    FlowInterface {
        /// The flow's name.
        name: String,
        /// True if the flow is an entity.
        is_entity: bool,
        /// The requests that it declares.
        requests: BTreeMap<String, RequestInterface>,
        /// An entity's queries.
        queries: BTreeMap<String, RequestInterface>,
        /// The JSON Schema of each topic that it declares.
        topics: BTreeMap<String, Value>;
        /// What the flow does.
        description: String,
        /// The JSON Schema of its input.
        input_schema: Value,
        /// The JSON Schema of its output.
        output_schema: Value
    }

    /// What one request or query takes and gives.
    RequestInterface {;
        /// The JSON Schema of its payload.
        input_schema: Value,
        /// The JSON Schema of its output.
        output_schema: Value
    }

    /// What one tool that workers run takes and gives.
    WorkerInterface {
        /// The tool's name.
        tool: String,
        /// The queue of its tasks.
        queue: String;
        /// The JSON Schema of its input.
        input_schema: Value,
        /// The JSON Schema of its output.
        output_schema: Value
    }
}

fn as_value(schema: &Schema) -> Value {
    schema.text().raw()
}

fn describe_requests(requests: &BTreeMap<String, Signature>) -> BTreeMap<String, RequestInterface> {
    let describe = |signature: &Signature| RequestInterface {
        input_schema: signature.input_schema.as_ref().map(as_value),
        output_schema: signature.output_schema.as_ref().map(as_value),
    };
    requests.iter().map(|(name, signature)| (name.clone(), describe(signature))).collect()
}

impl InterfaceList {
    /// Describes everything in `release`.
    pub fn of(release: &Release) -> Self {
        let mut flows = Vec::new();
        for name in release.flows() {
            let Some((output_schema, interface)) = release.flow_interface(name) else { continue };
            let (description, input_schema) = release.flow_description(name);
            flows.push(FlowInterface {
                name: name.into(),
                is_entity: interface.entity.is_some(),
                requests: describe_requests(&interface.requests),
                queries: interface
                    .entity
                    .as_ref()
                    .map(|it| describe_requests(&it.queries))
                    .unwrap_or_default(),
                topics: interface
                    .topics
                    .iter()
                    .map(|(name, schema)| (name.clone(), as_value(schema)))
                    .collect(),
                description: description.map(Into::into),
                input_schema: input_schema.map(Json::raw),
                output_schema: output_schema.map(Json::raw),
            });
        }
        let workers = release.worker_tools().filter_map(|(name, tool)| {
            Some(WorkerInterface {
                tool: name.clone(),
                queue: tool.spec.kind.worker()?.queue.clone(),
                input_schema: tool.spec.input.schema.as_ref().map(|schema| Json::of(schema).raw()),
                output_schema: tool.spec.output.schema.as_ref().map(|schema| Json::of(schema).raw()),
            })
        });
        Self { flows, workers: workers.collect() }
    }
}

impl Operation for Interfaces {
    type Output = InterfaceList;
    const ROUTE: Route = Route::get_with_any_token("/v1/interfaces");

    async fn run(self, context: &Context, caller: &Caller) -> Result<InterfaceList> {
        let mut list = InterfaceList::of(&commands::deployed(&context.engine).await?);
        let uses_flows =
            [Action::Start, Action::Call, Action::Send, Action::Read].iter().any(|it| caller.may(*it));
        list.flows.retain(|flow| uses_flows && caller.has_flow(&flow.name));
        list.workers.retain(|worker| caller.has_queue(&worker.queue));
        Ok(list)
    }
}
