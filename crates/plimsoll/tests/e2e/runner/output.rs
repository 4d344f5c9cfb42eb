//! Captures what a step logs, to print it if the step fails. libtest-mimic does not capture stdout.

use std::cell::RefCell;
use std::fmt::{Arguments, Write};
use std::sync::atomic::{AtomicBool, Ordering};

static IS_CAPTURING: AtomicBool = AtomicBool::new(true);

thread_local! {
    /// Each scenario has a single-threaded runtime, so this has the lines of one step.
    static CAPTURED: RefCell<String> = const { RefCell::new(String::new()) };
}

/// `println!` for tests. The line is printed if the step fails, or with `--nocapture`.
macro_rules! log_line {
    ($($argument:tt)*) => {
        $crate::runner::output::write_line(format_args!($($argument)*))
    };
}
pub(crate) use log_line;

pub(crate) fn write_line(line: Arguments) {
    if IS_CAPTURING.load(Ordering::Relaxed) {
        // Writing to a String cannot fail.
        let _ = CAPTURED.with_borrow_mut(|captured| writeln!(captured, "{line}"));
    } else {
        println!("{line}");
    }
}

pub(super) fn set_capture(is_capturing: bool) {
    IS_CAPTURING.store(is_capturing, Ordering::Relaxed);
}

pub(super) fn take_captured() -> String {
    CAPTURED.take()
}
