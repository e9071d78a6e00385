//! The versions of nodes: where each lies, which are in memory, and the I/O that moves them.

use std::{cell::RefCell, ops::Range, rc::Rc};

use hashlink::LinkedHashMap;
use rustc_hash::FxBuildHasher;
use slab::Slab;
use stacksim_core::{Abort, Bytes, Chain, Op, config::Site};

use crate::{
    filesystem::space::{Space, UNLIMITED_SIZE},
    shared::{JobId, Step},
};

pub(super) const BLOCK_BYTES: u64 = 4096;

/// A handle on one version of a node. Its blocks are freed once no tree or clone holds one.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Image(Rc<Token>);

struct Token {
    index: usize,
    unused: Rc<RefCell<Vec<usize>>>,
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Token {}

impl Drop for Token {
    fn drop(&mut self) {
        self.unused.borrow_mut().push(self.index);
    }
}

struct Version {
    bytes: u64,
    /// None until it has been written.
    place: Option<Vec<Range<u64>>>,
}

pub(super) struct Images {
    pub space: Space,
    /// The steps of the operation in hand, its job, and the chains of its reads and writes.
    pub steps: Vec<Step>,
    pub job: JobId,
    pub read_chain: Chain,
    pub write_chain: Chain,
    pub dirty_bytes: u64,
    versions: Slab<Version>,
    unused: Rc<RefCell<Vec<usize>>>,
    /// Least recently used first, each with the job that read it.
    cached: LinkedHashMap<usize, JobId, FxBuildHasher>,
    cached_bytes: u64,
    capacity_bytes: u64,
}

impl Images {
    pub fn new(site: &Site<'_>, capacity: Bytes) -> Self {
        Self {
            space: Space::new(site, Bytes(BLOCK_BYTES), UNLIMITED_SIZE),
            steps: Vec::new(),
            job: 0,
            read_chain: Chain::USER,
            write_chain: Chain::USER,
            dirty_bytes: 0,
            versions: Slab::new(),
            unused: Rc::default(),
            cached: LinkedHashMap::default(),
            cached_bytes: 0,
            capacity_bytes: capacity.0,
        }
    }

    fn add(&mut self, version: Version) -> Image {
        Image(Rc::new(Token { index: self.versions.insert(version), unused: self.unused.clone() }))
    }

    /// A version that is only in memory.
    pub fn dirty(&mut self, bytes: u64) -> Image {
        let image = self.add(Version { bytes, place: None });
        self.cached.insert(image.0.index, 0);
        self.cached_bytes += bytes;
        self.dirty_bytes += bytes;
        image
    }

    /// A version that was on the device before the run.
    pub fn stored(&mut self, bytes: u64) -> Result<Image, Abort> {
        let place = Some(self.space.allocate(bytes.div_ceil(BLOCK_BYTES))?);
        Ok(self.add(Version { bytes, place }))
    }

    pub fn load(&mut self, image: &Image) {
        let version = &self.versions[image.0.index];
        if let Some(&mut reader) = self.cached.to_back(&image.0.index) {
            return self.steps.extend((reader > 0).then_some(Step::After(reader)));
        }
        self.steps
            .extend(version.place.iter().flatten().map(|blocks| self.space.send(Op::Read, blocks, self.read_chain)));
        self.steps.push(Step::Join);
        self.cached.insert(image.0.index, self.job);
        self.cached_bytes += version.bytes;
    }

    fn write(&mut self, index: usize) -> Result<(), Abort> {
        let version = &mut self.versions[index];
        if version.place.is_none() {
            let place = version.place.insert(self.space.allocate(version.bytes.div_ceil(BLOCK_BYTES))?);
            self.steps.extend(place.iter().map(|blocks| self.space.send(Op::Write, blocks, self.write_chain)));
            self.dirty_bytes -= version.bytes;
        }
        Ok(())
    }

    /// Frees the versions that nothing holds, and evicts those that no longer fit.
    pub fn tidy(&mut self) -> Result<(), Abort> {
        for index in self.unused.take() {
            let version = self.versions.remove(index);
            self.cached_bytes -= self.cached.remove(&index).map_or(0, |_| version.bytes);
            self.dirty_bytes -= if version.place.is_none() { version.bytes } else { 0 };
            version.place.into_iter().flatten().for_each(|blocks| self.space.give_back(blocks));
        }
        while self.cached_bytes > self.capacity_bytes
            && let Some((index, _)) = self.cached.pop_front()
        {
            self.cached_bytes -= self.versions[index].bytes;
            self.write(index)?;
        }
        Ok(())
    }

    pub fn write_all(&mut self) -> Result<(), Abort> {
        Vec::from_iter(self.cached.keys().copied()).into_iter().try_for_each(|index| self.write(index))
    }

    pub fn drop_clean(&mut self) {
        self.cached.retain(|&index, _| self.versions[index].place.is_none());
        self.cached_bytes = self.dirty_bytes;
    }

    pub fn held_blocks(&self) -> impl Iterator<Item = Range<u64>> {
        self.versions.iter().flat_map(|(_, version)| version.place.iter().flatten().cloned())
    }
}
