//! One request as a trace gives it.

use rustc_hash::FxHashMap;
use stacksim_core::{Bytes, Flags, Interface, Op, Time};

/// Far above any real address, and low enough that sums of addresses cannot overflow.
pub(crate) const MAX_ADDRESS: Bytes = Bytes(1 << 60);
/// Linux counts a block request's bytes in 32 bits.
pub(crate) const MAX_BLOCK_REQUEST: Bytes = Bytes::gib(4);
const MAX_FILE_REQUEST: Bytes = Bytes::gib(16 << 10);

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

    /// Refuses a request that no real system makes.
    #[inline(always)]
    pub fn check(&self, interface: Interface) -> Result<(), String> {
        if self.length <= MAX_BLOCK_REQUEST.0 && self.offset < MAX_ADDRESS.0 / 2 {
            Ok(())
        } else {
            self.check_large(interface)
        }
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

/// Numbers the distinct values of one column. 0 is the empty one.
#[derive(Clone)]
pub(crate) struct NameTable {
    what: &'static str,
    limit: usize,
    numbers: FxHashMap<Box<[u8]>, u32>,
    names: Vec<String>,
    /// The name asked for last, and its number. Most rows repeat it.
    last: (Vec<u8>, u32),
}

impl NameTable {
    fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, numbers: FxHashMap::default(), names: vec![String::new()], last: Default::default() }
    }

    #[inline(always)]
    pub fn number(&mut self, name: &[u8]) -> Result<u32, String> {
        if name.is_empty() {
            return Ok(0);
        }
        if name.len() == self.last.0.len() && name.iter().zip(&self.last.0).all(|(a, b)| a == b) {
            Ok(self.last.1)
        } else {
            self.look_up(name)
        }
    }

    #[inline(never)]
    fn look_up(&mut self, name: &[u8]) -> Result<u32, String> {
        self.last.1 = self.numbers.get(name).copied().map_or_else(|| self.add(name), Ok)?;
        name.clone_into(&mut self.last.0);
        Ok(self.last.1)
    }

    #[cold]
    fn add(&mut self, name: &[u8]) -> Result<u32, String> {
        if self.names.len() > self.limit {
            return Err(format!("the trace has more than {} {}", self.limit, self.what));
        }
        // Text that is not UTF-8 is most likely from a Western Windows program.
        let latin_1 = || name.iter().copied().map(char::from).collect();
        self.names.push(std::str::from_utf8(name).map_or_else(|_| latin_1(), str::to_owned));
        self.numbers.insert(name.into(), self.names.len() as u32 - 1);
        Ok(self.names.len() as u32 - 1)
    }

    /// By number.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

#[derive(Clone)]
pub(crate) struct Names {
    pub volumes: NameTable,
    pub clients: NameTable,
    pub activities: NameTable,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            volumes: NameTable::new("volumes", 1_000_000),
            clients: NameTable::new("clients", 65_535),
            activities: NameTable::new("activities", 256),
        }
    }
}
