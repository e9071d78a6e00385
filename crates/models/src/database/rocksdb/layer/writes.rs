//! Puts and deletes: from a client call to the log and the memtable, unless they must stall.

use stacksim_core::{Context, Op, Request, RequestId, Time};

use super::{Family, Pressure, Store, Topic};
use crate::database::{
    lsm::{Database, Rows},
    rocksdb::format,
};

/// RocksDB holds a value's length in 32 bits.
const MAX_ROW_BYTES: u64 = 3 << 30;

pub(super) type Call = Vec<(RequestId, Request)>;

impl Store {
    /// One family's backlog holds up the writes of all.
    pub(super) fn measure_pressure(&mut self) {
        let pressures = self.families.iter().map(|family| family.pressure(!self.work.is_empty()));
        self.pressure = pressures.max().unwrap_or(Pressure::None);
    }

    pub(super) fn add_to_call(&mut self, ctx: &mut Context<'_>, id: RequestId, request: Request) {
        if request.length.max(request.key_bytes()) > MAX_ROW_BYTES {
            return ctx
                .abort(format!("a row of {} bytes is more than the 3 GiB that RocksDB can hold", request.length));
        }
        self.call.push((id, request));
    }

    pub(super) fn admit_call(&mut self, ctx: &mut Context<'_>) {
        if self.call.is_empty() {
            return;
        }
        let mut call = std::mem::take(&mut self.call);
        if self.stalled.is_empty() && self.pressure < Pressure::Slowed {
            self.apply(ctx, &call);
            call.clear();
        } else {
            if self.stalled.is_empty() {
                self.stalled_since = ctx.now();
            }
            self.counts.stalled_writes += call.len() as u64;
            self.stalled.push_back(std::mem::take(&mut call));
            self.admit_stalled(ctx);
        }
        self.call = call;
    }

    pub(super) fn admit_stalled(&mut self, ctx: &mut Context<'_>) {
        while self.pressure < Pressure::Stopped
            && let Some(call) = self.stalled.pop_front()
        {
            if self.pressure == Pressure::Slowed {
                let bytes = call.iter().map(|(_, request)| request.length.max(request.key_bytes())).sum();
                let due = *self.slowed_until.get_or_insert_with(|| {
                    let due = ctx.now() + self.config.delayed_write_rate.time_for(bytes).max(Time::from_ns(1));
                    ctx.set_timer(due, Topic::Resume(0).tag());
                    due
                });
                if due > ctx.now() {
                    return self.stalled.push_front(call);
                }
            }
            self.counts.stall += ctx.now() - std::mem::replace(&mut self.stalled_since, ctx.now());
            self.slowed_until = None;
            self.apply(ctx, &call);
        }
    }

    /// One write batch.
    fn apply(&mut self, ctx: &mut Context<'_>, call: &Call) {
        let (mut entries_bytes, mut cells, mut is_any_full) = (0, 0, false);
        let log_number = self.log.as_ref().map_or(0, |log| log.current_number());
        for (_, request) in call {
            for index in Rows::taken_in(request, self.families.len()) {
                let family = &mut self.families[index];
                let value_bytes = (request.op == Op::Put).then(|| family.config.rows.value_bytes_in(request));
                is_any_full |= family.insert(request.target, request.key_bytes(), value_bytes, log_number);
                // Any family but the first has its number in the entry.
                entries_bytes += format::batch_entry_bytes(request.key_bytes(), value_bytes) + u64::from(index > 0);
                cells += 1;
            }
        }
        let (waiters, chain) =
            (call.iter().map(|write| write.0), ctx.because(call[call.len() - 1].1.chain, self.front.causes.wal));
        let bytes = format::record_bytes(entries_bytes, self.logged_bytes);
        self.logged_bytes += bytes;
        match &mut self.log {
            Some(log) => log.append(ctx, chain, bytes, waiters),
            None => waiters.for_each(|id| ctx.complete(id)),
        }
        if is_any_full {
            self.switch_memtables(ctx, Family::is_memtable_full);
        }
        if self.log.as_ref().is_some_and(|log| log.live_bytes > self.max_log_bytes) {
            self.free_oldest_log(ctx);
        }
        self.note_new_cells(ctx, cells);
    }

    /// Each family with entries in the oldest log flushes, however little it holds.
    fn free_oldest_log(&mut self, ctx: &mut Context<'_>) {
        let oldest = self.families.iter().filter_map(Family::oldest_log).min();
        if std::mem::replace(&mut self.freed_log, oldest) != oldest {
            for family in self.families.iter_mut().filter(|family| family.oldest_log() == oldest) {
                family.must_flush = true;
                self.counts.flushes_for_logs += 1;
            }
            self.switch_memtables(ctx, |family| family.oldest_log() == oldest);
        }
    }

    /// A new memtable begins a new log.
    fn switch_memtables(&mut self, ctx: &mut Context<'_>, is_due: impl Fn(&Family) -> bool) {
        self.families.iter_mut().filter(|family| is_due(family)).for_each(Family::seal_memtable);
        self.logged_bytes = 0;
        self.log.iter_mut().for_each(|log| log.roll_if_older_than(ctx, Time::ZERO));
        self.start_flushes(ctx);
        self.measure_pressure();
    }
}
