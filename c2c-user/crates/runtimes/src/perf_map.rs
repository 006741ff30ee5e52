//! Names JIT code from the perf map files that its compiler writes.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use c2c_model::{Address, CodeName, Language, Pid, Text};
use c2c_names_wire::{ChildSetup, FileAccess, FileRequest, JitSource, Reason};
use c2c_symbols::by_symbol;

const MAX_MAP_BYTES: u64 = 256 << 20;
const MAX_NAME_BYTES: usize = 1024;
const MAX_MAPS: usize = 8;
/// File times and process start times are both coarse.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// The perf maps that have been read lately. Each lists the functions that one process has
/// compiled.
pub struct PerfMaps {
    files: FileAccess,
    debug_dirs: Vec<OsString>,
    /// Whether the run is over, so that its processes cannot be asked.
    is_past: bool,
    /// The most recently loaded comes last.
    maps: Vec<PerfMap>,
}

struct PerfMap {
    /// The file's device, inode, length and time of last change.
    version: (u64, u64, u64, Option<SystemTime>),
    functions: Vec<(Range<u64>, Text)>,
}

impl PerfMaps {
    pub fn new(setup: &ChildSetup, files: FileAccess) -> Self {
        let debug_dirs = setup.debug_dirs.clone();
        Self { files, debug_dirs, is_past: !setup.origin.is_live(), maps: Vec::new() }
    }

    /// Names JIT code from its process's perf map. `unread` says why a JVM did not name the code
    /// itself.
    pub fn name(
        &mut self,
        pid: Pid,
        process: Option<&JitSource>,
        address: Address,
        unread: Option<Reason>,
    ) -> CodeName {
        let java = unread.is_some();
        let found = self.open(pid, process).and_then(|file| self.load(file)).and_then(|map| {
            // A later entry replaces an earlier one at the same address.
            let function = map.functions.iter().rfind(|(range, _)| range.contains(&address.0));
            Ok(function.ok_or("its perf map does not list this code")?.1.clone())
        });
        let remedy = match (self.is_past, java) {
            (true, _) => format!("put its perf-{pid}.map in a --debug-dir"),
            (_, true) => format!("run `jcmd {pid} Compiler.perfmap`, or start java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"),
            _ => "turn on its perf map (node --perf-basic-prof, DOTNET_PerfMapEnabled=1, `jcmd PID Compiler.perfmap`)".into(),
        };
        let why = found.as_ref().err().map(|why| unread.as_ref().unwrap_or(why));
        CodeName {
            unnamed: why.map(|why| format!("JIT code: {why}; {remedy}").into()),
            language: java.then_some(Language::Java),
            ..found.as_deref().map(by_symbol).unwrap_or_default()
        }
    }

    fn open(&self, pid: Pid, process: Option<&JitSource>) -> Result<File, Reason> {
        let Some(process) = process else {
            // A map in /tmp may be another process's, so the user has to vouch for one.
            let name = || format!("perf-{pid}.map").into();
            return (self.debug_dirs.iter().filter(|_| self.is_past))
                .find_map(|dir| self.files.open(FileRequest::InSearchDir(dir.clone(), name())).ok())
                .ok_or_else(|| "no perf map".into());
        };
        let path = process.perf_map();
        let unreadable = |error: std::io::Error| {
            format!("{path}: {}", error.to_string().split(" (os").next().unwrap_or_default())
        };
        let file = self.files.open(FileRequest::PerfMap(process.clone())).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if process.view.owner.as_ref().map(|owner| owner.uid) != Some(metadata.uid()) {
            return Err(format!("{path} belongs to another user").into());
        }
        let modified = metadata.modified().map_err(unreadable)?;
        if process.started.duration_since(modified).is_ok_and(|age| age > CLOCK_SLACK) {
            return Err(format!("{path} is older than the process").into());
        }
        Ok(file)
    }

    fn load(&mut self, file: File) -> Result<&PerfMap, Reason> {
        let metadata = file.metadata().map_err(|error| error.to_string())?;
        let version = (metadata.dev(), metadata.ino(), metadata.len(), metadata.modified().ok());
        if metadata.len() > MAX_MAP_BYTES {
            return Err(format!("its perf map is over {} MB", MAX_MAP_BYTES >> 20).into());
        }
        if !self.maps.iter().any(|map| map.version == version) {
            let mut bytes = Vec::new();
            file.take(metadata.len()).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
            self.maps.retain(|map| (map.version.0, map.version.1) != (version.0, version.1));
            self.maps.drain(..self.maps.len().saturating_sub(MAX_MAPS));
            self.maps.push(PerfMap { version, functions: parse(&bytes) });
        }
        self.maps.iter().find(|map| map.version == version).ok_or_else(|| "no perf map".into())
    }
}

/// Parses lines of `START SIZE name`, with numbers in hexadecimal. Any other line is skipped.
fn parse(bytes: &[u8]) -> Vec<(Range<u64>, Text)> {
    let number = |digits| {
        u64::from_str_radix(str::from_utf8(digits).ok()?.trim_start_matches("0x"), 16).ok()
    };
    let lines = bytes.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut parts = line.trim_ascii().splitn(3, |&byte| byte == b' ');
        let (start, size, name) = (number(parts.next()?)?, number(parts.next()?)?, parts.next()?);
        Some((start..start.checked_add(size)?, name.get(..MAX_NAME_BYTES).unwrap_or(name).into()))
    });
    lines.collect()
}
