//! Lists a sweep's points, checks each, and gives it the key under which its result is kept.

use std::{
    io,
    path::PathBuf,
    sync::{LazyLock, OnceLock},
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stacksim_core::config::{ConfigError, Registry, parse_keys, require, unknown_name};
use stacksim_traces::TraceCache;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    axes::{self, Axis},
    condition::Condition,
    quantity,
    sensitivity::Variation,
    study::{COSTS, Study, find_axis},
};
use crate::{
    Error, Scenario,
    run::{Fault, Plan},
    scenario::DESIGNS,
};

pub(crate) const SWEEP_FORMAT: u32 = 1;
/// The axis that the tables in `[designs]` make.
pub(crate) const DESIGN: &str = "design";
const MAX_POINTS: usize = 100_000;
/// The axes whose points take different parts of one trace.
const PART_KEYS: [&str; 5] = ["workload", "workload.volume", "workload.start", "workload.end", "workload.limit"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Point {
    /// By axis, the index of its value, and that value in the units of results.
    pub choices: Vec<usize>,
    pub values: Vec<Value>,
    /// A hash of its resolved scenario, its trace and the program; or why it cannot run.
    pub key: Option<String>,
    pub error: Option<String>,
    /// Further settings, for a point that tries another value of an estimate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<(String, Value)>,
    /// The least that the study's cost can be, as far as is known before it runs.
    #[serde(default)]
    pub least_cost_usd: f64,
    /// Whether it would look cheaper than it is, since a device has no price that other points pay for or lack.
    #[serde(default)]
    pub lacks_price: bool,
}

/// What `sweep.json` holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: u32,
    pub name: String,
    pub axes: Vec<Axis>,
    pub study: Study,
    pub points: Vec<Point>,
    #[serde(default)]
    pub variations: Vec<Variation>,
}

pub(crate) struct Sweep<'r> {
    pub manifest: Manifest,
    registry: &'r Registry,
    scenario: Scenario,
    traces: TraceCache,
    program_digest: u128,
}

/// What checking a point gave.
struct Checked {
    point: Point,
    fault: Option<Fault>,
    layers: Vec<String>,
    /// By axis, whether the resolved scenario has its key.
    has_key: Vec<bool>,
    is_priced: bool,
    is_rented: bool,
    /// Each device without a price, and its keys.
    unpriced: Vec<(String, Value)>,
}

/// A device that has no price in any point makes them all cheaper alike.
fn with_lacking_prices(checked: &[Checked]) -> Vec<Point> {
    let sound = checked.iter().filter(|own| own.fault.is_none());
    let names = sound.map(|own| Vec::from_iter(own.unpriced.iter().map(|device| &device.0)));
    let common =
        names.reduce(|all, own| all.into_iter().filter(|name| own.contains(name)).collect()).unwrap_or_default();
    checked.iter().map(|own| Point { lacks_price: own.unpriced.len() > common.len(), ..own.point.clone() }).collect()
}

impl<'r> Sweep<'r> {
    pub fn new(registry: &'r Registry, scenario: Scenario) -> Result<Self, Error> {
        let (axes, study) = read_tables(&scenario).map_err(|error| scenario.refuse(&error))?;
        let combinations = combinations(&axes, &study).map_err(|error| scenario.refuse(&error))?;
        let varies_part = axes.iter().any(|axis| PART_KEYS.contains(&axis.key.as_str()));
        let traces = if varies_part { TraceCache::of_whole_traces() } else { TraceCache::default() };
        let manifest = Manifest {
            format: SWEEP_FORMAT,
            name: scenario.name(),
            axes,
            study,
            points: Vec::new(),
            variations: Vec::new(),
        };
        let mut sweep = Self { manifest, registry, scenario, traces, program_digest: program_digest()? };
        let checked: Vec<_> = combinations.into_par_iter().map(|choices| sweep.check(choices)).collect();
        sweep.refuse_if_hopeless(&checked)?;
        sweep.check_prices(&checked).map_err(|error| sweep.scenario.refuse(&error))?;
        sweep.manifest.points = with_lacking_prices(&checked);
        if find_axis(&sweep.manifest.axes, DESIGN).is_ok() {
            // An axis of a layer that a design lacks gives that design one point, and not one for each value.
            let mut seen = std::collections::HashSet::new();
            sweep.manifest.points.retain(|point| point.key.is_none() || seen.insert(point.key.clone()));
        }
        Ok(sweep)
    }

