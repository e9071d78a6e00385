//! Files that nothing needs any more, and that are kept for a while before they are deleted.

use std::collections::VecDeque;

use stacksim_core::{Context, ObjectId, Op, Time};

use super::Channel;

pub(crate) struct Archive {
    retention: Time,
    /// Oldest first, each with the time at which it may go.
    files: VecDeque<(Time, ObjectId, Channel)>,
}

impl Archive {
    pub fn new(retention: Time) -> Self {
        Self { retention, files: VecDeque::new() }
    }

    pub fn add(&mut self, ctx: &mut Context<'_>, file: ObjectId, channel: Channel) {
        self.files.push_back((ctx.now() + self.retention, file, channel));
        self.delete_expired(ctx);
    }

    /// Returns whether any file is left.
    pub fn delete_expired(&mut self, ctx: &mut Context<'_>) -> bool {
        while let Some((_, file, channel)) = self.files.pop_front_if(|file| file.0 <= ctx.now()) {
            channel.command(ctx, Op::Delete, file);
        }
        !self.files.is_empty()
    }
}
