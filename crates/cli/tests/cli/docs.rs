use crate::program::*;

const KEYS_HEADING: &str = "\n## Keys\n\n";

/// Each model's page ends in what `stacksim models` prints for it. `UPDATE_DOCS=1 cargo test docs` rewrites that part.
#[test]
fn each_models_page_lists_its_keys_as_the_program_does() {
    let (registry, folder) = (stacksim_models::registry(), Folder::with_scenario(""));
    for model in registry.models() {
        let printed = folder.stacksim(0, &["models", model.name]).0;
        let keys = printed.split("\nKeys\n").nth(1).unwrap().split("\nKeys of every layer").next().unwrap();
        let path = format!("docs/models/{}.md", model.name);
        let page = std::fs::read_to_string(repository().join(&path)).unwrap();
        let prose = page.split(KEYS_HEADING).next().unwrap();
        assert_on_record(&path, &format!("{prose}{KEYS_HEADING}```text\n{keys}```\n"));
    }
}
