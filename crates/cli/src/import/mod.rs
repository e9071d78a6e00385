//! Makes a scenario from a template and a real system's configuration files.

mod describe;
mod hadoop;
mod hadoop_devices;
mod rocksdb;
mod rocksdb_files;
mod site_file;

use std::path::PathBuf;

use stacksim_core::config::ConfigError;

use crate::{Error, report::text::printable, sweep::quantity::exact_size};

const GUESS: &str = "a guess, not from your files";

/// It takes keys as a layer does.
const WORKLOAD: &str = "workload";

/// The template that suits the files.
pub(crate) fn template_for(paths: &[PathBuf]) -> &'static str {
    if paths.iter().any(|path| rocksdb_files::is_rocksdb_file(path)) { "rocksdb" } else { "hbase" }
}

pub(crate) fn carry_over(paths: &[PathBuf], draft: &mut Draft) -> Result<(), Error> {
    let (options, others): (Vec<_>, Vec<_>) =
        paths.iter().cloned().partition(|path| rocksdb_files::is_rocksdb_file(path));
    let (tables, sites): (Vec<_>, Vec<_>) = others.into_iter().partition(|path| describe::is_description(path));
    draft.is_import = !paths.is_empty();
    hadoop::carry_over(&sites, draft)?;
    describe::carry_over(&tables, draft)?;
    rocksdb::carry_over(&options, draft)
}

/// A setting of the real system, as a key of a layer.
struct Carried {
    layer: &'static str,
    /// Dotted, if it is a family's.
    key: String,
    value: toml::Value,
    /// The setting as its file has it, and where.
    origin: String,
}

impl Carried {
    fn new(layer: &'static str, key: &str, value: impl Into<toml::Value>, origin: &str) -> Self {
        Self { layer, key: key.into(), value: value.into(), origin: origin.into() }
    }

    /// The same for one column family alone, if any is named.
    fn of_family(self, family: Option<&str>) -> Self {
        Self { key: family.map_or(self.key.clone(), |name| family_key(name, &self.key)), ..self }
    }

    /// No setting tells how well the data compresses. The ratios are estimates.
    fn compression(layer: &'static str, key: &str, codec: &str, origin: &str) -> Self {
        let is = |names: &[&str]| names.iter().any(|name| codec.to_lowercase().contains(name));
        if is(&["none", "nocompression"]) {
            return Self::new(layer, key, 1.0, origin);
        }
        let ratio = if is(&["zstd", "zlib", "bzip", "gz", "lzma", "brotli"]) { 3.0 } else { 2.0 };
        Self::new(layer, key, ratio, &format!("{GUESS}: what {codec} makes of your data; {origin}"))
    }
}

fn family_key(family: &str, key: &str) -> String {
    format!("families.{}.{key}", toml::Value::from(family))
}

/// A template, the settings to lay over it, and those that have no place in it.
pub(crate) struct Draft {
    template: String,
    carried: Vec<Carried>,
    omissions: Vec<String>,
    /// Whether any file has been read. The template's own values are then guesses.
    is_import: bool,
}

impl Draft {
    pub fn new(template: &'static str) -> Self {
        Self { template: template.into(), carried: Vec::new(), omissions: Vec::new(), is_import: false }
    }

    /// Replaces an earlier value of the same key.
    fn carry(&mut self, setting: Carried) {
        if !self.has_layer(setting.layer) {
            return self.omit(&setting.origin, &format!("this template has no {} layer", setting.layer));
        }
        if let Some(index) = self.position(setting.layer, &setting.key) {
            let earlier = self.carried.remove(index);
            self.omit(&earlier.origin, &format!("{} takes its place", setting.origin));
        }
        self.carried.push(setting);
    }

    fn omit(&mut self, origin: &str, reason: &str) {
        self.omissions.push(printable(&format!("{origin}: {reason}")));
    }

    fn position(&self, layer: &str, key: &str) -> Option<usize> {
        self.carried.iter().position(|setting| (setting.layer, &*setting.key) == (layer, key))
    }

