//! An HTTP server on loopback that records requests and gives scripted answers.
//!
//! Each request has a name: the `name` field of its JSON body, or else its path. Unless the test has
//! queued an [`Answer`] for that name, the mock answers with the name as a JSON string. The mock also
//! acts as a `CONNECT` proxy, but only to loopback addresses.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::until;

pub enum Answer {
    /// The status, any further header lines, and the body.
    Http(u16, &'static str, String),
    /// Like `Http`, with a body that need not be text.
    Bytes(u16, &'static str, Vec<u8>),
    /// Closes the connection without answering.
    HangUp,
    /// Writes these pieces unchanged, with a short pause between them, and leaves the connection open.
    Raw(Vec<String>),
    /// Answers with this status. Repeats the request's text in a header, and in a body of one-byte chunks.
    Echo(u16),
    /// Sends this stream of events in one-byte chunks. If the flag is false, closes the connection instead
    /// of ending the body.
    Drip(String, bool),
    /// Sends this JSON-RPC result with the request's id.
    JsonRpc(Value),
}

#[derive(Clone)]
pub struct Request {
    pub name: String,
    /// The request line, the headers and the body, joined by ` | `.
    pub text: String,
    /// The `idempotency-key` header, or an empty string.
    pub key: String,
}

impl Request {
    pub fn body(&self) -> Value {
        serde_json::from_str(
            self.text.split_once(" | {").map(|(head, _)| &self.text[head.len() + 3..]).unwrap(),
        )
        .unwrap()
    }
}

#[derive(Default)]
struct MockState {
    accepts: usize,
    seen: Vec<Request>,
    held: HashSet<String>,
    answers: HashMap<String, VecDeque<Answer>>,
}

/// The condition variable is notified when a held name is released.
type Shared = Arc<(Mutex<MockState>, Condvar)>;

pub struct Mock {
    pub address: SocketAddr,
    /// The URL has no trailing slash.
    pub url: String,
    state: Shared,
}

impl Mock {
    pub fn start() -> Self {
        Self::start_on("127.0.0.1:0", None)
    }

    pub fn start_on(address: &str, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let address = listener.local_addr().unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let mock = Self { address, url: format!("{scheme}://{address}"), state: Arc::default() };
        let state = mock.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                state.0.lock().unwrap().accepts += 1;
                let state = state.clone();
                let tls = tls.clone();
                let raw = stream.try_clone().unwrap();
                stream.set_nodelay(true).unwrap();
                thread::spawn(move || match tls.map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(tls) => serve(rustls::StreamOwned::new(tls, stream), &raw, &state),
                    None => serve(stream, &raw, &state),
                });
            }
        });
        mock
    }

    /// Records requests named `name`, but does not answer them until [`Mock::release`].
    pub fn hold(&self, name: &str) {
        self.state.0.lock().unwrap().held.insert(name.into());
    }

    pub fn release(&self, name: &str) {
        self.state.0.lock().unwrap().held.remove(name);
        self.state.1.notify_all();
    }

    /// Queues answers for the next requests named `name`.
    pub fn answer(&self, name: &str, answers: impl IntoIterator<Item = Answer>) {
        self.state.0.lock().unwrap().answers.entry(name.into()).or_default().extend(answers);
    }

    /// Returns how many connections the mock has accepted.
    pub fn accepts(&self) -> usize {
        self.state.0.lock().unwrap().accepts
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.0.lock().unwrap().seen.clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.requests().into_iter().map(|it| it.name).collect()
    }

    /// Returns the idempotency key of each request named `name`.
    pub fn keys(&self, name: &str) -> Vec<String> {
        self.requests().into_iter().filter(|it| it.name == name).map(|it| it.key).collect()
    }

    pub fn count(&self, name: &str) -> usize {
        self.keys(name).len()
    }

    #[track_caller]
    pub fn await_request(&self, name: &str, count: usize) {
        until(&format!("request {count} for {name}"), || self.count(name) >= count);
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let head: Vec<_> = reader
        .lines()
        .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
        .collect::<Result<_, _>>()?;
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let target =
        head.first().and_then(|line| line.split([' ', '?']).nth(1)).ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let named =
        serde_json::from_slice::<Value>(&body).ok().and_then(|body| Some(body["name"].as_str()?.to_owned()));
    let text = format!("{} | {}", head.join(" | "), String::from_utf8_lossy(&body));
    Ok(Request {
        name: named.unwrap_or(target.into()),
        text,
        key: header("idempotency-key").unwrap_or_default().into(),
    })
}

fn serve(stream: impl Read + Write, raw: &TcpStream, shared: &Shared) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let request = read_request(&mut reader)?;
        let mut state = shared.0.lock().unwrap();
        state.seen.push(request.clone());
        let answer = state.answers.get_mut(&request.name).and_then(VecDeque::pop_front);
        drop(shared.1.wait_while(state, |state| state.held.contains(&request.name)));
        if request.text.starts_with("CONNECT") {
            return tunnel(raw, request.name.parse().unwrap());
        }
        let pieces = match answer.unwrap_or(Answer::Http(200, "", format!("{}\n", json!(request.name)))) {
            Answer::HangUp => return Ok(()),
            Answer::Http(status, more, body) => {
                vec![format!("HTTP/1.1 {status} X\r\n{more}content-length: {}\r\n\r\n{body}", body.len())]
            }
            Answer::Bytes(status, more, body) => {
                let head = format!("HTTP/1.1 {status} X\r\n{more}content-length: {}\r\n\r\n", body.len());
                reader.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
                continue;
            }
            Answer::JsonRpc(result) => {
                let body =
                    json!({"jsonrpc": "2.0", "id": request.body()["id"], "result": result}).to_string();
                vec![format!(
                    "HTTP/1.1 200 X\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )]
            }
            Answer::Drip(body, is_whole) => {
                let stream = reader.get_mut();
                stream.write_all(b"HTTP/1.1 200 X\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")?;
                body.bytes()
                    .try_for_each(|byte| stream.write_all(&[b'1', b'\r', b'\n', byte, b'\r', b'\n']))?;
                if !is_whole {
                    return Ok(());
                }
                vec!["0\r\n\r\n".into()]
            }
            Answer::Raw(pieces) => pieces,
            Answer::Echo(status) => {
                let head = format!(
                    "HTTP/1.1 {status} X\r\nx-echo: {}\r\ntransfer-encoding: chunked\r\n\r\n",
                    request.text
                );
                let body: String =
                    json!(request.text).to_string().chars().map(|c| format!("1\r\n{c}\r\n")).collect();
                vec![head, body + "0\r\n\r\n"]
            }
        };
        for (at, piece) in pieces.iter().enumerate() {
            thread::sleep(Duration::from_millis(at.min(1) as u64 * 5));
            reader.get_mut().write_all(piece.as_bytes())?;
        }
    }
}

fn tunnel(mut client: &TcpStream, to: SocketAddr) -> io::Result<()> {
    assert!(to.ip().is_loopback());
    let server = TcpStream::connect(to)?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut { client }));
        io::copy(&mut { client }, &mut &server).and(server.shutdown(std::net::Shutdown::Both))
    })
}
