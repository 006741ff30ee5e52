//! Gives a snapshot the names that its own machine had no debug files for.

use std::sync::Arc;

use c2c_analysis::verdict_for;
use c2c_model::{
    Address, ArgumentOrigin, Author, Build, BuildId, Code, CodeName, DataName, DataPlace,
    DataQuery, FieldQuery, FileId, MappedFile, Mapping, Memory, Naming, RunOrigin, Text, Verdict,
    mentions_lock,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::advice::advise;
use crate::assemble::merge::objects;
use crate::assemble::{layout, passages, rounded};
use crate::attribution::{Attribution, named};
use crate::spelling::spell_objects;
use crate::{Access, Finding, Frame, Line, Passage, Place, Snapshot, Storage, identity};

/// One for names, and one for the source that they lead to.
const ASKING_PASSES: usize = 2;
const NOTHING_KEPT: &str = "This snapshot has no build ids, so no debug file can be matched to it. \
    Record it again with this release, from binaries linked with -Wl,--build-id.";

/// For the source of names that [`rename`] is given.
pub fn origin(snapshot: &Snapshot) -> RunOrigin {
    let kept = snapshot.binaries.iter().filter_map(|binary| {
        let build = Build { id: binary.build_id.as_deref()?.clone(), shift: binary.code_shift? };
        Some((build, binary.excerpts.clone()))
    });
    let mut kept: Vec<_> = kept.collect();
    kept.sort_by_key(|(_, excerpts)| excerpts.is_empty());
    RunOrigin::Snapshot { from_recording: snapshot.from_recording, kept }
}

/// No name that it has is lost.
pub fn rename(snapshot: &Snapshot, names: &dyn Naming) -> Snapshot {
    for _ in 0..ASKING_PASSES {
        Renamer::new(snapshot, names).renamed(snapshot.clone());
        names.settle();
    }
    Renamer::new(snapshot, names).renamed(snapshot.clone())
}

struct Renamer<'a> {
    names: &'a dyn Naming,
    files: FxHashMap<Arc<BuildId>, Arc<MappedFile>>,
    /// The builds that have source lines now.
    described: FxHashSet<Arc<BuildId>>,
    /// For the locations that are new.
    programs: passages::Programs,
}

impl<'a> Renamer<'a> {
    fn new(snapshot: &Snapshot, names: &'a dyn Naming) -> Self {
        let files = snapshot.binaries.iter().filter_map(|binary| {
            let id = binary.build_id.clone()?;
            let (path, build_id) = (binary.path.to_string().into(), Some(BuildId::clone(&id)));
            Some((id, Arc::new(MappedFile { id: FileId::default(), path, build_id })))
        });
        let (described, programs) = Default::default();
        Self { names, files: files.collect(), described, programs }
    }

    fn renamed(mut self, mut snapshot: Snapshot) -> Snapshot {
        let mut changed = FxHashSet::default();
        for line in snapshot.lines.iter_mut().chain(&mut snapshot.other_lines) {
            if self.name_code(line) | self.name_data(line) {
                changed.extend(line.finding);
            }
        }
        let Snapshot { findings, lines, line_bytes, .. } = &mut snapshot;
        let mut by_finding = FxHashMap::<_, Vec<_>>::default();
        lines.iter_mut().for_each(|line| by_finding.entry(line.finding).or_default().push(line));
        for (index, finding) in
            findings.iter_mut().enumerate().filter(|(it, _)| changed.contains(it))
        {
            let lines = by_finding.entry(Some(index)).or_default();
            describe(finding, lines);
            // A snapshot keeps no types, so its edits hold unless its data has new names.
            let has_edits = finding.cures.iter().any(|cure| !cure.edits.is_empty());
            if !has_edits || lines.iter().any(|line| line.nesting.is_some()) {
                advise(finding, lines, *line_bytes);
            }
        }
        snapshot.other_lines.iter_mut().for_each(|line| line.nesting = None);
        // The snapshot's own paths may be anyone's choice, so only those of the debug files are read.
        let read = passages::read(&snapshot.lines, self.names, &self.programs);
        let is_new = |new: &Passage| snapshot.passages.iter().all(|old| old.path != new.path);
        let new: Vec<_> = read.into_iter().filter(is_new).collect();
        snapshot.passages.extend(new);
        identity::add_ids(&mut snapshot);
        self.renew_notes(&mut snapshot);
        snapshot
    }