    /// A file that the point names may have been edited since it got its key.
    pub fn plan_again(&self, point: &Point) -> Result<Plan<'r>, Fault> {
        let plan = self.plan(point)?;
        if point.key != Some(self.key(&plan)) {
            return Err(Fault::Other(Error::Failed("a file that it uses changed while the sweep ran".into())));
        }
        Ok(plan)
    }

    pub(super) fn key(&self, plan: &Plan<'_>) -> String {
        let (program, input) = (self.program_digest, plan.workload.digest());
        format!("{:032x}", xxh3_128(format!("{program} {input} {} {:?}", plan.resolved(), plan.warnings()).as_bytes()))
    }

    pub(super) fn plan(&self, point: &Point) -> Result<Plan<'r>, Fault> {
        Plan::new(self.registry, &self.scenario_of(point)?, &self.traces)
    }

    pub(super) fn scenario_of(&self, point: &Point) -> Result<Scenario, Fault> {
        let mut scenario = self.scenario.clone();
        for (axis, &choice) in self.manifest.axes.iter().zip(&point.choices) {
            scenario
                .vary(&axis.key, axis.values[choice].clone())
                .map_err(|message| Fault::Key(axis.refuse(message)))?;
        }
        for (key, value) in &point.changes {
            scenario.vary(key, value.clone()).map_err(|message| Fault::Other(Error::Input(message)))?;
        }
        Ok(scenario)
    }

    fn check(&self, choices: Vec<usize>) -> Checked {
        let plan = self.plan(&Point { choices: choices.clone(), ..Point::default() });
        let resolved = plan.as_ref().map(Plan::resolved).unwrap_or_default();
        let find = |axis: &Axis| axis.key.split('.').try_fold(&resolved, entry);
        let value = |(axis, &choice): (&Axis, &usize)| {
            let written = &axis.values[choice];
            let layer = axis.key.strip_prefix("layers.").and_then(|rest| rest.split('.').next());
            if !resolved[DESIGN].is_null() && layer.is_some_and(|layer| resolved["layers"][layer].is_null()) {
                return Value::Null;
            }
            let is_text = find(axis).is_some_and(Value::is_string) && axis.key != "workload.warmup";
            let number = find(axis)
                .and_then(Value::as_f64)
                .or(quantity::of(written).filter(|_| !is_text).map(|quantity| quantity.0));
            if written.is_u64() { written.clone() } else { number.map_or(written.clone(), quantity::plain) }
        };
        let key = plan.as_ref().ok().map(|plan| self.key(plan));
        let [is_priced, is_rented] = [Plan::is_priced, Plan::is_rented].map(|is| plan.as_ref().is_ok_and(is));
        let is_over_life = self.manifest.study.minimize.as_deref() == Some(COSTS[1]);
        let least_cost_usd = plan.as_ref().map_or(0.0, |plan| plan.least_costs_usd()[usize::from(is_over_life)]);
        let unpriced = plan.iter().flat_map(Plan::unpriced_devices);
        let unpriced = unpriced.map(|name| (name.to_owned(), resolved["layers"][name].clone())).collect();
        let (axes, fault) = (&self.manifest.axes, plan.err());
        Checked {
            point: Point {
                values: axes.iter().zip(&choices).map(value).collect(),
                choices,
                key,
                error: fault.as_ref().map(Fault::summary),
                changes: Vec::new(),
                least_cost_usd,
                lacks_price: false,
            },
            fault,
            is_priced,
            is_rented,
            unpriced,
            layers: resolved["layers"].as_object().map(|layers| layers.keys().cloned().collect()).unwrap_or_default(),
            // A policy's parameter is resolved only as part of its table.
            has_key: axes.iter().map(|axis| axis.key.split('.').take(3).try_fold(&resolved, entry).is_some()).collect(),
        }
    }

    /// A device without a price would look free. That is harmless only if no goal is named, and all designs have it.
    fn check_prices(&self, checked: &[Checked]) -> Result<(), ConfigError> {
        let (study, mut sound) = (&self.manifest.study, checked.iter().filter(|checked| checked.fault.is_none()));
        let omits_rent = study.minimize.as_deref() == Some(COSTS[0]) && sound.clone().any(|checked| checked.is_rented);
        require(
            !omits_rent,
            "minimize",
            "`cost_usd` leaves out the rent of a `price_per_month`. Minimize `service_cost_usd`",
        )
        .map_err(|error| error.within(&["study"]))?;
        let Some(lacking) = sound.clone().find(|checked| !checked.unpriced.is_empty()) else { return Ok(()) };
        let is_misled = match study.minimize.as_ref().or(study.maximize.as_ref()) {
            Some(goal) => COSTS.contains(&goal.as_str()),
            None => {
                sound.clone().any(|checked| checked.is_priced)
                    && sound.any(|checked| checked.unpriced != lacking.unpriced)
            }
        };
        let name = &lacking.unpriced[0].0;
        let message = format!(
            "the cheapest design cannot be found, since {name} has no price. Give [layers.{name}] a `price` or a \
             `price_per_gb`, which is 0 if you own it already"
        );
        require(!is_misled, "minimize", message).map_err(|error| error.within(&["study"]))
    }

    /// A misspelt axis, or a fault that no axis causes, refuses the whole sweep.
    fn refuse_if_hopeless(&self, checked: &[Checked]) -> Result<(), Error> {
        let (axes, refuse) = (&self.manifest.axes, |error: ConfigError| Err(self.scenario.refuse(&error)));
        let axis_of =
            |error: &ConfigError| axes.iter().find(|axis| axis.key.split('.').zip(&error.path).all(|(a, b)| a == b));
        if checked.iter().all(|checked| checked.fault.is_some()) {
            for fault in checked.iter().filter_map(|checked| checked.fault.as_ref()) {
                match fault {
                    Fault::Key(error) => match axis_of(error) {
                        Some(axis) if error.message.starts_with("unknown key") => {
                            return refuse(axis.refuse(&error.message));
                        }
                        None if checked.iter().all(|other| other.point.error == checked[0].point.error) => {
                            return refuse(error.clone());
                        }
                        _ => {}
                    },
                    Fault::Other(error) if !axes.iter().any(|axis| axis.key.starts_with("workload")) => {
                        return Err(error.clone());
                    }
                    Fault::Full(..) | Fault::Other(_) => {}
                }
            }
            return Ok(());
        }
        let mut layers: Vec<_> = checked.iter().flat_map(|checked| checked.layers.iter().cloned()).collect();
        layers.sort_unstable();
        layers.dedup();
        if let Some((_, axis)) =
            axes.iter().enumerate().find(|&(index, _)| checked.iter().all(|checked| !checked.has_key[index]))
        {
            return refuse(axis.refuse(
                match axis.key.strip_prefix("layers.").and_then(|rest| rest.split('.').next()) {
                    Some(layer) => unknown_name("layer", layer, layers.iter().map(String::as_str)),
                    None => "no run reads this key".into(),
                },
            ));
        }
        self.manifest.study.check_fields(&layers).or_else(|error| refuse(error.within(&["study"])))
    }
}

