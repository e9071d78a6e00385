//! What RocksDB's options are called in a scenario. Most are keys of the same name.

use std::path::PathBuf;

use indexmap::IndexMap;
use toml::Value;

use super::{
    Carried, Draft, GUESS,
    rocksdb_files::{self, DEFAULT_FAMILY, Setting},
    size, size_value,
};
use crate::Error;

const SIZES: [&str; 11] = [
    "max_total_wal_size",
    "min_blob_size",
    "blob_file_size",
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
    "max_subcompactions",
    "blob_garbage_collection_age_cutoff",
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
const SECONDS: [&str; 2] = ["ttl", "periodic_compaction_seconds"];
/// What those are until RocksDB has chosen their defaults.
const UNSET_SECONDS: &str = "18446744073709551614";
const FLAGS: [&str; 7] = [
    "enable_blob_files",
    "enable_blob_garbage_collection",
    "cache_index_and_filter_blocks",
    "use_direct_reads",
    "use_direct_io_for_flush_and_compaction",
    "level_compaction_dynamic_level_bytes",
    "level_compaction_dynamic_file_size",
];
const TABLE_KEYS: [&str; 5] =
    ["size_ratio", "min_merge_width", "max_merge_width", "max_size_amplification_percent", "max_table_files_size"];
/// Options that change the I/O and are not modelled, each with the values at which it does nothing.
const UNMODELLED: [(&str, &[&str]); 25] = [
    ("blob_garbage_collection_force_threshold", &["1.000000"]),
    ("blob_file_starting_level", &["0"]),
    ("blob_cache", &["nullptr"]),
    ("atomic_flush", &["false"]),
    ("disable_auto_compactions", &["false"]),
    ("max_background_compactions", &["-1"]),
    ("merge_operator", &["nullptr"]),
    ("compaction_filter", &["nullptr"]),
    ("db_write_buffer_size", &["0"]),
    ("allow_compaction", &["false"]),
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
    ("recycle_log_file_num", &["0"]),
    ("row_cache", &["nullptr"]),
    ("max_open_files", &["-1"]),
    ("optimize_filters_for_hits", &["false"]),
    ("prefix_extractor", &["nullptr"]),
];

type Options = IndexMap<String, Setting>;

/// What a family's options come to.
#[derive(Default)]
struct Translation {
    carried: Vec<Carried>,
    /// The option, where it stands, and why it is left out.
    omitted: Vec<[String; 3]>,
}

pub(super) fn carry_over(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut families = IndexMap::from([(DEFAULT_FAMILY.to_owned(), Options::new())]);
    for path in paths {
        for (family, settings) in rocksdb_files::read(path)? {
            let options = families.entry(family).or_default();
            for setting in settings {
                // A LOG repeats what the OPTIONS file has, but names a filter without its size.
                if !options.contains_key(&setting.name) || setting.value.contains(':') {
                    options.insert(setting.name.clone(), setting);
                }
            }
        }
    }
    let (shared, mut own) = (Translation::of(&families[0]), Translation::default());
    for (family, options) in families.iter().skip(1) {
        let Translation { carried, omitted } = Translation::of(options);
        let differs =
            |own: &Carried| !shared.carried.iter().any(|other| (&other.key, &other.value) == (&own.key, &own.value));
        let is_new =
            |own: &[String; 3]| !shared.omitted.iter().any(|other| (&other[0], &other[2]) == (&own[0], &own[2]));
        own.carried.extend(carried.into_iter().filter(differs).map(|setting| setting.of_family(Some(family))));
        own.omitted.extend(omitted.into_iter().filter(is_new));
    }
    for Translation { carried, omitted } in [shared, own] {
        carried.into_iter().for_each(|setting| draft.carry(setting));
        omitted.iter().for_each(|[_, origin, reason]| draft.omit(origin, reason));
    }
    draft.assume("rocksdb", "bloom_bits", 0.into(), "your files name no filter_policy");
    draft.assume("rocksdb", "block_cache", "32 MiB".into(), &format!("{GUESS}: only the LOG has its size"));
    if families.len() > 1 && draft.has_layer("rocksdb") {
        draft.name_families(&Vec::from_iter(families.keys().map(String::as_str)), true);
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

impl Translation {
    fn of(options: &Options) -> Self {
        let mut own = Self::default();
        let no_cache = options.get("no_block_cache").filter(|setting| is_one_of(&setting.value, &["true"]));
        no_cache.inspect(|setting| own.carry("block_cache", "0", setting.origin.clone()));
        for Setting { name, value, origin } in
            options.values().filter(|setting| no_cache.is_none() || setting.name != "block_cache")
        {
            own.carry(name, value, origin.clone());
        }
        own.carry_compression(options);
        own
    }

    fn omit(&mut self, name: &str, origin: String, reason: String) {
        self.omitted.push([name.into(), origin, reason]);
    }

    fn carry_compression(&mut self, options: &Options) {
        let is_off = |codec: &str| is_one_of(codec, &["kNoCompression"]);
        let ratio =
            |key: &str, codec: &str, setting: &Setting| Carried::compression("rocksdb", key, codec, &setting.origin);
        let levels = options.get("compression_per_level").filter(|setting| !setting.value.is_empty());
        if let Some(setting) = levels.or(options.get("compression")) {
            let codecs = Vec::from_iter(setting.value.split(':'));
            let codec = codecs.iter().rfind(|codec| !is_off(codec)).unwrap_or(&codecs[0]);
            self.carried.push(ratio("compression_ratio", codec, setting));
            let is_mixed = !is_off(codec) && codecs.iter().any(|codec| is_off(codec));
            let flags = Vec::from_iter(codecs.iter().filter(|_| is_mixed).map(|codec| !is_off(codec)));
            self.carried.push(Carried::new("rocksdb", "compression_per_level", flags, &setting.origin));
        }
        for (name, key) in [
            ("bottommost_compression", "bottommost_compression_ratio"),
            ("blob_compression_type", "blob_compression_ratio"),
        ] {
            let setting = options.get(name).filter(|own| !is_one_of(&own.value, &["kDisableCompressionOption"]));
            self.carried.extend(setting.map(|setting| ratio(key, &setting.value, setting)));
        }
    }

    /// Carries an option over, names it as left out, or passes over it if it changes no I/O.
    fn carry(&mut self, name: &str, text: &str, origin: String) {
        let known = |names: &[&'static str]| names.iter().copied().find(|known| *known == name);
        let (key, value) = if let Some(key) = known(&SIZES) {
            (key, size(text).map(size_value))
        } else if let Some(key) = known(&FLAGS) {
            (
                key,
                ["false", "true"].into_iter().find(|flag| is_one_of(text, &[flag])).and_then(|flag| flag.parse().ok()),
            )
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
            others.into_iter().for_each(|(name, text)| self.carry(name, text, format!("{name} of {origin}")));
            (
                key,
                modelled
                    .into_iter()
                    .map(|(name, text)| Some((name.into(), i64::try_from(size(text)?).ok()?.into())))
                    .collect::<Option<_>>()
                    .map(Value::Table),
            )
        } else if let Some(key) = known(&SECONDS).filter(|_| text != UNSET_SECONDS) {
            (key, text.parse::<u64>().ok().map(|seconds| format!("{seconds} s").into()))
        } else if name == "rate_limiter" && text != "nullptr" {
            return self.omit(name, origin, "RocksDB does not write down its rate: give that as `rate_limiter`".into());
        } else if name == "delayed_write_rate" && text != "0" {
            ("delayed_write_rate", size(text).map(|bytes| format!("{bytes} B/s").into()))
        } else if name == "filter_policy" {
            match text.split(':').nth(1) {
                None if text != "nullptr" => {
                    return self.carried.push(Carried::new(
                        "rocksdb",
                        "bloom_bits",
                        10.0,
                        &format!("{GUESS}: {origin} gives no size"),
                    ));
                }
                bits => ("bloom_bits", bits.unwrap_or("0").parse().ok().map(Value::Float)),
            }
        } else if UNMODELLED.iter().any(|(other, idle)| *other == name && !is_one_of(text, idle)) {
            return self.omit(name, origin, format!("`{text}` is not modelled"));
        } else {
            return;
        };
        match value {
            Some(value) => self.carried.push(Carried::new("rocksdb", key, value, &origin)),
            None => self.omit(name, origin, format!("its value `{text}` cannot be modelled")),
        }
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
