//! Checking the JSON of a layout. Each error names its place, such as `layout.children[2].tone`, because a model
//! must be able to mend its layout from the error alone.

use loom_journal::{Json, excerpt};
use serde::de::{DeserializeOwned, IntoDeserializer, value::Error as ValueError};

use super::{
    MAX_COMPONENTS, MAX_DEPTH, MAX_FIELDS, MAX_LAYOUT_BYTES,
    control::Target,
    drawn::{FieldKind, Tone},
    layout::{Action, Binding, Column, Component, Field, Kind, Layout, ROOT, Template},
    node::Node,
};
use crate::{MAX_NAME, suggest};

type Checked<T> = Result<T, String>;

const SEQUENCE: &str = "$sequence";
const MAX_PATH_PARTS: usize = 32;
const COMMON_KEYS: [&str; 3] = ["type", "visible", "hidden"];

/// Each type of component, with the keys that it takes besides the [`COMMON_KEYS`].
const CATALOGUE: [(&str, &[&str]); 11] = [
    ("column", &["children"]),
    ("row", &["children"]),
    ("text", &["text", "style"]),
    ("badge", &["text", "tone"]),
    ("metric", &["label", "value", "unit"]),
    ("progress", &["label", "value", "max"]),
    ("table", &["rows", "columns"]),
    ("timeline", &["items"]),
    ("stream", &["text", "step"]),
    ("button", &["label", "tone", "gate", "request", "payload"]),
    ("form", &["fields", "submit", "gate", "request", "payload"]),
];

impl Layout {
    /// Checks a layout. The error names the place of the first mistake.
    pub fn parse(json: &Json) -> Checked<Self> {
        let size = json.minified().len();
        if size > MAX_LAYOUT_BYTES {
            return Err(format!("the layout has {size} bytes, and the limit is {MAX_LAYOUT_BYTES}"));
        }
        let raw = json.raw();
        let mut parser = Parser::default();
        let root =
            parser.component(&Part { place: "layout".into(), node: Node::new(&raw) }, ROOT.into(), 1)?;
        Ok(Self { root, targets: parser.targets })
    }

    /// The name of each type of component.
    pub fn component_types() -> Vec<&'static str> {
        CATALOGUE.iter().map(|(name, _)| *name).collect()
    }
}

#[derive(Default)]
struct Parser {
    components: usize,
    targets: Vec<(String, Target)>,
}

