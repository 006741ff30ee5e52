//! The process that downloads one file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use c2c_launch::Caller;
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::Settings;
use crate::server::{Candidate, wait_for_parent_to_go};
use crate::wire::{self, Wanted};

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The bytes so far, and in all.
    Progress(u64, Option<u64>),
    Ended(Result<(), Failure>),
}

#[derive(Serialize, Deserialize)]
pub enum Failure {
    Unreachable(String),
    /// A server answered, but not with a file that we can use.
    Refused(String),
}

struct Download<'a> {
    settings: &'a Settings,
    wanted: &'a Wanted,
    /// Where the file is until it has been checked.
    partial: &'a Path,
    parent: &'a File,
}

/// Its `main`.
pub fn fetch() -> anyhow::Result<()> {
    // There is no other thread yet, so this is for the whole process.
    Caller::find().map_or(Ok(()), |caller| caller.become_in_this_thread())?;
    let (settings, wanted): (Settings, Wanted) = wire::receive(io::stdin().lock())?;
    let directory = Path::new(&settings.cache).join(wanted.id.to_string());
    let whole = directory.join(wanted.artifact.name());
    let partial = whole.with_extension(format!("{}.part", std::process::id()));
    let parent = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let download =
        Download { settings: &settings, wanted: &wanted, partial: &partial, parent: &parent };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_for_parent_to_go();
            _ = fs::remove_file(&partial);
            _ = fs::remove_dir(&directory);
            std::process::exit(0)
        });
        let result = (fs::create_dir_all(&directory).map_err(|error| download.unwritable(&error)))
            .and_then(|()| download.by_any_server())
            .and_then(|()| {
                fs::rename(&partial, &whole).map_err(|error| download.unwritable(&error))
            });
        Ok(wire::send(&parent, &Report::Ended(result))?)
    })
}

impl Download<'_> {
    fn by_any_server(&self) -> Result<(), Failure> {
        #[expect(deprecated, reason = "the other provider would add minutes to a first build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
            .timeout_resolve(Some(self.settings.timeout))
            .timeout_connect(Some(self.settings.timeout))
            .timeout_recv_response(Some(self.settings.timeout))
            .timeout_global(Some(self.settings.most_time));
        let (agent, mut failure) = (config.build().new_agent(), None);
        for server in &self.settings.servers {
            match (self.by_server(&agent, server), &failure) {
                (Ok(()), _) => return Ok(()),
                (Err(_), Some(Failure::Refused(_))) => {}
                (Err(new), _) => failure = Some(new),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn by_server(&self, agent: &Agent, server: &str) -> Result<(), Failure> {
        self.report(0, None);
        let url = format!("{server}/buildid/{}/{}", self.wanted.id, self.wanted.artifact.name());
        let body = agent
            .get(url)
            .call()
            .map_err(|error| match error {
                ureq::Error::StatusCode(404) => Failure::Refused("no server has this build".into()),
                ureq::Error::StatusCode(code) => {
                    Failure::Refused(format!("a server answered {code}"))
                }
                ureq::Error::Timeout(_) => Failure::Unreachable(
                    "no answer in time; DEBUGINFOD_TIMEOUT sets the limit".into(),
                ),
                _ => Failure::Unreachable(format!("{error}; check DEBUGINFOD_URLS")),
            })?
            .into_body();
        self.save(body.content_length(), body.into_reader())?;
        let file = File::open(self.partial).and_then(Candidate::new);
        match file.is_ok_and(|file| file.has_build_id(&self.wanted.id.0)) {
            true => Ok(()),
            false => {
                Err(Failure::Refused("what a server sent is damaged, or of another build".into()))
            }
        }
    }

    fn save(&self, length: Option<u64>, mut body: impl Read) -> Result<(), Failure> {
        let mut file = File::create(self.partial).map_err(|error| self.unwritable(&error))?;
        let (mut buffer, mut done) = (vec![0; 1 << 18], 0);
        while length.unwrap_or(0).max(done) <= self.settings.most_bytes {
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
        let limit = HumanBytes(self.settings.most_bytes);
        Err(Failure::Refused(format!("it is over {limit}; DEBUGINFOD_MAXSIZE sets the limit")))
    }

    fn report(&self, done: u64, all: Option<u64>) {
        // If the parent has gone, the other thread is about to end us.
        _ = wire::send(self.parent, &Report::Progress(done, all));
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        let cache = self.settings.cache.display();
        Failure::Unreachable(format!("cannot write in {cache}: {error}; set DEBUGINFOD_CACHE_PATH"))
    }
}
