//! `stacksim headroom`.

use std::path::PathBuf;

use serde_json::json;
use stacksim_core::{config::Registry, units::three_digits};

use super::{print_warnings, spinner};
use crate::{
    Error, Scenario, files,
    headroom::{Headroom, Question},
    report::{
        document::{Body, Document},
        labels::{metric_name, requirement_in_words},
        notes::Notes,
        text,
    },
    run::log_progress,
    sweep::quantity::Unit,
};

/// Finds how far the load can grow while the study's requirements hold, with all machines up and with one down.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stacksim headroom scenario.toml --set design=QLC")]
pub(super) struct HeadroomCommand {
    /// A scenario file. Without `require` in its study, the stack only has to keep up.
    scenario: PathBuf,
    /// Overrides a key, named by its dotted path.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Prints JSON, in place of the report.
    #[arg(long)]
    json: bool,
}

impl HeadroomCommand {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let (progress, traces) = (spinner("trying loads"), Default::default());
        let question = Question::new(registry, Scenario::load_with(&self.scenario, &self.settings)?, &traces)?;
        let degraded = question.with_machine_down();
        let progress = &progress;
        let [on_whole, on_down] = ["", " with a machine down"].map(|case| {
            move |factor: f64, miss: Option<&str>| {
                let news = format!("at {} times the load{case}, {}", three_digits(factor), miss.unwrap_or("it holds"));
                if progress.is_hidden() {
                    log_progress(progress.elapsed(), format_args!("{news}"));
                }
                progress.set_message(news);
            }
        });
        let (whole, down) =
            question.answer(degraded.as_ref().and_then(|own| own.as_ref().ok()), [&on_whole, &on_down])?;
        progress.finish_and_clear();
        let down = down.map(Ok).or(degraded.and_then(Result::err).map(Err));
        let required =
            Vec::from_iter(question.study.requirements().map(|own| requirement_in_words(&own.1))).join(" and ");
        if self.json {
            let mut answer = json!(whole);
            answer["machine_down"] = down.map_or(json!(null), |down| {
                down.map_or_else(|cause| json!({ "factor": 0.0, "limit": cause }), |own| json!(own))
            });
            files::print(&files::to_json(&answer))?;
        } else {
            files::print(&document(&required, &whole, down).text())?;
        }
        print_warnings(&Notes::ranked(&whole.warnings).major);
        Ok(())
    }
}

fn document(required: &str, whole: &Headroom, down: Option<Result<Headroom, String>>) -> Document {
    let condition = if required.is_empty() { "while the stack keeps up".into() } else { format!("with {required}") };
    let mut paragraphs = vec![format!("The load {} {condition}. {}", growth(whole), limit(whole))];
    paragraphs.extend(down.as_ref().map(|down| match down {
        Ok(down) => format!(
            "With one machine down, once the others have taken over its work, the load {}. {}",
            growth(down),
            limit(down)
        ),
        Err(cause) => format!("With one machine down it cannot run: {cause}."),
    }));
    let cases = Vec::from_iter([Some(whole), down.as_ref().and_then(|down| down.as_ref().ok())].into_iter().flatten());
    let row = |field: &String| {
        let figures = cases.iter().map(|case| text::figure(Unit::of_field(field), case.today[field].as_f64()));
        std::iter::once(metric_name(field)).chain(figures).collect()
    };
    let today = Body::table(&["figure", "all machines", "one down"][..=cases.len()], 1, whole.today.keys().map(row));
    Document::new([("Headroom", Body::Prose(paragraphs)), ("Under today's load", today)])
}

fn growth(answer: &Headroom) -> String {
    match answer.factor {
        0.0 => "cannot be borne, however small it is,".into(),
        factor if factor < 1.0 => format!("must fall to {} of today's", text::percent(Some(factor))),
        factor if answer.limit.is_none() => format!("can grow more than {} times", three_digits(factor)),
        factor => format!("can grow {} times", three_digits(factor)),
    }
}

fn limit(answer: &Headroom) -> String {
    let beyond = answer.limit.as_ref().map(|limit| format!("At the next load that was tried, {limit}."));
    let busiest = answer
        .busiest
        .as_ref()
        .map(|name| format!(" The busiest part is then {name}, at {}.", text::percent(answer.utilisation)));
    beyond.unwrap_or_default() + &busiest.unwrap_or_default()
}
