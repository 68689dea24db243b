//! The menu: the tools that the model is offered. It also maps each of the model's calls back to a tool's
//! input.

use std::collections::BTreeMap;

use loom::{Failure, Result};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    approval::Notification,
    settings::{Approve, Settings, invalid_settings},
};
use crate::{
    json::{to_raw, without_duplicate_keys},
    messages::{Call, ToolDefinition},
};

const MEMORY_TOOL: &str = "loom.memory";
/// Providers allow 64 characters in a tool's name. The rest is left for the number that makes a name unique.
const MAX_NAME_CHARS: usize = 60;
const MAX_MCP_DESCRIPTION_CHARS: usize = 2000;

/// The output of `loom.menu`, which describes what this execution may call.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grants {
    /// The settings in the flow's manifest entry, if the entry declares an agent.
    pub agent: Option<Settings>,
    pub models: Vec<GrantedModel>,
    tools: Vec<ToolInfo>,
    /// Who the flow's manifest entry tells of each approval.
    notification: Option<Notification>,
    /// The tools that the host gives approval links to. They are not in `tools`.
    #[serde(default)]
    link_tools: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantedModel {
    pub name: String,
    pub has_price: bool,
}

/// A tool, as `loom.menu` or an MCP server describes it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ToolInfo {
    name: String,
    description: Option<String>,
    input_schema: Option<Value>,
    /// Pointers to the sensitive fields of the tool's output.
    sensitive: Vec<String>,
    /// Pointers to the sensitive fields of the tool's input.
    sensitive_input: Vec<String>,
    /// For a tool on an MCP server, the name of the tool that lists what the server offers.
    listed_by: Option<String>,
}

pub struct Menu {
    /// The tools, by the name that the model knows.
    tools: BTreeMap<String, MenuTool>,
    memory_scope: String,
    /// Who is told when a call waits for its approval.
    pub notification: Option<Notification>,
}

pub struct MenuTool {
    /// The tool's name in the manifest.
    pub name: String,
    pub needs_approval: bool,
    /// Pointers to the sensitive fields of the tool's output.
    pub sensitive_output: Vec<String>,
    /// Pointers to the sensitive fields of the tool's input.
    pub sensitive_input: Vec<String>,
    /// See [`ArgumentsSchema::is_wrapped`].
    is_wrapped: bool,
}

/// A valid call of a tool on the menu.
pub struct ResolvedCall<'a> {
    pub tool: &'a MenuTool,
    pub input: Box<RawValue>,
}

/// The schema of the arguments that the model writes. Every provider requires it to describe an object.
struct ArgumentsSchema {
    schema: Value,
    /// True if the tool's input is not simply an object. The model then gives it as the argument `input`.
    is_wrapped: bool,
}

impl Grants {
    pub async fn fetch() -> Result<Self> {
        loom::step("loom.menu", &()).id("menu").await
    }

    /// Returns the notification that the manifest declares, or else the one that `settings` ask for.
    fn notification(&self, settings: &Settings) -> Result<Option<Notification>> {
        let mut notification = match (&self.notification, &settings.approve) {
            (Some(declared), _) => declared.clone(),
            (None, Approve::Table { notify: Some(tool), recipient, .. }) => {
                let is_granted =
                    self.link_tools.contains(tool) || self.tools.iter().any(|it| it.name == *tool);
                if !is_granted || settings.tools.contains(tool) {
                    let message =
                        format!("to notify, `{tool}` must be granted, and not among the agent's `tools`");
                    return Err(invalid_settings(message));
                }
                Notification { tool: tool.clone(), recipient: recipient.clone(), has_links: false }
            }
            (None, Approve::Table { recipient: Some(_), .. }) => {
                return Err(invalid_settings("`approve` has `for`, so it needs `notify`"));
            }
            (None, _) => return Ok(None),
        };
        notification.has_links = self.link_tools.contains(&notification.tool);
        Ok(Some(notification))
    }
}

impl ToolInfo {
    /// Returns true if `name` is this tool's name, or the name of its MCP server.
    fn matches(&self, name: &String) -> bool {
        self.name == *name || self.listed_by.as_ref() == Some(name)
    }

    fn matches_any(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.matches(name))
    }

    /// Asks the tool's MCP server for the description or the schema, if the manifest leaves either out.
    /// `listings` caches each server's list of tools.
    async fn complete_from_server(&mut self, listings: &mut BTreeMap<String, Vec<Self>>) -> Result<()> {
        let Some(server) = &self.listed_by else { return Ok(()) };
        if self.description.is_some() && self.input_schema.is_some() {
            return Ok(());
        }
        if !listings.contains_key(server) {
            listings.insert(server.clone(), loom::step(server, &()).id("list-tools").await?);
        }
        let Some(listed) = listings[server].iter().find(|listed| listed.name == self.name) else {
            return Err(invalid_settings(format!(
                "the MCP server of `{server}` does not offer `{}`",
                self.name
            )));
        };
        if self.description.is_none()
            && let Some(description) = &listed.description
        {
            self.description = Some(description.chars().take(MAX_MCP_DESCRIPTION_CHARS).collect());
        }
        if self.input_schema.is_none() {
            self.input_schema = listed.input_schema.clone();
        }
        Ok(())
    }
}

