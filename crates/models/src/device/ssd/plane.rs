//! The blocks of one plane: which are free, open or full, and when and which to collect.
//!
//! Collection runs only while the plane is short of free pages, and a victim counts as free in step with its emptying.
//! So every host page pays for its own share of moves, and no collecting is done ahead of need.

use std::{
    collections::{BTreeSet, hash_map::Entry},
    rc::Rc,
};

use rustc_hash::FxHashMap;
use stacksim_core::Chain;

use super::{
    Candidate, VictimChoice,
    geometry::{Geometry, Location},
    layout::InitialLayout,
    leveling::WearLeveler,
};

/// How many of a plane's oldest initial blocks are candidates though the run has not touched them. Younger ones are
/// no emptier, but for one page of rounding, so they can wait their turn and take no memory.
const OFFERED_INITIAL_BLOCKS: u32 = 1024;

/// An entry of the table of changed blocks takes about as much memory as this many counts.
const COUNTS_PER_ENTRY: usize = 16;

/// A logical page and the chain that wrote it, in one word.
#[derive(Debug, Clone, Copy)]
pub(super) struct Content(u64);

impl Content {
    pub fn new(page: u64, chain: Chain) -> Self {
        Self(page << Chain::BITS | u64::from(chain.to_bits()))
    }

    pub fn page(self) -> u64 {
        self.0 >> Chain::BITS
    }

    pub fn chain(self) -> Chain {
        Chain::from_bits(self.0 as u32 & ((1 << Chain::BITS) - 1))
    }
}

#[derive(Default)]
struct Block {
    valid_pages: u32,
    erases: u32,
    /// Set while it is full and no victim.
    filled_at: Option<u64>,
    /// Its stream and the host's pages when it was opened, unless it is from before the run or holds cold data.
    origin: Option<(u8, u64)>,
    /// Empty until the run writes to it.
    contents: Vec<Content>,
}

impl Block {
    fn initial(layout: &InitialLayout, plane: usize, block: u32) -> Self {
        Self {
            valid_pages: layout.valid_pages(plane, block),
            filled_at: (block < layout.blocks).then_some(block.into()),
            ..Self::default()
        }
    }

    fn candidate(&self, block: u32) -> Option<Candidate> {
        self.filled_at.map(|filled_at| Candidate { valid_pages: self.valid_pages, filled_at, block })
    }
}

/// The block being emptied.
#[derive(Clone, Copy)]
pub(super) struct Victim {
    pub block: u32,
    pub next_page: u32,
    pub is_for_wear: bool,
    pub origin: Option<(u8, u64)>,
    valid_at_start: u32,
    valid_pages: u32,
}

/// Who writes, and to which of the placement policy's streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Host(u8),
    /// Moved by garbage collection.
    Moved(u8),
    /// Moved by wear levelling.
    Cold,
}

impl Stream {
    #[inline]
    fn number(self) -> Option<u8> {
        if let Self::Host(number) | Self::Moved(number) = self { Some(number) } else { None }
    }

    /// Its place among the open blocks.
    #[inline]
    fn index(self) -> usize {
        self.number().map_or(0, |number| usize::from(number) + 1)
    }
}

pub(super) struct Plane {
    index: usize,
    geometry: Geometry,
    layout: Rc<InitialLayout>,
    /// The blocks that differ from the initial layout.
    blocks: FxHashMap<u32, Block>,
    /// Before the first collection, pages that each initial block has lost, and that `blocks` does not show. It is used
    /// once it is the smaller of the two.
    early_losses: Vec<u32>,
    /// Blocks from this one on have never been used.
    first_unused: u32,
    used_streams: u64,
    /// By erase count.
    erased: BTreeSet<(u32, u32)>,
    open: Vec<Option<u32>>,
    free_pages: u64,
    valid_pages: u64,
    max_valid_pages: u64,
    blocks_filled: u64,
    policy: Box<dyn VictimChoice>,
    /// The policy hears of blocks from the first collection on, so that an idle drive needs no memory for them.
    pub has_collected: bool,
    /// From then on, it knows every full block that is below this one or in `blocks`.
    first_unoffered: u32,
    pub victim: Option<Victim>,
    leveler: WearLeveler,
    pub most_erases: u32,
    was_last_for_wear: bool,
}

impl Plane {
    pub fn new(
        index: usize,
        geometry: Geometry,
        layout: Rc<InitialLayout>,
        policy: Box<dyn VictimChoice>,
        wear_spread: u32,
    ) -> Self {
        Self {
            index,
            geometry,
            blocks: FxHashMap::default(),
            early_losses: Vec::new(),
            first_unused: layout.blocks,
            used_streams: 1,
            erased: BTreeSet::new(),
            open: vec![None; 1 + geometry.open_blocks],
            free_pages: (geometry.blocks_per_plane - u64::from(layout.blocks)) * geometry.pages_per_block,
            valid_pages: layout.plane_pages(index),
            max_valid_pages: geometry.max_valid_pages(),
            blocks_filled: layout.blocks.into(),
            layout,
            policy,
            has_collected: false,
            victim: None,
            first_unoffered: 0,
            leveler: WearLeveler::new(wear_spread, geometry.blocks_per_plane),
            most_erases: 0,
            was_last_for_wear: false,
        }
    }

