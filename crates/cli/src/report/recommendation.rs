//! The start of a sweep's report: what to choose, why the others lose, how sure that is, and what was assumed.

use serde_json::Value;
use stacksim_core::{Time, units::three_digits};

use super::{
    document::{Body, Document},
    labels::{design_name, metric_name, requirement_in_words},
    present,
    run::cost_parts,
    text::{self, duration, figure},
};
use crate::{
    RunResult,
    sweep::{
        analysis::{Analysis, Design, Flaw},
        quantity::{Unit, label},
        sensitivity::Effect,
        study::COSTS,
    },
};

pub(super) fn document(analysis: &Analysis, figures: Body) -> Document {
    let paragraphs = [Some(verdict(analysis)), certainty(analysis), unvaried_estimates(analysis), coverage(analysis)];
    Document::new([
        ("Answer", Body::Prose(paragraphs.into_iter().flatten().collect())),
        ("Its figures", figures),
        (if analysis.best.is_some() { "Runners-up" } else { "The nearest designs" }, runners_up(analysis)),
        ("What each estimate does", effects(analysis)),
        ("What was assumed", Body::List(analysis.best_result.as_ref().map(assumptions).unwrap_or_default())),
    ])
}

fn shown(analysis: &Analysis, design: &Design, field: &str) -> String {
    figure(Unit::of_field(field), analysis.metrics.get_index_of(field).and_then(|metric| design.mean(metric)))
}

fn life(result: &RunResult) -> String {
    text::years(result.scenario["service_life"].as_f64().unwrap_or(0.0) / Time::YEAR.s())
}

/// The recommendation, in a sentence or two.
pub(super) fn verdict(analysis: &Analysis) -> String {
    let (study, goal) = (&analysis.manifest.study, &*analysis.metrics[analysis.goal]);
    let Some(best) = analysis.best.map(|best| &analysis.designs[best]) else { return why_none(analysis) };
    let merit = match &analysis.best_result {
        Some(result) if goal == COSTS[1] && study.maximize.is_none() => {
            format!("It costs {} over {}, the least", shown(analysis, best, goal), life(result))
        }
        _ if goal == COSTS[0] && study.maximize.is_none() => {
            format!("It costs {} to buy, the least", shown(analysis, best, goal))
        }
        _ => {
            let end = if study.maximize.is_some() { "highest" } else { "lowest" };
            format!("Its {} is {}, the {end}", metric_name(goal), shown(analysis, best, goal))
        }
    };
    let met = study.requirements().map(|(_, condition)| {
        let own = Some(shown(analysis, best, condition.left)).filter(|text| text != "-");
        requirement_in_words(&condition) + &own.map_or(String::new(), |own| format!(" (it has {own})"))
    });
    let rivals = match Vec::from_iter(met).join(" and ") {
        requirements if requirements.is_empty() => "that keep up with the load".to_owned(),
        requirements => format!("with {requirements}"),
    };
    let machines = analysis.best_result.iter().flat_map(|result| &result.outcome.machines);
    let scope = match Vec::from_iter(machines.filter(|machines| machines.count > 1))[..] {
        [machines] => format!(" for each of the {} machines", machines.count),
        _ => String::new(),
    };
    format!("Choose {}{scope}. {merit} of the designs {rivals}.", design_name(analysis, best))
}

fn why_none(analysis: &Analysis) -> String {
    let requirements = Vec::from_iter(analysis.manifest.study.requirements().map(|own| requirement_in_words(&own.1)));
    let designs = &analysis.designs;
    match () {
        () if designs.iter().all(|design| design.failure.is_some()) => {
            "There is no answer, since no design has all its results.".into()
        }
        () if designs.iter().any(Design::is_acceptable) => {
            format!("There is no answer, since no design has a {}.", metric_name(&analysis.metrics[analysis.goal]))
        }
        () if designs.iter().any(|design| design.flaw == Some(Flaw::Inconclusive)) => {
            "There is no answer, since no design that reached the long run will do.".into()
        }
        () if requirements.is_empty()
            || designs.iter().all(|design| design.flaw.is_some() || design.failure.is_some()) =>
        {
            "There is no answer, since no design keeps up with the workload, holds its data and serves every request."
                .into()
        }
        () => format!("There is no answer, since no design meets the requirements: {}.", requirements.join(" and ")),
    }
}

