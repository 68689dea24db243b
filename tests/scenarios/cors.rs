//! Requests from pages on other origins.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::{assert_has, project::Project, server::Client};

const SHOP: &str = "https://shop.example";
const ALLOWED: &str = "access-control-allow-origin: https://shop.example\n";
const PREFLIGHT: &str = "host: loom\r\naccess-control-request-method: POST\r\n\
                         access-control-request-headers: authorization,last-event-id";

/// Returns the status line and the headers of the response to a request from `origin`.
fn head(client: &Client, request: &str, origin: &str, headers: &str) -> String {
    let stream = client.send_raw(&format!("{request} HTTP/1.1\r\norigin: {origin}\r\n{headers}\r\n\r\n"));
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect()
}

#[test]
fn only_listed_origins_may_read_responses_errors_and_streams() {
    let project = Project::new();
    let server = project.serve(&["--allow-origin", "http://localhost:5173,HTTPS://Shop.example:443/"]);
    server.run("e", json!([]));

    for path in ["/v1/executions/e/messages", "/v1/executions/e/stream", "/rpc", "/mcp", "/v1/nothing"] {
        let response = head(&server, &format!("OPTIONS {path}"), SHOP, PREFLIGHT);
        for part in
            ["200 OK", ALLOWED, "allow-methods: GET,POST", "allow-headers: authorization,last-event-id"]
        {
            assert_has(&response, part);
        }
    }
    for (request, headers, status) in [
        ("GET /v1/executions/e", "TOKEN", "200 OK"),
        ("GET /v1/executions/e/stream", "TOKEN", "text/event-stream"),
        ("GET /v1/executions/missing", "TOKEN", "404 Not Found"),
        ("GET /v1/executions/e", "host: loom", "401 Unauthorized"),
    ] {
        let response = head(&server, request, SHOP, headers);
        for part in [status, ALLOWED, "vary: origin", "expose-headers: retry-after"] {
            assert_has(&response, part);
        }
        assert!(!response.contains("allow-credentials"), "{response}");
    }
    for origin in ["https://shop.example.org", "http://shop.example", "https://shop.example:444", "null"] {
        for (request, headers) in [("OPTIONS /v1/executions/e", PREFLIGHT), ("GET /v1/executions/e", "TOKEN")]
        {
            assert!(!head(&server, request, origin, headers).contains("allow-origin"), "{origin}");
        }
    }
}

#[test]
fn no_origin_is_allowed_by_default_and_a_wildcard_is_refused() {
    let project = Project::bare();
    let server = project.serve(&[]);
    let response = head(&server, "OPTIONS /v1/whoami", SHOP, PREFLIGHT);
    assert!(response.contains("401") && !response.contains("access-control"), "{response}");
    assert!(!head(&server, "GET /v1/whoami", SHOP, "TOKEN").contains("access-control"));
    for origin in ["*", "https://*.example", "shop.example", "https://shop.example/cart", "null"] {
        project
            .loom(&["serve", "--listen", "127.0.0.1:0", "--allow-origin", origin])
            .exits(2)
            .says("one origin");
    }
}
