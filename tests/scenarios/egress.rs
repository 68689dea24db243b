//! What a tool can reach, and what it cannot. The address and DNS rules are tested beside the
//! broker, with an injected resolver and connector.

use std::{
    io::{self, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};
use serde_json::{Value, json};

use crate::support::{
    assert_has,
    mock::{Answer, Mock},
    ops::*,
    project::Project,
};

fn get(project: &Project, tool: &str, url: &str) -> Value {
    project.call(tool, json!({"url": url}))
}

#[test]
fn case_allowlist_scheme_and_port() {
    let project = Project::new();
    let a = Mock::start();
    let b = Mock::start();
    let allowed = format!("egress = [{:?}]", a.url);
    project.add_prowler("fetch", &allowed);
    assert_eq!(get(&project, "fetch", &format!("{}/x?y=1", a.url))["body"], "\"/x\"\n");
    assert_has(&a.requests()[0].text, &format!("GET /x?y=1 HTTP/1.1 | host: {}", a.address));
    assert_eq!(get(&project, "fetch", &format!("https://{}", a.address))["code"], "http.denied");

    let ops = json!([
        call(step("s", "fetch", json!({"url": b.url, "body": "x".repeat(50_000)}))),
        on_failure(json!([]))
    ]);
    let failed = project.run("e", &ops).exits(1);
    assert_eq!((a.accepts(), b.accepts()), (1, 0));
    let denial = project.events_of("e", "EGRESS_DENIED").remove(0)["payload"].take();
    assert_eq!(denial["target"], b.url);
    assert_has(&failed.err, denial["message"].as_str().unwrap());

    project
        .edit(&allowed, denial["message"].as_str().unwrap().split_once("under [tools.fetch]: ").unwrap().1);
    project.loom(&["deploy"]).exits(0);
    assert_eq!(project.loom(&["retry", "e"]).output()[0]["status"], 200);
}

#[test]
fn a_tool_with_no_egress_and_a_flow_reach_nothing() {
    let project = Project::new();
    let mock = &project.mock;
    project.add_prowler("fetch", "");
    project.add_prowler("sockets", &format!("egress = [{:?}]", mock.url));
    assert_eq!(get(&project, "fetch", &mock.url)["code"], "http.denied");
    assert_eq!(project.call("sockets", mock.address.to_string()), json!([false, false, false, false]));
    let roam = project.loom(&["run", "prowler.wasm", "--input", &json!(mock.url).to_string()]);
    roam.exits(1).says("a flow cannot reach the network");
    assert_eq!(mock.accepts(), 0);
}

#[test]
fn a_request_must_name_one_host() {
    let project = Project::new();
    let other = Mock::start();
    let mock = &project.mock;
    let url = &project.mock.url;
    project.add_prowler("fetch", &format!("egress = [{url:?}]"));
    let with_host = |host: String| project.call("fetch", json!({"url": url, "headers": {"host": host}}));
    assert_has(&with_host("internal.test".into())["message"], "its Host header names another host");
    assert_eq!(with_host(other.address.to_string())["code"], "http.denied");
    assert_eq!(get(&project, "fetch", &format!("{url}@{}/", other.address))["code"], "http.denied");
    assert_eq!((mock.accepts(), other.accepts()), (0, 0));
    assert_eq!(with_host(mock.address.to_string())["status"], 200);
}

/// A CA, a server certificate for loopback, and a client certificate. Returns the server's config.
fn certify(project: &Project, needs_client: bool) -> Arc<ServerConfig> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let issue = |names: &[&str]| {
        let key = KeyPair::generate().unwrap();
        let names = names.iter().map(|name| name.to_string()).collect::<Vec<_>>();
        (CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap(), key)
    };
    let (server, server_key) = issue(&["::1", "127.0.0.1"]);
    let (client, client_key) = issue(&["client.test"]);
    project.write("ca.pem", authority.pem().replace('\n', "\r\n"));
    project.write("client.pem", client.pem());
    project.write("client.key", client_key.serialize_pem());

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let verifier = if needs_client {
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    } else {
        WebPkiClientVerifier::no_client_auth()
    };
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier);
    config
        .with_single_cert(vec![server.der().clone()], server_key.serialize_der().try_into().unwrap())
        .unwrap()
        .into()
}