/// A table's key, or a list's place.
fn entry<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?))
}

fn read_tables(scenario: &Scenario) -> Result<(Vec<Axis>, Study), ConfigError> {
    let mut axes = Vec::new();
    let names = Vec::from_iter(scenario.table(DESIGNS)?.keys().cloned().map(Value::from));
    axes.extend((!names.is_empty()).then(|| Axis {
        key: DESIGN.into(),
        values: names,
        written_at: vec![DESIGNS.into()],
    }));
    axes::read(&scenario.table("sweep")?, &["sweep".into()], &mut axes)?;
    let study: Study = parse_keys(&scenario.table("study")?, &[]).map_err(|error| error.within(&["study"]))?;
    for axis in &mut axes {
        // A key that the command line sets has that value alone.
        if let Some(value) = scenario.set_value(&axis.key) {
            axis.values = vec![value.clone()];
        }
    }
    if let Some(repeats @ 2..=10_000) = study.repeats {
        require(find_axis(&axes, "seed").is_err(), "repeats", "`seed` is an axis already")
            .map_err(|error| error.within(&["study"]))?;
        let first = scenario.keys()?.seed;
        let values = (0..repeats).map(|index| first.wrapping_add(index.into()).into()).collect();
        axes.push(Axis { key: "seed".into(), values, written_at: vec!["study".into(), "repeats".into()] });
    }
    require(
        !axes.is_empty(),
        "sweep",
        "has no axis. Add a table [sweep] with lines such as \"layers.cache.size\" = [\"1 GB\", \"2 GB\"], or named [designs]",
    )?;
    study.check(&axes).map_err(|error| error.within(&["study"]))?;
    Ok((axes, study))
}