    fn renew_notes(&self, snapshot: &mut Snapshot) {
        for binary in &mut snapshot.binaries {
            let is_described =
                binary.build_id.as_ref().is_some_and(|id| self.described.contains(id));
            if let Some(reason) = binary.unnamed.take_if(|_| is_described) {
                snapshot.notes.retain(|note| !note.contains(&*reason));
            }
        }
        let lacks_ids = self.files.is_empty() && !snapshot.lines.is_empty();
        for note in
            self.names.notes().into_iter().chain(lacks_ids.then(|| Text::from(NOTHING_KEPT)))
        {
            if !snapshot.notes.contains(&note) {
                snapshot.notes.push(note);
            }
        }
    }

    /// Returns whether any name is new.
    fn name_code(&mut self, line: &mut Line) -> bool {
        let mut is_changed = false;
        for access in &mut line.accesses {
            let (mut path, mut is_new) = (path(access), false);
            for (depth, (frame, name)) in path.iter_mut().enumerate() {
                // A library's lines would add nothing, and this machine has other libraries.
                let is_wanted =
                    name.author != Author::Library || access.via.is_none() && depth == 0;
                if let Some(better) = is_wanted.then(|| self.better_name(frame)).flatten() {
                    (*frame, *name, is_new) = (named(frame.clone(), &better), better, true);
                }
            }
            if let Some(attribution) = is_new.then(|| Attribution::of(&path)).flatten() {
                let was_in_lock = access.in_lock;
                attribution.apply(access);
                (access.in_lock, is_changed) = (access.in_lock || was_in_lock, true);
                let own = path.iter().filter(|(_, name)| name.author == Author::User);
                line.language = own.filter_map(|(_, name)| name.language).next().or(line.language);
            }
        }
        is_changed
    }

    fn better_name(&mut self, frame: &Frame) -> Option<CodeName> {
        let place = frame.place.as_ref().filter(|_| frame.source.is_none())?;
        let code = self.code(place)?;
        let name = self.names.code(&code)?;
        self.programs.add(&code, &name);
        self.described.extend(name.source.as_ref().map(|_| Arc::clone(&place.build_id)));
        (name.source.is_some() || name.symbol.is_some() && frame.symbol.is_none()).then_some(name)
    }

    /// Returns whether any name is new.
    fn name_data(&self, line: &mut Line) -> bool {
        let has_no_fewer = |name: &DataName| {
            line.accesses.iter().filter(|access| access.field.is_some()).all(|access| {
                access.clue.and_then(|index| name.accessed.get(index as usize)?.as_ref()).is_some()
            })
        };
        let name = self.query(line).and_then(|query| self.names.data(&query));
        let Some(name) = name.filter(|name| !name.objects.is_empty()).filter(has_no_fewer) else {
            return false;
        };
        if name.global {
            line.storage = Storage::Global;
        }
        line.take_names(name);
        true
    }

    fn query(&self, line: &Line) -> Option<DataQuery> {
        let clues = line.clues.as_ref()?;
        let image = clues.image.as_ref().and_then(|(place, start)| {
            Some(Arc::new(Mapping {
                start: *start,
                end: *start,
                offset: place.offset.0,
                shared: false,
                executable: true,
                memory: Memory::File(Arc::clone(self.files.get(&place.build_id)?)),
            }))
        });
        let accesses = clues.accesses.iter().map(|clue| FieldQuery {
            offset: clue.offset,
            size: clue.size,
            code: clue.instruction.as_ref().and_then(|place| self.own_code(place)),
            origins: (clue.leads.iter())
                .filter_map(|(call, argument)| {
                    Some(ArgumentOrigin { call: self.own_code(call)?, argument: *argument })
                })
                .collect(),
        });
        let place = DataPlace::Private { image };
        Some(DataQuery { line: line.address, place, pid: None, accesses: accesses.collect() })
    }

    fn own_code(&self, place: &Place) -> Option<Code> {
        let name = self.files.get(&place.build_id)?.name();
        self.code(place).filter(|_| Author::of(None, Some(&name)) == Author::User)
    }

    fn code(&self, place: &Place) -> Option<Code> {
        Some(Code::File {
            file: Arc::clone(self.files.get(&place.build_id)?),
            offset: place.offset.0,
        })
    }
}

