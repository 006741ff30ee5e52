//! Builds a tarball that runs on any Linux, and a Debian package of the same files, for each
//! architecture. They hold one static binary, man pages, completions, and what operators need.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::arch::Arch;
use crate::shell::{Execute, empty_dir, root, target_dir};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The binaries from which one architecture's packages are made.
pub struct Artifacts<'a> {
    pub arch: Arch,
    pub binary: &'a Path,
    /// A build that runs on this machine, and writes the manuals.
    pub native: &'a Path,
}

pub fn run(only: Option<Arch>) -> Result<()> {
    let (native, dist) = (&build_static(Arch::HOST)?, target_dir().join("dist"));
    for arch in Arch::ALL.into_iter().filter(|arch| only.is_none_or(|only| only == *arch)) {
        let build = Artifacts { arch, binary: &build_static(arch)?, native };
        let name = format!("c2c-live-{VERSION}-{}-linux", arch.machine());
        lay_out(&build, &empty_dir(dist.join(&name))?)?;
        let tarball = dist.join(format!("{name}.tar.gz"));
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]).arg(&tarball);
        tar.arg("-C").arg(&dist).arg(name).run()?;
        println!("{}\n{}", tarball.display(), package(&build, &dist)?.display());
    }
    Ok(())
}

/// Builds the Debian package in a directory, and returns its path.
pub fn package(build: &Artifacts, directory: &Path) -> Result<PathBuf> {
    let arch = build.arch.debian();
    let name = format!("c2c-live_{VERSION}_{arch}");
    let (tree, debian) = (empty_dir(directory.join(&name))?, root().join("deploy/debian"));
    lay_out(build, &tree.join("usr"))?;
    install("644", &root().join("deploy/c2c-live.default"), &tree.join("etc/default/c2c-live"))?;
    install("644", &debian.join("conffiles"), &tree.join("DEBIAN/conffiles"))?;
    install("644", &debian.join("copyright"), &tree.join("usr/share/doc/c2c-live/copyright"))?;
    for script in ["postinst", "prerm"] {
        install("755", &debian.join(script), &tree.join("DEBIAN").join(script))?;
    }
    let control = fs::read_to_string(debian.join("control"))?;
    let control = format!("{control}Architecture: {arch}\nVersion: {VERSION}\n");
    fs::write(tree.join("DEBIAN/control"), control)?;
    // Debian's zsh looks here, and not where it does below /usr/local.
    let zsh = tree.join("usr/share/zsh");
    fs::rename(zsh.join("site-functions"), zsh.join("vendor-completions"))?;
    Command::new("gzip").arg("-9nr").arg(tree.join("usr/share/man")).run()?;
    Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(&tree).run()?;

    let package = directory.join(format!("{name}.deb"));
    let mut dpkg = Command::new("dpkg-deb");
    dpkg.args(["--root-owner-group", "-Zgzip", "--build"]).args([&tree, &package]).read()?;
    Ok(package)
}

fn build_static(arch: Arch) -> Result<PathBuf> {
    // `demo` needs debug information, whose paths would otherwise be the builder's.
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned()];
    flags.extend(home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())));
    flags.push(format!("--remap-path-prefix={}=.", root().display()));
    // Naming the target keeps the flags away from build scripts and macros, which cannot be static.
    arch.cargo("build --locked --release --package c2c-live")?
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .run()?;
    Ok(target_dir().join(arch.target()).join("release/c2c-live"))
}

/// Installs the files under a prefix, as they would be under `/usr` or `/usr/local`.
fn lay_out(build: &Artifacts, prefix: &Path) -> Result<()> {
    let deploy = root().join("deploy");
    install("755", build.binary, &prefix.join("bin/c2c-live"))?;
    let unit = prefix.join("lib/systemd/system/c2c-live.service");
    install("644", &deploy.join("c2c-live.service"), &unit)?;
    for entry in fs::read_dir(deploy)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            install("644", &entry.path(), &prefix.join("share/c2c-live").join(entry.file_name()))?;
        }
    }
    Command::new(build.native).arg("manuals").arg(prefix.join("share")).run()?;
    let documents = empty_dir(prefix.join("share/doc/c2c-live"))?;
    let copied = ["-r", "README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];
    Command::new("cp").current_dir(root()).args(copied).arg(documents).run()
}

fn install(mode: &str, from: &Path, to: &Path) -> Result<()> {
    Command::new("install").args(["-D", "-m", mode]).args([from, to]).run()
}
