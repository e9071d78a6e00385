//! Column families: each one's rows, and its own settings laid over the store's.

use std::ops::Range;

use serde_json::Value;
use stacksim_core::{
    Demand, Family, Request,
    config::{ConfigError, Keys, Model, parse_keys, require, unknown_name},
};

use super::Preloaded;

/// The name of the only family of a workload that names none.
const DEFAULT: &str = "default";

/// What a workload keeps in one family.
#[derive(Clone)]
pub(crate) struct Rows {
    pub family: Family,
    /// The rows over which its preloaded keys are spread, or 0.
    spacing: u64,
    /// The mean of its values in one row, and that of all families.
    value_bytes: u64,
    row_value_bytes: u64,
}

impl Default for Rows {
    fn default() -> Self {
        Self { family: Family::plain(0, 0), spacing: 0, value_bytes: 0, row_value_bytes: 0 }
    }
}

impl Rows {
    pub fn of_each(demand: &Demand) -> Vec<Self> {
        let mut families = demand.families.clone();
        let only =
            || demand.preload.map_or(Family::plain(0, 0), |rows| Family::plain(rows.key_bytes, rows.value_bytes));
        families.extend(demand.families.is_empty().then(only));
        let value_bytes = |family: &Family| u64::from(family.columns) * family.value_sizes.mean_bytes();
        let row_value_bytes = families.iter().map(value_bytes).sum();
        let rows = |family: Family| Self {
            spacing: demand.preload.map_or(0, |preload| family.rows.unwrap_or(preload.rows)),
            value_bytes: value_bytes(&family),
            row_value_bytes,
            family,
        };
        families.into_iter().map(rows).collect()
    }

    pub fn name(&self) -> &str {
        if self.family.name.is_empty() { DEFAULT } else { &self.family.name }
    }

    pub fn value_bytes(&self) -> u64 {
        self.value_bytes
    }

    pub fn preloaded(&self, cell_bytes: u64, versions: u64) -> Option<Preloaded> {
        (self.spacing > 0).then(|| Preloaded::new(self.spacing, cell_bytes, versions))?.within(&self.family.keys)
    }

    pub fn preloaded_count(&self) -> u64 {
        self.preloaded(0, 1).map_or(0, |rows| rows.rows())
    }

    /// The families that a request takes in, of `count`.
    #[inline]
    pub fn taken_in(request: &Request, count: usize) -> Range<usize> {
        request.family().map(usize::from).filter(|&family| family < count).map_or(0..count, |family| family..family + 1)
    }

    /// Its part of a put's values. A whole row's are shared out in proportion to the families' mean sizes.
    #[inline]
    pub fn value_bytes_in(&self, put: &Request) -> u64 {
        let bytes = put.length.saturating_sub(put.key_bytes());
        if self.value_bytes == self.row_value_bytes || put.family().is_some() {
            return bytes;
        }
        (bytes as f64 * self.value_bytes as f64 / self.row_value_bytes as f64).round() as u64
    }

    /// Its part of the rows that a scan wants, with their keys.
    pub fn part_of_scan(&self, scan: &Request) -> u64 {
        let [own, all] = [self.value_bytes, self.row_value_bytes].map(|bytes| (bytes + scan.key_bytes()) as f64);
        if own == all || scan.family().is_some() {
            scan.length
        } else {
            (scan.length as f64 * own / all).round() as u64
        }
    }
}

/// A key that a family may have a value of its own for, and how to copy that value.
pub(crate) type FamilyKey<M> = (&'static str, fn(&mut M, &M));

macro_rules! family_keys {
    ($($key:ident),* $(,)?) => {
        &[$((stringify!($key), |own, given| own.$key.clone_from(&given.$key))),*]
    };
}
pub(crate) use family_keys;

/// The settings of each family of the workload. `tables` may give it other values for `own_keys`.
pub(crate) fn of_each_family<M: Model + Clone>(
    store: &M,
    tables: &Keys,
    own_keys: &[FamilyKey<M>],
    demand: &Demand,
    finish: impl Fn(&mut M, Rows) -> Result<(), ConfigError>,
) -> Result<Vec<M>, ConfigError> {
    let all = Rows::of_each(demand);
    // A trace has only numbers, which RocksDB gives out in order, and need not use every family.
    let others = Vec::from_iter(tables.keys().filter(|&name| name != DEFAULT));
    let by_number = |rows: &Rows| others.get(rows.name().parse::<usize>().ok()?.checked_sub(1)?).copied();
    let is_traced = all.iter().all(|rows| rows.family.rows.is_none() && !rows.family.name.is_empty());
    for name in tables.keys().filter(|&name| !is_traced && all.iter().all(|rows| rows.name() != name)) {
        let message = unknown_name("family", name, all.iter().map(Rows::name));
        require(false, name, message + ". The workload's `families` lists them")
            .map_err(|error| error.within(&["families"]))?;
    }
    let settings = |rows: Rows| {
        let name = Some(rows.name()).filter(|&name| tables.contains_key(name)).or(by_number(&rows).map(String::as_str));
        let (name, mut own) = (name.map(String::from), store.clone());
        let within = |error: ConfigError| match &name {
            Some(name) => error.within(&["families", name]),
            None => error,
        };
        if let Some(name) = &name {
            let Value::Object(table) = &tables[name] else {
                return Err(ConfigError::new(name, "must be a table of that family's own keys").within(&["families"]));
            };
            let given = parse_keys(table, &[]).map_err(within)?;
            for key in table.keys() {
                let shared = || ConfigError::new(key, "is the same for all families: give it to the layer itself");
                let (_, copy) = own_keys.iter().find(|known| known.0 == key).ok_or_else(shared).map_err(within)?;
                copy(&mut own, &given);
            }
        }
        finish(&mut own, rows).map_err(within).map(|()| own)
    };
    all.iter().cloned().map(settings).collect()
}