    /// How often collection has had to go through all its blocks, if it does.
    pub fn rounds(&self) -> Option<f64> {
        self.policy.moves_cold_data().then(|| self.blocks_filled as f64 / self.geometry.blocks_per_plane as f64)
    }

    /// A stream takes its block out of the spare only once it has been used.
    #[inline]
    fn kept_free_pages(&self) -> u64 {
        (self.geometry.kept_free_blocks - (self.geometry.streams - self.used_streams)) * self.geometry.pages_per_block
    }

    #[inline]
    pub fn needs_collection(&self) -> bool {
        let block_pages = self.geometry.pages_per_block;
        let missing_pages = self.kept_free_pages().saturating_sub(self.free_pages);
        let is_made_up_by = |victim: Victim| {
            let (all, gone) =
                (u64::from(victim.valid_at_start.max(1)), u64::from(victim.valid_at_start.max(1) - victim.valid_pages));
            block_pages * gone >= missing_pages * all
        };
        // The last free block is the collector's, or it could not finish.
        let has_no_host_block =
            self.free_blocks() < 2 && self.open[1..self.geometry.open_blocks.max(2)].contains(&None);
        has_no_host_block || missing_pages > 0 && !self.victim.is_some_and(is_made_up_by)
    }

    #[inline]
    pub fn takes_host_pages(&self) -> bool {
        self.valid_pages < self.max_valid_pages && !self.needs_collection()
    }

    /// Whether the next host page goes into spare that was free from the start, and so forces no collection.
    #[inline]
    pub fn has_initial_spare(&self) -> bool {
        !self.has_collected && self.free_pages > self.kept_free_pages()
    }

    #[inline]
    pub fn has_empty_victim(&self) -> bool {
        self.victim.is_some_and(|victim| victim.valid_pages == 0)
    }

    #[inline]
    fn free_blocks(&self) -> u64 {
        self.geometry.blocks_per_plane - u64::from(self.first_unused) + self.erased.len() as u64
    }

