//! A report's sections, laid out for a terminal or as one page that needs no other file.

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    charts::Chart,
    notes::Notes,
    text::{self, printable},
};
use crate::{Error, files};

const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 940px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.15em; margin: 1.6em 0 .4em }
div { overflow-x: auto } table { border-collapse: collapse } svg { max-width: 100%; height: auto; margin: 1em 0 }
th, td { padding: .2em .7em; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top }
.figure { text-align: right; font-variant-numeric: tabular-nums } td.figure { white-space: nowrap }
ul.major { background: #fff6e0; border-left: 4px solid #e69f00; padding: .6em 1em .6em 2em }
p.lead { font-size: 1.15em } p, li { overflow-wrap: anywhere }
@media print {
  body { font-size: 10pt; max-width: none; margin: 0 } div { overflow-x: visible } th, td { padding: .15em .35em }
  table { font-size: 8.5pt } td.figure { white-space: normal } h2 { break-after: avoid } svg, tr, li { break-inside: avoid }
}
";

pub(crate) enum Body {
    /// Paragraphs, of which the first leads.
    Prose(Vec<String>),
    /// Names, each with its description.
    List(Vec<(String, String)>),
    /// The first `text_columns` hold text, and the rest figures.
    Table { header: Vec<String>, text_columns: usize, rows: Vec<Vec<String>> },
}

impl Body {
    pub fn table(header: &[impl ToString], text_columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self::Table {
            header: header.iter().map(ToString::to_string).collect(),
            text_columns,
            rows: rows.into_iter().collect(),
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Prose(paragraphs) => paragraphs.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Table { rows, .. } => rows.is_empty(),
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Prose(paragraphs) => paragraphs.iter().map(|own| text::paragraph("  ", own) + "\n").collect(),
            Self::List(items) => text::described_list(items.iter().cloned()),
            Self::Table { header, text_columns, rows } => text::table(header, *text_columns, rows.iter().cloned()),
        }
    }

    fn markup(&self) -> Markup {
        html! { @match self {
            Self::Prose(paragraphs) => @for (index, own) in paragraphs.iter().enumerate() { p.lead[index == 0] { (with_code(own)) } },
            Self::List(items) => div { table { @for (name, text) in items { tr { th { (printable(name)) } td { (with_code(text)) } } } } },
            Self::Table { header, text_columns, rows } => div { table {
                tr { @for (index, cell) in header.iter().enumerate() { th.figure[index >= *text_columns] { (printable(cell)) } } }
                @for row in rows {
                    tr { @for (index, cell) in row.iter().enumerate() { td.figure[index >= *text_columns] { (printable(cell)) } } }
                }
            } },
        } }
    }
}

/// Messages set a key or a command between backticks.
fn with_code(message: &str) -> Markup {
    let (message, are_paired) = (printable(message), message.matches('`').count().is_multiple_of(2));
    let parts = message.split(|letter| letter == '`' && are_paired).enumerate();
    html! { @for (index, part) in parts { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub(crate) struct Document {
    sections: Vec<(&'static str, Body)>,
    /// The sections that a page has before its charts.
    leading: usize,
}

impl Document {
    /// The first section has the answers. Empty ones are left out.
    pub fn new(sections: impl IntoIterator<Item = (&'static str, Body)>) -> Self {
        Self { sections: sections.into_iter().filter(|(_, body)| !body.is_empty()).collect(), leading: 1 }
    }

    /// Its own sections all stand before the charts, and those of `rest` after them.
    pub fn followed_by(mut self, rest: Self) -> Self {
        self.leading = self.sections.len();
        self.sections.extend(rest.sections);
        self
    }

    pub fn text(&self) -> String {
        self.sections.iter().map(|(title, body)| format!("{title}\n{}", body.text())).collect::<Vec<_>>().join("\n")
    }

    /// Writes `report.html`, and each chart again as a file in `charts/`.
    pub fn write_page(&self, folder: &Path, title: &str, notes: &Notes, charts: &[Chart]) -> Result<(), Error> {
        let section = |(title, body): &(&str, Body)| html! { h2 { (title) } (body.markup()) };
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (printable(title)) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (printable(title)) }
                    @for first in self.sections.iter().take(1) { (section(first)) }
                    @if !notes.major.is_empty() { h2 { "Warnings" } ul.major { @for note in &notes.major { li { (with_code(note)) } } } }
                    @for next in self.sections.iter().take(self.leading).skip(1) { (section(next)) }
                    @for chart in charts { (PreEscaped(&chart.svg)) }
                    @for other in self.sections.iter().skip(self.leading) { (section(other)) }
                    @if !notes.minor.is_empty() { h2 { "Other notes" } ul { @for note in &notes.minor { li { (with_code(note)) } } } }
                }
            }
        };
        write_charts(&folder.join("charts"), charts)?;
        files::write_whole(&folder.join("report.html"), page.into_string().as_bytes())
    }
}

/// Marks the files that may be removed once they are out of date.
const SIGNATURE: &str = "<!-- drawn by stacksim -->\n";

fn write_charts(folder: &Path, charts: &[Chart]) -> Result<(), Error> {
    files::prepare_folder(folder)?;
    let paths: Vec<_> = charts.iter().map(|chart| folder.join(format!("{}.svg", chart.name))).collect();
    for path in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let is_old_chart = path.extension().is_some_and(|extension| extension == "svg") && !paths.contains(&path);
        if is_old_chart && std::fs::read_to_string(&path).is_ok_and(|text| text.ends_with(SIGNATURE)) {
            _ = std::fs::remove_file(path);
        }
    }
    paths
        .iter()
        .zip(charts)
        .try_for_each(|(path, chart)| files::write_whole(path, (chart.svg.clone() + SIGNATURE).as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::with_code;

    #[test]
    fn backticks_become_code_and_what_they_hold_stays_text() {
        assert_eq!(with_code("set `<b>` <i>").into_string(), "set <code>&lt;b&gt;</code> &lt;i&gt;");
        assert_eq!(with_code("a`b").into_string(), "a`b");
    }
}
