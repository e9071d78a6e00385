//! The cleaning of one band: read it and its cached data, write a scratch copy, write it back.

use std::ops::Range;

use stacksim_core::{Context, Op};

use super::{
    log::RecordId,
    owners::{Parts, share},
};
use crate::{device::hdd::Arm, shared::length};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Read,
    WriteScratch,
    WriteBack,
    Done,
}

pub(super) struct Cleaning {
    pub band: u64,
    /// What is logged from here on came too late for it.
    pub end_record: RecordId,
    home: Range<u64>,
    scratch_address: u64,
    /// The addresses of the band's cached data, in order.
    cached: Vec<Range<u64>>,
    owners: Parts,
    next: Step,
}

impl Cleaning {
    /// `owners` are chains that end in `cleaning`, each with the bytes that it wrote to the band.
    pub fn new(
        band: u64,
        end_record: RecordId,
        home: Range<u64>,
        scratch_address: u64,
        mut cached: Vec<Range<u64>>,
        owners: Parts,
    ) -> Self {
        cached.sort_unstable_by_key(|addresses| addresses.start);
        Self { band, end_record, home, scratch_address, cached, owners, next: Step::Read }
    }

    pub fn is_done(&self) -> bool {
        self.next == Step::Done
    }

    /// Gives the arm the moves of the next step.
    pub fn step(&mut self, ctx: &mut Context<'_>, arm: &mut Arm) {
        let band_bytes = length(&self.home);
        let (op, bytes, next) = match self.next {
            Step::Read => (Op::Read, self.read(arm), Step::WriteScratch),
            Step::WriteScratch => {
                arm.sweep(self.scratch_address..self.scratch_address + band_bytes);
                (Op::Write, band_bytes, Step::WriteBack)
            }
            Step::WriteBack => {
                arm.sweep(self.home.clone());
                (Op::Write, band_bytes, Step::Done)
            }
            Step::Done => return,
        };
        ctx.record_media(op, &share(bytes, &self.owners).collect::<Parts>());
        self.next = next;
    }

    /// Returns the bytes read. A band that is wholly in the cache has nothing of its own to keep.
    fn read(&self, arm: &mut Arm) -> u64 {
        let is_wholly_cached = self.cached.iter().map(length).sum::<u64>() == length(&self.home);
        let reads = (!is_wholly_cached).then_some(&self.home).into_iter().chain(&self.cached);
        reads.clone().for_each(|addresses| _ = arm.sweep(addresses.clone()));
        reads.map(length).sum()
    }
}
