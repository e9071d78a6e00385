//! NOVA's pages, and the stores and loads that an operation makes to them.

use stacksim_core::{Bytes, Cause, Chain, Context, Flags, Op, Request, config::Site};

use crate::{
    filesystem::space::{Space, UNLIMITED_SIZE},
    shared::{Step, Unit},
};

pub(super) const PAGE: Unit = Unit::new(4096);
/// A log entry is a cache line. An estimate.
pub(super) const ENTRY_BYTES: u64 = 64;
pub(super) const POINTER_BYTES: u64 = 8;

#[derive(Clone, Copy)]
pub(super) enum Reason {
    Log,
    Journal,
    Metadata,
    Cleaning,
    Copy,
    Mount,
}

const CAUSES: [&str; 6] = ["log", "journal", "metadata", "log-cleaning", "copy", "mount"];

pub(super) struct Memory {
    pub space: Space,
    /// Of the operation in hand.
    pub steps: Vec<Step>,
    pub fast_cleaned_pages: u64,
    pub thoroughly_cleaned_pages: u64,
    causes: [Cause; CAUSES.len()],
    chains: [Chain; CAUSES.len()],
}

impl Memory {
    pub fn new(site: &mut Site<'_>) -> Self {
        Self {
            space: Space::new(site, Bytes(PAGE.bytes()), UNLIMITED_SIZE),
            steps: Vec::new(),
            fast_cleaned_pages: 0,
            thoroughly_cleaned_pages: 0,
            causes: CAUSES.map(|name| site.cause(name)),
            chains: Default::default(),
        }
    }

    pub fn begin(&mut self, ctx: &mut Context<'_>, chain: Chain) {
        self.chains = self.causes.map(|cause| ctx.because(chain, cause));
    }

    pub fn chain(&self, reason: Reason) -> Chain {
        self.chains[reason as usize]
    }

    /// Every store is flushed from the processor's cache.
    pub fn transfer(&mut self, op: Op, offset: u64, bytes: u64, chain: Chain) {
        let flags = if op == Op::Write { Flags::FUA } else { Flags::NONE };
        self.steps.push(Step::Send(self.space.port, Request::new(op, offset, bytes, chain).with(flags)));
    }

    pub fn store(&mut self, offset: u64, bytes: u64, reason: Reason) {
        self.transfer(Op::Write, offset, bytes, self.chain(reason));
    }

    /// Waits for the stores so far.
    pub fn fence(&mut self) {
        self.steps.push(Step::Join);
    }

    /// Reads entries, each after the one before.
    pub fn scan(&mut self, offset: u64, entries: u64, reason: Reason) {
        let read = Request::new(Op::Read, offset, entries * ENTRY_BYTES, self.chain(reason));
        self.steps.push(Step::Walk(self.space.port, read, ENTRY_BYTES));
    }
}
