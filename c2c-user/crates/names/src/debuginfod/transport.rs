//! Asks one server for one file: over HTTP, or in a directory that is laid out like a server.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ureq::http::header::LOCATION;
use ureq::http::{HeaderName, HeaderValue, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::settings::Debuginfod;

const MAX_REDIRECTS: usize = 10;
const NO_SUCH_BUILD: &str = "no server has this build";

/// A file's length, if that is known, and its contents.
pub type Body = (Option<u64>, Box<dyn Read>);

/// An HTTP client with the user's time limits and headers. It also reads `file://` URLs.
pub struct Transport {
    agent: Agent,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Transport {
    pub fn new(settings: &Debuginfod) -> Result<Self, Failure> {
        #[expect(deprecated, reason = "the other provider would add minutes to a first build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
            // Each step of a redirect gets its own proxy and headers.
            .max_redirects(0)
            .timeout_resolve(Some(settings.timeout))
            .timeout_connect(Some(settings.timeout))
            .timeout_recv_response(Some(settings.timeout))
            .timeout_global(Some(settings.max_time));
        let headers = settings.headers.as_ref().map(|path| read_headers(path.as_ref()));
        let headers = headers.transpose()?.unwrap_or_default();
        Ok(Self { agent: config.build().new_agent(), headers })
    }

    pub fn get(&self, url: &str) -> Result<Body, Failure> {
        match url.strip_prefix("file://") {
            Some(path) => from_directory(path.strip_prefix("localhost").unwrap_or(path)),
            None => self.over_http(url),
        }
    }

    fn over_http(&self, url: &str) -> Result<Body, Failure> {
        let first: Uri = url.parse().map_err(|error| unreachable(&error))?;
        let mut uri = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.agent.get(&uri).config().proxy(proxy_for(&uri)?).build();
            // A token is for the server that the user named, and not for one that it points to.
            let is_named = (uri.scheme(), uri.authority()) == (first.scheme(), first.authority());
            let headers = self.headers.iter().filter(|_| is_named);
            let request =
                headers.fold(request, |request, (name, value)| request.header(name, value));
            let response = request.call().map_err(explain)?;
            let location = response.headers().get(LOCATION);
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                let body = response.into_body();
                return Ok((body.content_length(), Box::new(body.into_reader())));
            };
            let nowhere = || Failure::Refused("a server's redirect leads nowhere".into());
            uri = resolve(&uri, location).ok_or_else(nowhere)?;
        }
        Err(Failure::Refused("a server keeps redirecting".into()))
    }
}

fn from_directory(path: &str) -> Result<Body, Failure> {
    let path = Vec::from_iter(percent_encoding::percent_decode_str(path));
    match File::open(OsStr::from_bytes(&path)) {
        Ok(file) => Ok((file.metadata().ok().map(|it| it.len()), Box::new(file))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Failure::Refused(NO_SUCH_BUILD.into()))
        }
        Err(error) => Err(unreachable(&error)),
    }
}

/// Reads a file of `Name: value` lines. Any other line is skipped, as debuginfod's own client skips
/// it.
fn read_headers(path: &Path) -> Result<Vec<(HeaderName, HeaderValue)>, Failure> {
    let text = fs::read_to_string(path).map_err(|error| {
        let path = path.display();
        Failure::Unreachable(format!("cannot read {path}: {error}; check DEBUGINFOD_HEADERS_FILE"))
    })?;
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        name.parse().ok().zip(value.trim().parse().ok())
    };
    Ok(text.lines().filter_map(header).collect())
}

/// Returns the proxy for the URL's own scheme, such as `https_proxy`, or else `all_proxy`.
fn proxy_for(uri: &Uri) -> Result<Option<Proxy>, Failure> {
    let names = [uri.scheme_str().unwrap_or("http"), "all"].map(|it| format!("{it}_proxy"));
    let mut spellings = names.into_iter().flat_map(|name| [name.clone(), name.to_uppercase()]);
    let chosen =
        spellings.find_map(|name| Some((env::var(&name).ok().filter(|it| !it.is_empty())?, name)));
    // ureq's own choice ignores the scheme, but it has read `no_proxy`.
    let is_exempt = Proxy::try_from_env().is_some_and(|it| it.is_no_proxy(uri));
    let proxy = chosen.filter(|_| !is_exempt).map(|(url, name)| {
        Proxy::new(&url).map_err(|error| Failure::Unreachable(format!("{error}; check {name}")))
    });
    proxy.transpose()
}

/// Returns the URL that a `Location` header leads to from `base`.
fn resolve(base: &Uri, location: &HeaderValue) -> Option<Uri> {
    let (location, scheme, host) = (location.to_str().ok()?, base.scheme()?, base.authority()?);
    let whole = match location.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}:{location}"),
        [b'/', ..] => format!("{scheme}://{host}{location}"),
        _ if location.contains("://") => location.into(),
        _ => format!("{scheme}://{host}{}/{location}", base.path().rsplit_once('/')?.0),
    };
    whole.parse().ok()
}

fn explain(error: ureq::Error) -> Failure {
    match error {
        ureq::Error::StatusCode(404) => Failure::Refused(NO_SUCH_BUILD.into()),
        ureq::Error::StatusCode(code @ (401 | 403)) => Failure::Refused(format!(
            "a server answered {code}; DEBUGINFOD_HEADERS_FILE can give it a token"
        )),
        ureq::Error::StatusCode(code) => Failure::Refused(format!("a server answered {code}")),
        ureq::Error::Timeout(_) => {
            Failure::Unreachable("no answer in time; DEBUGINFOD_TIMEOUT sets the limit".into())
        }
        _ => unreachable(&error),
    }
}

fn unreachable(error: &dyn std::error::Error) -> Failure {
    Failure::Unreachable(format!("{error}; check DEBUGINFOD_URLS"))
}

/// Why a download failed. After `Unreachable`, no further download is tried.
#[derive(Serialize, Deserialize)]
pub enum Failure {
    Unreachable(String),
    /// A server answered, but not with a file that we can use.
    Refused(String),
}
