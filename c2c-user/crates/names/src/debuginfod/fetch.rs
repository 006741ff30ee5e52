//! Runs the process that downloads one file, and the one that checks that file within a sandbox.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use c2c_launch::{SudoUser, sandbox};
use c2c_model::BuildId;
use c2c_names_wire::{MissingFile, Opened, receive, receive_opened, send, send_opened};
use c2c_symbols::ElfCandidate;
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};

use super::settings::Debuginfod;
use super::transport::{Failure, Transport};
use crate::helper::{CHECK_ARGUMENT, HelperProcess, own_socket};

/// A message from the downloader to the client.
#[derive(Serialize, Deserialize)]
pub enum FetchStatus {
    /// The number of bytes so far, and the file's length if that is known.
    Progress(u64, Option<u64>),
    Ended(Result<(), Failure>),
}

struct Download<'a> {
    settings: &'a Debuginfod,
    missing: &'a MissingFile,
    /// Where the file is until it has been checked.
    partial: &'a Path,
    parent: &'a UnixStream,
    checker: &'a UnixStream,
}

/// Runs the checker process. It says of each file that it is sent whether that is of the wanted
/// build.
pub fn check() -> anyhow::Result<()> {
    sandbox::enter()?;
    let parent = own_socket()?;
    let id: BuildId = receive(&parent)?;
    while let Opened::File(file) = receive_opened(&parent)? {
        send(&parent, &ElfCandidate::new(file).is_ok_and(|file| file.has_build_id(&id.0)))?;
    }
    Ok(())
}

/// Runs the downloader process, which fetches one file into the cache.
pub fn fetch() -> anyhow::Result<()> {
    let parent = own_socket()?;
    let (settings, missing): (Debuginfod, MissingFile) = receive(&parent)?;
    let checker = HelperProcess::start(HelperProcess::confined(CHECK_ARGUMENT), settings.timeout)?;
    send(&checker.socket, &missing.id)?;
    // There is no other thread yet, so this is for the whole process.
    SudoUser::find().map_or(Ok(()), |caller| caller.become_in_this_thread())?;
    let directory = Path::new(&settings.cache).join(missing.id.to_string());
    let whole = directory.join(missing.artifact.name());
    let partial = whole.with_extension(format!("{}.part", std::process::id()));
    let (settings, missing, partial, parent) = (&settings, &missing, &*partial, &parent);
    let download = Download { settings, missing, partial, parent, checker: &checker.socket };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            c2c_launch::wait_for_hang_up(io::stdin());
            _ = fs::remove_file(partial);
            _ = fs::remove_dir(&directory);
            std::process::exit(0)
        });
        let unwritable = |error| download.unwritable(&error);
        let result = (fs::create_dir_all(&directory).map_err(unwritable))
            .and_then(|()| download.by_any_server())
            .and_then(|()| fs::rename(partial, &whole).map_err(unwritable));
        Ok(send(parent, &FetchStatus::Ended(result))?)
    })
}

impl Download<'_> {
    fn by_any_server(&self) -> Result<(), Failure> {
        let (transport, mut failure) = (Transport::new(self.settings)?, None);
        for server in &self.settings.servers {
            match (self.by_server(&transport, server), &failure) {
                (Ok(()), _) => return Ok(()),
                (Err(_), Some(Failure::Refused(_))) => {}
                (Err(new), _) => failure = Some(new),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn by_server(&self, transport: &Transport, server: &str) -> Result<(), Failure> {
        self.report(0, None);
        let url = format!("{server}/buildid/{}/{}", self.missing.id, self.missing.artifact.name());
        let (length, body) = transport.get(&url)?;
        self.save(length, body)?;
        let sent = send_opened(self.checker, File::open(self.partial).map(Opened::File));
        let is_sound = sent.and_then(|()| receive(self.checker)).unwrap_or(false);
        let why = "what a server sent is damaged, or of another build";
        if is_sound { Ok(()) } else { Err(Failure::Refused(why.into())) }
    }

    fn save(&self, length: Option<u64>, mut body: impl Read) -> Result<(), Failure> {
        let mut file = File::create(self.partial).map_err(|error| self.unwritable(&error))?;
        let (mut buffer, mut done) = (vec![0; 1 << 18], 0);
        while length.unwrap_or(0).max(done) <= self.settings.max_bytes {
            let count = body.read(&mut buffer).map_err(|error| {
                Failure::Refused(format!(
                    "the download broke off ({error}); DEBUGINFOD_MAXTIME limits its time"
                ))
            })?;
            if count == 0 {
                return Ok(());
            }
            file.write_all(&buffer[..count]).map_err(|error| self.unwritable(&error))?;
            done += count as u64;
            self.report(done, length);
        }
        let limit = HumanBytes(self.settings.max_bytes);
        Err(Failure::Refused(format!("it is over {limit}; DEBUGINFOD_MAXSIZE sets the limit")))
    }

    fn report(&self, done: u64, all: Option<u64>) {
        // If the parent has gone, the other thread is about to end us.
        _ = send(self.parent, &FetchStatus::Progress(done, all));
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        let cache = self.settings.cache.display();
        Failure::Unreachable(format!("cannot write in {cache}: {error}; set DEBUGINFOD_CACHE_PATH"))
    }
}
