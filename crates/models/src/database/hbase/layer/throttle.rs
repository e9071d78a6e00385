//! Holds a server's compactions to a rate that rises with its stores' files.

use stacksim_core::{Context, Time};

use super::{Cluster, Compaction, Family, Topic};

impl Cluster {
    /// HBase writes at full speed, and checks its rate each time that it has written a second's worth.
    pub(super) fn throttle_step_bytes(&self) -> u64 {
        ((self.config.compaction_throughput_lower.bytes_per_s() / self.config.file_divisor) as u64).max(1)
    }

    pub(super) fn throttle(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let compaction = &self.compactions[slot];
        if compaction.wakes_at.is_some() || !compaction.job.is_held_back() {
            return;
        }
        let (since, bytes_then) = compaction.released;
        let bytes_per_s = self.allowed_bytes_per_s(self.regions[compaction.store.0].server);
        let wakes_at = since + Time::from_s_f64((compaction.job.sent_bytes() - bytes_then) as f64 / bytes_per_s);
        self.compactions[slot].wakes_at = Some(wakes_at);
        ctx.set_timer(wakes_at, Topic::Compaction(slot).tag());
    }

    /// The rate of each compaction on a server. It rises as the fullest store nears the count at which flushes wait.
    fn allowed_bytes_per_s(&self, server: usize) -> f64 {
        let (config, server) = (&self.config, &self.servers[server]);
        let stores = server.regions.iter().flat_map(|&region| self.regions[region].stores.iter().zip(&self.families));
        let pressures = stores.map(|(store, Family { config, .. })| {
            let above_min = |files: u32| f64::from(files.saturating_sub(config.compaction_min));
            match store.files.len() as u32 {
                files if files > config.blocking_store_files => f64::INFINITY,
                files => above_min(files) / above_min(config.blocking_store_files).max(1.0),
            }
        });
        let pressure = pressures.fold(0.0, f64::max);
        if pressure > 1.0 {
            return f64::INFINITY;
        }
        let (lower, higher) =
            (config.compaction_throughput_lower.bytes_per_s(), config.compaction_throughput_higher.bytes_per_s());
        (lower + (higher - lower) * pressure) / f64::from(server.busy_small_threads + server.busy_large_threads)
    }

    pub(super) fn wake_compaction(&mut self, ctx: &mut Context<'_>, slot: usize) {
        let (step_bytes, now) = (self.throttle_step_bytes(), ctx.now());
        // One that failed in its sleep is gone, and another may have its slot.
        let is_due = |compaction: &&mut Compaction| compaction.wakes_at.is_some_and(|time| time <= now);
        let Some(compaction) = self.compactions.get_mut(slot).filter(is_due) else { return };
        (compaction.released, compaction.wakes_at) = ((now, compaction.job.sent_bytes()), None);
        compaction.job.allowed_bytes = compaction.job.sent_bytes().saturating_add(step_bytes);
        compaction.job.advance(ctx);
        self.throttle(ctx, slot);
    }
}
