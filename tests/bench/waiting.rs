//! Workloads in which much work waits, and a bystander that must not be held up by it.

use std::{
    cell::Cell,
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::future::join;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    time::sleep,
};

use crate::{
    Figures,
    node::{Node, new_id, scratch},
    workloads::{outputs, percentile, timed},
};

/// How long the vendor takes to answer.
const CALL: Duration = Duration::from_secs(20);

/// How many connections send the starts.
const STARTERS: usize = 16;

/// The rate of the flow `limited` in `slow.toml`.
const RATE: usize = 50;

const MODEL_ANSWER: &str = concat!(
    r#"data: {"choices":[{"delta":{"content":"7"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":1}}"#,
    "\n\ndata: [DONE]\n\n"
);

/// A server on loopback that answers every request after [`CALL`].
#[derive(Default)]
struct Vendor {
    open: AtomicUsize,
    most_open: AtomicUsize,
}

impl Vendor {
    fn start() -> (Arc<Self>, String) {
        loom_engine::capacity::shortage::raise_descriptor_limit();
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(4096).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let vendor = Arc::new(Self::default());
        let serving = vendor.clone();
        tokio::spawn(async move {
            loop {
                tokio::spawn(serving.clone().answer(listener.accept().await.unwrap().0));
            }
        });
        (vendor, url)
    }

