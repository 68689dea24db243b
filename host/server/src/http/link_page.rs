//! The page of an approval link. The link's token is the only credential of these routes.
//!
//! Mail scanners and link previews fetch every link, and some of them submit the forms that they find. So a GET
//! changes nothing, and only a POST of JSON with the digest of the page can answer.

use std::sync::{Arc, LazyLock};

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderName, Method, StatusCode, Uri, header};
use loom_api::{
    Caller, ErrorCode, Grant, Operation,
    operations::{AnswerLink, LinkPage, LinkState, OpenLink},
};
use loom_journal::Json;

use super::{
    error::{HttpError, HttpResult},
    json::{json_response, parse_json, to_json},
    openapi::{Access, RouteInfo},
    routes::{CustomRoute, JSON},
    server::Server,
};

/// Anybody can send these requests, so together they get one party's share of the server.
const PARTY: &str = "the group of approval links";
const MAX_BODY_BYTES: u64 = 64 << 10;

/// The page, with places left for its nonce and its data.
static TEMPLATE: LazyLock<String> = LazyLock::new(|| {
    let script = [include_str!("../../inspector/view/loom-view.js"), include_str!("../../pages/link.js")];
    include_str!("../../pages/link.html").replacen("{{script}}", &script.join("\n"), 1)
});

pub(super) fn routes() -> Vec<CustomRoute> {
    vec![
        CustomRoute {
            info: RouteInfo {
                method: Method::GET,
                path: OpenLink::ROUTE.path,
                access: Access::Public,
                media_type: "text/html",
                summary: "Returns the page of an approval link. This changes nothing.",
            },
            handler: get(page),
        },
        CustomRoute {
            info: RouteInfo {
                method: Method::POST,
                path: AnswerLink::ROUTE.path,
                access: Access::Public,
                media_type: JSON,
                summary: "Answers the gate of an approval link, with a button or a form of its page.",
            },
            handler: post(answer),
        },
    ]
}

fn stranger() -> Caller {
    Caller::new(PARTY, Grant::default())
}

/// A token needs no percent-decoding, and axum's own refusal of a malformed segment would not be a page.
fn token_in(uri: &Uri) -> String {
    uri.path().rsplit('/').next().unwrap_or_default().into()
}

async fn page(State(server): State<Arc<Server>>, uri: Uri) -> Response {
    try_page(&server, &uri).await.unwrap_or_else(unavailable_page)
}

/// The holder has a browser, so an error keeps its status and its `Retry-After`, and gets a page in place of JSON.
fn unavailable_page(error: HttpError) -> Response {
    let (mut head, _) = error.into_response().into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    (head, page_headers(&new_nonce()), include_str!("../../pages/link-unavailable.html")).into_response()
}

async fn try_page(server: &Arc<Server>, uri: &Uri) -> HttpResult {
    let _permit = server.admit(Some(PARTY))?;
    let page = server.call(&stranger(), OpenLink { token: token_in(uri) }).await?;
    let nonce = new_nonce();
    let body = server.capacity.count_response(&stranger(), render(&page, &nonce).into())?;
    Ok(html_response(page.state, &nonce, body))
}

fn new_nonce() -> String {
    format!("{:032x}", rand::random::<u128>())
}

fn render(page: &LinkPage, nonce: &str) -> String {
    // With no `<`, no value can end the element that holds the data. It goes in last, as it may hold `{{nonce}}`.
    let data = Json::of(page).text().replace('<', "\\u003c");
    TEMPLATE.replace("{{nonce}}", nonce).replacen("{{data}}", &data, 1)
}

fn html_response(state: LinkState, nonce: &str, body: bytes::Bytes) -> Response {
    let status = match state {
        LinkState::Open => StatusCode::OK,
        LinkState::Closed | LinkState::Expired => StatusCode::GONE,
        LinkState::Invalid => StatusCode::NOT_FOUND,
    };
    (status, page_headers(nonce), body).into_response()
}

fn page_headers(nonce: &str) -> [(HeaderName, String); 4] {
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    [
        (header::CONTENT_TYPE, "text/html; charset=utf-8".into()),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::REFERRER_POLICY, "no-referrer".into()),
        (HeaderName::from_static("x-robots-tag"), "noindex, nofollow".into()),
    ]
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> HttpResult {
    let _permit = server.admit(Some(PARTY))?;
    let (head, body) = request.into_parts();
    let body = server.capacity.read_body(Some(PARTY), body, MAX_BODY_BYTES).await?;
    let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|text| text.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case(JSON) {
        return Err(ErrorCode::Invalid.with(format!("send the answer as `{JSON}`")).into());
    }
    let request = AnswerLink { token: token_in(&head.uri), ..parse_json("the body", &body)? };
    Ok(json_response(to_json(&server.call(&stranger(), request).await?)))
}
