//! What the kernel knows of a traced process: its open files and its directory.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;

use super::line::{decoration, number, string};

pub(super) type Shared<T> = Rc<RefCell<T>>;

/// Duplicated and inherited descriptors share one.
#[derive(Default)]
pub(super) struct OpenFile {
    pub path: Vec<u8>,
    pub position: u64,
    pub appends: bool,
    pub is_direct: bool,
    /// The marks of the fsync that follows each write, if one does.
    pub sync_flags: Option<stacksim_core::Flags>,
}

/// Threads share one.
#[derive(Default, Clone)]
pub(super) struct Process {
    /// `None` is a socket, a pipe or the like.
    pub descriptors: FxHashMap<u64, Option<Shared<OpenFile>>>,
    /// Empty until the trace shows it.
    pub directory: Vec<u8>,
}

/// Whether reading a path reads storage.
pub(super) fn is_stored(path: &[u8]) -> bool {
    const DISKS: [&str; 10] = ["sd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "loop", "mapper/", "disk/"];
    let mut parts = path.splitn(3, |&byte| byte == b'/');
    match [parts.next(), parts.next()] {
        [Some(b""), Some(b"dev")] => {
            parts.next().is_some_and(|name| DISKS.iter().any(|disk| name.starts_with(disk.as_bytes())))
        }
        [Some(b""), Some(top)] => top != b"proc" && top != b"sys" && !top.starts_with(b"memfd:"),
        [only, _] => only == Some(b""),
    }
}

impl Process {
    pub fn open(&mut self, descriptor: u64, file: OpenFile) {
        self.descriptors.insert(descriptor, is_stored(&file.path).then(|| Rc::new(file.into())));
    }

    /// What a descriptor is, if that is known. With `-y` it is, even if the trace lacks the call that opened it.
    pub fn descriptor(&mut self, argument: &str) -> Option<Option<Shared<OpenFile>>> {
        let descriptor = number(argument)?;
        if let Some(path) = decoration(argument) {
            let known = self.descriptors.get(&descriptor).and_then(Option::as_ref);
            if known.is_none_or(|file| file.borrow().path != path) {
                self.open(descriptor, OpenFile { path, ..OpenFile::default() });
            }
        }
        self.descriptors.get(&descriptor).cloned()
    }

    pub fn file(&mut self, argument: &str) -> Option<Shared<OpenFile>> {
        self.descriptor(argument).flatten()
    }

    /// The full path that a directory's descriptor and a quoted path name. None if it is not known or not stored.
    pub fn path(&mut self, directory: &str, path: &str) -> Option<Vec<u8>> {
        let (path, is_current) = (string(path)?, directory.starts_with("AT_FDCWD"));
        if let Some(shown) = decoration(directory).filter(|_| is_current) {
            self.directory = shown;
        }
        let mut full = match path.first() {
            Some(b'/') => Vec::new(),
            _ if is_current => self.directory.clone(),
            _ => self.file(directory)?.borrow().path.clone(),
        };
        full.truncate(if full == b"/" { 0 } else { full.len() });
        for part in path.split(|&byte| byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." => full.truncate(memchr::memrchr(b'/', &full).unwrap_or(0)),
                _ => full.extend(b"/".iter().chain(part)),
            }
        }
        Some(full).filter(|full| is_stored(full))
    }
}
