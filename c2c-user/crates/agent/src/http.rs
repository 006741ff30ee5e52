//! Accepts connections, and limits them. Each carries one request. When no more are allowed, the
//! oldest connection gives way to the newest, so slow clients cannot keep a scrape out.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use c2c_model::TokenBucket;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::resource::{Resource, getrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};

use crate::routes::Routes;
use crate::store::SpellStore;

/// Connections also get at most a quarter of the file descriptors, which leaves the rest to perf
/// events and held files.
const MAX_CONNECTIONS: u64 = 512;
/// So many are accepted at once, and then so many a second. Any more wait in the kernel's queue,
/// which at this rate takes no longer than a second.
const ARRIVALS: TokenBucket = TokenBucket::new(1024.0, 1024.0);
const BACKLOG: u32 = 1024;
/// The most bytes in a request's line and headers. It is the least that hyper allows.
const MAX_BYTES: usize = 8192;
const TIME_TO_ASK: Duration = Duration::from_secs(5);
const TIME_TO_READ: Duration = Duration::from_secs(10);
/// Closing a socket with unread bytes resets it, and the client may lose its answer. So up to this
/// much more is read and thrown away, for up to this long.
const LINGER: (usize, Duration) = (64 << 10, Duration::from_secs(1));
/// How long to wait before another try, when no connection can be accepted.
const PAUSE: Duration = Duration::from_millis(50);

const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 5\r\n\
    content-type: text/plain\r\ncontent-length: 48\r\n\r\n\
    Too many connections are open. Try again later.\n";

/// How far a connection has got with its request.
#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Asking,
    /// The client waits for us, as for a profile of some seconds. Only a few may do so, and none of
    /// them gives way.
    Waiting,
    Answered,
}

#[derive(Default)]
struct Connection {
    stage: Cell<Stage>,
    must_give_way: Notify,
}

/// The open connections, oldest first.
#[derive(Default)]
struct Connections(Vec<Weak<Connection>>);

impl Connections {
    fn add(&mut self) -> Rc<Connection> {
        let connection = Rc::default();
        self.0.retain(|it| it.strong_count() > 0);
        self.0.push(Rc::downgrade(&connection));
        connection
    }

    fn displace_oldest(&self) {
        let mut open = self.0.iter().filter_map(Weak::upgrade);
        if let Some(oldest) = open.find(|it| it.stage.get() != Stage::Waiting) {
            oldest.must_give_way.notify_one();
        }
    }
}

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

/// Answers requests for ever. It returns only if it cannot start.
pub async fn serve(listener: TcpListener, store: Rc<SpellStore>) -> Error {
    let routes = match listener.local_addr() {
        Ok(address) => Rc::new(Routes::new(Rc::clone(&store), address.ip())),
        Err(error) => return error.into(),
    };
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS.min(descriptors / 4) as usize));
    let (mut arrivals, mut refilled, mut connections) =
        (ARRIVALS, Instant::now(), Connections::default());
    loop {
        arrivals.refill(std::mem::replace(&mut refilled, Instant::now()).elapsed());
        let accepted = if arrivals.is_empty() { None } else { listener.accept().await.ok() };
        let Some((mut stream, _)) = accepted else {
            sleep(PAUSE).await;
            continue;
        };
        arrivals.spend(1.0);
        if room.available_permits() == 0 {
            connections.displace_oldest();
        }
        let Ok(place) = Arc::clone(&room).acquire_owned().await else { continue };
        let (connection, routes, store) =
            (connections.add(), Rc::clone(&routes), Rc::clone(&store));
        tokio::task::spawn_local(async move {
            tokio::select! {
                // A request that has come is answered first.
                biased;
                () = handle_connection(&mut stream, &connection.stage, &routes) => {}
                () = connection.must_give_way.notified() => if connection.stage.get() != Stage::Answered {
                    store.count_refusal();
                    _ = refuse(stream);
                }
            }
            drop(place);
        });
    }
}

async fn handle_connection(stream: &mut TcpStream, stage: &Cell<Stage>, routes: &Routes) {
    let answered = Notify::new();
    let answer = service_fn(|request| async {
        stage.set(Stage::Waiting);
        let response = routes.answer(request).await;
        stage.set(Stage::Answered);
        answered.notify_one();
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(TIME_TO_ASK);
    http.max_buf_size(MAX_BYTES).keep_alive(false);
    let reader_is_late = async {
        answered.notified().await;
        sleep(TIME_TO_READ).await;
    };
    tokio::select! {
        // What a client does wrong is not for the log, which it could fill.
        _ = http.serve_connection(TokioIo::new(&mut *stream), answer) => {}
        () = reader_is_late => return,
    }
    stage.set(Stage::Answered);
    let (bytes, time) = LINGER;
    _ = stream.shutdown().await;
    _ = timeout(time, tokio::io::copy(&mut stream.take(bytes as u64), &mut tokio::io::sink()))
        .await;
}

/// Tells a client that too many connections are open. Nothing has been written to the socket, so it
/// has room for the answer, and this does not wait.
fn refuse(stream: TcpStream) -> io::Result<()> {
    let stream = stream.into_std()?;
    io::Write::write_all(&mut &stream, TOO_MANY)?;
    io::copy(&mut io::Read::take(&stream, LINGER.0 as u64), &mut io::sink()).map(drop)
}
