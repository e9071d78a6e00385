//! The lines of the NameNode's audit log.

use super::{files::Change, line::between};

pub(super) enum Entry {
    Change(Change),
    /// It moves or cuts a file's blocks, and does not say how.
    Unfollowed,
    Other,
}

pub(super) fn is_its_line(line: &str) -> bool {
    line.contains("ugi=") && line.contains("cmd=")
}

pub(super) fn parse(line: &str) -> Result<Entry, String> {
    let command = line.split_once("cmd=").and_then(|(_, rest)| rest.split_whitespace().next()).unwrap_or_default();
    if line.split_once("ugi=").is_some_and(|(head, _)| head.contains("allowed=false")) {
        return Ok(Entry::Other);
    }
    // A path may hold blanks and `=`, so only the next key ends it. Pasted logs have blanks for tabs.
    let path = |key: &str, next: &str| {
        let between = |gap| between(line, &format!("{gap}{key}="), &format!("{gap}{next}="));
        let path = between('\t').or_else(|| between(' ').map(str::trim_end)).filter(|path| path.starts_with('/'));
        path.map(|path| Box::from(path.trim_end_matches('/'))).ok_or_else(|| format!("the path in `{key}=` is missing"))
    };
    Ok(Entry::Change(match command {
        "create" => Change::Create(path("src", "dst")?),
        "append" => Change::Append(path("src", "dst")?),
        "mkdirs" => Change::Mkdir(path("src", "dst")?),
        "delete" => Change::Delete(path("src", "dst")?),
        "rename" | "rename2" => {
            let is_exact = command == "rename2" || line.contains("(options=");
            Change::Rename { from: path("src", "dst")?, to: path("dst", "perm")?, is_exact }
        }
        "concat" | "truncate" => return Ok(Entry::Unfollowed),
        _ => return Ok(Entry::Other),
    }))
}
