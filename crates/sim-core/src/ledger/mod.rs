//! Counts every request at every boundary, so that no model can misreport what it sent.

mod attribution;
mod latency;
mod overload;
mod request_samples;
mod summary;
mod timeline;

use std::collections::BTreeMap;

use attribution::Attribution;
use latency::LatencyTable;
use request_samples::RequestSamples;
pub(crate) use summary::RunFacts;
use timeline::{Recorder, Sample};

use crate::{Chain, Control, Layer, Op, Request, Status, Time, Traffic, grow_to};

/// One layer, over all its instances. Traffic is by chain.
#[derive(Default)]
struct LayerBook {
    incoming: Vec<Traffic>,
    outgoing: Vec<Traffic>,
    latency: LatencyTable,
}

#[derive(Default)]
struct InstanceBook {
    layer: usize,
    lanes: u64,
    incoming: Traffic,
    outgoing: Traffic,
    finished: u64,
    latency_sum_ns: u128,
    max_latency: Time,
    busy_ns: u128,
    settling_busy_ns: u128,
}

#[derive(Default)]
struct WorkloadBook {
    requests: u64,
    traffic: Traffic,
    failed: BTreeMap<Status, u64>,
    latency: LatencyTable,
    latency_sum_ns: u128,
    /// The longest latency since the timeline's last sample.
    recent_max_latency: Time,
}

pub(crate) struct Ledger {
    layers: Vec<LayerBook>,
    instances: Vec<InstanceBook>,
    workload: WorkloadBook,
    attribution: Attribution,
    timeline: Recorder,
    pub request_samples: RequestSamples,
    /// [`Time::MAX`] until each has happened.
    measured_from: Time,
    workload_end: Time,
    last_issue: Time,
    had_warm_up: bool,
}

impl Ledger {
    /// `instances` gives each one's layer and lanes.
    pub fn new(layers: usize, instances: impl Iterator<Item = (u32, u64)>) -> Self {
        Self {
            layers: (0..layers).map(|_| LayerBook::default()).collect(),
            instances: instances
                .map(|(layer, lanes)| InstanceBook { layer: layer as usize, lanes, ..Default::default() })
                .collect(),
            workload: WorkloadBook::default(),
            attribution: Attribution::new(layers),
            timeline: Recorder::default(),
            request_samples: RequestSamples::default(),
            measured_from: Time::MAX,
            workload_end: Time::MAX,
            last_issue: Time::ZERO,
            had_warm_up: false,
        }
    }

    pub fn begin_measuring(&mut self, now: Time, had_warm_up: bool) {
        self.measured_from = now;
        self.had_warm_up = had_warm_up;
        self.timeline.start(now);
    }

    pub fn end_workload(&mut self, now: Time) {
        self.workload_end = now;
        self.timeline.end_workload();
    }

    #[inline]
    pub fn is_measuring(&self) -> bool {
        self.measured_from != Time::MAX
    }

    #[inline]
    pub fn counts(&self, chain: Chain) -> bool {
        self.is_measuring() && !chain.is_warm_up()
    }

    #[inline]
    pub fn note_issue(&mut self, now: Time) {
        self.last_issue = now;
    }

    #[inline]
    pub fn count_incoming(&mut self, instance: u32, layer: u32, request: &Request) {
        if self.counts(request.chain) {
            self.instances[instance as usize].incoming.count(request.op, 1, request.length);
            grow_to(&mut self.layers[layer as usize].incoming, request.chain.index()).count(
                request.op,
                1,
                request.length,
            );
        }
    }

    #[inline]
    pub fn count_outgoing(&mut self, instance: u32, layer: u32, op: Op, requests: u64, bytes: u64, chain: Chain) {
        if self.counts(chain) {
            self.instances[instance as usize].outgoing.count(op, requests, bytes);
            grow_to(&mut self.layers[layer as usize].outgoing, chain.index()).count(op, requests, bytes);
        }
    }

    #[inline]
    pub fn count_busy(&mut self, instance: u32, span: Time) {
        if self.is_measuring() {
            let book = &mut self.instances[instance as usize];
            let total = if self.workload_end == Time::MAX { &mut book.busy_ns } else { &mut book.settling_busy_ns };
            *total += u128::from(span.ns());
        }
    }

    #[inline]
    pub fn count_latency(
        &mut self,
        instance: u32,
        layer: u32,
        request: &Request,
        activity: usize,
        issued: Time,
        now: Time,
    ) {
        if issued < self.measured_from || request.chain.is_warm_up() || request.op == Op::Control(Control::Settle) {
            return;
        }
        let latency = now - issued;
        self.layers[layer as usize].latency.record(activity, request.op, latency);
        let book = &mut self.instances[instance as usize];
        book.finished += 1;
        book.latency_sum_ns += u128::from(latency.ns());
        book.max_latency = book.max_latency.max(latency);
    }

    /// Counts a finished request of the workload, which waited `unissued` at the source and `in_stack` after that.
    #[inline]
    pub fn count_workload(
        &mut self,
        request: &Request,
        status: Status,
        activity: usize,
        unissued: Time,
        in_stack: Time,
        (below_ns, below_total_ns): (&[u64], u64),
    ) {
        if request.chain.is_warm_up() {
            return;
        }
        let (book, latency) = (&mut self.workload, unissued + in_stack);
        book.requests += 1;
        book.traffic.count(request.op, 1, request.length);
        if status != Status::Ok {
            *book.failed.entry(status).or_default() += 1;
        }
        book.latency.record(activity, request.op, latency);
        book.latency_sum_ns += u128::from(latency.ns());
        book.recent_max_latency = book.recent_max_latency.max(latency);
        self.attribution.record(latency, unissued.ns(), in_stack.ns() - below_total_ns, below_ns);
    }

    #[inline]
    pub fn next_sample(&self) -> Time {
        self.timeline.next_sample()
    }

    /// Takes every timeline sample that is due by `time`. Nothing has happened since the first of them.
    #[cold]
    pub fn sample_until(&mut self, time: Time, instances: &[Box<dyn Layer>]) {
        let sample = self.sample(instances);
        self.timeline.record_until(time, sample);
    }

    fn sample(&mut self, instances: &[Box<dyn Layer>]) -> Sample {
        let mut sample = Sample {
            end: Time::ZERO,
            requests: self.workload.requests,
            latency_sum_ns: self.workload.latency_sum_ns,
            max_latency: std::mem::take(&mut self.workload.recent_max_latency),
            traffic: vec![self.workload.traffic],
            gauges: Default::default(),
        };
        sample.traffic.extend(self.layers.iter().flat_map(|book| [total(&book.incoming), total(&book.outgoing)]));
        for (instance, book) in instances.iter().zip(&self.instances) {
            instance.gauges(&mut |name, level| {
                let (sum, count) = sample.gauges.entry((book.layer, name)).or_default();
                (*sum, *count) = (*sum + level, *count + 1.0);
            });
        }
        sample
    }
}

fn total(by_chain: &[Traffic]) -> Traffic {
    by_chain.iter().fold(Traffic::default(), Traffic::plus)
}
