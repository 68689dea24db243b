//! A real `loom serve` on loopback, and its clients.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use super::project::{CommandOutput, Process, Project};

pub struct Server<'a> {
    pub project: &'a Project,
    pub process: Process,
    /// A client with the operator's token.
    pub client: Client,
}

#[derive(Clone)]
pub struct Client {
    /// The URL has no trailing slash.
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub text: String,
}

/// One server-sent event.
#[derive(Debug, Default)]
pub struct Message {
    pub kind: String,
    pub id: String,
    pub data: Value,
}

impl Project {
    /// Deploys the manifest, if there is one, and starts `loom serve` on a free port.
    pub fn serve(&self, options: &[&str]) -> Server<'_> {
        if self.path("loom.toml").exists() {
            self.loom(&["deploy"]).exits(0);
        }
        let process = self.spawn(&[&["serve", "--listen", "127.0.0.1:0"], options].concat());
        process.await_stderr("/\"}\n");
        let url = process
            .log()
            .iter()
            .find_map(|line| Some(line["url"].as_str()?.trim_end_matches('/').to_owned()))
            .unwrap();
        let token = std::fs::read_to_string(self.path(".loom/token")).unwrap_or_default().trim().into();
        Server { project: self, process, client: Client { url, token } }
    }
}

impl std::ops::Deref for Server<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Server<'_> {
    /// Runs `loom` against this server with the client's token. The command cannot read the data folder.
    pub fn loom_as(&self, client: &Client, args: &[&str]) -> CommandOutput {
        let token = format!("LOOM_TOKEN={}", client.token);
        let prefix = [&token, "loom", "--data", "nowhere", "--server", &self.url];
        self.project.spawn_program("env", &[&prefix, args].concat()).wait()
    }

    pub fn loom(&self, args: &[&str]) -> CommandOutput {
        self.loom_as(&self.client, args)
    }

    /// Creates a token with this grant, and returns a client that uses it.
    pub fn token(&self, name: &str, grant: Value) -> Client {
        let token = self.post("/v1/tokens", json!({"name": name, "grant": grant})).ok()["token"].take();
        self.with_token(token.as_str().unwrap())
    }
}

impl Client {
    /// Returns a client with another token. An empty token sends no `authorization` header.
    pub fn with_token(&self, token: &str) -> Self {
        Self { url: self.url.clone(), token: token.into() }
    }

    fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Option<ureq::http::Response<ureq::Body>> {
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let bearer = format!("Bearer {}", self.token);
        for (name, value) in
            headers.iter().copied().chain((!self.token.is_empty()).then_some(("authorization", &*bearer)))
        {
            request = request.header(name, value);
        }
        agent.run(request.body(body).unwrap()).ok()
    }

    /// Sends a request. The reply's status is 0 if no complete response arrived.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let read = |mut answer: ureq::http::Response<ureq::Body>| {
            let bytes = answer.body_mut().with_config().limit(u64::MAX).read_to_vec().ok()?;
            Some(Reply { status: answer.status().as_u16(), text: String::from_utf8_lossy(&bytes).into() })
        };
        self.open(method, path, headers, body)
            .and_then(read)
            .unwrap_or(Reply { status: 0, text: String::new() })
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], b"")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &[], body.to_string().as_bytes())
    }

    /// Starts the flow `script`, and waits until it has ended or parked.
    #[track_caller]
    pub fn run(&self, id: &str, ops: Value) -> Value {
        self.post("/v1/executions?wait=3m&until=parked", json!({"flow": "script", "id": id, "input": ops}))
            .ok()
    }

    /// Waits for the result of an execution. `id` must already be encoded for a URL path.
    #[track_caller]
    pub fn result(&self, id: &str) -> Value {
        self.get(&format!("/v1/executions/{id}/result?wait=3m")).ok()
    }

    pub fn stream(&self, path: &str, headers: &[(&str, &str)]) -> impl Iterator<Item = Message> + use<> {
        let answer = self.open("GET", path, headers, b"").unwrap();
        assert_eq!((answer.status().as_u16(), answer.body().mime_type()), (200, Some("text/event-stream")));
        let mut message = Message::default();
        BufReader::new(answer.into_body().into_reader()).lines().map_while(Result::ok).filter_map(
            move |line| {
                match line.split_once(": ") {
                    Some(("event", kind)) => message.kind = kind.into(),
                    Some(("id", id)) => message.id = id.into(),
                    Some(("data", data)) => {
                        return Some(Message {
                            data: serde_json::from_str(data).unwrap(),
                            ..std::mem::take(&mut message)
                        });
                    }
                    _ => {}
                }
                None
            },
        )
    }

    /// Opens a connection and sends `text`, which may be an incomplete request. `TOKEN` in the text stands
    /// for the `host` and `authorization` headers.
    pub fn send_raw(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        let text = text.replace("TOKEN", &format!("host: loom\r\nauthorization: Bearer {}", self.token));
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }
}

/// Reads until the server closes the connection.
pub fn rest_of(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(180))).unwrap();
    let ended = stream.read_to_end(&mut bytes);
    assert!(!ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "it was never closed");
    String::from_utf8_lossy(&bytes).into()
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{:.2000}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn refused(self, status: u16, part: &str) {
        assert_eq!(self.status, status, "{:.2000}", self.text);
        super::assert_has(&serde_json::from_str::<Value>(&self.text).unwrap()["error"]["message"], part);
    }
}
