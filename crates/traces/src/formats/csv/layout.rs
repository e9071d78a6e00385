//! The `[workload.csv]` table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stacksim_core::{
    Bytes, Interface, Op, Time,
    config::{ConfigError, require},
};

use crate::formats::SECTOR_BYTES;

/// A column by its name or its number from 1, a unit, or an op's word.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name or a whole number")]
pub(super) enum Term {
    Number(u32),
    Name(String),
}

impl Term {
    fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Name(name) => name.trim().to_owned(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a word or a list of words")]
enum Words {
    One(Term),
    Many(Vec<Term>),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-unit" = "table"))]
pub(crate) struct CsvLayout {
    time: Option<Term>,
    op: Option<Term>,
    offset: Option<Term>,
    size: Option<Term>,
    volume: Option<Term>,
    client: Option<Term>,
    path: Option<Term>,
    key: Option<Term>,
    time_unit: Option<String>,
    offset_unit: Option<Term>,
    size_unit: Option<Term>,
    read: Option<Words>,
    write: Option<Words>,
    discard: Option<Words>,
    flush: Option<Words>,
    delete: Option<Words>,
    skip: Option<Words>,
}

/// How the cells of a row are to be understood.
pub(super) struct Meanings {
    pub interface: Interface,
    pub time_unit_ns: Option<u64>,
    pub offset_unit_bytes: u64,
    pub size_unit_bytes: u64,
    /// `None` for rows to skip.
    pub ops: Vec<(String, Option<Op>)>,
}

impl CsvLayout {
    /// Checks the table, and gives the format that it implies. `named` is the value of `format`.
    pub fn format_name(&self, named: Option<&str>) -> Result<&'static str, ConfigError> {
        let name = super::FORMAT.name;
        require(
            named.is_none_or(|named| named.eq_ignore_ascii_case(name)),
            "format",
            "must be \"csv\" or left out beside [workload.csv]",
        )?;
        self.meanings().map(|_| name).map_err(|error| error.within(&["csv"]))
    }

    pub(super) fn columns(&self) -> [Option<&Term>; 8] {
        [&self.time, &self.op, &self.offset, &self.size, &self.volume, &self.client, &self.path, &self.key]
            .map(Option::as_ref)
    }

    pub(super) fn meanings(&self) -> Result<Meanings, ConfigError> {
        for (key, column) in
            ["time", "op", "offset", "size", "volume", "client", "path", "key"].into_iter().zip(self.columns())
        {
            require(!matches!(column, Some(Term::Number(0))), key, "columns are numbered from 1")?;
            let is_needed = key == "size" || key == "offset" && self.key.is_none();
            require(column.is_some() || !is_needed, key, "is missing: give the column's name or number")?;
        }
        require(self.path.is_none() || self.key.is_none(), "key", "a trace has a `key` or a `path`, not both")?;
        require(
            self.time.is_none() || self.time_unit.is_some(),
            "time_unit",
            "is missing: give \"s\", \"ms\", \"us\", \"ns\" or a tick such as \"100 ns\"",
        )?;
        require(self.time.is_some() || self.time_unit.is_none(), "time", "is missing, though `time_unit` is given")?;
        let interface = match (&self.path, &self.key) {
            (Some(_), _) => Interface::File,
            (_, Some(_)) => Interface::KeyValue,
            _ => Interface::Block,
        };
        let time_unit = |text| unit("time_unit", text, |text| text.parse().map(Time::ns));
        Ok(Meanings {
            interface,
            time_unit_ns: self.time_unit.as_deref().map(time_unit).transpose()?,
            offset_unit_bytes: unit_bytes("offset_unit", self.offset_unit.as_ref())?,
            size_unit_bytes: unit_bytes("size_unit", self.size_unit.as_ref())?,
            ops: self.ops(interface)?,
        })
    }

    fn ops(&self, interface: Interface) -> Result<Vec<(String, Option<Op>)>, ConfigError> {
        // By key: its usual words, and its op on blocks, on files and on keys.
        let kinds: [(_, _, &[&str], _); 5] = [
            ("read", &self.read, &["read", "r", "get"], [Some(Op::Read), Some(Op::Read), Some(Op::Get)]),
            ("write", &self.write, &["write", "w", "put", "set"], [Some(Op::Write), Some(Op::Write), Some(Op::Put)]),
            ("discard", &self.discard, &["discard", "trim"], [Some(Op::Discard), None, None]),
            ("flush", &self.flush, &["flush", "fsync"], [Some(Op::Flush), Some(Op::Fsync), None]),
            ("delete", &self.delete, &["delete"], [None, Some(Op::Delete), Some(Op::Delete)]),
        ];
        if self.op.is_none() {
            require(kinds.iter().all(|kind| kind.1.is_none()), "op", "is missing: give the column's name or number")?;
            return Ok(vec![(String::new(), Some(if interface == Interface::KeyValue { Op::Get } else { Op::Read }))]);
        }
        let mut given: Vec<_> = texts(self.skip.as_ref()).into_iter().map(|word| (word, None)).collect();
        let mut usual = Vec::new();
        for (key, words, usual_words, [on_blocks, on_files, on_keys]) in kinds {
            let op = match interface {
                Interface::Block => on_blocks,
                Interface::File => on_files,
                Interface::KeyValue => on_keys,
            };
            for word in texts(words.as_ref()) {
                require(op.is_some(), key, "is not an op of this kind of trace")?;
                let is_new = !given.iter().any(|(other, _)| word.eq_ignore_ascii_case(other));
                require(is_new, key, format!("`{word}` has two meanings"))?;
                given.push((word, op));
            }
            usual.extend(usual_words.iter().filter(|_| words.is_none() && op.is_some()).map(|&word| (word.into(), op)));
        }
        Ok([given, usual].concat())
    }
}

fn texts(words: Option<&Words>) -> Vec<String> {
    match words {
        None => Vec::new(),
        Some(Words::One(word)) => vec![word.text()],
        Some(Words::Many(words)) => words.iter().map(Term::text).collect(),
    }
}

/// A unit such as `ms`, or an amount such as `100 ns`.
fn unit(key: &str, text: &str, parse: impl Fn(&str) -> Result<u64, String>) -> Result<u64, ConfigError> {
    let amount = if text.starts_with(char::is_alphabetic) { parse(&format!("1 {text}")) } else { parse(text) };
    let amount = amount.map_err(|message| ConfigError::new(key, message))?;
    require(amount > 0, key, "must be above zero").map(|()| amount)
}

fn unit_bytes(key: &str, given: Option<&Term>) -> Result<u64, ConfigError> {
    match given.map(Term::text).unwrap_or_default().to_lowercase().as_str() {
        "" | "byte" | "bytes" => Ok(1),
        "sector" | "sectors" => Ok(SECTOR_BYTES),
        _ => unit(key, &given.map(Term::text).unwrap_or_default(), |text| {
            text.parse().or_else(|_| text.parse().map(|Bytes(bytes)| bytes))
        }),
    }
}
