//! Reads what `iostat -x` prints.

use std::path::Path;

use indexmap::IndexMap;

use crate::{Error, files};

/// These stand above or beside the drives, and would count their requests twice.
const NO_DRIVES: [&str; 7] = ["dm-", "md", "loop", "sr", "ram", "zram", "scd"];
/// Drives with less than this share of the busiest one's requests do another job, such as holding the system.
const ALIKE_SHARE: f64 = 0.25;

/// Means over the reports. Pairs are of reads and of writes.
#[derive(Clone, Copy, Default)]
pub(super) struct Rates {
    pub requests_per_s: [f64; 2],
    pub bytes_per_s: [f64; 2],
    /// The seconds that requests waited in each second.
    pub waiting: [f64; 2],
    pub busy_share: f64,
}

impl Rates {
    fn mean(all: &[Self]) -> Self {
        let mean = |of: &dyn Fn(&Self) -> f64| all.iter().map(of).sum::<f64>() / all.len() as f64;
        Self {
            requests_per_s: [0, 1].map(|op| mean(&|own| own.requests_per_s[op])),
            bytes_per_s: [0, 1].map(|op| mean(&|own| own.bytes_per_s[op])),
            waiting: [0, 1].map(|op| mean(&|own| own.waiting[op])),
            busy_share: mean(&|own| own.busy_share),
        }
    }

    pub fn all_per_s(&self) -> f64 {
        self.requests_per_s[0] + self.requests_per_s[1]
    }
}

pub(super) fn is_header(line: &str) -> bool {
    line.split_whitespace().next().is_some_and(|word| word.trim_end_matches(':') == "Device")
}

/// The drives that bear the load.
pub(super) struct Load {
    pub names: Vec<String>,
    /// The mean of theirs.
    pub rates: Rates,
    /// The other drives that had requests.
    pub left_out: Vec<String>,
}

/// Takes the busiest drive and those like it. If `is_nvme` is known, it is the busiest of that kind.
pub(super) fn read(path: &Path, is_nvme: Option<bool>) -> Result<Load, Error> {
    let (text, mut header, mut reports) = (files::read_text(path)?, Vec::new(), 0);
    let mut drives = IndexMap::<&str, Vec<(usize, Rates)>>::new();
    for (number, line) in (1..).zip(text.lines()) {
        let words = Vec::from_iter(line.split_whitespace());
        if is_header(line) {
            (header, reports) = (words, reports + 1);
        } else if words.len() == header.len() && !words.is_empty() {
            let rates = parse(&header, &words)
                .map_err(|cause| Error::Input(format!("{}:{number}: {cause}", path.display())))?;
            drives.entry(words[0]).or_default().push((reports, rates));
        } else if words.is_empty() || words[0].starts_with("avg-cpu") {
            header.clear();
        }
    }
    let is_partition = |name: &str| {
        let whole = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        whole != name && [whole, whole.trim_end_matches('p')].iter().any(|whole| drives.contains_key(whole))
    };
    let real =
        drives.iter().filter(|(name, _)| !NO_DRIVES.iter().any(|start| name.starts_with(start)) && !is_partition(name));
    // The first of several reports covers the time since the machine started. With -z, an idle drive has no line.
    let (first, count) = if reports > 1 { (2, reports - 1) } else { (1, 1) };
    let over_time = |lines: &[(usize, Rates)]| {
        let later = lines.iter().filter(|line| line.0 >= first).map(|line| line.1);
        Rates::mean(&Vec::from_iter(later.chain(std::iter::repeat(Rates::default())).take(count)))
    };
    let means = real.map(|(&name, lines)| (name, over_time(lines))).filter(|(_, rates)| rates.all_per_s() > 0.0);
    let means = Vec::from_iter(means);
    let of_kind = means.iter().filter(|(name, _)| is_nvme.is_none_or(|is_nvme| name.starts_with("nvme") == is_nvme));
    let Some(&(name, busiest)) = of_kind.max_by(|a, b| a.1.all_per_s().total_cmp(&b.1.all_per_s())) else {
        let kind = if is_nvme.is_some() && !means.is_empty() { " of the kind that smartctl describes" } else { "" };
        return Err(Error::Input(format!("{}: it shows no request to any drive{kind}", path.display())));
    };
    let (alike, others): (Vec<_>, Vec<_>) = means.into_iter().partition(|(other, rates)| {
        other.get(..2) == name.get(..2) && rates.all_per_s() >= ALIKE_SHARE * busiest.all_per_s()
    });
    let [names, left_out] = [&alike, &others].map(|drives| drives.iter().map(|drive| drive.0.to_owned()).collect());
    Ok(Load { names, rates: Rates::mean(&Vec::from_iter(alike.iter().map(|drive| drive.1))), left_out })
}

fn parse(header: &[&str], words: &[&str]) -> Result<Rates, String> {
    let column = |name: &str| {
        let word = words[header.iter().position(|own| *own == name)?];
        let number = word.replace(',', ".").parse().ok().filter(|number: &f64| (0.0..1e15).contains(number));
        Some(number.ok_or_else(|| format!("{name} is `{word}`, which is no plain number. Run iostat without -h")))
    };
    let lacking = |name: &str| Err(format!("there is no column {name}. Run `iostat -x`"));
    let mut rates = Rates { busy_share: column("%util").unwrap_or(Ok(0.0))? / 100.0, ..Rates::default() };
    for (op, letter) in ["r", "w"].into_iter().enumerate() {
        rates.requests_per_s[op] = column(&format!("{letter}/s")).unwrap_or_else(|| lacking("r/s or w/s"))?;
        let units = [("kB", 1024.0), ("MB", 1_048_576.0), ("sec", 512.0)];
        let bytes = units
            .iter()
            .find_map(|(unit, bytes)| Some(column(&format!("{letter}{unit}/s"))?.map(|count| count * bytes)));
        rates.bytes_per_s[op] = bytes.unwrap_or_else(|| lacking("rkB/s or wkB/s"))?;
        rates.waiting[op] = column(&format!("{letter}_await")).unwrap_or(Ok(0.0))? / 1e3 * rates.requests_per_s[op];
    }
    Ok(rates)
}
