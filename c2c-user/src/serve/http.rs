//! Connections, and the limits on them. Each carries one request.

use std::convert::Infallible;
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use c2c_model::Bucket;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::resource::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::board::Board;
use super::routes::Routes;

/// Or a quarter of the descriptors, which leaves the rest to perf events and held files.
const MOST_CONNECTIONS: u64 = 512;
/// So many are accepted at once, and then so many a second. Any more wait in the kernel's queue.
const ARRIVALS: Bucket = Bucket::new(1024.0, 200.0);
const BACKLOG: u32 = 1024;
/// Of a request's line and headers. It is the least that hyper allows.
const MOST_BYTES: usize = 8192;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const TIME_TO_READ: Duration = Duration::from_secs(10);
/// Before another try, when no connection can be accepted.
const PAUSE: Duration = Duration::from_millis(50);

const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 5\r\n\
    content-type: text/plain\r\n\r\nToo many connections are open. Try again later.\n";

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| {
        let fix = match error.kind() {
            ErrorKind::AddrInUse => "Stop what has that port, or give --listen another",
            ErrorKind::PermissionDenied => "Give --listen a port above 1023",
            _ => "Give --listen an address of this machine",
        };
        anyhow!("cannot listen on {address}: {error}. {fix}.")
    })
}

/// Returns only if it cannot start.
pub async fn serve(listener: TcpListener, board: Rc<Board>) -> Error {
    let routes = match listener.local_addr() {
        Ok(address) => Rc::new(Routes::new(Rc::clone(&board), address.ip())),
        Err(error) => return error.into(),
    };
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS.min(descriptors / 4) as usize));
    let (mut arrivals, mut refilled) = (ARRIVALS, Instant::now());
    loop {
        arrivals.refill(std::mem::replace(&mut refilled, Instant::now()).elapsed());
        let accepted = if arrivals.is_empty() { None } else { listener.accept().await.ok() };
        let Some((stream, _)) = accepted else {
            sleep(PAUSE).await;
            continue;
        };
        arrivals.spend(1.0);
        match Arc::clone(&room).try_acquire_owned() {
            Ok(place) => {
                let routes = Rc::clone(&routes);
                tokio::task::spawn_local(async move { (converse(stream, &routes).await, place) });
            }
            Err(_) => {
                board.count_refusal();
                // A new socket has room for this, so it does not wait.
                _ = stream.into_std().and_then(|mut stream| stream.write_all(TOO_MANY));
            }
        }
    }
}

async fn converse(stream: TcpStream, routes: &Routes) {
    let answered = tokio::sync::Notify::new();
    let answer = service_fn(|request| async {
        let response = routes.answer(request).await;
        answered.notify_one();
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(TIME_TO_ASK);
    http.max_buf_size(MOST_BYTES).keep_alive(false);
    let reader_is_late = async {
        answered.notified().await;
        sleep(TIME_TO_READ).await;
    };
    tokio::select! {
        // What a client does wrong is not for the log, which it could fill.
        _ = http.serve_connection(TokioIo::new(stream), answer) => {}
        () = reader_is_late => {}
    }
}
