//! Which addresses a tool may connect to.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;

use super::allowlist::Host;

/// The ranges that are not on the public internet. They are those in IANA's registries of special-purpose
/// addresses, the multicast ranges, and all of IPv6 outside 2000::/3.
static PRIVATE: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
        192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 3fff::/20";
    ranges.split_whitespace().map(|range| range.parse().expect("a valid range")).collect()
});

/// Keeps a name on the allowlist from leading a tool into a private network.
pub(crate) struct AddressRule {
    /// The private ranges that the tool may reach all the same.
    private_networks: Vec<IpNet>,
}

impl AddressRule {
    /// Parses a tool's `private-networks`.
    pub(crate) fn new(private_networks: &[String]) -> Result<Self, String> {
        let parse = |text: &String| {
            text.parse().map_err(|_| format!("{text:?} is not a range; write it like \"10.0.0.0/8\""))
        };
        Ok(Self { private_networks: private_networks.iter().map(parse).collect::<Result<_, _>>()? })
    }

    /// True if the tool may connect to `address`, which `host` resolved to.
    pub(crate) fn allows(&self, host: &Host, address: IpAddr) -> bool {
        match host {
            // The allowlist names this very address.
            Host::Address(_) => true,
            Host::Name(name) if name == "localhost" && address.to_canonical().is_loopback() => true,
            Host::Name(_) => {
                let address = embedded_ipv4_or_self(address);
                let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
                !is_in(&PRIVATE) || is_in(&self.private_networks)
            }
        }
    }
}

/// Some IPv6 addresses lead to an IPv4 address that they contain. Returns that address, or else `address` itself.
pub(crate) fn embedded_ipv4_or_self(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        // These are IPv4-mapped, NAT64 and 6to4 addresses.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}
