//! What RocksDB's options are called in a scenario. Most are keys of the same name.

use std::path::PathBuf;

use indexmap::IndexMap;
use toml::Value;

use super::{
    Carried, Draft, GUESS,
    rocksdb_files::{self, Setting},
    size, size_value,
};
use crate::Error;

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
const PLAIN: [&str; 9] = [
    "max_write_buffer_number",
    "min_write_buffer_number_to_merge",
    "num_levels",
    "level0_file_num_compaction_trigger",
    "level0_slowdown_writes_trigger",
    "level0_stop_writes_trigger",
    "max_bytes_for_level_multiplier",
    "target_file_size_multiplier",
    "max_background_jobs",
];
const FLAGS: [&str; 2] = ["level_compaction_dynamic_level_bytes", "level_compaction_dynamic_file_size"];
const TABLE_KEYS: [&str; 5] =
    ["size_ratio", "min_merge_width", "max_merge_width", "max_size_amplification_percent", "max_table_files_size"];
/// Options that change the I/O and are not modelled, each with the values at which it does nothing.
const UNMODELLED: [(&str, &[&str]); 33] = [
    ("compression", &["kNoCompression"]),
    ("compression_per_level", &[""]),
    ("bottommost_compression", &["kNoCompression", "kDisableCompressionOption"]),
    // RocksDB's default is 30 days, which rewrites little beside what compaction does anyway.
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
    ("use_direct_reads", &["false"]),
    ("use_direct_io_for_flush_and_compaction", &["false"]),
    ("allow_mmap_reads", &["false"]),
    ("allow_mmap_writes", &["false"]),
    ("use_fsync", &["false"]),
    ("bytes_per_sync", &["0"]),
    ("wal_bytes_per_sync", &["0"]),
    ("manual_wal_flush", &["false"]),
    ("wal_compression", &["kNoCompression", "0"]),
    ("wal_dir", &[""]),
    ("WAL_ttl_seconds", &["0"]),
    ("WAL_size_limit_MB", &["0"]),
    ("max_total_wal_size", &["0"]),
    ("recycle_log_file_num", &["0"]),
    ("rate_limiter", &["nullptr"]),
    ("row_cache", &["nullptr"]),
    ("max_open_files", &["-1"]),
    ("optimize_filters_for_hits", &["false"]),
    ("prefix_extractor", &["nullptr"]),
];

pub(crate) fn carry_over(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    let mut settings = IndexMap::new();
    for path in paths {
        for setting in rocksdb_files::read(path, draft)? {
            // A LOG repeats what the OPTIONS file has, but names a filter without its size.
            if !settings.contains_key(&setting.name) || setting.value.contains(':') {
                settings.insert(setting.name.clone(), setting);
            }
        }
    }
    if let Some(absent) = settings.shift_remove("no_block_cache").filter(|setting| is_one_of(&setting.value, &["true"]))
    {
        settings.insert("block_cache".into(), Setting { name: "block_cache".into(), value: "0".into(), ..absent });
    }
    settings.into_values().for_each(|Setting { name, value, origin }| carry(&name, &value, origin, draft));
    if !paths.is_empty() {
        draft.assume("rocksdb", "bloom_bits", 0.into(), "your files name no filter_policy");
        draft.assume("rocksdb", "block_cache", "32 MiB".into(), &format!("{GUESS}: only the LOG has its size"));
    }
    Ok(())
}

/// A LOG writes flags as numbers, and most constants without their `k`.
fn is_one_of(text: &str, values: &[&str]) -> bool {
    let as_logged = |value: &'_ str| match value {
        "false" => text == "0",
        "true" => text == "1",
        "kDisableCompressionOption" => text == "Disabled",
        _ => value.strip_prefix('k') == Some(text),
    };
    values.iter().any(|&value| value == text || as_logged(value))
}

/// Carries an option over, names it as left out, or passes over it if it changes no I/O.
fn carry(name: &str, text: &str, origin: String, draft: &mut Draft) {
    let known = |names: &[&'static str]| names.iter().copied().find(|known| *known == name);
    let (key, value) = if let Some(key) = known(&SIZES) {
        (key, size(text).map(size_value))
    } else if let Some(key) = known(&FLAGS) {
        (key, ["false", "true"].into_iter().find(|flag| is_one_of(text, &[flag])).and_then(|flag| flag.parse().ok()))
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
        others.into_iter().for_each(|(name, text)| carry(name, text, format!("{name} of {origin}"), draft));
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
    } else if name == "filter_policy" {
        match text.split(':').nth(1) {
            None if text != "nullptr" => {
                return draft.assume("rocksdb", "bloom_bits", 10.into(), &format!("{GUESS}: {origin} gives no size"));
            }
            bits => ("bloom_bits", bits.unwrap_or("0").parse().ok().map(Value::Float)),
        }
    } else if UNMODELLED.iter().any(|(other, idle)| *other == name && !is_one_of(text, idle)) {
        return draft.omit(
            &origin,
            &if name.contains("compression") {
                format!("set `compression_ratio` to what {text} makes of your data")
            } else {
                format!("`{text}` is not modelled")
            },
        );
    } else {
        return;
    };
    match value {
        Some(value) => draft.carry(Carried { layer: "rocksdb", key, value, origin }),
        None => draft.omit(&origin, &format!("its value `{text}` cannot be modelled")),
    }
}

fn kebab_case(name: &str) -> String {
    let is_word_start = |index: usize| {
        index > 0 && name.as_bytes()[index].is_ascii_uppercase() && name.as_bytes()[index - 1].is_ascii_lowercase()
    };
    name.char_indices()
        .flat_map(|(index, letter)| is_word_start(index).then_some('-').into_iter().chain(letter.to_lowercase()))
        .collect()
}
