//! A scenario in the making, which knows where each of its values came from.

use stacksim_core::config::ConfigError;

use super::{GUESS, WORKLOAD, twin::Observations};
use crate::report::text::printable;

const FITTED: &str = "fitted to";

/// How a value was come by, with a few words on from what.
#[derive(Clone, Copy)]
pub(super) enum Basis<'a> {
    Read(&'a str),
    Fitted(&'a str),
    Guessed(&'a str),
}

/// A setting of the real system, as a key of a layer.
pub(super) struct Carried {
    pub layer: &'static str,
    /// Dotted, if it is a family's.
    pub key: String,
    pub value: toml::Value,
    /// The setting as its file has it, and where.
    origin: String,
}

impl Carried {
    pub(super) fn new(layer: &'static str, key: &str, value: impl Into<toml::Value>, origin: &str) -> Self {
        Self { layer, key: key.into(), value: value.into(), origin: origin.into() }
    }

    /// The same for one column family alone, if any is named.
    pub(super) fn of_family(self, family: Option<&str>) -> Self {
        Self { key: family.map_or(self.key.clone(), |name| family_key(name, &self.key)), ..self }
    }

    /// No setting tells how well the data compresses. The ratios are estimates.
    pub(super) fn compression(layer: &'static str, key: &str, codec: &str, origin: &str) -> Self {
        let is = |names: &[&str]| names.iter().any(|name| codec.to_lowercase().contains(name));
        if is(&["none", "nocompression"]) {
            return Self::new(layer, key, 1.0, origin);
        }
        let ratio = if is(&["zstd", "zlib", "bzip", "gz", "lzma", "brotli"]) { 3.0 } else { 2.0 };
        Self::new(layer, key, ratio, &format!("{GUESS}: what {codec} makes of your data; {origin}"))
    }
}

pub(super) fn family_key(family: &str, key: &str) -> String {
    format!("families.{}.{key}", toml::Value::from(family))
}

/// A template, the settings to lay over it, and those that have no place in it.
pub(crate) struct Draft {
    template: String,
    carried: Vec<Carried>,
    omissions: Vec<String>,
    /// Whether any file has been read. The template's own values are then guesses.
    pub(super) is_import: bool,
    /// Those of the table that was described.
    pub(super) family_names: Vec<String>,
    /// What the real system did, if any file says.
    pub observations: Option<Observations>,
}

impl Draft {
    pub fn new(template: &'static str) -> Self {
        Self {
            template: template.into(),
            carried: Vec::new(),
            omissions: Vec::new(),
            is_import: false,
            family_names: Vec::new(),
            observations: None,
        }
    }

    /// Replaces an earlier value of the same key.
    pub(super) fn carry(&mut self, setting: Carried) {
        if !self.has_layer(setting.layer) {
            return self.omit(&setting.origin, &format!("this template has no {} layer", setting.layer));
        }
        if let Some(index) = self.position(setting.layer, &setting.key) {
            let earlier = self.carried.remove(index);
            self.omit(&earlier.origin, &format!("{} takes its place", setting.origin));
        }
        self.carried.push(setting);
    }

    /// Sets a value that follows from what the system did, in place of any that a setting only suggested.
    pub(super) fn infer(&mut self, layer: &'static str, key: &str, value: impl Into<toml::Value>, basis: Basis<'_>) {
        let origin = match basis {
            Basis::Read(what) => format!("read from {what}"),
            Basis::Fitted(what) => format!("{FITTED} {what}"),
            Basis::Guessed(why) => format!("{GUESS}: {why}"),
        };
        self.forget(layer, key);
        self.carry(Carried::new(layer, key, value, &origin));
    }

    pub(super) fn forget(&mut self, layer: &str, key: &str) {
        self.carried.retain(|setting| (setting.layer, &*setting.key) != (layer, key));
    }

    /// A key's value for one family, or else for all.
    pub(super) fn value(&self, layer: &str, family: Option<&str>, key: &str) -> Option<&toml::Value> {
        let own = family.and_then(|family| self.position(layer, &family_key(family, key)));
        Some(&self.carried[own.or(self.position(layer, key))?].value)
    }

    /// Makes the twin of one region server that of a cluster, whose other servers bear the same load.
    pub fn spread_over(&mut self, nodes: u32) {
        for (layer, key) in [(WORKLOAD, "rate"), (WORKLOAD, "keys"), ("hbase", "regions")] {
            let Some(index) = self.position(layer, key).filter(|_| self.observations.is_some()) else { continue };
            let Carried { value, origin, .. } = &mut self.carried[index];
            let whole = value.as_integer().map(|count| count.saturating_mul(nodes.into()).into());
            *value = whole.unwrap_or_else(|| super::rounded(value.as_float().unwrap_or(0.0) * f64::from(nodes)));
            *origin += &format!(", times {nodes} servers");
        }
        self.forget("hbase", "servers");
        self.infer("hdfs", "nodes", i64::from(nodes), Basis::Read("--nodes"));
    }

    pub fn is_one_server(&self) -> bool {
        self.position("hbase", "servers").is_some()
    }

    /// The values that were inferred from what the system did: each key, its value, and how it was come by.
    pub fn inferred(&self) -> impl Iterator<Item = Vec<String>> {
        let is_inferred = |setting: &&Carried| {
            setting.layer == WORKLOAD || setting.origin.starts_with(FITTED) || setting.origin.starts_with("read from")
        };
        let row = |setting: &Carried| {
            let value =
                Some(setting.value.to_string()).filter(|text| text.len() <= 24).unwrap_or("(in the file)".into());
            vec![format!("{}.{}", setting.layer, setting.key), value, setting.origin.replace(GUESS, "guessed")]
        };
        self.carried.iter().filter(is_inferred).map(row)
    }

    pub(super) fn omit(&mut self, origin: &str, reason: &str) {
        self.omissions.push(printable(&format!("{origin}: {reason}")));
    }

    pub(super) fn position(&self, layer: &str, key: &str) -> Option<usize> {
        self.carried.iter().position(|setting| (setting.layer, &*setting.key) == (layer, key))
    }

    /// Leaves out each setting that `first_fault` finds in the text, so that the scenario runs.
    pub fn drop_refused(&mut self, first_fault: impl Fn(&str) -> Option<ConfigError>) {
        while let Some(fault) = first_fault(&self.text()) {
            let (layer, key) = match &fault.path[..] {
                [_, layer, families, family, key, ..] if families == "families" => (layer, &family_key(family, key)),
                [table, key, ..] if table != "layers" => (table, key),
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
    pub(super) fn assume(&mut self, layer: &'static str, key: &str, value: toml::Value, origin: &str) {
        if self.position(layer, key).is_none() && self.has_layer(layer) {
            self.carried.push(Carried::new(layer, key, value, origin));
        }
    }

    /// Adds a layer that a setting has need of. Its `keys` are guesses.
    pub(super) fn add_layer(&mut self, name: &str, purpose: &str, keys: &str) {
        self.template += &format!("\n[layers.{name}]  # {purpose}\n{keys}\n");
    }

    /// Gives the workload these families. No setting tells how it uses them.
    pub(super) fn name_families(&mut self, names: &[&str], has_shares: bool) {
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

    pub(super) fn has_layer(&self, layer: &str) -> bool {
        self.template.lines().any(|line| table_of(line) == Some(layer))
    }

    /// The keys, by their dotted paths, whose values are not from the files.
    pub fn guesses(&self) -> Vec<String> {
        let (text, mut table) = (self.tables(), String::new());
        let guess = |line: &str| {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
                table = name.to_owned();
            }
            Some(format!("{table}.{}", line.split_once(" = ").filter(|_| line.contains(GUESS))?.0))
        };
        text.lines().filter_map(guess).collect()
    }

    pub fn text(&self) -> String {
        let guesses =
            String::from_iter(self.guesses().into_iter().map(|key| format!("  {},\n", toml::Value::from(key))));
        let list = format!(
            "\n# The guesses below. A study with an `uncertainty` says which of them matter.\nestimates = [\n{guesses}]\n\n["
        );
        if guesses.is_empty() { self.tables() } else { self.tables().replacen("\n\n[", &list, 1) }
    }

    fn tables(&self) -> String {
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
                let is_choice = ["generator = ", "model = ", "flash = ", "capacity = 0 "]
                    .iter()
                    .any(|start| line.starts_with(start));
                let is_guess = self.is_import && is_in_table && line.starts_with(char::is_alphabetic) && !is_choice;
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
