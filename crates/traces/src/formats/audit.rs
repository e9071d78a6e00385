//! An HDFS audit log on its own, as operations on the namespace.

use stacksim_core::{Interface, Op};

use super::{
    Format, Head, HeadError, Parser, Recognised,
    file_tree::FileTree,
    hadoop::audit::{Call, Kind, is_its_line, kind},
};
use crate::{
    Timing,
    record::{Names, Record},
};

pub(super) const FORMAT: Format =
    Format { name: "audit", layout: "a time, then allowed= ugi= ip= cmd= src= dst= perm=", recognise };

#[derive(Default)]
struct Audit {
    tree: FileTree,
    /// Another logger's message may go on for many lines.
    is_in_other_message: bool,
    other_calls: u64,
}

fn recognise(head: &Head<'_>) -> Option<Result<Recognised, HeadError>> {
    let lines = || head.content().map(|(index, line)| (index, String::from_utf8_lossy(line)));
    // With a DataNode's lines among them, there is more to replay.
    if !lines().any(|(_, line)| is_its_line(&line)) || lines().any(|(_, line)| kind(&line) == Kind::Transfer) {
        return None;
    }
    let (first_line, _) = lines().find(|(_, line)| kind(line) != Kind::Unknown)?;
    Some(Ok(Recognised::new(Audit::default(), Interface::File, Timing::Arrivals, first_line)))
}

impl Audit {
    fn follow(&mut self, call: &Call<'_>) -> Result<(), String> {
        let (tree, source) = (&mut self.tree, call.source().map(str::as_bytes));
        tree.now = call.time()?;
        match call.command {
            "create" => tree.add(Op::Create, source?),
            "mkdirs" => tree.add(Op::Mkdir, source?),
            "listStatus" => tree.add(Op::List, source?),
            "open" | "append" | "getfileinfo" => tree.add(Op::Stat, source?),
            "delete" => tree.delete(source?),
            "rename" | "rename2" => {
                let (from, to) = (source?, call.destination()?.as_bytes());
                tree.rename(from, &if call.is_exact_rename() { to.into() } else { tree.hdfs_destination(from, to) });
            }
            _ => self.other_calls += 1,
        }
        Ok(())
    }
}

impl Parser for Audit {
    fn parse(&mut self, line: &[u8], _: &mut Names, records: &mut Vec<Record>) -> Result<(), String> {
        let line = String::from_utf8_lossy(line);
        match kind(&line) {
            Kind::Audit if !line.contains("perm=") => return Err("it ends before `perm=`: it has been cut off".into()),
            Kind::Audit => {
                self.is_in_other_message = false;
                Call::of(&line).map_or(Ok(()), |call| self.follow(&call))?;
            }
            Kind::Transfer => return Err("a DataNode's lines follow the audit log's: set `format` to \"hdfs\"".into()),
            Kind::OtherMessage => self.is_in_other_message = true,
            Kind::Unknown if self.is_in_other_message => {}
            Kind::Unknown => return Err("it is not a line of an audit log".into()),
        }
        records.append(&mut self.tree.added);
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let no_data = "An audit log has no sizes or offsets, so only the namespace was replayed and no data was read or \
                       written. Give the DataNodes' logs with it to replay those.";
        let others = (self.other_calls > 0).then(|| {
            format!("Calls such as setPermission have no request to match, and were left out: {}.", self.other_calls)
        });
        [no_data.into()].into_iter().chain(others).collect()
    }
}
