//! Gathers the warnings of a sweep's points.

use indexmap::IndexMap;

use crate::report::notes::{Notes, is_minor};

const MAX_WARNINGS: usize = 12;

/// A warning of several points, in the words of the first.
struct SharedWarning {
    text: String,
    points: Vec<usize>,
    varies: bool,
}

impl SharedWarning {
    fn text_among(&self, points: usize) -> String {
        let (text, count) = (&self.text, self.points.len());
        let example =
            if self.varies || count < points { format!(", as in point {}", self.points[0] + 1) } else { String::new() };
        format!("In {count} of {points} points{example}: {text}")
    }
}

#[derive(Default)]
pub(super) struct Warnings(IndexMap<String, SharedWarning>);

impl Warnings {
    pub fn add(&mut self, point: usize, warnings: &[String]) {
        for (gist, warning) in IndexMap::<_, _>::from_iter(warnings.iter().map(|warning| (gist(warning), warning))) {
            let first = || SharedWarning { text: warning.clone(), points: Vec::new(), varies: false };
            let shared = self.0.entry(gist).or_insert_with(first);
            shared.varies |= shared.text != *warning;
            shared.points.push(point);
        }
    }

    /// Only those of the points that `decide` can change the answer.
    pub fn ranked(&self, points: usize, decides: impl Fn(usize) -> bool) -> Notes {
        let is_major =
            |warning: &&SharedWarning| !is_minor(&warning.text) && warning.points.iter().any(|&point| decides(point));
        let (major, minor): (Vec<_>, Vec<_>) = self.0.values().partition(is_major);
        let texts = |warnings: Vec<&SharedWarning>| {
            let more = (warnings.len() > MAX_WARNINGS).then(|| "The column `warnings` of results.csv has more.".into());
            warnings.iter().take(MAX_WARNINGS).map(|warning| warning.text_among(points)).chain(more).collect()
        };
        Notes { major: texts(major), minor: texts(minor) }
    }
}

/// Warnings that differ only in their figures are one.
fn gist(warning: &str) -> String {
    let is_figure = |word: &str| word.starts_with(|first: char| first.is_ascii_digit());
    // The first word is often a layer's name, which may begin with a digit.
    let is_name = |index: usize, word: &str| index == 0 && word.contains(char::is_alphabetic);
    let words =
        warning.split_whitespace().enumerate().skip_while(|&(index, word)| is_figure(word) && !is_name(index, word));
    words.take_while(|&(index, word)| index == 0 || !is_figure(word)).map(|entry| entry.1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_names_the_point_whose_figures_it_gives() {
        let text = |varies| SharedWarning { text: "2 s late".into(), points: vec![0, 1], varies }.text_among(2);
        assert_eq!(
            [text(true), text(false)],
            ["In 2 of 2 points, as in point 1: 2 s late", "In 2 of 2 points: 2 s late"]
        );
    }

    #[test]
    fn warnings_are_one_only_if_they_differ_in_figures_alone() {
        assert_eq!(gist("3 lines were skipped at 5"), gist("12 lines were skipped at 7"));
        assert_ne!(gist("3 lines were skipped"), gist("3 requests failed"));
        assert_ne!(gist("870evo is worn"), gist("990pro is worn"));
    }
}
