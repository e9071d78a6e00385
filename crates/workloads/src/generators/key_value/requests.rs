//! Draws the requests of a key-value workload.

use rand::{Rng, RngExt, SeedableRng};
use rand_distr::Zipf;
use stacksim_core::{
    Argument, Arrival, Chain, Chains, Flags, Objects, Op, Request, SizeMix, Time, Workload,
    long_run::Setting,
    random::{self, Permutation, Stream},
    spread_key,
};

use super::{FamilyKeys, KeyValue, Pattern, ScanLengths};
use crate::generators::{
    arrivals::Clock,
    pattern::{Picker, Shrunk},
    popularity::merged_gap,
};

enum Chooser {
    Any(Picker),
    Inserting { order: Permutation, inserted: u64 },
}

/// The keys of one family, or of all if a request takes in its whole row.
struct Rows {
    argument: Argument,
    request_share: f64,
    count: u64,
    /// From one key to the next.
    stride: u64,
    /// The real keys that each stands for.
    merged_keys: f64,
    columns: Vec<(u32, SizeMix)>,
    mean_bytes: u64,
    are_alike: bool,
    chooser: Chooser,
}

impl Rows {
    fn new(config: &KeyValue, families: &[FamilyKeys], full_count: u64, setting: &Setting, keys: &mut Stream) -> Self {
        let (count, columns) = (families[0].key_count(), Vec::from_iter(families.iter().map(FamilyKeys::columns)));
        let value_bytes: u64 = columns.iter().map(|(count, sizes)| u64::from(*count) * sizes.mean_bytes()).sum();
        let (mean_bytes, life) = (config.key_size.0 + value_bytes, config.popularity_life);
        let shrunk = Shrunk { full_count, merged_gap: merged_gap(&setting.stack, 1.0, count, mean_bytes) };
        let chooser = match config.pattern {
            Pattern::Uniform => Chooser::Any(Picker::Uniform { count }),
            Pattern::Sequential => Chooser::Any(Picker::Sequential { count, next: 0 }),
            Pattern::Zipf => Chooser::Any(Picker::zipf(count, config.zipf_exponent, Some(shrunk), life, keys)),
            Pattern::HotCold | Pattern::Exponential => {
                let shares = [config.hot_share, config.hot_request_share];
                Chooser::Any(Picker::skewed(count, config.pattern == Pattern::Exponential, shares, life, keys))
            }
            Pattern::Unique | Pattern::Latest => Chooser::Inserting {
                order: Permutation::new(count, keys.next_u64()),
                inserted: if config.preload && config.pattern == Pattern::Latest { count } else { 0 },
            },
        };
        Self {
            argument: Argument::KeyBytes(config.key_size.0 as u32),
            request_share: families[0].request_share(),
            count,
            stride: spread_key(1, count),
            merged_keys: full_count as f64 / count as f64,
            are_alike: columns.iter().all(|column| column.1.is_fixed()),
            columns,
            mean_bytes,
            chooser,
        }
    }

    /// The key and values of a row that is being put.
    #[inline]
    fn draw_bytes(&self, key_bytes: u64, random: &mut Stream) -> u64 {
        if self.are_alike {
            return self.mean_bytes;
        }
        let values = self.columns.iter().flat_map(|(count, sizes)| std::iter::repeat_n(sizes, *count as usize));
        key_bytes + values.map(|sizes| sizes.draw(random)).sum::<u64>()
    }
}

pub(super) struct Requests {
    config: KeyValue,
    left: u64,
    clock: Clock,
    rows: Vec<Rows>,
    keys: Stream,
    ops: Stream,
    call: (Op, Time),
    left_in_call: u64,
    new_keys: u64,
}

impl Requests {
    /// `config` may be a miniature of `full`.
    pub fn new(config: KeyValue, full: &KeyValue, setting: &Setting, seed: u64) -> Self {
        let (families, mut keys) = (&config.parsed_families, random::stream(seed, "workload/keys"));
        let are_apart = families[0].share.is_some();
        let groups = (0..).zip(families.chunks(if are_apart { 1 } else { families.len() }));
        let rows = groups.map(|(index, group): (u16, _)| {
            let rows =
                Rows::new(&config, group, full.parsed_families[usize::from(index)].key_count(), setting, &mut keys);
            if are_apart {
                Rows { argument: Argument::InFamily(config.key_size.0 as u32, index), ..rows }
            } else {
                rows
            }
        });
        Self {
            rows: rows.collect(),
            left: config.requests,
            clock: Clock::new(&config.offered(), setting.tempo, seed),
            config,
            keys,
            ops: random::stream(seed, "workload/ops"),
            call: (Op::Put, Time::ZERO),
            left_in_call: 0,
            new_keys: 0,
        }
    }

    /// The shares count single requests, so a call of puts and deletes is drawn `batch` times less often.
    fn begin_call(&mut self) {
        let config = &self.config;
        let read_share = config.read_share.get() + config.scan_share.get();
        let draw = self.ops.random::<f64>() * (read_share + (1.0 - read_share).max(0.0) / f64::from(config.batch));
        let op = match draw {
            _ if draw < config.read_share.get() => Op::Get,
            _ if draw < read_share => Op::Scan,
            _ => Op::Put,
        };
        self.left_in_call = if op == Op::Put { self.left.min(config.batch.into()) } else { 1 };
        self.call = (op, self.clock.next_call(self.left_in_call));
    }

