use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Person {
    name: String,
}

/// Greets a person by name.
#[loom::flow]
async fn hello(person: Person) -> loom::Result<String> {
    greet::step(&person).await
}

/// Composes a greeting.
#[loom::tool]
fn greet(person: Person) -> loom::Result<String> {
    Ok(format!("Hello, {}!", person.name))
}

loom::export!(flows: [hello], tools: [greet]);
