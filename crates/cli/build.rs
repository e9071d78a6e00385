//! Gives the program the commit that it is built from, which its results record.

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    // A copy of the sources inside another project's repository must not take on that one's commit.
    let is_tracked = git(&["ls-files", "--error-unmatch", "build.rs"]).is_some();
    if let Some(commit) = git(&["describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]).filter(|_| is_tracked)
    {
        println!("cargo::rustc-env=STACKSIM_COMMIT={commit}");
        git(&["rev-parse", "--git-path", "logs/HEAD"]).inspect(|log| println!("cargo::rerun-if-changed={log}"));
    }
    println!("cargo::rerun-if-changed=..");
}
