//! How many dies, planes, blocks and pages a drive has.

use stacksim_core::{
    Bytes,
    config::{ConfigError, require},
};

use super::Ssd;

/// With fewer blocks than this in a plane, the few that collection keeps free would distort write amplification.
const MIN_DEFAULT_BLOCKS: u64 = 1024;

/// One block is open for the host's first stream, and one for collected pages. Wear levelling's comes out of the reserve.
const OPEN_BLOCKS: u64 = 2;

/// Planes are numbered die by die, and dies across the channels.
#[derive(Debug, Clone, Copy)]
pub(super) struct Geometry {
    pub page_bytes: u64,
    /// The pages in a flash page.
    pub pages_per_sense: u64,
    pub cell_bits: u64,
    pub logical_pages: u64,
    pub pages_per_block: u64,
    pub blocks_per_plane: u64,
    pub planes_per_die: u64,
    pub planes: u64,
    pub dies: u64,
    pub channels: u64,
    /// Collection keeps this many blocks' worth of pages free in each plane.
    pub kept_free_blocks: u64,
    /// The host's, and those that the placement policy has in all.
    pub streams: u64,
    pub open_blocks: usize,
}

/// Chooses the keys that were left out, halving them in turn until each plane has enough blocks.
pub(super) fn fill_in(config: &mut Ssd) {
    const NAMES: [&str; 4] = ["pages_per_block", "dies_per_channel", "channels", "planes"];
    const DEFAULTS: [u32; 4] = [1024, 4, 8, 4];
    let logical_pages = config.capacity.0 / config.page.0;
    let keys = [&mut config.pages_per_block, &mut config.dies_per_channel, &mut config.channels, &mut config.planes];
    let mut values: Vec<u32> = keys.iter().zip(DEFAULTS).map(|(key, default)| key.unwrap_or(default)).collect();
    for (index, least) in [(0, 64), (1, 1), (2, 1), (3, 1), (0, 8)] {
        let is_too_coarse = |values: &[u32]| {
            values.iter().map(|&value| u64::from(value)).product::<u64>() * MIN_DEFAULT_BLOCKS > logical_pages
        };
        while keys[index].is_none() && values[index] > least && is_too_coarse(&values) {
            values[index] /= 2;
        }
    }
    config.shrunk_keys = (0..keys.len())
        .filter(|&index| keys[index].is_none() && values[index] < DEFAULTS[index])
        .map(|index| format!("`{} = {}`", NAMES[index], values[index]))
        .collect();
    keys.into_iter().zip(values).for_each(|(key, value)| *key = Some(value));
}

impl Geometry {
    /// `config` has been through [`fill_in`].
    pub fn new(config: &Ssd) -> Self {
        let [pages_per_block, channels, dies_per_channel, planes_per_die] =
            [config.pages_per_block, config.channels, config.dies_per_channel, config.planes]
                .map(|key| u64::from(key.unwrap_or(1)));
        let (logical_pages, dies) = (config.capacity.0.div_ceil(config.page.0), channels * dies_per_channel);
        let physical_pages = logical_pages as f64 / (1.0 - config.spare.get());
        Self {
            page_bytes: config.page.0,
            pages_per_sense: config.flash_page.map_or(1, |size| size.0 / config.page.0),
            cell_bits: config.cell_bits.into(),
            logical_pages,
            pages_per_block,
            blocks_per_plane: (physical_pages / (dies * planes_per_die * pages_per_block) as f64).round() as u64,
            planes_per_die,
            planes: dies * planes_per_die,
            dies,
            channels,
            kept_free_blocks: u64::from(config.gc_reserve) + OPEN_BLOCKS + u64::from(config.streams - 1),
            streams: config.streams.into(),
            open_blocks: usize::from(config.streams) + 1,
        }
    }

    /// A policy's further open blocks are added to each plane. A real plane has thousands, and would hardly miss them,
    /// but they would take most of a miniature's spare.
    pub fn with_streams(mut self, streams: u8) -> Self {
        let further = u64::from(streams).saturating_sub(self.streams + 1);
        (self.blocks_per_plane, self.kept_free_blocks) =
            (self.blocks_per_plane + further, self.kept_free_blocks + further);
        Self { open_blocks: streams.into(), ..self }
    }

    pub fn check(&self, config: &Ssd) -> Result<(), ConfigError> {
        let spare_blocks = self.blocks_per_plane.saturating_sub(self.even_share_pages().div_ceil(self.pages_per_block));
        let needed = self.kept_free_blocks + OPEN_BLOCKS + self.streams;
        let message = format!(
            "{} of {} leaves {spare_blocks} spare blocks of {} in each of {} planes, and garbage collection needs {needed}. \
             Raise `spare` or `capacity`, or lower `pages_per_block`, `planes`, `dies_per_channel` or `channels`",
            config.spare.get(),
            config.capacity,
            Bytes(self.pages_per_block * self.page_bytes),
            self.planes,
        );
        require(spare_blocks >= needed, "spare", message)?;
        require(self.blocks_per_plane < 1 << 32, "pages_per_block", "makes more than 4 billion blocks in a plane")
    }

    /// What one plane programs at once.
    pub fn pages_per_program(&self) -> u64 {
        self.pages_per_sense * self.cell_bits
    }

    /// One program for each die to work on, and one to gather.
    pub fn least_buffer_pages(&self) -> u64 {
        2 * self.planes * self.pages_per_program()
    }

    pub fn pages_per_plane(&self) -> u64 {
        self.blocks_per_plane * self.pages_per_block
    }

    pub fn physical_pages(&self) -> u64 {
        self.pages_per_plane() * self.planes
    }

    /// A plane's part of the logical pages.
    pub fn even_share_pages(&self) -> u64 {
        self.logical_pages.div_ceil(self.planes)
    }

    /// The valid pages at which a plane takes no more from the host: halfway to where collection could free nothing.
    pub fn max_valid_pages(&self) -> u64 {
        let uncollectable =
            (self.blocks_per_plane - self.kept_free_blocks - OPEN_BLOCKS - (self.streams - 1)) * self.pages_per_block;
        (self.even_share_pages() + uncollectable).div_ceil(2)
    }
}

/// A physical page.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Location {
    pub plane: usize,
    pub block: u32,
    pub page: u32,
}

impl Geometry {
    #[inline]
    pub fn number(&self, at: Location) -> u64 {
        (at.plane as u64 * self.blocks_per_plane + u64::from(at.block)) * self.pages_per_block + u64::from(at.page)
    }

    #[inline]
    pub fn location(&self, number: u64) -> Location {
        let block = number / self.pages_per_block;
        Location {
            plane: (block / self.blocks_per_plane) as usize,
            block: (block % self.blocks_per_plane) as u32,
            page: (number % self.pages_per_block) as u32,
        }
    }
}
