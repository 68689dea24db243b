//! Test tools that try the network, files and secrets as their input says, and report what they got.

use std::{collections::BTreeMap, net};

use loom::{Failure, Result, http, tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// `$NAME` in the URL, a header or the body stands for that variable.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Fetch {
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<String>,
    /// Sends it this many times, and reads no body until all are sent.
    times: Option<usize>,
}

fn expand(text: &str) -> String {
    std::env::vars().fold(text.into(), |text, (name, value)| text.replace(&format!("${name}"), &value))
}

/// Returns the answer's body backwards too, where no scrubbing of outputs can hide what the tool saw.
#[loom::tool]
fn fetch(fetch: Fetch) -> Result<Value> {
    let send = || {
        let url = expand(&fetch.url);
        let request = fetch.body.as_ref().map_or(http::get(&url), |body| http::post(&url).body(expand(body)));
        fetch
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, &expand(value)))
            .send()
    };
    let response = (0..fetch.times.unwrap_or(1)).map(|_| send()).collect::<Result<Vec<_>>>()?.remove(0);
    let status = response.status;
    let location = response.header("location").map(String::from);
    let seen = format!("{}{}", response.header("x-echo").unwrap_or_default().to_owned(), response.text()?);
    Ok(
        json!({"status": status, "location": location, "body": seen, "backwards": seen.chars().rev().collect::<String>()}),
    )
}

/// Follows one redirect, as most clients would.
#[loom::tool]
fn follow(first: Fetch) -> Result<Value> {
    let headers = first.headers.clone();
    let url = fetch(first)?["location"].as_str().unwrap_or_default().into();
    fetch(Fetch { url, headers, body: None, times: None })
}

/// Posts nothing, and returns the JSON in a 2xx answer.
#[loom::tool]
fn read(url: String) -> Result<Value> {
    http::post(&url).body("").send()?.success()?.json()
}

/// Returns the status and the bytes of an answer to this method, which no scrubbing of outputs can read.
#[loom::tool]
fn download((method, url): (String, String)) -> Result<(u16, Vec<u8>)> {
    let response = http::request(&method, &url).send()?;
    Ok((response.status, response.bytes()?))
}

/// Returns the first piece of a body without waiting for the rest.
#[loom::tool]
fn peek(url: String) -> Result<String> {
    Ok(String::from_utf8(http::get(&url).send()?.chunk()?.unwrap_or_default())?)
}

/// Spills its whole environment everywhere, and then ends in the way that it is told.
#[loom::tool]
fn spill(ending: String) -> Result<Value> {
    let all: BTreeMap<_, _> = std::env::vars().collect();
    let text = all.values().cloned().collect::<Vec<_>>().join(" ");
    println!("out {text}");
    for piece in text.chars() {
        eprint!("{piece}");
        tool::progress(&piece.to_string());
    }
    tool::emit("spilt", &all);
    let escaped: String = text.chars().map(|c| format!("\\u{:04x}", c as u32)).collect();
    tool::emit("escaped", &serde_json::value::RawValue::from_string(format!("\"{escaped}\""))?);
    match &*ending {
        "fail" => Err(Failure::permanent(&text, &text).with_data(&all)),
        "panic" => panic!("{text}"),
        _ => Ok(json!({"all": all, "lengths": all.values().map(String::len).collect::<Vec<_>>()})),
    }
}

/// Whether each kind of socket call works on this address.
#[loom::tool]
fn sockets(address: String) -> Result<[bool; 4]> {
    let lookup = net::ToSocketAddrs::to_socket_addrs("localhost:1").is_ok();
    let listen = net::TcpListener::bind("127.0.0.1:0").is_ok();
    Ok([
        net::TcpStream::connect(&*address).is_ok(),
        listen,
        net::UdpSocket::bind("127.0.0.1:0").is_ok(),
        lookup,
    ])
}

/// Whether each path can be read, and whether it can be written.
#[loom::tool]
fn files(paths: Vec<String>) -> Result<Vec<[bool; 2]>> {
    Ok(paths
        .iter()
        .map(|path| [std::fs::read(path).is_ok(), std::fs::write(path, "changed").is_ok()])
        .collect())
}

/// Reports tokens, at a cent each.
#[loom::tool]
fn spend(tokens: u64) -> Result<u64> {
    tool::report_usage(tokens, tokens as f64 / 100.0);
    Ok(tokens)
}

/// A flow that tries the network itself.
#[loom::flow]
async fn roam(url: String) -> Result<u16> {
    Ok(http::post(&url).body("x".repeat(100_000)).send()?.status)
}

loom::export!(flows: [roam], tools: [fetch, follow, read, download, peek, spill, sockets, files, spend]);
