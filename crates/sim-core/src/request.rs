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
    /// Reads a range of a device or file. See [`Request::on_nodes`] for `argument`.
    Read,
    /// Writes a range of a device or file. See [`Request::on_nodes`] for `argument`.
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
    /// Ends the writing or reading of a file.
    Close,
    /// Removes a file, an empty directory or a key. For a key, `argument` is its length.
    Delete,
    /// Moves an object. The object table holds its new place; `argument` is the object that it replaces, or 0.
    Rename,
    /// Makes the target a copy of the file in `argument`.
    Clone,
    /// Makes a directory.
    Mkdir,
    /// Reads a directory's entries.
    List,
    /// Reads an object's attributes.
    Stat,
    /// Reads a key: `length` is key plus value as the workload expects them, or 0, and `argument` the key alone.
    Get,
    /// Writes a key: `length` is key plus value, and `argument` the key alone. If it changes only part of a row,
    /// `offset` is the size of the rest.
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
    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::Get | Self::Scan)
    }

    /// Whether the ledger counts it as a write.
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

    /// Whether every mark of `other` is set.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// These marks, less those of `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Flags {
    type Output = Self;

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
    pub argument: u64,
}

impl Request {
    /// A request for a range of blocks.
    pub fn new(op: Op, offset: u64, length: u64, chain: Chain) -> Self {
        Self { op, flags: Flags::NONE, origin: 0, chain, target: 0, offset, length, argument: 0 }
    }

    /// The same request for a file or directory.
    pub fn on(mut self, object: ObjectId) -> Self {
        self.target = object.into();
        self
    }

    /// The same request with more marks.
    pub fn with(mut self, flags: Flags) -> Self {
        self.flags = self.flags | flags;
        self
    }

    /// The same read or write, with the nodes that served it where it was recorded. The first four are kept.
    pub fn on_nodes(mut self, nodes: impl IntoIterator<Item = u16>) -> Self {
        self.argument = (0..4).zip(nodes).map(|(place, node)| u64::from(node.wrapping_add(1)) << (16 * place)).sum();
        self
    }

    /// What [`Request::on_nodes`] was given.
    pub fn nodes(&self) -> impl Iterator<Item = u16> + use<> {
        let packed = self.argument;
        (0..4).map_while(move |place| ((packed >> (16 * place)) as u16).checked_sub(1))
    }

    /// The target of a file request.
    pub fn object(&self) -> ObjectId {
        self.target.into()
    }

    /// The file or directory that a file request removes: a delete's target, or what a rename replaces.
    pub fn removed_object(&self) -> Option<ObjectId> {
        match self.op {
            Op::Delete => Some(self.object()),
            Op::Rename if self.argument != 0 => Some(self.argument.into()),
            _ => None,
        }
    }

    /// The byte after the last.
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
            Self::IoError => "a device had failed",
        }
    }
}
