//! Which write stream each activity uses.

use rustc_hash::FxHashMap;
use stacksim_core::{Chain, Context};

/// Activities are dealt out in turn as they first write.
pub(super) struct Streams {
    count: usize,
    activities: Vec<String>,
    by_chain: FxHashMap<Chain, u8>,
}

impl Streams {
    pub fn new(count: u8) -> Self {
        Self { count: count.into(), activities: Vec::new(), by_chain: FxHashMap::default() }
    }

    #[inline]
    pub fn of(&mut self, ctx: &Context<'_>, chain: Chain) -> u8 {
        if self.count == 1 {
            return 0;
        }
        *self.by_chain.entry(chain).or_insert_with(|| {
            let activity = ctx.chains().activity_name(chain);
            let place = self.activities.iter().position(|known| known == activity).unwrap_or_else(|| {
                self.activities.push(activity.into());
                self.activities.len() - 1
            });
            (place % self.count) as u8
        })
    }
}
