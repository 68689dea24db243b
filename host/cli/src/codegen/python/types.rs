//! Writes types as `TypedDict`s and aliases. Python has no anonymous `TypedDict`, so each nested object gets
//! a name from its place.

use super::syntax::{docstring, reserved_members};
use crate::codegen::{
    names::{Scope, is_identifier, pascal_case, quote},
    types::{Definitions, Literal, Object, Type},
};

pub(super) struct TypeWriter<'a> {
    scope: &'a mut Scope,
    text: String,
}

impl<'a> TypeWriter<'a> {
    pub(super) fn write_all(definitions: &Definitions, scope: &'a mut Scope) -> String {
        let mut writer = Self { scope, text: String::new() };
        for (name, definition) in &definitions.0 {
            let description = definition.description.as_deref();
            match &definition.value {
                Type::Object(object) => writer.write_typed_dict(name, object, description),
                other => writer.write_alias(name, other, description),
            }
        }
        writer.text
    }

    /// The value is quoted, because it may name a type that the file defines later.
    fn write_alias(&mut self, name: &str, value: &Type, description: Option<&str>) {
        let value = quote(&self.expression(value, name));
        self.text += &format!("\n\n{name}: typing.TypeAlias = {value}\n{}", docstring(description, ""));
    }

    fn write_typed_dict(&mut self, name: &str, object: &Object, description: Option<&str>) {
        let is_class = object.fields.keys().all(|key| can_be_attribute(key));
        let mut body = String::new();
        for (key, field) in &object.fields {
            let mut value = self.expression(&field.value, &format!("{name} {key}"));
            if !is_class {
                value = quote(&value);
            }
            if !field.is_required {
                value = format!("typing.NotRequired[{value}]");
            }
            if is_class {
                body += &format!("    {key}: {value}\n{}", docstring(field.description.as_deref(), "    "));
            } else {
                body += &format!("    {}: {value},\n", quote(key));
            }
        }
        self.text += &if is_class {
            format!("\n\nclass {name}(typing.TypedDict):\n{}{body}", docstring(description, "    "))
        } else {
            format!("\n\n{name} = typing.TypedDict(\"{name}\", {{\n{body}}})\n{}", docstring(description, ""))
        };
    }

    /// An object in `value` is written as a `TypedDict` whose name is made from `place`.
    fn expression(&mut self, value: &Type, place: &str) -> String {
        match value {
            Type::Any => "typing.Any".into(),
            Type::Null => "None".into(),
            Type::Boolean => "bool".into(),
            Type::Integer | Type::LargeInteger => "int".into(),
            Type::Number => "float".into(),
            Type::String => "str".into(),
            Type::Literal(value) => format!("typing.Literal[{}]", literal(value)),
            Type::Array(item) => format!("list[{}]", self.expression(item, &format!("{place} item"))),
            // JSON has no tuples, so a received value is a list.
            Type::Tuple(items) => self.expression(&Type::Array(Type::union(items.clone()).into()), place),
            Type::Map(value) => format!("dict[str, {}]", self.expression(value, &format!("{place} value"))),
            Type::Object(object) => {
                let name = self.scope.claim(&pascal_case(place));
                self.write_typed_dict(&name, object, None);
                name
            }
            Type::Union(members) if members.is_empty() => "typing.Never".into(),
            Type::Union(members) => self.union(members, place),
            Type::Named(name) => name.clone(),
        }
    }

    fn union(&mut self, members: &[Type], place: &str) -> String {
        let mut literals = Vec::new();
        let mut parts = Vec::new();
        for member in members {
            match member {
                Type::Literal(value) => literals.push(literal(value)),
                other => parts.push(self.expression(other, &format!("{place} {}", tag(other)))),
            }
        }
        if !literals.is_empty() {
            parts.insert(0, format!("typing.Literal[{}]", literals.join(", ")));
        }
        // An alias is a string at run time, and a string has no `|`.
        if members.iter().any(|member| matches!(member, Type::Named(_))) {
            return format!("typing.Union[{}]", parts.join(", "));
        }
        parts.join(" | ")
    }
}

/// Returns the constant that tells an object from the other members of its union, or nothing.
fn tag(member: &Type) -> &str {
    let Type::Object(object) = member else { return "" };
    let tag = object.fields.values().find_map(|field| match &field.value {
        Type::Literal(Literal::String(text)) => Some(text.as_str()),
        _ => None,
    });
    tag.unwrap_or_default()
}

/// Python mangles a name that starts with `__`, and a name that starts with a capital could hide a type.
fn can_be_attribute(key: &str) -> bool {
    is_identifier(key)
        && key.starts_with(|first: char| first.is_ascii_lowercase())
        && reserved_members().all(|reserved| reserved != key)
}

fn literal(value: &Literal) -> String {
    match value {
        Literal::Boolean(true) => "True".into(),
        Literal::Boolean(false) => "False".into(),
        Literal::Integer(value) => value.to_string(),
        Literal::String(text) => quote(text),
    }
}
