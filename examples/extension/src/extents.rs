//! A trace format whose lines look like `put 4096..8192`.

use stacksim_core::{Op, Time};
use stacksim_traces::{LineFormat, Row, Timing};

#[derive(Default)]
pub struct Extents;

impl LineFormat for Extents {
    const NAME: &'static str = "extents";
    const LAYOUT: &'static str = "get|put START..END";
    const HAS_KEYS: bool = false;
    const TIMING: Timing = Timing::None;

    fn parse<'a>(&mut self, line: &'a str) -> Result<Option<Row<'a>>, String> {
        let (op, range) = match line.trim().split_once(' ') {
            Some(("get", range)) => (Op::Read, range),
            Some(("put", range)) => (Op::Write, range),
            _ => return Err("a line must begin with `get` or `put`".into()),
        };
        let ends = range.split_once("..").and_then(|(start, end)| start.parse::<u64>().ok().zip(end.parse().ok()));
        let (start, end) = ends.filter(|(start, end)| start < end).ok_or(format!("`{range}` is no range of bytes"))?;
        Ok(Some(Row { time: Time::ZERO, op, offset: start, length: end - start, key: "" }))
    }
}
