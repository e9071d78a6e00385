//! Turns system calls into requests.

use stacksim_core::{Control, Flags, Op};

use super::{
    line::{Call, decoration, number},
    process::{OpenFile, Process, is_stored},
};
use crate::{formats::file_tree::FileTree, record::Record};

/// The calls that return a descriptor which is no file.
const NOT_FILES: [&str; 9] = [
    "socket",
    "accept",
    "eventfd",
    "epoll_create",
    "timerfd_create",
    "signalfd",
    "inotify_init",
    "memfd_create",
    "pidfd_open",
];

#[derive(Default)]
pub(super) struct Calls {
    pub tree: FileTree,
    /// The paths of the last call, if it was a rename. Open files must follow it.
    pub rename: Option<(Vec<u8>, Vec<u8>)>,
    pub unknown_descriptor_calls: u64,
    pub has_unseen_io: bool,
}

/// The `nth` path of a call. In the calls named `...at`, a directory stands before each.
fn path(process: &mut Process, call: &Call<'_>, nth: usize) -> Option<Vec<u8>> {
    let has_directories =
        matches!(call.name, "openat" | "openat2" | "mkdirat" | "unlinkat" | "renameat" | "renameat2" | "statx")
            || call.name.contains("fstatat");
    if has_directories {
        process.path(call.argument(2 * nth), call.argument(2 * nth + 1))
    } else {
        process.path("AT_FDCWD", call.argument(nth))
    }
}

impl Calls {
    /// `result` is that of a call that succeeded.
    pub fn follow(&mut self, process: &mut Process, call: &Call<'_>, result: u64) {
        let mut transfer = |op, descriptor, offset: Option<usize>| {
            self.transfer(
                process,
                op,
                call.argument(descriptor),
                offset.and_then(|at| number(call.argument(at))),
                result,
            );
        };
        match call.name {
            "read" | "readv" => transfer(Op::Read, 0, None),
            "write" | "writev" => transfer(Op::Write, 0, None),
            "pread" | "pread64" | "preadv" | "preadv2" => transfer(Op::Read, 0, Some(3)),
            "pwrite" | "pwrite64" | "pwritev" | "pwritev2" => transfer(Op::Write, 0, Some(3)),
            "sendfile" | "sendfile64" => {
                transfer(Op::Read, 1, Some(2));
                transfer(Op::Write, 0, None);
            }
            "copy_file_range" | "splice" => {
                transfer(Op::Read, 0, Some(1));
                transfer(Op::Write, 2, Some(3));
            }
            "open" | "open64" => self.open(process, call, call.argument(1), result),
            "openat" | "openat2" => self.open(process, call, call.argument(2), result),
            "creat" => self.open(process, call, "O_TRUNC", result),
            "sync" | "syncfs" => self.tree.added.push(Record::new(Op::Control(Control::Sync), 0, 0, self.tree.now)),
            "io_submit" | "io_uring_enter" | "msync" => self.has_unseen_io = true,
            "dup" | "dup2" | "dup3" => duplicate(process, call, result),
            "fcntl" | "fcntl64" if call.argument(1).starts_with("F_DUPFD") => duplicate(process, call, result),
            "pipe" | "pipe2" | "socketpair" => {
                let pair = call.argument(if call.name == "socketpair" { 3 } else { 0 });
                process.descriptors.extend(pair.split(", ").filter_map(number).map(|descriptor| (descriptor, None)));
            }
            name if NOT_FILES.iter().any(|start| name.starts_with(start)) => {
                _ = process.descriptors.insert(result, None)
            }
            _ => _ = self.follow_path(process, call).or_else(|| self.follow_descriptor(process, call, result)),
        }
    }

    fn transfer(&mut self, process: &mut Process, op: Op, descriptor: &str, offset: Option<u64>, length: u64) {
        let Some(known) = process.descriptor(descriptor) else {
            let is_standard_stream = number(descriptor).is_some_and(|descriptor| descriptor <= 2);
            return self.unknown_descriptor_calls += u64::from(!is_standard_stream);
        };
        let Some(file) = known else { return };
        let file = &mut *file.borrow_mut();
        let start = if op == Op::Write && file.appends {
            self.tree.size_bytes(&file.path)
        } else {
            offset.unwrap_or(file.position)
        };
        self.tree.transfer(op, &file.path, start, length);
        if let Some(record) = self.tree.added.last_mut().filter(|_| file.is_direct && length > 0) {
            record.flags = Flags::DIRECT;
        }
        if offset.is_none() {
            file.position = start.saturating_add(length);
        }
        if let Some(flags) = file.sync_flags.filter(|_| op == Op::Write) {
            self.sync(&file.path, flags);
        }
    }

    fn sync(&mut self, path: &[u8], flags: Flags) {
        self.tree.add(Op::Fsync, path);
        self.tree.added.last_mut().into_iter().for_each(|fsync| fsync.flags = flags);
    }

