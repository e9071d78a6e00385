//! The inode allocator, whose choice of a flex group decides where everything else of a file goes.

use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::{
    blocks::Blocks,
    by_flex::ByFlex,
    effects::Effects,
    geometry::{FLEX_BLOCKS, FLEX_GROUPS, Geometry, INODES_PER_BLOCK},
};
use crate::shared::length;

pub(super) const ROOT_INODE: u64 = 1;
const RESERVED_INODES: u64 = 11;
/// inode_readahead_blks.
const READ_AHEAD_BLOCKS: u64 = 32;

#[derive(Clone, Copy)]
struct Flex {
    free_inodes: u32,
    directories: u32,
    /// No inode from this one of the flex group on has ever been used.
    high_water: u32,
}

/// What kind of inode is wanted.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    /// A directory in the root, with the hash of its name.
    TopDirectory(u64),
    Directory,
    File,
}

pub(super) struct Inodes {
    geometry: Geometry,
    flexes: ByFlex<Flex>,
    used: FxHashMap<u64, RangeSet<u64>>,
    free_count: u64,
    directories: u64,
    extra_directories: u64,
}

impl Inodes {
    pub fn new(geometry: &Geometry, extra_directories: u64) -> Self {
        let empty =
            |flex| Flex { free_inodes: length(&geometry.inodes_of(flex)) as u32, directories: 0, high_water: 0 };
        let (last, reserved) = (geometry.flex_count() - 1, RESERVED_INODES as u32);
        let mut flexes = ByFlex::new(last + 1, empty(0));
        flexes[last] = empty(last);
        flexes[0] = Flex { free_inodes: flexes[0].free_inodes - reserved, directories: 2, high_water: reserved };
        Self {
            geometry: geometry.clone(),
            free_count: geometry.inodes_of(last).end - RESERVED_INODES,
            flexes,
            used: FxHashMap::from_iter([(0, RangeSet::from_iter([0..RESERVED_INODES; 1]))]),
            directories: 2,
            extra_directories,
        }
    }

    /// Orlov's rules: top directories go where there are fewest, other directories stay near `last_flex` until it has
    /// more than its share, and files stay in their directory's `home_flex`.
    fn choose_flex(&self, wanted: Wanted, home_flex: u64, last_flex: u64, blocks: &Blocks) -> Option<u64> {
        let count = self.geometry.flex_count();
        let from = |first: u64| (first..count).chain(0..first).map(|flex| (flex, self.flexes[flex]));
        let (mean_inodes, mean_blocks) = (self.free_count / count, blocks.free_count / count);
        let has = |(flex, state): &(u64, Flex), inodes: u64, free_blocks: u64| {
            u64::from(state.free_inodes) >= inodes.max(1) && u64::from(blocks.free_by_flex[*flex]) >= free_blocks
        };
        let preferred = match wanted {
            Wanted::File if self.flexes[home_flex].free_inodes > 0 => return Some(home_flex),
            Wanted::TopDirectory(hash) => {
                let roomy = || from(hash % count).filter(|flex| has(flex, mean_inodes, mean_blocks));
                roomy().find(|flex| flex.1.directories == 0).or_else(|| roomy().min_by_key(|flex| flex.1.directories))
            }
            _ => {
                let least_inodes = mean_inodes.saturating_sub(FLEX_GROUPS * self.geometry.inodes_per_group / 4);
                let most_directories = self.directories / count + self.extra_directories;
                let least_blocks = mean_blocks.saturating_sub(FLEX_BLOCKS / 4);
                from(last_flex).find(|flex| {
                    u64::from(flex.1.directories) < most_directories && has(flex, least_inodes, least_blocks)
                })
            }
        };
        let fallback = |inodes: u64| from(home_flex).find(|flex| has(flex, inodes, 0));
        preferred.or_else(|| fallback(mean_inodes)).or_else(|| fallback(1)).map(|flex| flex.0)
    }

    pub fn allocate(
        &mut self,
        effects: &mut Effects,
        wanted: Wanted,
        [home_flex, last_flex]: [u64; 2],
        blocks: &Blocks,
    ) -> Option<u64> {
        let flex = self.choose_flex(wanted, home_flex, last_flex, blocks)?;
        let (numbers, used) = (self.geometry.inodes_of(flex), self.used.entry(flex).or_default());
        let inode = used.gaps(&numbers).next()?.start;
        let first_of_block = inode / INODES_PER_BLOCK * INODES_PER_BLOCK;
        let is_alone = !used.overlaps(&(first_of_block..first_of_block + INODES_PER_BLOCK));
        used.insert(inode..inode + 1);
        let (state, index) = (&mut self.flexes[flex], (inode - numbers.start) as u32);
        let is_new_group = index == state.high_water && inode.is_multiple_of(self.geometry.inodes_per_group);
        let is_directory = !matches!(wanted, Wanted::File);
        state.high_water = state.high_water.max(index + 1);
        state.free_inodes -= 1;
        state.directories += u32::from(is_directory);
        self.directories += u64::from(is_directory);
        self.free_count -= 1;
        self.mark(effects, inode, is_new_group);
        if is_alone {
            effects.initialise(self.geometry.inode_block(inode))
        } else {
            self.modify(effects, inode)
        }
        Some(inode)
    }

    pub fn free(&mut self, effects: &mut Effects, inode: u64, is_directory: bool) {
        let flex = self.geometry.flex_of_inode(inode);
        self.used.entry(flex).or_default().remove(inode..inode + 1);
        let state = &mut self.flexes[flex];
        state.free_inodes += 1;
        state.directories -= u32::from(is_directory);
        self.directories -= u64::from(is_directory);
        self.free_count += 1;
        self.modify(effects, inode);
        self.mark(effects, inode, false);
    }

    fn mark(&self, effects: &mut Effects, inode: u64, is_new_group: bool) {
        let group = inode / self.geometry.inodes_per_group;
        let bitmap = self.geometry.inode_bitmap(group);
        if is_new_group {
            effects.initialise(bitmap)
        } else {
            effects.modify(bitmap)
        }
        effects.dirtied.push(self.geometry.descriptor(group));
    }

    /// A miss reads the aligned stretch of the table around it, as far as that has ever been used.
    pub fn read(&self, effects: &mut Effects, inode: u64) {
        let (block, flex) = (self.geometry.inode_block(inode), self.geometry.flex_of_inode(inode));
        let first_inode = self.geometry.inodes_of(flex).start;
        let last_inode = first_inode + u64::from(self.flexes[flex].high_water) - 1;
        let aligned = block / READ_AHEAD_BLOCKS * READ_AHEAD_BLOCKS;
        let start = aligned.max(self.geometry.inode_block(first_inode));
        effects.read_with(block, start..(aligned + READ_AHEAD_BLOCKS).min(self.geometry.inode_block(last_inode) + 1));
    }

    pub fn modify(&self, effects: &mut Effects, inode: u64) {
        self.read(effects, inode);
        effects.dirtied.push(self.geometry.inode_block(inode));
    }
}
