//! The system calls of a program, as strace prints them.

mod calls;
mod line;
mod process;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use stacksim_core::{Interface, Time};

use self::{
    calls::Calls,
    line::{Call, Line, number},
    process::{Process, Shared},
};
use super::{
    Format, Head, HeadError, Parser, Recognised, backdating::Backdating, file_tree::renamed, table::UNIX_TIMES_FROM,
};
use crate::{
    Timing,
    record::{Names, Record},
    text::seconds,
};

pub(super) const FORMAT: Format = Format { name: "strace", layout: "[pid] [time] call(arguments) = result", recognise };

const DAY: Time = Time::from_s(24 * 3600);

#[derive(Default)]
struct Strace {
    has_times: bool,
    has_fractions: bool,
    now: Time,
    /// The first process. A pid whose start the trace does not show is taken for one of its threads.
    first: Shared<Process>,
    processes: FxHashMap<u32, Shared<Process>>,
    /// By pid, the start of the call that it is in.
    unfinished: FxHashMap<u32, (Time, String)>,
    /// The start of a line that one of strace's own messages broke into.
    broken_line: String,
    is_in_summary: bool,
    backdating: Backdating,
    calls: Calls,
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let (mut has_times, mut has_calls) = (false, false);
    let first_line = head.first_of_most(|text| {
        let text = String::from_utf8_lossy(text);
        let line = Line::of(&text);
        let is_call = Call::of(line.body).is_some() || line.unfinished().or(line.resumed()).is_some();
        (has_times, has_calls) = (has_times || is_call && line.time.is_some(), has_calls || is_call);
        is_call || line.is_remark()
    })?;
    let timing = if has_times { Timing::Arrivals } else { Timing::None };
    has_calls
        .then(|| Ok(Recognised::new(Strace { has_times, ..Strace::default() }, Interface::File, timing, first_line)))
}

fn starts_process(call: &str) -> bool {
    ["clone(", "clone3(", "fork(", "vfork("].iter().any(|start| call.starts_with(start))
}

impl Strace {
    /// Reads a time of day (`-t`, `-tt`), a Unix time (`-ttt`) or the time since the line before (`-r`).
    fn advance_clock(&mut self, text: &str) -> Result<(), String> {
        let add_part = |time: Time, part: &str| Ok::<_, String>(time * 60 + seconds(part.as_bytes(), "time")?);
        let time = text.split(':').try_fold(Time::ZERO, add_part)?;
        self.has_fractions |= text.contains(['.', ',']);
        self.now = if text.contains(':') {
            // The day that puts it nearest to the line before.
            time + DAY * ((self.now + Time::from_ns(DAY.ns() / 2) - time).ns() / DAY.ns())
        } else if time < UNIX_TIMES_FROM {
            self.now + time
        } else {
            time
        };
        Ok(())
    }

    fn process(&mut self, pid: u32) -> Shared<Process> {
        Rc::clone(self.processes.entry(pid).or_insert_with(|| Rc::clone(&self.first)))
    }

    fn start_process(&mut self, parent: u32, child: u32, call: &str) {
        let parent = self.process(parent);
        let copy =
            || if call.contains("CLONE_FILES") { Rc::clone(&parent) } else { Rc::new(parent.borrow().clone().into()) };
        self.processes.entry(child).or_insert_with(copy);
    }

    /// A child may run before the call that starts it has returned.
    fn adopt(&mut self, pid: u32) {
        let starts = self.unfinished.iter().filter(|(_, (_, call))| starts_process(call));
        if let Some((parent, call)) =
            starts.max_by_key(|(_, (time, _))| *time).map(|(parent, (_, call))| (*parent, call.clone()))
        {
            self.start_process(parent, pid, &call);
        }
    }

    /// On a terminal, lines have a pid only while there are several processes.
    fn take_unfinished(&mut self, pid: u32) -> Option<(Time, String)> {
        let key = [pid, 0]
            .into_iter()
            .chain(self.unfinished.keys().copied().filter(|_| pid == 0))
            .find(|key| self.unfinished.contains_key(key))?;
        self.unfinished.remove(&key)
    }

    fn follow(&mut self, pid: u32, time: Time, text: &str) -> Result<(), String> {
        let call = Call::of(text).ok_or(
            "it is not a whole `call(arguments) = result`. If it is the program's own output, record with `strace -o FILE`",
        )?;
        let Some(result) = number(call.result) else { return Ok(()) };
        if starts_process(text) {
            self.start_process(pid, result as u32, text);
            return Ok(());
        }
        self.calls.tree.now = time;
        let process = self.process(pid);
        self.calls.follow(&mut process.borrow_mut(), &call, result);
        if let Some((from, to)) = self.calls.rename.take() {
            for process in self.processes.values() {
                for file in process.borrow().descriptors.values().flatten() {
                    let file = &mut *file.borrow_mut();
                    renamed(&file.path, &from, &to).into_iter().for_each(|path| file.path = path);
                }
            }
        }
        Ok(())
    }
}

impl Parser for Strace {
    fn parse(&mut self, text: &[u8], _: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let text = std::mem::take(&mut self.broken_line) + &String::from_utf8_lossy(text);
        if let Some((start, _)) = text.rsplit_once("strace: Process ").filter(|_| text.ends_with("tached")) {
            self.broken_line = start.into();
            return Ok(());
        }
        let line = Line::of(&text);
        self.is_in_summary = text.starts_with("% time") || self.is_in_summary && !text.contains('(');
        match line.time {
            _ if self.is_in_summary => return Ok(()),
            Some(time) if self.has_times => self.advance_clock(time)?,
            None if self.has_times && !line.is_remark() && Call::of(line.body).is_some() => {
                return Err("it has no time, though other lines have".into());
            }
            _ => {}
        }
        if !self.processes.contains_key(&line.pid) && line.resumed().is_none() {
            self.adopt(line.pid);
        }
        if line.body.starts_with("+++ ") {
            self.processes.remove(&line.pid);
            self.unfinished.remove(&line.pid);
        } else if let Some(end) = line.resumed() {
            // strace may have attached in the middle of the call.
            if let Some((time, start)) = self.take_unfinished(line.pid).filter(|_| !end.ends_with("...>")) {
                self.follow(line.pid, time, &(start + end))?;
            }
        } else if let Some(start) = line.unfinished() {
            self.unfinished.insert(line.pid, (self.now, start.into()));
        } else if !line.is_remark() {
            self.follow(line.pid, self.now, line.body)?;
        }
        self.backdating.limit(&mut self.calls.tree.added);
        records.append(&mut self.calls.tree.added);
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let Calls { unknown_descriptor_calls: unknown, has_unseen_io, .. } = self.calls;
        let warnings = [
            (true, "strace does not show I/O through mapped memory, and it slows the program, so the gaps between calls are too long.".into()),
            (has_unseen_io, "The program uses io_uring, asynchronous I/O or msync. That I/O was not replayed.".into()),
            (self.has_times && !self.has_fractions, "The times are whole seconds, so each second's calls arrive at once. Record with `-ttt`.".into()),
            (unknown > 0, format!("Reads and writes of descriptors that the trace never opens were left out: {unknown}. Record with `-y`.")),
        ];
        warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
    }
}
