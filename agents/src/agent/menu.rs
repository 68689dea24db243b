//! The tools that the model is offered, and what each of its calls then means.

use std::collections::BTreeMap;

use loom::{Failure, Result};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::Settings;
use crate::messages::{Call, Offer, raw};

const MEMORY: &str = "loom.memory";
/// The providers' limit is 64, and a name that is taken gets a number.
const NAME_CHARS: usize = 60;
const REMOTE_DESCRIPTION_CHARS: usize = 2000;

/// What `loom.menu` gives.
#[derive(Deserialize)]
pub struct Granted {
    pub agent: Option<Settings>,
    pub models: Vec<GrantedModel>,
    tools: Vec<Described>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantedModel {
    pub name: String,
    pub has_price: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Described {
    name: String,
    description: Option<String>,
    input_schema: Option<Value>,
    /// Pointers into its output.
    sensitive: Vec<String>,
    /// The tool that asks its MCP server about it.
    listed_by: Option<String>,
}

pub struct Item {
    /// Its name in the manifest.
    pub tool: String,
    pub needs_approval: bool,
    pub sensitive: Vec<String>,
    /// Whether its input is no object, and so is the field `input` of one.
    is_wrapped: bool,
}

/// By the name that the model knows.
pub struct Menu {
    items: BTreeMap<String, Item>,
    memory_scope: String,
}

pub fn unsound(message: String) -> Failure {
    Failure::permanent("agent.settings", message)
}

/// A schema for an object, as every provider wants, and whether `schema` had to be put inside one.
fn as_object(schema: Option<Value>) -> (Value, bool) {
    let Some(Value::Object(mut schema)) = schema else {
        return (json!({"type": "object", "properties": {}}), false);
    };
    schema.remove("$schema");
    let has_branches = ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.contains_key(*key));
    if schema.get("type").is_some_and(|kind| kind == "object") && !has_branches {
        return (schema.into(), false);
    }
    // References are to the root.
    let definitions = ["$defs", "definitions"].map(|key| schema.remove_entry(key));
    let mut outer = json!({"type": "object", "required": ["input"], "properties": {"input": schema}});
    definitions.into_iter().flatten().for_each(|(key, value)| outer[key] = value);
    (outer, true)
}

impl Granted {
    pub async fn read() -> Result<Self> {
        loom::step("loom.menu", &()).id("menu").await
    }
}

/// Fills in what the manifest leaves to a tool's MCP server.
async fn complete(tool: &mut Described, listings: &mut BTreeMap<String, Vec<Described>>) -> Result<()> {
    let is_partial = tool.description.is_none() || tool.input_schema.is_none();
    let Some(lister) = tool.listed_by.as_ref().filter(|_| is_partial) else { return Ok(()) };
    if !listings.contains_key(lister) {
        listings.insert(lister.clone(), loom::step(lister, &()).id("list-tools").await?);
    }
    let missing = || unsound(format!("the MCP server of `{lister}` does not offer `{}`", tool.name));
    let remote = listings[lister].iter().find(|it| it.name == tool.name).ok_or_else(missing)?.clone();
    let description = remote.description.map(|text| text.chars().take(REMOTE_DESCRIPTION_CHARS).collect());
    tool.description = tool.description.take().or(description);
    tool.input_schema = tool.input_schema.take().or(remote.input_schema);
    Ok(())
}

impl Menu {
    pub async fn new(settings: &Settings, granted: Granted, own_scope: &str) -> Result<(Self, Vec<Offer>)> {
        let covers =
            |name: &String, tool: &Described| *name == tool.name || tool.listed_by.as_ref() == Some(name);
        let is_among = |names: &[String], tool: &Described| names.iter().any(|name| covers(name, tool));
        let tools = Vec::from_iter(granted.tools.into_iter().filter(|tool| is_among(&settings.tools, tool)));
        // A misspelt approval must not let a tool run without one.
        if let Some(name) = (settings.tools.iter().chain(&settings.approve))
            .find(|name| !tools.iter().any(|it| covers(name, it)))
        {
            return Err(unsound(format!("`{name}` is not both granted and among the agent's `tools`")));
        }

        let (mut items, mut offers, mut listings) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        for mut tool in tools {
            complete(&mut tool, &mut listings).await?;
            let plain =
                tool.name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
            let plain = String::from_iter(plain.take(NAME_CHARS));
            let plain = if plain.starts_with(char::is_alphabetic) { plain } else { format!("_{plain}") };
            let mut names = [plain.clone()].into_iter().chain((2..).map(|no| format!("{plain}{no}")));
            let name = names.find(|name| !items.contains_key(name)).expect("they never run out");

            let (needs_approval, (mut input_schema, is_wrapped)) =
                (is_among(&settings.approve, &tool), as_object(tool.input_schema));
            if tool.name == MEMORY {
                input_schema["properties"].as_object_mut().map(|fields| fields.remove("scope"));
                input_schema["required"] = json!(["op"]);
            }
            offers.push(Offer {
                name: name.clone(),
                description: tool.description.unwrap_or_default(),
                input_schema,
            });
            items.insert(
                name,
                Item { tool: tool.name, needs_approval, sensitive: tool.sensitive, is_wrapped },
            );
        }
        let memory_scope = settings.memory.as_deref().unwrap_or(own_scope).into();
        Ok((Self { items, memory_scope }, offers))
    }

