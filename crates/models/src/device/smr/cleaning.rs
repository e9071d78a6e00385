//! The cleaning of one band, a step at a time: read it and its cached data, write a scratch copy, write it back.

use std::{collections::VecDeque, ops::Range};

use stacksim_core::{Context, Op, Time};

use super::{
    log::RecordId,
    owners::{Parts, share},
};
use crate::{device::hdd::Arm, shared::length};

pub(super) struct Cleaning {
    pub band: u64,
    /// What is logged from here on came too late for it.
    pub end_record: RecordId,
    /// The addresses that the head has yet to pass over, in order.
    passes: VecDeque<(Op, Range<u64>)>,
    owners: Parts,
    /// The cached extents that no step has been credited with yet.
    uncredited_extents: f64,
}

impl Cleaning {
    /// `cached` are the addresses of the band's cached data. `owners` are chains that end in `cleaning`, each with the
    /// bytes that it wrote to the band.
    pub fn new(
        band: u64,
        end_record: RecordId,
        home: Range<u64>,
        scratch_address: u64,
        mut cached: Vec<Range<u64>>,
        owners: Parts,
    ) -> Self {
        cached.sort_unstable_by_key(|addresses| addresses.start);
        let (uncredited_extents, band_bytes) = (cached.len() as f64, length(&home));
        // A band that is wholly in the cache has nothing of its own to keep.
        let own = (cached.iter().map(length).sum::<u64>() < band_bytes).then(|| home.clone());
        let reads = own.into_iter().chain(cached).map(|addresses| (Op::Read, addresses));
        let writes = [scratch_address..scratch_address + band_bytes, home].map(|addresses| (Op::Write, addresses));
        Self { band, end_record, passes: reads.chain(writes).collect(), owners, uncredited_extents }
    }

    pub fn is_done(&self) -> bool {
        self.passes.is_empty()
    }

    /// Gives the arm about `span` of moves. Returns their share of the band's extents, by time.
    pub fn step(&mut self, ctx: &mut Context<'_>, arm: &mut Arm, span: Time) -> f64 {
        let (mut read_bytes, mut write_bytes) = (0, 0);
        while arm.job_time() < span
            && let Some((op, addresses)) = self.passes.pop_front()
        {
            let end = arm.reach(addresses.start, span - arm.job_time()).clamp(addresses.start + 1, addresses.end);
            arm.sweep(addresses.start..end);
            *(if op == Op::Read { &mut read_bytes } else { &mut write_bytes }) += end - addresses.start;
            if end < addresses.end {
                self.passes.push_front((op, end..addresses.end));
                break;
            }
        }
        for (op, bytes) in [(Op::Read, read_bytes), (Op::Write, write_bytes)].into_iter().filter(|part| part.1 > 0) {
            ctx.record_media(op, &share(bytes, &self.owners).collect::<Parts>());
        }
        let credited =
            self.uncredited_extents * arm.job_time().s() / (arm.job_time() + self.time_left(arm)).s().max(1e-9);
        self.uncredited_extents -= credited;
        credited
    }

    /// Each pass is taken to cost a turn of the platter besides its transfer, which counts only for the band's own.
    fn time_left(&self, arm: &Arm) -> Time {
        let mechanics = &arm.mechanics;
        let transfer = |at: &Range<u64>| mechanics.transfer_time(mechanics.place(at.start), mechanics.place(at.end));
        let ends = self.passes.iter().take(1).chain(self.passes.iter().skip(1).rev().take(2));
        ends.fold(mechanics.turn() * self.passes.len() as u64, |sum, pass| sum + transfer(&pass.1))
    }
}