/// Every choice of values that is not skipped. The last axis changes fastest.
fn combinations(axes: &[Axis], study: &Study) -> Result<Vec<Vec<usize>>, ConfigError> {
    let in_study = |error: ConfigError| error.within(&["study"]);
    let (sets, mut all) = (study.lockstep_sets(axes).map_err(in_study)?, vec![Vec::new()]);
    for (index, axis) in axes.iter().enumerate() {
        let leader = sets
            .iter()
            .find(|set| set.contains(&index))
            .and_then(|set| set.iter().copied().min())
            .filter(|&leader| leader < index);
        let message =
            format!("the sweep has more than {MAX_POINTS} points: use fewer values, or let axes move in step");
        require(leader.is_some() || all.len() * axis.values.len() <= MAX_POINTS, "sweep", message)?;
        let extend = |chosen: Vec<usize>| {
            let choices = leader.map_or(0..axis.values.len(), |leader| chosen[leader]..chosen[leader] + 1);
            choices.map(move |choice| [&chosen[..], &[choice]].concat())
        };
        all = all.into_iter().flat_map(extend).collect();
    }
    let rules: Vec<_> = study.skip.0.iter().filter_map(|text| Condition::parse_all(text).ok()).collect();
    all.retain(|choices| {
        let side = |name: &str| {
            find_axis(axes, name).map_or_else(|_| name.into(), |index| axes[index].values[choices[index]].clone())
        };
        !rules.iter().any(|rule| {
            rule.iter().all(|condition| condition.holds_for_values(&side(condition.left), &side(condition.right)))
        })
    });
    require(!all.is_empty(), "skip", "leaves no point").map_err(in_study)?;
    Ok(all)
}

/// The library that this is, and what it has added to the registry, unless it is an executable.
pub(crate) static HOSTED: OnceLock<(PathBuf, Vec<u8>)> = OnceLock::new();

/// A rebuilt model must not inherit old numbers.
fn program_digest() -> Result<u128, Error> {
    static DIGEST: LazyLock<io::Result<u128>> = LazyLock::new(|| {
        let (file, additions) =
            HOSTED.get().cloned().map_or_else(|| std::env::current_exe().map(|file| (file, Vec::new())), Ok)?;
        Ok(xxh3_128(&std::fs::read(file)?) ^ xxh3_128(&additions))
    });
    DIGEST.as_ref().copied().map_err(|error| {
        Error::Failed(format!("cannot read the stacksim executable, whose hash identifies saved results: {error}"))
    })
}
