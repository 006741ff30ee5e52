//! Just enough of a client to ask a server on loopback, and to ask it badly.

#![allow(dead_code, reason = "the tests and xtask each use a part")]

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Answer {
    /// The status is zero if the connection was closed without an answer.
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        // A server that leaves a part of a request unread ends with a reset.
        let _ = stream.read_to_end(&mut bytes);
        let end = bytes.windows(4).position(|it| it == b"\r\n\r\n");
        let body = bytes.split_off(end.map_or(bytes.len(), |end| end + 4));
        let head = String::from_utf8_lossy(&bytes).into_owned();
        let status = head.split(' ').nth(1).and_then(|status| status.parse().ok());
        Self { status: status.unwrap_or(0), head, body }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

pub fn send(address: SocketAddr, request: &str) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request.as_bytes())?;
    Ok(stream)
}

/// Asks in HTTP/1.0, so that the answer does not come in chunks.
pub fn request(path: &str) -> String {
    format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n")
}

pub fn get(address: SocketAddr, path: &str) -> io::Result<Answer> {
    send(address, &request(path)).map(Answer::read)
}

/// Takes the address from the line in which an agent says where it serves.
pub fn address_in(line: &str) -> Option<SocketAddr> {
    line.split("http://").nth(1)?.trim_end().trim_end_matches('/').parse().ok()
}
