//! Counts every request at every boundary, so that no model can misreport what it sent.

mod attribution;
mod backlog;
mod facts;
mod gauges;
mod histogram;
mod hours;
mod latency;
mod latency_log;
mod machines;
mod overload;
mod request_samples;
mod summary;
mod tails;
mod tally;
mod timeline;
mod watch;

use std::collections::BTreeMap;

use attribution::Attribution;
pub(crate) use backlog::Troughs;
pub(crate) use facts::{LayerFacts, Reporter, RunFacts};
use gauges::Gauges;
pub(crate) use histogram::Distribution;
pub(crate) use latency::LatencyTable;
use latency::cell_of;
pub use latency_log::{LatencyLog, LatencySink};
use request_samples::RequestSamples;
use tails::Tails;
use tally::{Kind, Tally, total};
use timeline::{Recorder, Sample};
pub(crate) use watch::Totals;

use crate::{Chain, Chains, Control, Op, Request, Status, Time, grow_to};

/// The work that a machine or a rack has been given.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Busy {
    pub cores: Time,
    /// Out, and then in.
    pub link: [Time; 2],
}

/// Where a request's latency will be counted, if anywhere.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket(u32);

impl Ticket {
    pub const UNCOUNTED: Self = Self(u32::MAX - 1);
    /// That of a request that was in flight when a long run's warm-up ended.
    pub const DISOWNED: Self = Self(u32::MAX);
}

/// One layer, over all its instances. Traffic is by chain.
#[derive(Default)]
struct LayerBook {
    incoming: Vec<Tally>,
    media: Vec<Tally>,
    /// The layer whose incoming traffic is what this one sends.
    below: Option<usize>,
    latency: LatencyTable,
    /// Its own writes that failed, and that no request hears of.
    lost_writes: u64,
    cpu: Time,
}

/// What a read or a write changes comes first, and fills one line of the processor's cache.
#[derive(Default)]
#[repr(C, align(64))]
struct InstanceBook {
    latency_sum_ns: u128,
    finished: u64,
    max_latency: Time,
    incoming: Tally,
    /// Its media traffic, and at the end also what its children received.
    outgoing: Tally,
    layer: usize,
    lanes: u64,
    busy_ns: u128,
    settling_busy_ns: u128,
}

impl InstanceBook {
    #[inline(always)]
    fn count_latency(&mut self, latency: Time) {
        self.finished += 1;
        self.latency_sum_ns += u128::from(latency.ns());
        self.max_latency = self.max_latency.max(latency);
    }
}

#[derive(Default)]
struct WorkloadBook {
    requests: u64,
    traffic: Tally,
    /// Of the times and order of the completions.
    fingerprint: u64,
    failed: BTreeMap<Status, u64>,
    latency: LatencyTable,
    latency_sum_ns: u128,
    /// The longest latency since the timeline's last sample.
    recent_max_latency: Time,
    recent_tails: Tails,
}

pub(crate) struct Ledger {
    layers: Vec<LayerBook>,
    instances: Vec<InstanceBook>,
    pub gauges: Gauges,
    /// What they did for the measured workload.
    machines: Vec<Busy>,
    workload: WorkloadBook,
    hours: Option<Box<hours::Hours>>,
    attribution: Attribution,
    timeline: Recorder,
    pub request_samples: RequestSamples,
    pub latency_log: Option<LatencyLog>,
    /// [`Time::MAX`] until each has happened.
    measured_from: Time,
    workload_end: Time,
    last_issue: Time,
    had_warm_up: bool,
    is_counting: bool,
    is_long_run: bool,
    /// Whether the times of failures and the like never start to count.
    is_uneventful: bool,
}

