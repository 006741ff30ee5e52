//! Answers each request. No request changes anything, and `seconds` is the only parameter.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use c2c_model::TokenBucket;
use c2c_sampling::thread_cpu_time;
use c2c_views::metrics::MetricsFormat;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;

use crate::store::{Document, SpellStore, in_memory};

const MAX_SECONDS: u64 = 300;
/// The most requests that may be waiting for their `seconds` to pass.
const MAX_WAITING: usize = 16;
/// The CPU time that answers may take: so many seconds at once, and so many a second. The metrics
/// have a budget to themselves, so that no other route can cost Prometheus a scrape.
const BUDGET: TokenBucket = TokenBucket::new(1.0, 0.005);

const PPROF: &str = "application/octet-stream";

/// The agent's URLs, with the limits on what requests for them may cost.
pub struct Routes {
    store: Rc<SpellStore>,
    is_on_loopback: bool,
    waiting: Semaphore,
    for_metrics: RequestBudget,
    for_others: RequestBudget,
}

/// The status of a request that is refused, and the reason for the client.
struct Refusal(StatusCode, String);

/// The CPU time that answers may still take, and when that was last refilled.
struct RequestBudget(RefCell<(TokenBucket, Instant)>);

impl Routes {
    pub fn new(store: Rc<SpellStore>, address: IpAddr) -> Self {
        Self {
            store,
            is_on_loopback: address.to_canonical().is_loopback(),
            waiting: Semaphore::new(MAX_WAITING),
            for_metrics: RequestBudget::new(),
            for_others: RequestBudget::new(),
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
            self.store.count_refusal();
        }
        response
    }

    /// Returns the content type and the body of the answer.
    async fn route(&self, request: &Request<Incoming>) -> Result<(&'static str, Bytes), Refusal> {
        self.check(request)?;
        let document = |kind| self.for_others.spend(|| self.store.document(kind));
        Ok(match request.uri().path() {
            "/metrics" => {
                let dialect = dialect(request);
                (dialect.content_type(), self.for_metrics.spend(|| self.store.metrics(dialect))?)
            }
            "/snapshot" => ("application/json", document(Document::Json)?),
            "/" => ("text/html; charset=utf-8", document(Document::Html)?),
            "/debug/pprof/contention" => match seconds(request.uri().query())? {
                Some(duration) => (PPROF, self.profile(duration).await?),
                None => (PPROF, document(Document::Pprof)?),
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
        let is_foreign = self.is_on_loopback && !hosts.all(|host| host.is_some_and(is_local));
        let (status, why) = if is_foreign {
            let why = "On loopback, the Host header must be localhost or a loopback address.";
            (StatusCode::FORBIDDEN, why)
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
        let profile = self.store.profile(duration).await;
        Ok(self.for_others.overdraw(|| in_memory(|out| profile.write(out))))
    }
}

impl RequestBudget {
    fn new() -> Self {
        Self((BUDGET, Instant::now()).into())
    }

    /// Does the work and charges its CPU time, unless the budget is used up.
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

    /// Does the work and charges its CPU time, even if the budget is used up.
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

fn dialect(request: &Request<Incoming>) -> MetricsFormat {
    let mut accepted = request.headers().get_all(header::ACCEPT).into_iter();
    let is_open = |kinds: &str| kinds.contains("application/openmetrics-text");
    if accepted.any(|it| it.to_str().is_ok_and(is_open)) {
        MetricsFormat::OpenMetrics
    } else {
        MetricsFormat::Classic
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
        let local = ["localhost", "LocalHost:80", "127.0.0.1:9622", "127.8.0.1", "[::1]:1"];
        assert!(local.into_iter().all(is_local));
        let foreign =
            ["example.com", "localhost.example.com", "127.0.0.1.example.com", "10.0.0.1", ""];
        assert!(!foreign.into_iter().chain(["localhost@example.com"]).any(is_local));
    }

    #[test]
    fn work_is_refused_once_it_has_used_up_the_budget() {
        let budget = RequestBudget((TokenBucket::new(1e-9, 0.0), Instant::now()).into());
        let end = thread_cpu_time() + Duration::from_millis(1);
        assert!(budget.spend(|| while thread_cpu_time() < end {}).is_ok());
        assert!(matches!(budget.spend(|| ()), Err(Refusal(StatusCode::TOO_MANY_REQUESTS, _))));
    }
}
