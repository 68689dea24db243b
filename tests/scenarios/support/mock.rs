//! A loopback server for `url` tools. A request is `{"name": …}`, and by default the answer is
//! that name.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use serde_json::{Value, json};

use super::until;

pub enum Answer {
    /// The status, any further header lines, and the body.
    Http(u16, &'static str, String),
    HangUp,
}

#[derive(Default)]
struct Book {
    /// Each request's name and idempotency key.
    seen: Vec<(String, String)>,
    held: HashSet<String>,
    answers: HashMap<String, VecDeque<Answer>>,
}

pub struct Mock {
    pub url: String,
    book: Arc<(Mutex<Book>, Condvar)>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}/", listener.local_addr().unwrap()), book: Arc::default() };
        let book = mock.book.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let book = book.clone();
                thread::spawn(move || serve(stream, &book));
            }
        });
        mock
    }

    /// Requests for `name` are counted, but not answered until they are released.
    pub fn hold(&self, name: &str) {
        self.book.0.lock().unwrap().held.insert(name.into());
    }

    pub fn release(&self, name: &str) {
        self.book.0.lock().unwrap().held.remove(name);
        self.book.1.notify_all();
    }

    /// The next answers for `name`.
    pub fn answer(&self, name: &str, answers: impl IntoIterator<Item = Answer>) {
        self.book.0.lock().unwrap().answers.entry(name.into()).or_default().extend(answers);
    }

    pub fn names(&self) -> Vec<String> {
        self.book.0.lock().unwrap().seen.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn keys(&self, name: &str) -> Vec<String> {
        self.book.0.lock().unwrap().seen.iter().filter(|it| it.0 == name).map(|it| it.1.clone()).collect()
    }

    pub fn count(&self, name: &str) -> usize {
        self.keys(name).len()
    }

    #[track_caller]
    pub fn await_request(&self, name: &str, count: usize) {
        until(&format!("request {count} for {name}"), || self.count(name) >= count);
    }
}

fn serve(stream: TcpStream, (book, released): &(Mutex<Book>, Condvar)) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    loop {
        let mut headers = HashMap::new();
        for line in reader.by_ref().lines() {
            match line?.to_lowercase().split_once([':', ' ']) {
                Some((name, value)) => headers.insert(name.to_owned(), value.trim().to_owned()),
                None => break,
            };
        }
        let Some(length) = headers.get("content-length") else { return Ok(()) };
        let mut body = vec![0; length.parse().unwrap()];
        reader.read_exact(&mut body)?;
        let name = serde_json::from_slice::<Value>(&body)?["name"].as_str().unwrap().to_owned();

        let mut book = book.lock().unwrap();
        book.seen.push((name.clone(), headers["idempotency-key"].clone()));
        let answer = book.answers.get_mut(&name).and_then(VecDeque::pop_front);
        drop(released.wait_while(book, |book| book.held.contains(&name)));
        let Answer::Http(status, more, body) =
            answer.unwrap_or(Answer::Http(200, "", format!("{}\n", json!(name))))
        else {
            return Ok(());
        };
        (&stream).write_all(
            format!("HTTP/1.1 {status} X\r\n{more}content-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )?;
    }
}