fn certainty(analysis: &Analysis) -> Option<String> {
    let (share, first) = (analysis.manifest.study.uncertainty?, analysis.effects.first()?);
    let (count, by) = (analysis.effects.len(), format!("{}%", three_digits(100.0 * share.get())));
    let deciding = analysis.effects.iter().filter(|effect| effect.winners != [analysis.best; 2]).count();
    let holds = match (deciding, count) {
        (0, 1) => format!("The choice stays the same if the one estimated input is {by} off"),
        (_, 1) => format!("The one estimated input would change the choice by being {by} off"),
        (0, _) => format!("The choice stays the same if any one of {count} estimated inputs is {by} off"),
        _ => format!("Of {count} estimated inputs, {deciding} would change the choice by being {by} off"),
    };
    let matters = deciding > 0 || first.lost_margin_share >= 0.005;
    let advice = if matters { "The one to measure first is" } else { "The one that moves its figures most is" };
    Some(format!("{holds}. {advice} {}.", first.what))
}

/// A pattern or a preset's name cannot be made larger or smaller.
fn unvaried_estimates(analysis: &Analysis) -> Option<String> {
    let estimates =
        analysis.manifest.study.uncertainty.and(analysis.best_result.as_ref())?.scenario["estimates"].as_array()?;
    let was_varied =
        |key: &&str| key.ends_with("_power") || analysis.effects.iter().any(|own| own.what == format!("`{key}`"));
    let keys = Vec::from_iter(estimates.iter().filter_map(Value::as_str).filter(|key| !was_varied(key)));
    (!keys.is_empty()).then(|| {
        format!("These estimates have no amount that could be varied, so try others yourself: `{}`.", keys.join("`, `"))
    })
}

fn coverage(analysis: &Analysis) -> Option<String> {
    let (points, failed) = (analysis.manifest.points.len(), analysis.failures().count());
    let (done, not_run) = (points - analysis.unfinished.len(), analysis.unfinished.len() - failed);
    match analysis.manifest.study.search {
        true => Some(format!(
            "The search ran {} of {points} points. It ruled out the rest, assuming that more hardware is never slower.",
            done + failed
        )),
        false => (done < points).then(|| format!("Of {points} points, {done} are done, {failed} failed and {not_run} were not run. The answer leaves those out.")),
    }
}

fn why_it_loses(analysis: &Analysis, design: &Design) -> String {
    let goal = &*analysis.metrics[analysis.goal];
    let best = analysis.best.and_then(|best| analysis.designs[best].mean(analysis.goal));
    let goals = design.mean(analysis.goal).zip(best);
    let dearer = goals.filter(|(own, best)| COSTS.contains(&goal) && own > best);
    let dearer = dearer.map(|(own, best)| format!("it costs {} more", figure(Unit::Dollars, Some(own - best))));
    let its_figure = |field: &str| format!("its {} is {}", metric_name(field), shown(analysis, design, field));
    match (&design.flaw, goals) {
        (Some(Flaw::Saturated(layer)), _) => format!("{layer} cannot keep up with the load"),
        (Some(Flaw::Fills(layer, seconds)), _) => format!("{layer} is full after {}", duration(*seconds)),
        (Some(Flaw::Inconclusive), _) => "its figures had not stopped moving, so nothing is known".into(),
        (Some(Flaw::FailsRequests), _) => "some of its requests fail".into(),
        _ if !design.misses.is_empty() => {
            let missed = analysis.manifest.study.requirement_fields(&design.misses);
            Vec::from_iter(dearer.into_iter().chain(missed.map(its_figure))).join(", and ")
        }
        (_, Some((own, best))) if own == best => "it ties, and is no faster".into(),
        _ => dearer.unwrap_or_else(|| its_figure(goal)),
    }
}

fn runners_up(analysis: &Analysis) -> Body {
    let fields = Vec::from_iter(
        [analysis.cost, analysis.latency].into_iter().filter(|&metric| analysis.is_priced || metric != analysis.cost),
    );
    let row = |index: usize| {
        let design = &analysis.designs[index];
        let figures = fields.iter().map(|&metric| shown(analysis, design, &analysis.metrics[metric]));
        [design_name(analysis, design), why_it_loses(analysis, design)].into_iter().chain(figures).collect()
    };
    let header = ["design".into(), "why it loses".into()]
        .into_iter()
        .chain(fields.iter().map(|&metric| metric_name(&analysis.metrics[metric])));
    Body::table(&Vec::from_iter(header), 2, analysis.runners_up().into_iter().map(row))
}