    /// The tool's name in the manifest, if the model has named one.
    pub fn tool_of<'a>(&'a self, call: &'a Call) -> &'a str {
        self.items.get(&call.name).map_or(&call.name, |item| &item.tool)
    }

    /// The tool and the input that a call asks for, or what is wrong with it.
    pub fn resolve(&self, call: &Call) -> Result<(&Item, Box<RawValue>)> {
        let names = || Vec::from_iter(self.items.keys().map(String::as_str)).join(", ");
        let off_menu = || {
            Failure::permanent(
                "tool_not_on_menu",
                format!("there is no such tool; the tools are: {}", names()),
            )
        };
        let invalid = |why: &str| Failure::permanent("invalid_tool_input", why);
        let item = self.items.get(&call.name).ok_or_else(off_menu)?;
        let mut fields: BTreeMap<String, Box<RawValue>> = unambiguous(&call.input)
            .and_then(|input| serde_json::from_str(input.get()))
            .map_err(|_| invalid("the arguments must be one JSON object"))?;
        if item.is_wrapped {
            return Ok((
                item,
                fields.remove("input").ok_or_else(|| invalid("the argument `input` is missing"))?,
            ));
        } else if item.tool == MEMORY {
            let op = fields.get("op").and_then(|op| serde_json::from_str::<String>(op.get()).ok());
            if !matches!(op.as_deref(), Some("append" | "recall" | "search")) {
                return Err(invalid("`op` must be `append`, `recall` or `search`"));
            }
            // The model must not choose, or it could be talked into reading another's.
            fields.insert("scope".into(), raw(&self.memory_scope));
        }
        Ok((item, raw(&fields)))
    }
}

/// Keeps the last of any key that is given twice, so that an approver and the tool read the same. Numbers keep every digit.
fn unambiguous(json: &RawValue) -> serde_json::Result<Box<RawValue>> {
    Ok(match json.get().as_bytes()[0] {
        b'{' => {
            let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get())?.into_iter();
            let fields = fields.map(|(key, value)| Ok((key, unambiguous(value)?)));
            raw(&fields.collect::<serde_json::Result<BTreeMap<_, _>>>()?)
        }
        b'[' => {
            let items = serde_json::from_str::<Vec<&RawValue>>(json.get())?;
            raw(&items.into_iter().map(unambiguous).collect::<serde_json::Result<Vec<_>>>()?)
        }
        _ => json.to_owned(),
    })
}