#[test]
fn case_host_parsing_https_to_ipv6_loopback_with_a_private_ca() {
    let project = Project::new();
    let mock = Mock::start_on("[::1]:0", Some(certify(&project, false)));
    let egress = format!("egress = [\"[::1]:{}\"]\nretry = {{ max-attempts = 1 }}", mock.address.port());
    project.add_prowler("fetch", &format!("{egress}\nca = \"ca.pem\""));
    project.add_prowler("follow", &egress);
    assert_eq!(get(&project, "fetch", &mock.url)["status"], 200);
    assert_eq!(
        get(&project, "follow", &mock.url)["code"],
        "http.network",
        "another tool does not trust that CA"
    );
    assert_eq!(mock.names(), ["/"]);
}

#[test]
fn a_client_certificate_is_presented_and_its_key_is_never_stored() {
    let project = Project::new();
    let mock = Mock::start_on("127.0.0.1:0", Some(certify(&project, true)));
    let entry = format!("url = {:?}\nca = \"ca.pem\"\nretry = {{ max-attempts = 1 }}", mock.url);
    project
        .add_tool("mutual", &format!("{entry}\nclient-cert = \"client.pem\"\nclient-key = \"client.key\""));
    project.add_tool("anonymous", &entry);
    assert_eq!(project.call("mutual", json!({"name": "hello"})), "hello");
    project.run("e", &json!([call(ask("anonymous", "nobody"))]));
    assert_eq!(mock.names(), ["hello"]);
    project.assert_nowhere(project.read("client.key").lines().nth(1).unwrap(), &[]);

    // The certificate is not for this name.
    let by_name = mock.url.replace("127.0.0.1", "localhost");
    project.add_tool("misnamed", &entry.replace(&mock.url, &by_name));
    assert_has(&project.call("misnamed", 1)["message"], "certificate");
}

/// Plays an HTTP/2 server on one connection, and adds the body of each request to `seen`. It echoes the body,
/// but it refuses the first stream whose body is `"refuse"`, and it resets any stream whose body is `"reset"`.
fn serve_http2(mut stream: impl Read + Write, seen: &Mutex<Vec<String>>) -> io::Result<()> {
    // The types of frames.
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const RST_STREAM: u8 = 3;
    const SETTINGS: u8 = 4;
    // Their flags.
    const END_STREAM: u8 = 1;
    const ACK: u8 = 1;
    const END_HEADERS: u8 = 4;
    // Their payloads.
    const STATUS_200: &[u8] = &[0x88];
    const INTERNAL_ERROR: &[u8] = &[0, 0, 0, 2];
    const REFUSED_STREAM: &[u8] = &[0, 0, 0, 7];
    let frame = |kind: u8, flags: u8, id: &[u8], payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], id, payload].concat()
    };

    let mut preface = [0; 24];
    stream.read_exact(&mut preface)?;
    assert_eq!(&preface, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    stream.write_all(&frame(SETTINGS, 0, &[0; 4], &[]))?;
    loop {
        let mut head = [0; 9];
        stream.read_exact(&mut head)?;
        let [high, middle, low, kind, flags, id @ ..] = head;
        let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        stream.read_exact(&mut payload)?;
        if kind == SETTINGS && flags != ACK {
            stream.write_all(&frame(SETTINGS, ACK, &id, &[]))?;
        } else if kind == DATA && flags == END_STREAM {
            let body = String::from_utf8(payload).unwrap();
            let mut seen = seen.lock().unwrap();
            let reply = match &*body {
                r#""refuse""# if !seen.contains(&body) => frame(RST_STREAM, 0, &id, REFUSED_STREAM),
                r#""reset""# => frame(RST_STREAM, 0, &id, INTERNAL_ERROR),
                _ => [
                    frame(HEADERS, END_HEADERS, &id, STATUS_200),
                    frame(DATA, END_STREAM, &id, body.as_bytes()),
                ]
                .concat(),
            };
            seen.push(body);
            stream.write_all(&reply)?;
        }
    }
}