impl Ledger {
    /// `below` gives the layer below each layer, and `instances` each one's layer and lanes.
    pub fn new(below: Vec<Option<usize>>, instances: impl Iterator<Item = (u32, u64)>) -> Self {
        let (layers, instances) = (below.len(), Vec::from_iter(instances));
        Self {
            layers: below.into_iter().map(|below| LayerBook { below, ..Default::default() }).collect(),
            gauges: Gauges::new(instances.iter().map(|instance| instance.0).collect()),
            instances: instances
                .into_iter()
                .map(|(layer, lanes)| InstanceBook { layer: layer as usize, lanes, ..Default::default() })
                .collect(),
            machines: Vec::new(),
            workload: WorkloadBook::default(),
            hours: None,
            attribution: Attribution::new(layers),
            timeline: Recorder::default(),
            request_samples: RequestSamples::default(),
            latency_log: None,
            measured_from: Time::MAX,
            workload_end: Time::MAX,
            last_issue: Time::ZERO,
            had_warm_up: false,
            is_counting: false,
            is_long_run: false,
            is_uneventful: false,
        }
    }

    pub fn begin_measuring(&mut self, now: Time, had_warm_up: bool) {
        (self.measured_from, self.is_counting) = (now, true);
        self.had_warm_up = had_warm_up;
        self.timeline.start(now);
    }

    pub fn end_workload(&mut self, now: Time, machines: Vec<Busy>) {
        (self.workload_end, self.machines) = (now, machines);
        if self.is_long_run { self.timeline.stop() } else { self.timeline.end_workload() }
    }

    #[inline]
    pub fn has_workload_ended(&self) -> bool {
        self.workload_end != Time::MAX
    }

    #[inline(always)]
    pub fn count_cpu(&mut self, layer: u32, span: Time) {
        if self.is_counting && !self.has_workload_ended() {
            self.layers[layer as usize].cpu += span;
        }
    }

    #[inline]
    pub fn is_measuring(&self) -> bool {
        self.measured_from != Time::MAX
    }

    #[inline]
    pub fn counts(&self, chain: Chain) -> bool {
        self.is_counting && !chain.is_warm_up()
    }

    /// Whether work that starts now belongs to a warm-up, and is to be left out whenever it is done.
    #[inline]
    pub fn marks_warm_up(&self) -> bool {
        !self.is_counting && !self.is_long_run
    }

    #[inline]
    pub fn start(&self) -> Option<Time> {
        let has_started = self.is_measuring() && !self.is_uneventful;
        if self.is_long_run { has_started.then_some(self.measured_from) } else { Some(Time::ZERO) }
    }

    #[inline]
    pub fn note_issue(&mut self, now: Time) {
        self.last_issue = now;
    }

    #[inline(always)]
    pub fn count_incoming(&mut self, instance: u32, layer: u32, request: &Request, chains: &Chains) -> Ticket {
        if !self.counts(request.chain) || request.op == Op::Control(Control::Settle) {
            return Ticket::UNCOUNTED;
        }
        let kind = Kind::of(request.op);
        self.instances[instance as usize].incoming.count(kind, 1, request.length);
        grow_to(&mut self.layers[layer as usize].incoming, request.chain.index()).count(kind, 1, request.length);
        Ticket(cell_of(chains.activity_index(request.chain), kind))
    }

    /// Counts a request that was served at once, as sent and as finished.
    #[inline(always)]
    pub fn count_served(&mut self, instance: u32, layer: u32, request: &Request, latency: Time, chains: &Chains) {
        if self.counts(request.chain) {
            let (kind, own, all) =
                (Kind::of(request.op), &mut self.instances[instance as usize], &mut self.layers[layer as usize]);
            own.incoming.count(kind, 1, request.length);
            own.count_latency(latency);
            grow_to(&mut all.incoming, request.chain.index()).count(kind, 1, request.length);
            all.latency.record(cell_of(chains.activity_index(request.chain), kind), latency);
        }
    }

    #[inline]
    pub fn count_media(&mut self, instance: u32, op: Op, parts: &[(Chain, u64)]) {
        let kind = Kind::of(op);
        for (index, &(chain, bytes)) in parts.iter().enumerate() {
            if self.counts(chain) {
                let (book, requests) = (&mut self.instances[instance as usize], u64::from(index == 0));
                book.outgoing.count(kind, requests, bytes);
                grow_to(&mut self.layers[book.layer].media, chain.index()).count(kind, requests, bytes);
            }
        }
    }

    #[cold]
    pub fn count_lost_write(&mut self, instance: u32) {
        self.layers[self.instances[instance as usize].layer].lost_writes += 1;
    }

