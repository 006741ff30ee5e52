//! Matches the executables of two runs. A finding is matched only within its executable, whose
//! directory changes with the checkout, and whose name may hold a hash of its build.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::Text;

use crate::Report;

/// So many hexadecimal digits between separators are a hash, as in Cargo's `bench-3f2a9c1d07be55e0`
/// or a short commit id.
const MIN_HASH_DIGITS: usize = 7;
/// If more executables than this have one name, only those with an unchanged path are matched.
const MAX_WITH_ONE_NAME: usize = 1024;

/// For each executable of a later run, those of an earlier run that are the same program.
pub struct ExecutablePairs<'a>(BTreeMap<&'a str, Vec<&'a str>>);

impl<'a> ExecutablePairs<'a> {
    /// Pairs the executables of two runs. Programs of one name, such as `client/bench` and
    /// `server/bench`, go with those whose paths end most alike.
    pub fn new(earlier: &'a Report, later: &'a Report) -> Self {
        let (earlier, later) = (paths(earlier), paths(later));
        let mut pairs =
            BTreeMap::from_iter(earlier.intersection(&later).map(|it| (*it, vec![*it])));
        let mut by_name = BTreeMap::<_, [Vec<&str>; 2]>::new();
        for (side, (own, other)) in [(&earlier, &later), (&later, &earlier)].iter().enumerate() {
            for path in own.difference(other) {
                by_name.entry(stable_name(path)).or_default()[side].push(path);
            }
        }
        for [old, new] in
            by_name.values().filter(|[a, b]| a.len().max(b.len()) <= MAX_WITH_ONE_NAME)
        {
            let best = |path, others: &[&str]| others.iter().map(|it| likeness(path, it)).max();
            let best_of_old = Vec::from_iter(old.iter().map(|path| (*path, best(path, new))));
            for path in new {
                let own_best = best(path, old);
                let mutual = best_of_old.iter().filter(|(other, its_best)| {
                    *its_best == own_best && Some(likeness(path, other)) == own_best
                });
                pairs.insert(path, mutual.map(|(other, _)| *other).collect());
            }
        }
        Self(pairs)
    }

    pub fn are_same(&self, earlier: &Text, later: &Text) -> bool {
        self.0.get(undeleted(later)).is_some_and(|it| it.contains(&undeleted(earlier)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(Vec::is_empty)
    }
}

/// Returns the words of a path's file name, without any hash.
pub fn stable_name(path: &str) -> Vec<&str> {
    without_hashes(undeleted(path).rsplit('/').next().unwrap_or_default())
}

fn paths(run: &Report) -> BTreeSet<&str> {
    let blamed = run.findings.iter().flat_map(|it| &it.executables).map(|blame| &blame.path);
    run.executables.iter().map(|it| &it.path).chain(blamed).map(|it| undeleted(it)).collect()
}

/// Removes the suffix with which the kernel marks the path of a file that has been replaced.
fn undeleted(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}

fn without_hashes(name: &str) -> Vec<&str> {
    let is_hash = |word: &&str| {
        word.len() >= MIN_HASH_DIGITS && word.bytes().all(|it| it.is_ascii_hexdigit())
    };
    name.split(['-', '_', '.']).filter(|word| !is_hash(word)).collect()
}

/// Returns whether two paths have the very same file name, and how many of their last parts agree.
fn likeness(one: &str, other: &str) -> (bool, usize) {
    let mut parts = one.rsplit('/').zip(other.rsplit('/')).peekable();
    let is_same_name = parts.peek().is_some_and(|(one, other)| one == other);
    (is_same_name, parts.take_while(|(a, b)| without_hashes(a) == without_hashes(b)).count())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{executable, healthy};

    /// Returns, for each later path, the index of each earlier one that is the same program.
    fn paired(earlier: &[&str], later: &[&str]) -> Vec<Vec<usize>> {
        let [old, new] = [earlier, later].map(|paths| Report {
            executables: paths.iter().map(|path| executable(path, 1, 1)).collect(),
            ..healthy()
        });
        let pairs = ExecutablePairs::new(&old, &new);
        let of = |path: &&str| {
            let is_same = |at: &usize| pairs.are_same(&earlier[*at].into(), &(*path).into());
            (0..earlier.len()).filter(is_same).collect()
        };
        later.iter().map(of).collect()
    }

    #[test]
    fn a_program_stays_itself_in_another_checkout_and_with_another_hash() {
        let earlier = ["/ci/1/deps/queue-3f2a9c1d07be55e0", "/ci/1/server.1a2b3c4", "/ci/1/test_1"];
        let later =
            ["/b/deps/queue-00ff9c1d07be1234", "/b/server.ffee001 (deleted)", "/ci/1/test_2"];
        assert_eq!(paired(&earlier, &later), [vec![0], vec![1], vec![]]);
    }

    #[test]
    fn programs_of_one_name_are_told_apart_by_the_rest_of_their_paths() {
        let later = ["/2/client/bench", "/2/server/bench"];
        assert_eq!(paired(&["/1/server/bench", "/1/client/bench"], &later), [[1], [0]]);
        assert_eq!(paired(&["/1/server/bench"], &later), [vec![], vec![0]]);
        assert_eq!(paired(&["/2/server/bench"], &later), [vec![], vec![0]]);
        let hashed = |root| ["aaaaaaa1", "bbbbbbb2"].map(|hash| format!("/{root}/app-{hash}"));
        let ([a, b], [c, d]) = (hashed(1), hashed(2));
        assert_eq!(paired(&[&a, &b], &[&d, &c]), [[1], [0]]);
    }
}
