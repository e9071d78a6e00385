//! Reads what HBase's shell prints for `describe 'table'`.

use std::path::{Path, PathBuf};

use super::{Draft, hadoop, site_file::Property};
use crate::{Error, files};

const HEADING: &str = "COLUMN FAMILIES DESCRIPTION";

/// The values at which these attributes do nothing.
const IDLE: [(&str, &str); 16] = [
    ("TTL", "FOREVER"),
    ("TTL", "2147483647"),
    ("DURABILITY", "USE_DEFAULT"),
    ("MIN_VERSIONS", "0"),
    ("KEEP_DELETED_CELLS", "FALSE"),
    ("NEW_VERSION_BEHAVIOR", "FALSE"),
    ("REPLICATION_SCOPE", "0"),
    ("IN_MEMORY", "FALSE"),
    ("BLOCKCACHE", "TRUE"),
    ("INDEX_BLOCK_ENCODING", "NONE"),
    ("EVICT_BLOCKS_ON_CLOSE", "FALSE"),
    ("CACHE_DATA_ON_WRITE", "FALSE"),
    ("CACHE_INDEX_ON_WRITE", "FALSE"),
    ("CACHE_BLOOMS_ON_WRITE", "FALSE"),
    ("PREFETCH_BLOCKS_ON_OPEN", "FALSE"),
    ("IS_META", "FALSE"),
];

pub(super) fn carry_over(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    let Some(path) = paths.last() else { return Ok(()) };
    let text = files::read_text(path)?;
    if paths.len() > 1 || text.matches(HEADING).count() > 1 {
        return Err(Error::Input(format!("{}: a scenario has one table, so describe only one", path.display())));
    }
    let attributes = attributes(&text, path)?;
    let mut scopes = attributes.chunk_by(|_, next| next.name != "NAME").peekable();
    let of_table = scopes.next_if(|scope| scope[0].name != "NAME").unwrap_or_default();
    let families = Vec::from_iter(scopes);
    let names = Vec::from_iter(families.iter().map(|family| &*family[0].value));
    hadoop::carry_each(of_table.iter().filter_map(as_setting).collect(), None, draft);
    for (family, &name) in families.iter().zip(&names) {
        let settings = family[1..].iter().filter_map(as_setting).collect();
        hadoop::carry_each(settings, Some(name).filter(|_| names.len() > 1), draft);
    }
    draft.family_names = names.iter().map(|&name| name.into()).collect();
    // Every cell holds its family's name, so even the only one's matters.
    if draft.has_layer("hbase") && (names.len() > 1 || names.iter().any(|name| name.len() > 1)) {
        draft.name_families(&names, false);
    }
    Ok(())
}

/// Every `KEY => 'value'`, in order, however deep in braces. The shell breaks long lines anywhere.
fn attributes(text: &str, path: &Path) -> Result<Vec<Property>, Error> {
    let (mut joined, mut line_starts) = (String::new(), Vec::new());
    for line in text.lines() {
        line_starts.push(joined.len());
        joined += line.trim_end();
    }
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let mut attributes = Vec::new();
    for (arrow, _) in joined.match_indices("=>") {
        let line = line_starts.partition_point(|&start| start <= arrow);
        let Some(quoted) = joined[arrow + 2..].trim_start().strip_prefix('\'') else { continue };
        let cut_short = || Error::Input(format!("{}:{line}: a value has no closing quote", path.display()));
        let value = quoted.split_once('\'').ok_or_else(cut_short)?.0;
        let name = joined[..arrow].trim_end().rsplit([' ', ',', '{']).next().unwrap_or_default().trim_matches('\'');
        attributes.push(Property { name: name.into(), value: value.into(), origin: format!("{name} ({file}:{line})") });
    }
    Ok(attributes)
}

/// An attribute as a site file would write it, unless it does nothing.
fn as_setting(attribute: &Property) -> Option<Property> {
    let Property { name, value, .. } = attribute;
    // A number is followed by the same in words, as in `65536 B (64KB)`.
    let digits = &value[..value.len() - value.trim_start_matches(|letter: char| letter.is_ascii_digit()).len()];
    let value = match &**name {
        "TTL" | "BLOCKSIZE" | "MAX_FILESIZE" | "MEMSTORE_FLUSHSIZE" if !digits.is_empty() => digits.into(),
        "BLOOMFILTER" => (value != "NONE").to_string(),
        _ => value.clone(),
    };
    let is_idle = IDLE.iter().any(|idle| idle.0 == name && idle.1.eq_ignore_ascii_case(&value));
    (!is_idle).then(|| Property { value, ..attribute.clone() })
}
