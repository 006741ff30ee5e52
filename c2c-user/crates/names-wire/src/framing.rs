//! Sends and receives messages, each of which follows its length in bytes.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// No valid message is this long.
const MAX_MESSAGE_BYTES: u32 = 256 << 20;

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    to.write_all(&[&(body.len() as u32).to_le_bytes(), &body[..]].concat())?;
    to.flush()
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let (mut length, mut body) = ([0; 4], Vec::new());
    from.read_exact(&mut length)?;
    from.take(u32::from_le_bytes(length).min(MAX_MESSAGE_BYTES).into()).read_to_end(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
