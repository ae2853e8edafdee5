//! Ctrl-C. It ends the process at once, unless there is a prompt to go back to or a file to remove.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Once};

use signal_hook::consts::SIGINT;
use signal_hook::flag;

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C only asks the query to stop. A second one before it has still ends the process.
pub fn catch() {
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(|| {
        // Where this fails, Ctrl-C goes on ending the process.
        let second = flag::register_conditional_default(SIGINT, Arc::clone(&IS_INTERRUPTED));
        let _ = second.and_then(|_| flag::register(SIGINT, Arc::clone(&IS_INTERRUPTED)));
    });
}

pub fn has_come() -> bool {
    IS_INTERRUPTED.load(SeqCst)
}

pub fn forget() {
    IS_INTERRUPTED.store(false, SeqCst);
}

/// Lets the shell see that the signal ended the command.
pub fn die_if_interrupted() {
    if has_come() {
        let _ = signal_hook::low_level::emulate_default_handler(SIGINT);
    }
}
