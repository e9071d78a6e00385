//! The flash translation layer: where each logical page lies. It knows nothing of time.

use std::{ops::Range, rc::Rc};

use rand::Rng;
use rangemap::RangeSet;
use stacksim_core::{
    Context,
    config::{ConfigError, Site},
};

use super::{
    Placer, Precondition, Ssd,
    geometry::{Geometry, Location},
    layout::InitialLayout,
    page_map::PageMap,
    plane::{Content, Plane, Stream, Victim},
};
use crate::shared::length;

/// Each block that a discard changes takes memory: this many take several gigabytes.
const MAX_DISCARDED_BLOCKS: u64 = 50_000_000;

pub(super) struct Ftl {
    pub planes: Vec<Plane>,
    geometry: Geometry,
    layout: Rc<InitialLayout>,
    map: PageMap,
    /// Pages whose initial data is gone without a new copy having replaced it. An entry in `map` overrides this.
    discarded: RangeSet<u64>,
    /// Zones are written and erased whole, so nothing is mapped or moved: pages lie across the planes in turn.
    pub is_zoned: bool,
    pub placer: Placer,
}

impl Ftl {
    pub fn new(config: &Ssd, geometry: Geometry, placer: Placer, site: &Site<'_>) -> Result<Self, ConfigError> {
        let precondition = if config.zone_size.is_some() { Precondition::Full } else { config.precondition };
        let layout = Rc::new(InitialLayout::new(geometry, precondition, site.random_stream().next_u64()));
        let plane = |index| {
            let policy = site.policy("gc", &config.gc, geometry.pages_per_block as u32)?;
            Ok(Plane::new(index, geometry, layout.clone(), policy, config.wear_spread))
        };
        Ok(Self {
            planes: (0..geometry.planes as usize).map(plane).collect::<Result<_, _>>()?,
            geometry,
            map: PageMap::new(geometry.logical_pages, geometry.physical_pages()),
            discarded: (precondition == Precondition::None).then_some(0..geometry.logical_pages).into_iter().collect(),
            layout,
            is_zoned: config.zone_size.is_some(),
            placer,
        })
    }

    /// How often the host has written as many pages as were free at the start, or as are spare.
    pub fn turnovers(&self) -> f64 {
        let held_pages = if self.layout.blocks == 0 { 0 } else { self.geometry.logical_pages };
        self.placer.host_pages as f64 / (self.geometry.physical_pages() - held_pages) as f64
    }

    /// Reads these pages' entries together, so that their waits for memory overlap.
    pub fn prefetch(&self, pages: &[u64]) {
        let pages = pages.iter().filter(|&&page| page < self.geometry.logical_pages);
        pages.for_each(|&page| _ = std::hint::black_box(self.map.get(page)));
    }

    /// Where a page lies, unless it holds no data.
    #[inline]
    pub fn locate(&self, page: u64) -> Option<Location> {
        match self.map.get(page) {
            Some(number) => Some(self.geometry.location(number)),
            None => (!self.discarded.contains(&page)).then(|| self.layout.locate(page)),
        }
    }

    /// Writes a host page to a plane that [takes one](Plane::takes_host_pages).
    #[inline]
    pub fn write(&mut self, ctx: &Context<'_>, plane: usize, content: Content) {
        if self.is_zoned {
            return;
        }
        let stream = self.placer.place(ctx, content.chain(), [content.page(), 1], None);
        self.placer.count(stream, false, ctx.counts(content.chain()).into());
        if let Some(old) = self.locate(content.page()) {
            self.planes[old.plane].add_valid_pages(old.block, -1);
        }
        self.program(plane, Stream::Host(stream), content);
    }

    #[inline]
    fn program(&mut self, plane: usize, stream: Stream, content: Content) {
        let location = self.planes[plane].program(stream, content, self.placer.host_pages);
        self.map.set(content.page(), Some(self.geometry.number(location)));
    }

