//! Two tools from one component, each confined to its own host: one may read a forecast and the
//! other may post to a chat, with a token that it never sees.

use loom::{Result, http};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Request {
    /// Answers a GET with `{"celsius": …}`.
    forecast: String,
    /// Takes a POST of `{"text": …}`.
    chat: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Forecast {
    celsius: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Message {
    url: String,
    text: String,
}

/// Tells a chat what the weather will be.
#[loom::flow]
async fn weather(request: Request) -> Result<String> {
    let Forecast { celsius } = forecast::step(&request.forecast).await?;
    let text = format!("It will be {celsius} °C.");
    notify::step(&Message { url: request.chat, text: text.clone() }).await?;
    Ok(text)
}

/// Reads a forecast.
#[loom::tool]
fn forecast(url: String) -> Result<Forecast> {
    http::get(&url).send()?.success()?.json()
}

/// Posts a message.
#[loom::tool]
fn notify(message: Message) -> Result<()> {
    #[derive(Serialize)]
    struct Body<'a> {
        text: &'a str,
    }

    let token = std::env::var("CHAT_TOKEN")?;
    let request = http::post(&message.url).header("authorization", &format!("Bearer {token}"));
    request.json(&Body { text: &message.text }).send()?.success().map(drop)
}

loom::export!(flows: [weather], tools: [forecast, notify]);
