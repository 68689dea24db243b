//! The OpenAPI document, made from the operations' types.

use loom_api::{
    Error, Operation,
    operations::{Visitor, visit_all},
};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::routes::{Access, specials};

struct Document {
    paths: Value,
    schemas: SchemaGenerator,
}

fn path_fields(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
}

impl Document {
    /// Adds a route with what every one has, and returns it.
    fn add(
        &mut self,
        method: &http::Method,
        path: &str,
        access: Access,
        summary: Value,
        answer: Value,
    ) -> &mut Value {
        let error = json!({"type": "object", "required": ["error"], "properties": {"error": self.schemas.subschema_for::<Error>()}});
        let parameter =
            |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
        let route = &mut self.paths[path][method.as_str().to_lowercase()];
        *route = json!({
            "summary": summary,
            "parameters": path_fields(path).map(parameter).collect::<Value>(),
            "security": match access {
                Access::Anybody => json!([]),
                Access::Token(action) => json!([{"token": Vec::from_iter(action)}]),
            },
            "responses": {
                "200": {"description": "It was done.", "content": answer},
                "default": {"description": "It was refused, or failed.", "content": {"application/json": {"schema": error}}},
            },
        });
        route
    }
}

impl Visitor for Document {
    fn visit<O: Operation>(&mut self) {
        let (route, mut request) = (O::ROUTE, O::json_schema(&mut self.schemas).to_value());
        let answer = json!({"application/json": {"schema": self.schemas.subschema_for::<O::Output>()}});
        let operation = self.add(
            &route.method,
            route.path,
            Access::Token(route.action),
            request["description"].clone(),
            answer,
        );
        operation["operationId"] = O::schema_name().into();

        // A field is in the path, or in the query, or else in the body.
        let is_in_path = |name: &str| path_fields(route.path).any(|field| field == name);
        let is_in_query = |name: &str| route.method == http::Method::GET || ["wait", "until"].contains(&name);
        let fields = request["properties"].as_object().cloned().unwrap_or_default();
        let (queried, kept): (Vec<_>, Vec<_>) =
            fields.into_iter().filter(|it| !is_in_path(&it.0)).partition(|it| is_in_query(&it.0));
        let parameters = operation["parameters"].as_array_mut().expect("it was just made");
        parameters.extend(
            queried.into_iter().map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})),
        );
        if !kept.is_empty() {
            request["properties"] = Value::Object(kept.into_iter().collect());
            if let Some(Value::Array(required)) = request.get_mut("required") {
                required.retain(|name| !name.as_str().is_some_and(is_in_path));
            }
            operation["requestBody"] = json!({"content": {"application/json": {"schema": request}}});
        }
    }
}

pub(super) fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut document = Document { paths: json!({}), schemas: settings.into_generator() };
    visit_all(&mut document);
    for route in specials() {
        document.add(&route.method, route.path, route.access, route.summary.into(), json!({route.gives: {}}));
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Loom", "version": env!("CARGO_PKG_VERSION")},
        "paths": document.paths,
        "components": {
            "schemas": document.schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "Each route names the action that it needs."}},
        },
    })
}
