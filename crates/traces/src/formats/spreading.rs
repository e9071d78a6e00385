//! Spreads the requests of each whole second evenly over it. Left in one instant, they would queue as they never did.

use stacksim_core::{Interface, Time};

use crate::record::Record;

const SECOND: Time = Time::from_s(1);
/// Bounds memory. A fuller second is spread in parts, each over half of what is left of it.
const MAX_HELD_REQUESTS: usize = 1 << 19;

/// How many more requests may join those that are `held`.
pub(super) fn room(held: &[Record]) -> u64 {
    MAX_HELD_REQUESTS.saturating_sub(held.len()) as u64
}

#[derive(Default)]
pub(crate) struct Spreader {
    held: Vec<Record>,
    second: Time,
    /// How much of the second has been given out.
    used: Time,
    has_fractions: bool,
    pub held_lines: u64,
}

impl Spreader {
    /// Holds back one line's requests, which share a time, and adds those of the second before if that is over.
    #[inline]
    pub fn take_over(
        &mut self,
        records: &mut Vec<Record>,
        first_new: usize,
        interface: Interface,
    ) -> Result<(), String> {
        let Some(first) = records.get(first_new).filter(|_| !self.has_fractions) else { return Ok(()) };
        // Later, the error would name another line.
        let time = first.time;
        first.check(interface).inspect_err(|_| records.truncate(first_new))?;
        if !time.ns().is_multiple_of(SECOND.ns()) {
            self.has_fractions = true;
            records.splice(first_new..first_new, self.held.drain(..));
        } else if time < self.second {
            // Its second has been given out, so the end of that is the nearest place for it.
            records[first_new..].iter_mut().for_each(|record| record.time += SECOND - Time::from_ns(1));
        } else {
            let earlier = self.held.len();
            match records.len() - first_new {
                1 => self.held.extend(records.pop()),
                _ => self.held.extend(records.drain(first_new..)),
            }
            if time > self.second {
                self.release(earlier, SECOND - self.used, records);
                (self.second, self.used) = (time, Time::ZERO);
            } else if earlier >= MAX_HELD_REQUESTS {
                self.release(earlier, Time::from_ns((SECOND - self.used).ns() / 2), records);
            }
            self.held_lines += u64::from(records.len() == first_new);
        }
        Ok(())
    }

    /// The second whose requests are being gathered, and those so far, unless the times turn out to have fractions.
    pub fn open_second(&mut self) -> Option<(Time, &mut Vec<Record>)> {
        (!self.has_fractions).then_some((self.second, &mut self.held))
    }

    /// From now on it holds nothing back. It must hold nothing yet.
    pub fn stop(&mut self) {
        self.has_fractions = true;
    }

    pub fn finish(&mut self, records: &mut Vec<Record>) {
        self.release(self.held.len(), SECOND - self.used, records);
    }

    fn release(&mut self, count: usize, span: Time, records: &mut Vec<Record>) {
        let (start, gap) = (self.second + self.used, Time::from_ns(span.ns() / count.max(1) as u64));
        records.extend(
            self.held.drain(..count).zip(0..).map(|(record, index)| Record { time: start + gap * index, ..record }),
        );
        self.used += span;
    }

    pub fn warning(&self) -> Option<String> {
        (self.held_lines > 0 && !self.has_fractions).then(|| {
            "The trace's times are whole seconds, so the requests of each second were spread evenly over it. Shorter \
             bursts are lost, and with them some queueing."
                .into()
        })
    }
}
