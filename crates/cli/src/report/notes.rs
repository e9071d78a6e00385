//! Warnings, by whether they could change the answer.

#[derive(Default)]
pub(crate) struct Notes {
    pub major: Vec<String>,
    pub minor: Vec<String>,
}

/// Every preset has estimates, whose weight only a study's `uncertainty` can tell.
pub(crate) fn is_minor(warning: &str) -> bool {
    warning.contains(" rests on estimates of ")
}

impl Notes {
    pub fn ranked(warnings: &[String]) -> Self {
        let (minor, major) = warnings.iter().cloned().partition(|warning| is_minor(warning));
        Self { major, minor }
    }

    pub fn all(&self) -> Vec<String> {
        [&self.major[..], &self.minor].concat()
    }
}