    /// Whether a draw falls within `share` of a `whole`. Nothing is drawn for an empty share.
    #[inline]
    fn falls_in(&mut self, share: f64, whole: f64) -> bool {
        share > 0.0 && self.ops.random::<f64>() * whole < share
    }

    #[inline]
    fn choose_rows(&mut self) -> usize {
        if self.rows.len() == 1 {
            return 0;
        }
        let mut draw = self.ops.random::<f64>() * self.rows.iter().map(|rows| rows.request_share).sum::<f64>();
        let is_reached = |rows: &Rows| {
            draw -= rows.request_share;
            draw < 0.0
        };
        self.rows.iter().position(is_reached).unwrap_or(0)
    }

    fn key(&mut self, rows: usize, is_insert: bool) -> u64 {
        let (config, Rows { count, stride, merged_keys, chooser, .. }) = (&self.config, &mut self.rows[rows]);
        let (count, stride) = (*count, *stride);
        let (order, inserted) = match chooser {
            Chooser::Any(_) if is_insert => {
                self.new_keys += 1;
                return self.keys.random_range(0..count) * stride + 1 + self.new_keys % (stride - 1);
            }
            Chooser::Any(picker) => return picker.pick(&mut self.keys, self.call.1) * stride,
            Chooser::Inserting { order, inserted } => (order, inserted),
        };
        let held = if config.preload { count.max(*inserted) } else { (*inserted).max(1) };
        let turn = match (is_insert, config.pattern) {
            (true, _) => std::mem::replace(inserted, *inserted + 1),
            (_, Pattern::Latest) => {
                let ranks =
                    Zipf::new(held as f64 * *merged_keys, config.zipf_exponent).expect("the exponent has been checked");
                held.saturating_sub((self.keys.sample(ranks) / *merged_keys).ceil() as u64)
            }
            _ => self.keys.random_range(0..held),
        };
        // Once every key has had its turn, new ones go just after them.
        order.forward(turn % count) * stride + turn / count
    }

    /// It lies just before one of the rows, where no new key reaches.
    fn absent_key(&mut self, rows: usize) -> u64 {
        let Rows { count, stride, .. } = self.rows[rows];
        self.keys.random_range(0..count) * stride + self.keys.random_range(stride / 2..stride)
    }

    fn put(&mut self, rows: usize) -> Request {
        let is_insert = match self.config.insert_share {
            Some(share) => self.falls_in(share.get(), self.config.put_share()),
            None => matches!(self.rows[rows].chooser, Chooser::Inserting { .. }),
        };
        let key_bytes = self.config.key_size.0;
        let row_bytes = self.rows[rows].draw_bytes(key_bytes, &mut self.ops);
        let length = self.config.update_size.filter(|_| !is_insert).map_or(row_bytes, |size| key_bytes + size.0);
        let mut put = Request::new(Op::Put, row_bytes.saturating_sub(length), length, Chain::USER);
        put.target = self.key(rows, is_insert);
        put
    }
}

impl Workload for Requests {
    fn next_arrival(&mut self, _: &mut Objects, _: &mut Chains) -> Result<Option<Arrival>, String> {
        if self.left == 0 {
            return Ok(None);
        }
        if self.left_in_call == 0 {
            self.begin_call();
        }
        (self.left, self.left_in_call) = (self.left - 1, self.left_in_call - 1);
        let ((op, time), rows, delete_share) = (self.call, self.choose_rows(), self.config.delete_share.get());
        let mut request = if op == Op::Put && !self.falls_in(delete_share, delete_share + self.config.put_share()) {
            self.put(rows)
        } else {
            let is_absent = op == Op::Get && self.falls_in(self.config.absent_share.get(), 1.0);
            let most_rows = u64::from(self.config.scan_rows);
            let (op, row_count) = match op {
                Op::Scan if self.config.scan_lengths == ScanLengths::Uniform => {
                    (op, self.ops.random_range(1..=most_rows))
                }
                Op::Scan => (op, most_rows),
                Op::Get => (op, u64::from(!is_absent)),
                _ => (Op::Delete, 0),
            };
            let mut request = Request::new(op, 0, row_count * self.rows[rows].mean_bytes, Chain::USER);
            request.target = if is_absent { self.absent_key(rows) } else { self.key(rows, false) };
            if op == Op::Get && !is_absent && !self.rows[rows].are_alike {
                // A cache that fetches the row must find it the same size each time.
                request.length =
                    self.rows[rows].draw_bytes(self.config.key_size.0, &mut Stream::seed_from_u64(request.target));
            }
            request
        };
        request.argument = self.rows[rows].argument;
        request.flags = if self.left_in_call > 0 { Flags::BATCH_CONTINUES } else { Flags::NONE };
        Ok(Some(Arrival { request, time }))
    }
}
