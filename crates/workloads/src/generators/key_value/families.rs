//! The column families that a workload's rows have.

use schemars::JsonSchema;
use serde::Deserialize;
use stacksim_core::{
    Bytes, Family, Miniature, Share, SizeMix,
    config::{ConfigError, Keys, parse_keys, require, require_within},
};

use super::MAX_KEYS;

const MAX_FAMILIES: usize = 256;
const MAX_ROW: Bytes = Bytes::gib(1);

/// Once it has been parsed, only `share` can be absent.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FamilyKeys {
    name: String,
    value_size: Option<SizeMix>,
    columns: Option<u32>,
    keys: Option<u64>,
    pub share: Option<Share>,
}

/// `keys` and `value_size` are the workload's own, which serve wherever a family has none.
pub(super) fn parse(tables: &[Keys], keys: u64, value_size: &SizeMix) -> Result<Vec<FamilyKeys>, ConfigError> {
    require(tables.len() <= MAX_FAMILIES, "families", format!("can be at most {MAX_FAMILIES}"))?;
    let mut families = Vec::<FamilyKeys>::new();
    for (index, table) in tables.iter().enumerate() {
        let family = parse_keys::<FamilyKeys>(table, &[])
            .and_then(|family| family.check_beside(&families).and(family.filled(keys, value_size)));
        families.push(family.map_err(|error| error.within(&["families", &index.to_string()]))?);
    }
    if families.is_empty() {
        families.push(FamilyKeys::default().filled(keys, value_size)?);
    }
    let total: f64 = families.iter().filter_map(|family| family.share).map(Share::get).sum();
    let is_whole = families[0].share.is_none() || (total - 1.0).abs() < 0.011;
    require(is_whole, "families", format!("their shares add up to {total:.3}, and not to 1"))?;
    Ok(families)
}

impl FamilyKeys {
    fn check_beside(&self, earlier: &[Self]) -> Result<(), ConfigError> {
        require(!self.name.is_empty(), "name", "every family needs one")?;
        require(earlier.iter().all(|other| other.name != self.name), "name", "two families have this one")?;
        let is_alike = earlier.iter().all(|other| other.share.is_some() == self.share.is_some());
        require(is_alike, "share", "give it to every family or to none")?;
        let message = "needs a `share`: without one, all families have the workload's rows";
        require(self.keys.is_none() || self.share.is_some(), "keys", message)
    }

    fn filled(mut self, keys: u64, value_size: &SizeMix) -> Result<Self, ConfigError> {
        require_within("keys", *self.keys.get_or_insert(keys), 1..=MAX_KEYS)?;
        require_within("columns", *self.columns.get_or_insert(1), 1..=10_000)?;
        let largest = self.value_size.get_or_insert_with(|| value_size.clone()).extremes()[1];
        require_within("value_size", largest, Bytes(0)..=Bytes(MAX_ROW.0 / u64::from(self.columns().0)))?;
        Ok(self)
    }

    pub fn key_count(&self) -> u64 {
        self.keys.unwrap_or(1)
    }

    /// The share of the requests that take it in.
    pub fn request_share(&self) -> f64 {
        self.share.map_or(1.0, Share::get)
    }

    pub fn columns(&self) -> (u32, SizeMix) {
        (self.columns.unwrap_or(1), self.value_size.clone().unwrap_or_else(|| SizeMix::fixed(Bytes(0))))
    }

    /// Keys that are only ever new take no room, and a long run needs more than were asked for.
    pub fn shrunk(&self, miniature: &Miniature, are_all_new: bool) -> Self {
        let kept = (self.key_count() as f64 * miniature.machine_share / miniature.divisor).ceil() as u64;
        let keys = if are_all_new { MAX_KEYS } else { kept };
        Self { keys: Some(keys), ..self.clone() }
    }

    pub fn described(&self, key_bytes: u64, is_overwritten: bool) -> Family {
        let mut family = Family::plain(key_bytes, 0);
        (family.name, family.rows, family.is_overwritten) = (self.name.clone(), self.keys, is_overwritten);
        (family.columns, family.value_sizes) = self.columns();
        family
    }
}
