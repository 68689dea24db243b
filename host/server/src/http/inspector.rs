//! Serves the inspector: a single page that contains its style and scripts, and no data.
//!
//! A browser cannot send a token when it navigates, so the page is also the body of the 401 response.
//! The page's script takes the token from the link's fragment and sends it in a header. There is no
//! cookie, so another site cannot make an authenticated request.
//!
//! A browser cannot send a token when it imports a module either, and a route for the modules would have
//! to be open to anybody. So the page carries each module as a `data:` URL in an import map.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, StatusCode, header};
use include_dir::{Dir, include_dir};

use super::Server;
use crate::oidc::SignIn;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/inspector");

/// Maps `inspector/PATH` to a `data:` URL, for every JavaScript file in [`FILES`].
static IMPORT_MAP: LazyLock<String> = LazyLock::new(|| {
    let mut imports = BTreeMap::new();
    add_modules(&FILES, &mut imports);
    serde_json::json!({ "imports": imports }).to_string()
});

fn add_modules(folder: &Dir<'_>, imports: &mut BTreeMap<String, String>) {
    for file in folder.files() {
        if file.path().extension().is_some_and(|extension| extension == "js") {
            let specifier = format!("inspector/{}", file.path().display());
            // With `sourceURL`, stack traces and the debugger show the module's name and not its URL.
            let name_comment = format!("\n//# sourceURL={specifier}\n");
            let source = [file.contents(), name_comment.as_bytes()].concat();
            let url = format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(source));
            imports.insert(specifier, url);
        }
    }
    for subfolder in folder.dirs() {
        add_modules(subfolder, imports);
    }
}

fn embedded_text(path: &str) -> &'static str {
    let file = FILES.get_file(path).expect("the file is embedded");
    file.contents_utf8().expect("the file is UTF-8")
}

/// Returns the element from which the page's script learns how to sign in with the identity provider.
fn sign_in_element(sign_in: &SignIn) -> String {
    // With every `<` escaped, no value can end the element.
    let json = serde_json::json!(sign_in).to_string().replace('<', "\\u003c");
    format!("<script type=\"application/json\" id=\"provider\">{json}</script>\n")
}

fn render_page(nonce: &str, sign_in: Option<&SignIn>) -> String {
    let provider = sign_in.map(sign_in_element).unwrap_or_default();
    let style = embedded_text("style.css");
    let import_map = IMPORT_MAP.as_str();
    let end_of_head = format!(
        "{provider}<style nonce=\"{nonce}\">{style}</style>\n\
         <script type=\"importmap\" nonce=\"{nonce}\">{import_map}</script>\n\
         <script type=\"module\" nonce=\"{nonce}\">import \"inspector/main.js\";</script>\n\
         </head>"
    );
    embedded_text("index.html").replacen("</head>", &end_of_head, 1)
}

pub(super) async fn page(State(server): State<Arc<Server>>, headers: HeaderMap) -> Response {
    let status =
        if server.authenticate(&headers).await.is_ok() { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    let nonce = format!("{:032x}", rand::random::<u128>());
    let sign_in = match &server.provider {
        Some(provider) => provider.sign_in().await,
        None => None,
    };
    let token_origin = sign_in.as_ref().and_then(|sign_in| sign_in.token_origin.as_ref());
    let provider = token_origin.map(|origin| format!(" {origin}")).unwrap_or_default();
    // An imported module inherits the nonce of the script that imports it, so `script-src` does not have
    // to allow `data:` URLs.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'{provider}; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, &policy),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::WWW_AUTHENTICATE, "Bearer"),
    ];
    (status, headers, render_page(&nonce, sign_in.as_ref())).into_response()
}