impl Parser {
    fn component(&mut self, part: &Part, id: String, depth: usize) -> Checked<Component> {
        self.components += 1;
        if self.components > MAX_COMPONENTS {
            return part.refuse(format!("the layout has more than {MAX_COMPONENTS} components"));
        }
        if depth > MAX_DEPTH {
            return part.refuse(format!("components nest more than {MAX_DEPTH} deep"));
        }
        if part.node.fields().is_none() {
            return part.refuse(r#"a component must be an object such as {"type": "text", "text": "Hello"}"#);
        }
        let type_part = part.required("type")?;
        let type_name = type_part.string()?;
        let Some((_, keys)) = CATALOGUE.iter().find(|(name, _)| *name == type_name) else {
            let hint = suggest(&excerpt(type_name), Layout::component_types());
            return type_part.refuse(format!("there is no component `{}`; {hint}", excerpt(type_name)));
        };
        part.check_keys(&format!("a {type_name}"), &[keys, &COMMON_KEYS[..]].concat())?;
        Ok(Component {
            kind: self.kind(type_name, part, &id, depth)?,
            id,
            visible: part.optional("visible", Part::scalar)?,
            hidden: part.optional("hidden", Part::scalar)?,
        })
    }

    fn kind(&mut self, type_name: &str, part: &Part, id: &str, depth: usize) -> Checked<Kind> {
        let scalar = |key| part.required(key)?.scalar();
        Ok(match type_name {
            "column" => Kind::Column(self.children(part, id, depth)?),
            "row" => Kind::Row(self.children(part, id, depth)?),
            "text" => Kind::Text {
                text: scalar("text")?,
                style: part.optional("style", Part::variant)?.unwrap_or_default(),
            },
            "badge" => Kind::Badge { text: scalar("text")?, tone: part.optional("tone", Part::tone)? },
            "metric" => Kind::Metric {
                label: scalar("label")?,
                value: scalar("value")?,
                unit: part.optional("unit", Part::scalar)?,
            },
            "progress" => Kind::Progress {
                label: part.optional("label", Part::scalar)?,
                value: part.required("value")?.number()?,
                max: part.optional("max", Part::number)?,
            },
            "table" => Kind::Table {
                rows: part.required("rows")?.list()?,
                columns: part.required("columns")?.members()?.iter().map(column).collect::<Checked<_>>()?,
            },
            "timeline" => Kind::Timeline { items: part.required("items")?.list()? },
            "stream" => Kind::Stream {
                text: part.optional("text", Part::scalar)?,
                step: part.optional("step", Part::name)?,
            },
            "button" => Kind::Button {
                label: scalar("label")?,
                tone: part.optional("tone", Part::tone)?,
                action: self.action(part)?,
            },
            _ => {
                let action = self.action(part)?;
                Kind::Form { fields: form_fields(part, &action)?, submit: scalar("submit")?, action }
            }
        })
    }

    fn children(&mut self, part: &Part, id: &str, depth: usize) -> Checked<Vec<Component>> {
        let mut children = Vec::new();
        for (index, child) in part.required("children")?.items()?.iter().enumerate() {
            children.push(self.component(child, format!("{id}-{index}"), depth + 1)?);
        }
        Ok(children)
    }

    fn action(&mut self, part: &Part) -> Checked<Action> {
        let (named_by, target) = match (part.get("gate"), part.get("request")) {
            (Some(gate), None) => (gate.place.clone(), Target::Gate(gate.name()?)),
            (None, Some(request)) => (request.place.clone(), Target::Request(request.name()?)),
            _ => return part.refuse("give either `gate` or `request`, to say what it answers or calls"),
        };
        self.targets.push((named_by, target.clone()));
        Ok(Action { target, payload: part.optional("payload", |payload| payload.template(1))? })
    }
}

fn column(part: &Part) -> Checked<Column> {
    part.check_keys("a table's column", &["label", "field"])?;
    Ok(Column { label: part.required("label")?.scalar()?, field: part.required("field")?.path()? })
}

fn form_fields(form: &Part, action: &Action) -> Checked<Vec<Field>> {
    let fixed = match &action.payload {
        None => &[][..],
        Some(Template::Object(fixed)) => fixed,
        Some(_) => {
            return form.required("payload")?.refuse("a form adds its fields to this, so write an object");
        }
    };
    let mut fields: Vec<Field> = Vec::new();
    for part in form.required("fields")?.members()? {
        let field = form_field(&part)?;
        if fields.iter().any(|earlier| earlier.name == field.name) {
            return part.refuse(format!("the form has two fields named `{}`", field.name));
        }
        if fixed.iter().any(|(key, _)| *key == field.name) {
            return part.refuse(format!("`{}` is both a field and a key of `payload`", field.name));
        }
        fields.push(field);
    }
    Ok(fields)
}

fn form_field(part: &Part) -> Checked<Field> {
    part.check_keys("a form's field", &["name", "label", "kind", "options", "required", "value"])?;
    let options = part.optional("options", Part::list)?;
    let usual_kind = if options.is_some() { FieldKind::Choice } else { FieldKind::Text };
    let kind = part.optional("kind", Part::variant)?.unwrap_or(usual_kind);
    if (kind == FieldKind::Choice) != options.is_some() {
        return part.refuse("a field of the kind `choice` needs `options`, and no other kind takes them");
    }
    Ok(Field {
        name: part.required("name")?.name()?,
        label: part.required("label")?.scalar()?,
        kind,
        options,
        required: part.optional("required", Part::boolean)?.unwrap_or(false),
        value: part.optional("value", Part::scalar)?,
    })
}

/// A value in a layout, with its place.
struct Part<'a> {
    place: String,
    node: Node<'a>,
}