impl ArgumentsSchema {
    fn for_input(input_schema: Option<Value>) -> Self {
        let Some(Value::Object(mut schema)) = input_schema else {
            return Self { schema: json!({"type": "object", "properties": {}}), is_wrapped: false };
        };
        schema.remove("$schema");
        let has_branches = ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.contains_key(*key));
        if schema.get("type").is_some_and(|kind| kind == "object") && !has_branches {
            return Self { schema: schema.into(), is_wrapped: false };
        }
        // References are resolved from the root, so the definitions move to the outer schema.
        let definitions = ["$defs", "definitions"].map(|key| schema.remove_entry(key));
        let mut outer = json!({"type": "object", "required": ["input"], "properties": {"input": schema}});
        for (key, value) in definitions.into_iter().flatten() {
            outer[key] = value;
        }
        Self { schema: outer, is_wrapped: true }
    }

    /// Hides the argument `scope` of `loom.memory`, which [`Menu::resolve`] fills in.
    fn hide_memory_scope(&mut self) {
        if let Some(properties) = self.schema["properties"].as_object_mut() {
            properties.remove("scope");
        }
        self.schema["required"] = json!(["op"]);
    }
}

impl Menu {
    /// Builds the menu, and the definitions of its tools that the model is sent. `private_scope` is the scope
    /// in `loom.memory` that is used unless the settings name one.
    pub async fn new(
        settings: &Settings,
        grants: Grants,
        private_scope: &str,
    ) -> Result<(Self, Vec<ToolDefinition>)> {
        let notification = grants.notification(settings)?;
        if let Some(name) = settings.tools.iter().find(|name| grants.link_tools.contains(name)) {
            return Err(invalid_settings(format!("`{name}` has `links`, so no model may be offered it")));
        }
        let mut offered = grants.tools;
        offered.retain(|tool| tool.matches_any(&settings.tools));
        // A misspelt name in `approve` must not let a tool run without approval.
        for name in settings.tools.iter().chain(settings.approve.tools()) {
            if !offered.iter().any(|tool| tool.matches(name)) {
                let message = format!("`{name}` is not both granted and among the agent's `tools`");
                return Err(invalid_settings(message));
            }
        }

        let memory_scope = settings.memory.as_deref().unwrap_or(private_scope).into();
        let mut menu = Self { tools: BTreeMap::new(), memory_scope, notification };
        let mut definitions = Vec::new();
        let mut listings = BTreeMap::new();
        for mut tool in offered {
            tool.complete_from_server(&mut listings).await?;
            let needs_approval = tool.matches_any(settings.approve.tools());
            definitions.push(menu.add(tool, needs_approval));
        }
        Ok((menu, definitions))
    }

    fn add(&mut self, tool: ToolInfo, needs_approval: bool) -> ToolDefinition {
        let name_for_model = self.name_for_model(&tool.name);
        let mut arguments = ArgumentsSchema::for_input(tool.input_schema);
        if tool.name == MEMORY_TOOL {
            arguments.hide_memory_scope();
        }
        let menu_tool = MenuTool {
            name: tool.name,
            needs_approval,
            sensitive_output: tool.sensitive,
            sensitive_input: tool.sensitive_input,
            is_wrapped: arguments.is_wrapped,
        };
        self.tools.insert(name_for_model.clone(), menu_tool);
        ToolDefinition {
            name: name_for_model,
            description: tool.description.unwrap_or_default(),
            input_schema: arguments.schema,
        }
    }

    /// Returns a name that every provider accepts, and that no other tool on the menu has.
    fn name_for_model(&self, manifest_name: &str) -> String {
        let sanitize = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let mut base: String = manifest_name.chars().map(sanitize).take(MAX_NAME_CHARS).collect();
        if !base.starts_with(char::is_alphabetic) {
            base.insert(0, '_');
        }
        let mut name = base.clone();
        let mut number = 2;
        while self.tools.contains_key(&name) {
            name = format!("{base}{number}");
            number += 1;
        }
        name
    }

    /// Returns the called tool's name in the manifest. For a tool that is not on the menu, returns the name
    /// that the model wrote.
    pub fn manifest_name<'a>(&'a self, call: &'a Call) -> &'a str {
        self.tools.get(&call.name).map_or(&call.name, |tool| &tool.name)
    }

    /// Returns the tool and the input that `call` asks for, or a failure that tells the model what is wrong.
    pub fn resolve(&self, call: &Call) -> Result<ResolvedCall<'_>> {
        let Some(tool) = self.tools.get(&call.name) else {
            let names: Vec<_> = self.tools.keys().map(String::as_str).collect();
            let message = format!("there is no such tool; the tools are: {}", names.join(", "));
            return Err(Failure::permanent("tool_not_on_menu", message));
        };
        // With a repeated key, the approver and the tool could each read a different value.
        let mut arguments: BTreeMap<String, Box<RawValue>> = without_duplicate_keys(&call.input)
            .and_then(|input| serde_json::from_str(input.get()))
            .map_err(|_| invalid_input("the arguments must be one JSON object"))?;
        if tool.is_wrapped {
            let input =
                arguments.remove("input").ok_or_else(|| invalid_input("the argument `input` is missing"))?;
            return Ok(ResolvedCall { tool, input });
        }
        if tool.name == MEMORY_TOOL {
            let op = arguments.get("op").and_then(|op| serde_json::from_str::<String>(op.get()).ok());
            if !matches!(op.as_deref(), Some("append" | "recall" | "search")) {
                return Err(invalid_input("`op` must be `append`, `recall` or `search`"));
            }
            // If the model chose the scope, a prompt injection could make it read another agent's notes.
            arguments.insert("scope".into(), to_raw(&self.memory_scope));
        }
        Ok(ResolvedCall { tool, input: to_raw(&arguments) })
    }
}

fn invalid_input(message: &str) -> Failure {
    Failure::permanent("invalid_tool_input", message)
}
