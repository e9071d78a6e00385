//! What layers send each other.

use std::{fmt, ops::BitOr};

use crate::{Chain, ObjectId};

/// The kind of storage that a layer takes or gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    /// Values under 64-bit keys.
    KeyValue,
    /// Byte ranges of named objects.
    File,
    /// Byte ranges of one address space.
    Block,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::KeyValue => "keys and values",
            Self::File => "files",
            Self::Block => "blocks",
        })
    }
}

/// What a request asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// Reads a range of a device or file.
    Read,
    /// Writes a range of a device or file.
    Write,
    /// Declares a range of a device unused.
    Discard,
    /// Makes a device's completed writes durable.
    Flush,
    /// Makes a file, or empties one that exists.
    Create,
    /// Makes a file durable.
    Fsync,
    /// Has caches write a file's dirty data, and promises nothing more, as Linux's `sync_file_range`.
    WriteBack,
    /// Sets blocks aside for a range of a file, and leaves its size as it is, as Linux's `fallocate`.
    Allocate,
    /// Makes a file end where the request does.
    Truncate,
    /// Says that a cache above has taken a write, which changes the file's times.
    Touch,
    /// Ends the writing or reading of a file.
    Close,
    /// Removes a file, an empty directory or a key.
    Delete,
    /// Moves an object. The object table holds its new place.
    Rename,
    /// Makes the target a copy of its [source](Request::source).
    Clone,
    /// Makes a directory.
    Mkdir,
    /// Reads a directory's entries.
    List,
    /// Reads an object's attributes.
    Stat,
    /// Reads a key: `length` is key plus value as the workload expects them, or 0.
    Get,
    /// Writes a key: `length` is key plus value. If it changes only part of a row, `offset` is the size of the rest.
    Put,
    /// Reads `length` bytes of rows, from a key on.
    Scan,
    /// Goes to every layer in turn.
    Control(Control),
}

/// An order that the kernel takes down through every child and side stack, each layer finishing before the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    /// Write everything dirty and make it durable.
    Sync,
    /// Forget clean cached data.
    DropCaches,
    /// Finish all work that has been left behind. It comes after the workload, and after a benchmark's preparation.
    Settle,
}

impl Op {
    /// Whether the ledger counts it as a read.
    #[inline]
    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::Get | Self::Scan)
    }

    /// Whether the ledger counts it as a write.
    #[inline]
    pub fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::Put)
    }
}

/// Marks on a request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags(u16);

impl Flags {
    /// No marks.
    pub const NONE: Self = Self(0);
    /// The write completes only once it is durable.
    pub const FUA: Self = Self(1);
    /// More requests of the same client call follow at once. Its absence ends a batch.
    pub const BATCH_CONTINUES: Self = Self(2);
    /// No client waits for it.
    pub const BACKGROUND: Self = Self(4);
    /// The read or write is part of making a [`Class::Rewrite`](crate::Class::Rewrite) file from others of its group.
    pub const REWRITE: Self = Self(8);
    /// The writer sends to all copies at once, and not down a pipeline.
    pub const FAN_OUT: Self = Self(16);
    /// The fsync is an `fdatasync`: it leaves out metadata that reading the data does not need.
    pub const DATA_ONLY: Self = Self(32);
    /// Page caches are to forget what it reads or writes.
    pub const DROP_BEHIND: Self = Self(64);
    /// The reader checks the data itself, and needs no checksums from below.
    pub const OWN_CHECKSUMS: Self = Self(128);
    /// A workload's write that must wait for the flush just before it, as Linux's preflush.
    pub const AFTER_FLUSH: Self = Self(256);
    /// The flush was recorded, so it also covers earlier writes that have yet to complete in the replay.
    pub const RECORDED: Self = Self(512);
    /// The read or write goes past page caches, as with Linux's `O_DIRECT`.
    pub const DIRECT: Self = Self(1024);
    /// The new file belongs on an ordinary disk, even if it is a log and logs have a device of their own.
    pub const ON_DISK: Self = Self(2048);

    /// Whether every mark of `other` is set.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// These marks, less those of `other`.
    #[inline]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Flags {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One operation on its way down the stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// What to do.
    pub op: Op,
    /// How to do it.
    pub flags: Flags,
    /// The node that asks.
    pub origin: u16,
    /// Why it exists.
    pub chain: Chain,
    /// The object or key; 0 for blocks.
    pub target: u64,
    /// The first byte.
    pub offset: u64,
    /// The number of bytes.
    pub length: u64,
    /// Whatever else the [`Op`] needs.
    pub argument: Argument,
}

