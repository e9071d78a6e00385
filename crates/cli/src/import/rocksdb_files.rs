//! Reads the options of each of RocksDB's column families from an OPTIONS file, or from the start of a LOG.

use std::path::Path;

use indexmap::IndexMap;

use crate::{Error, files};

/// The database's own options are kept with this family's.
pub(super) const DEFAULT_FAMILY: &str = "default";

/// By family.
pub(super) type Settings = IndexMap<String, Vec<Setting>>;

#[derive(Clone)]
pub(super) struct Setting {
    pub name: String,
    pub value: String,
    /// Its name, file and line.
    pub origin: String,
}

pub(super) fn is_options_file(text: &str) -> bool {
    ["[Version]", "[DBOptions]", "[CFOptions"]
        .iter()
        .any(|start| text.lines().any(|line| line.trim_start().starts_with(start)))
}

pub(super) fn read(path: &Path) -> Result<Settings, Error> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    // A LOG lists its options when the database opens, and may then grow to any size.
    let head = files::read_start(path, super::HEAD_BYTES)?;
    if is_options_file(&head) { read_options(path, &file) } else { Ok(read_log(&head, &file)) }
}

fn setting(name: &str, value: &str, file: &str, line: usize) -> Setting {
    Setting { name: name.into(), value: value.trim().into(), origin: format!("{name}, {file} line {line}") }
}

fn read_options(path: &Path, file: &str) -> Result<Settings, Error> {
    let (text, mut family, mut settings) = (files::read_text(path)?, DEFAULT_FAMILY, Settings::new());
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    for (number, line) in (1..).zip(lines).filter(|entry| !entry.1.is_empty()) {
        if line.starts_with('[') {
            family = line.split('"').nth(1).unwrap_or(DEFAULT_FAMILY);
            settings.entry(family.into()).or_default();
            continue;
        }
        let (name, value) = line.split_once('=').ok_or_else(|| {
            Error::Input(format!("{}, line {number}: it is neither a [section] nor name=value", path.display()))
        })?;
        settings.entry(family.into()).or_default().push(setting(name.trim(), value, file, number));
    }
    Ok(settings)
}

/// The table's options follow `table_factory options:`, on indented lines of their own.
fn read_log(text: &str, file: &str) -> Settings {
    let (mut family, mut families) = (DEFAULT_FAMILY, IndexMap::<String, IndexMap<String, Setting>>::new());
    for (number, line) in (1..).zip(text.lines()) {
        if let Some((_, named)) = line.split_once("Options for column family [") {
            family = named.rsplit_once(']').map_or(named, |parts| parts.0);
        }
        let settings = families.entry(family.into()).or_default();
        let option = line.split_once("Options.").map(|parts| parts.1).or(line.starts_with(' ').then_some(line));
        let Some((name, value)) = option.and_then(|option| option.split_once(':')) else { continue };
        let (name, value) = (name.trim(), value.trim());
        let value = if value == "None" || value == "(nil)" { "nullptr" } else { value };
        let own = match name.split_once('.') {
            Some((table, key)) => setting(table, &format!("{{{key}={value}}}"), file, number),
            // That line has the cache's address, and a later one its size.
            None if name == "block_cache" => continue,
            None if name.starts_with("compression[") => setting("compression_per_level", value, file, number),
            None => setting(if name == "capacity" { "block_cache" } else { name }, value, file, number),
        };
        match settings.get_mut(&own.name) {
            Some(table) if own.value.starts_with('{') => {
                table.value = format!("{};{}", table.value.trim_end_matches('}'), &own.value[1..])
            }
            Some(list) if name == format!("compression[{}]", list.value.split(':').count()) => {
                list.value += &format!(":{value}")
            }
            Some(_) => {}
            None => _ = settings.insert(own.name.clone(), own),
        }
    }
    families.into_iter().map(|(family, settings)| (family, settings.into_values().collect())).collect()
}
