//! `stacksim validate`.

use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressFinish};
use stacksim_core::config::Registry;

use super::style;
use crate::{
    Error, files,
    report::document::{Body, Document},
    validation::{Comparison, Role, Suite},
};

/// Runs the built-in comparisons with formulae, real systems and published results.
#[derive(clap::Args)]
#[command(
    after_help = "All of them take about ten minutes of one core. The exit status is 1 if a figure misses without a \
    known reason, or if a known miss has moved.\n\nExamples:\n  stacksim validate --quick\n  stacksim validate rocksdb ext4-lazy/server"
)]
pub(super) struct Validate {
    /// Takes only the figures whose id holds one of these.
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Takes only those that run in seconds.
    #[arg(long)]
    quick: bool,
    /// Prints JSON.
    #[arg(long)]
    json: bool,
}

impl Validate {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let progress = ProgressBar::no_length()
            .with_style(style("{wide_bar} {pos} of {len} runs"))
            .with_finish(ProgressFinish::AndClear);
        let comparisons = Suite::new(&self.filters, self.quick)?.compare(registry, &progress)?;
        drop(progress);
        files::print(&if self.json { files::to_json(&comparisons) } else { document(&comparisons).text() })?;
        let unexplained = comparisons.iter().filter(|figure| !figure.is_as_recorded);
        let ids = Vec::from_iter(unexplained.map(|figure| figure.id.as_str())).join(", ");
        if ids.is_empty() {
            Ok(())
        } else {
            Err(Error::Failed(format!("these figures differ from what is on record: {ids}")))
        }
    }
}

fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0 } else { (3 - value.abs().log10().floor() as i32).max(0) as usize };
    format!("{value:.decimals$}")
}

fn document(comparisons: &[Comparison]) -> Document {
    let sources: IndexSet<_> = comparisons.iter().map(|figure| figure.source.as_str()).collect();
    let row = |figure: &Comparison| {
        let expected = match figure.expected_range {
            None => figure.expected.to_string(),
            Some([low, f64::INFINITY]) => format!("{low} or more"),
            Some([low, high]) => format!("{low} to {high}"),
        };
        vec![
            figure.id.clone(),
            format!("[{}]", sources.get_index_of(figure.source.as_str()).unwrap_or(0) + 1),
            figure.role.name().into(),
            (if figure.holds { "holds" } else { "MISS" }).into(),
            expected,
            number(figure.simulated),
            figure.error.map_or("-".into(), |error| format!("{:+.1}%", 100.0 * error)),
        ]
    };
    let misses = comparisons.iter().filter_map(|figure| Some((figure.id.clone(), figure.explanation.clone()?)));
    let score = |(topic, figures): (&str, &[Comparison])| {
        let tally = |role: Role| {
            let verdicts =
                Vec::from_iter(figures.iter().filter(|figure| figure.role == role).map(|figure| figure.holds));
            let held = verdicts.iter().filter(|&&holds| holds).count();
            if verdicts.is_empty() { String::new() } else { format!("{held} of {}", verdicts.len()) }
        };
        vec![topic.into(), tally(Role::Predicted), tally(Role::Fitted), tally(Role::Check)]
    };
    let topics = comparisons.chunk_by(|a, b| a.topic() == b.topic()).map(|figures| (figures[0].topic(), figures));
    Document::new([
        (
            "How many hold. Only predictions are evidence",
            Body::table(
                &["topic", "predicted", "fitted", "checks"],
                1,
                topics.chain([("all", comparisons)]).map(score),
            ),
        ),
        (
            "Figures",
            Body::table(
                &["id", "source", "role", "verdict", "expected", "simulated", "error"],
                4,
                comparisons.iter().map(row),
            ),
        ),
        (
            "Sources",
            Body::List(
                (1..).zip(&sources).map(|(number, source)| (format!("[{number}]"), source.to_string())).collect(),
            ),
        ),
        ("Misses", Body::List(misses.collect())),
    ])
}
