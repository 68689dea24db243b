//! The types of JSON values, as both languages can express them.

use std::collections::BTreeMap;

/// An intersection of unions multiplies their members. Past this many, the result is only its first operand.
const MAX_DISTRIBUTED_MEMBERS: usize = 256;

#[derive(Clone, PartialEq)]
pub(super) enum Type {
    Any,
    Null,
    Boolean,
    Integer,
    /// An integer whose schema allows values that a JavaScript `number` cannot hold.
    LargeInteger,
    Number,
    String,
    Literal(Literal),
    Array(Box<Type>),
    Tuple(Vec<Type>),
    /// An object with any keys.
    Map(Box<Type>),
    Object(Object),
    /// No member is a union. A union with no members has no values.
    Union(Vec<Type>),
    /// The type that has this name in [`Definitions`].
    Named(String),
}

#[derive(Clone, PartialEq)]
pub(super) enum Literal {
    Boolean(bool),
    Integer(i64),
    String(String),
}

#[derive(Clone, PartialEq)]
pub(super) struct Object {
    pub(super) fields: BTreeMap<String, Field>,
    /// True if the schema describes further keys.
    pub(super) is_open: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub(super) value: Type,
    pub(super) is_required: bool,
    pub(super) description: Option<String>,
}

pub(super) struct Definition {
    pub(super) value: Type,
    pub(super) description: Option<String>,
}

/// The named types. A name is missing while its schema is being read.
#[derive(Default)]
pub(super) struct Definitions(pub(super) BTreeMap<String, Definition>);

impl Type {
    pub(super) const NEVER: Self = Self::Union(Vec::new());

    pub(super) fn union(types: impl IntoIterator<Item = Self>) -> Self {
        let mut members = Vec::new();
        for value in types {
            for member in value.members() {
                if *member == Self::Any {
                    return Self::Any;
                }
                if !members.contains(member) {
                    members.push(member.clone());
                }
            }
        }
        if members.len() == 1 { members.remove(0) } else { Self::Union(members) }
    }

    /// The members of a union, or else the type itself.
    pub(super) fn members(&self) -> &[Self] {
        match self {
            Self::Union(members) => members,
            other => std::slice::from_ref(other),
        }
    }

    /// Types of different kinds have no value in common. `self` is no union, name or `Any`.
    fn kind(&self) -> &'static str {
        match self {
            Self::Boolean | Self::Literal(Literal::Boolean(_)) => "boolean",
            Self::Integer | Self::LargeInteger | Self::Number | Self::Literal(Literal::Integer(_)) => {
                "number"
            }
            Self::String | Self::Literal(Literal::String(_)) => "string",
            Self::Array(_) | Self::Tuple(_) => "array",
            Self::Map(_) | Self::Object(_) => "object",
            _ => "null",
        }
    }
}

impl Definitions {
    /// True if `value` is `name`, or is a union or an alias that leads to it. Neither language accepts a
    /// definition that leads to itself in this way.
    pub(super) fn leads_to(&self, value: &Type, name: &str) -> bool {
        value.members().iter().any(|member| match member {
            Type::Named(other) if other == name => true,
            Type::Named(other) => self.0.get(other).is_some_and(|other| self.leads_to(&other.value, name)),
            _ => false,
        })
    }

    pub(super) fn accepts_null(&self, value: &Type) -> bool {
        value.members().iter().any(|member| match member {
            Type::Named(name) => self.0.get(name).is_some_and(|named| self.accepts_null(&named.value)),
            other => matches!(other, Type::Any | Type::Null),
        })
    }

    /// Returns a type that has every value that is in both `first` and `second`. It may have more.
    pub(super) fn intersect(&self, first: &Type, second: &Type) -> Type {
        match (first, second) {
            _ if first == second => first.clone(),
            (Type::Any, other) | (other, Type::Any) => other.clone(),
            (Type::Named(name), other) | (other, Type::Named(name)) => {
                let Some(named) = self.0.get(name) else { return Type::Named(name.clone()) };
                let both = self.intersect(&named.value, other);
                if both == named.value { Type::Named(name.clone()) } else { both }
            }
            (Type::Union(members), other) | (other, Type::Union(members)) => {
                if members.len() * other.members().len() > MAX_DISTRIBUTED_MEMBERS.max(members.len()) {
                    return first.clone();
                }
                Type::union(members.iter().map(|member| self.intersect(member, other)))
            }
            _ if first.kind() != second.kind() => Type::NEVER,
            (Type::Literal(_), Type::Literal(_)) => Type::NEVER,
            (Type::Object(first), Type::Object(second)) => Type::Object(self.merge(first, second)),
            (Type::Array(first), Type::Array(second)) => Type::Array(self.intersect(first, second).into()),
            (Type::Map(first), Type::Map(second)) => Type::Map(self.intersect(first, second).into()),
            (_, Type::Literal(_) | Type::Object(_) | Type::Tuple(_)) | (Type::Number, _) => second.clone(),
            _ => first.clone(),
        }
    }

    fn merge(&self, first: &Object, second: &Object) -> Object {
        let mut fields = first.fields.clone();
        for (name, added) in &second.fields {
            let Some(field) = fields.get_mut(name) else {
                fields.insert(name.clone(), added.clone());
                continue;
            };
            field.value = self.intersect(&field.value, &added.value);
            field.is_required |= added.is_required;
            field.description = field.description.take().or_else(|| added.description.clone());
        }
        Object { fields, is_open: first.is_open || second.is_open }
    }
}
