//! The cluster's DataNodes, and the addresses by which the logs know them.

use rustc_hash::FxHashMap;

/// Numbers distinct texts in order of appearance.
#[derive(Default)]
pub(super) struct Numbering(FxHashMap<Box<str>, u32>);

impl Numbering {
    pub fn number(&mut self, text: &str) -> u32 {
        let next = self.0.len() as u32;
        self.0.get(text).copied().unwrap_or_else(|| *self.0.entry(text.into()).or_insert(next))
    }
}

#[derive(Default)]
pub(super) struct Nodes {
    /// By `srvID`.
    pub servers: Numbering,
    /// By `host:port`.
    pub addresses: Numbering,
    hosts: Numbering,
    /// The server on each host that has one; `None` where it has several.
    by_host: FxHashMap<u32, Option<u32>>,
}

impl Nodes {
    pub fn host(&mut self, address: &str) -> u32 {
        self.hosts.number(address.rsplit_once(':').map_or(address, |(host, _)| host))
    }

    /// The numbers of a server and of the host that it was seen on.
    pub fn add(&mut self, id: &str, address: &str) -> (u32, u32) {
        let (server, host) = (self.servers.number(id), self.host(address));
        self.by_host.entry(host).or_insert(Some(server)).take_if(|known| *known != server);
        (server, host)
    }

    /// The server that shares a client's host, if that tells.
    pub fn server_on(&self, host: u32) -> Option<u32> {
        self.by_host.get(&host).copied().flatten()
    }

    /// By server, its node. Nodes go in the order of their ids, so that the order of the logs changes nothing.
    pub fn node_numbers(&self) -> Vec<u16> {
        let mut servers: Vec<_> = self.servers.0.iter().collect();
        servers.sort_unstable();
        let mut nodes = vec![0; servers.len()];
        (0..=u16::MAX).zip(servers).for_each(|(node, (_, &server))| nodes[server as usize] = node);
        nodes
    }
}
