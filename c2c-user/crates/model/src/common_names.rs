//! Recognises the names that all locks or atomics have in common, which say nothing of whose data
//! it is.
//!
//! Taking a program's own name for a common one only keeps a finding from being accepted by that
//! name. The opposite mistake lets another bug through, so the lists are generous.

use serde::{Deserialize, Serialize};

// These are the starts of the file names of well-known libraries.
pub const C_LIBRARIES: [&str; 4] = ["libc.so", "libc-", "libpthread", "ld-musl"];
pub const OPENMP_LIBRARIES: [&str; 3] = ["libgomp", "libomp", "libiomp"];
pub const JVM_LIBRARY: &str = "libjvm.so";
const OTHER_LIBRARIES: [&str; 6] =
    ["libstdc++", "libc++", "libgcc_s", "libatomic", "libtbb", JVM_LIBRARY];

/// The functions of standard and well-known libraries start with one of these, after any
/// underscores.
const NAMESPACES: [&str; 29] = [
    "aarch64_",
    "pthread_",
    "GI_",
    "lll_",
    "gthread",
    "start_thread",
    "clone3",
    "libc_start",
    "std::",
    "gnu_cxx::",
    "boost::",
    "absl::",
    "tbb::",
    "core::",
    "alloc::",
    "parking_lot",
    "lock_api::",
    "spin::",
    "crossbeam_utils::",
    "portable_atomic::",
    "sync.",
    "sync/atomic.",
    "internal/sync.",
    "runtime.",
    "runtime/internal/",
    "internal/runtime/",
    "java.",
    "jdk.internal.",
    "Ljava/",
];

const PRIMITIVES: [&str; 23] = [
    "lock",
    "unlock",
    "trylock",
    "rdlock",
    "wrlock",
    "spinlock",
    "rwlock",
    "seqlock",
    "mutex",
    "latch",
    "futex",
    "sem",
    "semaphore",
    "cond",
    "condvar",
    "atomic",
    "cas",
    "xchg",
    "cmpxchg",
    "refcount",
    "arc",
    "ptr",
    "spin",
];

const LOCKS: [&str; 10] = [
    "lock", "unlock", "trylock", "rdlock", "wrlock", "spinlock", "rwlock", "mutex", "latch",
    "monitor",
];

/// The words that may follow a primitive in the name of one of its own functions. A single letter
/// for a type may do so too.
const OPERATIONS: [&str; 50] = [
    "acquire",
    "release",
    "take",
    "give",
    "enter",
    "exit",
    "try",
    "get",
    "put",
    "wait",
    "wake",
    "post",
    "signal",
    "read",
    "write",
    "shared",
    "exclusive",
    "load",
    "store",
    "fetch",
    "add",
    "sub",
    "inc",
    "dec",
    "increment",
    "decrement",
    "compare",
    "exchange",
    "swap",
    "and",
    "test",
    "set",
    "slow",
    "slowpath",
    "fast",
    "contended",
    "impl",
    "irq",
    "irqsave",
    "irqrestore",
    "bh",
    "nested",
    "attempt",
    "or",
    "xor",
    "weak",
    "strong",
    "relaxed",
    "explicit",
    "flag",
];

/// Who wrote a function: the user, or the author of a lock or a library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    #[default]
    User,
    /// The program's own lock or atomic.
    Primitive,
    Library,
}

impl Author {
    /// Guesses the author from a function's name, and from the name of its file.
    pub fn of(symbol: Option<&str>, file: Option<&str>) -> Self {
        let bare = without_parameters(symbol.unwrap_or_default());
        let name = own_name(&bare);
        // A Rust method is its type's, whatever trait it implements.
        let owner =
            if bare.starts_with('<') { &bare } else { name }.trim_start_matches(['_', '<', '&']);
        let is_subject = |word: &String| word.len() > 1 && !OPERATIONS.contains(&word.as_str());
        let subject = words(name).into_iter().rfind(is_subject);
        let mut libraries = C_LIBRARIES.iter().chain(&OPENMP_LIBRARIES).chain(&OTHER_LIBRARIES);
        if file.is_some_and(|file| libraries.any(|start| file.starts_with(start)))
            || NAMESPACES.iter().any(|start| owner.starts_with(start))
        {
            Self::Library
        } else if subject.is_some_and(|word| PRIMITIVES.contains(&word.as_str())) {
            Self::Primitive
        } else {
            Self::User
        }
    }
}

