//! Debian's packages, unpacked under target/ and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{Run, root};

const MIRROR: &str = "http://deb.debian.org/debian";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Where packages come from.
pub struct Archive {
    directory: PathBuf,
    /// For apt.
    options: Vec<String>,
}

impl Archive {
    /// Without a suite, that of this machine. Another gets lists of its own, so that this machine's
    /// apt is left as it is.
    pub fn open(directory: &Path, suite: Option<&str>) -> Result<Self> {
        let mut archive = Self { directory: directory.into(), options: Vec::new() };
        let Some(suite) = suite else { return Ok(archive) };
        let state = directory.join(suite);
        fs::create_dir_all(state.join("partial"))?;
        let sources = directory.join(format!("{suite}.list"));
        fs::write(&sources, format!("deb [signed-by={KEYRING}] {MIRROR} {suite} main\n"))?;
        archive.options = vec![
            format!("-oDir::Etc::SourceList={}", sources.display()),
            format!("-oDir::State::Lists={}", state.display()),
            "-oDir::Etc::SourceParts=-".into(),
            "-oDir::State::Status=/dev/null".into(),
            "-oDir::Cache::pkgcache=".into(),
            "-oDir::Cache::srcpkgcache=".into(),
        ];
        archive.apt("apt-get").args(["update", "-qq", "--error-on=any"]).run()?;
        Ok(archive)
    }

    pub fn busybox(&self) -> Result<PathBuf> {
        Ok(self.unpacked("busybox", &["busybox-static".into()])?.join("bin/busybox"))
    }

    fn apt(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C").args(&self.options).arg("-oAPT::Sandbox::User=root");
        command
    }

    fn linux_dependencies(&self, package: &str) -> Result<Vec<String>> {
        let listing = self.apt("apt-cache").args(["depends", package]).read().unwrap_or_default();
        let names = listing.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(names.filter(|name| name.starts_with("linux-")).map(Into::into).collect())
    }

    /// Downloads the packages only if an earlier run has not.
    fn unpacked(&self, name: &str, packages: &[String]) -> Result<PathBuf> {
        let (tree, partial) = (self.directory.join(name), self.directory.join("partial"));
        if tree.exists() {
            return Ok(tree);
        }
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir_all(&partial)?;
        let mut download = self.apt("apt-get");
        download.current_dir(&partial).args(["download", "-qq"]);
        download.args(packages).run()?;
        for archive in fs::read_dir(&partial)?.collect::<Result<Vec<_>, _>>()? {
            Command::new("dpkg-deb").arg("--extract").arg(archive.path()).arg(&partial).run()?;
            fs::remove_file(archive.path())?;
        }
        fs::rename(partial, &tree)?;
        Ok(tree)
    }
}

pub struct Kernel {
    pub release: String,
    tree: PathBuf,
}

impl Kernel {
    /// Whichever kernel the meta-packages point to today.
    pub fn fetch(archive: &Archive, flavour: &str) -> Result<Self> {
        let meta = format!("linux-image-{flavour}");
        let image = archive.linux_dependencies(&meta)?.pop().with_context(|| {
            format!("apt knows no {meta}: this task needs Debian 12, and `apt-get update`")
        })?;
        let release = image.trim_start_matches("linux-image-").to_owned();
        let headers = format!("linux-headers-{release}");
        let mut packages = archive.linux_dependencies(&headers)?;
        packages.retain(|name| name.ends_with("-common") || name.starts_with("linux-kbuild"));
        packages.extend([headers, image]);
        Ok(Self { tree: archive.unpacked(&release, &packages)?, release })
    }

    pub fn image(&self) -> PathBuf {
        self.tree.join(format!("boot/vmlinuz-{}", self.release))
    }

    pub fn build_stand_in(&self) -> Result<PathBuf> {
        let headers = self.tree.join(format!("usr/src/linux-headers-{}", self.release));
        // The package's Makefile includes the common one by its installed path.
        let makefile = fs::read_to_string(headers.join("Makefile"))?;
        let moved = makefile.replace(" /usr/src/", &format!(" {}/usr/src/", self.tree.display()));
        fs::write(headers.join("Makefile"), moved)?;

        let build = self.tree.join("stand_in");
        fs::create_dir_all(&build)?;
        fs::write(build.join("Kbuild"), "obj-m := stand_in.o\n")?;
        fs::copy(root().join("tests/vm/stand_in.c"), build.join("stand_in.c"))?;
        let mut make = Command::new("make");
        // An older kernel asks for the compiler of its own release.
        make.args(["--silent", "CC=gcc", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", "-C"])
            .arg(headers);
        make.arg(format!("M={}", build.display())).run()?;
        Ok(build.join("stand_in.ko"))
    }
}
