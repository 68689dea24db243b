//! Leads `wasi:http` to the egress broker, and converts between their types.

use std::{io, sync::Arc};

use http::{HeaderName, Request, Response};
use http_body_util::BodyExt;
use loom_egress::{CONNECTION_HEADERS, Error as EgressError, GrantedCall, Timeouts};
use wasmtime_wasi_http::{
    Error as WasiError, ForbiddenHeaderFilter, RequestOptions, WasiBody, WasiHttpHooks,
};

/// Only an attempt at a tool can send requests. In any other instance, this holds `None`.
pub(super) struct HttpHooks(pub(super) Option<GrantedCall>);

/// Work that goes on after the head of the answer has arrived. The broker has none.
type BackgroundWork = Box<dyn Future<Output = Result<(), WasiError>> + Send>;

impl WasiHttpHooks for HttpHooks {
    /// wasmtime would forbid `Host` too. Ordinary HTTP libraries set that header, so the broker checks it instead.
    fn forbidden_header_filter(&mut self) -> ForbiddenHeaderFilter {
        Arc::new(|name: &HeaderName| CONNECTION_HEADERS.contains(name))
    }

    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: BackgroundWork,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, BackgroundWork), WasiError>> + Send> {
        let attempt = self.0.clone();
        let options = options.unwrap_or_default();
        let timeouts = Timeouts {
            connect: options.connect_timeout,
            first_byte: options.first_byte_timeout,
            between_bytes: options.between_bytes_timeout,
        };
        // A guest's body fails only if the guest does not finish it properly.
        let request = request.map(|body| body.map_err(|_| EgressError::RequestBodyAborted).boxed_unsync());
        Box::new(async move {
            let attempt = attempt.ok_or(WasiError::HttpRequestDenied)?;
            let response = attempt.send(request, timeouts).await.map_err(to_wasi_error)?;
            let response = response.map(|body| body.map_err(to_wasi_error).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as BackgroundWork))
        })
    }
}

fn to_wasi_error(error: EgressError) -> WasiError {
    match error {
        EgressError::Denied => WasiError::HttpRequestDenied,
        EgressError::InvalidUri => WasiError::HttpRequestUriInvalid,
        EgressError::TooManyRequests => WasiError::ConnectionLimitReached,
        EgressError::RequestBodySize(size) => WasiError::HttpRequestBodySize(Some(size)),
        EgressError::Dns(why) => WasiError::DnsError { rcode: Some(why), info_code: None },
        EgressError::NoAddress => WasiError::DestinationNotFound,
        EgressError::Connect(error) => WasiError::Connect(io::Error::new(error.kind(), error)),
        EgressError::ConnectTimeout => WasiError::ConnectionTimeout,
        EgressError::Tls(error) => WasiError::Tls(io::Error::new(error.kind(), error)),
        EgressError::NotDelivered(_)
        | EgressError::Transport(_)
        | EgressError::RequestBodyAborted
        | EgressError::InvalidResponseHeader => WasiError::HttpProtocolError,
        EgressError::ReadTimeout => WasiError::ConnectionReadTimeout,
        EgressError::ResponseBodySize(size) => WasiError::HttpResponseBodySize(Some(size)),
        EgressError::Undecodable(why) => WasiError::HttpResponseContentCoding(Some(why)),
    }
}
