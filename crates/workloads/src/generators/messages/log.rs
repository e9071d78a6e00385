//! One machine's write-ahead log: appends, rolling, and deleting the oldest file.

use std::collections::VecDeque;

use rand::RngExt;
use stacksim_core::{Class, Object, ObjectId, Objects, Op, Request, Time, random::Stream};

use super::{
    agenda::{Agenda, Task},
    figures::{APPEND_MEAN_BYTES, LOGS_KEPT},
};

pub(super) struct Log {
    task: Task,
    open: ObjectId,
    roll_bytes: u64,
    room_bytes: u64,
    written_bytes: u64,
    /// Oldest first.
    closed: VecDeque<ObjectId>,
    files_made: u64,
}

fn log_file(node: u16, number: u64) -> Object {
    let mut file = Object::file(ObjectId::ROOT, format!("log-{node}-{number}"));
    file.class = Class::Log;
    file
}

impl Log {
    pub fn new(task: Task, roll_bytes: u64, objects: &mut Objects, agenda: &mut Agenda, random: &mut Stream) -> Self {
        let files_made = LOGS_KEPT as u64;
        let old_file = |number| objects.add(log_file(task.node, number).pre_existing(roll_bytes));
        let closed = (1..files_made).map(old_file).collect();
        let open = objects.add(log_file(task.node, files_made));
        agenda.add(Time::ZERO, task.request(Op::Create, open));
        // The first file is cut short, or all machines would roll together.
        Self {
            task,
            open,
            roll_bytes,
            room_bytes: random.random_range(1..=roll_bytes),
            written_bytes: 0,
            closed,
            files_made,
        }
    }

    /// The append that arrives `now`. If it fills the file, the roll goes on the agenda for the same instant.
    #[inline]
    pub fn append(&mut self, now: Time, objects: &mut Objects, agenda: &mut Agenda, random: &mut Stream) -> Request {
        let length = random.random_range(1..2 * APPEND_MEAN_BYTES);
        let request = self.task.transfer(Op::Write, self.open, self.written_bytes, length);
        self.written_bytes += length;
        if self.written_bytes >= self.room_bytes {
            self.roll(now, objects, agenda);
        }
        request
    }

    #[cold]
    fn roll(&mut self, now: Time, objects: &mut Objects, agenda: &mut Agenda) {
        agenda.add(now, self.task.request(Op::Close, self.open));
        self.closed.push_back(self.open);
        self.files_made += 1;
        self.open = objects.add(log_file(self.task.node, self.files_made));
        (self.written_bytes, self.room_bytes) = (0, self.roll_bytes);
        agenda.add(now, self.task.request(Op::Create, self.open));
        if let Some(oldest) = self.closed.pop_front() {
            agenda.add(now, self.task.request(Op::Delete, oldest));
        }
    }
}
