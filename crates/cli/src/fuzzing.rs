//! What the fuzz targets do with their bytes. Seeded tests here do the same with damaged samples.

use std::{path::Path, sync::LazyLock};

use stacksim_core::config::Registry;

use crate::{Scenario, commands::init, run::Plan, sweep::points::Sweep};

static REGISTRY: LazyLock<Registry> = LazyLock::new(stacksim_models::registry);

/// Checks a scenario and its sweep, and words the refusal. Returns whether it is accepted.
pub fn scenario(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    // These keys read other files, standard input among them.
    let reads_files = ["trace", "ycsb", "repository"].iter().any(|key| text.contains(key));
    let Some(scenario) = Scenario::parse(&text, Path::new("fuzz.toml")).ok().filter(|_| !reads_files) else {
        return false;
    };
    let plan = Plan::new(&REGISTRY, &scenario, &Default::default()).map_err(|fault| fault.into_error(&scenario));
    plan.map(|plan| plan.resolved()).is_ok() && (!text.contains("[sweep]") || Sweep::new(&REGISTRY, scenario).is_ok())
}

/// Imports a configuration file of Hadoop's or RocksDB's. Returns whether it is accepted, and then the scenario must be.
pub fn import(bytes: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("a temporary file");
    let Ok(draft) = init::draft(&REGISTRY, None, &[file.path().into()], Path::new("fuzz.toml")) else { return false };
    let scenario = Scenario::parse(&draft.text(), Path::new("fuzz.toml")).expect("it writes TOML");
    assert!(Plan::new(&REGISTRY, &scenario, &Default::default()).is_ok(), "{}", draft.text());
    true
}

#[cfg(test)]
mod tests {
    use stacksim_core::random::mix;

    const WORDS: [&str; 14] = [
        "",
        "0",
        "-1",
        "1e308",
        "nan",
        "9223372036854775807",
        "4294967295",
        "\"",
        "é",
        "[]",
        "{}",
        "\n",
        "\0",
        "\"1e30 TB\"",
    ];

    /// Copies of `text`, each with a word or two replaced, and how many of those `check` accepts and refuses.
    fn verdicts(text: &str, check: fn(&[u8]) -> bool) -> [usize; 2] {
        let words = Vec::from_iter(text.split_inclusive([' ', '\n', '<', '>', '=']));
        let mut counts = [0; 2];
        for case in 0..150 {
            let mut damaged = Vec::from_iter(words.iter().map(|&word| word.to_owned()));
            for draw in [mix(case), mix(!case)].into_iter().take(1 + case as usize % 2) {
                let word = &mut damaged[draw as usize % words.len()];
                *word = format!("{}{}", WORDS[mix(draw) as usize % WORDS.len()], word.chars().next_back().unwrap());
            }
            counts[usize::from(check(damaged.concat().as_bytes()))] += 1;
        }
        counts
    }

    #[test]
    fn damaged_scenarios_and_configurations_are_accepted_or_refused() {
        let scenarios =
            [include_str!("../../../examples/buy-a-cache.toml"), include_str!("../../../examples/ceph.toml")];
        let imports =
            [include_str!("../tests/samples/hbase-site.xml"), include_str!("../tests/samples/OPTIONS-000007")];
        let all = scenarios
            .map(|text| verdicts(text, super::scenario))
            .into_iter()
            .chain(imports.map(|text| verdicts(text, super::import)));
        assert!(all.flatten().all(|count| count > 0));
    }
}
