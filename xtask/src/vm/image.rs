//! The guest's file system.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::debian::Archive;
use crate::dist;
use crate::shell::{Run, cargo, root};

/// Copied from this machine, with their libraries.
const TOOLS: [&str; 5] = [
    "/usr/bin/perf",
    "/usr/bin/setpriv",
    "/usr/bin/unshare",
    "/usr/bin/systemctl",
    "/usr/lib/systemd/systemd",
];

pub struct Tree(PathBuf);

impl Tree {
    pub fn build(directory: &Path, binary: &Path) -> Result<Self> {
        let tree = Self(directory.join("tree"));
        if tree.0.exists() {
            fs::remove_dir_all(&tree.0)?;
        }
        let package = dist::package(binary, &directory.join("dist"))?;
        Command::new("dpkg-deb").arg("--extract").args([&package, &tree.0]).run()?;
        tree.copy(&Archive::open(directory, None)?.busybox()?, "/bin/busybox".as_ref())?;
        tree.copy(&root().join("tests/vm/init"), "/init".as_ref())?;
        for tool in TOOLS {
            tree.install(tool.as_ref(), tool.as_ref())?;
        }
        let (tests, expected_binary) = test_executables()?;
        tree.install(&tests, "/usr/bin/tests".as_ref())?;
        tree.install(binary, &expected_binary)?;
        for name in ["inject", "spin"] {
            let mut gcc = Command::new("gcc");
            gcc.args(["-O0", "-g", "-no-pie", "-pthread", "-o"])
                .arg(tree.0.join("usr/bin").join(name));
            gcc.arg(root().join(format!("tests/vm/{name}.c"))).run()?;
        }
        Ok(tree)
    }

    pub fn pack(&self, module: &Path, initramfs: &Path) -> Result<()> {
        self.copy(module, "/stand_in.ko".as_ref())?;
        let script = "find . | bin/busybox cpio -o -H newc -R 0:0 >\"$0\" 2>/dev/null";
        Command::new("sh").current_dir(&self.0).args(["-c", script]).arg(initramfs).run()
    }

    fn install(&self, program: &Path, to: &Path) -> Result<()> {
        Command::new("strip").arg("--strip-debug").arg(self.copy(program, to)?).run()?;
        let libraries = Command::new("ldd").arg(program).output()?.stdout;
        for word in String::from_utf8_lossy(&libraries).split_whitespace() {
            if word.starts_with('/') {
                self.copy(word.as_ref(), word.as_ref())?;
            }
        }
        Ok(())
    }

    fn copy(&self, file: &Path, to: &Path) -> Result<PathBuf> {
        let copy = self.0.join(to.strip_prefix("/")?);
        fs::create_dir_all(copy.parent().unwrap_or(&self.0))?;
        fs::copy(file, &copy).with_context(|| format!("the guest needs {}", file.display()))?;
        Ok(copy)
    }
}

/// The end-to-end tests, and the path at which they look for c2c-live.
fn test_executables() -> Result<(PathBuf, PathBuf)> {
    let build = "test --locked --workspace --test end-to-end --no-run";
    let messages = cargo(build).arg("--message-format=json-render-diagnostics").read()?;
    let executable = |name: &str| {
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut named = messages.filter(|message| message["target"]["name"] == name);
        let path = named.find_map(|message| message["executable"].as_str().map(PathBuf::from));
        path.with_context(|| format!("cargo built no {name}"))
    };
    Ok((executable("end-to-end")?, executable("c2c-live")?))
}
