//! The lines of a DataNode's log.

use stacksim_core::{Bytes, Time};

use super::line;
use crate::text::{integer, quote};

/// Far above any block size in use.
const MAX_TRANSFER: Bytes = Bytes::gib(64);

/// One replica's write or one read, logged at its end.
pub(super) struct Transfer<'a> {
    pub is_write: bool,
    pub end: Time,
    pub duration: Option<Time>,
    pub offset: Option<u64>,
    pub bytes: u64,
    pub server: &'a str,
    /// The DataNode's own `host:port`, and that of the other end.
    pub address: &'a str,
    pub peer: &'a str,
    pub client: &'a str,
    /// Empty in old versions.
    pub pool: &'a str,
    pub block: i64,
    pub generation: u64,
}

pub(super) enum Entry<'a> {
    Transfer(Transfer<'a>),
    /// A client was handed a block's file, to read it by itself.
    ShortCircuit {
        server: &'a str,
    },
    Other,
}

/// Also true of most damaged lines, so that they are refused and not skipped.
pub(super) fn is_its_line(line: &str) -> bool {
    line.contains("op: HDFS_")
        || line.contains("src: ") && (line.contains(", op: ") || line.contains("clienttrace: src: "))
        || line.contains(", dest: ") && line.contains(", bytes: ")
}

/// The block that a DataNode begins to take.
pub(super) fn begun_block(line: &str) -> Option<i64> {
    Some(line::block(line::between(line, "Receiving ", " src: ")?).ok()?.0)
}

pub(super) fn parse(text: &str) -> Result<Entry<'_>, String> {
    let pairs = &text[text.rfind("src: ").unwrap_or(0)..];
    let [mut src, mut dest, mut bytes, mut op, mut client, mut offset] = [None; 6];
    let [mut server, mut block, mut duration, mut success] = [None; 4];
    for (key, value) in pairs.split(", ").filter_map(|pair| pair.split_once(':')) {
        // A layout may put more after the message.
        let first_word = || value.trim_start().split([' ', '\t', '|', '"']).next();
        let whole = Some(value.trim());
        match key.trim() {
            "src" => src = whole,
            "dest" => dest = whole,
            "bytes" => bytes = whole,
            "op" => op = whole,
            "cliID" => client = whole,
            "offset" => offset = whole,
            "srvID" => server = whole,
            "blockid" => block = whole,
            "duration" | "duration(ns)" => duration = first_word(),
            "success" => success = first_word(),
            _ => {}
        }
    }
    let is_write = match required(op, "op")? {
        "HDFS_WRITE" => true,
        "HDFS_READ" => false,
        "REQUEST_SHORT_CIRCUIT_FDS" if success != Some("false") => {
            return Ok(Entry::ShortCircuit { server: required(server, "srvID")? });
        }
        op if op == "MAPRED_SHUFFLE" || op.contains("SHORT_CIRCUIT") => return Ok(Entry::Other),
        op => return Err(format!("the op {} is neither HDFS_READ nor HDFS_WRITE", quote(op.as_bytes()))),
    };
    let size = |text: &str, what: &str| match integer(text.as_bytes(), what)? {
        bytes if bytes <= MAX_TRANSFER.0 => Ok(bytes),
        bytes => Err(format!("the {what} {bytes} is impossible: a block has at most {MAX_TRANSFER}")),
    };
    let (src, dest, name) =
        (address(required(src, "src")?), address(required(dest, "dest")?), required(block, "blockid")?);
    let (block, generation) = line::block(name)?;
    Ok(Entry::Transfer(Transfer {
        is_write,
        end: line::time(text)?,
        duration: duration.map(|ns| integer(ns.as_bytes(), "duration").map(Time::from_ns)).transpose()?,
        offset: offset.map(|offset| size(offset, "offset")).transpose()?,
        bytes: size(required(bytes, "bytes")?, "count of bytes")?,
        server: required(server, "srvID")?,
        address: if is_write { dest } else { src },
        peer: if is_write { src } else { dest },
        client: client.unwrap_or_default(),
        pool: name.split_once(":blk_").map_or("", |(pool, _)| pool),
        block,
        generation,
    }))
}

fn required<'a>(value: Option<&'a str>, key: &str) -> Result<&'a str, String> {
    value.filter(|value| !value.is_empty()).ok_or_else(|| format!("`{key}` is missing"))
}

/// Java writes `name/address:port`, mostly without the name.
fn address(text: &str) -> &str {
    text.rsplit('/').next().unwrap_or(text)
}
