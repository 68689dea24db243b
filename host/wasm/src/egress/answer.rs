//! The one place that says what an HTTP answer means.

use http::{HeaderMap, StatusCode, header};
use loom_engine::Refusal;
use loom_journal::FailureKind;

/// Returns `None` if the server has accepted the request, as it has with 2xx and 3xx.
pub(crate) fn refusal(status: StatusCode, headers: &HeaderMap) -> Option<Refusal> {
    let kind = match status.as_u16() {
        ..400 => return None,
        408 | 429 | 503 => FailureKind::Transient,
        // The server, or a gateway before it, broke at an unknown point.
        500.. => FailureKind::Unknown,
        _ => FailureKind::Permanent,
    };
    let seconds = headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    Some(Refusal { kind, retry_after_ms: seconds.map(|seconds| seconds.saturating_mul(1000)) })
}
