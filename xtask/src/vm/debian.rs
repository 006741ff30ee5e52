//! Debian's packages, unpacked under target/ and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::shell::{Execute, root};

const MIRROR: &str = "http://deb.debian.org/debian";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Where packages come from.
pub struct Archive {
    directory: PathBuf,
    /// For apt.
    options: Vec<String>,
}

impl Archive {
    /// Without a suite, that of this machine. Another, or another architecture, gets lists of its
    /// own, so that this machine's apt is left as it is.
    pub fn open(directory: &Path, arch: Arch, suite: Option<&str>) -> Result<Self> {
        let mut archive = Self { directory: directory.into(), options: Vec::new() };
        let Some(suite) = suite.or((arch != Arch::HOST).then_some("bookworm")) else {
            return Ok(archive);
        };
        let state = directory.join(suite).join(arch.debian());
        fs::create_dir_all(state.join("partial"))?;
        let sources = directory.join(format!("{suite}.list"));
        fs::write(&sources, format!("deb [signed-by={KEYRING}] {MIRROR} {suite} main\n"))?;
        archive.options = vec![
            format!("-oDir::Etc::SourceList={}", sources.display()),
            format!("-oDir::State::Lists={}", state.display()),
            format!("-oAPT::Architecture={}", arch.debian()),
            format!("-oAPT::Architectures={}", arch.debian()),
            "-oDir::Etc::SourceParts=-".into(),
            "-oDir::State::Status=/dev/null".into(),
            "-oDir::Cache::pkgcache=".into(),
            "-oDir::Cache::srcpkgcache=".into(),
        ];
        archive.apt("apt-get").args(["update", "-qq", "--error-on=any"]).run()?;
        Ok(archive)
    }

    pub fn busybox(&self) -> Result<PathBuf> {
        Ok(self
            .unpacked("busybox", |into| self.download(&["busybox-static".into()], into))?
            .join("bin/busybox"))
    }

    /// Its libraries are those of this machine's own QEMU.
    pub fn qemu_for_arm64(&self) -> Result<PathBuf> {
        let tree =
            self.unpacked("qemu", |into| self.download(&["qemu-system-arm".into()], into))?;
        Ok(tree.join("usr/bin/qemu-system-aarch64"))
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

    fn download(&self, packages: &[String], into: &Path) -> Result<()> {
        self.apt("apt-get").current_dir(into).args(["download", "-qq"]).args(packages).run()
    }

    /// Downloads its packages only if an earlier run has not.
    fn unpacked(&self, name: &str, download: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let (tree, partial) = (self.directory.join(name), self.directory.join("partial"));
        if tree.exists() {
            return Ok(tree);
        }
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir_all(&partial)?;
        download(&partial)?;
        for archive in fs::read_dir(&partial)?.collect::<Result<Vec<_>, _>>()? {
            Command::new("dpkg-deb").arg("--extract").arg(archive.path()).arg(&partial).run()?;
            fs::remove_file(archive.path())?;
        }
        fs::rename(partial, &tree)?;
        Ok(tree)
    }
}

/// Which of Debian's kernels to boot.
pub struct Choice {
    pub arch: Arch,
    pub name: &'static str,
    /// Unless it is Debian 12.
    pub suite: Option<&'static str>,
    /// How the names of its meta-packages end.
    pub flavour: &'static str,
    /// The module of tests/vm that its tests load.
    pub module: Option<&'static str>,
}

pub struct Kernel {
    pub choice: &'static Choice,
    pub release: String,
    tree: PathBuf,
}

impl Kernel {
    /// Whichever kernel the meta-packages point to today.
    pub fn fetch(directory: &Path, choice: &'static Choice) -> Result<Self> {
        let archive = Archive::open(directory, choice.arch, choice.suite)?;
        let meta = format!("linux-image-{}", choice.flavour);
        let image = archive.linux_dependencies(&meta)?.pop().with_context(|| {
            format!("apt knows no {meta}: this task needs Debian 12, and `apt-get update`")
        })?;
        let release = image.trim_start_matches("linux-image-").to_owned();
        let download = |into: &Path| {
            archive.download(&[image], into)?;
            if choice.module.is_none() {
                return Ok(());
            }
            let headers = format!("linux-headers-{release}");
            let needs = archive.linux_dependencies(&headers)?;
            let needed =
                |part| Vec::from_iter(needs.iter().filter(|it| it.contains(part)).cloned());
            archive.download(&[needed("-common"), vec![headers]].concat(), into)?;
            // These are programs, and run here.
            Archive::open(directory, Arch::HOST, choice.suite)?.download(&needed("-kbuild"), into)
        };
        Ok(Self { choice, tree: archive.unpacked(&release, download)?, release })
    }

    pub fn image(&self) -> PathBuf {
        self.tree.join(format!("boot/vmlinuz-{}", self.release))
    }

    pub fn build_module(&self, name: &str) -> Result<PathBuf> {
        let headers = self.tree.join(format!("usr/src/linux-headers-{}", self.release));
        // The package's Makefile includes the common one by its installed path.
        let makefile = fs::read_to_string(headers.join("Makefile"))?;
        let moved = makefile.replace(" /usr/src/", &format!(" {}/usr/src/", self.tree.display()));
        fs::write(headers.join("Makefile"), moved)?;

        let build = self.tree.join(name);
        fs::create_dir_all(&build)?;
        fs::write(build.join("Kbuild"), format!("obj-m := {name}.o\n"))?;
        fs::copy(root().join(format!("tests/vm/{name}.c")), build.join(format!("{name}.c")))?;
        let mut make = Command::new("make");
        // An older kernel asks for the compiler of its own release.
        let tools = self.choice.arch.tool("");
        make.args([format!("CC={tools}gcc"), format!("CROSS_COMPILE={tools}")]);
        make.args((self.choice.arch == Arch::Arm64).then_some("ARCH=arm64"));
        make.args(["--silent", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", "-C"]).arg(headers);
        make.arg(format!("M={}", build.display())).run()?;
        Ok(build.join(format!("{name}.ko")))
    }
}
