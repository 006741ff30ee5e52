//! A tarball that runs on any x86-64 Linux: one static binary, man pages and completions.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{Run, cargo, root, target_dir};

/// Naming the target keeps the flags away from build scripts and macros, which cannot be static.
const TARGET: &str = "x86_64-unknown-linux-gnu";

pub fn run() -> Result<()> {
    // Both remaps keep the builder's paths out of the debug information, which `demo` needs.
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned()];
    flags.extend(home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())));
    flags.push(format!("--remap-path-prefix={}=.", root().display()));
    cargo("build --locked --release --package c2c-live --target")
        .arg(TARGET)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .run()?;

    let name = format!("c2c-live-{}-x86_64-linux", env!("CARGO_PKG_VERSION"));
    let dist = target_dir().join("dist");
    let tree = dist.join(&name);
    if tree.exists() {
        fs::remove_dir_all(&tree)?;
    }
    let (binary, documents) = (tree.join("bin/c2c-live"), tree.join("share/doc/c2c-live"));
    fs::create_dir_all(tree.join("bin"))?;
    fs::create_dir_all(&documents)?;
    fs::copy(target_dir().join(TARGET).join("release/c2c-live"), &binary)?;
    Command::new(&binary).arg("manuals").arg(tree.join("share")).run()?;
    let copied = ["-r", "README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];
    Command::new("cp").current_dir(root()).args(copied).arg(documents).run()?;

    let tarball = dist.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]).arg(&tarball);
    tar.arg("-C").arg(dist).arg(name).run()?;
    println!("{}", tarball.display());
    Ok(())
}
