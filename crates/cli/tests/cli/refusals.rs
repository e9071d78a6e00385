use crate::program::*;

#[track_caller]
fn assert_refused(scenario: &str, settings: &[&str], words: &[&str]) {
    let arguments: Vec<_> =
        ["run", "scenario.toml"].into_iter().chain(settings.iter().flat_map(|setting| ["--set", setting])).collect();
    let (result, message) = Folder::with_scenario(scenario).stacksim(2, &arguments);
    assert!(result.is_empty());
    assert_has(&message, words);
}

#[test]
fn a_wrong_key_is_shown_at_its_line_with_the_nearest_name() {
    for (table, words) in [
        ("[layers.cache]\nsise = 1", ["layers.cache.sise", "`size`"]),
        ("[layers.cache]\nsize = \"lots\"", ["layers.cache.size", "not a size"]),
        ("[layers.cache]\nsize = 64", ["layers.cache.size", "add a unit"]),
        ("[layers.cache]\npolicy = \"lur\"", ["layers.cache.policy", "`lru`"]),
        ("[layers.cache]\nwrite = \"bak\"", ["layers.cache.write", "`back`"]),
        ("[machine]\ncorse = 1", ["machine.corse", "`cores`"]),
        ("[machine]\nfail_machine = 1", ["machine.fail_machine", "`fail_at`"]),
        ("[layers.hdd]\nseek_avg = 8", ["layers.hdd.seek_avg", "\"8 ms\""]),
        ("[layers.hdd]\nrpm = nan", ["layers.hdd.rpm", "expected a number"]),
        ("[layers.hdd]\npreset = \"wd5000\"", ["layers.hdd.preset", "`wd5000ys`"]),
        ("[layers.hdd]\ncapacity = 1 TB", ["not valid TOML", "capacity"]),
        ("\nspan = \"21 TB\"", ["workload.span", "capacity of hdd"]),
    ] {
        assert_refused(&format!("{SMALL}{table}\n"), &[], &[words[0], words[1], "scenario.toml:9:"]);
    }
    let all_warm_up = SMALL.replace("warmup = 0", "warmup = 2000");
    assert_refused(&all_warm_up, &[], &["workload.warmup", "none of the workload's 2000", "scenario.toml:5:"]);
}

#[test]
fn a_stack_that_cannot_work_is_refused_by_name() {
    for (stack, words) in [
        ("[]", "must list the layers"),
        ("[\"cache\"]", "must end in a device"),
        ("[\"cache\", \"sdd\"]", "did you mean `ssd`"),
        ("[\"hdd\", \"cache\"]", "hdd is a device"),
        ("[\"cache\", \"cache\", \"hdd\"]", "used twice"),
        ("[\"wd5000ys\"]", "is a preset"),
    ] {
        assert_refused(&SMALL.replace("[\"cache\", \"hdd\"]", stack), &[], &[words, "scenario.toml:1:"]);
    }
}

#[test]
fn a_wrong_setting_is_blamed_and_not_the_file() {
    assert_refused(SMALL, &["layers.cache.sise=1GiB"], &["--set layers.cache.sise=1GiB", "`size`"]);
    assert_refused(SMALL, &["sead=2"], &["--set sead=2", "`seed`"]);
    assert_refused(SMALL, &["seed"], &["KEY=VALUE"]);
    assert_refused(SMALL, &["stack=[\"ssd\"]", "layers.ssd.spare=0.001"], &["spare=0.001", "spare blocks"]);
}

#[test]
fn missing_files_are_named() {
    assert_refused("stack = [\"ssd\"]\n", &[], &["workload.trace", "`generator`"]);
    assert_refused(
        "stack = [\"ssd\"]\nworkload.trace = \"absent.csv\"\n",
        &[],
        &["no file absent.csv", "scenario.toml:2:"],
    );
    assert_has(&Folder::with_scenario("").stacksim(2, &["run", "absent.toml"]).1, &["absent.toml"]);
}

#[test]
fn an_unusable_output_folder_is_refused_before_the_run() {
    let (result, message) =
        Folder::with_scenario(SMALL).stacksim(2, &["run", "scenario.toml", "--out", "scenario.toml/results"]);
    assert!(result.is_empty() && message.contains("cannot write to"));
}

#[test]
fn a_run_that_fails_has_status_1_and_names_the_layer() {
    let folder =
        Folder::with_scenario("stack = [\"ideal\"]\nworkload.trace = \"trace.csv\"\nlayers.ideal.capacity = 100\n");
    folder.write("trace.csv", "op,path,offset,size\nwrite,/a,0,60\ndelete,/a,,\nwrite,/b,0,60\nwrite,/c,0,60\n");
    assert_has(&folder.stacksim(1, &["run", "scenario.toml"]).1, &["ideal", "full"]);
}

#[test]
fn no_command_writes_over_what_it_reads() {
    let (folder, trace) = (Folder::with_scenario("workload.trace = 't.csv'"), "op,offset,size\nread,0,1\nread,1,1\n");
    folder.write("t.csv", trace);
    for command in [["convert", "t.csv"], ["generate", "scenario.toml"]] {
        let arguments = [&["trace"], &command[..], &["--set", "limit=1", "--out", "./t.csv"]].concat();
        assert_has(&folder.stacksim(2, &arguments).1, &["would be lost"]);
    }
    assert_has(&folder.stacksim(2, &["calibrate", "fio.json", "--out", "scenario.toml"]).1, &["--force"]);
    assert_eq!(folder.read("t.csv"), trace);
}

#[test]
fn workloads_that_would_mislead_are_refused() {
    let few_files = ["workload={ generator = 'webserver', files = 100 }"];
    assert_refused("stack = ['ideal']", &few_files, &["workload.files", "50 threads need at least 500"]);
    let folder = Folder::with_scenario("");
    folder.write("t.csv", "op,offset,size\nread,0,1\n");
    assert_has(&folder.stacksim(2, &["trace", "mrc", "t.csv", "--sample", "0.0001"]).1, &["keeps none"]);
    assert_has(&folder.stacksim(2, &["trace", "info", "t.csv", "--set", "events=issued"]).1, &["blktrace"]);
}
