//! What is done from time to time: HBase's periodic checks, and keeping the simulator's own memory bounded.

use stacksim_core::{Context, Time};

use super::{Cluster, Topic};
use crate::database::{hbase::region::Region, lsm::MIN_SAMPLE_KEYS};

#[derive(Default)]
pub(super) struct Upkeep {
    is_armed: bool,
    is_stopped: bool,
    last_compaction_check: Time,
    uncounted_keys: u64,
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
            ctx.set_timer(ctx.now() + self.config.wake_period, Topic::Upkeep.tag(0));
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
        let mut has_work = self.live_files.archive.delete_expired(ctx);
        ctx.record_effort(self.regions.len() as u64 / 4);
        for index in 0..self.regions.len() {
            let region = &self.regions[index];
            let oldest_edit = region.memstore.oldest_edit.filter(|_| interval > Time::ZERO);
            // A major compaction that a check has already failed to start must not keep the timer going.
            let awaits_major = region.major_due().is_some_and(|due| due > self.upkeep.last_compaction_check);
            has_work |= oldest_edit.is_some() || region.snapshot.is_some() || awaits_major;
            if oldest_edit
                .is_some_and(|edit| now - edit.0 + Time::from_s_f64(interval.s() * region.head_start) >= interval)
            {
                self.counts.flushes_for_age += u64::from(self.queue_flush(index));
            }
            if checks_compactions {
                self.queue_compaction(index);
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

    /// The size of each memstore's and file's sample.
    pub(super) fn sample_sizes(&self) -> impl Iterator<Item = usize> {
        self.regions.iter().flat_map(|region| {
            region.files.iter().map(|file| file.run.tracked_keys()).chain([region.memstore.cells.tracked_keys()])
        })
    }

    /// Thins the largest samples first, so that small and new files, where hot keys are, stay exact the longest.
    #[inline]
    pub(super) fn limit_tracked_keys(&mut self, new_keys: u64) {
        self.upkeep.uncounted_keys += new_keys;
        if self.upkeep.uncounted_keys < self.config.tracked_keys / 8 {
            return;
        }
        self.upkeep.uncounted_keys = 0;
        while self.sample_sizes().sum::<usize>() as u64 > self.config.tracked_keys
            && let Some(largest) = self.sample_sizes().max().filter(|&keys| keys > 2 * MIN_SAMPLE_KEYS)
        {
            for Region { memstore, files, .. } in &mut self.regions {
                memstore.cells.thin_to(largest * 3 / 4);
                files.iter_mut().for_each(|file| file.run.thin_to(largest * 3 / 4));
            }
        }
    }
}