    fn open(&mut self, process: &mut Process, call: &Call<'_>, flags: &str, descriptor: u64) {
        let has = |flag| flags.split(|c: char| !c.is_ascii_uppercase() && c != '_').any(|given| given == flag);
        // What `-y` shows has its links resolved, as later calls will show it.
        let named = path(process, call, 0);
        let Some(mut path) = decoration(call.result).or(named).filter(|path| is_stored(path)) else {
            process.descriptors.insert(descriptor, None);
            return;
        };
        if has("O_TMPFILE") && decoration(call.result).is_none() {
            path.extend(format!("/#{descriptor}").bytes());
        }
        // `O_CREAT` alone also opens a file that exists, whose data must stay.
        let is_emptied = has("O_TRUNC") || has("O_TMPFILE") || has("O_CREAT") && has("O_EXCL");
        self.tree.add(if is_emptied { Op::Create } else { Op::Stat }, &path);
        let sync_flags = has("O_SYNC").then_some(Flags::NONE).or(has("O_DSYNC").then_some(Flags::DATA_ONLY));
        process.open(
            descriptor,
            OpenFile { path, position: 0, appends: has("O_APPEND"), is_direct: has("O_DIRECT"), sync_flags },
        );
    }

    /// None if the call names no stored path.
    fn follow_path(&mut self, process: &mut Process, call: &Call<'_>) -> Option<()> {
        match call.name {
            "mkdir" | "mkdirat" => self.tree.add(Op::Mkdir, &path(process, call, 0)?),
            "unlink" | "unlinkat" | "rmdir" => self.tree.delete(&path(process, call, 0)?),
            "chdir" => process.directory = path(process, call, 0)?,
            "truncate" | "truncate64" => self.truncate(&path(process, call, 0)?, number(call.argument(1))?),
            "rename" | "renameat" | "renameat2" => {
                let (from, to) = (path(process, call, 0)?, path(process, call, 1)?);
                self.tree.rename(&from, &to);
                self.rename = Some((from, to));
            }
            // With an empty path it asks about an open file.
            "stat" | "lstat" | "stat64" | "lstat64" | "newfstatat" | "fstatat64" | "statx"
                if call.argument(1) != "\"\"" =>
            {
                let path = path(process, call, 0)?;
                self.tree.add(Op::Stat, &path);
                self.note_size(&path, call);
            }
            _ => return None,
        }
        Some(())
    }

    /// None if the call names no open file.
    fn follow_descriptor(&mut self, process: &mut Process, call: &Call<'_>, result: u64) -> Option<()> {
        let file = process.file(call.argument(0));
        if call.name == "close" {
            process.descriptors.remove(&number(call.argument(0))?);
        }
        let file = file?;
        let is_last_descriptor = std::rc::Rc::strong_count(&file) == 1;
        let file = &mut *file.borrow_mut();
        match call.name {
            "close" if is_last_descriptor => self.tree.add(Op::Close, &file.path),
            "fsync" => self.sync(&file.path, Flags::NONE),
            "fdatasync" => self.sync(&file.path, Flags::DATA_ONLY),
            "lseek" => file.position = result,
            "_llseek" => file.position = number(call.argument(2))?,
            "ftruncate" | "ftruncate64" => self.truncate(&file.path, number(call.argument(1))?),
            "fallocate" if !call.argument(1).contains("PUNCH") && !call.argument(1).contains("_RANGE") => {
                self.tree.resize(Op::Allocate, &file.path, number(call.argument(2))?, number(call.argument(3))?)
            }
            "fchdir" => process.directory.clone_from(&file.path),
            "fstat" | "fstat64" | "newfstatat" | "fstatat64" | "statx" => self.note_size(&file.path, call),
            // One listing takes many calls.
            "getdents" | "getdents64" if file.position == 0 => {
                self.tree.add(Op::List, &file.path);
                file.position = 1;
            }
            _ => {}
        }
        Some(())
    }

    fn truncate(&mut self, path: &[u8], size_bytes: u64) {
        if size_bytes == 0 {
            return self.tree.add(Op::Create, path);
        }
        self.tree.set_size(path, size_bytes);
        self.tree.resize(Op::Truncate, path, 0, size_bytes);
    }

    /// An append to a file that existed before the trace goes to this size.
    fn note_size(&mut self, path: &[u8], call: &Call<'_>) {
        let size = (1..=4).map(|index| call.argument(index)).filter(|status| status.starts_with('{'));
        size.filter_map(|status| number(status.split_once("_size=")?.1))
            .for_each(|size| self.tree.set_size(path, size));
    }
}

fn duplicate(process: &mut Process, call: &Call<'_>, new: u64) {
    let file = process.file(call.argument(0));
    process.descriptors.insert(new, file);
}
