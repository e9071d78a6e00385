//! `stacksim completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Error, files};

/// Prints a shell's script for completing commands and options.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(stacksim completions bash)")]
pub(super) struct Completions {
    /// The shell.
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<(), Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "stacksim", &mut script);
        files::print(&String::from_utf8_lossy(&script))
    }
}
