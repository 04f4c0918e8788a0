//! The `silt` program. The Python package has the same [`shell`], and starts it in its own way.

mod shell;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if shell::run(std::env::args_os()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
