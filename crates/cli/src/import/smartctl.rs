//! Reads what `smartctl -a` or `smartctl -x` prints for one drive.

use std::path::Path;

use crate::{Error, files};

/// NVMe counts in thousands of sectors.
const DATA_UNIT_BYTES: f64 = 512_000.0;

pub(super) struct Drive {
    pub model: String,
    pub capacity_bytes: u64,
    pub rpm: Option<f64>,
    pub is_nvme: bool,
    pub powered_s: Option<f64>,
    /// Read and written in that time.
    pub bytes: [Option<f64>; 2],
    /// The share of its life that it says it has used.
    pub used_share: Option<f64>,
}

/// Its digits may be grouped by anything, as in `1,920,383,410,176 [1.92 TB]`.
fn leading_number(text: &str) -> Option<f64> {
    let start = text.trim().split(|letter: char| letter.is_alphabetic() || "[(%".contains(letter)).next()?;
    String::from_iter(start.chars().filter(char::is_ascii_digit)).parse().ok()
}

pub(super) fn read(path: &Path) -> Result<Drive, Error> {
    let text = files::read_text(path)?;
    let field = |names: &[&str]| {
        let named =
            |name: &&str| text.lines().filter_map(|line| line.split_once(':')).find(|pair| pair.0.trim() == *name);
        names.iter().find_map(named).map(|pair| pair.1.trim())
    };
    let number = |names: &[&str]| leading_number(field(names)?);
    // The raw value is the tenth column of `-a`, and the eighth of `-x`.
    let attribute = |name: &str| {
        let words = text
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()))
            .find(|words| words.get(1) == Some(&name))?;
        leading_number(words.get(if words.get(2)?.starts_with("0x") { 9 } else { 7 })?)
    };
    let capacity_bytes = number(&["User Capacity", "Namespace 1 Size/Capacity", "Total NVM Capacity"])
        .filter(|bytes| (1e9..5e14).contains(bytes));
    let lacking = || {
        Error::Input(format!(
            "{}: it gives no capacity. Save the text of `smartctl -a DEVICE`, run as root",
            path.display()
        ))
    };
    let moved = |units: &str, sectors: &str| {
        number(&[units]).map(|count| count * DATA_UNIT_BYTES).or(attribute(sectors).map(|count| count * 512.0))
    };
    Ok(Drive {
        model: field(&["Device Model", "Model Number", "Product"]).unwrap_or_default().into(),
        capacity_bytes: capacity_bytes.ok_or_else(lacking)? as u64,
        rpm: number(&["Rotation Rate"]).filter(|rpm| (1000.0..=30_000.0).contains(rpm)),
        is_nvme: text.contains("NVM"),
        powered_s: number(&["Power On Hours"])
            .or(attribute("Power_On_Hours"))
            .map(|hours| hours * 3600.0)
            .filter(|&seconds| seconds > 0.0),
        bytes: [moved("Data Units Read", "Total_LBAs_Read"), moved("Data Units Written", "Total_LBAs_Written")],
        used_share: number(&["Percentage Used"]).map(|percent| percent / 100.0),
    })
}
