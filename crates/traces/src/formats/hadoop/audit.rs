//! The lines of the NameNode's audit log.

use stacksim_core::Time;

use super::{
    client_trace,
    files::Change,
    line::{self, between},
};

pub(super) enum Entry {
    Change(Change),
    /// It moves or cuts a file's blocks, and does not say how.
    Unfollowed,
    Other,
}

/// What a line of a file that holds an audit log is.
#[derive(PartialEq)]
pub(in crate::formats) enum Kind {
    Audit,
    Transfer,
    OtherMessage,
    Unknown,
}

pub(in crate::formats) fn kind(line: &str) -> Kind {
    if is_its_line(line) || line.contains("allowed=") || line.contains("audit:") {
        Kind::Audit
    } else if client_trace::is_its_line(line) {
        Kind::Transfer
    } else if line::has_level(line) && line::time(line).is_ok() {
        Kind::OtherMessage
    } else {
        Kind::Unknown
    }
}

pub(in crate::formats) fn is_its_line(line: &str) -> bool {
    line.contains("ugi=") && line.contains("cmd=")
}

/// A call that the NameNode allowed.
pub(in crate::formats) struct Call<'a> {
    line: &'a str,
    pub command: &'a str,
}

impl<'a> Call<'a> {
    pub fn of(line: &'a str) -> Option<Self> {
        let command = line.split_once("cmd=").and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or_default();
        let is_denied = line.split_once("ugi=").is_some_and(|(head, _)| head.contains("allowed=false"));
        (!is_denied).then_some(Self { line, command })
    }

    pub fn time(&self) -> Result<Time, String> {
        line::time(self.line)
    }

    pub fn source(&self) -> Result<&'a str, String> {
        self.path("src", "dst")
    }

    pub fn destination(&self) -> Result<&'a str, String> {
        self.path("dst", "perm")
    }

    /// Otherwise a directory at the destination takes the object in.
    pub fn is_exact_rename(&self) -> bool {
        self.command == "rename2" || self.line.contains("(options=")
    }

    /// A path may hold blanks and `=`, so only the next key ends it. Pasted logs have blanks for tabs.
    fn path(&self, key: &str, next: &str) -> Result<&'a str, String> {
        let between = |gap| between(self.line, &format!("{gap}{key}="), &format!("{gap}{next}="));
        let path = between('\t').or_else(|| between(' ').map(str::trim_end)).filter(|path| path.starts_with('/'));
        path.map(|path| path.trim_end_matches('/')).ok_or_else(|| format!("the path in `{key}=` is missing"))
    }
}

pub(super) fn parse(line: &str) -> Result<Entry, String> {
    let Some(call) = Call::of(line) else { return Ok(Entry::Other) };
    Ok(Entry::Change(match call.command {
        "create" => Change::Create(call.source()?.into()),
        "append" => Change::Append(call.source()?.into()),
        "mkdirs" => Change::Mkdir(call.source()?.into()),
        "delete" => Change::Delete(call.source()?.into()),
        "rename" | "rename2" => Change::Rename {
            from: call.source()?.into(),
            to: call.destination()?.into(),
            is_exact: call.is_exact_rename(),
        },
        "concat" | "truncate" => return Ok(Entry::Unfollowed),
        _ => return Ok(Entry::Other),
    }))
}