    /// Leaves out each setting that `first_fault` finds in the text, so that the scenario runs.
    pub fn drop_refused(&mut self, first_fault: impl Fn(&str) -> Option<ConfigError>) {
        while let Some(fault) = first_fault(&self.text()) {
            let (layer, key) = match &fault.path[..] {
                [_, layer, families, family, key, ..] if families == "families" => (layer, &family_key(family, key)),
                [_, layer, key, ..] => (layer, key),
                _ => return,
            };
            // A key at its default can be at odds with one that was carried over.
            let of_layer = || self.carried.iter().rposition(|setting| setting.layer == layer);
            let named =
                || self.carried.iter().position(|setting| fault.message.contains(&format!("`{}`", setting.key)));
            let Some(index) = self.position(layer, key).or_else(named).or_else(of_layer) else { return };
            let refused = self.carried.remove(index);
            self.omit(&refused.origin, &format!("`{key}`: {}", fault.message));
        }
    }

    pub fn carried_count(&self) -> usize {
        self.carried.iter().filter(|setting| !setting.origin.contains(GUESS)).count()
    }

    pub fn omissions(&self) -> impl Iterator<Item = &String> {
        self.omissions.iter()
    }

    /// Gives a key that the files leave out the value that the real system then has, or says that it is a guess.
    fn assume(&mut self, layer: &'static str, key: &str, value: toml::Value, origin: &str) {
        if self.position(layer, key).is_none() && self.has_layer(layer) {
            self.carried.push(Carried::new(layer, key, value, origin));
        }
    }

    /// Adds a layer that a setting has need of. Its `keys` are guesses.
    fn add_layer(&mut self, name: &str, purpose: &str, keys: &str) {
        self.template += &format!("\n[layers.{name}]  # {purpose}\n{keys}\n");
    }

    /// Gives the workload these families. No setting tells how it uses them.
    fn name_families(&mut self, names: &[&str], has_shares: bool) {
        let share = (1e6 / names.len() as f64).round() / 1e6;
        let family = |name: &&str| {
            let keys = [("name".to_owned(), (*name).into())].into_iter();
            toml::Value::Table(keys.chain(has_shares.then(|| ("share".to_owned(), share.into()))).collect())
        };
        let origin = format!(
            "{GUESS}: only the names are. Give each its value_size{}",
            if has_shares { ", keys and share" } else { "" }
        );
        self.assume(WORKLOAD, "families", names.iter().map(family).collect::<Vec<_>>().into(), &origin);
    }

    fn has_layer(&self, layer: &str) -> bool {
        self.template.lines().any(|line| table_of(line) == Some(layer))
    }

    /// The keys, by their dotted paths, whose values are not from the files.
    pub fn guesses(&self) -> Vec<String> {
        let (text, mut table) = (self.text(), String::new());
        let guess = |line: &str| {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
                table = name.to_owned();
            }
            Some(format!("{table}.{}", line.split_once(" = ").filter(|_| line.contains(GUESS))?.0))
        };
        text.lines().filter_map(guess).collect()
    }

    pub fn text(&self) -> String {
        let (mut lines, mut table, mut is_in_table) = (Vec::new(), None, false);
        for line in self.template.lines() {
            if line.starts_with('[') {
                (table, is_in_table) = (table_of(line), true);
                lines.push(line.to_owned());
                let own = self.carried.iter().filter(|setting| Some(setting.layer) == table);
                lines.extend(
                    own.map(|setting| format!("{} = {}  # {}", setting.key, setting.value, printable(&setting.origin))),
                );
            } else if table
                .zip(line.split_once(" = "))
                .and_then(|(table, (key, _))| self.position(table, key))
                .is_none()
            {
                let is_guess = self.is_import && is_in_table && line.starts_with(char::is_alphabetic);
                lines.push(if is_guess { format!("{line}  # {GUESS}") } else { line.to_owned() });
            }
        }
        if !self.omissions.is_empty() {
            lines.extend(["", "# Not carried over:"].map(String::from));
            lines.extend(self.omissions.iter().map(|omission| format!("#   {omission}")));
        }
        lines.join("\n") + "\n"
    }
}

fn table_of(line: &str) -> Option<&str> {
    let table = line.strip_prefix('[')?.split_once(']')?.0;
    Some(table.strip_prefix("layers.").unwrap_or(table))
}

/// Bytes, or a number with a binary suffix, as in `128m`.
pub(crate) fn size(text: &str) -> Option<u64> {
    let power = text
        .chars()
        .next_back()
        .and_then(|suffix| "kmgtpe".find(suffix.to_ascii_lowercase()))
        .map_or(0, |index| index + 1);
    text[..text.len() - power.min(1)].trim().parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

fn size_value(bytes: u64) -> toml::Value {
    exact_size(bytes).into()
}
