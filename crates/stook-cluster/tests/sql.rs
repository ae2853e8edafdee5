//! Runs the SQL cases on a scheduler and two executors, which are processes on loopback.

#[path = "../../stook/tests/cases/mod.rs"]
mod cases;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use stook::Options;
use stook_cluster::Cluster;

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The process, and the line by which it says that it is ready.
fn start(arguments: &[&str]) -> (Process, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stook-cluster"));
    let mut process = Process(command.args(arguments).stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (process, line)
}

fn check(text: &str) {
    let (folder, (_scheduler, line)) = (tempfile::tempdir().unwrap(), start(&["scheduler", "--port=0"]));
    let (address, folder) = (line.rsplit(' ').next().unwrap(), folder.path().to_str().unwrap());
    let _executors = ["1", "2"].map(|threads| {
        start(&["executor", "--scheduler", address, "--threads", threads, "--temp-dir", folder])
    });
    let cluster = Cluster::at(address.parse().unwrap()).unwrap();
    // A job's report has other operators, and recursion is refused.
    let applies = |sql: &str| !sql.starts_with("EXPLAIN ANALYZE") && !sql.starts_with("WITH RECURSIVE");
    cases::check(text, &[cluster.session(Options::default()).unwrap()], applies);
}

cases::for_each_file!(check);
