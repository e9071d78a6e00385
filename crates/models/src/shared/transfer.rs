//! Moves a long range in pieces, with a bounded number in flight.

use std::ops::Range;

use stacksim_core::Status;

/// The progress of one stream. Its owner sends each piece, and says when one has ended.
#[derive(Debug, Clone)]
pub(crate) struct Transfer {
    range: Range<u64>,
    piece_bytes: u64,
    window: u32,
    in_flight: u32,
    sent_bytes: u64,
    done_bytes: u64,
    status: Status,
}

impl Transfer {
    pub fn new(range: Range<u64>, piece_bytes: u64, window: u32) -> Self {
        Self { range, piece_bytes, window, in_flight: 0, sent_bytes: 0, done_bytes: 0, status: Status::Ok }
    }

    /// The next piece, unless the window is full, all is sent or a piece has failed.
    pub fn next_piece(&mut self) -> Option<Range<u64>> {
        self.next_piece_within(u64::MAX)
    }

    /// As [`Transfer::next_piece`], for a stream of which only the first `ready_bytes` exist yet.
    pub fn next_piece_within(&mut self, ready_bytes: u64) -> Option<Range<u64>> {
        let (start, end) = (self.sent_bytes, self.total_bytes().min(self.sent_bytes + self.piece_bytes));
        if !self.has_unsent() || self.in_flight == self.window || end > ready_bytes {
            return None;
        }
        (self.sent_bytes, self.in_flight) = (end, self.in_flight + 1);
        Some(self.range.start + start..self.range.start + end)
    }

    pub fn end_piece(&mut self, bytes: u64, status: Status) {
        self.in_flight -= 1;
        self.done_bytes += bytes;
        self.status = self.status.max(status);
    }

    pub fn has_unsent(&self) -> bool {
        self.status == Status::Ok && self.sent_bytes < self.total_bytes()
    }

    /// How it ended, once nothing is in flight or left to send.
    pub fn outcome(&self) -> Option<Status> {
        (self.in_flight == 0 && !self.has_unsent()).then_some(self.status)
    }

    pub fn total_bytes(&self) -> u64 {
        super::length(&self.range)
    }

    pub fn sent_bytes(&self) -> u64 {
        self.sent_bytes
    }

    pub fn done_bytes(&self) -> u64 {
        self.done_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_wait_for_the_window_and_for_their_data_and_stop_at_a_failure() {
        let mut transfer = Transfer::new(100..135, 10, 2);
        assert_eq!(transfer.next_piece_within(9), None);
        assert_eq!([(); 3].map(|()| transfer.next_piece()), [Some(100..110), Some(110..120), None]);
        transfer.end_piece(10, Status::IoError);
        assert_eq!((transfer.next_piece(), transfer.outcome()), (None, None));
        transfer.end_piece(10, Status::Ok);
        assert_eq!(transfer.outcome(), Some(Status::IoError));
    }
}
