//! `stacksim presets`.

use serde::Deserialize;
use stacksim_core::{
    Bytes,
    config::{Keys, Preset, Registry},
    units::three_digits,
};

use crate::{
    Error, files,
    report::text,
    sweep::quantity::{Unit, label},
};

/// Lists the drives and volumes that have a preset, with their endurance, power and price.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stacksim presets qlc\n  stacksim presets disk --min-capacity 16TB --names\n\n\
    `stacksim models NAME` shows one preset's keys and their source.")]
pub(super) struct Presets {
    /// Keeps those whose name, kind or summary holds each of these words. `ssd` keeps all SSDs, and `hdd` all hard disks.
    words: Vec<String>,
    /// Keeps those of at least this capacity.
    #[arg(long, value_name = "SIZE")]
    min_capacity: Option<Bytes>,
    /// Keeps those of at most this capacity.
    #[arg(long, value_name = "SIZE")]
    max_capacity: Option<Bytes>,
    /// Keeps those that are sold for at most this many dollars.
    #[arg(long, value_name = "DOLLARS")]
    max_price: Option<f64>,
    /// Prints only their names, as a list for an axis of a sweep.
    #[arg(long)]
    names: bool,
    /// Prints them whole, as one JSON object by name.
    #[arg(long, conflicts_with = "names")]
    json: bool,
}

fn size(preset: &Preset, key: &str) -> Option<Bytes> {
    Bytes::deserialize(preset.keys.get(key)?).ok()
}

fn dollars(preset: &Preset, key: &str) -> Option<f64> {
    preset.keys.get(key)?.as_f64()
}

impl Presets {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let mut found = Vec::from_iter(registry.presets().filter(|(name, preset)| self.wants(name, preset)));
        found.sort_by_key(|(_, preset)| (&preset.kind, size(preset, "capacity")));
        if found.is_empty() {
            return Err(Error::Input("no preset is like that. `stacksim presets` lists them all".into()));
        } else if self.json {
            return files::print(&files::to_json(&indexmap::IndexMap::<_, _>::from_iter(found)));
        } else if self.names {
            return files::print(&format!("{:?}\n", Vec::from_iter(found.iter().map(|preset| preset.0))));
        }
        let header = ["preset", "kind", "capacity", "endurance", "idle", "active", "price", "for a TB", "as of"];
        let table = text::table(&header, 2, found.iter().map(|(name, preset)| row(name, preset)));
        files::print(&format!("{table}\nPrices are estimates of list prices. Put your own in the layer's `price`.\n"))
    }

    fn wants(&self, name: &str, preset: &Preset) -> bool {
        let about = format!("{name} {} {}", preset.kind.as_deref().unwrap_or_default(), preset.summary).to_lowercase();
        let capacity = size(preset, "capacity").unwrap_or_default();
        // A cloud volume's summary may say `SSD`, and an NVMe drive's may not.
        let is_described_by = |word: &str| match word {
            "ssd" => preset.model == word,
            "hdd" => ["hdd", "smr"].contains(&&*preset.model),
            _ => about.contains(word),
        };
        self.words.iter().all(|word| is_described_by(&word.to_lowercase()))
            && self.min_capacity.is_none_or(|least| capacity >= least)
            && self.max_capacity.is_none_or(|most| capacity <= most)
            && self.max_price.is_none_or(|most| dollars(preset, "price").is_some_and(|usd| usd <= most))
    }
}

fn row(name: &str, preset: &Preset) -> Vec<String> {
    let capacity_bytes = size(preset, "capacity").unwrap_or_default().0;
    let daily = size(preset, "rated_endurance")
        .map(|rated| three_digits(rated.0 as f64 / capacity_bytes as f64 / 1825.0) + " DWPD");
    let yearly = size(preset, "rated_workload").map(|rated| text::bytes(rated.0) + " a year");
    let price = |share: f64| {
        let shown = |usd: f64| text::figure(Unit::Dollars, Some(usd * share));
        dollars(preset, "price").map(shown).or(dollars(preset, "price_per_month").map(|usd| shown(usd) + " a month"))
    };
    let power = |keys: &Keys, key: &str| keys.get(key).map(label);
    let cells = [
        Some(name.to_owned()),
        preset.kind.clone(),
        Some(text::bytes(capacity_bytes)),
        daily.or(yearly),
        power(&preset.keys, "idle_power"),
        power(&preset.keys, "active_power"),
        price(1.0),
        price(1e12 / capacity_bytes as f64),
        preset.price_date.clone(),
    ];
    cells.into_iter().map(|cell| cell.unwrap_or("-".into())).collect()
}
