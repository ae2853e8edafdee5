//! The `stook` command.

fn main() -> std::process::ExitCode {
    stook_cli::main(std::env::args_os()).into()
}