/// With the names that it has.
fn path(access: &Access) -> Vec<(Frame, CodeName)> {
    let with_name = |frame: &Frame, at_least: Author| {
        let symbol = frame.symbol.as_deref();
        let author =
            Some(Author::of(symbol, frame.object_file.as_deref())).filter(|it| *it != Author::User);
        let author = author.unwrap_or(at_least);
        let is_lock = author != Author::User && symbol.is_some_and(mentions_lock);
        (
            frame.clone(),
            CodeName { symbol: frame.symbol.clone(), author, is_lock, ..CodeName::default() },
        )
    };
    let addressed =
        Access { code_address: access.code_address.or(Some(Address::default())), ..access.clone() };
    let shown = addressed.frame().map(|frame| {
        let (frame, name) = with_name(&frame, Author::User);
        let (inlined_into, source_is_near) = (access.inlined_into.clone(), access.source_is_near);
        (
            frame,
            CodeName { inlined_into, source_is_near, location: access.location.clone(), ..name },
        )
    });
    let via =
        access.via.iter().flat_map(|via| via.iter()).map(|it| with_name(it, Author::Primitive));
    let callers =
        access.callers.iter().flat_map(|all| all.iter()).map(|it| with_name(it, Author::User));
    via.chain(shown).chain(callers).collect()
}

/// All that follows from its lines' names, of which the first is the worst.
fn describe(finding: &mut Finding, lines: &mut [&mut Line]) {
    let left = layout::keep_fields_whole(lines.iter_mut().map(|line| &mut **line));
    if left < 1.0 && matches!(finding.verdict, Verdict::FalseSharing | Verdict::Mixed) {
        scale_false_part(finding, left);
        for line in lines.iter_mut() {
            line.verdict = Some(finding.verdict);
            if finding.verdict == Verdict::TrueSharing {
                layout::apply(line, &[]);
            }
        }
    }
    finding.objects = objects(lines.iter().map(|line| &**line));
    finding.object = spell_objects(&finding.objects);
    finding.layout = lines.iter().find_map(|line| layout::names(line));
    finding.id = None;
}

/// Keeps only a share of what a better layout removes, and gives the verdict that follows.
fn scale_false_part(finding: &mut Finding, share: f64) {
    let measured = finding.false_percent.zip(finding.cost_percent().filter(|all| *all > 0.0));
    // A recording gives only the verdict.
    let by_verdict = if finding.verdict == Verdict::Mixed { 0.5 } else { 1.0 };
    finding.verdict = verdict_for(share * measured.map_or(by_verdict, |(part, all)| part / all));
    let share = if finding.verdict == Verdict::TrueSharing { 0.0 } else { share };
    let of_executables = finding.executables.iter_mut().map(|blame| &mut blame.false_samples);
    for part in of_executables.chain([&mut finding.false_percent]).flatten() {
        *part = rounded(*part * share);
    }
}

#[cfg(test)]
mod tests {
    use c2c_model::Tid;

    use super::*;
    use crate::Field;
    use crate::sample::healthy;

    /// A finding of two lines, which waste so much each. The model would part the first one's words,
    /// which turn out to be one mutex that both threads use.
    fn described(mutex: f64, counters: f64) -> Finding {
        let uses = ["Shard.a@add", "Shard.b@add"];
        let mut run = healthy().with(Verdict::FalseSharing, mutex + counters, "Shard", &uses);
        let mut line = run.lines.remove(0);
        line.accesses.iter_mut().zip(0..).for_each(|(it, number)| it.advised_line = Some(number));
        let mut whole = Line { time_percent: Some(mutex), ..line.clone() };
        whole.fields = vec![Field { size: 40, ..whole.fields[0].clone() }];
        let by_another = |it: &Access| Access { tid: Some(Tid(99)), ..it.clone() };
        whole.accesses.extend(line.accesses.iter().map(by_another));
        line.time_percent = Some(counters);
        describe(&mut run.findings[0], &mut [&mut whole, &mut line]);
        run.findings.remove(0)
    }

    #[test]
    fn one_inseparable_object_clears_only_its_own_part_of_a_finding() {
        let judged = |it: Finding| (it.verdict, it.false_percent);
        assert_eq!(judged(described(36.0, 24.0)), (Verdict::Mixed, Some(24.0)));
        assert_eq!(judged(described(59.0, 1.0)), (Verdict::TrueSharing, Some(0.0)));
    }
}
