//! Records as bytes, for the temporary spool and for `.sstrace` files. Stored files depend on every number here.
//!
//! A record is a byte for its op, a byte that says which fields follow, then those fields as variable-length integers.
//! A field that follows is one that differs from the record before.

use stacksim_core::{Control, Flags, Op, Time};

use super::{Paths, Record};

/// Must follow the bytes that are decoded, so that a whole word can be loaded at any field.
pub(crate) const PADDING: [u8; 8] = [0; 8];

const OPS: [Op; 21] = [
    Op::Read,
    Op::Write,
    Op::Discard,
    Op::Flush,
    Op::Create,
    Op::Fsync,
    Op::Close,
    Op::Delete,
    Op::Rename,
    Op::Clone,
    Op::Mkdir,
    Op::List,
    Op::Stat,
    Op::Get,
    Op::Put,
    Op::Scan,
    Op::Control(Control::Sync),
    Op::Control(Control::DropCaches),
    Op::Control(Control::Settle),
    Op::Allocate,
    Op::Truncate,
];

/// By bit, with their names in text traces.
pub(crate) const FLAGS: [(&str, Flags); 10] = [
    ("fua", Flags::FUA),
    ("batch", Flags::BATCH_CONTINUES),
    ("background", Flags::BACKGROUND),
    ("rewrite", Flags::REWRITE),
    ("fan-out", Flags::FAN_OUT),
    ("data-only", Flags::DATA_ONLY),
    ("drop-behind", Flags::DROP_BEHIND),
    ("own-checksums", Flags::OWN_CHECKSUMS),
    ("after-flush", Flags::AFTER_FLUSH),
    ("direct", Flags::DIRECT),
];

const HAS_LENGTH: u8 = 1;
const HAS_LABELS: u8 = 2;
const HAS_KEY: u8 = 4;
const HAS_PATHS: u8 = 8;
/// The offset is given in sectors.
const IS_ALIGNED: u8 = 16;
const HAS_FLAGS: u8 = 32;
const SECTOR_SHIFT: u32 = 9;

/// By count, a mask of that many low bytes.
const LOW_BYTES: [u64; 9] =
    [0, 0xff, 0xffff, 0xff_ffff, u64::MAX >> 32, u64::MAX >> 24, u64::MAX >> 16, u64::MAX >> 8, u64::MAX];

/// A count of bytes, then that many of the value's low bytes. Moving a whole word and cutting it needs no loop.
#[inline]
fn put(block: &mut Vec<u8>, value: u64) {
    let unused = value.leading_zeros() as usize / 8;
    let mut field = [8 - unused as u8; 9];
    field[1..].copy_from_slice(&value.to_le_bytes());
    block.extend_from_slice(&field);
    block.truncate(block.len() - unused);
}

#[inline]
fn take(rest: &mut &[u8]) -> Option<u64> {
    let &[used, word @ ..] = rest.first_chunk::<9>().filter(|field| field[0] <= 8)?;
    *rest = &rest[1 + used as usize..];
    Some(u64::from_le_bytes(word) & LOW_BYTES[usize::from(used)])
}

fn take_bytes(rest: &mut &[u8]) -> Option<Box<[u8]>> {
    let length = take(rest)? as usize;
    Some(rest.split_off(..length)?.into())
}

