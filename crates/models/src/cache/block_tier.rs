//! Lets a database's block cache use the page cache's eviction policies.

use stacksim_core::{
    Context,
    config::{ConfigError, PolicyChoice, Site},
    random::mix,
};

use super::{
    Eviction, Foresight, MAX_PAGES, TierSetup,
    directory::{CHUNK_PAGES, Span},
    tier::Tier,
};

/// The policies count in pages of one size, so a block is as many of those as its size makes.
pub(crate) struct BlockTier {
    tier: Tier,
    page_bytes: u64,
    foresight: Option<Foresight>,
}

impl BlockTier {
    /// One for each of `count` servers.
    pub fn several(
        site: &mut Site<'_>,
        (key, policy): (&str, &PolicyChoice<dyn Eviction>),
        [capacity_bytes, usual_block_bytes]: [u64; 2],
        count: u32,
    ) -> Result<Vec<Self>, ConfigError> {
        let (page_bytes, foresight) = (usual_block_bytes.max(capacity_bytes / MAX_PAGES + 1), Foresight::default());
        let capacity_pages = capacity_bytes / page_bytes;
        let build = |_| site.policy(key, policy, TierSetup { capacity_pages, foresight: foresight.clone() });
        let policies = (0..count).map(build).collect::<Result<Vec<_>, _>>()?;
        let foresight = foresight.if_wanted(site);
        let tier = |policy| Self { tier: Tier::new(policy, capacity_pages), page_bytes, foresight: foresight.clone() };
        Ok(policies.into_iter().map(tier).collect())
    }

    /// Blocks are rounded up or down by chance, so that together they take their true size.
    fn pages(&self, file: u64, offset: u64, bytes: u64) -> std::ops::Range<u64> {
        let count = ((bytes + mix(file ^ mix(offset)) % self.page_bytes) / self.page_bytes).max(1);
        offset * CHUNK_PAGES..offset * CHUNK_PAGES + count
    }

    /// Uses the block at `offset` of a file, and says whether all of it was there.
    pub fn touch(&mut self, ctx: &mut Context<'_>, file: u64, offset: u64, bytes: u64) -> bool {
        let pages = self.pages(file, offset, bytes);
        self.foresight.iter().for_each(|foresight| foresight.note_use(ctx, file, pages.clone()));
        let is_held = |span: Span| self.tier.held(span).is_some_and(|held| held.mask == span.mask);
        Span::cover(file, pages.clone()).all(is_held) && {
            self.insert(file, offset, bytes);
            true
        }
    }

    pub fn insert(&mut self, file: u64, offset: u64, bytes: u64) {
        for mut span in Span::cover(file, self.pages(file, offset, bytes)) {
            while span.mask != 0 {
                let run = self.tier.first_run(span);
                self.tier.access(run, &mut Vec::new());
                span.mask &= !run.span.mask;
            }
        }
    }

    pub fn remove(&mut self, file: u64, offset: u64, bytes: u64) {
        self.tier.remove_range(file, self.pages(file, offset, bytes), |_| {});
    }

    pub fn evict_files(&mut self, should_go: impl Fn(u64) -> bool) {
        let spans = self.tier.spans().into_iter().filter(|span| should_go(span.key.object));
        spans.for_each(|span| _ = self.tier.remove(span));
    }

    pub fn held_bytes(&self) -> u64 {
        self.tier.held_pages * self.page_bytes
    }
}
