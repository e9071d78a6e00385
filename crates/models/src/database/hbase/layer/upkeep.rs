//! HBase's periodic checks.

use stacksim_core::{Context, Time};

use super::{Cluster, Store, Topic};

#[derive(Default)]
pub(super) struct Upkeep {
    is_armed: bool,
    is_stopped: bool,
    last_compaction_check: Time,
}

impl Upkeep {
    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
    }
}

impl Cluster {
    #[inline]
    pub(super) fn arm_upkeep(&mut self, ctx: &mut Context<'_>) {
        if !std::mem::replace(&mut self.upkeep.is_armed, true) {
            ctx.set_timer(ctx.now() + self.config.wake_period, Topic::Upkeep.tag());
        }
    }

    pub(super) fn do_upkeep(&mut self, ctx: &mut Context<'_>) {
        self.upkeep.is_armed = false;
        if self.upkeep.is_stopped {
            return;
        } else if self.is_settling() {
            return self.arm_upkeep(ctx);
        }
        let (now, interval) = (ctx.now(), self.config.memstore_flush_interval);
        let checks_compactions = now - self.upkeep.last_compaction_check >= self.config.compaction_check_period;
        if checks_compactions {
            self.upkeep.last_compaction_check = now;
        }
        let mut has_work = self.front.live_files.archive.delete_expired(ctx);
        ctx.record_effort(self.regions.len() as u64 / 4);
        for index in 0..self.regions.len() {
            let region = &self.regions[index];
            let has_edits = |store: &Store| store.memstore.oldest_edit.is_some() && interval > Time::ZERO;
            // A major compaction that a check has already failed to start must not keep the timer going.
            let awaits_major =
                |store: &Store| store.major_due().is_some_and(|due| due > self.upkeep.last_compaction_check);
            has_work |=
                region.snapshot_bytes > 0 || region.stores.iter().any(|store| has_edits(store) || awaits_major(store));
            let head_start = Time::from_s_f64(interval.s() * region.head_start);
            let is_old = |store: &Store| {
                has_edits(store) && store.memstore.oldest_edit.is_some_and(|edit| now - edit.0 + head_start >= interval)
            };
            self.counts.flushes_for_age += u64::from(self.queue_flush(index, is_old));
            if checks_compactions {
                self.queue_compactions(index);
            }
        }
        for server in 0..self.servers.len() {
            self.servers[server].log.roll_if_older_than(ctx, self.config.wal_roll_period);
            self.limit_logs(ctx, server);
            has_work |= self.servers[server].log.archive.delete_expired(ctx);
            self.start_flushes(ctx, server);
            self.start_compactions(ctx, server);
        }
        if has_work || !self.flushes.is_empty() || !self.compactions.is_empty() {
            self.arm_upkeep(ctx);
        }
    }
}
