//! `stacksim trace`.

use std::path::{Path, PathBuf};

use serde_json::json;
use stacksim_core::{
    Bytes, Share,
    config::{Registry, to_keys},
};
use stacksim_traces::{TraceFiles, WorkloadError, WriteError, format_names};
use stacksim_workloads::WorkloadPlan;

use super::{print_warnings, spinner};
use crate::{
    Error, Scenario, files, report,
    run::{Fault, Plan},
};

#[derive(clap::Subcommand)]
pub(super) enum Trace {
    /// Says what a trace holds: its mix, sizes, rates, footprint, sequential runs and reuse.
    #[command(after_help = "Example:\n  stacksim trace info 'msr/*.csv.gz' --by-volume")]
    Info {
        #[command(flatten)]
        input: Input,
        /// Also lists the volumes one by one.
        #[arg(long)]
        by_volume: bool,
        /// Prints JSON.
        #[arg(long)]
        json: bool,
    },
    /// Gives the miss ratio of an LRU cache at every size, in one pass.
    #[command(after_help = "Example:\n  stacksim trace mrc my-trace.csv --sizes 1GiB,4GiB --out curve")]
    Mrc {
        #[command(flatten)]
        input: Input,
        /// The unit that is cached.
        #[arg(long, value_name = "SIZE", default_value = "4 KiB")]
        page: Bytes,
        /// The cache sizes. Left out, they go up to the footprint.
        #[arg(long, value_name = "SIZE,...", value_delimiter = ',')]
        sizes: Vec<Bytes>,
        /// Follows about this share of the pages, to save time and memory.
        #[arg(long, value_name = "SHARE", default_value = "1")]
        sample: Share,
        /// Also writes mrc.csv, report.html and the chart into this folder.
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Prints JSON.
        #[arg(long)]
        json: bool,
    },
    /// Learns a small profile of a block trace, which holds none of its addresses and plays for any length at any scale.
    #[command(after_help = "Example:\n  stacksim trace fit my-trace.csv.gz --out profile.toml")]
    Fit {
        #[command(flatten)]
        input: Input,
        /// The profile to write.
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Replaces that file if it exists.
        #[arg(long)]
        force: bool,
    },
    /// Rewrites a trace in a native form.
    #[command(after_help = "Example:\n  stacksim trace convert my-trace.csv.gz --out my-trace.sstrace")]
    Convert {
        #[command(flatten)]
        input: Input,
        /// A name that ends in .csv, for text, or .sstrace, for the binary form.
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Writes a file for each volume, with the volume's name added to its own.
        #[arg(long)]
        by_volume: bool,
    },
    /// Saves a generated workload as a native trace.
    #[command(
        after_help = "Example:\n  stacksim trace generate --set generator=synthetic --set requests=1000000 --out random.csv"
    )]
    Generate {
        /// A scenario, whose workload is saved as its stack would get it.
        scenario: Option<PathBuf>,
        /// Sets a key of the workload, or the seed.
        #[arg(long = "set", value_name = "KEY=VALUE")]
        settings: Vec<String>,
        /// A name that ends in .csv, for text, or .sstrace, for the binary form.
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

#[derive(clap::Args)]
pub(super) struct Input {
    /// Files or globs, which are read as one trace. `-` is standard input.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// Overrides detection.
    #[arg(long, ignore_case = true, value_parser = format_names())]
    format: Option<String>,
    /// Takes only this volume. It can be given several times.
    #[arg(long = "volume", value_name = "NAME")]
    volumes: Vec<String>,
    /// Leaves malformed lines out, and counts them.
    #[arg(long)]
    skip_malformed: bool,
    /// Sorts each file by time, however disordered it is.
    #[arg(long)]
    sort: bool,
    /// Sets another of a trace's keys, such as limit=1000, start=1h, events=issued or csv.op=3.
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

/// A scenario's `[workload]` with `settings` laid over it, which need not name that table.
fn with_workload_keys(path: Option<&Path>, settings: &[String]) -> Result<Scenario, Error> {
    let mut scenario = path.map_or_else(|| Scenario::parse("", "the command line".as_ref()), Scenario::load)?;
    for setting in settings {
        let is_whole = setting.starts_with("workload.") || setting.starts_with("seed=");
        scenario.set(&if is_whole { setting.clone() } else { format!("workload.{setting}") })?;
    }
    Ok(scenario)
}

fn refuse(error: WorkloadError) -> Error {
    Error::Input(error.to_string())
}

fn refuse_to_write(error: WriteError) -> Error {
    if matches!(error, WriteError::Input(_)) {
        Error::Input(error.to_string())
    } else {
        Error::Failed(error.to_string())
    }
}

impl Input {
    fn open(self) -> Result<TraceFiles, Error> {
        let mut keys = to_keys(&json!({
            "trace": self.files,
            "format": self.format,
            "volume": Some(self.volumes).filter(|volumes| !volumes.is_empty()),
            "skip_malformed": self.skip_malformed,
            "sort": self.sort,
        }));
        keys.extend(with_workload_keys(None, &self.settings)?.table("workload").unwrap_or_default());
        if let Some(key) = ["repeat", "fit"].into_iter().find(|key| keys.contains_key(*key)) {
            return Err(Error::Input(format!(
                "`{key}` applies to a replay. Use it in a scenario, which `trace generate` can save"
            )));
        }
        TraceFiles::new(&keys).map_err(|error| refuse(error.into()))
    }
}

impl Trace {
    pub fn execute(self, registry: &Registry) -> Result<(), Error> {
        let progress = spinner("reading the trace");
        let (text, warnings) = match self {
            Self::Info { input, by_volume, json } => {
                let profile = input.open()?.profile().map_err(refuse)?;
                (
                    if json { files::to_json(&profile) } else { report::trace::profile(&profile, by_volume).text() },
                    profile.warnings,
                )
            }
            Self::Mrc { input, page, sizes, sample, out, json } => {
                out.as_deref().map(|folder| files::claim_folder(folder, "mrc.csv")).transpose()?;
                let sizes_bytes: Vec<_> = sizes.iter().map(|size| size.0).collect();
                let (curve, warnings) =
                    input.open()?.miss_ratio_curve(page.0, sample.get(), &sizes_bytes).map_err(refuse)?;
                let document = report::trace::curve(&curve);
                if let Some(folder) = &out {
                    files::write_whole(&folder.join("mrc.csv"), &report::trace::curve_csv(&curve))?;
                    document.write_page(
                        folder,
                        "Miss-ratio curve",
                        &report::notes::Notes::ranked(&warnings),
                        &[report::charts::trace::of_curve(&curve)],
                    )?;
                }
                (if json { files::to_json(&curve) } else { document.text() }, warnings)
            }
            Self::Fit { input, out, force } => {
                files::refuse_existing(&out, force)?;
                let (profile, warnings) = input.open()?.fit().map_err(refuse)?;
                files::write_whole(&out, toml::to_string(&profile).expect("plain data").as_bytes())?;
                let out = out.display();
                (
                    format!("Wrote {out}. Play it in [workload] with: generator = \"fitted\", profile = \"{out}\"\n"),
                    warnings,
                )
            }
            Self::Convert { input, out, by_volume } => {
                let (written, warnings) = input.open()?.convert(&out, by_volume).map_err(refuse_to_write)?;
                (written.iter().map(|path| format!("Wrote {}\n", path.display())).collect(), warnings)
            }
            Self::Generate { scenario, settings, out } => {
                generate(registry, &with_workload_keys(scenario.as_deref(), &settings)?, &out)?
            }
        };
        drop(progress);
        files::print(&text)?;
        print_warnings(&warnings);
        Ok(())
    }
}

fn generate(registry: &Registry, scenario: &Scenario, out: &Path) -> Result<(String, Vec<String>), Error> {
    let scenario = &scenario.played_once();
    let keys = scenario.unchecked_keys().map_err(|error| scenario.refuse(&error))?;
    let without_stack = || {
        let mut workload = WorkloadPlan::new(&keys.workload, &|key| scenario.folder_of(&["workload", key]))?;
        workload.fit(Default::default(), "")?;
        Ok::<_, WorkloadError>(workload)
    };
    let workload = match keys.stack.0.is_empty() {
        true => without_stack().map_err(Fault::from),
        false => Plan::new(registry, scenario, &Default::default()).and_then(Plan::into_fitted_workload),
    };
    let workload = workload.map_err(|fault| fault.into_error(scenario))?;
    let (requests, mut warnings) = (workload.save(keys.seed, out).map_err(refuse_to_write)?, workload.warnings());
    warnings.extend(workload.unsaved_warnings(keys.seed));
    Ok((format!("Wrote {} requests to {}\n", report::text::count(requests), out.display()), warnings))
}
