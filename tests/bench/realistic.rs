//! Workloads that look like real use: calls to a service, sealed flows, long logs, the command line and a full store.

use std::{fs, path::Path, process::Command, time::Instant};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    Figures, median,
    node::{Node, SECRET, body_of, guests, loom_binary, new_id, scratch},
    warm_throughput,
    workloads::{CLIENTS, Load, SIGNAL, outputs, signal, timed},
};

const LONG_LOG_STEPS: u32 = 10_000;
const STORED_EXECUTIONS: usize = 1_000_000;

/// Answers each request on a connection with its own body, after checking that the broker has filled in the secret.
async fn echo_requests(mut stream: TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut request = Vec::with_capacity(8192);
    while stream.read_buf(&mut request).await? > 0 {
        let Some((start, end)) = body_of(&request).filter(|(_, end)| request.len() >= *end) else { continue };
        assert!(str::from_utf8(&request[..start]).unwrap().contains(SECRET));
        let head = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
            end - start
        );
        stream.write_all(&[head.as_bytes(), &request[start..end]].concat()).await?;
        request.clear();
    }
    Ok(())
}

/// Measures flows of three steps, each of which posts 4 KB to a service with a secret, and reads 4 KB back.
pub async fn http() -> Figures {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            tokio::spawn(echo_requests(listener.accept().await.unwrap().0));
        }
    });
    let node = Node::with_vendor("http.toml", &url);
    let load = Load { fields: format!(r#""flow":"posts","input":"{url}""#), output: outputs(3) };
    warm_throughput(&node, &load).await
}

/// Measures flows of three steps that have a subject, and so are encrypted.
pub async fn sealed() -> Figures {
    let Load { fields, output } = Load::three_steps();
    warm_throughput(&Node::rust(), &Load { fields: format!(r#"{fields},"subject":"s""#), output }).await
}

/// Measures the time from a message to the result, for a flow with a long log that the server has never loaded.
pub async fn long_wake() -> Figures {
    let mut node = Node::rust();
    median(async || {
        let id = new_id();
        node.connect().await.start("veteran", &id, &LONG_LOG_STEPS.to_string()).await;
        node.until_none(&["pending", "running"]).await;
        node.restart();
        let mut connection = node.connect().await;
        // This loads the module.
        let other = new_id();
        connection.start("waiter", &other, "null").await;
        signal(&mut connection, &other).await;
        connection.finish(&other, SIGNAL).await;
        let wake = async {
            signal(&mut connection, &id).await;
            connection.finish(&id, SIGNAL).await;
        };
        [("ms", 1000.0 * timed(wake).await)].into()
    })
    .await
}

/// Returns how many milliseconds `loom run` takes for the flow `serial` in `project`.
pub fn time_run(project: &Path, manifest: &Path) -> f64 {
    let mut command = Command::new(loom_binary());
    command.current_dir(project).arg("run").arg(manifest).args(["--flow", "serial", "--input", "3"]);
    let started = Instant::now();
    let run = command.output().unwrap();
    let elapsed = started.elapsed();
    assert_eq!(
        String::from_utf8_lossy(&run.stdout).trim(),
        outputs(3),
        "{}",
        String::from_utf8_lossy(&run.stderr)
    );
    1000.0 * elapsed.as_secs_f64()
}

/// Measures `loom run` in a new process: the first time in a data folder, and then with its code compiled.
pub async fn cold_start() -> Figures {
    let mut figures = Figures::new();
    for (manifest, first, later) in [
        ("loom.toml", "first_rust_ms", "rust_ms"),
        ("javascript.toml", "first_javascript_ms", "javascript_ms"),
        ("python.toml", "first_python_ms", "python_ms"),
    ] {
        let project = scratch();
        let run = || time_run(project.path(), &guests().join(manifest));
        figures.insert(first, run());
        figures.extend(median(async || [(later, run())].into()).await);
    }
    figures
}

/// Measures the time from saving `source` to the result of its flow.
pub async fn edit(project: &Path, source: &str) -> Figures {
    let manifest = project.join("loom.toml");
    time_run(project, &manifest);
    let comment = if source.ends_with(".py") { "#" } else { "//" };
    median(async || {
        let text = fs::read_to_string(project.join(source)).unwrap();
        fs::write(project.join(source), format!("{text}\n{comment} edited")).unwrap();
        [("edit_ms", time_run(project, &manifest))].into()
    })
    .await
}

/// Measures what an operator asks of a store that holds a million completed executions.
pub async fn browse() -> Figures {
    let node = Node::rust();
    let ids = Vec::from_iter((0..STORED_EXECUTIONS).map(|_| new_id()));
    let output = outputs(3);
    node.for_each(&ids, CLIENTS, async |connection, id| connection.run("pure", id, "3", &output).await).await;
    let mut connection = node.connect().await;
    let show = format!("/v1/executions/{}", ids[ids.len() / 2]);
    median(async || {
        let mut figures = Figures::new();
        for (name, path, expected) in [
            ("list_ms", "/v1/executions", "executionId"),
            ("filtered_list_ms", "/v1/executions?flow=pure&status=failed", "[]"),
            ("show_ms", &show, "completed"),
            ("stats_ms", "/v1/stats", r#""count":10000"#),
        ] {
            let ask =
                async { assert!(connection.request("GET", path, "").await.contains(expected), "{path}") };
            figures.insert(name, 1000.0 * timed(ask).await);
        }
        figures
    })
    .await
}
