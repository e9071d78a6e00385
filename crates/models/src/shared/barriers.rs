//! Waits for the work begun so far, but not for work begun later, as a flush does.

use std::collections::VecDeque;

/// The stretch between two barriers in which a piece of work began.
pub(crate) type Epoch = u64;

pub(crate) struct Barriers<T> {
    /// Each waiter, with the unfinished work begun between the waiter before and it.
    waiting: VecDeque<(u64, T)>,
    first_epoch: Epoch,
    unfinished_since_last: u64,
}

impl<T> Default for Barriers<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), first_epoch: 0, unfinished_since_last: 0 }
    }
}

impl<T> Barriers<T> {
    pub fn begin_work(&mut self) -> Epoch {
        self.unfinished_since_last += 1;
        self.first_epoch + self.waiting.len() as u64
    }

    pub fn end_work(&mut self, epoch: Epoch) {
        match self.waiting.get_mut((epoch - self.first_epoch) as usize) {
            Some((unfinished, _)) => *unfinished -= 1,
            None => self.unfinished_since_last -= 1,
        }
    }

    pub fn wait(&mut self, waiter: T) {
        self.waiting.push_back((std::mem::take(&mut self.unfinished_since_last), waiter));
    }

    /// The next waiter that has nothing left to wait for.
    pub fn pop_ready(&mut self) -> Option<T> {
        if self.waiting.front()?.0 > 0 {
            return None;
        }
        self.first_epoch += 1;
        self.waiting.pop_front().map(|(_, waiter)| waiter)
    }

    pub fn first_waiter(&self) -> Option<&T> {
        self.waiting.front().map(|(_, waiter)| waiter)
    }

    pub fn is_awaited(&self, epoch: Epoch) -> bool {
        epoch < self.first_epoch + self.waiting.len() as u64
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.unfinished_since_last == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_waits_for_earlier_work_only() {
        let mut barriers = Barriers::default();
        let early = barriers.begin_work();
        barriers.wait("first");
        let middle = barriers.begin_work();
        barriers.wait("second");
        let late = barriers.begin_work();
        barriers.end_work(middle);
        assert_eq!(barriers.pop_ready(), None);
        barriers.end_work(early);
        assert_eq!([barriers.pop_ready(), barriers.pop_ready()], [Some("first"), Some("second")]);
        assert!(!barriers.is_awaited(late) && !barriers.is_idle());
    }
}
