//! Compiling a workload, once, into `target/workloads`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::{Layout, Workload};

/// A built workload.
#[derive(Clone, Debug)]
pub struct Program {
    /// The executable and its arguments, all but the seconds.
    words: Vec<OsString>,
}

impl Program {
    pub fn command_line(&self, seconds: f64) -> Vec<OsString> {
        self.words.iter().cloned().chain([seconds.to_string().into()]).collect()
    }

    pub fn command(&self, seconds: f64) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.command_line(seconds)[1..]);
        command
    }

    /// Runs it, and returns its useful operations a second.
    pub fn rate(&self, seconds: f64) -> Result<f64> {
        let printed = run(&mut self.command(seconds))?;
        let rate = printed.trim().strip_suffix(" operations/s").and_then(|rate| rate.parse().ok());
        rate.with_context(|| format!("{:?} printed no rate: {printed}", self.words))
    }
}

impl Workload {
    /// The program that builds it, which has to be installed.
    pub fn compiler(&self) -> &'static str {
        match self.source.rsplit('.').next() {
            Some("cpp") => "g++",
            Some("rs") => "rustc",
            Some("go") => "go",
            Some("java") => "javac",
            _ => "gcc",
        }
    }

    /// A workload and its twin have the same file name, in different directories.
    pub fn build(&self, layout: Layout) -> Result<Program> {
        let padded = layout == Layout::Padded;
        if padded && !self.has_twin() {
            bail!("{} has no padded twin", self.name);
        }
        let directory = self.directory(if padded { "padded" } else { "as-written" })?;
        let lock = File::create(directory.join("lock"))?;
        lock.lock()?;

        let mut steps = self.steps(&directory, padded);
        let (stamp, inputs) = (directory.join("stamp"), self.fingerprint(&steps)?);
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&inputs) {
            for step in &mut steps {
                run(step.current_dir(sources()))?;
            }
            fs::write(stamp, inputs)?;
        }
        Ok(Program { words: self.words(&directory, padded) })
    }

    /// Builds it as written from a copy of its sources, which `edit` is given to change.
    pub(super) fn build_edited(&self, edit: impl FnOnce(&Path) -> Result<()>) -> Result<Program> {
        let directory = self.directory("edited")?;
        let copy = directory.join("sources");
        for source in ["c/harness.h", self.source].into_iter().chain(self.library) {
            fs::create_dir_all(copy.join(source).with_file_name(""))?;
            fs::copy(sources().join(source), copy.join(source))?;
        }
        edit(&copy)?;
        for step in &mut self.steps(&directory, false) {
            run(step.current_dir(&copy))?;
        }
        Ok(Program { words: self.words(&directory, false) })
    }

    fn directory(&self, variant: &str) -> Result<PathBuf> {
        let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
        let directory = repository().join(target).join("workloads").join(variant).join(self.name);
        fs::create_dir_all(&directory)?;
        Ok(directory)
    }

    fn steps(&self, directory: &Path, padded: bool) -> Vec<Command> {
        let native = |compiler, source, output| {
            let mut command = Command::new(compiler);
            command.args(["-O2", "-g", "-pthread", source, "-Wl,-rpath,$ORIGIN", "-L"]);
            command.arg(directory).arg("-o").arg(directory.join(output));
            command.args(padded.then_some("-DPADDED"));
            command
        };
        let library = self.library.map(|source| {
            let mut command = native("gcc", source, "libworkload.so");
            command.args(["-shared", "-fPIC"]);
            command
        });
        let mut command = Command::new(self.compiler());
        match self.compiler() {
            "rustc" => {
                command.args(["--edition=2024", "-O", "-g", self.source]);
                command.args(padded.then_some("--cfg=padded"));
                command.arg("-o").arg(directory.join(self.name));
            }
            "go" => {
                command.args(["build", "-o"]).arg(directory.join(self.name));
                command.args([self.source, "go/harness.go"]);
                command.arg(if padded { "go/padded.go" } else { "go/packed.go" });
                command.env("GOCACHE", directory.join("../../go-cache"));
            }
            "javac" => {
                command.arg("--add-exports=java.base/jdk.internal.vm.annotation=ALL-UNNAMED");
                command.args([self.source, "java/Harness.java", "-d"]).arg(directory);
            }
            compiler => command = native(compiler, self.source, self.name),
        }
        command.args(self.flags.split_whitespace());
        library.into_iter().chain([command]).collect()
    }

    fn words(&self, directory: &Path, padded: bool) -> Vec<OsString> {
        let Some(class) = self.source.strip_prefix("java/").and_then(|s| s.strip_suffix(".java"))
        else {
            return vec![directory.join(self.name).into()];
        };
        let twin = ["-Dpadded=true", "-XX:-RestrictContended"].into_iter().filter(|_| padded);
        let words = ["java"].into_iter().chain(twin).chain(["-cp"]).map(OsString::from);
        words.chain([directory.into(), class.into()]).collect()
    }

    /// Returns a hash of the commands and the sources.
    fn fingerprint(&self, steps: &[Command]) -> Result<String> {
        let harnesses = ["c/harness.h", "rust/harness.rs", "go/harness.go", "java/Harness.java"];
        let mut hasher = DefaultHasher::new();
        format!("{steps:?}").hash(&mut hasher);
        for source in harnesses.into_iter().chain([self.source]).chain(self.library) {
            fs::read(sources().join(source)).context(source)?.hash(&mut hasher);
        }
        Ok(hasher.finish().to_string())
    }
}

/// Both packages that include this module are one level down.
fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

fn sources() -> PathBuf {
    repository().join("tests/workloads")
}

fn run(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot start {:?}; is it installed?", command.get_program()))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {}\n{errors}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
