//! Reads the options of RocksDB's default column family from an OPTIONS file, or from the start of a LOG.

use std::{io::Read, path::Path};

use super::Draft;
use crate::{Error, files};

/// A LOG lists its options when the database opens, and may then grow to any size.
const LOG_HEAD_BYTES: u64 = 4 << 20;

pub(super) struct Setting {
    pub name: String,
    pub value: String,
    /// Its name, file and line.
    pub origin: String,
}

fn head(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(LOG_HEAD_BYTES).read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into())
}

fn is_options_file(text: &str) -> bool {
    ["[Version]", "[DBOptions]", "[CFOptions"]
        .iter()
        .any(|start| text.lines().any(|line| line.trim_start().starts_with(start)))
}

pub(crate) fn is_rocksdb_file(path: &Path) -> bool {
    head(path)
        .is_some_and(|text| is_options_file(&text) || text.contains(" Options.") && !text.trim_start().starts_with('<'))
}

pub(super) fn read(path: &Path, draft: &mut Draft) -> Result<Vec<Setting>, Error> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    match head(path).filter(|text| !is_options_file(text)) {
        Some(log) => Ok(read_log(&log, &file, draft)),
        None => read_options(path, &file, draft),
    }
}

fn setting(name: &str, value: &str, file: &str, line: usize) -> Setting {
    Setting { name: name.into(), value: value.trim().into(), origin: format!("{name}, {file} line {line}") }
}

fn read_options(path: &Path, file: &str, draft: &mut Draft) -> Result<Vec<Setting>, Error> {
    let (text, mut is_default_family, mut settings) = (files::read_text(path)?, true, Vec::new());
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    for (number, line) in (1..).zip(lines).filter(|entry| !entry.1.is_empty()) {
        if line.starts_with('[') {
            is_default_family = !line.contains('"') || line.contains("\"default\"");
            if !is_default_family && line.starts_with("[CFOptions") {
                draft.omit(&format!("{line}, {file} line {number}"), "only the default column family is modelled");
            }
            continue;
        }
        let (name, value) = line.split_once('=').ok_or_else(|| {
            Error::Input(format!("{}, line {number}: it is neither a [section] nor name=value", path.display()))
        })?;
        settings.extend(is_default_family.then(|| setting(name.trim(), value, file, number)));
    }
    Ok(settings)
}

/// The table's options follow `table_factory options:`, on indented lines of their own.
fn read_log(text: &str, file: &str, draft: &mut Draft) -> Vec<Setting> {
    let (mut is_default_family, mut settings) = (true, Vec::<Setting>::new());
    for (number, line) in (1..).zip(text.lines()) {
        if let Some((_, family)) = line.split_once("Options for column family ") {
            is_default_family = family.starts_with("[default]");
            if !is_default_family {
                draft.omit(
                    &format!("{} {file} line {number}", family.trim()),
                    "only the default column family is modelled",
                );
            }
        }
        let option = line.split_once("Options.").map(|parts| parts.1).or(line.starts_with(' ').then_some(line));
        let Some((name, value)) = option.and_then(|option| option.split_once(':')).filter(|_| is_default_family) else {
            continue;
        };
        let (name, value) = (name.trim(), value.trim());
        let value = if value == "None" || value == "(nil)" { "nullptr" } else { value };
        let own = match name.split_once('.') {
            Some((table, key)) => setting(table, &format!("{{{key}={value}}}"), file, number),
            // That line has the cache's address, and a later one its size.
            None if name == "block_cache" => continue,
            None => setting(if name == "capacity" { "block_cache" } else { name }, value, file, number),
        };
        match settings.iter_mut().find(|earlier| earlier.name == own.name) {
            Some(table) if own.value.starts_with('{') => {
                table.value = format!("{};{}", table.value.trim_end_matches('}'), &own.value[1..])
            }
            Some(_) => {}
            None => settings.push(own),
        }
    }
    settings
}