    #[inline]
    fn block(&mut self, block: u32) -> &mut Block {
        match self.blocks.entry(block) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let initial = entry.insert(Block::initial(&self.layout, self.index, block));
                if self.has_collected
                    && block >= self.first_unoffered
                    && let Some(candidate) = initial.candidate(block)
                {
                    self.policy.insert(candidate);
                    self.leveler.insert(candidate, 0);
                }
                initial
            }
        }
    }

    /// Makes a full block a candidate for collection and for wear levelling.
    fn offer(&mut self, candidate: Candidate, erases: u32) {
        self.policy.insert(candidate);
        self.leveler.insert(candidate, erases);
    }

    /// Offers the oldest untouched block that is not yet a candidate. Touched ones were offered when they changed.
    fn offer_next_initial_block(&mut self) {
        let untouched = (self.first_unoffered..self.layout.blocks).find(|number| !self.blocks.contains_key(number));
        self.first_unoffered = untouched.map_or(self.layout.blocks, |number| number + 1);
        if let Some(candidate) =
            untouched.and_then(|number| Block::initial(&self.layout, self.index, number).candidate(number))
        {
            self.offer(candidate, 0);
        }
    }

    #[cold]
    fn offer_first_candidates(&mut self) {
        for (number, lost) in (0..).zip(std::mem::take(&mut self.early_losses)).filter(|&(_, lost)| lost > 0) {
            self.block(number).valid_pages -= lost;
        }
        // The youngest initial block may be only partly filled, and so be the emptiest.
        if let Some(youngest) = self.layout.blocks.checked_sub(1) {
            self.block(youngest);
        }
        let mut touched: Vec<_> = self.blocks.iter().filter_map(|(&number, block)| block.candidate(number)).collect();
        touched.sort_unstable_by_key(|candidate| candidate.block);
        touched.into_iter().for_each(|candidate| self.offer(candidate, 0));
        (0..OFFERED_INITIAL_BLOCKS).for_each(|_| self.offer_next_initial_block());
    }

    /// What was written to a page, whether or not it is still valid.
    #[inline]
    pub fn content(&self, block: u32, page: u32) -> Option<Content> {
        match self.blocks.get(&block).filter(|block| block.erases > 0 || !block.contents.is_empty()) {
            Some(block) => block.contents.get(page as usize).copied(),
            None => self
                .layout
                .page_at(Location { plane: self.index, block, page })
                .map(|page| Content::new(page, Chain::PRE_EXISTING)),
        }
    }

    #[inline]
    pub fn add_valid_pages(&mut self, number: u32, change: i32) {
        self.valid_pages = self.valid_pages.wrapping_add_signed(change.into());
        if !self.has_collected
            && number < self.layout.blocks
            && self.blocks.len() * COUNTS_PER_ENTRY > self.layout.blocks as usize
        {
            self.early_losses.resize(self.layout.blocks as usize, 0);
            self.early_losses[number as usize] = self.early_losses[number as usize].wrapping_add_signed(-change);
            return;
        }
        let block = self.block(number);
        let old = block.candidate(number);
        block.valid_pages = block.valid_pages.wrapping_add_signed(change);
        let valid_pages = block.valid_pages;
        if let Some(old) = old.filter(|_| self.has_collected) {
            self.policy.update(old, Candidate { valid_pages, ..old });
        } else if let Some(victim) = self.victim.as_mut().filter(|victim| victim.block == number) {
            victim.valid_pages = valid_pages;
        }
    }

    /// Counts the victim's next page as moved.
    #[inline]
    pub fn pass_victim_page(&mut self) {
        let Some(victim) = &mut self.victim else { return };
        victim.next_page += 1;
        let block = victim.block;
        self.add_valid_pages(block, -1);
    }

    #[inline]
    pub fn program(&mut self, stream: Stream, content: Content, host_pages: u64) -> Location {
        let number = self.open[stream.index()].unwrap_or_else(|| self.take_free_block(stream));
        let (block_pages, blocks_filled) = (self.geometry.pages_per_block as usize, self.blocks_filled);
        let block = self.block(number);
        if block.contents.is_empty() {
            block.origin = stream.number().map(|number| (number, host_pages));
        }
        block.contents.push(content);
        block.valid_pages += 1;
        let page = block.contents.len() as u32 - 1;
        block.filled_at = (block.contents.len() == block_pages).then_some(blocks_filled);
        let (filled, erases) = (block.candidate(number), block.erases);
        self.open[stream.index()] = filled.is_none().then_some(number);
        self.blocks_filled += u64::from(filled.is_some());
        if let Some(candidate) = filled.filter(|_| self.has_collected) {
            self.offer(candidate, erases);
        }
        self.free_pages -= 1;
        self.valid_pages += 1;
        Location { plane: self.index, block: number, page }
    }

    /// New data goes to the least worn block. Moved data is likely to stay, so it rests the most worn.
    fn take_free_block(&mut self, stream: Stream) -> u32 {
        if let Stream::Host(number) = stream {
            self.used_streams = self.used_streams.max(u64::from(number) + 1).min(self.geometry.streams);
        }
        let has_unused = u64::from(self.first_unused) < self.geometry.blocks_per_plane;
        let erased = match stream {
            Stream::Host(_) if has_unused => None,
            Stream::Host(_) => self.erased.pop_first(),
            Stream::Moved(_) | Stream::Cold => self.erased.pop_last(),
        };
        erased.map(|(_, block)| block).unwrap_or_else(|| {
            debug_assert!(has_unused);
            self.first_unused += 1;
            self.first_unused - 1
        })
    }

    /// Picks a victim if collection is needed and has none, and returns it.
    #[inline]
    pub fn begin_collection(&mut self) -> Option<Victim> {
        if self.victim.is_some() || !self.needs_collection() {
            return None;
        }
        if !self.has_collected {
            self.offer_first_candidates();
            self.has_collected = true;
        }
        let for_wear = if self.was_last_for_wear { None } else { self.lagging_block() };
        self.was_last_for_wear = for_wear.is_some();
        let number = for_wear.or_else(|| self.policy.choose(self.blocks_filled))?;
        let block = self.block(number);
        let (candidate, erases, origin) = (block.candidate(number)?, block.erases, block.origin);
        block.filled_at = None;
        self.policy.remove(candidate);
        self.leveler.remove(candidate, erases);
        if erases == 0 && number < self.first_unoffered {
            self.offer_next_initial_block();
        }
        let (valid_pages, is_for_wear) = (candidate.valid_pages, for_wear.is_some());
        self.victim =
            Some(Victim { block: number, next_page: 0, is_for_wear, origin, valid_at_start: valid_pages, valid_pages });
        self.victim
    }

    /// Moving cold data helps only if a worn block is free to rest under it.
    fn lagging_block(&self) -> Option<u32> {
        let &(destination_erases, _) = self.erased.last()?;
        self.leveler.lagging_block(destination_erases, self.blocks_filled)
    }

    pub fn erase_victim(&mut self) {
        let Some(Victim { block: number, .. }) = self.victim.take() else { return };
        let block = self.block(number);
        block.contents.clear();
        block.erases += 1;
        let erases = block.erases;
        self.most_erases = self.most_erases.max(erases);
        self.erased.insert((erases, number));
        self.free_pages += self.geometry.pages_per_block;
    }

    /// Each block that the run has changed, with the valid pages that it is counted to have.
    pub fn changed_blocks(&self) -> impl Iterator<Item = (u32, u32)> {
        let lost = |number: u32| self.early_losses.get(number as usize).copied().unwrap_or(0);
        let unlisted =
            (0..self.early_losses.len() as u32).filter(move |at| lost(*at) > 0 && !self.blocks.contains_key(at));
        let listed = self.blocks.iter().map(|(&number, block)| (number, block.valid_pages));
        let unlisted = unlisted.map(|number| (number, self.layout.valid_pages(self.index, number)));
        listed.chain(unlisted).map(move |(number, valid_pages)| (number, valid_pages - lost(number)))
    }
}
