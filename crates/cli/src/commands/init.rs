//! `stacksim init`.

use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use stacksim_core::config::Registry;

use super::print_warnings;
use crate::{
    Error, Scenario, files, import,
    run::{Fault, Plan},
};

macro_rules! templates {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../templates/", $name, ".toml")))),*]
    };
}

const TEMPLATES: &[(&str, &str)] = templates!["hbase", "rocksdb", "cache", "ssd"];

/// Writes a commented scenario that runs as it is.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  stacksim init ssd\n  stacksim init --from hbase-site.xml hdfs-site.xml")]
pub(super) struct Init {
    /// What to simulate. Left out it is hbase, or rocksdb for an OPTIONS file or a LOG.
    #[arg(value_parser = PossibleValuesParser::new(TEMPLATES.iter().map(|entry| entry.0)))]
    template: Option<String>,
    /// Takes the settings of a real cluster from its hbase-site.xml, its hdfs-site.xml and what `describe` prints for a table, or of RocksDB from its OPTIONS file and its LOG.
    #[arg(long, num_args = 1.., value_name = "FILE")]
    from: Vec<PathBuf>,
    /// The file to write.
    #[arg(long, value_name = "FILE", default_value = "scenario.toml")]
    out: PathBuf,
    /// Replaces that file if it exists.
    #[arg(long)]
    force: bool,
}

impl Init {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let out = self.out.display();
        files::refuse_existing(&self.out, self.force)?;
        let draft = draft(registry, self.template.as_deref(), &self.from, &self.out)?;
        files::write_whole(&self.out, draft.text().as_bytes())?;
        print_warnings(&draft.omissions().map(|omission| format!("not carried over: {omission}")).collect::<Vec<_>>());
        let guesses = draft.guesses().join(", ");
        print_warnings(&Vec::from_iter(
            (!guesses.is_empty()).then(|| format!("Your files do not give these, so they are guesses: {guesses}.")),
        ));
        let carried = if self.from.is_empty() {
            String::new()
        } else {
            format!(" with {} of your settings", draft.carried_count())
        };
        files::print(&format!("Wrote {out}{carried}. Describe your workload in it, then: stacksim run {out}\n"))
    }
}

/// A template with those settings of the files `from` that leave it able to run.
pub(crate) fn draft(
    registry: &Registry,
    template: Option<&str>,
    from: &[PathBuf],
    out: &Path,
) -> Result<import::Draft, Error> {
    let name = template.unwrap_or_else(|| import::template_for(from));
    let mut draft = import::Draft::new(TEMPLATES.iter().find(|entry| entry.0 == name).unwrap_or(&TEMPLATES[0]).1);
    import::carry_over(from, &mut draft)?;
    draft.drop_refused(|text| match Plan::new(registry, &Scenario::parse(text, out).ok()?, &Default::default()) {
        Err(Fault::Key(error)) => Some(error),
        _ => None,
    });
    Ok(draft)
}
