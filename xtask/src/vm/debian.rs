//! Debian's packages, unpacked under target/ and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{Run, root};

pub struct Kernel {
    pub release: String,
    tree: PathBuf,
}

impl Kernel {
    /// Whichever kernel the meta-packages point to today.
    pub fn fetch(directory: &Path, flavour: &str) -> Result<Self> {
        let meta = format!("linux-image-{flavour}");
        let image = linux_dependencies(&meta)?.pop().with_context(|| {
            format!("apt knows no {meta}: this task needs Debian 12, and `apt-get update`")
        })?;
        let release = image.trim_start_matches("linux-image-").to_owned();
        let headers = format!("linux-headers-{release}");
        let mut packages = linux_dependencies(&headers)?;
        packages.retain(|name| name.ends_with("-common") || name.starts_with("linux-kbuild"));
        packages.extend([headers, image]);
        Ok(Self { tree: unpacked(directory, &release, &packages)?, release })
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
        make.args(["--silent", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", "-C"]).arg(headers);
        make.arg(format!("M={}", build.display())).run()?;
        Ok(build.join("stand_in.ko"))
    }
}

pub fn busybox(directory: &Path) -> Result<PathBuf> {
    Ok(unpacked(directory, "busybox", &["busybox-static".into()])?.join("bin/busybox"))
}

fn linux_dependencies(package: &str) -> Result<Vec<String>> {
    let mut query = Command::new("apt-cache");
    let listing = query.env("LC_ALL", "C").args(["depends", package]).read().unwrap_or_default();
    let names = listing.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
    Ok(names.filter(|name| name.starts_with("linux-")).map(Into::into).collect())
}

/// Downloads the packages only if an earlier run has not.
fn unpacked(directory: &Path, name: &str, packages: &[String]) -> Result<PathBuf> {
    let (tree, partial) = (directory.join(name), directory.join("partial"));
    if tree.exists() {
        return Ok(tree);
    }
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    fs::create_dir_all(&partial)?;
    let mut download = Command::new("apt-get");
    download.current_dir(&partial).args(["download", "-qq", "-oAPT::Sandbox::User=root"]);
    download.args(packages).run()?;
    for archive in fs::read_dir(&partial)?.collect::<Result<Vec<_>, _>>()? {
        Command::new("dpkg-deb").arg("--extract").arg(archive.path()).arg(&partial).run()?;
        fs::remove_file(archive.path())?;
    }
    fs::rename(partial, &tree)?;
    Ok(tree)
}
