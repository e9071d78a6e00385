//! Sets a twin's figures beside those of the real system.

use std::path::Path;

use serde_json::json;
use stacksim_core::config::Registry;

use super::Draft;
use crate::{
    Error, Scenario,
    report::{document::Body, text},
    sweep::{fields::Fields, quantity::Unit},
};

/// Up to this many, the twin makes as many requests as were observed. Beyond, it is measured in the long run.
const MAX_REPEATED_REQUESTS: f64 = 5e6;
const TOLERATED_ERROR: f64 = 0.3;

/// What the real system did.
#[derive(Default)]
pub(crate) struct Observations {
    /// The layer that it was seen at, if the layers below do not matter to the figures; and its requests.
    pub(super) store: Option<(&'static str, f64)>,
    figures: Vec<Observed>,
}

struct Observed {
    what: &'static str,
    field: String,
    /// Whether the field is a total, and the observation a rate.
    is_rate: bool,
    value: f64,
    is_fitted: bool,
}

impl Observations {
    /// It is left out unless it is above zero.
    pub(super) fn add(&mut self, what: &'static str, field: String, value: f64, is_fitted: bool) {
        let is_rate = what.ends_with("a second") || what.ends_with("an hour");
        self.figures.extend((value > 0.0 && value.is_finite()).then_some(Observed {
            what,
            field,
            is_rate,
            value,
            is_fitted,
        }));
    }
}

impl Observed {
    fn simulated(&self, fields: &Fields) -> Option<f64> {
        let period_s = if self.what.ends_with("an hour") { 3600.0 } else { 1.0 };
        Some(fields.number(&self.field)? * if self.is_rate { period_s / fields.number("elapsed_s")? } else { 1.0 })
    }

    fn text(&self, value: Option<f64>) -> String {
        if self.field.ends_with("utilisation") {
            text::percent(value)
        } else {
            text::figure(Unit::of_field(&self.field), value)
        }
    }
}

impl Draft {
    /// Runs the twin. Returns a table of its figures and the observed ones, and a warning for each that is far off.
    pub fn compare(&self, registry: &Registry, path: &Path) -> Result<Option<(Body, Vec<String>)>, Error> {
        let Some(observations) = self.observations.as_ref().filter(|own| !own.figures.is_empty()) else {
            return Ok(None);
        };
        let mut scenario = Scenario::parse(&self.text(), path)?;
        let mut settings = Vec::new();
        if let Some((store, requests)) = observations.store {
            settings.push(("stack", json!([store, "ideal"])));
            if requests <= MAX_REPEATED_REQUESTS {
                settings.extend([("workload.warmup", json!(0)), ("workload.requests", json!(requests.ceil() as u64))]);
            }
        }
        settings.into_iter().try_for_each(|(key, value)| scenario.vary(key, value)).map_err(Error::Failed)?;
        let (fields, mut warnings) = (Fields::of(&crate::run(registry, &scenario, &mut |_, _| {})?), Vec::new());
        let row = |observed: &Observed| {
            let simulated = observed.simulated(&fields);
            let error = simulated.map(|own| own / observed.value - 1.0).filter(|error| error.is_finite());
            let shown = error.map_or("-".into(), |error| format!("{:+.0}%", 100.0 * error));
            warnings.extend((error.map(f64::abs) > Some(TOLERATED_ERROR)).then(|| {
                let [real, own] = [Some(observed.value), simulated].map(|value| observed.text(value));
                format!("{}: the twin has {own}, where the real system had {real}. Check the guesses.", observed.what)
            }));
            let role = if observed.is_fitted { "fitted" } else { "predicted" };
            vec![
                observed.what.into(),
                role.into(),
                observed.text(Some(observed.value)),
                observed.text(simulated),
                shown,
            ]
        };
        let rows = Vec::from_iter(observations.figures.iter().map(row));
        Ok(Some((Body::table(&["figure", "role", "observed", "twin", "error"], 2, rows), warnings)))
    }
}
