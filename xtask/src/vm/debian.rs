//! Fetches Debian's packages, which are unpacked under target/ and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::shell::{Execute, empty_dir, root};

const MIRROR: &str = "http://deb.debian.org/debian";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A source of packages: one Debian suite, for one architecture.
pub struct Archive {
    directory: PathBuf,
    /// The options that point apt at it.
    options: Vec<String>,
}

impl Archive {
    /// Opens a suite, by default this machine's. Another suite or architecture gets package lists
    /// of its own, so that this machine's apt is left as it is.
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
        Ok(self.package("busybox", "busybox-static")?.join("bin/busybox"))
    }

    /// Fetches QEMU for Arm64 guests. It uses the libraries of this machine's own QEMU.
    pub fn qemu_for_arm64(&self) -> Result<PathBuf> {
        Ok(self.package("qemu", "qemu-system-arm")?.join("usr/bin/qemu-system-aarch64"))
    }

    fn package(&self, name: &str, package: &str) -> Result<PathBuf> {
        self.unpacked(name, |into| self.download(&[package.into()], into))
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

    /// Returns a directory of unpacked packages. It calls `download` only if no earlier run has.
    fn unpacked(&self, name: &str, download: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let tree = self.directory.join(name);
        if tree.exists() {
            return Ok(tree);
        }
        let partial = empty_dir(self.directory.join("partial"))?;
        download(&partial)?;
        for archive in fs::read_dir(&partial)?.collect::<Result<Vec<_>, _>>()? {
            Command::new("dpkg-deb").arg("--extract").arg(archive.path()).arg(&partial).run()?;
            fs::remove_file(archive.path())?;
        }
        fs::rename(partial, &tree)?;
        Ok(tree)
    }
}

/// Says which of Debian's kernels to boot.
pub struct KernelSpec {
    pub arch: Arch,
    pub name: &'static str,
    /// The Debian suite, unless that is Debian 12.
    pub suite: Option<&'static str>,
    /// The end of the names of its meta-packages.
    pub flavour: &'static str,
    /// The module of tests/vm that its tests load.
    pub module: Option<&'static str>,
}

impl KernelSpec {
    /// Describes a kernel of Debian 12. On x86-64, its tests load the module that stands in for a
    /// PMU.
    pub const fn new(arch: Arch, name: &'static str, flavour: &'static str) -> Self {
        let module = if matches!(arch, Arch::X86_64) { Some("stand_in") } else { None };
        Self { arch, name, suite: None, flavour, module }
    }
}

/// A kernel that has been downloaded and unpacked.
pub struct DebianKernel {
    pub spec: &'static KernelSpec,
    pub release: String,
    tree: PathBuf,
}

impl DebianKernel {
    /// Downloads whichever kernel the meta-packages point to today.
    pub fn fetch(directory: &Path, spec: &'static KernelSpec) -> Result<Self> {
        let archive = Archive::open(directory, spec.arch, spec.suite)?;
        let meta = format!("linux-image-{}", spec.flavour);
        let image = archive.linux_dependencies(&meta)?.pop().with_context(|| {
            format!("apt knows no {meta}: this task needs Debian 12, and `apt-get update`")
        })?;
        let release = image.trim_start_matches("linux-image-").to_owned();
        let download = |into: &Path| {
            archive.download(&[image], into)?;
            if spec.module.is_none() {
                return Ok(());
            }
            let headers = format!("linux-headers-{release}");
            let needs = archive.linux_dependencies(&headers)?;
            let needed =
                |part| Vec::from_iter(needs.iter().filter(|it| it.contains(part)).cloned());
            archive.download(&[needed("-common"), vec![headers]].concat(), into)?;
            // These are programs, and run here.
            Archive::open(directory, Arch::HOST, spec.suite)?.download(&needed("-kbuild"), into)
        };
        Ok(Self { spec, tree: archive.unpacked(&release, download)?, release })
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
        let tools = self.spec.arch.tool("");
        make.args([format!("CC={tools}gcc"), format!("CROSS_COMPILE={tools}")]);
        make.args((self.spec.arch == Arch::Arm64).then_some("ARCH=arm64"));
        make.args(["--silent", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", "-C"]).arg(headers);
        make.arg(format!("M={}", build.display())).run()?;
        Ok(build.join(format!("{name}.ko")))
    }
}