/// Returns whether a function is a lock's, an atomic's or a library's.
pub fn is_common_code(symbol: Option<&str>, file: Option<&str>) -> bool {
    Author::of(symbol, file) != Author::User
}

/// Returns whether a type's name says nothing of whose data it holds.
pub fn is_common_type(name: &str) -> bool {
    // Any code may have a Java array of one type.
    name.ends_with("[]") || mentions(name, &PRIMITIVES)
}

/// Returns whether a name has one of these as a whole word, so that `clock` is no lock.
pub fn mentions(name: &str, any: &[&str]) -> bool {
    words(&without_parameters(name)).iter().any(|word| any.contains(&word.as_str()))
}

pub fn mentions_lock(name: &str) -> bool {
    mentions(name, &LOCKS)
}

/// Returns whether the name of a lock's function says that it lets go of the lock.
pub fn releases_lock(function: &str) -> bool {
    let releases = ["unlock", "release", "exit", "leave", "give", "drop"];
    function.contains('~') || words(function).iter().any(|word| releases.contains(&word.as_str()))
}

/// Removes the return type, which comes first in the names of C++ templates and of Java methods.
fn own_name(bare: &str) -> &str {
    bare.split_whitespace().rfind(|word| *word != "const").unwrap_or_default()
}

/// Removes a type's parameters and a function's arguments, which directly follow a name.
fn without_parameters(name: &str) -> String {
    let (mut bare, mut depth) = (String::new(), 0usize);
    for c in name.chars() {
        let follows_name = || bare.ends_with(|it: char| it.is_alphanumeric() || it == '_');
        match c {
            '<' | '(' | '[' if depth > 0 || follows_name() => depth += 1,
            '>' | ')' | ']' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(c),
            _ => {}
        }
    }
    bare
}

/// Splits a name into lower-case words, at capitals and at all that is no letter.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let letters: Vec<_> = name.chars().collect();
    for (at, letter) in letters.iter().enumerate() {
        let is_small = |at: usize| letters.get(at).is_some_and(|it| it.is_lowercase());
        if letter.is_uppercase() && (is_small(at.wrapping_sub(1)) || is_small(at + 1)) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_functions_of_locks_and_atomics_are_common_and_their_users_are_not() {
        let common = [
            "___pthread_mutex_lock",
            "__GI___pthread_mutex_unlock_usercnt",
            "lll_mutex_lock_optimized",
            "std::__atomic_base<long>::fetch_add(long, std::memory_order)",
            "long std::atomic_fetch_add<long>(std::atomic<long>*, long)",
            "<std::sync::mutex::MutexGuard<T> as core::ops::drop::Drop>::drop",
            "core::sync::atomic::atomic_add",
            "sync.(*Mutex).lockSlow",
            "runtime.lock2",
            "long java.util.concurrent.atomic.AtomicLong.incrementAndGet()",
            "_raw_spin_lock_irqsave",
            "native_queued_spin_lock_slowpath",
            "LWLockAcquire",
            "engine::SpinLock::try_lock() const",
            "atomic64_inc",
            "pg_atomic_compare_exchange_u32_impl",
        ];
        let own = [
            "table_insert",
            "lock_table_insert",
            "atomic_worker",
            "Cache::get(std::string const&, std::mutex&)",
            "std::string Cache::get<int>(int)",
            "<app::Pool as core::ops::drop::Drop>::drop",
            "main.(*Clock).Add",
            "add",
            "",
        ];
        common.iter().for_each(|name| assert!(is_common_code(Some(name), None), "{name}"));
        own.iter().for_each(|name| assert!(!is_common_code(Some(name), None), "{name}"));
    }

    #[test]
    fn a_type_is_common_by_its_own_name_and_not_by_its_parameters() {
        let types =
            ["pthread_mutex_t", "RawRwLock", "AtomicU64", "Mutex<Stats>", "Shard<Mutex>", "Block"];
        assert_eq!(types.map(is_common_type), [true, true, true, true, false, false]);
    }
}
