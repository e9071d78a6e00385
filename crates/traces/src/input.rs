//! From what the user names to streams of bytes: standard input, compression and archives.

use std::{
    fs::File,
    io::{self, Cursor, Read, Seek, SeekFrom},
    ops::{Deref, Range},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use crate::TraceError;

pub(crate) const STANDARD_INPUT: &str = "-";
/// EMFILE, for which `ErrorKind` has no name.
const TOO_MANY_OPEN_FILES: i32 = 24;
const PEEK_BYTES: u64 = 4096;
/// A file may have been compressed again on its way, but not without end.
const MAX_WRAPPINGS: usize = 3;
/// How the names of an archive's notes begin or end.
const NOTE_STARTS: [&str; 9] = ["readme", "license", "licence", "copying", "disclaimer", "md5", "sha1", "sha256", "."];
const NOTE_ENDS: [&str; 4] = [".md", ".md5", ".pdf", ".html"];

/// A file that can be read any number of times. As a path, it is the name to show.
#[derive(Clone)]
pub(crate) struct Input {
    name: PathBuf,
    /// What came from a pipe or an archive.
    copy: Option<Section>,
}

/// A temporary file without a name, so that nothing is left of it however the program ends.
type Store = Arc<Mutex<File>>;

fn new_store() -> Result<Store, TraceError> {
    Ok(Arc::new(Mutex::new(tempfile::tempfile().map_err(TraceError::in_temporary_folder)?)))
}

#[derive(Clone)]
struct Section {
    store: Store,
    bytes: Range<u64>,
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.store.lock().expect("no reader panics with the lock held");
        file.seek(SeekFrom::Start(self.bytes.start))?;
        let count = (&*file).take(self.bytes.end - self.bytes.start).read(buffer)?;
        self.bytes.start += count as u64;
        Ok(count)
    }
}

impl Deref for Input {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.name
    }
}

/// A file's text as UTF-8, however it is compressed.
pub fn open_text(path: &Path) -> io::Result<impl io::BufRead + use<>> {
    let bytes = Input { name: path.into(), copy: None }.open()?.1;
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok(io::BufReader::new(decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes)))
}

fn peek(mut stream: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    stream.by_ref().take(PEEK_BYTES).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

impl Input {
    /// Its first bytes and all its bytes, decompressed.
    pub fn open(&self) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
        let mut stream: Box<dyn Read> = match &self.copy {
            Some(copy) => Box::new(copy.clone()),
            None => Box::new(File::open(&self.name)?),
        };
        for _ in 0..=MAX_WRAPPINGS {
            let (start, whole) = peek(stream)?;
            stream = match start[..] {
                [0x1f, 0x8b, 8, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                    let mut decoder = zstd::Decoder::new(whole)?;
                    decoder.window_log_max(31)?;
                    Box::new(decoder)
                }
                [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                    Box::new(lzma_rust2::XzReader::new(io::BufReader::new(whole), true))
                }
                [b'B', b'Z', b'h', b'1'..=b'9', b'1' | 0x17, ..] => Box::new(bzip2::read::MultiBzDecoder::new(whole)),
                [b'P', b'K', 3, 4, ..] => {
                    return Err(io::Error::other("it is a zip archive or a spreadsheet: unpack it, or save it as CSV"));
                }
                _ => return Ok((start, whole)),
            };
        }
        Err(io::Error::other("it is compressed too many times over"))
    }

    pub fn refuse(&self, cause: impl Into<String>) -> TraceError {
        TraceError::new(self, None, cause.into())
    }

    pub fn unreadable(&self, error: io::Error) -> TraceError {
        let is_one_too_many = cfg!(unix) && error.raw_os_error() == Some(TOO_MANY_OPEN_FILES);
        let advice = if is_one_too_many { ". A trace's files are all open at once: raise `ulimit -n`" } else { "" };
        self.refuse(format!("cannot be read: {error}{advice}"))
    }

    fn copy_of(name: PathBuf, stream: &mut impl Read, store: &Store) -> Result<Self, TraceError> {
        let mut file = store.lock().expect("no reader panics with the lock held");
        let start = file.seek(SeekFrom::End(0)).map_err(TraceError::in_temporary_folder)?;
        match io::copy(stream, &mut *file) {
            Ok(count) => Ok(Self { name, copy: Some(Section { store: store.clone(), bytes: start..start + count }) }),
            Err(error) if error.kind() == io::ErrorKind::StorageFull => Err(TraceError::in_temporary_folder(error)),
            Err(error) => Err(Self { name, copy: None }.unreadable(error)),
        }
    }

    /// What `path` holds: itself, or an archive's files in order of name. Notes in an archive are left out, with a warning.
    pub fn all_in(path: &Path, warnings: &mut Vec<String>) -> Result<Vec<Self>, TraceError> {
        let named = Self { name: path.into(), copy: None };
        let input = match std::fs::metadata(path) {
            _ if path == Path::new(STANDARD_INPUT) => {
                Self::copy_of("standard input".into(), &mut io::stdin().lock(), &new_store()?)?
            }
            Ok(kind) if kind.is_dir() => return Err(named.refuse("it is a folder: name its files, as in folder/*")),
            Ok(kind) if !kind.is_file() && !is_pipe(&kind) => return Err(named.refuse("it is not a regular file")),
            Ok(kind) if !kind.is_file() => Self::copy_of(
                path.into(),
                &mut File::open(path).map_err(|error| named.unreadable(error))?,
                &new_store()?,
            )?,
            _ => named,
        };
        let (start, stream) = input.open().map_err(|error| input.unreadable(error))?;
        if start.get(257..262) == Some(b"ustar") { input.unpack(stream, warnings) } else { Ok(vec![input]) }
    }

    fn unpack(&self, stream: impl Read, warnings: &mut Vec<String>) -> Result<Vec<Self>, TraceError> {
        let (mut archive, mut members, store) = (tar::Archive::new(stream), Vec::new(), new_store()?);
        for entry in archive.entries().map_err(|error| self.unreadable(error))? {
            let mut entry = entry.map_err(|error| self.unreadable(error))?;
            let path = PathBuf::from(
                String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").trim_start_matches('/'),
            );
            let (name, kind) =
                (path.file_name().unwrap_or_default().to_string_lossy().to_lowercase(), entry.header().entry_type());
            if kind.is_dir() || kind.is_pax_global_extensions() || name.starts_with("._") {
                continue;
            }
            let is_note = NOTE_STARTS.iter().any(|start| name.starts_with(start))
                || NOTE_ENDS.iter().any(|end| name.ends_with(end));
            if is_note || kind.is_symlink() || kind.is_hard_link() {
                warnings.push(format!("{} in the archive is a note or a link, and was not read.", path.display()));
            } else {
                members.push(Self::copy_of(self.name.join(path), &mut entry, &store)?);
            }
        }
        // A compressed stream's checksum comes after the archive's end.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(|error| self.unreadable(error))?;
        members.sort_by(|a, b| a.name.cmp(&b.name));
        if members.is_empty() { Err(self.refuse("the archive holds no trace")) } else { Ok(members) }
    }
}

fn is_pipe(_kind: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::FileTypeExt::is_fifo(&_kind.file_type());
    #[cfg(not(unix))]
    false
}
