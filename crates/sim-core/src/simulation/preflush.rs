//! Holds a workload's write back until the flush that it came with has finished.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{Op, kernel::Message};

#[derive(Default)]
pub(super) struct Preflushes {
    /// The slot of the workload's last flush, until it finishes or a write waits for it.
    last_flush: Option<u32>,
    /// By the slot of its flush, that of each write.
    waiting: FxHashMap<u32, u32>,
}

impl Preflushes {
    /// The last of `messages` delivers a flush, or a write that follows one.
    #[cold]
    pub fn note_issue(&mut self, op: Op, messages: &mut VecDeque<Message>) {
        let Some(&Message::Deliver(slot)) = messages.back() else { return };
        if op == Op::Flush {
            self.last_flush = Some(slot);
        } else if let Some(flush) = self.last_flush.take() {
            messages.pop_back();
            self.waiting.insert(flush, slot);
        }
    }

    #[cold]
    pub fn note_finish(&mut self, flush: u32, messages: &mut VecDeque<Message>) {
        self.last_flush.take_if(|last| *last == flush);
        messages.extend(self.waiting.remove(&flush).map(Message::Deliver));
    }
}
