//! Reads the environment variables that debuginfod's other clients read too.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use c2c_launch::SudoUser;
use serde::{Deserialize, Serialize};

/// The debuginfod servers to ask for debug files, and the limits on each download.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Debuginfod {
    /// Each URL has a scheme, and no slash at its end.
    pub servers: Vec<String>,
    /// A file of headers for each request, such as one with a private server's token.
    pub headers: Option<OsString>,
    pub cache: OsString,
    pub max_bytes: u64,
    /// The time allowed for a connection, and for an answer to start.
    pub timeout: Duration,
    /// The time allowed for a whole file.
    pub max_time: Duration,
}

impl Debuginfod {
    /// Reads the settings. Returns `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        // elfutils also takes words that set its policy on signatures.
        let servers = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let with_scheme = |url: &str| {
            let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
            format!("{}://{}", scheme.to_ascii_lowercase(), rest.trim_end_matches('/'))
        };
        let servers: Vec<_> = servers.map(with_scheme).collect();
        let number = |name| env::var(name).ok()?.parse::<u32>().ok().filter(|it| *it > 0);
        let seconds = |name, usual| Duration::from_secs(number(name).unwrap_or(usual).into());
        let max_bytes = env::var("DEBUGINFOD_MAXSIZE").ok().and_then(|it| it.parse().ok());
        (!servers.is_empty()).then(|| Self {
            servers,
            headers: env::var_os("DEBUGINFOD_HEADERS_FILE").filter(|it| !it.is_empty()),
            cache: cache().into(),
            max_bytes: max_bytes.filter(|bytes| *bytes > 0).unwrap_or(2 << 30),
            timeout: seconds("DEBUGINFOD_TIMEOUT", 20),
            max_time: seconds("DEBUGINFOD_MAXTIME", 600),
        })
    }
}

fn cache() -> PathBuf {
    let path = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    path("DEBUGINFOD_CACHE_PATH").unwrap_or_else(|| {
        let home =
            SudoUser::find().and_then(|caller| Some(caller.account?.dir)).or_else(env::home_dir);
        let caches =
            path("XDG_CACHE_HOME").unwrap_or_else(|| home.unwrap_or_default().join(".cache"));
        caches.join("debuginfod_client")
    })
}
