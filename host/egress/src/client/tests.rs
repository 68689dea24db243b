//! The client against servers that each test plays by hand, over in-memory streams and on a paused clock.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use h2::{
    Reason, RecvStream,
    server::{Connection, SendResponse},
};
use http::{Method, Version};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{
    fakes::{FakeCaller, FakeNetwork, Listener, spec},
    *,
};
use crate::body;

const SECOND: Duration = Duration::from_secs(1);
/// On the paused clock, this passes only after every task has done all that it can.
const MOMENT: Duration = Duration::from_millis(10);
const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

type Sending = JoinHandle<Result<OpenResponse, SendError>>;
type Http2Server = Connection<TlsStream<DuplexStream>, Bytes>;

/// A client, and the server `localhost`. The name has two addresses, and at first only the second one listens.
struct Rig {
    client: Arc<Client>,
    origin: Origin,
    caller: Arc<FakeCaller>,
    network: Arc<FakeNetwork>,
    timeouts: Timeouts,
    listener: mpsc::UnboundedSender<DuplexStream>,
    connections: mpsc::UnboundedReceiver<DuplexStream>,
    tls: rustls::ServerConfig,
}

impl Rig {
    fn new(scheme: &str) -> Self {
        let certified = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let ca = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(ca.path(), certified.cert.pem()).unwrap();
        let key = certified.signing_key.serialize_der().try_into().unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certified.cert.der().clone()], key)
            .unwrap();

        let network =
            Arc::new(FakeNetwork { answers: vec!["::1 127.0.0.1"].into(), ..FakeNetwork::default() });
        let spec = spec(&format!("egress = ['localhost']\nca = {:?}", ca.path()));
        let (listener, connections) = mpsc::unbounded_channel();
        let rig = Self {
            client: Arc::new(Client::new(&spec, None, network.clone()).unwrap()),
            origin: Origin::new(scheme == "https", "localhost").unwrap(),
            caller: FakeCaller::new(),
            network,
            timeouts: Timeouts::default(),
            listener,
            connections,
            tls,
        };
        rig.accept_after(Duration::ZERO);
        rig
    }

    fn listen(&self, address: &str, listener: Listener) {
        self.network.listeners.lock().insert(address.parse().unwrap(), listener);
    }

    fn accept_after(&self, delay: Duration) {
        self.listen("127.0.0.1", Listener::Accept(delay, self.listener.clone()));
    }

    fn send(&self, method: Method, length: Option<usize>, body: Body) -> Sending {
        let mut request = Request::builder().method(method).uri("/x?y=1").header(header::HOST, "localhost");
        if let Some(length) = length {
            request = request.header(header::CONTENT_LENGTH, length);
        }
        let request = request.body(body).unwrap();
        let client = self.client.clone();
        let caller = self.caller.clone();
        let origin = self.origin.clone();
        let timeouts = self.timeouts;
        tokio::spawn(async move { client.send(&caller, &origin, request, timeouts).await })
    }

    fn post(&self) -> Sending {
        self.send(Method::POST, Some(3), body::full("pay"))
    }

    async fn accept(&mut self) -> DuplexStream {
        timeout(60 * SECOND, self.connections.recv()).await.expect("nothing was dialled").unwrap()
    }

    async fn accept_tls(&mut self, protocol: &str) -> TlsStream<DuplexStream> {
        let mut config = self.tls.clone();
        config.alpn_protocols = vec![protocol.into()];
        TlsAcceptor::from(Arc::new(config)).accept(self.accept().await).await.unwrap()
    }

    async fn accept_http2(&mut self) -> Http2Server {
        h2::server::handshake(self.accept_tls("h2").await).await.unwrap()
    }

    /// Accepts a connection, answers one request, and so makes sure that the client knows the server's settings.
    async fn warm_up(&mut self, max_streams: u32) -> Http2Server {
        let sending = self.post();
        let mut server = self.accept_http2_with(max_streams).await;
        let (_request, stream) = drive(&mut server).await.remove(0);
        answer_http2(&mut server, stream, sending).await;
        server
    }

    async fn accept_http2_with(&mut self, max_streams: u32) -> Http2Server {
        let stream = self.accept_tls("h2").await;
        h2::server::Builder::new().max_concurrent_streams(max_streams).handshake(stream).await.unwrap()
    }

    /// Returns a connection on which the server has answered one request, and then stopped allowing streams.
    async fn stalled_http2(&mut self) -> TlsStream<DuplexStream> {
        const STATUS_200_ON_STREAM_1: [u8; 10] = [0, 0, 1, 1, 5, 0, 0, 0, 1, 0x88];
        let sending = self.post();
        let mut server = self.accept_tls("h2").await;
        assert!(read(&mut server).await.contains("pay"));
        allow_streams(&mut server, 0).await;
        server.write_all(&STATUS_200_ON_STREAM_1).await.unwrap();
        sending.await.unwrap().unwrap();
        read(&mut server).await;
        server
    }

    async fn assert_no_other_connection(&mut self) {
        assert!(timeout(60 * SECOND, self.connections.recv()).await.is_err(), "it dialled again");
    }
}

