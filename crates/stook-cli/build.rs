//! Links the command at a fixed address.

fn main() {
    // Otherwise the loader rewrites megabytes of pointers at each start, a fifth of a small query's time.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