    /// Picks a plane's victim if it needs one.
    #[inline]
    pub fn begin_collection(&mut self, plane: usize) {
        let Some(Victim { block, origin, .. }) = self.planes[plane].begin_collection() else { return };
        origin.inspect(|&(stream, opened_at)| self.placer.note_victim(stream, opened_at));
        let pages =
            (0..self.geometry.pages_per_block as u32).filter_map(|page| self.planes[plane].content(block, page));
        self.prefetch(&pages.map(Content::page).collect::<Vec<_>>());
    }

    /// The next valid page of a plane's victim.
    #[inline]
    pub fn next_to_move(&mut self, plane: usize) -> Option<Content> {
        let Victim { block, next_page, .. } = self.planes[plane].victim?;
        let mut pages = next_page..self.geometry.pages_per_block as u32;
        let (page, content) =
            pages.find_map(|page| Some((page, self.valid_content(Location { plane, block, page })?)))?;
        self.planes[plane].victim.as_mut()?.next_page = page;
        Some(content)
    }

    /// Moves the page that [`Ftl::next_to_move`] gave, unless the host has overwritten it since.
    #[inline]
    pub fn move_page(&mut self, ctx: &Context<'_>, plane: usize, content: Content, is_counted: bool) -> bool {
        let Some(Victim { block, next_page, is_for_wear, origin, .. }) = self.planes[plane].victim else {
            return false;
        };
        let is_valid = self.lies_at(content, Location { plane, block, page: next_page });
        if is_valid {
            self.planes[plane].pass_victim_page();
            let from = Some(origin.map_or(0, |origin| origin.0));
            let stream = (!is_for_wear).then(|| self.placer.place(ctx, content.chain(), [content.page(), 1], from));
            stream.inspect(|&stream| self.placer.count(stream, true, is_counted.into()));
            self.program(plane, stream.map_or(Stream::Cold, Stream::Moved), content);
        }
        is_valid
    }

    #[inline]
    fn valid_content(&self, at: Location) -> Option<Content> {
        self.planes[at.plane].content(at.block, at.page).filter(|&content| self.lies_at(content, at))
    }

    /// Whether a page that was written to `at` is still there. One without an entry has never left its first place.
    #[inline]
    fn lies_at(&self, content: Content, at: Location) -> bool {
        self.map
            .get(content.page())
            .map_or_else(|| !self.discarded.contains(&content.page()), |number| number == self.geometry.number(at))
    }

    pub fn discard(&mut self, pages: Range<u64>) -> Result<(), String> {
        if pages.is_empty() || self.is_zoned {
            return Ok(());
        }
        let blocks = self.layout.blocks_under(length(&pages));
        if blocks > MAX_DISCARDED_BLOCKS {
            return Err(format!(
                "a discard reaches {blocks} blocks, and more than {MAX_DISCARDED_BLOCKS} take too much memory. \
                 Set `precondition = \"none\"` for a drive that starts empty, or raise `pages_per_block`"
            ));
        }
        // Pages with an entry are dealt with singly. The gaps between them still lie where they began.
        for page in self.map.pages_in(pages.clone()) {
            if let Some(at) = self.locate(page) {
                self.planes[at.plane].add_valid_pages(at.block, -1);
            }
            self.map.set(page, None);
            self.discarded.insert(page..page + 1);
        }
        let gaps: Vec<_> = self.discarded.gaps(&pages).collect();
        self.layout
            .for_each_block(&gaps, |plane, block, count| self.planes[plane].add_valid_pages(block, -(count as i32)));
        self.discarded.insert(pages);
        Ok(())
    }

    /// Checks each changed block's count of valid pages against the map.
    pub fn audit(&self) -> Result<(), String> {
        for (plane, blocks) in self.planes.iter().enumerate() {
            for (block, counted) in blocks.changed_blocks() {
                let pages = 0..self.geometry.pages_per_block as u32;
                let mapped =
                    pages.filter(|&page| self.valid_content(Location { plane, block, page }).is_some()).count();
                if mapped != counted as usize || u64::from(block) >= self.geometry.blocks_per_plane {
                    return Err(format!(
                        "block {block} of plane {plane} counts {counted} valid pages, but {mapped} map to it"
                    ));
                }
            }
        }
        Ok(())
    }
}
