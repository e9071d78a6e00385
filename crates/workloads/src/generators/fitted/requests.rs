//! Draws the requests of a fitted profile.

use rand::RngExt;
use rand_distr::weighted::WeightedIndex;
use rustc_hash::FxHashMap;
use stacksim_core::{
    Arrival, Chain, Chains, Objects, Op, Request, Workload,
    long_run::{Guess, Tempo},
    random::{self, Permutation, Stream, mix},
};
use stacksim_traces::{NewData, Pool};

use super::Fitted;
use crate::generators::arrivals::Clock;

const PAGE_BYTES: u64 = 4096;
const SECTOR_BYTES: u64 = 512;
/// Each lap of a pool has a new order within this many parts, so that data comes back about as soon but not in step.
const SHUFFLED_PARTS: u64 = 8;
/// The pools lie end to end, and are then scattered in up to this many pieces, of at least this many requests.
const PIECES: u64 = 4096;
const PIECE_REQUESTS: u64 = 16;

/// The room for one of a pool's requests.
pub(super) fn slot_bytes(pool: &Pool) -> u64 {
    pool.request_bytes[0].max(pool.request_bytes[1]).max(pool.touched_bytes).next_multiple_of(PAGE_BYTES)
}

/// A pool's place, and how far round it has come.
struct Laps<'a> {
    pool: &'a Pool,
    start_bytes: u64,
    run_requests: u64,
    /// With none, it is too small to hold a request, and repeats the last of its size.
    runs: u64,
    begun_runs: u64,
    /// For a pool of new data, its runs in the length of the trace.
    runs_per_pass: Option<f64>,
}

impl Laps<'_> {
    fn next_run_start(&mut self, new_data: &NewData) -> u64 {
        let (lap, place) = match self.runs_per_pass {
            Some(exact) => {
                let whole = exact.ceil().max(1.0) as u64;
                let (pass, own) = (self.begun_runs / whole, self.begun_runs % whole);
                let copy = new_data.copy_of(self.start_bytes ^ own, pass, whole as f64 / exact);
                (0, (copy % self.runs).wrapping_mul(whole).wrapping_add(own) % self.runs)
            }
            None => (self.begun_runs / self.runs, self.begun_runs % self.runs),
        };
        self.begun_runs += 1;
        let part_runs = self.runs.div_ceil(SHUFFLED_PARTS);
        let first = place / part_runs * part_runs;
        let order = Permutation::new(part_runs.min(self.runs - first), mix(lap ^ mix(self.start_bytes + first)));
        self.start_bytes + (first + order.forward(place - first)) * self.run_requests * slot_bytes(self.pool)
    }
}

pub(super) struct Requests<'a> {
    left: u64,
    clock: Clock,
    draws: Stream,
    pools: Vec<Laps<'a>>,
    new_data: NewData,
    choice: WeightedIndex<f64>,
    /// The run under way: its pool, its kind, where it goes on, and the requests that it has left.
    run: (usize, Op, u64, u64),
    /// By the size of its slot, where the last request began.
    last_starts: FxHashMap<u64, u64>,
    flush_every: Option<u64>,
    unflushed_writes: u64,
    span_bytes: u64,
    piece_bytes: u64,
    pieces: Permutation,
}

