use std::path::{Path, PathBuf};

use serde_json::Value;

pub const SMALL: &str =
    "stack = [\"cache\", \"hdd\"]\n\n[workload]\ngenerator = \"synthetic\"\nwarmup = 0\nrequests = 2000\nrate = 50\n";

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A folder to run the program in.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn with_scenario(text: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("scenario.toml", text);
        folder
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Standard output and standard error of a command that must end with `status`.
    #[track_caller]
    pub fn stacksim(&self, status: i32, arguments: &[&str]) -> (String, String) {
        let done = assert_cmd::cargo_bin_cmd!("stacksim").current_dir(&self.0).args(arguments).assert().code(status);
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        (text(&done.get_output().stdout), text(&done.get_output().stderr))
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.stacksim(0, &[arguments, &["--json"]].concat()).0).unwrap()
    }
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not all in:\n{text}");
}

/// A file of the repository holds `expected`. With `UPDATE_DOCS` set, it is made to.
#[track_caller]
pub fn assert_on_record(path: &str, expected: &str) {
    let path = repository().join(path);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert_eq!(std::fs::read_to_string(&path).unwrap(), expected);
}

pub fn run_in(folder: &Folder, settings: &[&str]) -> Value {
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    folder.json(&Vec::from_iter(["run", "scenario.toml"].into_iter().chain(settings)))
}

pub fn run(scenario: &str, settings: &[&str]) -> Value {
    run_in(&Folder::with_scenario(scenario), settings)
}

pub fn figure(result: &Value, path: &str) -> f64 {
    path.split('.').fold(result, |value, key| &value[key]).as_f64().unwrap_or_else(|| panic!("{path} has no value"))
}

#[track_caller]
pub fn assert_near(result: &Value, path: &str, expected: f64, share: f64) {
    let actual = figure(result, path);
    assert!((actual - expected).abs() <= share * expected, "{path} is {actual}, not within {share} of {expected}");
}