fn effects(analysis: &Analysis) -> Body {
    let winner = |design: Option<usize>| match design {
        _ if design == analysis.best => "the same".into(),
        Some(design) => design_name(analysis, &analysis.designs[design]),
        None => "none of those tried".into(),
    };
    let row = |effect: &Effect| {
        let shares = [effect.lost_margin_share, effect.shifts[0], effect.shifts[1]];
        let shifts = shares.map(|share| format!("{:.0}%", 100.0 * share));
        [effect.what.replace('`', "")].into_iter().chain(effect.winners.map(winner)).chain(shifts).collect()
    };
    let [goal, latency] =
        [analysis.goal, analysis.latency].map(|metric| format!("moves {} by", metric_name(&analysis.metrics[metric])));
    Body::table(
        &["estimate", "choice if lower", "choice if higher", "narrows its margin by", &goal, &latency],
        3,
        analysis.effects.iter().map(row),
    )
}

fn assumptions(result: &RunResult) -> Vec<(String, String)> {
    let (outcome, scenario) = (&result.outcome, &result.scenario);
    let (traffic, workload) = (outcome.workload.traffic, &scenario["workload"]);
    let per_s = |total: u64| total as f64 / outcome.elapsed_s;
    let side = |name: &str, count: u64, bytes: u64| {
        let volume = (bytes > 0).then(|| format!(" ({})", figure(Unit::BytesPerSecond, Some(per_s(bytes)))));
        format!("{} {name}{}", figure(Unit::None, Some(per_s(count).round())), volume.unwrap_or_default())
    };
    let origin = match (&workload["trace"], workload["keys"].as_u64(), workload["pattern"].as_str()) {
        (Value::Null, Some(keys), Some(pattern)) => {
            format!(", over {} keys, with {pattern} access", text::count(keys))
        }
        (Value::Null, ..) => {
            workload["generator"].as_str().map_or(String::new(), |name| format!(", from the generator {name}"))
        }
        (trace, ..) => format!(", from the trace {}", label(trace)),
    };
    let load = format!(
        "{} and {} a second{origin}",
        side("reads", traffic.reads, traffic.read_bytes),
        side("writes", traffic.writes, traffic.write_bytes)
    );
    let mut rows = Vec::from_iter((outcome.elapsed_s > 0.0).then(|| ("Load".to_owned(), load)));
    let machines = outcome.machines.iter().filter(|machines| machines.count > 1 || machines.cost_usd > 0.0);
    rows.extend(
        machines.map(|machines| ("Machines".into(), format!("{}, with {} cores each", machines.count, machines.cores))),
    );
    for (name, layer) in present(outcome).filter(|(_, layer)| layer.is_device || layer.model == "cache") {
        let keys = &scenario["layers"][name];
        let size = keys["capacity"]
            .as_u64()
            .or(keys["size"].as_u64())
            .map(|bytes| format!(" of {}", stacksim_core::Bytes(bytes)));
        let each_usd = (layer.cost_usd > 0.0)
            .then(|| format!(", at {} each", figure(Unit::Dollars, Some(layer.cost_usd / layer.instances as f64))));
        let what = keys["preset"].as_str().unwrap_or(&layer.model);
        rows.push((
            name.clone(),
            format!("{} × {what}{}{}", layer.instances, size.unwrap_or_default(), each_usd.unwrap_or_default()),
        ));
    }
    let costs = &scenario["costs"];
    rows.extend((outcome.power_w > 0.0).then(|| {
        let price = match costs["electricity_per_kwh"].as_f64().filter(|&usd| usd > 0.0) {
            Some(usd) => format!("at ${usd} a kWh and a PUE of {}", costs["pue"]),
            None => "which is not in the cost, since [costs] has no `electricity_per_kwh`".into(),
        };
        ("Power".into(), format!("{}, {price}", figure(Unit::Watts, Some(outcome.power_w))))
    }));
    rows.extend(cost_parts(result).map(|parts| (format!("Cost over {}", life(result)), parts)));
    rows
}
