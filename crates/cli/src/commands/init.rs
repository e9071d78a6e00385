//! `stacksim init`.

use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use stacksim_core::config::Registry;

use super::{print_warnings, spinner};
use crate::{
    Error, Scenario, files, import,
    report::document::{Body, Document},
    run::{Fault, Plan},
};

macro_rules! templates {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../templates/", $name, ".toml")))),*]
    };
}

const TEMPLATES: &[(&str, &str)] = templates!["hbase", "rocksdb", "cache", "ssd", "drive"];

/// Writes a commented scenario that runs as it is: an example, or the twin of a system whose files you have.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  stacksim init ssd\n  stacksim init --from hbase-site.xml hdfs-site.xml describe.txt jmx-1.json jmx-2.json --nodes 40\n  stacksim init --from OPTIONS-000007 LOG\n  stacksim init --from iostat.txt smartctl.txt"
)]
pub(super) struct Init {
    /// What to simulate. Left out it follows from the files, or is hbase.
    #[arg(value_parser = PossibleValuesParser::new(TEMPLATES.iter().map(|entry| entry.0)))]
    template: Option<String>,
    /// A real system's files, compressed or not. For HBase: its site files, a table's `describe`, and one or two JMX dumps of a region server. For RocksDB: OPTIONS and LOG. For a drive: the output of `iostat -x` and `smartctl -a`.
    #[arg(long, num_args = 1.., value_name = "FILE")]
    from: Vec<PathBuf>,
    /// The nodes of an HBase cluster, each with the load of the server that was dumped.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(3..=10_000))]
    nodes: Option<u32>,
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
        let progress = spinner("building the twin");
        let mut draft = draft(registry, self.template.as_deref(), &self.from, &self.out)?;
        let comparison = draft.compare(registry, &self.out);
        drop(progress);
        self.nodes.inspect(|&nodes| draft.spread_over(nodes));
        files::write_whole(&self.out, draft.text().as_bytes())?;
        print_warnings(&draft.omissions().map(|omission| format!("not carried over: {omission}")).collect::<Vec<_>>());
        let guesses = draft.guesses().join(", ");
        print_warnings(&Vec::from_iter(
            (!guesses.is_empty()).then(|| format!("Your files do not give these, so they are guesses: {guesses}.")),
        ));
        match comparison {
            Ok(Some((table, warnings))) => return self.present_twin(&draft, table, warnings),
            Ok(None) => {}
            Err(error) => return Err(Error::Failed(format!("{out} was written, but its twin did not run: {error}"))),
        }
        let carried = if self.from.is_empty() {
            String::new()
        } else {
            format!(" with {} of your settings", draft.carried_count())
        };
        files::print(&format!("Wrote {out}{carried}. Describe your workload in it, then: stacksim run {out}\n"))
    }

    fn present_twin(&self, draft: &import::Draft, comparison: Body, mut warnings: Vec<String>) -> Result<(), Error> {
        let inferred = Body::table(&["setting", "value", "how it was found"], 3, draft.inferred());
        let (document, out) =
            (Document::new([("The twin", inferred), ("How near it comes", comparison)]), self.out.display());
        files::print(&format!("{}\nWrote {out}. Simulate it with: stacksim run {out}\n", document.text()))?;
        warnings.extend(draft.is_one_server().then(|| {
            "This is one region server, so its nodes' disks and links lack the load of the others. For a whole cluster, \
             give --nodes."
                .into()
        }));
        print_warnings(&warnings);
        Ok(())
    }
}

/// A template with those settings of the files `from` that leave it able to run.
pub(crate) fn draft(
    registry: &Registry,
    template: Option<&str>,
    from: &[PathBuf],
    out: &Path,
) -> Result<import::Draft, Error> {
    let files = import::Files::new(from)?;
    let name = template.unwrap_or(files.template());
    let mut draft = import::Draft::new(TEMPLATES.iter().find(|entry| entry.0 == name).unwrap_or(&TEMPLATES[0]).1);
    files.carry_over(registry, &mut draft)?;
    draft.drop_refused(|text| match Plan::new(registry, &Scenario::parse(text, out).ok()?, &Default::default()) {
        Err(Fault::Key(error)) => Some(error),
        _ => None,
    });
    Ok(draft)
}