#[test]
fn a_url_tool_speaks_http2_and_only_a_refused_stream_is_safe_to_repeat() {
    let project = Project::new();
    let mut tls = Arc::unwrap_or_clone(certify(&project, false));
    tls.alpn_protocols = vec![b"h2".into()];
    let tls = Arc::new(tls);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let seen = Arc::new(Mutex::new(Vec::new()));
    let seen_by_server = seen.clone();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let session = rustls::ServerConnection::new(tls.clone()).unwrap();
            let seen = seen_by_server.clone();
            thread::spawn(move || serve_http2(rustls::StreamOwned::new(session, socket), &seen));
        }
    });

    project.add_tool("pay", &format!("url = {url:?}\nca = 'ca.pem'\nretry = {{ backoff = '1ms' }}"));
    assert_eq!(project.call("pay", "hello"), "hello");
    assert_eq!(
        project.run("refused", &json!([call(step("s", "pay", "refuse"))])).output(),
        json!(["refuse"])
    );
    assert_eq!(project.show("refused")["frames"][0]["attempts"], 2);
    project.run("reset", &json!([call(step("s", "pay", "reset"))])).exits(3).says("in doubt");
    assert_eq!(*seen.lock().unwrap(), [r#""hello""#, r#""refuse""#, r#""refuse""#, r#""reset""#]);
}

#[test]
fn case_redirects_and_proxies() {
    let project = Project::new();
    let a = Mock::start();
    let b = Mock::start();
    let proxy = Mock::start();
    project.set_secret("KEY", "dummy-key-of-a");
    let redirect = || {
        a.answer(
            "/",
            [Answer::Raw(vec![format!(
                "HTTP/1.1 302 X\r\nlocation: {}/there\r\ncontent-length: 0\r\n\r\n",
                b.url
            )])],
        )
    };
    let follow =
        || project.call("follow", json!({"url": a.url, "headers": {"authorization": "Bearer $KEY"}}));
    let only_a = format!("egress = [{:?}]\nsecrets = [\"KEY\"]", a.url);
    project.add_prowler("follow", &only_a);
    redirect();
    let denied = follow();
    assert_eq!((&denied["code"], b.accepts()), (&json!("http.denied"), 0));

    project.edit(&only_a, denied["message"].as_str().unwrap().split_once("[tools.follow]: ").unwrap().1);
    redirect();
    assert_eq!(follow()["status"], 200);
    assert_has(&a.requests()[1].text, "Bearer dummy-key-of-a");
    assert_has(&b.requests()[0].text, "Bearer loom-secret.KEY.placeholder");

    project.add_prowler("fetch", &format!("egress = [{:?}]\nproxy = {:?}", a.url, proxy.url));
    assert_eq!(get(&project, "fetch", &b.url)["code"], "http.denied");
    assert_eq!(proxy.accepts(), 0);
    assert_eq!(get(&project, "fetch", &a.url)["status"], 200);
    assert_eq!(proxy.names(), [a.address.to_string()]);

    // Only the manifest chooses a proxy.
    let ops = json!([call(ask("once", "direct"))]);
    project
        .shell(&format!(
            "http_proxy={0} HTTP_PROXY={0} ALL_PROXY={0} loom run script --input '{ops}'",
            proxy.url
        ))
        .exits(0);
    assert_eq!(proxy.accepts(), 1);
}

#[test]
fn bodies_stream_and_are_capped_and_connections_are_reused() {
    let project = Project::new();
    let mock = &project.mock;
    let url = &project.mock.url;
    let entry = format!(
        "egress = [{url:?}]\nmax-body = \"1KiB\"\nmax-requests = 2\nidempotent = true\nretry = {{ max-attempts = 1 }}"
    );
    project.add_prowler("fetch", &entry);
    project.add_prowler("peek", &entry);
    let post = |bytes| project.call("fetch", json!({"url": url, "body": "x".repeat(bytes)}));
    assert_eq!((post(1025)["code"].take(), mock.accepts()), (json!("http.too_large"), 0));
    assert_eq!(post(1024)["status"], 200);
    assert_eq!(project.call("fetch", json!({"url": url, "times": 2}))["status"], 200);
    assert_has(&project.call("fetch", json!({"url": url, "times": 3}))["message"], "ConnectionLimitReached");

    let chunked = |chunks: usize| {
        let chunk = format!("258\r\n{}\r\n", "x".repeat(600));
        Answer::Raw(
            [vec!["HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\n".into()], vec![chunk; chunks]]
                .concat(),
        )
    };
    mock.answer("/unending", [chunked(1), chunked(2)]);
    assert_eq!(project.call("peek", format!("{url}/unending")), "x".repeat(600));
    let ops = json!([call(step("s", "fetch", json!({"url": format!("{url}/unending")})))]);
    project.run("e", &ops).exits(3).says("over the tool's `max-body`");

    let before = mock.accepts();
    project.run("serial", &json!([{"repeat": [50, [call(ask("once", "again"))]]}])).exits(0);
    assert!(mock.accepts() - before < 25, "{} connections for 50 requests", mock.accepts() - before);
}

#[test]
fn an_unanswered_request_is_an_unknown_result_whatever_the_tool_says() {
    let project = Project::new();
    project.add_prowler("fetch", &format!("egress = [{:?}]", project.mock.url));
    project.mock.answer("/", [Answer::HangUp]);
    project
        .run("e", &json!([call(step("s", "fetch", json!({"url": project.mock.url})))]))
        .exits(3)
        .says("in doubt");
    assert_eq!(project.mock.count("/"), 1);
}

#[test]
fn a_folder_cannot_be_left() {
    let project = Project::new();
    project.add_prowler(
        "files",
        r#"dirs = [{ host = "out", guest = "/out", writable = true }, { host = "in", guest = "/in" }]"#,
    );
    std::fs::create_dir(project.path("in")).unwrap();
    ["outside", "out/mine", "in/given"].iter().for_each(|file| project.write(file, "original"));
    let links = [
        ("../outside".into(), "relative"),
        (project.path("outside"), "absolute"),
        ("..".into(), "up"),
        ("../in/given".into(), "across"),
    ];
    links
        .iter()
        .for_each(|(to, name)| std::os::unix::fs::symlink(to, project.path(&format!("out/{name}"))).unwrap());

    let outside = project.path("outside").display().to_string();
    let ways_out = [
        "/out/../outside",
        "/out/relative",
        "/out/absolute",
        "/out/up/outside",
        "/out/across",
        "../outside",
        &outside,
    ];
    assert_eq!(project.call("files", json!(ways_out)), json!(vec![[false; 2]; 7]));
    assert_eq!(
        project.call("files", json!(["/out/mine", "/in/given"])),
        json!([[true, true], [true, false]])
    );
    assert_eq!(
        ["outside", "in/given", "out/mine"].map(|file| project.read(file)),
        ["original", "original", "changed"]
    );

    project.edit("host = \"in\"", "host = \".\"");
    project.loom(&["check"]).exits(2).says("overlaps the data folder");
    project.edit("host = \"out\"", "host = \".\"");
    project.loom(&["check", "--data", "../elsewhere"]).exits(2).says("a writable folder may not hold");
}

#[test]
fn check_says_who_may_reach_what_and_stores_nothing() {
    let project = Project::new();
    project.add_prowler(
        "fetch",
        "egress = [\"a.test\", \"*.b.test\"]\nsecrets = [{ name = \"KEY\", hosts = [\"x.b.test\"] }]",
    );
    project.edit(
        "[tools.echo]",
        "[tools.unused]\nmodule = \"script.wasm\"\nexport = \"echo\"\negress = [\"c.test\"]\n\n[tools.echo]",
    );
    let ran = project
        .loom(&["check", "--json"])
        .says("set LOOM_SECRET_KEY")
        .says("[tools.unused]: no flow lists it");
    let report = ran.says("its component does not import wasi:http").output();
    let named = |list: &str, name: &str| {
        report[list].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
    };
    assert_eq!(
        named("tools", "fetch")["reaches"],
        json!(["egress a.test", "egress *.b.test", "secret KEY, sent unseen to x.b.test"])
    );
    let name = &named("tools", "act")["project"];
    assert_eq!(
        named("tools", "act"),
        json!({"name": "act", "project": name, "effects": false, "reaches": []})
    );
    assert_eq!(
        named("flows", "relay"),
        json!({"name": "relay", "project": name, "tools": [], "children": ["echo", "script"]})
    );

    let good = project.read("loom.toml");
    let mistakes = [
        ("\"a.test\"", "\"a.test/v1\"", "may not have a path"),
        ("{ name = \"KEY\", hosts = [\"x.b.test\"] }", "\"KEY\"", "each secret must name its own"),
        ("x.b.test", "*.a.test", "one or more of those in `egress`"),
        ("\"KEY\"", "\"sk-live-123\"", "its value goes in LOOM_SECRET_<NAME>"),
        ("[tools.fetch]", "[tools.fetch]\nprivate-networks = [\"lan\"]", "is not a range"),
        ("[tools.fetch]", "[tools.fetch]\nca = \"loom.toml\"", "holds no certificate"),
        ("[tools.fetch]", "[tools.fetch]\nrate = \"0/s\"", "is not a rate"),
        ("[tools.fetch]", "[tools.fetch]\ndeny-input = [\"(\"]", "deny pattern is not valid"),
        ("[tools.fetch]", "[tools.fetch]\noutput-schema = { type = 7 }", "not a usable JSON Schema"),
        ("[tools.once]", "[tools.once]\nheaders = { a = \"${NOPE}\" }", "add \"NOPE\" to its `secrets`"),
        (
            "[tools.once]",
            "[tools.\"loom.sandbox\"]\negress = [\"a.test\"]\n[tools.once]",
            "a built-in tool takes only",
        ),
        ("[\"echo\"]", "[\"loom.sanbox\"]", "did you mean `loom.sandbox`?"),
    ];
    for (from, to, complaint) in mistakes {
        project.write("loom.toml", &good);
        project.edit(from, to);
        project.loom(&["check"]).exits(2).says(complaint);
    }
    assert!(!project.path(".loom/loom.db").exists());
}

#[test]
fn a_failure_after_a_change_was_accepted_is_not_transient() {
    let project = Project::new();
    let mock = &project.mock;
    let url = &project.mock.url;
    project.add_prowler("fetch", &format!("egress = [{url:?}]\nmax-requests = 1"));
    project
        .run("e", &json!([call(step("s", "fetch", json!({"url": url, "body": "charge", "times": 2})))]))
        .exits(3)
        .says("in doubt");
    assert_eq!(mock.count("/"), 1);
}

#[test]
fn a_granted_folder_cannot_be_made_to_lead_elsewhere() {
    let project = Project::new();
    ["in", "out/in"].iter().for_each(|folder| std::fs::create_dir(project.path(folder)).unwrap());
    project.add_prowler("files", r#"dirs = [{ host = "out/in", guest = "/in" }]"#);
    project.loom(&["check"]).exits(2).says("a writable folder may not hold");

    project.edit("out/in", "in");
    project.start("e", &json!([call(step("s", "files", json!(["/in/loom.toml"])))]));
    std::fs::remove_dir(project.path("in")).unwrap();
    std::os::unix::fs::symlink(".", project.path("in")).unwrap();
    project.loom(&["recover"]).exits(0);
    assert_has(project.loom(&["show", "e"]).out, "now leads elsewhere");
}
