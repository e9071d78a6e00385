//! One request as a trace gives it, and the means to hold and sort many of them.

pub(crate) mod codec;
mod feed;
mod key_texts;
mod names;
mod sorter;
mod spool;

pub(crate) use feed::{Feed, Malformed, Reading};
pub(crate) use key_texts::KeyTexts;
pub(crate) use names::Names;
pub(crate) use sorter::{Sorted, Sorter};
pub(crate) use spool::{Spool, SpoolReader};
use stacksim_core::{Bytes, Flags, Interface, Op, Time};

/// Far above any real address, and low enough that sums of addresses cannot overflow.
pub const MAX_ADDRESS: Bytes = Bytes(1 << 60);
/// Linux counts a block request's bytes in 32 bits.
pub const MAX_BLOCK_REQUEST: Bytes = Bytes::gib(4);
pub(crate) const MAX_FILE_REQUEST: Bytes = Bytes::gib(16 << 10);

/// What the `time` of a workload's requests means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timing {
    /// When each arrives.
    Arrivals,
    /// The pause after each.
    ThinkTimes,
    /// Nothing.
    None,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Record {
    /// Its arrival on the trace's own clock, or the pause after it.
    pub time: Time,
    pub op: Op,
    pub flags: Flags,
    pub offset: u64,
    pub length: u64,
    /// For a file, its placement group plus one, or 0.
    pub key: u64,
    /// The length of its key and its [family](Record::family), or for a file the bits of its [`RecordedNodes`](stacksim_core::RecordedNodes).
    pub argument: u64,
    /// Numbers from [`Names`].
    pub volume: u32,
    pub client: u32,
    pub activity: u32,
    pub paths: Option<Box<Paths>>,
    /// The index of its file, and its line there.
    pub file: u32,
    pub line: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Paths {
    pub path: Box<[u8]>,
    /// Empty but for a rename or clone.
    pub to: Box<[u8]>,
}

impl Default for Record {
    fn default() -> Self {
        Self::new(Op::Read, 0, 0, Time::ZERO)
    }
}

impl Record {
    #[inline]
    pub fn new(op: Op, offset: u64, length: u64, time: Time) -> Self {
        let (flags, paths) = (Flags::NONE, None);
        Self {
            time,
            op,
            flags,
            offset,
            length,
            key: 0,
            argument: 0,
            volume: 0,
            client: 0,
            activity: 0,
            paths,
            file: 0,
            line: 0,
        }
    }

    #[inline]
    pub fn key_bytes(&self) -> u64 {
        self.argument & u64::from(u32::MAX)
    }

    /// The number of the column family that a request on a key is for, if it is for only one.
    #[inline]
    pub fn family(&self) -> Option<u32> {
        ((self.argument >> u32::BITS) as u32).checked_sub(1)
    }

    pub fn set_family(&mut self, family: u32) {
        self.argument = self.key_bytes() | u64::from(family.saturating_add(1)) << u32::BITS;
    }

    /// Whether it is possible on any interface.
    #[inline(always)]
    pub fn is_ordinary(&self) -> bool {
        self.length <= MAX_BLOCK_REQUEST.0 && self.offset < MAX_ADDRESS.0 / 2
    }

    /// Refuses a request that no real system makes.
    #[inline(always)]
    pub fn check(&self, interface: Interface) -> Result<(), String> {
        if self.is_ordinary() { Ok(()) } else { self.check_large(interface) }
    }

    #[cold]
    fn check_large(&self, interface: Interface) -> Result<(), String> {
        let max_length = match (interface, self.op) {
            (_, Op::Discard) => MAX_ADDRESS,
            (Interface::File, _) => MAX_FILE_REQUEST,
            _ => MAX_BLOCK_REQUEST,
        };
        if self.length > max_length.0 {
            return Err(format!("the size {} is impossible: a request has at most {max_length}", self.length));
        }
        if self.offset > MAX_ADDRESS.0 - self.length {
            return Err(format!("the offset {} is impossible: a request ends by {MAX_ADDRESS}", self.offset));
        }
        Ok(())
    }
}
