//! The cores and links of a run's machines. Work takes its turn when it is asked for, so none needs an event.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::{Link, Machine, Nodes, Peer, Time, ledger::Busy};

/// A node in a pipeline passes data on once it has this much, as HDFS's do.
const PACKET_BYTES: u64 = 64 << 10;

/// The machines that one layer instance runs on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub first: u32,
    pub nodes: u32,
    /// The machines from one node to the next: more than one where each node has a cluster of its own below it.
    pub stride: u32,
    pub client: Option<u32>,
}

impl Place {
    #[inline(always)]
    pub fn machine(&self, node: u16) -> u32 {
        let node = u32::from(node);
        self.first + self.stride * if node < self.nodes { node } else { self.wrapped(node) }
    }

    #[inline]
    fn wrapped(&self, node: u32) -> u32 {
        if self.nodes == 1 { 0 } else { node % self.nodes }
    }

    #[inline(always)]
    pub fn machine_of(&self, peer: Peer) -> Option<u32> {
        match peer {
            Peer::Node(node) => Some(self.machine(node)),
            Peer::Client => self.client,
        }
    }

    pub fn node_on(&self, machine: u32) -> Option<u16> {
        let distance = machine.checked_sub(self.first).filter(|distance| distance.is_multiple_of(self.stride))?;
        Some(distance / self.stride).filter(|&node| node < self.nodes).map(|node| node as u16)
    }
}

/// Cores that take work in order of arrival.
#[derive(Clone, Default)]
#[repr(C)]
struct Cores {
    idle_at: Time,
    /// Whether there has been one piece of work since the machine was idle. The lists are then out of date.
    has_had_one: bool,
    count: usize,
    /// The ends of the first work since the machine was idle, each on a core of its own.
    first_ends: Vec<Time>,
    /// When each core is free, once all have been used.
    free_at: BinaryHeap<Reverse<Time>>,
}

impl Cores {
    #[inline(always)]
    fn run(&mut self, now: Time, span: Time) -> Time {
        let mut end = now + span;
        if self.idle_at <= now {
            (self.idle_at, self.has_had_one) = (end, true);
            return end;
        } else if std::mem::take(&mut self.has_had_one) {
            self.first_ends.clear();
            self.first_ends.push(self.idle_at);
            self.free_at.clear();
        }
        if self.first_ends.len() < self.count {
            self.first_ends.push(end);
        } else {
            end = self.queue(end, span);
        }
        self.idle_at = self.idle_at.max(end);
        end
    }

    #[inline(never)]
    fn queue(&mut self, earliest_end: Time, span: Time) -> Time {
        if self.free_at.is_empty() {
            self.free_at.extend(self.first_ends.iter().copied().map(Reverse));
        }
        let mut soonest = self.free_at.peek_mut().expect("a machine has a core");
        let end = earliest_end.max(soonest.0 + span);
        *soonest = Reverse(end);
        end
    }
}

/// Out, and then in.
type Duplex = [Link; 2];

#[derive(Clone)]
#[repr(C, align(64))]
struct Host {
    link: Duplex,
    latency: Time,
    busy: Busy,
    cores: Cores,
    /// If its rack's link has a limit.
    rack: Option<u32>,
}

impl Host {
    #[inline(always)]
    fn occupy_link(&mut self, direction: usize, now: Time, span: Time) -> Time {
        self.busy.link[direction] += span;
        self.link[direction].occupy(now, span)
    }
}

pub(crate) struct Hardware {
    hosts: Vec<Host>,
    racks: Vec<(Duplex, Busy)>,
}

impl Hardware {
    pub fn new(machine: &Machine, count: u32) -> Self {
        let host = Host {
            cores: Cores { count: machine.cores as usize, ..Cores::default() },
            link: [machine.link_rate; 2].map(Link::new),
            latency: machine.link_latency,
            rack: None,
            busy: Busy::default(),
        };
        Self { hosts: vec![host; count as usize], racks: Vec::new() }
    }

    /// Gives a layer's machines the links that it asks for.
    pub fn connect(&mut self, place: &Place, nodes: &Nodes) {
        let first_rack = self.racks.len() as u32;
        if let Some((count, rate)) = nodes.racks {
            self.racks.resize((first_rack + count) as usize, ([rate; 2].map(Link::new), Busy::default()));
        }
        for (node, machine) in (0..).zip((0..place.nodes).map(|node| place.machine(node as u16)).chain(place.client)) {
            let host = &mut self.hosts[machine as usize];
            nodes.link_rate.inspect(|&rate| host.link = [rate; 2].map(Link::new));
            host.latency = nodes.link_latency.unwrap_or(host.latency);
            host.rack = nodes.racks.map(|(count, _)| first_rack + node % count).or(host.rack);
        }
    }

    #[inline]
    pub fn latency(&self, machine: u32) -> Time {
        self.hosts[machine as usize].latency
    }

    /// Returns when the work ends.
    #[inline(always)]
    pub fn compute(&mut self, machine: u32, now: Time, span: Time) -> Time {
        let host = &mut self.hosts[machine as usize];
        host.busy.cores += span;
        host.cores.run(now, span)
    }

    /// Sends bytes that will all have reached the sender by `available`. An end that is no machine has no limit.
    /// Returns when they will all have arrived, and how long they hold a link.
    #[inline(always)]
    pub fn transfer(&mut self, ends: [Option<u32>; 2], now: Time, bytes: u64, available: Time) -> (Time, Time) {
        let Some(machine) = ends[0].or(ends[1]).filter(|_| ends[0] != ends[1]) else { return (available, Time::ZERO) };
        let Host { link: [link, _], latency, .. } = &self.hosts[machine as usize];
        if bytes == 0 {
            return (available + *latency, Time::ZERO);
        }
        let (span, latency) = (link.time_for(bytes), *latency);
        let mut end = available + if bytes > PACKET_BYTES { link.time_for(PACKET_BYTES) } else { span };
        if let Some(sender) = ends[0] {
            end = end.max(self.hosts[sender as usize].occupy_link(0, now, span));
        }
        if let Some(receiver) = ends[1] {
            end = end.max(self.hosts[receiver as usize].occupy_link(1, now, span));
        }
        if !self.racks.is_empty() {
            end = end.max(self.cross_racks(ends, now, bytes));
        }
        (end + latency, span)
    }

    #[inline(never)]
    fn cross_racks(&mut self, ends: [Option<u32>; 2], now: Time, bytes: u64) -> Time {
        let racks = ends.map(|machine| self.hosts[machine? as usize].rack);
        let [Some(from), Some(to)] = racks else { return now };
        let mut carry = |rack: u32, direction: usize| {
            let (link, busy) = &mut self.racks[rack as usize];
            busy.link[direction] += link[direction].time_for(bytes);
            link[direction].carry(now, bytes)
        };
        if from == to { now } else { carry(from, 0).max(carry(to, 1)) }
    }

    /// The work since the last call: that of each machine, and then of each rack.
    pub fn take_busy(&mut self) -> Vec<Busy> {
        let all = self.hosts.iter_mut().map(|host| &mut host.busy).chain(self.racks.iter_mut().map(|rack| &mut rack.1));
        all.map(std::mem::take).collect()
    }
}
