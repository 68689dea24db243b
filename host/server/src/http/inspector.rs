//! The inspector: one page, with its style and scripts inside it, that holds no data.
//!
//! A browser cannot send a token as it navigates, so the page is also the body of the 401. Its
//! script takes the token from the link's fragment and sends it as a header. There is no cookie, so
//! no other site can make a request that counts.

use std::sync::Arc;

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};

use super::Server;

const PAGE: &str = include_str!("../../inspector/index.html");
const STYLE: &str = include_str!("../../inspector/style.css");
/// They share one scope, in this order.
const SCRIPTS: &[&str] = &[
    include_str!("../../inspector/dom.js"),
    include_str!("../../inspector/json.js"),
    include_str!("../../inspector/format.js"),
    include_str!("../../inspector/api.js"),
    include_str!("../../inspector/answer.js"),
    include_str!("../../inspector/remedies.js"),
    include_str!("../../inspector/waterfall.js"),
    include_str!("../../inspector/history.js"),
    include_str!("../../inspector/lineage.js"),
    include_str!("../../inspector/lifecycle.js"),
    include_str!("../../inspector/transcript.js"),
    include_str!("../../inspector/execution.js"),
    include_str!("../../inspector/compare.js"),
    include_str!("../../inspector/branches.js"),
    include_str!("../../inspector/storage.js"),
    include_str!("../../inspector/list.js"),
    include_str!("../../inspector/reports.js"),
    include_str!("../../inspector/main.js"),
];

pub(super) async fn page(State(server): State<Arc<Server>>, headers: HeaderMap) -> Response {
    let status =
        if server.authenticate(&headers).await.is_ok() { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    let nonce = format!("{:032x}", rand::random::<u128>());
    let inside = format!(
        "<style nonce=\"{nonce}\">{STYLE}</style>\n<script type=\"module\" nonce=\"{nonce}\">{}</script>\n</head>",
        SCRIPTS.concat()
    );
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, &policy),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::WWW_AUTHENTICATE, "Bearer"),
    ];
    (status, headers, PAGE.replacen("</head>", &inside, 1)).into_response()
}
