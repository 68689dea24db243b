//! Writes the classes that give the package's client a typed method for each flow, request and topic.

use super::syntax::{docstring, reserved_members};
use crate::codegen::{
    names::{Scope, pascal_case, quote},
    project::{Call, Entity, Flow, Project},
    types::{Definitions, Type},
};

/// The words in which the classes for blocking code differ from those for asyncio.
pub(super) struct Flavour {
    /// The start of each class's name, here and in the package.
    prefix: &'static str,
    def: &'static str,
    wait: &'static str,
}

pub(super) const BLOCKING: Flavour = Flavour { prefix: "", def: "def", wait: "" };
pub(super) const ASYNC: Flavour = Flavour { prefix: "Async", def: "async def", wait: "await " };

const START_OPTIONS: &str = "**options: typing.Unpack[loom_client.StartOptions]";
const TIMEOUT: &str = "timeout: loom_client.Duration | None = None";

struct ClassWriter<'a> {
    definitions: &'a Definitions,
    flavour: &'a Flavour,
    scope: &'a mut Scope,
    text: String,
}

pub(super) fn write_all(project: &Project, flavour: &Flavour, scope: &mut Scope) -> String {
    let mut writer = ClassWriter { definitions: &project.definitions, flavour, scope, text: String::new() };
    let flow_names = project.flows.iter().map(|flow| flow.start.name.as_str());
    let names = Vec::from_iter(flow_names.chain(project.entities.iter().map(|entity| entity.name.as_str())));
    let members = Scope::new(reserved_members().chain(["client"])).claim_members(&names);
    let (flow_members, entity_members) = members.split_at(project.flows.len());

    let mut body = String::new();
    for (flow, member) in project.flows.iter().zip(flow_members) {
        body += &format!("        self.{member} = {}(client)\n", writer.write_flow(flow));
    }
    for (entity, member) in project.entities.iter().zip(entity_members) {
        let class = writer.write_entity(entity);
        let name = quote(&entity.name);
        body += &format!(
            "
    def {member}(self, key: str) -> {class}:
        return {class}(self.client.entity({name}, key))
"
        );
    }
    let prefix = flavour.prefix;
    format!(
        r#"{}

class {prefix}ProjectClient:
    """The project's flows and entities. Use `client` for everything else."""

    def __init__(self, client: loom_client.{prefix}Client) -> None:
        self.client = client
{body}"#,
        writer.text
    )
}

impl ClassWriter<'_> {
    fn claim_class(&mut self, name: &str, kind: &str) -> String {
        self.scope.claim(&pascal_case(&format!("{} {name} {kind}", self.flavour.prefix)))
    }

    /// Returns a parameter of the type `type_name`. A caller may leave it out if it can be `None`.
    fn parameter(&self, name: &str, type_name: &str) -> String {
        let is_optional = self.definitions.accepts_null(&Type::Named(type_name.into()));
        format!("{name}: {type_name}{}", if is_optional { " = None" } else { "" })
    }

    /// Writes the flow's class and that of its executions. Returns the name of the flow's class.
    fn write_flow(&mut self, flow: &Flow) -> String {
        let Flavour { prefix, def, wait } = self.flavour;
        let members = member_scope().claim_members(&request_names(&flow.requests));
        let execution = self.write_execution(flow, &members);
        let class = self.claim_class(&flow.start.name, "flow");
        let description = docstring(flow.description.as_deref(), "    ");
        let name = quote(&flow.start.name);
        let input = self.parameter("input", &flow.start.input);
        let output = &flow.start.output;
        self.text += &format!(
            "

class {class}:
{description}    def __init__(self, client: loom_client.{prefix}Client) -> None:
        self._client = client

    def execution(self, id: str) -> {execution}:
        return {execution}(self._client, id)

    {def} start(self, {input}, {START_OPTIONS}) -> {execution}:
        started = {wait}self._client.start({name}, input, **options)
        return {execution}(self._client, started.id, joined=started.joined)

    {def} run(self, {input}, *, {TIMEOUT}, {START_OPTIONS}) -> {output}:
        output: {output} = {wait}self._client.run({name}, input, timeout=timeout, **options)
        return output
"
        );
        for (request, member) in flow.requests.iter().zip(&members) {
            let input = &flow.start.input;
            let payload = self.parameter("payload", &request.input);
            let output = &request.output;
            let request_name = quote(&request.name);
            self.text += &format!(
                "
    {def} start_with_request_{member}(
        self, input: {input}, {payload}, *, request_id: str | None = None,
        {TIMEOUT}, {START_OPTIONS},
    ) -> tuple[{execution}, {output}]:
        request = loom_client.Request({request_name}, payload, request_id)
        started, output = {wait}self._client.start_with_request(
            {name}, input, request, timeout=timeout, **options
        )
        return {execution}(self._client, started.id, joined=started.joined), output
"
            );
        }
        class
    }

    /// `request_members` has an identifier for each of the flow's requests. Returns the class's name.
    fn write_execution(&mut self, flow: &Flow, request_members: &[String]) -> String {
        let Flavour { prefix, def, wait } = self.flavour;
        let class = self.claim_class(&flow.start.name, "execution");
        let output = &flow.start.output;
        let description =
            docstring(Some(&format!("An execution of the flow `{}`.", flow.start.name)), "    ");
        self.text +=
            &format!("\n\nclass {class}(loom_client.{prefix}Execution[\"{output}\"]):\n{description}");
        for (request, member) in flow.requests.iter().zip(request_members) {
            self.write_request(request, &format!("request_{member}"), "self");
        }
        let topic_names = Vec::from_iter(flow.topics.iter().map(|topic| topic.name.as_str()));
        for (topic, member) in flow.topics.iter().zip(member_scope().claim_members(&topic_names)) {
            let payload = self.parameter("payload", &topic.message);
            let name = quote(&topic.name);
            self.text += &format!(
                "
    {def} send_{member}(self, {payload}, *, id: str | None = None) -> None:
        {wait}self.send({name}, payload, id=id)
"
            );
        }
        class
    }

    /// Returns the class's name.
    fn write_entity(&mut self, entity: &Entity) -> String {
        let prefix = self.flavour.prefix;
        let class = self.claim_class(&entity.name, "entity");
        let description = docstring(entity.description.as_deref(), "    ");
        self.text += &format!(
            "

class {class}:
{description}    def __init__(self, entity: loom_client.{prefix}Entity) -> None:
        self._entity = entity
"
        );
        let members = Scope::new(reserved_members()).claim_members(&request_names(&entity.requests));
        for (request, member) in entity.requests.iter().zip(members) {
            self.write_request(request, &member, "self._entity");
        }
        class
    }

    /// Writes a method that makes `request` of the object `callee`.
    fn write_request(&mut self, request: &Call, method: &str, callee: &str) {
        let Flavour { def, wait, .. } = self.flavour;
        let payload = self.parameter("payload", &request.input);
        let output = &request.output;
        let name = quote(&request.name);
        self.text += &format!(
            "
    {def} {method}(self, {payload}, *, id: str | None = None, {TIMEOUT}) -> {output}:
        output: {output} = {wait}{callee}.request({name}, payload, id=id, timeout=timeout)
        return output
"
        );
    }
}

/// A scope for the ends of members' names. The start of each name keeps it from being a keyword.
fn member_scope() -> Scope {
    Scope::new([])
}

fn request_names(requests: &[Call]) -> Vec<&str> {
    requests.iter().map(|request| request.name.as_str()).collect()
}
