//! The OpenAPI document, which is generated from the operations' types and their doc comments.

use http::Method;
use loom_api::{
    Action, Error, Operation,
    operations::{OperationVisitor, visit_all},
};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

/// The fields of a POST that the document lists as query parameters, and not as part of the body.
const POST_QUERY_FIELDS: [&str; 2] = ["wait", "until"];

/// Describes a route that is not an [`Operation`].
pub(super) struct RouteInfo {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) access: Access,
    /// The media type of a successful response.
    pub(super) media_type: &'static str,
    pub(super) summary: &'static str,
}

/// Who may call a route.
#[derive(Clone, Copy)]
pub(super) enum Access {
    /// Anybody, with no token.
    Public,
    /// The holder of a valid token, which must have the action if one is given.
    Token(Option<Action>),
    /// Like `Token`, but the token may also be a scoped one. See `Route::scoped` for what the handler must do.
    Scoped(Option<Action>),
}

/// Returns the document for every operation and for `custom_routes`.
pub(super) fn document(custom_routes: impl Iterator<Item = RouteInfo>) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut builder = DocumentBuilder { paths: json!({}), schemas: settings.into_generator() };
    visit_all(&mut builder);
    for route in custom_routes {
        let content = json!({route.media_type: {}});
        builder.add_route(&route.method, route.path, route.access, route.summary.into(), content);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Loom", "version": env!("CARGO_PKG_VERSION")},
        "paths": builder.paths,
        "components": {
            "schemas": builder.schemas.take_definitions(true),
            "securitySchemes": {
                "token": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "Each route names the action that the token must have.",
                },
                "scopedToken": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "A token for one execution or entity. Only the routes that list it accept one.",
                },
            },
        },
    })
}

struct DocumentBuilder {
    paths: Value,
    schemas: SchemaGenerator,
}

impl DocumentBuilder {
    /// Adds a route with the parts that every route has, and returns its entry. `content` describes a
    /// successful response.
    fn add_route(
        &mut self,
        method: &Method,
        path: &str,
        access: Access,
        summary: Value,
        content: Value,
    ) -> &mut Value {
        let parameters: Value = path_fields(path)
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        let security = match access {
            Access::Public => json!([]),
            Access::Token(action) => json!([{"token": Vec::from_iter(action)}]),
            Access::Scoped(action) => {
                json!([{"token": Vec::from_iter(action)}, {"scopedToken": Vec::from_iter(action)}])
            }
        };
        let error_schema = json!({
            "type": "object",
            "required": ["error"],
            "properties": {"error": self.schemas.subschema_for::<Error>()},
        });
        let entry = &mut self.paths[path][method.as_str().to_lowercase()];
        *entry = json!({
            "summary": summary,
            "parameters": parameters,
            "security": security,
            "responses": {
                "200": {"description": "The request succeeded.", "content": content},
                "default": {
                    "description": "The request was refused, or it failed.",
                    "content": {"application/json": {"schema": error_schema}},
                },
            },
        });
        entry
    }
}

impl OperationVisitor for DocumentBuilder {
    fn visit<O: Operation>(&mut self) {
        let route = O::ROUTE;
        let mut request_schema = O::json_schema(&mut self.schemas).to_value();
        let summary = request_schema["description"].clone();
        let content = json!({"application/json": {"schema": self.schemas.subschema_for::<O::Output>()}});
        let access =
            if route.takes_scoped { Access::Scoped(route.action) } else { Access::Token(route.action) };
        let entry = self.add_route(&route.method, route.path, access, summary, content);
        entry["operationId"] = O::schema_name().into();

        // Each field of the request is in the path, in the query or in the body.
        let is_in_path = |name: &str| path_fields(route.path).any(|field| field == name);
        let parameters = entry["parameters"].as_array_mut().expect("`add_route` made this array");
        let mut body_fields = Map::new();
        for (name, schema) in request_schema["properties"].as_object().cloned().unwrap_or_default() {
            if is_in_path(&name) {
                continue;
            }
            if route.method == Method::GET || POST_QUERY_FIELDS.contains(&name.as_str()) {
                parameters.push(json!({"name": name, "in": "query", "schema": schema}));
            } else {
                body_fields.insert(name, schema);
            }
        }
        if !body_fields.is_empty() {
            request_schema["properties"] = body_fields.into();
            if let Some(Value::Array(required)) = request_schema.get_mut("required") {
                required.retain(|name| !name.as_str().is_some_and(is_in_path));
            }
            entry["requestBody"] = json!({"content": {"application/json": {"schema": request_schema}}});
        }
    }
}

/// Returns the name in each `{name}` of a path.
fn path_fields(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
}
