//! Instructions as the keys of tables, each stored once.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::common_names::C_LIBRARIES;
use crate::{Address, Code, CodePlace, Text};

/// A value that is stored once, and is compared and hashed without being looked at.
///
/// Its hash is a serial number. Its address would do too, but then the order of a table would
/// differ from one replay to the next.
#[derive(Debug)]
pub struct Interned<T>(Arc<(u64, T)>);

impl<T> Interned<T> {
    pub fn new(last_serial: &mut u64, value: T) -> Self {
        *last_serial += 1;
        Self(Arc::new((*last_serial, value)))
    }

    pub fn serial(&self) -> u64 {
        self.0.0
    }

    /// Returns whether anything else refers to it.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.serial().hash(state);
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.1
    }
}

/// An instruction, as run by one executable. All the processes of that executable share the site.
pub type Site = Interned<SiteCode>;

/// A frame of a stack: an address as one process has it, and the instruction that it stands for.
pub type Call = (Address, Site);

/// What is known of a [`Site`] without reading any file.
#[derive(Debug)]
pub struct SiteCode {
    pub place: CodePlace,
    /// It is unset if the instruction is in no known mapping.
    pub code: Option<Code>,
    pub executable: Text,
}

impl SiteCode {
    pub fn is_in_c_library(&self) -> bool {
        let Some(Code::File { file, .. }) = &self.code else { return false };
        let name = file.path.file_name().unwrap_or_default().as_encoded_bytes();
        C_LIBRARIES.iter().any(|it| name.starts_with(it.as_bytes()))
    }
}

/// Returns the code of each of the sites once.
pub fn distinct_code<'a>(sites: impl Iterator<Item = &'a Site>) -> Vec<&'a Code> {
    let mut seen = FxHashSet::default();
    sites.filter(|site| seen.insert(*site)).filter_map(|site| site.code.as_ref()).collect()
}
