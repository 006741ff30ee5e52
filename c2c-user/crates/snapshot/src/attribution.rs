//! Which function an access is shown at, and what lies on either side of that one.

use std::sync::Arc;

use c2c_model::{CodeName, Location, Text, responsible};

use crate::{Access, Frame};

/// The parts of an access that follow from its path.
#[derive(Clone)]
pub struct Attribution {
    shown: Frame,
    inlined_into: Vec<Text>,
    location: Option<Arc<Location>>,
    source_is_near: bool,
    in_lock: bool,
    via: Option<Arc<[Frame]>>,
    callers: Option<Arc<[Frame]>>,
}

impl Attribution {
    /// `path` starts with the accessing instruction. `None` if it is empty.
    pub fn of(path: &[(Frame, CodeName)]) -> Option<Self> {
        let depth = responsible(path.iter().map(|(_, name)| name));
        let (inner, [(shown, name), outer @ ..]) = path.split_at_checked(depth)? else {
            return None;
        };
        let inlined = name.inlined_lock.clone().map(|lock| Frame {
            address: shown.address,
            symbol: Some(lock),
            object_file: shown.object_file.clone(),
            ..Frame::default()
        });
        let frames = |part: &[(Frame, CodeName)]| {
            Vec::from_iter(part.iter().map(|(frame, _)| frame.clone()))
        };
        let listed = |frames: Vec<Frame>| (!frames.is_empty()).then(|| frames.into());
        Some(Self {
            shown: shown.clone(),
            inlined_into: name.inlined_into.clone(),
            location: name.location.clone(),
            source_is_near: name.source_is_near,
            in_lock: inlined.is_some() || path[..=depth].iter().any(|(_, name)| name.is_lock),
            via: listed(frames(inner).into_iter().chain(inlined).collect()),
            callers: listed(frames(outer)),
        })
    }

    pub fn apply(&self, access: &mut Access) {
        let Frame { address, symbol, source, object_file, code_offset, place } = self.shown.clone();
        // Rows that were totalled have no address.
        access.code_address = access.code_address.and(Some(address));
        (access.symbol, access.source, access.object_file) = (symbol, source, object_file);
        (access.code_offset, access.place) = (code_offset, place);
        (access.inlined_into, access.source_is_near) =
            (self.inlined_into.clone(), self.source_is_near);
        (access.via, access.callers) = (self.via.clone(), self.callers.clone());
        (access.in_lock, access.location) = (self.in_lock, self.location.clone());
    }
}

/// Gives a frame its name.
pub fn named(frame: Frame, name: &CodeName) -> Frame {
    let code_offset = frame.code_offset.filter(|_| name.symbol.is_none());
    Frame { symbol: name.symbol.clone(), source: name.source.clone(), code_offset, ..frame }
}
