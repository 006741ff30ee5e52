//! Says what to use in place of the flags of perf that c2c-live lacks.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::argv::words_from_subcommand;

const ALWAYS: &str = "Leave it out: that is always done";
const NO_STREAM: &str = "Leave it out: samples are counted in the kernel, and never written out";
const NO_LBR: &str = "Use --call-graph dwarf, or `perf c2c record`, whose files `report` reads";

const REPORT: &[(&[&str], &str)] = &[
    (
        &["-M", "--disassembler-style", "--objdump"],
        "Press `a` in the view, which disassembles by itself, in AT&T syntax",
    ),
    (&["--symfs"], "Use --debug-dir"),
    (&["--kallsyms"], "Use -k with the kernel's image"),
    (&["--tui"], "Leave it out: on a terminal, the view is the default"),
];

const RECORD: &[(&[&str], &str)] = &[
    (&["--stitch-lbr", "-b", "--branch-any", "-j", "--branch-filter"], NO_LBR),
    (&["-c", "--count"], "Use -F to set a frequency"),
    (&["-t", "--tid", "--per-thread", "-i", "--no-inherit"], "Use -p, then `report -c tid`"),
    (&["--uid"], "Use --cgroup with the user's slice, or -p"),
    (&["-D", "--delay"], "Start the program first, then use -p"),
    (
        &["-d", "--data", "--phys-data", "-W", "--weight", "--sample-cpu", "-T", "--timestamp"],
        ALWAYS,
    ),
    (
        &["-m", "--mmap-pages", "-z", "--compression-level", "--aio", "--threads", "--overwrite"],
        NO_STREAM,
    ),
    (&["--switch-output", "--timestamp-filename"], "Use --duration and -o in a loop"),
    (
        &["-B", "--no-buildid", "-N", "--no-buildid-cache", "--kcore"],
        "Leave it out: a snapshot holds its names",
    ),
    (&["-q", "--quiet"], "Redirect standard error"),
];

/// Turns an error about one of those flags into advice. Any other error is returned as it is.
pub fn explain(error: clap::Error) -> clap::Error {
    let (ErrorKind::UnknownArgument, Some(ContextValue::String(flag))) =
        (error.kind(), error.get(ContextKind::InvalidArg))
    else {
        return error;
    };
    let is_record = words_from_subcommand().next().is_some_and(|command| command == "record");
    let lacking = if is_record { RECORD } else { REPORT };
    match lacking.iter().find(|(flags, _)| flags.contains(&flag.as_str())) {
        Some((_, instead)) => {
            let message = format!("perf's {flag} is not supported. {instead}.\n");
            clap::Error::raw(ErrorKind::UnknownArgument, message)
        }
        None => error,
    }
}