/// Writes a SETTINGS frame. The client may have closed the connection.
async fn allow_streams(server: &mut TlsStream<DuplexStream>, count: u8) {
    let _ = server.write_all(&[0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, count]).await;
}

/// All that the client has written so far.
async fn read(stream: &mut (impl AsyncReadExt + Unpin)) -> String {
    let mut bytes = Vec::new();
    let _ = timeout(MOMENT, stream.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into()
}

/// Reads a whole request, answers it, and waits until the client has the answer.
async fn answer_http1(server: &mut (impl AsyncReadExt + AsyncWriteExt + Unpin), sending: Sending) -> String {
    let request = read(server).await;
    assert!(request.ends_with("\r\n\r\npay"), "{request}");
    server.write_all(OK).await.unwrap();
    assert_eq!(sending.await.unwrap().unwrap().response.version(), Version::HTTP_11);
    request
}

/// Lets the server read and write all that it can. Returns the requests that have arrived.
async fn drive(server: &mut Http2Server) -> Vec<(Request<RecvStream>, SendResponse<Bytes>)> {
    let mut requests = Vec::new();
    while let Ok(Some(Ok(request))) = timeout(MOMENT, server.accept()).await {
        requests.push(request);
    }
    requests
}

async fn answer_http2(server: &mut Http2Server, mut stream: SendResponse<Bytes>, sending: Sending) {
    stream.send_response(Response::new(()), true).unwrap();
    drive(server).await;
    assert_eq!(sending.await.unwrap().unwrap().response.version(), Version::HTTP_2);
}

async fn failure(sending: Sending) -> Error {
    match sending.await.unwrap() {
        Err(SendError::Failed(error)) => error,
        Err(error) => panic!("{error}"),
        Ok(_) => panic!("the request was answered"),
    }
}

/// A body that gives these results and then never ends.
fn unfinished(chunks: Vec<Result<&'static str, Error>>) -> Body {
    let frames = stream::iter(chunks).map(|chunk| chunk.map(|text| Frame::data(text.into())));
    StreamBody::new(frames.chain(stream::pending())).boxed_unsync()
}

#[tokio::test(start_paused = true)]
async fn http2_is_negotiated_and_its_connection_is_reused() {
    let mut rig = Rig::new("https");
    let first = rig.post();
    let mut server = rig.accept_http2().await;
    let (request, first_stream) = drive(&mut server).await.remove(0);
    assert_eq!(request.uri(), "https://localhost/x?y=1");
    assert!(!request.headers().contains_key(header::HOST));

    answer_http2(&mut server, first_stream, first).await;

    let second = rig.post();
    let (_request, second_stream) = drive(&mut server).await.remove(0);
    // The pool's idle limit does not end an open request.
    sleep(5 * SECOND).await;
    answer_http2(&mut server, second_stream, second).await;
    assert_eq!(rig.caller.sent(), 2);
    rig.assert_no_other_connection().await;
}

#[tokio::test(start_paused = true)]
async fn a_tls_server_without_http2_gets_http1_with_a_host_header() {
    let mut rig = Rig::new("https");
    let sending = rig.post();
    let mut server = rig.accept_tls("http/1.1").await;
    let request = answer_http1(&mut server, sending).await;
    answer_http1(&mut server, rig.post()).await;
    assert!(request.starts_with("POST /x?y=1 HTTP/1.1\r\n") && request.contains("\r\nhost: localhost\r\n"));
}

#[tokio::test(start_paused = true)]
async fn an_address_that_never_answers_does_not_hold_up_the_next() {
    let mut rig = Rig::new("http");
    rig.listen("::1", Listener::Silent);
    let began = Instant::now();
    let sending = rig.post();
    answer_http1(&mut rig.accept().await, sending).await;
    assert!(began.elapsed() < SECOND / 2);
    assert_eq!(*rig.network.log.lock(), ["localhost", "[::1]:80", "127.0.0.1:80"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_gets_no_connection_is_not_sent() {
    let mut rig = Rig::new("http");
    rig.network.listeners.lock().clear();
    assert!(matches!(failure(rig.post()).await, Error::Connect(_)));

    rig.listen("::1", Listener::Silent);
    for (limit, seconds) in [(None, 10), (Some(2 * SECOND), 2)] {
        rig.timeouts.connect = limit;
        let began = Instant::now();
        assert!(matches!(failure(rig.post()).await, Error::ConnectTimeout));
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
    assert_eq!(rig.caller.begun(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_dies_on_a_reused_connection_is_not_sent_again() {
    let mut rig = Rig::new("http");
    let first = rig.post();
    let mut server = rig.accept().await;
    answer_http1(&mut server, first).await;

    let second = rig.post();
    assert!(read(&mut server).await.ends_with("pay"));
    drop(server);
    assert!(failure(second).await.may_have_been_delivered());
    assert_eq!(rig.caller.sent(), 2);
    rig.assert_no_other_connection().await;
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_closed_after_a_second() {
    let mut rig = Rig::new("http");
    let first = rig.post();
    let mut server = rig.accept().await;
    answer_http1(&mut server, first).await;
    sleep(SECOND / 10).await;
    answer_http1(&mut server, rig.post()).await;

    let began = Instant::now();
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
    assert!((SECOND..SECOND * 5 / 4).contains(&began.elapsed()), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_shortage_is_waited_out_and_does_not_count_towards_the_connect_timeout() {
    let mut rig = Rig::new("http");
    rig.timeouts.connect = Some(SECOND);
    // The other address refuses the connection, and that error comes last.
    rig.network.listeners.lock().clear();
    rig.listen("::1", Listener::Shortage);
    let sending = rig.post();
    sleep(5 * SECOND).await;
    assert_eq!(rig.caller.begun(), 0);
    rig.accept_after(Duration::ZERO);
    answer_http1(&mut rig.accept().await, sending).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_stays_put_if_the_lease_runs_out_while_it_waits_for_a_connection() {
    let mut rig = Rig::new("http");
    let first = rig.post();
    let mut server = rig.accept().await;
    read(&mut server).await;
    rig.accept_after(5 * SECOND);
    let second = rig.post();
    sleep(MOMENT).await;

    // The pool gives the first connection to the second request, whose own dial is still under way.
    rig.caller.has_lease.send_replace(false);
    server.write_all(OK).await.unwrap();
    first.await.unwrap().unwrap();
    assert_eq!(read(&mut server).await, "");
    assert_eq!(rig.caller.begun(), 1);

    rig.caller.has_lease.send_replace(true);
    answer_http1(&mut server, second).await;
    assert_eq!(rig.caller.sent(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_refused_stream_is_not_delivered_but_any_other_reset_may_be() {
    for (reason, sent) in [(Reason::REFUSED_STREAM, 0), (Reason::INTERNAL_ERROR, 1), (Reason::CANCEL, 1)] {
        let mut rig = Rig::new("https");
        let sending = rig.post();
        let mut server = rig.accept_http2().await;
        let (_request, mut stream) = drive(&mut server).await.remove(0);
        stream.send_reset(reason);
        assert!(drive(&mut server).await.is_empty());
        assert_eq!(failure(sending).await.may_have_been_delivered(), sent == 1, "{reason}");
        assert_eq!(rig.caller.sent(), sent);
        rig.assert_no_other_connection().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_goaway_clears_only_the_streams_above_its_last_stream() {
    const SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    for reason in [Reason::NO_ERROR, Reason::INTERNAL_ERROR] {
        // The request is stream 1.
        for last_stream in [0, 1] {
            let mut rig = Rig::new("https");
            let sending = rig.post();
            let mut server = rig.accept_tls("h2").await;
            server.write_all(&SETTINGS).await.unwrap();
            assert!(read(&mut server).await.contains("pay"));
            let goaway = [0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_stream, 0, 0, 0, u32::from(reason) as u8];
            server.write_all(&goaway).await.unwrap();
            server.shutdown().await.unwrap();
            assert_eq!(failure(sending).await.may_have_been_delivered(), last_stream == 1, "{reason}");
            assert_eq!(rig.caller.sent(), u32::from(last_stream));
            rig.assert_no_other_connection().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_after_a_graceful_goaway_gets_a_new_connection() {
    let mut rig = Rig::new("https");
    let first = rig.post();
    let mut closing = rig.accept_http2().await;
    let (_request, first_stream) = drive(&mut closing).await.remove(0);
    closing.graceful_shutdown();
    drive(&mut closing).await;

    let second = rig.post();
    let mut fresh = rig.accept_http2().await;
    let (_request, second_stream) = drive(&mut fresh).await.remove(0);
    answer_http2(&mut fresh, second_stream, second).await;
    assert!(drive(&mut closing).await.is_empty());
    answer_http2(&mut closing, first_stream, first).await;
    assert_eq!(rig.caller.sent(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_http2_connection_that_has_left_a_request_unanswered_gets_no_more() {
    let mut rig = Rig::new("https");
    rig.timeouts.first_byte = Some(SECOND / 10);
    let unanswered = rig.post();
    let _silent = rig.accept_http2().await;
    assert!(matches!(failure(unanswered).await, Error::ReadTimeout));
    let _next = rig.post();
    rig.accept().await;
}

#[tokio::test(start_paused = true)]
async fn requests_run_in_parallel_and_fail_alone_even_if_the_server_allows_one_stream() {
    let mut rig = Rig::new("https");
    let mut doomed = rig.warm_up(1).await;
    let first = rig.post();
    let open = drive(&mut doomed).await;
    assert_eq!(open.len(), 1);

    let second = rig.post();
    let mut server = rig.accept_http2_with(1).await;
    let (_request, stream) = drive(&mut server).await.remove(0);
    drop(doomed);
    assert!(failure(first).await.may_have_been_delivered());
    answer_http2(&mut server, stream, second).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_waits_for_a_stream_leaves_only_under_the_lease() {
    let mut rig = Rig::new("https");
    let mut server = rig.stalled_http2().await;
    let _get = rig.send(Method::GET, None, unfinished(vec![]));
    assert_eq!(read(&mut server).await, "");

    rig.caller.has_lease.send_replace(false);
    allow_streams(&mut server, 1).await;
    assert_eq!(read(&mut server).await, "");

    rig.caller.has_lease.send_replace(true);
    // The flags and the stream of the GET's HEADERS frame.
    assert!(read(&mut server).await.contains("\x01\x05\0\0\0\x03"));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_dropped_while_it_waits_for_a_stream_never_leaves() {
    for has_lease in [true, false] {
        let mut rig = Rig::new("https");
        let mut server = rig.stalled_http2().await;
        let sending = rig.post();
        assert_eq!(read(&mut server).await, "");
        rig.caller.has_lease.send_replace(has_lease);
        sending.abort();
        sleep(MOMENT).await;

        allow_streams(&mut server, 1).await;
        assert_eq!(read(&mut server).await, "");
        assert!(timeout(MOMENT, server.read(&mut [0])).await.is_ok(), "the connection is still open");
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_that_met_a_shortage_is_dialled_again_when_another_dial_ends() {
    let mut rig = Rig::new("http");
    rig.listen("::1", Listener::Silent);
    rig.listen("127.0.0.1", Listener::Shortage);
    let sending = rig.post();
    sleep(SECOND).await;
    rig.accept_after(Duration::ZERO);
    answer_http1(&mut rig.accept().await, sending).await;
    assert_eq!(*rig.network.log.lock(), ["localhost", "[::1]:80", "127.0.0.1:80", "127.0.0.1:80"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_requires_http1_is_not_offered_http2_again() {
    let mut rig = Rig::new("https");
    let refused = rig.post();
    let mut server = rig.accept_http2().await;
    let (_request, mut stream) = drive(&mut server).await.remove(0);
    stream.send_reset(Reason::HTTP_1_1_REQUIRED);
    drive(&mut server).await;
    assert!(matches!(failure(refused).await, Error::NotDelivered(_)));
    assert_eq!(rig.caller.sent(), 0);

    let sending = rig.post();
    rig.tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let acceptor = TlsAcceptor::from(Arc::new(rig.tls.clone()));
    answer_http1(&mut acceptor.accept(rig.accept().await).await.unwrap(), sending).await;
}

#[tokio::test(start_paused = true)]
async fn an_http2_request_ends_where_an_http1_request_would() {
    let mut rig = Rig::new("https");
    let _get = rig.send(Method::GET, None, unfinished(vec![]));
    let mut server = rig.accept_http2().await;
    let (get, _stream) = drive(&mut server).await.remove(0);
    assert!(get.body().is_end_stream());

    let _post = rig.send(Method::POST, Some(3), unfinished(vec![Ok("pay")]));
    let mut server = rig.accept_http2().await;
    let (mut post, _stream) = drive(&mut server).await.remove(0);
    assert_eq!(post.body_mut().data().await.unwrap().unwrap(), "pay");
    assert!(post.body().is_end_stream());
}

#[tokio::test(start_paused = true)]
async fn a_body_that_the_broker_cuts_short_is_not_delivered() {
    for scheme in ["http", "https"] {
        let mut rig = Rig::new(scheme);
        let sending = rig.send(Method::POST, None, unfinished(vec![Ok("pa"), Err(Error::Denied)]));
        if scheme == "https" {
            // The client may close the connection before the server has finished its side of the handshake.
            rig.tls.alpn_protocols = vec![b"h2".into()];
            let accepting = TlsAcceptor::from(Arc::new(rig.tls.clone())).accept(rig.accept().await);
            if let Ok(mut server) = accepting.await {
                read(&mut server).await;
            }
        }
        assert!(matches!(failure(sending).await, Error::Denied), "{scheme}");
        assert_eq!(rig.caller.sent(), 0);
    }
}

/// This test uses real threads, so that the requests race each other for the pool.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_request_of_a_burst_is_sent_exactly_once() {
    const REQUESTS: u32 = 100;
    let mut rig = Rig::new("https");
    let burst: Vec<_> = (0..REQUESTS).map(|_| rig.post()).collect();
    rig.tls.alpn_protocols = vec![b"h2".into()];
    let acceptor = TlsAcceptor::from(Arc::new(rig.tls));
    let (arrived, mut arrivals) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(stream) = rig.connections.recv().await {
            let accepting = acceptor.accept(stream);
            let arrived = arrived.clone();
            tokio::spawn(async move {
                let Ok(stream) = accepting.await else { return };
                let Ok(mut server) = h2::server::handshake(stream).await else { return };
                while let Some(Ok(request)) = server.accept().await {
                    arrived.send(request).unwrap();
                }
            });
        }
    });

    let mut open = Vec::new();
    for _ in 0..REQUESTS {
        open.push(timeout(60 * SECOND, arrivals.recv()).await.expect("a request did not arrive").unwrap());
    }
    for (_, stream) in &mut open {
        stream.send_response(Response::new(()), true).unwrap();
    }
    for sending in burst {
        sending.await.unwrap().unwrap();
    }
    assert_eq!(rig.caller.sent(), REQUESTS);
    assert!(arrivals.is_empty());
}
