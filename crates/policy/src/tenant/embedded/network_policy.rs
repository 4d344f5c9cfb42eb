//! The API server's validation of the rules of a NetworkPolicy.

use std::net::IpAddr;

use k8s_openapi::api::networking::v1::{
    IPBlock, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::common::names::is_dns_label;
use crate::common::text::quote_text;
use crate::tenant::validator::Validator;

const MAX_PORT: i32 = 65_535;
const MAX_PORT_NAME_LENGTH: usize = 15;

pub(crate) fn validate_network_policy(
    validator: &mut Validator,
    path: &str,
    spec: &NetworkPolicySpec,
) {
    if spec.policy_types.as_ref().is_some_and(|types| types.len() > 2) {
        validator
            .add_error(&format!("{path}.policyTypes"), "list Ingress and Egress at most once each");
    }
    let ingress =
        spec.ingress.iter().flatten().map(|rule| ("ingress", "from", &rule.from, &rule.ports));
    let egress = spec.egress.iter().flatten().map(|rule| ("egress", "to", &rule.to, &rule.ports));
    for (index, (direction, peer_field, peers, ports)) in
        ingress.enumerate().chain(egress.enumerate())
    {
        let path = format!("{path}.{direction}[{index}]");
        for (index, peer) in peers.iter().flatten().enumerate() {
            validate_peer(validator, &format!("{path}.{peer_field}[{index}]"), peer);
        }
        for (index, port) in ports.iter().flatten().enumerate() {
            validate_port(validator, &format!("{path}.ports[{index}]"), port);
        }
    }
}

fn validate_port(validator: &mut Validator, path: &str, port: &NetworkPolicyPort) {
    let mut add_error =
        |field: &str, message: String| validator.add_error(&format!("{path}.{field}"), message);
    if let Some(protocol) =
        port.protocol.as_deref().filter(|it| !["TCP", "UDP", "SCTP"].contains(it))
    {
        add_error(
            "protocol",
            format!("{} is not a protocol; use TCP, UDP or SCTP", quote_text(protocol)),
        );
    }
    match &port.port {
        Some(IntOrString::Int(number)) if !(1..=MAX_PORT).contains(number) => {
            add_error("port", format!("{number} is not from 1 to {MAX_PORT}"));
        }
        Some(IntOrString::String(name)) if !is_port_name(name) => add_error(
            "port",
            format!(
                "{} is not a port name; write a number without quotes, or at most {MAX_PORT_NAME_LENGTH} lower-case letters, digits and single '-'",
                quote_text(name)
            ),
        ),
        _ => {}
    }
    match (&port.port, port.end_port) {
        (_, None) => {}
        (Some(IntOrString::Int(first)), Some(last)) if (*first..=MAX_PORT).contains(&last) => {}
        (Some(IntOrString::Int(first)), Some(last)) => {
            add_error("endPort", format!("{last} is not from port, {first}, to {MAX_PORT}"));
        }
        (_, Some(_)) => add_error("endPort", "endPort needs a numeric port".into()),
    }
}

fn is_port_name(name: &str) -> bool {
    name.len() <= MAX_PORT_NAME_LENGTH
        && is_dns_label(name)
        && !name.contains("--")
        && name.contains(char::is_alphabetic)
}

fn validate_peer(validator: &mut Validator, path: &str, peer: &NetworkPolicyPeer) {
    let selectors =
        [("podSelector", &peer.pod_selector), ("namespaceSelector", &peer.namespace_selector)];
    for (field, selector) in selectors {
        selector
            .as_ref()
            .and_then(|selector| validator.compile_selector(&format!("{path}.{field}"), selector));
    }
    match (&peer.ip_block, selectors.iter().any(|(_, selector)| selector.is_some())) {
        (None, true) => {}
        (None, false) => {
            validator.add_error(path, "a peer needs ipBlock, podSelector or namespaceSelector")
        }
        (Some(_), true) => {
            validator.add_error(path, "a peer with ipBlock takes no selector; use two peers")
        }
        (Some(block), false) => validate_ip_block(validator, &format!("{path}.ipBlock"), block),
    }
}

fn validate_ip_block(validator: &mut Validator, path: &str, block: &IPBlock) {
    let Some(network) = parse_cidr(validator, &format!("{path}.cidr"), &block.cidr) else { return };
    for (index, text) in block.except.iter().flatten().enumerate() {
        let path = format!("{path}.except[{index}]");
        if parse_cidr(validator, &path, text)
            .is_some_and(|subnet| !network.strictly_contains(&subnet))
        {
            validator
                .add_error(&path, format!("{text} is not a strict subset of cidr, {}", block.cidr));
        }
    }
}

struct Cidr {
    is_ipv4: bool,
    /// The address, in the most significant bits.
    bits: u128,
    prefix_length: u32,
}

impl Cidr {
    fn parse(text: &str) -> Option<Self> {
        let (address, length) =
            text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
        let (is_ipv4, bits, max_length) = match address.parse().ok()? {
            IpAddr::V4(address) => (true, u128::from(address.to_bits()) << 96, 32),
            IpAddr::V6(address) => (false, address.to_bits(), 128),
        };
        Some(Self {
            is_ipv4,
            bits,
            prefix_length: length.parse().ok().filter(|it| *it <= max_length)?,
        })
    }

    fn strictly_contains(&self, other: &Self) -> bool {
        self.is_ipv4 == other.is_ipv4
            && self.prefix_length < other.prefix_length
            && (self.bits ^ other.bits).leading_zeros() >= self.prefix_length
    }
}

fn parse_cidr(validator: &mut Validator, path: &str, text: &str) -> Option<Cidr> {
    let cidr = Cidr::parse(text);
    let build_message =
        || format!("{} is not a CIDR, such as 10.0.0.0/8 or fd00::/8", quote_text(text));
    validator.reject_if_some(path, cidr.is_none().then(build_message));
    cidr
}