impl Part<'_> {
    fn refuse<T>(&self, why: impl std::fmt::Display) -> Checked<T> {
        Err(format!("at `{}`, {why}", self.place))
    }

    fn expected<T>(&self, what: &str) -> Checked<T> {
        self.refuse(format!("expected {what}, and found {}", excerpt(self.node.raw().get())))
    }

    fn member(&self, key: &str) -> Option<Self> {
        Some(Self { place: format!("{}.{}", self.place, excerpt(key)), node: self.node.get(key)? })
    }

    /// Models often write `null` for a key that they do not use, so such a key counts as absent.
    fn get(&self, key: &str) -> Option<Self> {
        self.member(key).filter(|part| !part.node.is_null())
    }

    fn required(&self, key: &str) -> Checked<Self> {
        self.get(key).map_or_else(|| self.refuse(format!("`{key}` is missing")), Ok)
    }

    fn optional<T>(&self, key: &str, parse: impl FnOnce(&Self) -> Checked<T>) -> Checked<Option<T>> {
        self.get(key).as_ref().map(parse).transpose()
    }

    fn check_keys(&self, what: &str, known: &[&str]) -> Checked<()> {
        let Some(fields) = self.node.fields() else { return self.expected("an object") };
        match fields.keys().find(|key| !known.contains(&key.as_str())).map(|key| excerpt(key)) {
            Some(key) => self.refuse(format!("{what} takes no `{key}`; {}", suggest(&key, known))),
            None => Ok(()),
        }
    }

    fn items(&self) -> Checked<Vec<Self>> {
        let Some(items) = self.node.items() else { return self.expected("an array") };
        let part = |(index, raw)| Self { place: format!("{}[{index}]", self.place), node: Node::new(raw) };
        Ok(items.iter().copied().enumerate().map(part).collect())
    }

    /// The columns of a table, or the fields of a form.
    fn members(&self) -> Checked<Vec<Self>> {
        let items = self.items()?;
        if !(1..=MAX_FIELDS).contains(&items.len()) {
            return self.refuse(format!("expected 1 to {MAX_FIELDS} entries, and found {}", items.len()));
        }
        Ok(items)
    }

    fn string(&self) -> Checked<&str> {
        self.node.string().map_or_else(|| self.expected("a string"), Ok)
    }

    fn boolean(&self) -> Checked<bool> {
        self.node.raw().get().parse().or_else(|_| self.expected("true or false"))
    }

    fn name(&self) -> Checked<String> {
        let name = self.string()?;
        if name.is_empty() || name.len() > MAX_NAME.0 as usize || name.contains(char::is_control) {
            return self.expected(&format!("a name of 1 to {} bytes with no control character", MAX_NAME.0));
        }
        Ok(name.into())
    }

    fn variant<T: DeserializeOwned>(&self) -> Checked<T> {
        T::deserialize(excerpt(self.string()?).into_deserializer())
            .or_else(|why: ValueError| self.refuse(why))
    }

    fn path(&self) -> Checked<String> {
        let path = self.string()?;
        let is_other_syntax = path.starts_with(['/', '$']) || path.contains('[');
        if is_other_syntax || (!path.is_empty() && path.split('.').any(str::is_empty)) {
            return self.expected("keys and indexes with dots between them, such as `items.0.name`");
        }
        if path.split('.').count() > MAX_PATH_PARTS {
            return self.refuse(format!("a path may have at most {MAX_PATH_PARTS} parts"));
        }
        Ok(path.into())
    }

    fn literal(&self) -> Binding {
        Binding::Literal(self.node.raw().to_owned())
    }

    fn bound(&self) -> Checked<Binding> {
        self.check_keys("a binding", &["path"])?;
        let path = self.required("path")?;
        if path.string()? == SEQUENCE { Ok(Binding::Sequence) } else { path.path().map(Binding::Path) }
    }

    /// A binding, or else a literal for which `fits` must be true.
    fn binding_or(&self, what: &str, fits: bool) -> Checked<Binding> {
        match self.node.fields() {
            Some(_) => match self.bound()? {
                Binding::Sequence => self.refuse(format!("only a `payload` may bind `{SEQUENCE}`")),
                binding => Ok(binding),
            },
            None if fits => Ok(self.literal()),
            None => self.expected(&format!(r#"{what} or a binding such as {{"path": "total"}}"#)),
        }
    }

    fn scalar(&self) -> Checked<Binding> {
        self.binding_or("a string, a number, a boolean", self.node.is_scalar())
    }

    fn number(&self) -> Checked<Binding> {
        self.binding_or("a number", self.node.number().is_some())
    }

    fn list(&self) -> Checked<Binding> {
        self.binding_or("an array", self.node.items().is_some())
    }

    fn tone(&self) -> Checked<Binding> {
        if self.node.fields().is_some() {
            self.bound()
        } else {
            self.variant::<Tone>().map(|_| self.literal())
        }
    }

    fn template(&self, depth: usize) -> Checked<Template> {
        if self.node.is_scalar() {
            return Ok(Template::Value(self.literal()));
        }
        if depth > MAX_DEPTH {
            return self.refuse(format!("a payload nests more than {MAX_DEPTH} deep"));
        }
        let Some(fields) = self.node.fields() else {
            let items = self.items()?;
            return items
                .iter()
                .map(|item| item.template(depth + 1))
                .collect::<Checked<_>>()
                .map(Template::Array);
        };
        if fields.len() == 1 && fields.contains_key("path") {
            return self.bound().map(Template::Value);
        }
        if fields.len() == 1
            && let Some(value) = self.member("literal")
        {
            return Ok(Template::Value(value.literal()));
        }
        let mut members = Vec::new();
        for (key, part) in fields.keys().filter_map(|key| Some((key, self.member(key)?))) {
            members.push((key.clone(), part.template(depth + 1)?));
        }
        Ok(Template::Object(members))
    }
}
