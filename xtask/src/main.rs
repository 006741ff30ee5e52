//! Development tasks: `cargo xtask --help`.

mod accuracy;
mod arch;
mod bench;
#[path = "../../tests/support/browser.rs"]
mod browser;
mod dist;
mod ebpf;
#[path = "../../tests/support/http.rs"]
mod http;
#[path = "../../tests/support/lock.rs"]
mod lock;
mod picture;
mod shell;
mod simulate;
#[path = "../../tests/support/terminal.rs"]
mod terminal;
mod vm;
#[path = "../../tests/workloads/mod.rs"]
mod workloads;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/recordings/writer.rs"]
mod writer;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use shell::{Execute, as_root, cargo, release_binary};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build c2c-live and run it, through sudo if it needs root
    #[command(disable_help_flag = true)]
    Run {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Run the tests; those that need root skip without it
    Test {
        /// Passed on to the test harness
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Check formatting, lints and the committed BPF object
    Ci,
    /// Rebuild the committed BPF object from its Rust source
    BuildEbpf,
    /// Profile workloads with a known answer, beside the real gain from padding them
    Accuracy(accuracy::Options),
    /// Run the analysis on simulated machines of up to 512 CPUs, beside the truth
    #[command(disable_help_flag = true)]
    Simulate {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Build tarballs and Debian packages, with a static binary, man pages and the files of deploy/
    Dist {
        /// Build for this architecture alone
        #[arg(long)]
        arch: Option<arch::Arch>,
    },
    /// Measure speed and memory beside their baselines
    Bench(bench::Options),
    /// Test the hardware path, whole-machine mode and Arm64 in QEMU
    Vm(vm::Options),
    /// Redraw the README's picture from the real view
    Picture,
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        // clap swallows a leading `--`, which here introduces the command to profile.
        Task::Run { .. } => return run(std::env::args_os().skip(2).collect()),
        Task::Test { args } => cargo("test --locked --workspace --").args(args).run()?,
        Task::Ci => {
            cargo("fmt --all --check").run()?;
            cargo("clippy --locked --workspace --all-targets -- -D warnings").run()?;
            ebpf::lint()?;
            ebpf::compare()?;
        }
        Task::BuildEbpf => ebpf::update()?,
        Task::Accuracy(options) => accuracy::run(&options)?,
        Task::Simulate { args } => simulate::run(args)?,
        Task::Vm(options) => vm::run(options)?,
        Task::Bench(options) => bench::run(options)?,
        Task::Dist { arch } => dist::run(arch)?,
        Task::Picture => picture::run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn run(args: Vec<OsString>) -> Result<ExitCode> {
    let binary = release_binary()?;
    let unprivileged = ["report", "diff", "merge", "help", "--help", "-h", "--version", "-V"];
    let mut command = match args.first() {
        Some(first) if unprivileged.iter().any(|word| first == word) => {
            std::process::Command::new(binary)
        }
        _ => as_root(&binary)?,
    };
    let status = command.args(args).status()?;
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}
