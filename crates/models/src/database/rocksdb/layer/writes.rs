//! Puts and deletes: from a client call to the log and the memtable, unless they must stall.

use stacksim_core::{Context, Op, Request, RequestId, Time};

use super::{Store, Topic};
use crate::database::{
    lsm::{Cell, Database, Kind},
    rocksdb::format,
};

/// RocksDB holds a value's length in 32 bits.
const MAX_ROW_BYTES: u64 = 3 << 30;

pub(super) type Call = Vec<(RequestId, Request)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pressure {
    None,
    /// All compaction threads are let loose.
    Backlog,
    Slowed,
    Stopped,
}

impl Store {
    pub(super) fn measure_pressure(&mut self) {
        let (config, files) = (&self.config, self.style.stalling_files(&self.tree) as u64);
        let [trigger, slow, stop] = [
            config.level0_file_num_compaction_trigger,
            config.level0_slowdown_writes_trigger,
            config.level0_stop_writes_trigger,
        ]
        .map(u64::from);
        let pending_bytes = self.style.pending_bytes(config, &self.tree);
        let exceeds = |limit: u64| limit > 0 && pending_bytes >= limit;
        let (full, most) = (self.full_memtables.len() as u32, config.max_write_buffer_number);
        // Files alone stop writes only while there is work to wait for. Otherwise nothing would ever end the stall.
        let is_stuck = self.work.is_empty() && self.style.pick(config, &self.tree).is_none();
        self.pressure = if full >= most
            || !is_stuck && (files >= stop || exceeds(config.hard_pending_compaction_bytes_limit.0))
        {
            Pressure::Stopped
        } else if most > 3 && full + 1 >= most || files >= slow || exceeds(config.soft_pending_compaction_bytes_limit.0)
        {
            Pressure::Slowed
        } else if files >= (2 * trigger).min(trigger + (slow - trigger) / 4)
            || pending_bytes >= config.soft_pending_compaction_bytes_limit.0 / 4
        {
            Pressure::Backlog
        } else {
            Pressure::None
        };
    }

    pub(super) fn compaction_threads(&self) -> usize {
        let jobs = self.config.max_background_jobs as usize;
        if self.pressure == Pressure::None { 1 } else { (jobs - (jobs / 4).max(1)).max(1) }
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
        let mut entries_bytes = 0;
        for (_, request) in call {
            let (key_bytes, value_bytes) = (
                request.key_bytes(),
                (request.op == Op::Put).then(|| request.length.saturating_sub(request.key_bytes())),
            );
            let bytes = format::cell_bytes(&self.config, key_bytes, value_bytes.unwrap_or(0)) as u32;
            self.memtable.insert(Cell {
                key: request.target,
                bytes,
                kind: if value_bytes.is_some() { Kind::Value } else { Kind::Tombstone },
            });
            self.memtable_bytes += format::memtable_entry_bytes(key_bytes, value_bytes.unwrap_or(0));
            entries_bytes += format::batch_entry_bytes(key_bytes, value_bytes);
        }
        let (waiters, chain) =
            (call.iter().map(|write| write.0), ctx.because(call[call.len() - 1].1.chain, self.front.causes.wal));
        let bytes = format::record_bytes(entries_bytes, self.logged_bytes);
        self.logged_bytes += bytes;
        match &mut self.log {
            Some(log) => log.append(ctx, chain, bytes, waiters),
            None => waiters.for_each(|id| ctx.complete(id)),
        }
        if self.memtable_bytes >= self.memtable_limit_bytes {
            self.switch_memtable(ctx);
        }
        self.note_new_cells(ctx, call.len());
    }

    fn switch_memtable(&mut self, ctx: &mut Context<'_>) {
        let log_number = self.log.as_ref().map_or(0, |log| log.current_number());
        self.full_memtables.push((std::mem::take(&mut self.memtable).into_run(), log_number));
        (self.memtable_bytes, self.logged_bytes) = (0.0, 0);
        self.log.iter_mut().for_each(|log| log.roll_if_older_than(ctx, Time::ZERO));
        self.start_flush(ctx);
        self.measure_pressure();
    }
}
