//! Whose code a line's accesses are. One lock's function serves every lock, so it is the calls of
//! it that tell one cause from another.

use c2c_model::{Author, Naming, responsible};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::count::{AccessKey, LineTally, Site};

/// For each instruction, how much each of its responsible calls was seen.
pub struct Authors<'a>(FxHashMap<&'a Site, FxHashMap<&'a Site, u64>>);

impl<'a> Authors<'a> {
    pub fn of(line: &'a LineTally, names: &dyn Naming) -> Self {
        let (mut authors, mut known) =
            (FxHashMap::<_, FxHashMap<_, _>>::default(), FxHashMap::default());
        for (key, row) in &line.rows {
            let calls = authors.entry(&key.site).or_default();
            if key.calls().next().is_some() {
                let path = (&key.site, &key.callers, &key.returns);
                let author = *known.entry(path).or_insert_with(|| author(key, names));
                author
                    .into_iter()
                    .for_each(|it| *calls.entry(it).or_default() += row.samples + row.watch_hits);
            }
        }
        Self(authors)
    }

    /// The instructions, and the calls that are responsible for them.
    pub fn sites(&self) -> FxHashSet<Site> {
        self.0
            .iter()
            .flat_map(|(site, calls)| calls.keys().chain([site]))
            .map(|&it| it.clone())
            .collect()
    }

    /// The commonest call that is responsible for an instruction, or else the instruction.
    pub fn behind(&self, site: &'a Site) -> &'a Site {
        let calls = self.0.get(site).into_iter().flatten();
        calls.max_by_key(|(call, seen)| (**seen, call.serial())).map_or(site, |(call, _)| call)
    }
}

fn author<'a>(key: &'a AccessKey, names: &dyn Naming) -> Option<&'a Site> {
    if key
        .site
        .code
        .as_ref()
        .and_then(|it| names.code(it))
        .is_some_and(|it| it.author == Author::User)
    {
        return None;
    }
    let path: Vec<_> = [&key.site].into_iter().chain(key.calls().map(|(_, call)| call)).collect();
    let named: Vec<_> = path.iter().map(|site| site.name(names)).collect();
    let depth = responsible(named.iter());
    (depth > 0 && named[depth].is_particular()).then(|| path[depth])
}
