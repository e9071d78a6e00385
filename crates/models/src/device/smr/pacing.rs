//! Near the cache's limits, each step of cleaning earns the host its share of the writes that the band will free.

/// At the limits a band still earns this share, since room is then checked for each write.
const LEAST_EARNED_SHARE: f64 = 0.5;
const NEAR_SHARE: f64 = 0.98;

pub(super) struct Pacing {
    from_share: f64,
    credit_writes: f64,
}

impl Pacing {
    pub fn new(from_share: f64) -> Self {
        Self { from_share, credit_writes: 0.0 }
    }

    pub fn is_on(&self, fill_share: f64) -> bool {
        fill_share > self.from_share
    }

    /// Cleaning a band takes the cache a little below `from_share`, and that is no end of pacing.
    pub fn is_near(&self, fill_share: f64) -> bool {
        fill_share > NEAR_SHARE * self.from_share
    }

    pub fn admit(&mut self, fill_share: f64) -> bool {
        if !self.is_on(fill_share) {
            self.credit_writes = 0.0;
        } else if self.credit_writes >= 1.0 {
            self.credit_writes -= 1.0;
        } else {
            return false;
        }
        true
    }

    /// The fuller the cache, the less is earned, which brings it back to `from_share`.
    pub fn earn(&mut self, freed_writes: f64, fill_share: f64) {
        if self.is_on(fill_share) {
            let earned_share = (1.0 - fill_share) / (1.0 - self.from_share);
            self.credit_writes += freed_writes * earned_share.max(LEAST_EARNED_SHARE);
        }
    }
}
