//! The calls that led to each of a line's accesses, and their names.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use c2c_analysis::{AccessKey, LineTally, Site};
use c2c_model::{Address, ArgumentOrigin, Author, Code, CodeName, Naming, Text, responsible};
use rustc_hash::FxHashMap;

use super::binaries::Binaries;
use crate::Frame;
use crate::attribution::{Attribution, named};

/// A caller further out than this beyond the responsible one is not asked for a type.
const FURTHER_LEADS: usize = 2;

const NEAR: &str = "A JVM keeps the lines of calls and safepoints only, so a line marked \"near\" is \
    that of the next one, and the access may be in a method that was inlined nearby. For its own line, \
    start java with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints.";

/// Innermost first, each with its return address.
type Calls = Vec<(Address, Site)>;

/// What the rows that have one instruction and the same callers have in common.
pub struct Path {
    pub attribution: Option<Attribution>,
    pub leads: Vec<ArgumentOrigin>,
}

pub struct Paths<'a> {
    names: &'a dyn Naming,
    sites: FxHashMap<Site, (Frame, CodeName)>,
    pub binaries: Binaries,
    /// Why code has no name.
    pub reasons: BTreeSet<Text>,
}

impl<'a> Paths<'a> {
    pub fn new(names: &'a dyn Naming) -> Self {
        Self {
            names,
            sites: FxHashMap::default(),
            binaries: Binaries::default(),
            reasons: BTreeSet::new(),
        }
    }

    pub fn name(&mut self, site: &Site) -> &CodeName {
        &self.site(site).1
    }

    /// All the instructions that were met.
    pub fn named_code(&self) -> impl Iterator<Item = (&Code, &CodeName)> {
        self.sites.iter().filter_map(|(site, (_, name))| Some((site.code.as_ref()?, name)))
    }

    /// One for each row, in order.
    pub fn of_rows(&mut self, tally: &LineTally, with_leads: bool) -> Vec<Rc<Path>> {
        let (mut known, mut lenders) = (FxHashMap::default(), None);
        let paths = tally.rows.keys().map(|key| {
            let address = key.who.map(|who| who.code).unwrap_or_default();
            let like = (&key.site, address, key.offset, &key.callers, &key.returns);
            Rc::clone(known.entry(like).or_insert_with(|| {
                let mut calls: Calls = key.calls().cloned().collect();
                if !self.reaches_user(&key.site, &calls) {
                    let lenders = lenders.get_or_insert_with(|| stacks_by_access(tally));
                    calls = extended(calls, lenders.get(&(&key.site, key.offset)));
                }
                Rc::new(self.path(key, address, &calls, with_leads))
            }))
        });
        paths.collect()
    }

    fn reaches_user(&mut self, site: &Site, calls: &Calls) -> bool {
        let mut sites = [site].into_iter().chain(calls.iter().map(|(_, call)| call));
        sites.any(|site| self.name(site).author == Author::User)
    }

    fn path(&mut self, key: &AccessKey, address: Address, calls: &Calls, with_leads: bool) -> Path {
        let all =
            || [(address, &key.site)].into_iter().chain(calls.iter().map(|(at, call)| (*at, call)));
        let path = all().map(|(address, site)| {
            let (frame, name) = self.site(site).clone();
            (Frame { address, ..frame }, name)
        });
        let mut path: Vec<_> = path.collect();
        let is_native = |code: &Code| !matches!(code, Code::Jit { .. });
        let code = all().map_while(|(_, site)| site.code.clone().filter(is_native));
        let code: Vec<_> = code.take(shown(&path) + FURTHER_LEADS + 1).collect();
        let leads = (with_leads && code.len() > 1).then(|| self.names.origins(&code)).flatten();
        let leads = leads.unwrap_or_default();
        self.restore_tail_calls(&mut path, &code, &leads);
        // A library's own lack of names matters only where nothing better is shown.
        let (_, name) = &path[shown(&path)];
        self.reasons
            .extend(name.unnamed.clone().or_else(|| name.source_is_near.then(|| NEAR.into())));
        Path { attribution: Attribution::of(&path), leads }
    }

    /// A function that ends by jumping to `pthread_mutex_unlock` is on no stack, but it is among
    /// the leads. `code` is that of the path's first frames.
    fn restore_tail_calls(
        &mut self,
        path: &mut Vec<(Frame, CodeName)>,
        code: &[Code],
        leads: &[ArgumentOrigin],
    ) {
        let (mut depth, mut restored) = (1, 0);
        for ArgumentOrigin { call, .. } in leads {
            match (code.get(depth), call) {
                (Some(next), _) if next == call => depth += 1,
                (Some(Code::File { file, offset }), Code::File { file: its, offset: jump })
                    if file == its =>
                {
                    let (frame, name) = self.name_code(Some(call));
                    let address = path[depth + restored].0.address.plus(jump.wrapping_sub(*offset));
                    path.insert(depth + restored, (Frame { address, ..frame }, name));
                    restored += 1;
                }
                _ => {}
            }
        }
    }

    fn site(&mut self, site: &Site) -> &(Frame, CodeName) {
        if !self.sites.contains_key(site) {
            let named = self.name_code(site.code.as_ref());
            self.sites.insert(site.clone(), named);
        }
        &self.sites[site]
    }

    fn name_code(&mut self, code: Option<&Code>) -> (Frame, CodeName) {
        let name = code.and_then(|code| self.names.code(code)).unwrap_or_default();
        let in_file = |name: Text| Frame { object_file: Some(name), ..Frame::default() };
        let frame = match code {
            Some(code @ Code::File { file, offset }) => {
                self.binaries.add(Arc::clone(file), name.build.as_ref(), name.unnamed.as_ref());
                let (code_offset, place) = (Some(Address(*offset)), self.binaries.place(code));
                Frame { code_offset, place, ..in_file(file.name()) }
            }
            Some(Code::Jit { .. }) => in_file("[JIT]".into()),
            Some(Code::Kernel(_)) => in_file("[kernel]".into()),
            None => Frame::default(),
        };
        (named(frame, &name), name)
    }
}

fn shown(path: &[(Frame, CodeName)]) -> usize {
    responsible(path.iter().map(|(_, name)| name))
}

/// The distinct stacks of each instruction at each offset.
fn stacks_by_access(tally: &LineTally) -> FxHashMap<(&Site, i8), Vec<Calls>> {
    let (mut stacks, mut seen) =
        (FxHashMap::<_, Vec<_>>::default(), rustc_hash::FxHashSet::default());
    for key in tally.rows.keys().filter(|key| key.calls().next().is_some()) {
        if seen.insert((&key.site, key.offset, &key.callers, &key.returns)) {
            stacks.entry((&key.site, key.offset)).or_default().push(key.calls().cloned().collect());
        }
    }
    stacks
}

/// A sample in a lock's function may lack its callers. It gets those that all the others have which
/// start as it does, and no more: its share of several would be a guess.
fn extended(mut calls: Calls, others: Option<&Vec<Calls>>) -> Calls {
    let is_same = |one: &(Address, Site), other: &(Address, Site)| one.1 == other.1;
    let others = others.into_iter().flatten();
    let alike: Vec<_> =
        others.filter(|other| other.iter().zip(&calls).all(|(a, b)| is_same(a, b))).collect();
    loop {
        let mut next = alike.iter().filter_map(|other| other.get(calls.len()));
        match next.next() {
            Some(first) if next.all(|other| is_same(first, other)) => calls.push(first.clone()),
            _ => return calls,
        }
    }
}
