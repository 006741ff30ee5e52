//! Builds the BPF object, which is committed so that users need no BPF toolchain.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{Execute, cargo, root, target_dir};

const OBJECT: &str = "c2c-ebpf/c2c.bpf.o";
const STAMP: &str = "c2c-ebpf/c2c.bpf.sha256";
const TOOLCHAIN_HINT: &str = "the BPF toolchain is described in docs/development.md";

pub fn update() -> Result<()> {
    fs::copy(build()?, root().join(OBJECT))?;
    Ok(fs::write(root().join(STAMP), stamp()?)?)
}

pub fn compare() -> Result<()> {
    ensure!(
        fs::read(build()?)? == fs::read(root().join(OBJECT))?,
        "{OBJECT} is not what its sources build; run `cargo xtask build-ebpf`"
    );
    Ok(())
}

/// Runs clippy for the BPF target. On the host it skips the programs, which compile only for BPF.
pub fn lint() -> Result<()> {
    cargo_for_bpf("clippy")?.args(["--", "-D", "warnings"]).run().context(TOOLCHAIN_HINT)
}

fn build() -> Result<PathBuf> {
    cargo_for_bpf("build")?.run().context(TOOLCHAIN_HINT)?;
    let built = target_dir().join("bpfel-unknown-none/bpf/c2c-programs");
    let stripped = built.with_extension("o");
    // `--strip-debug` removes DWARF and keeps BTF.
    let mut objcopy = Command::new("llvm-objcopy");
    objcopy.arg("--strip-debug").args([&built, &stripped]).run().context(TOOLCHAIN_HINT)?;
    Ok(stripped)
}

fn cargo_for_bpf(verb: &str) -> Result<Command> {
    let sysroot = PathBuf::from(Command::new("rustc").args(["--print", "sysroot"]).read()?.trim());
    let library = std::env::var_os("__CARGO_TESTS_ONLY_SRC_ROOT")
        .map_or_else(|| sysroot.join("lib/rustlib/src/rust/library"), PathBuf::from);
    let mut flags =
        ["-Cdebuginfo=2", "-Clink-arg=--btf", "-Ctarget-cpu=v3"].map(String::from).to_vec();
    // BTF holds source paths, which must not depend on the machine.
    let mut remap =
        |from: &Path, to| flags.push(format!("--remap-path-prefix={}={to}", from.display()));
    remap(&root(), ".");
    remap(&library, "library");
    remap(&registry()?, "crates");
    let mut command = cargo(verb);
    command
        .args(["--locked", "--package", "c2c-ebpf", "--bin", "c2c-programs", "--profile", "bpf"])
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(command)
}

/// Returns the directory that holds the sources of our dependencies.
fn registry() -> Result<PathBuf> {
    let metadata: serde_json::Value =
        serde_json::from_str(&cargo("metadata --locked --format-version 1").read()?)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages
        .find(|package| package["name"] == "aya-ebpf")
        .and_then(|package| package["manifest_path"].as_str());
    let directory = manifest.and_then(|path| Path::new(path).ancestors().nth(2));
    Ok(directory.context("cargo metadata does not list aya-ebpf")?.to_owned())
}

/// Returns checksums of the object and its sources. Git keeps no modification times to compare.
fn stamp() -> Result<String> {
    let script = format!("find c2c-ebpf/src {OBJECT} -type f | LC_ALL=C sort | xargs sha256sum");
    Command::new("sh").current_dir(root()).args(["-c", &script]).read()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_object_is_as_new_as_its_sources() {
        let committed = fs::read_to_string(root().join(STAMP)).unwrap();
        assert_eq!(stamp().unwrap(), committed, "run `cargo xtask build-ebpf`");
    }
}