#[inline]
pub(crate) fn encode(record: &Record, previous: &mut Record, block: &mut Vec<u8>) {
    let op = match record.op {
        Op::Read | Op::Write => usize::from(record.op == Op::Write),
        _ => OPS.iter().position(|&op| op == record.op).expect("every op has a number"),
    };
    let labels = |record: &Record| [record.volume, record.client, record.activity];
    let mark = |mark: u8, is_set: bool| mark * u8::from(is_set);
    let marks = mark(HAS_LENGTH, record.length != previous.length)
        | mark(
            HAS_LABELS,
            record.volume != previous.volume
                || (record.client, record.activity) != (previous.client, previous.activity),
        )
        | mark(HAS_KEY, (record.key, record.argument) != (previous.key, previous.argument))
        | mark(HAS_PATHS, record.paths.is_some())
        | mark(IS_ALIGNED, record.offset.trailing_zeros() >= SECTOR_SHIFT)
        | mark(HAS_FLAGS, record.flags != previous.flags);
    block.extend_from_slice(&[op as u8, marks]);
    put(block, record.time.ns().wrapping_sub(std::mem::replace(&mut previous.time, record.time).ns()));
    put(block, if marks & IS_ALIGNED != 0 { record.offset >> SECTOR_SHIFT } else { record.offset });
    if marks & !IS_ALIGNED == 0 {
        return;
    }
    if marks & HAS_LENGTH != 0 {
        previous.length = record.length;
        put(block, record.length);
    }
    if marks & HAS_LABELS != 0 {
        [previous.volume, previous.client, previous.activity] = labels(record);
        labels(record).into_iter().for_each(|label| put(block, label.into()));
    }
    if marks & HAS_KEY != 0 {
        (previous.key, previous.argument) = (record.key, record.argument);
        [record.key, record.argument].into_iter().for_each(|value| put(block, value));
    }
    if marks & HAS_FLAGS != 0 {
        previous.flags = record.flags;
        put(block, (0..).zip(FLAGS).map(|(bit, (_, flag))| u64::from(record.flags.contains(flag)) << bit).sum());
    }
    for path in record.paths.iter().flat_map(|paths| [&paths.path, &paths.to]) {
        put(block, path.len() as u64);
        block.extend_from_slice(path);
    }
}

/// As [`decode`], if the next is a read or write that differs only in its op, time and offset, as most do.
#[inline(always)]
pub(crate) fn decode_usual(rest: &mut &[u8], time: Time) -> Option<(Op, Time, u64)> {
    let head = rest.first_chunk::<20>().filter(|head| (head[0] <= 1) & (head[1] == IS_ALIGNED))?;
    let mut fields = &head[2..];
    let (gap_ns, sector) = (take(&mut fields)?, take(&mut fields)?);
    *rest = &rest[head.len() - fields.len()..];
    Some((OPS[usize::from(head[0])], Time::from_ns(time.ns().wrapping_add(gap_ns)), sector << SECTOR_SHIFT))
}

/// Turns `record`, which holds the one before, into the next. Returns nothing if the bytes are not a record.
#[inline(always)]
pub(crate) fn decode(rest: &mut &[u8], record: &mut Record) -> Option<()> {
    if record.paths.is_none()
        && let Some(usual) = decode_usual(rest, record.time)
    {
        (record.op, record.time, record.offset) = usual;
        return Some(());
    }
    let (&[op, marks], fields) = rest.split_first_chunk()?;
    *rest = fields;
    record.op = *OPS.get(usize::from(op))?;
    record.time = Time::from_ns(record.time.ns().wrapping_add(take(rest)?));
    record.offset = take(rest)? << if marks & IS_ALIGNED != 0 { SECTOR_SHIFT } else { 0 };
    if marks & HAS_LENGTH != 0 {
        record.length = take(rest)?;
    }
    if marks & HAS_LABELS != 0 {
        [record.volume, record.client, record.activity] = [take(rest)? as u32, take(rest)? as u32, take(rest)? as u32];
    }
    if marks & HAS_KEY != 0 {
        (record.key, record.argument) = (take(rest)?, take(rest)?);
    }
    if marks & HAS_FLAGS != 0 {
        let bits = take(rest)?;
        record.flags = (0..)
            .zip(FLAGS)
            .filter(|(bit, _)| bits >> bit & 1 == 1)
            .fold(Flags::NONE, |flags, (_, flag)| flags | flag.1);
    }
    record.paths = if marks & HAS_PATHS != 0 {
        Some(Box::new(Paths { path: take_bytes(rest)?, to: take_bytes(rest)? }))
    } else {
        None
    };
    Some(())
}
