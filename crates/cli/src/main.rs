//! The `stacksim` program.

fn main() -> std::process::ExitCode {
    stacksim::main(&stacksim_models::registry())
}
