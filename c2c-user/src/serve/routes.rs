//! What each request gets. None changes anything, and only `seconds` is read from one.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use c2c_model::TokenBucket;
use c2c_views::metrics::Dialect;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;

use super::board::{Board, Form, in_memory};
use crate::footprint::thread_cpu_time;

const MAX_SECONDS: u64 = 300;
/// Of the requests that wait for their `seconds`.
const MAX_WAITING: usize = 16;
/// The CPU time that answers may take: so many seconds at once, and so many a second. The metrics
/// have a budget to themselves, so that no other route can cost Prometheus a scrape.
const BUDGET: TokenBucket = TokenBucket::new(1.0, 0.005);

const PPROF: &str = "application/octet-stream";

pub struct Routes {
    board: Rc<Board>,
    is_on_loopback: bool,
    waiting: Semaphore,
    for_metrics: Budget,
    for_others: Budget,
}

struct Refusal(StatusCode, String);

/// With when it was last refilled.
struct Budget(RefCell<(TokenBucket, Instant)>);

impl Routes {
    pub fn new(board: Rc<Board>, address: IpAddr) -> Self {
        Self {
            board,
            is_on_loopback: address.to_canonical().is_loopback(),
            waiting: Semaphore::new(MAX_WAITING),
            for_metrics: Budget::new(),
            for_others: Budget::new(),
        }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, kind, body) = match self.route(&request).await {
            Ok((kind, body)) => (StatusCode::OK, kind, body),
            Err(Refusal(status, why)) => (status, "text/plain; charset=utf-8", (why + "\n").into()),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, kind);
        set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        set(header::CACHE_CONTROL, "no-store");
        if status == StatusCode::METHOD_NOT_ALLOWED {
            set(header::ALLOW, "GET, HEAD");
        } else if status == StatusCode::TOO_MANY_REQUESTS {
            set(header::RETRY_AFTER, "5");
            self.board.count_refusal();
        }
        response
    }

    /// Gives the body, after its type.
    async fn route(&self, request: &Request<Incoming>) -> Result<(&'static str, Bytes), Refusal> {
        self.check(request)?;
        let document = |form| self.for_others.spend(|| self.board.document(form));
        Ok(match request.uri().path() {
            "/metrics" => {
                let dialect = dialect(request);
                (dialect.content_type(), self.for_metrics.spend(|| self.board.metrics(dialect))?)
            }
            "/snapshot" => ("application/json", document(Form::Json)?),
            "/" => ("text/html; charset=utf-8", document(Form::Html)?),
            "/debug/pprof/contention" => match seconds(request.uri().query())? {
                Some(duration) => (PPROF, self.profile(duration).await?),
                None => (PPROF, document(Form::Pprof)?),
            },
            _ => {
                let routes = "The routes are /, /snapshot, /metrics and /debug/pprof/contention.";
                return Err(Refusal(StatusCode::NOT_FOUND, routes.into()));
            }
        })
    }

    fn check(&self, request: &Request<Incoming>) -> Result<(), Refusal> {
        let hosts = request.headers().get_all(header::HOST).into_iter();
        let hosts = hosts.map(|host| Authority::try_from(host.as_bytes()).ok());
        let mut hosts = hosts.chain(request.uri().authority().cloned().map(Some));
        // A web page can point a name of its own at 127.0.0.1, and then read what comes from there.
        let (status, why) = if self.is_on_loopback && !hosts.all(|host| host.is_some_and(is_local))
        {
            (
                StatusCode::FORBIDDEN,
                "On loopback, the Host header must be localhost or a loopback address.",
            )
        } else if !matches!(*request.method(), Method::GET | Method::HEAD) {
            (StatusCode::METHOD_NOT_ALLOWED, "The agent is read-only. Use GET.")
        } else if !request.body().is_end_stream() {
            (StatusCode::PAYLOAD_TOO_LARGE, "A request may have no body.")
        } else {
            return Ok(());
        };
        Err(Refusal(status, why.into()))
    }

    async fn profile(&self, duration: Duration) -> Result<Bytes, Refusal> {
        let _place = self.waiting.try_acquire().map_err(|_| {
            let why = format!("{MAX_WAITING} profiles are under way already. Try again later.");
            Refusal(StatusCode::TOO_MANY_REQUESTS, why)
        })?;
        // A refusal comes before the wait, and not after it.
        self.for_others.spend(|| ())?;
        let profile = self.board.profile(duration).await;
        Ok(self.for_others.overdraw(|| in_memory(|out| profile.write(out))))
    }
}

impl Budget {
    fn new() -> Self {
        Self((BUDGET, Instant::now()).into())
    }

    fn spend<T>(&self, work: impl FnOnce() -> T) -> Result<T, Refusal> {
        let (mut bucket, refilled) = *self.0.borrow();
        bucket.refill(refilled.elapsed());
        self.0.replace((bucket, Instant::now()));
        let why = "Requests have used up their share of CPU time. Ask less often.";
        match bucket.is_empty() {
            true => Err(Refusal(StatusCode::TOO_MANY_REQUESTS, why.into())),
            false => Ok(self.overdraw(work)),
        }
    }

    fn overdraw<T>(&self, work: impl FnOnce() -> T) -> T {
        let (before, result) = (thread_cpu_time(), work());
        self.0.borrow_mut().0.spend(thread_cpu_time().saturating_sub(before).as_secs_f64());
        result
    }
}

fn is_local(authority: Authority) -> bool {
    let host = authority.host();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|it| it.to_canonical().is_loopback())
}

fn dialect(request: &Request<Incoming>) -> Dialect {
    let mut accepted = request.headers().get_all(header::ACCEPT).into_iter();
    match accepted.any(|it| it.to_str().is_ok_and(|it| it.contains("application/openmetrics-text")))
    {
        true => Dialect::OpenMetrics,
        false => Dialect::Classic,
    }
}

fn seconds(query: Option<&str>) -> Result<Option<Duration>, Refusal> {
    let given = query.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("seconds="));
    let parse = |text: &str| match text.parse() {
        Ok(seconds @ 1..=MAX_SECONDS) => Ok(Duration::from_secs(seconds)),
        _ => {
            let why = format!("seconds must be a whole number from 1 to {MAX_SECONDS}.");
            Err(Refusal(StatusCode::BAD_REQUEST, why))
        }
    };
    given.map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_no_stranger_can_own_are_local() {
        let is_local = |host: &str| host.parse().is_ok_and(is_local);
        assert!(
            ["localhost", "LocalHost:80", "127.0.0.1:9622", "127.8.0.1", "[::1]:1"]
                .into_iter()
                .all(is_local)
        );
        let foreign =
            ["example.com", "localhost.example.com", "127.0.0.1.example.com", "10.0.0.1", ""];
        assert!(!foreign.into_iter().chain(["localhost@example.com"]).any(is_local));
    }

    #[test]
    fn work_is_refused_once_it_has_used_up_the_budget() {
        let budget = Budget((TokenBucket::new(1e-9, 0.0), Instant::now()).into());
        let start = thread_cpu_time();
        assert!(
            budget.spend(|| while thread_cpu_time() < start + Duration::from_millis(1) {}).is_ok()
        );
        assert!(matches!(budget.spend(|| ()), Err(Refusal(StatusCode::TOO_MANY_REQUESTS, _))));
    }
}
