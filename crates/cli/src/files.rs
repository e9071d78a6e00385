//! Reads users' text files, and writes output whole or not at all.

use std::{
    fs,
    io::{self, Read, Write},
    path::Path,
};

use crate::Error;

/// A scenario or configuration file is far smaller than this. A trace given in its place may not be.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// About what a run's files take.
const TRIAL_BYTES: usize = 1 << 20;

/// Reads UTF-8, or UTF-16 with a byte order mark, compressed or not.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let text = read_start(path, MAX_TEXT_BYTES)?;
    if text.len() as u64 >= MAX_TEXT_BYTES {
        return Err(Error::Input(format!("{}: it is too large to be a scenario", path.display())));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The same for at most its first bytes, with its own line ends.
pub(crate) fn read_start(path: &Path, most_bytes: u64) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read = stacksim_traces::open_text(path).and_then(|text| text.take(most_bytes).read_to_end(&mut bytes));
    read.map_err(|error| unreadable(path, &error))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Input(format!("{}: cannot be read: {error}", path.display()))
}

fn read_json_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into())
}

/// Refuses a JSON file whose `format` is newer than `known_format`. Any other passes, and so does one that is missing.
pub(crate) fn refuse_newer(path: &Path, known_format: u32) -> Result<(), Error> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u64,
    }
    match read_json_text(path).ok().and_then(|text| serde_json::from_str(&text).ok()) {
        Some(Versioned { format }) if format > known_format.into() => Err(Error::Input(format!(
            "{}: its format is {format}, and this stacksim reads up to {known_format}: use a newer one",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// Reads a JSON file of ours, which is `what`, unless its `format` is newer than `known_format`.
pub(crate) fn read_versioned<T: serde::de::DeserializeOwned>(
    path: &Path,
    what: &str,
    known_format: u32,
) -> Result<T, Error> {
    refuse_newer(path, known_format)?;
    let refuse = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
    let text = read_json_text(path).map_err(|error| refuse(format!("cannot be read: {error}")))?;
    serde_json::from_str(&text).map_err(|error| refuse(format!("it is not {what} of stacksim's: {error}")))
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("plain data") + "\n"
}

/// The files that mark a folder as holding one command's results.
pub(crate) const RUN_FILE: &str = "result.json";
pub(crate) const SWEEP_FILE: &str = "sweep.json";

/// Every command's page and charts have the same names, so none may write where a run or a sweep has, but for the one
/// that writes `own_file`.
pub(crate) fn refuse_other_results(folder: &Path, own_file: &str) -> Result<(), Error> {
    let owners = [(RUN_FILE, "run"), (SWEEP_FILE, "sweep")];
    let other = owners.into_iter().find(|(file, _)| *file != own_file && folder.join(file).exists());
    other.map_or(Ok(()), |(_, command)| {
        Err(Error::Input(format!(
            "{} holds the results of a {command}: choose another folder with --out",
            folder.display()
        )))
    })
}

/// [`prepare_folder`], after [`refuse_other_results`].
pub(crate) fn claim_folder(folder: &Path, own_file: &str) -> Result<(), Error> {
    refuse_other_results(folder, own_file).and_then(|()| prepare_folder(folder))
}

/// For a file that the user may have written or edited.
pub(crate) fn refuse_existing(path: &Path, is_forced: bool) -> Result<(), Error> {
    let message = format!("{} exists. Choose another file with --out, or replace it with --force", path.display());
    if path.exists() && !is_forced { Err(Error::Input(message)) } else { Ok(()) }
}

/// Makes an output folder and tries it, so that a long run is not lost at its end.
pub(crate) fn prepare_folder(folder: &Path) -> Result<(), Error> {
    let tried = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    let tried = tried.and_then(|mut file| file.write_all(&vec![1; TRIAL_BYTES]).and_then(|()| file.sync_data()));
    tried.map_err(|error| Error::Input(format!("cannot write to {}: {error}", folder.display())))
}

/// Replaces a file in one step.
pub(crate) fn write_whole(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        let mut file = stacksim_traces::temporary_beside(path)?;
        file.as_file_mut().write_all(contents)?;
        stacksim_traces::put_in_place(file, path)
    };
    write().map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))
}

/// Writes to standard output. A reader that has gone away, as `head` does, is no error.
pub(crate) fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}
