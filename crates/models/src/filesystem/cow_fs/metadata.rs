//! The nodes of the metadata tree: their cache, and the commits that write them to new places.

use std::{collections::BTreeSet, ops::Range};

use hashlink::LruCache;
use rustc_hash::{FxBuildHasher, FxHashMap};
use stacksim_core::{Abort, Cause, Chain, Context, Flags, Op, Time, config::Site};

use super::CowFs;
use crate::{
    filesystem::space::Space,
    shared::{JobId, Script, Step},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Node {
    /// Holds neighbouring inodes, by the first one's number over their count.
    Inodes(usize),
    /// Holds part of the extents of the inode with this number.
    Extents(usize, u64),
    Root,
}

pub(super) struct Metadata {
    places: FxHashMap<Node, Vec<Range<u64>>>,
    /// Each with the job that read it.
    cached: LruCache<Node, JobId, FxBuildHasher>,
    dirty: BTreeSet<Node>,
    superblock: Option<u64>,
    node_blocks: u64,
    interval: Time,
    cause: Cause,
    pub commit_at: Option<Time>,
    pub commits: u64,
}

impl Metadata {
    pub fn new(config: &CowFs, site: &mut Site<'_>) -> Self {
        Self {
            places: FxHashMap::default(),
            cached: LruCache::with_hasher((config.metadata_cache.0 / config.node_size.0) as usize, FxBuildHasher),
            dirty: BTreeSet::new(),
            superblock: None,
            node_blocks: config.node_size.0 / config.block.0,
            interval: config.commit_interval,
            cause: site.cause("metadata"),
            commit_at: None,
            commits: 0,
        }
    }

    /// Gives a node from before the run its place.
    pub fn lay_out(&mut self, space: &mut Space, node: Node) -> Result<(), Abort> {
        if !self.places.contains_key(&node) && !self.dirty.contains(&node) {
            self.places.insert(node, space.allocate(self.node_blocks)?);
        }
        Ok(())
    }

    pub fn read(&mut self, ctx: &mut Context<'_>, space: &Space, node: Node, chain: Chain, script: &mut Script) {
        if let Some(&reader) = self.cached.get(&node) {
            return script.steps.push(Step::After(reader));
        }
        let (place, chain) =
            (self.places.get(&node).filter(|_| !self.dirty.contains(&node)), ctx.because(chain, self.cause));
        script.steps.extend(place.into_iter().flatten().map(|blocks| space.send(Op::Read, blocks, chain)));
        script.steps.push(Step::Join);
        self.cached.insert(node, place.map_or(0, |_| script.job));
    }

    /// The node has been [read](Metadata::read).
    pub fn change(&mut self, now: Time, node: Node) {
        self.dirty.insert(node);
        self.commit_at.get_or_insert(now + self.interval);
    }

    pub fn remove(&mut self, space: &mut Space, node: Node) {
        self.places.remove(&node).into_iter().flatten().for_each(|blocks| space.give_back(blocks));
        self.cached.remove(&node);
        self.dirty.remove(&node);
    }

    pub fn drop_clean_nodes(&mut self) {
        self.cached.clear();
    }

    /// Writes the changed nodes and the root, and once those are durable the superblock.
    pub fn commit(&mut self, ctx: &mut Context<'_>, space: &mut Space, script: &mut Script) -> Result<(), Abort> {
        script.follows_all = true;
        if self.commit_at.take().is_none() {
            return Ok(());
        }
        let chain = ctx.because(ctx.own_chain(), self.cause);
        let mut written = Vec::new();
        for node in std::mem::take(&mut self.dirty).into_iter().chain([Node::Root]) {
            let place = space.allocate(self.node_blocks)?;
            place.iter().for_each(|blocks| crate::shared::push_merged(&mut written, blocks.clone()));
            self.places.insert(node, place).into_iter().flatten().for_each(|old| space.give_back(old));
        }
        script.steps.extend(written.iter().map(|blocks| space.send(Op::Write, blocks, chain)));
        script.steps.extend(space.flush(chain));
        let superblock = self.superblock.map_or_else(|| space.allocate_one(), Ok)?;
        self.superblock = Some(superblock);
        let write = space.request(Op::Write, &(superblock..superblock + 1), chain).with(Flags::FUA);
        script.steps.push(Step::Send(space.port, write));
        self.commits += u64::from(ctx.is_measuring());
        Ok(())
    }

    pub fn held_blocks(&self) -> impl Iterator<Item = Range<u64>> {
        self.places.values().flatten().cloned().chain(self.superblock.map(|block| block..block + 1))
    }
}
