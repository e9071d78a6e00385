//! Reads a RocksDB OPTIONS file. Most options are keys of the same name.

use std::path::Path;

use toml::Value;

use super::{Carried, Draft, size, size_value};
use crate::{Error, files};

const SIZES: [&str; 8] = [
    "write_buffer_size",
    "soft_pending_compaction_bytes_limit",
    "hard_pending_compaction_bytes_limit",
    "max_bytes_for_level_base",
    "target_file_size_base",
    "max_compaction_bytes",
    "block_size",
    "block_cache",
];
const PLAIN: [&str; 11] = [
    "max_write_buffer_number",
    "min_write_buffer_number_to_merge",
    "num_levels",
    "level0_file_num_compaction_trigger",
    "level0_slowdown_writes_trigger",
    "level0_stop_writes_trigger",
    "max_bytes_for_level_multiplier",
    "level_compaction_dynamic_level_bytes",
    "level_compaction_dynamic_file_size",
    "target_file_size_multiplier",
    "max_background_jobs",
];
const TABLE_KEYS: [&str; 5] =
    ["size_ratio", "min_merge_width", "max_merge_width", "max_size_amplification_percent", "max_table_files_size"];
/// Options that change the I/O and are not modelled, each with the values at which it does nothing.
const UNMODELLED: [(&str, &[&str]); 14] = [
    ("compression", &["kNoCompression"]),
    ("compression_per_level", &[""]),
    ("bottommost_compression", &["kNoCompression", "kDisableCompressionOption"]),
    // RocksDB's default is 30 days, which is longer than a run.
    ("ttl", &["0", "2592000", "18446744073709551614"]),
    ("periodic_compaction_seconds", &["0", "2592000", "18446744073709551614"]),
    ("enable_blob_files", &["false"]),
    ("max_subcompactions", &["0", "1"]),
    ("disable_auto_compactions", &["false"]),
    ("max_background_compactions", &["-1"]),
    ("cache_index_and_filter_blocks", &["false"]),
    ("merge_operator", &["nullptr"]),
    ("compaction_filter", &["nullptr"]),
    ("db_write_buffer_size", &["0"]),
    ("allow_compaction", &["false"]),
];

pub(crate) fn is_options_file(path: &Path) -> bool {
    let is_section = |line: &str| {
        ["[Version]", "[DBOptions]", "[CFOptions"].iter().any(|start| line.trim_start().starts_with(start))
    };
    files::read_text(path).is_ok_and(|text| text.lines().any(is_section))
}

pub(crate) fn carry_over(path: &Path, draft: &mut Draft) -> Result<(), Error> {
    let (text, file) = (files::read_text(path)?, path.file_name().unwrap_or_default().to_string_lossy());
    let (mut is_default_family, mut other_options) = (true, 0);
    for (number, line) in (1..)
        .zip(text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()))
        .filter(|entry| !entry.1.is_empty())
    {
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
        let origin = format!("{}, {file} line {number}", name.trim());
        other_options += u32::from(is_default_family && !carry(name.trim(), value.trim(), origin, draft));
    }
    draft.omit(&format!("{other_options} other options of {file}"), "the model has no such settings");
    Ok(())
}

/// Says whether the option has been carried over, or named as left out.
fn carry(name: &str, text: &str, origin: String, draft: &mut Draft) -> bool {
    let known = |names: &[&'static str]| names.iter().copied().find(|known| *known == name);
    let (key, value) = if let Some(key) = known(&SIZES) {
        (key, size(text).map(size_value))
    } else if let Some(key) = known(&PLAIN) {
        (key, text.parse().ok())
    } else if let Some(key) = known(&["compaction_style", "compaction_pri"]) {
        (key, Some(kebab_case(text.trim_start_matches("kCompactionStyle").trim_start_matches('k')).into()))
    } else if let Some(key) = known(&["compaction_options_universal", "compaction_options_fifo"]) {
        let inner = text
            .trim_matches(['{', '}'])
            .split(';')
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, text)| (name.trim(), text.trim()));
        let (modelled, others): (Vec<_>, Vec<_>) = inner.partition(|(name, _)| TABLE_KEYS.contains(name));
        others.into_iter().for_each(|(name, text)| _ = carry(name, text, format!("{name} of {origin}"), draft));
        (
            key,
            modelled
                .into_iter()
                .map(|(name, text)| Some((name.into(), i64::try_from(size(text)?).ok()?.into())))
                .collect::<Option<_>>()
                .map(Value::Table),
        )
    } else if name == "delayed_write_rate" && text != "0" {
        ("delayed_write_rate", size(text).map(|bytes| format!("{bytes} B/s").into()))
    } else if name == "filter_policy" && text != "nullptr" {
        // Older files name the filter without its size, which is nearly always 10 bits.
        ("bloom_bits", text.split(':').nth(1).map_or(Some(10.0), |bits| bits.parse().ok()).map(Value::Float))
    } else if UNMODELLED.iter().any(|(other, idle)| *other == name && !idle.contains(&text)) {
        draft.omit(
            &origin,
            &if name.contains("compression") {
                format!("set `compression_ratio` to what {text} makes of your data")
            } else {
                format!("`{text}` is not modelled")
            },
        );
        return true;
    } else {
        return false;
    };
    match value {
        Some(value) => draft.carry(Carried { layer: "rocksdb", key, value, origin }),
        None => draft.omit(&origin, &format!("its value `{text}` cannot be modelled")),
    }
    true
}

fn kebab_case(name: &str) -> String {
    let is_word_start = |index: usize| {
        index > 0 && name.as_bytes()[index].is_ascii_uppercase() && name.as_bytes()[index - 1].is_ascii_lowercase()
    };
    name.char_indices()
        .flat_map(|(index, letter)| is_word_start(index).then_some('-').into_iter().chain(letter.to_lowercase()))
        .collect()
}