/// What a request says besides its target and its range.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// Nothing.
    #[default]
    None,
    /// For a request on a key, the length of the key.
    KeyBytes(u32),
    /// The same, and the place in [`Demand::families`](crate::Demand::families) of the only family that it is for.
    InFamily(u32, u16),
    /// For a read or write of a file, the nodes that served it where it was recorded.
    Nodes(RecordedNodes),
    /// For a clone, the file that it copies.
    Source(ObjectId),
    /// For a rename, the object that it replaces.
    Replaces(ObjectId),
}

/// Up to four nodes, in order. Each is stored as one more than its number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RecordedNodes([u16; 4]);

impl RecordedNodes {
    /// The nodes.
    pub fn iter(self) -> impl Iterator<Item = u16> {
        self.0.into_iter().map_while(|node| node.checked_sub(1))
    }

    /// For storing in a trace. No nodes give 0.
    pub fn to_bits(self) -> u64 {
        self.0.iter().rfold(0, |bits, &node| bits << u16::BITS | u64::from(node))
    }

    /// Undoes [`RecordedNodes::to_bits`].
    pub fn from_bits(bits: u64) -> Self {
        Self([0, 1, 2, 3].map(|place| (bits >> (place * u16::BITS)) as u16))
    }
}

impl FromIterator<u16> for RecordedNodes {
    fn from_iter<I: IntoIterator<Item = u16>>(nodes: I) -> Self {
        let mut nodes = nodes.into_iter().fuse();
        Self([(); 4].map(|()| nodes.next().map_or(0, |node| node.wrapping_add(1))))
    }
}

impl Request {
    /// A request for a range of blocks.
    #[inline]
    pub fn new(op: Op, offset: u64, length: u64, chain: Chain) -> Self {
        Self { op, flags: Flags::NONE, origin: 0, chain, target: 0, offset, length, argument: Argument::None }
    }

    /// The same request for a file or directory.
    #[inline]
    pub fn on(mut self, object: ObjectId) -> Self {
        self.target = object.into();
        self
    }

    /// The same request with more marks.
    #[inline]
    pub fn with(mut self, flags: Flags) -> Self {
        self.flags = self.flags | flags;
        self
    }

    /// The nodes that served a read or write where it was recorded.
    #[inline]
    pub fn nodes(&self) -> impl Iterator<Item = u16> + use<> {
        if let Argument::Nodes(nodes) = self.argument { nodes } else { RecordedNodes::default() }.iter()
    }

    /// The length of its key, or 0.
    #[inline]
    pub fn key_bytes(&self) -> u64 {
        if let Argument::KeyBytes(bytes) | Argument::InFamily(bytes, _) = self.argument { bytes.into() } else { 0 }
    }

    /// The one column family that it is for. Without one, it is for all the families of its row.
    #[inline]
    pub fn family(&self) -> Option<u16> {
        if let Argument::InFamily(_, family) = self.argument { Some(family) } else { None }
    }

    /// The file that a clone copies.
    pub fn source(&self) -> ObjectId {
        if let Argument::Source(source) = self.argument { source } else { ObjectId::MISSING }
    }

    /// The second object of a clone or a rename, if it has one.
    pub fn other_object(&self) -> Option<ObjectId> {
        if let Argument::Source(other) | Argument::Replaces(other) = self.argument { Some(other) } else { None }
    }

    /// The bytes that it reads or writes.
    #[inline]
    pub fn moved_bytes(&self) -> u64 {
        if self.op.is_read() || self.op.is_write() { self.length } else { 0 }
    }

    /// The target of a file request.
    #[inline]
    pub fn object(&self) -> ObjectId {
        self.target.into()
    }

    /// The file or directory that a file request removes: a delete's target, or what a rename replaces.
    #[inline]
    pub fn removed_object(&self) -> Option<ObjectId> {
        match self.op {
            Op::Delete => Some(self.object()),
            Op::Rename => self.other_object(),
            _ => None,
        }
    }

    /// The byte after the last.
    #[inline]
    pub fn end(&self) -> u64 {
        self.offset + self.length
    }
}

/// How a request ended. A request made of parts has the status of its worst part, the last here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// As asked.
    #[default]
    Ok,
    /// The target does not exist.
    Missing,
    /// The data is wrong.
    Corrupt,
    /// The device failed.
    IoError,
}

impl Status {
    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::Ok => "all went well",
            Self::Missing => "their target did not exist",
            Self::Corrupt => "the data was corrupt",
            Self::IoError => "a device or a machine had failed",
        }
    }
}