    async fn answer(self: Arc<Self>, mut stream: TcpStream) -> std::io::Result<()> {
        let mut request = vec![0; 2048];
        let length = stream.read(&mut request).await?;
        let is_for_model = request[..length].starts_with(b"POST /v1");
        self.most_open.fetch_max(self.open.fetch_add(1, Relaxed) + 1, Relaxed);
        sleep(CALL).await;
        self.open.fetch_sub(1, Relaxed);
        let (kind, body) =
            if is_for_model { ("text/event-stream", MODEL_ANSWER) } else { ("application/json", "7") };
        let head = format!(
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {}",
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
        // Closing with a request's rest unread would reset the connection.
        while stream.read(&mut request).await? > 0 {}
        Ok(())
    }
}

async fn warm_node(vendor_url: &str) -> Node {
    let node = Node::with_vendor("slow.toml", vendor_url);
    let mut connection = node.connect().await;
    connection.run("serial", &new_id(), "3", &outputs(3)).await;
    connection.run("limited", &new_id(), r#"{"key":0}"#, "null").await;
    node
}

/// Runs `work`, and meanwhile a flow of three steps every 10 ms. Returns that flow's latency.
async fn beside_bystander(node: &Node, work: impl Future<Output = ()>) -> Figures {
    let is_done = Cell::new(false);
    let bystander = async {
        let mut connection = node.connect().await;
        let mut latencies = Vec::new();
        while !is_done.get() {
            latencies.push(timed(connection.run("serial", &new_id(), "3", &outputs(3))).await);
            sleep(Duration::from_millis(10)).await;
        }
        latencies
    };
    let work = async {
        work.await;
        is_done.set(true);
    };
    let (mut latencies, ()) = join(bystander, work).await;
    [("beside_p50_ms", 0.5), ("beside_p99_ms", 0.99), ("beside_max_ms", 1.0)]
        .map(|(name, fraction)| (name, percentile(&mut latencies, fraction)))
        .into()
}

/// Starts `count` executions of `flow`, each of which makes one slow call. Each result must contain `output`.
pub async fn slow_calls(flow: &str, count: usize, output: &str) -> Figures {
    let (vendor, url) = Vendor::start();
    let node = warm_node(&url).await;
    let ids = Vec::from_iter((0..count).map(|_| new_id()));
    // An agent takes only a prompt, so the other flows take the same input.
    let input = format!(r#"{{"prompt":{url:?}}}"#);
    let started = Instant::now();
    let work = async {
        node.for_each(&ids, STARTERS, async |connection, id| connection.start(flow, id, &input).await).await;
        node.until_none(&["pending", "running"]).await;
    };
    let mut figures = beside_bystander(&node, work).await;
    figures.insert("seconds", started.elapsed().as_secs_f64());
    figures.insert("at_once", vendor.most_open.load(Relaxed) as f64);
    figures.insert("peak_mib", node.peak_mib());
    node.for_each(&ids, STARTERS, async |connection, id| {
        let result = connection.request("GET", &format!("/v1/executions/{id}/result"), "").await;
        assert!(result.contains(r#""status":"completed""#) && result.contains(output), "{result}");
    })
    .await;
    figures
}

/// Queues `count` starts behind a rate, with ten for each key, and then watches the queue for 20 s.
pub async fn backlog(count: usize) -> Figures {
    let node = warm_node(&Vendor::start().1).await;
    let ids = Vec::from_iter((0..count).map(|_| new_id()));
    let started = Instant::now();
    let mut seconds_to_queue = 0.0;
    let work = async {
        node.for_each(&ids, STARTERS, async |connection, id| {
            let key = id[1..].parse::<usize>().unwrap() % (count / 10);
            connection.start("limited", id, &format!(r#"{{"key":{key}}}"#)).await;
        })
        .await;
        seconds_to_queue = started.elapsed().as_secs_f64();
        sleep(Duration::from_secs(20)).await;
    };
    let mut figures = beside_bystander(&node, work).await;
    figures.insert("peak_mib", node.peak_mib());
    figures.insert("starts_per_s", count as f64 / seconds_to_queue);
    let report: Value =
        serde_json::from_str(node.connect().await.request("GET", "/v1/queues", "").await).unwrap();
    figures.insert("depth", report["queues"][0]["depth"].as_f64().unwrap());

    let database = rusqlite::Connection::open(node.data.path().join("loom.db")).unwrap();
    let mut query = database
        .prepare("SELECT timestamp FROM events WHERE type = 'EXECUTION_ADMITTED' ORDER BY 1")
        .unwrap();
    let admitted =
        Vec::from_iter(query.query_map([], |row| row.get::<_, u64>(0)).unwrap().map(Result::unwrap));
    assert!(admitted.windows(RATE + 1).all(|times| times[RATE] - times[0] >= 1000), "the rate was exceeded");
    let whole_periods = (admitted.len() - 2) / RATE;
    let seconds = (admitted[1 + whole_periods * RATE] - admitted[1]) as f64 / 1000.0;
    figures.insert("admitted_per_s", (whole_periods * RATE) as f64 / seconds);
    figures
}

/// Deploys 200 versions of a one-line TypeScript flow, and parks an execution on each.
pub async fn deployments() -> Figures {
    let folder = scratch();
    let source = folder.path().join("one.ts");
    let manifest = folder.path().join("loom.toml");
    let write = |version: usize| {
        let line = format!(
            "export const one = flow('one', async (ctx) => (await ctx.receive('signal'), {version}));"
        );
        fs::write(&source, format!("import {{ flow }} from 'loom';\n{line}")).unwrap();
    };
    fs::write(&manifest, "flows.one = { module = 'one.ts' }").unwrap();
    write(0);
    let node = Node::start(manifest.to_str().unwrap(), None);
    let mut connection = node.connect().await;
    let ids = Vec::from_iter((0..200).map(|_| new_id()));
    for (version, id) in ids.iter().enumerate() {
        write(version);
        node.deploy(&manifest);
        connection.start("one", id, "null").await;
    }
    node.until_none(&["pending", "running"]).await;
    let rss = node.rss_mib();
    let database = rusqlite::Connection::open(node.data.path().join("loom.db")).unwrap();
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let bytes: f64 = database.query_row(size, [], |row| row.get(0)).unwrap();
    for (version, id) in ids.iter().enumerate() {
        crate::workloads::signal(&mut connection, id).await;
        connection.finish(id, &version.to_string()).await;
    }
    [("disk_mib", bytes / f64::from(1 << 20)), ("rss_mib", rss)].into()
}
