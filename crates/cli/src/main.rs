//! The `stacksim` program.

/// It asks for huge pages, without which a large run spends much of its time on translating addresses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    stacksim::main(&stacksim_models::registry())
}