    /// Counts what `child` has received as sent by `parent`, once the run is over.
    pub fn count_as_sent(&mut self, parent: usize, child: usize) {
        let received = self.instances[child].incoming;
        self.instances[parent].outgoing.add(&received);
    }

    /// By chain, what a layer has sent down or done to its media.
    fn outgoing(&self, layer: usize) -> Vec<Tally> {
        let mut by_chain = self.layers[layer].media.clone();
        for (chain, sent) in self.layers[layer].below.iter().flat_map(|&below| &self.layers[below].incoming).enumerate()
        {
            grow_to(&mut by_chain, chain).add(sent);
        }
        by_chain
    }

    #[inline]
    pub fn count_busy(&mut self, instance: u32, span: Time) {
        if self.is_counting {
            let book = &mut self.instances[instance as usize];
            let total = if self.workload_end == Time::MAX { &mut book.busy_ns } else { &mut book.settling_busy_ns };
            *total += u128::from(span.ns());
        }
    }

    #[inline(always)]
    pub fn count_latency(&mut self, instance: u32, layer: u32, ticket: Ticket, latency: Time) {
        if ticket.0 >= Ticket::UNCOUNTED.0 {
            return;
        }
        self.layers[layer as usize].latency.record(ticket.0, latency);
        self.instances[instance as usize].count_latency(latency);
    }

    /// Counts a finished request of the workload, which waited `unissued` at the source and `in_stack` after that.
    #[inline]
    pub fn count_workload(
        &mut self,
        request: &Request,
        status: Status,
        chains: &Chains,
        [arrival, unissued, in_stack]: [Time; 3],
        (below_ns, below_total_ns): (&[u64], u64),
    ) {
        if request.chain.is_warm_up() {
            return;
        }
        let (book, latency, activity) = (&mut self.workload, unissued + in_stack, chains.activity_index(request.chain));
        if let Some(log) = self.latency_log.as_ref().filter(|_| self.measured_from != Time::MAX) {
            let since = Time::from_ns(arrival.ns().saturating_sub(self.measured_from.ns()));
            log.lock().record(since, request, chains.activity_name(request.chain), status, latency);
        }
        book.requests += 1;
        let kind = Kind::of(request.op);
        book.traffic.count(kind, 1, request.length);
        let completion = latency.ns() ^ request.offset.rotate_left(32) ^ status as u64;
        book.fingerprint = (book.fingerprint.rotate_left(23) ^ completion).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if status != Status::Ok {
            *book.failed.entry(status).or_default() += 1;
        }
        book.latency.record(cell_of(activity, kind), latency);
        if let Some(hours) = &mut self.hours {
            hours.record(arrival, cell_of(activity, kind), latency);
        }
        book.latency_sum_ns += u128::from(latency.ns());
        book.recent_max_latency = book.recent_max_latency.max(latency);
        book.recent_tails.record(kind, latency);
        self.attribution.record(latency, unissued.ns(), in_stack.ns() - below_total_ns, below_ns);
    }

    #[inline]
    pub fn next_sample(&self) -> Time {
        self.timeline.next_sample()
    }

    /// Takes every timeline sample that is due by `time`. Nothing has happened since the first of them.
    #[cold]
    pub fn sample_until(&mut self, time: Time, instances: &[impl Reporter]) {
        let sample = self.sample(instances);
        self.timeline.record_until(time, sample);
    }

    fn sample(&mut self, instances: &[impl Reporter]) -> Sample {
        let mut sample = Sample {
            end: Time::ZERO,
            requests: self.workload.requests,
            latency_sum_ns: self.workload.latency_sum_ns,
            max_latency: std::mem::take(&mut self.workload.recent_max_latency),
            tails: std::mem::take(&mut self.workload.recent_tails),
            traffic: vec![self.workload.traffic.traffic()],
            gauges: self.gauges.read(instances),
        };
        let incoming = Vec::from_iter(self.layers.iter().map(|book| Tally::sum(&book.incoming)));
        for (book, received) in self.layers.iter().zip(&incoming) {
            let mut sent = Tally::sum(&book.media);
            book.below.inspect(|&below| sent.add(&incoming[below]));
            sample.traffic.extend([received.traffic(), sent.traffic()]);
        }
        sample
    }
}
