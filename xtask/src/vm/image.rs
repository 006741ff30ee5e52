//! Builds a guest's file system.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::debian::Archive;
use crate::arch::Arch;
use crate::dist;
use crate::shell::{Execute, cargo, empty_dir, release_binary, root};

/// These are copied from this machine, with their libraries.
const TOOLS: [&str; 5] = [
    "/usr/bin/perf",
    "/usr/bin/setpriv",
    "/usr/bin/unshare",
    "/usr/bin/systemctl",
    "/usr/lib/systemd/systemd",
];
const ARM64_LIBRARIES: [&str; 4] =
    ["ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1"];

/// A directory that holds the guest's files, ready to be packed as an initramfs.
pub struct Tree {
    root: PathBuf,
    arch: Arch,
}

impl Tree {
    pub fn build(directory: &Path, arch: Arch, binary: Option<PathBuf>) -> Result<Self> {
        let tree = Self { root: empty_dir(directory.join("tree"))?, arch };
        match arch {
            Arch::X86_64 => tree.fill_for_x86_64(directory, binary)?,
            Arch::Arm64 => tree.fill_for_arm64(binary)?,
        }
        tree.copy(&Archive::open(directory, arch, None)?.busybox()?, "/bin/busybox".as_ref())?;
        tree.copy(&root().join("tests/vm/init"), "/init".as_ref())?;
        Ok(tree)
    }

    pub fn pack(&self, module: Option<&Path>, initramfs: &Path) -> Result<()> {
        if let Some(module) = module {
            self.copy(module, &Path::new("/").join(module.file_name().unwrap_or_default()))?;
        }
        let script = "find . | cpio --quiet -o -H newc -R 0:0 >\"$0\"";
        Command::new("sh").current_dir(&self.root).args(["-c", script]).arg(initramfs).run()
    }

    fn fill_for_x86_64(&self, directory: &Path, binary: Option<PathBuf>) -> Result<()> {
        let binary = &binary.map_or_else(release_binary, Ok)?;
        let build = dist::Artifacts { arch: self.arch, binary, native: binary };
        let package = dist::package(&build, &directory.join("dist"))?;
        Command::new("dpkg-deb").arg("--extract").args([&package, &self.root]).run()?;
        let (tests, expected_binary) =
            test_executables(cargo("test --locked --workspace --test end-to-end --no-run"), &[])?;
        let own = [(&*tests, "/usr/bin/tests".as_ref()), (binary, &*expected_binary)];
        for (program, to) in TOOLS.map(Path::new).map(|it| (it, it)).into_iter().chain(own) {
            self.install(program, to)?;
            let libraries = Command::new("ldd").arg(program).output()?.stdout;
            let words = String::from_utf8_lossy(&libraries);
            for library in words.split_whitespace().filter(|word| word.starts_with('/')) {
                self.copy(library.as_ref(), library.as_ref())?;
            }
        }
        ["inject", "spin"].iter().try_for_each(|name| self.compile(name, "-O0 -no-pie"))
    }

    fn fill_for_arm64(&self, binary: Option<PathBuf>) -> Result<()> {
        // An unoptimised profiler would use up its CPU budget at once. The tests need no speed.
        let build =
            self.arch.cargo("rustc --locked --release --package c2c-live --test end-to-end")?;
        let (tests, built) =
            test_executables(build, &["--", "-Copt-level=0", "-Ccodegen-units=16"])?;
        self.install(&tests, "/usr/bin/tests".as_ref())?;
        // `demo` names its fields from the debug information.
        self.copy(binary.as_ref().unwrap_or(&built), &built)?;
        // The tests look for these from the directory of their package.
        fs::create_dir_all(self.root.join(root().join("c2c-user").strip_prefix("/")?))?;
        for entry in fs::read_dir(root().join("tests/fixtures"))? {
            let fixture = entry?.path();
            fixture.is_file().then(|| self.copy(&fixture, &fixture)).transpose()?;
        }
        for name in ARM64_LIBRARIES {
            let mut gcc = Command::new(self.arch.tool("gcc"));
            let library = gcc.arg(format!("-print-file-name={name}")).read()?;
            self.copy(library.trim().as_ref(), &Path::new("/lib").join(name))?;
        }
        self.compile("pairs", "-O2 -mbranch-protection=standard")
    }

    fn compile(&self, name: &str, flags: &str) -> Result<()> {
        let mut gcc = Command::new(self.arch.tool("gcc"));
        gcc.args(flags.split(' ')).args(["-g", "-pthread", "-o"]);
        let source = root().join(format!("tests/vm/{name}.c"));
        gcc.arg(self.root.join("usr/bin").join(name)).arg(source).run()
    }

    fn install(&self, program: &Path, to: &Path) -> Result<()> {
        let copy = self.copy(program, to)?;
        Command::new(self.arch.tool("strip")).arg("--strip-debug").arg(copy).run()
    }

    fn copy(&self, file: &Path, to: &Path) -> Result<PathBuf> {
        let copy = self.root.join(to.strip_prefix("/")?);
        fs::create_dir_all(copy.parent().unwrap_or(&self.root))?;
        fs::copy(file, &copy).with_context(|| format!("the guest needs {}", file.display()))?;
        Ok(copy)
    }
}

/// Builds the end-to-end tests. Returns their path, and the path at which they look for c2c-live.
fn test_executables(mut build: Command, last: &[&str]) -> Result<(PathBuf, PathBuf)> {
    let messages = build.arg("--message-format=json-render-diagnostics").args(last).read()?;
    let executable = |name: &str| {
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut named = messages.filter(|message| message["target"]["name"] == name);
        let path = named.find_map(|message| message["executable"].as_str().map(PathBuf::from));
        path.with_context(|| format!("cargo built no {name}"))
    };
    Ok((executable("end-to-end")?, executable("c2c-live")?))
}
