//! The flags of `c2c-live serve`, each of which can come from the environment too.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use c2c_agent::{Duty, SeriesCaps};
use c2c_capture::{self as capture, SourceChoice};
use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use clap::{Arg, Args};

use super::live::TargetArgs;
use super::sources::{SourceArgs, name_options};

// The flags of `c2c-live serve`.
#[derive(Args, Debug)]
#[command(mut_args = from_environment_too)]
pub struct ServeArgs {
    /// Such as 127.0.0.1:9622, or :9622 for every interface. Anyone who can connect can read
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9622", value_parser = address)]
    listen: SocketAddr,
    /// Profile for this share of the time, in spells of 2 seconds
    #[arg(long, value_name = "PERCENT", default_value = "1")]
    duty: Duty,
    /// So many executables, each in one container or unit, get series of their own
    #[arg(long, value_name = "COUNT", default_value_t = 40, value_parser = series())]
    max_workloads: usize,
    /// So many findings do
    #[arg(long, value_name = "COUNT", default_value_t = 20, value_parser = series())]
    max_findings: usize,
    /// Only the processes, or threads, of this name
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    comm: Option<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// Name kernel code and data from this image
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

impl ServeArgs {
    pub fn run(self) -> Result<ExitCode> {
        ensure!(
            self.sources.source != SourceChoice::Hardware,
            "the agent counts CPU time, which only the timer measures. Leave out --source hardware."
        );
        let failure = c2c_agent::run(c2c_agent::Options {
            target: self.target.target(),
            listen: self.listen,
            duty: self.duty,
            caps: SeriesCaps { workloads: self.max_workloads, findings: self.max_findings },
            capture: capture::Options { comm: self.comm, ..self.sources.capture() },
            names: name_options(&self.sources.debug_dir, self.vmlinux, true),
        })?;
        Ok(failure.map_or(ExitCode::SUCCESS, ExitCode::from))
    }
}

/// Lets a variable give a flag, as `C2C_LIVE_MAX_FINDINGS` gives `--max-findings`. The whole
/// machine is the default target, and needs no variable.
fn from_environment_too(flag: Arg) -> Arg {
    match flag.get_long().filter(|name| *name != "all-cpus") {
        Some(name) => {
            let variable = format!("C2C_LIVE_{}", name.to_uppercase().replace('-', "_"));
            flag.env(variable).hide_env_values(true)
        }
        None => flag,
    }
}

fn series() -> RangedU64ValueParser<usize> {
    (..=1000).into()
}

fn address(text: &str) -> Result<SocketAddr> {
    let on_every_interface = text.strip_prefix(':').and_then(|port| port.parse().ok());
    let address = on_every_interface.map(|port| (Ipv4Addr::UNSPECIFIED, port).into());
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    address.or_else(resolved).context("give an address and a port, such as 127.0.0.1:9622 or :9622")
}