impl<'a> Requests<'a> {
    pub fn new(
        config: &'a Fitted,
        requests: u64,
        scale: f64,
        span_bytes: u64,
        tempo: Tempo,
        guess: Guess,
        seed: u64,
    ) -> Self {
        let all = &config.learnt.pools;
        let reused_bytes = all.iter().filter_map(|pool| pool.data_bytes).map(|bytes| bytes as f64 * scale).sum::<f64>();
        let pace = |pool: &Pool| pool.share * slot_bytes(pool) as f64;
        let new_pace: f64 = all.iter().filter(|pool| pool.data_bytes.is_none()).map(pace).sum();
        let mut end_bytes = 0;
        let lay_out = |pool: &'a Pool| {
            // New data has all the other addresses.
            let (bytes, slot) = match pool.data_bytes {
                Some(bytes) => (bytes as f64 * scale, pool.touched_bytes),
                None => ((span_bytes as f64 - reused_bytes) * pace(pool) / new_pace, slot_bytes(pool)),
            };
            let slots = (bytes / slot as f64).round() as u64;
            let run_requests = pool.run.min(slots / SHUFFLED_PARTS).max(1);
            let traced_runs = config.learnt.requests as f64 * pool.share / run_requests as f64;
            let (runs, runs_per_pass) =
                (slots / run_requests, pool.data_bytes.is_none().then_some(traced_runs * scale));
            let laps = Laps { pool, start_bytes: end_bytes, run_requests, runs, begun_runs: 0, runs_per_pass };
            end_bytes += slots * slot_bytes(pool);
            laps
        };
        let pools = Vec::from_iter(all.iter().map(lay_out));
        let weights = pools.iter().map(|laps| laps.pool.share / laps.run_requests as f64);
        let longest_bytes = all.iter().map(slot_bytes).max().unwrap_or(PAGE_BYTES);
        let piece_bytes = (span_bytes / PIECES).next_multiple_of(PAGE_BYTES).max(PIECE_REQUESTS * longest_bytes);
        Self {
            left: requests,
            clock: Clock::new(&config.offered(), tempo, seed),
            draws: random::stream(seed, "workload/ops"),
            choice: WeightedIndex::new(weights).expect("a profile has been checked to have requests"),
            pools,
            new_data: NewData::new(config.learnt.new_data_decay, guess, seed),
            run: (0, Op::Read, 0, 0),
            last_starts: FxHashMap::default(),
            flush_every: config.learnt.flush_every.filter(|&writes| writes > 0),
            unflushed_writes: 0,
            span_bytes,
            piece_bytes,
            pieces: Permutation::new((span_bytes / piece_bytes).max(1), mix(seed)),
        }
    }

    fn begin_run(&mut self) {
        let index = self.draws.sample(&self.choice);
        let laps = &mut self.pools[index];
        let op = if self.draws.random_bool(laps.pool.read_share) { Op::Read } else { Op::Write };
        let start = match laps.runs {
            0 => self.last_starts.get(&slot_bytes(laps.pool)).copied().unwrap_or(laps.start_bytes),
            _ => laps.next_run_start(&self.new_data),
        };
        self.run = (index, op, start, laps.run_requests);
    }

    fn scattered(&self, offset: u64) -> u64 {
        let piece = offset / self.piece_bytes;
        let is_whole = piece < self.span_bytes / self.piece_bytes;
        if is_whole { self.pieces.forward(piece) * self.piece_bytes + offset % self.piece_bytes } else { offset }
    }

    fn next_transfer(&mut self) -> Request {
        if self.run.3 == 0 {
            self.begin_run();
        }
        let (index, op, start, left) = self.run;
        let pool = self.pools[index].pool;
        let bytes = pool.request_bytes[usize::from(op == Op::Write)].min(self.span_bytes);
        self.run = (index, op, start + bytes.max(PAGE_BYTES), left - 1);
        self.last_starts.insert(slot_bytes(pool), start);
        self.unflushed_writes += u64::from(op == Op::Write);
        let is_aligned = pool.touched_bytes <= bytes.next_multiple_of(PAGE_BYTES) || !bytes.is_multiple_of(PAGE_BYTES);
        let offset = self.scattered(start % self.span_bytes) + if is_aligned { 0 } else { SECTOR_BYTES };
        Request::new(op, offset.min((self.span_bytes - bytes) / SECTOR_BYTES * SECTOR_BYTES), bytes, Chain::USER)
    }
}

impl Workload for Requests<'_> {
    fn next_arrival(&mut self, _: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let request = if self.flush_every == Some(self.unflushed_writes) {
            self.unflushed_writes = 0;
            Request::new(Op::Flush, 0, 0, Chain::USER)
        } else {
            self.next_transfer()
        };
        Ok(Some(Arrival { request, time: self.clock.next_call(u64::from(request.op != Op::Flush)) }))
    }
}
