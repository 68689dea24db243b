//! Dials the addresses of a host in parallel, as in RFC 8305 ("Happy Eyeballs").

use std::{
    collections::VecDeque,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use super::{network::shortage_in, with_timeout};
use crate::error::Error;

/// How long one address has to accept a connection.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an address may take before the next address is dialled too.
const HEAD_START: Duration = Duration::from_millis(250);

/// Returns the first connection that any of `addresses` accepts, and drops the other dials.
pub(super) async fn first_to_connect<T, F: Future<Output = Result<T, Error>>>(
    addresses: Vec<IpAddr>,
    port: u16,
    dial: impl Fn(SocketAddr) -> F,
) -> Result<T, Error> {
    let mut untried = alternate_families(addresses);
    let mut dials = FuturesUnordered::new();
    let mut failure = Error::NoAddress;
    let mut is_waiting_for_descriptor = false;
    loop {
        if !is_waiting_for_descriptor && let Some(address) = untried.pop_front() {
            let dialling =
                with_timeout(Some(DIAL_TIMEOUT), Error::ConnectTimeout, dial((address, port).into()));
            dials.push(dialling.map(move |result| (address, result)));
        }
        let finished = if untried.is_empty() || is_waiting_for_descriptor {
            dials.next().await
        } else {
            let Ok(finished) = timeout(HEAD_START, dials.next()).await else { continue };
            finished
        };
        is_waiting_for_descriptor = false;
        match finished {
            Some((_, Ok(connection))) => return Ok(connection),
            // A pending dial may hold the last file descriptor, so the address gets another turn after that dial.
            Some((address, Err(error))) if shortage_in(&error).is_some() && !dials.is_empty() => {
                untried.push_front(address);
                is_waiting_for_descriptor = true;
            }
            // A shortage means that an address was never really tried. Another address's error must not hide that.
            Some((_, Err(_))) if shortage_in(&failure).is_some() => {}
            Some((_, Err(error))) => failure = error,
            None => return Err(failure),
        }
    }
}

/// Puts IPv6 and IPv4 addresses in turns, and otherwise keeps the resolver's order. A family that does not work
/// on this host then costs only one [`HEAD_START`].
fn alternate_families(addresses: Vec<IpAddr>) -> VecDeque<IpAddr> {
    let prefers_ipv6 = addresses.first().is_some_and(IpAddr::is_ipv6);
    let (preferred, mut others): (VecDeque<_>, VecDeque<_>) =
        addresses.into_iter().partition(|address| address.is_ipv6() == prefers_ipv6);
    let mut ordered = VecDeque::new();
    for address in preferred {
        ordered.push_back(address);
        ordered.extend(others.pop_front());
    }
    ordered.extend(others);
    ordered
}
