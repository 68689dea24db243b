//! A project's flows, entities and worker tools, each with the names of its types.

use loom_api::{operations::InterfaceList, views::Value};

use super::{names::Scope, schema::SchemaReader, types::Definitions};

pub(super) struct Project {
    pub(super) flows: Vec<Flow>,
    pub(super) entities: Vec<Entity>,
    pub(super) tools: Vec<Call>,
    pub(super) definitions: Definitions,
    /// Holds the names of `definitions`.
    pub(super) scope: Scope,
}

pub(super) struct Flow {
    pub(super) start: Call,
    pub(super) description: Option<String>,
    pub(super) requests: Vec<Call>,
    pub(super) topics: Vec<Topic>,
}

pub(super) struct Entity {
    pub(super) name: String,
    pub(super) description: Option<String>,
    /// The handlers and the queries, which a client calls in the same way.
    pub(super) requests: Vec<Call>,
}

/// Something that has an input and an output. `input` and `output` are names of definitions.
pub(super) struct Call {
    pub(super) name: String,
    pub(super) input: String,
    pub(super) output: String,
}

pub(super) struct Topic {
    pub(super) name: String,
    /// The name of a definition.
    pub(super) message: String,
}

impl Project {
    /// No type gets one of the `reserved` names.
    pub(super) fn read(interfaces: &InterfaceList, reserved: &[&str]) -> Self {
        let mut reader = SchemaReader::new(reserved);
        let mut flows = Vec::new();
        let mut entities = Vec::new();
        for flow in &interfaces.flows {
            let mut requests = Vec::new();
            for (name, request) in flow.requests.iter().chain(&flow.queries) {
                let title = format!("{} {name}", flow.name);
                requests.push(read_call(
                    &mut reader,
                    name,
                    &title,
                    &request.input_schema,
                    &request.output_schema,
                ));
            }
            let description = flow.description.clone();
            if flow.is_entity {
                entities.push(Entity { name: flow.name.clone(), description, requests });
                continue;
            }
            let start =
                read_call(&mut reader, &flow.name, &flow.name, &flow.input_schema, &flow.output_schema);
            let mut topics = Vec::new();
            for (name, schema) in &flow.topics {
                let message = reader.define(&format!("{} {name} message", flow.name), &parse(Some(schema)));
                topics.push(Topic { name: name.clone(), message });
            }
            flows.push(Flow { start, description, requests, topics });
        }
        let mut tools = Vec::new();
        for tool in &interfaces.workers {
            tools.push(read_call(
                &mut reader,
                &tool.tool,
                &tool.tool,
                &tool.input_schema,
                &tool.output_schema,
            ));
        }
        let (definitions, scope) = reader.finish();
        Self { flows, entities, tools, definitions, scope }
    }
}

/// The names of the call's types are made from `title`.
fn read_call(
    reader: &mut SchemaReader,
    name: &str,
    title: &str,
    input: &Option<Value>,
    output: &Option<Value>,
) -> Call {
    Call {
        name: name.into(),
        input: reader.define(&format!("{title} input"), &parse(input.as_ref())),
        output: reader.define(&format!("{title} output"), &parse(output.as_ref())),
    }
}

/// A schema that is missing, or is nested too deeply to parse, allows any value.
fn parse(schema: Option<&Value>) -> serde_json::Value {
    schema.and_then(|schema| serde_json::from_str(schema.get()).ok()).unwrap_or_default()
}
