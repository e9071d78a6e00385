//! Sending file requests, and deleting a file once nothing needs it.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stacksim_core::{Chain, Context, Flags, ObjectId, Op, Port, Request, Time};

use super::{Archive, Topic};
use crate::shared::length;

/// Where one activity's requests go, and how they are marked.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Channel {
    pub port: Port,
    pub origin: u16,
    pub chain: Chain,
    /// For reads and writes.
    pub flags: Flags,
    pub topic: Topic,
}

impl Channel {
    #[inline(always)]
    pub fn transfer(&self, ctx: &mut Context<'_>, op: Op, file: ObjectId, bytes: Range<u64>) {
        let flags = if op == Op::Read { self.flags } else { self.flags.without(Flags::OWN_CHECKSUMS) };
        let mut request = Request::new(op, bytes.start, length(&bytes), self.chain).on(file).with(flags);
        request.origin = self.origin;
        ctx.send(self.port, request, self.topic.reply());
    }

    /// Sends a request that moves no data.
    pub fn command(&self, ctx: &mut Context<'_>, op: Op, object: ObjectId) {
        self.command_up_to(ctx, op, object, 0);
    }

    /// The same, about the first `bytes` of a file. Both stores sync a file's data, and not its times.
    pub fn command_up_to(&self, ctx: &mut Context<'_>, op: Op, object: ObjectId, bytes: u64) {
        let flags = if op == Op::Fsync { Flags::DATA_ONLY } else { Flags::NONE };
        Self { flags, ..*self }.transfer(ctx, op, object, 0..bytes);
    }
}

/// How many stores and reads use each sorted file.
pub(crate) struct LiveFiles {
    users: FxHashMap<ObjectId, u32>,
    pub archive: Archive,
}

impl LiveFiles {
    pub fn new(retention: Time) -> Self {
        Self { users: FxHashMap::default(), archive: Archive::new(retention) }
    }

    pub fn retain(&mut self, file: ObjectId) {
        *self.users.entry(file).or_default() += 1;
    }

    /// Returns whether that was its last user.
    pub fn release(&mut self, file: ObjectId) -> bool {
        let users = self.users.get_mut(&file).expect("a file is released as often as it is retained");
        *users -= 1;
        *users == 0 && self.users.remove(&file).is_some()
    }

    /// Checks the counts against every use that there is.
    pub fn audit(&self, uses: impl Iterator<Item = ObjectId>) -> Result<(), String> {
        let mut counted = Self::new(Time::ZERO);
        uses.for_each(|file| counted.retain(file));
        if counted.users == self.users { Ok(()) } else { Err("a file's users are miscounted".into()) }
    }
}
