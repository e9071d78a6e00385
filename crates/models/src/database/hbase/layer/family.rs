//! What goes by a column family's settings: which cells are kept, and when files are due.

use rand::RngExt;
use stacksim_core::{
    ObjectId, Time,
    config::{ConfigError, Site, require},
    random::Stream,
};

use crate::database::{
    CompactionChoice,
    hbase::{HBase, format::Layout, region::StoreFile},
    lsm::{Keeping, Run, Stamps},
};

/// A cell's age is known to within this, or better where it has a short time to live.
const LONGEST_TICK: Time = Time::from_s(60);

pub(super) struct Family {
    pub config: HBase,
    pub policy: Box<dyn CompactionChoice>,
    /// Only where ages matter.
    pub stamps: Option<Stamps>,
}

impl Family {
    pub fn new(table: &HBase, config: &HBase, site: &Site<'_>) -> Result<Self, ConfigError> {
        let name = config.rows.name();
        let within = |error: ConfigError| match table.families.get(name).and_then(|own| own.get("compaction_policy")) {
            Some(_) => error.within(&["families", name]),
            None => error,
        };
        let policy =
            site.policy("compaction_policy", &config.compaction_policy, config.compaction_limits()).map_err(within)?;
        let mut config = config.clone();
        if !policy.rewrites() {
            require(config.ttl.is_some(), "compaction_policy", "drops only expired files, so it needs a `ttl`")
                .map_err(within)?;
            // HBase refuses it too, unless nothing waits for a compaction.
            (config.major_compaction_period, config.blocking_store_files) = (Time::ZERO, u32::MAX);
        }
        let goes_by_age = config.ttl.is_some() || policy.window_starts_s(Time::YEAR.s() * 1000.0).len() > 1;
        let stamps = goes_by_age.then(|| Stamps::new(config.ttl, LONGEST_TICK.divided(table.divisor)));
        Ok(Self { config, policy, stamps })
    }

    /// Only when a compaction `takes_all_files` is it certain that no older file has a value that a marker hides.
    pub fn keeping(&self, now: Time, takes_all_files: bool) -> Keeping {
        Keeping {
            versions: self.config.versions,
            keeps_every_tombstone: true,
            drops_tombstones: takes_all_files,
            expiry: self.stamps.and_then(|stamps| stamps.expiry(now)),
        }
    }

    /// A file that is being made now.
    pub fn file(&self, object: ObjectId, run: Run, [now, newest_cell]: [Time; 2], random: &mut Stream) -> StoreFile {
        let (period, jitter) = (self.config.major_compaction_period, self.config.major_compaction_jitter.get());
        let age = Time::from_s_f64(period.s() * (1.0 + jitter * random.random_range(-1.0..1.0)));
        StoreFile {
            object,
            layout: Layout::new(&self.config, run.totals()),
            run,
            reference: None,
            newest_cell,
            major_due: if period == Time::ZERO { Time::MAX } else { now + age },
            is_fully_compacted: false,
            is_compacting: false,
        }
    }
}
