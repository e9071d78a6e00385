//! Makes a scenario from a template and a real system's configuration files.

pub(crate) mod hadoop;
pub(crate) mod rocksdb;
mod rocksdb_files;
mod site_file;

pub(crate) use rocksdb_files::is_rocksdb_file;
use stacksim_core::config::ConfigError;

use crate::{report::text::printable, sweep::quantity::exact_size};

const GUESS: &str = "a guess, not from your files";

/// A setting of the real system, as a key of a layer.
pub(crate) struct Carried {
    pub layer: &'static str,
    pub key: &'static str,
    pub value: toml::Value,
    /// The setting as its file has it, and where.
    pub origin: String,
}

/// A template, the settings to lay over it, and those that have no place in it.
pub(crate) struct Draft {
    template: &'static str,
    carried: Vec<Carried>,
    omissions: Vec<String>,
    /// Whether any file has been read. The template's own values are then guesses.
    pub is_import: bool,
}

impl Draft {
    pub fn new(template: &'static str) -> Self {
        Self { template, carried: Vec::new(), omissions: Vec::new(), is_import: false }
    }

    /// Replaces an earlier value of the same key.
    pub fn carry(&mut self, setting: Carried) {
        if !self.has_layer(setting.layer) {
            return self.omit(&setting.origin, &format!("this template has no {} layer", setting.layer));
        }
        if let Some(index) = self.position(setting.layer, setting.key) {
            let earlier = self.carried.remove(index);
            self.omit(&earlier.origin, &format!("{} takes its place", setting.origin));
        }
        self.carried.push(setting);
    }

    pub fn omit(&mut self, origin: &str, reason: &str) {
        self.omissions.push(printable(&format!("{origin}: {reason}")));
    }

    fn position(&self, layer: &str, key: &str) -> Option<usize> {
        self.carried.iter().position(|setting| (setting.layer, setting.key) == (layer, key))
    }

    /// Leaves out each setting that `first_fault` finds in the text, so that the scenario runs.
    pub fn drop_refused(&mut self, first_fault: impl Fn(&str) -> Option<ConfigError>) {
        while let Some(fault) = first_fault(&self.text()) {
            let [_, layer, key, ..] = &fault.path[..] else { return };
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
    pub fn assume(&mut self, layer: &'static str, key: &'static str, value: toml::Value, origin: &str) {
        if self.position(layer, key).is_none() && self.has_layer(layer) {
            self.carried.push(Carried { layer, key, value, origin: origin.into() });
        }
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
    Some(line.strip_prefix("[layers.")?.split_once(']')?.0)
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
