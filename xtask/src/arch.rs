//! The architectures that c2c-live is built for, and how to build for one on the other.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{Execute, cargo, target_dir};

/// An architecture that c2c-live can be built for.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Arch {
    X86_64,
    Arm64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    /// Returns its name as `uname -m` prints it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    pub fn debian(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.machine())
    }

    /// Returns the name of a GNU tool, such as `gcc`, that works for it.
    pub fn tool(self, name: &str) -> String {
        match self {
            Self::HOST => name.into(),
            _ => format!("{}-linux-gnu-{name}", self.machine()),
        }
    }

    /// Returns a cargo command for this target. If no standard library is installed for it, the
    /// command builds one from `rust-src`.
    pub fn cargo(self, words: &str) -> Result<Command> {
        let (mut command, target) = (cargo(words), self.target());
        let linker = format!("target.{target}.linker='{}'", self.tool("gcc"));
        command.args(["--target", &target, "--config", &linker]);
        let mut rustc = Command::new("rustc");
        let library = rustc.args(["--print", "target-libdir", "--target", &target]).read()?;
        if !Path::new(library.trim()).exists() {
            command.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
            // That variable changes some build scripts, so this build and the native one would
            // keep undoing each other.
            command.env("CARGO_BUILD_BUILD_DIR", target_dir().join("build-std"));
        }
        Ok(command)
    }
}
