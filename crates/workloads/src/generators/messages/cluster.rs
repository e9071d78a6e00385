//! Merges the activities of all machines into one stream, by time.

use rand::RngExt;
use rand_distr::Exp1;
use stacksim_core::{
    Arrival, Chain, Chains, Flags, Objects, Op, Request, Time, Workload,
    random::{self, Stream},
};

use super::{
    Messages,
    agenda::{Agenda, Task},
    figures::{
        APPEND_MEAN_BYTES, BURST_REQUESTS, GET_BYTES_PER_S, LOG_BYTES_PER_S, LOG_ROLL_BYTES, POPULARITY_LIFE,
        RUNS_PER_REGION,
    },
    log::Log,
    rows::Rows,
    store::Store,
};

pub(super) struct Requests {
    config: Messages,
    seed: u64,
    /// Made at the first request, which is when the object table is at hand.
    cluster: Option<Cluster>,
}

impl Requests {
    pub fn new(config: Messages, seed: u64) -> Self {
        Self { config, seed, cluster: None }
    }
}

impl Workload for Requests {
    fn next_arrival(&mut self, objects: &mut Objects, chains: &mut Chains) -> Result<Option<Arrival>, String> {
        let cluster = self.cluster.get_or_insert_with(|| Cluster::new(&self.config, self.seed, objects, chains));
        Ok(cluster.next_before(self.config.whole_time(), objects))
    }
}

/// One activity's Poisson arrivals at all machines together, so that a request's cost does not grow with their number.
struct Poisson {
    next: Time,
    mean_gap_ns: f64,
    random: Stream,
}

impl Poisson {
    fn new(rate_per_s: f64, random: Stream) -> Self {
        let mut arrivals = Self { next: Time::ZERO, mean_gap_ns: 1e9 / rate_per_s, random };
        arrivals.advance();
        arrivals
    }

    #[inline]
    fn advance(&mut self) {
        self.next += Time::from_ns_f64(self.mean_gap_ns * self.random.sample::<f64, _>(Exp1));
    }
}

struct Cluster {
    nodes: u16,
    rows: Rows,
    store: Store,
    logs: Vec<Log>,
    agenda: Agenda,
    get_chain: Chain,
    gets: Poisson,
    appends: Poisson,
    /// The machine of the burst of appends that is under way, and how many of them are still to come.
    appending: (u16, u64),
    flushes: Poisson,
    /// Major compactions are evenly spaced. They are few and large, so chance would sway a short run's mix.
    next_major: Time,
    major_gap: Time,
}

impl Cluster {
    fn new(config: &Messages, seed: u64, objects: &mut Objects, chains: &mut Chains) -> Self {
        let stream = |name: &str| random::stream(seed, &format!("workload/{name}"));
        let machines = f64::from(config.nodes) * config.load_share;
        let arrivals = |node_rate_per_s: f64, name| Poisson::new(node_rate_per_s * machines, stream(name));
        let life = POPULARITY_LIFE.divided(config.load_share / config.data_share);
        let (rows, get_chain) = (
            Rows::new(config.data_share, life, RUNS_PER_REGION / config.file_divisor, &mut stream("rows")),
            chains.activity("get"),
        );
        let store = Store::new(config, rows.file_bytes(), stream("store"), objects, chains);
        let (mut agenda, mut logs) = (Agenda::default(), Vec::new());
        let mut appends = arrivals(LOG_BYTES_PER_S / (BURST_REQUESTS * APPEND_MEAN_BYTES) as f64, "appends");
        if config.logging {
            let chain = chains.activity("wal");
            let open = |node| {
                Log::new(
                    Task { node, chain },
                    LOG_ROLL_BYTES / config.file_divisor,
                    objects,
                    &mut agenda,
                    &mut appends.random,
                )
            };
            logs.extend((0..config.nodes).map(open));
        } else {
            appends.next = Time::MAX;
        }
        let major_gap_s = 1.0 / store.majors_per_node_per_s() / machines;
        Self {
            nodes: config.nodes,
            gets: arrivals(GET_BYTES_PER_S / rows.mean_run_bytes() / BURST_REQUESTS as f64, "gets"),
            flushes: arrivals(store.flushes_per_node_per_s(), "flushes"),
            next_major: Time::from_s_f64(major_gap_s / 2.0),
            major_gap: Time::from_s_f64(major_gap_s),
            appends,
            appending: (0, 0),
            rows,
            store,
            logs,
            agenda,
            get_chain,
        }
    }

    fn next_before(&mut self, end: Time, objects: &mut Objects) -> Option<Arrival> {
        loop {
            let planned = self.agenda.next_time();
            let time = planned.min(self.appends.next).min(self.gets.next).min(self.flushes.next).min(self.next_major);
            if time >= end {
                return None;
            } else if time == planned {
                // First on a tie, so that a log is created before it is appended to.
                return self.agenda.take_next();
            } else if time == self.appends.next {
                return Some(Arrival { request: self.append(time, objects), time });
            } else if time == self.gets.next {
                self.plan_gets(time);
            } else if time == self.flushes.next {
                self.flushes.advance();
                self.store.flush(time, objects, &mut self.agenda);
            } else {
                self.next_major += self.major_gap;
                self.store.compact_major(time, objects, &mut self.agenda);
            }
        }
    }

    fn append(&mut self, now: Time, objects: &mut Objects) -> Request {
        if self.appending.1 == 0 {
            self.appending = (self.appends.random.random_range(0..self.nodes), BURST_REQUESTS);
        }
        self.appending.1 -= 1;
        if self.appending.1 == 0 {
            self.appends.advance();
        }
        self.logs[usize::from(self.appending.0)].append(now, objects, &mut self.agenda, &mut self.appends.random)
    }

    fn plan_gets(&mut self, now: Time) {
        self.gets.advance();
        let node = self.gets.random.random_range(0..self.nodes);
        let (region, runs) = self.rows.pick(self.store.regions_per_node(), now, &mut self.gets.random);
        let file = self.store.main_file(node, region, now);
        for run in runs {
            let mut get = Request::new(Op::Read, run.start, run.end - run.start, self.get_chain).on(file);
            get.origin = node;
            self.agenda.add(now, get.with(Flags::OWN_CHECKSUMS));
        }
    }
}
