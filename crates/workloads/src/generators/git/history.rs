//! Which files each pull changes: read from a repository, or made up.

use std::{
    collections::BTreeMap,
    io::{Seek, Write},
    path::Path,
    process::{Command, Stdio},
};

use rand::RngExt;
use stacksim_core::{config::ConfigError, random};

/// By path, a file's new size, or none if it is removed.
pub(super) type Pull = BTreeMap<String, Option<u64>>;

const SUBMODULE_MODE: &str = "160000";

fn git(repository: &Path, arguments: &[&str], input: Stdio) -> Result<String, String> {
    let output = Command::new("git").arg("-C").arg(repository).args(arguments).stdin(input).output();
    let output = output.map_err(|error| format!("the `git` program cannot be run: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr).trim().to_owned()) }
}

/// The checkout of the commit after `skip` others, then up to `pulls` commits.
pub(super) fn read(repository: &Path, skip: u32, pulls: u32) -> Result<Vec<Pull>, ConfigError> {
    let refuse = |cause: String| ConfigError::new("repository", format!("{}: {cause}", repository.display()));
    let commits =
        git(repository, &["rev-list", "--first-parent", "--reverse", "HEAD", "--"], Stdio::null()).map_err(refuse)?;
    let Some(last) = commits.lines().skip(skip as usize).take(pulls as usize + 1).last() else {
        return Err(ConfigError::new("skip", format!("leaves none of the {} commits", commits.lines().count())));
    };
    let options =
        "log --first-parent -m --reverse --root --raw -z --no-renames --no-abbrev --no-show-signature --format=%H";
    let log =
        git(repository, &Vec::from_iter(options.split(' ').chain([last, "--"])), Stdio::null()).map_err(refuse)?;
    let (mut blobs, mut fields) = (Vec::<BTreeMap<&str, Option<&str>>>::new(), log.split('\0'));
    let mut commits = 0;
    while let Some(field) = fields.next().map(str::trim) {
        if let (Some(pull), &[_, mode, _, blob, status]) = (blobs.last_mut(), &Vec::from_iter(field.split(' '))[..]) {
            pull.insert(fields.next().unwrap_or_default(), (status != "D" && mode != SUBMODULE_MODE).then_some(blob));
        } else if !field.is_empty() {
            blobs.extend((commits == 0 || commits > skip).then(BTreeMap::new));
            commits += 1;
        }
    }
    let list = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(
            blobs
                .iter()
                .flat_map(|pull| pull.values().flatten())
                .flat_map(|&blob| [blob, "\n"])
                .collect::<String>()
                .as_bytes(),
        )?;
        file.rewind().map(|()| file)
    };
    let list = list().map_err(|error| refuse(format!("a temporary file cannot be written: {error}")))?;
    let sizes = git(repository, &["cat-file", "--batch-check=%(objectsize)"], list.into()).map_err(refuse)?;
    let mut sizes = sizes.lines().map(|size| size.parse().map_err(|_| refuse(format!("git gives no size: {size}"))));
    let mut with_size =
        |(path, blob): (&str, Option<&str>)| Ok((path.to_owned(), blob.and_then(|_| sizes.next()).transpose()?));
    blobs.into_iter().map(|pull| pull.into_iter().map(&mut with_size).collect()).collect()
}

/// Estimates for a tree of source code.
const FILES_PER_DIRECTORY: u32 = 15;
const SUBDIRECTORIES: u32 = 8;
const MEDIAN_FILE_BYTES: f64 = 6000.0;
const FILE_SIZE_SIGMA: f64 = 1.3;
const ADDED_SHARE: f64 = 0.08;
const REMOVED_SHARE: f64 = 0.03;

/// A checkout of `files`, then `pulls` that each touch `changes` of them. A file that has changed is likelier to again.
pub(super) fn make_up(files: u32, changes: u32, pulls: u32, seed: u64) -> Vec<Pull> {
    let (mut random, directories) = (random::stream(seed, "workload/git"), files.div_ceil(FILES_PER_DIRECTORY));
    let (mut history, mut all, mut tickets) = (Vec::new(), Vec::<(String, Option<u64>)>::new(), Vec::new());
    for count in [files].into_iter().chain((0..pulls).map(|_| changes)) {
        let mut pull = Pull::new();
        for _ in 0..count {
            let draw: f64 = random.random();
            let index = if history.is_empty() || draw < ADDED_SHARE {
                let directory = random.random_range(0..directories);
                let ancestry =
                    std::iter::successors(Some(directory), |child| Some(child.checked_sub(1)? / SUBDIRECTORIES));
                let path = ancestry.fold(format!("f{}.c", all.len()), |path, directory| format!("d{directory}/{path}"));
                let spread = FILE_SIZE_SIGMA * random.sample::<f64, _>(rand_distr::StandardNormal);
                all.push((path, Some((MEDIAN_FILE_BYTES * spread.exp()) as u64)));
                all.len() - 1
            } else {
                let index: usize = tickets[random.random_range(0..tickets.len() as u64) as usize];
                all[index].1.take_if(|_| draw > 1.0 - REMOVED_SHARE);
                index
            };
            tickets.push(index);
            pull.insert(all[index].0.clone(), all[index].1);
        }
        history.push(pull);
    }
    history
}
