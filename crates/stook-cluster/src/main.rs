//! The `stook-cluster` command.

fn main() -> std::process::ExitCode {
    stook_cli::exit_status(stook_cluster::run).into()
}
