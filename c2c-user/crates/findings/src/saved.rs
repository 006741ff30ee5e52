//! Turns a saved report back into evidence, and into the names that it has.

use std::sync::Arc;

use c2c_analysis::{Evidence, LineEvidence, PartEvidence};
use c2c_model::{
    AccessPath, Address, ArgumentOrigin, Author, Build, BuildId, Call, Code, CodeName, CodePlace,
    DataPlace, FieldQuery, FileId, Generation, LineQuery, MappedFile, Mapping, Memory, MemoryLine,
    NameTable, Owner, Pid, RunOrigin, Site, SiteCode, Text, Time, mentions_lock,
};
use c2c_report::{
    Access, BinaryOffset, DeferredAccess, Finding, Frame, Line, Part, Report, Storage,
};
use rustc_hash::FxHashMap;

/// Returns what a saved report knows of its binaries, for whatever looks its names up.
pub fn origin(report: &Report) -> RunOrigin {
    let kept = report.binaries.iter().filter_map(|binary| {
        let build = Build { id: binary.build_id.as_deref()?.clone(), shift: binary.code_shift? };
        Some((build, binary.excerpts.clone()))
    });
    let mut kept: Vec<_> = kept.collect();
    kept.sort_by_key(|(_, excerpts)| excerpts.is_empty());
    RunOrigin::Snapshot { from_recording: report.from_recording, kept }
}

/// The names that a saved report has for its code.
#[derive(Default)]
pub struct SavedNames {
    files: FxHashMap<Arc<BuildId>, Arc<MappedFile>>,
    /// The frames have no addresses here, since those differ between processes.
    sites: FxHashMap<Frame, Site>,
    /// Each name, and whether a debug file may have a better one.
    names: FxHashMap<Code, (CodeName, bool)>,
    last_serial: u64,
}

/// The report's lines keep their names, which stand unless better ones are found.
pub fn reopen(mut report: Report) -> (Evidence, SavedNames) {
    let files = report.binaries.iter().filter_map(|binary| {
        let id = binary.build_id.clone()?;
        let (path, build_id) = (binary.path.to_string().into(), Some(BuildId::clone(&id)));
        Some((id, Arc::new(MappedFile { id: FileId::default(), path, build_id })))
    });
    let mut names = SavedNames { files: files.collect(), ..SavedNames::default() };
    let saved = std::mem::take(&mut report.lines)
        .into_iter()
        .chain(std::mem::take(&mut report.other_lines));
    let lines = Vec::from_iter(saved.zip(0..).map(|(line, number)| names.line(line, number)));

    let mut of_findings = vec![Vec::new(); report.findings.len()];
    for (index, LineEvidence { line, .. }) in lines.iter().enumerate() {
        line.finding.into_iter().for_each(|finding| of_findings[finding].push(index));
    }
    let mut parts = Vec::new();
    for (number, (finding, own)) in report.findings.iter_mut().zip(of_findings).enumerate() {
        let divided = divide(finding, &own, &lines).unwrap_or_else(|| {
            finding.parts.clear();
            vec![(as_one_part(finding), own)]
        });
        let part =
            |(sum, own)| PartEvidence { saved_in: Some(number), ..names.part(sum, own, &lines) };
        parts.extend(divided.into_iter().map(part));
    }
    let (max_lines, split_locks) = (usize::MAX, Vec::new());
    (Evidence { summary: report, lines, parts, max_lines, split_locks, limits: None }, names)
}

/// Returns each of a finding's parts with its lines. Returns `None` if the finding has no parts, or
/// if an edit has left them unable to make up the whole of it again.
fn divide(
    finding: &Finding,
    own: &[usize],
    lines: &[LineEvidence],
) -> Option<Vec<(Part, Vec<usize>)>> {
    let mut parts = Vec::from_iter(finding.parts.iter().map(|part| (part.clone(), Vec::new())));
    for &index in own {
        parts.get_mut(lines[index].line.part?)?.1.push(index);
    }
    let waste: f64 = finding.parts.iter().map(|part| part.cost.waste.all.estimate).sum();
    let add_up =
        finding.waste_percent.is_none_or(|it| (it.estimate - waste.min(100.0)).abs() < 0.01);
    let have_lines = parts.iter().all(|(part, own)| part.pool.is_some() || !own.is_empty());
    (add_up && have_lines && !own.is_empty()).then_some(parts)
}

/// Returns a part that only keeps a finding in its place among the others.
fn as_one_part(finding: &Finding) -> Part {
    let mut part = Part { evidence: finding.evidence, ..Part::default() };
    part.cost.waste.all.estimate = finding.cost_percent().unwrap_or(0.0);
    part
}

impl SavedNames {
    /// Returns the names that need not be looked up again.
    pub fn final_names(&self) -> NameTable {
        let known = || self.names.iter().filter(|(_, (_, may_improve))| !may_improve);
        NameTable {
            code: known().map(|(code, (name, _))| (code.clone(), name.clone())).collect(),
            disassembly: known().map(|(code, _)| (code.clone(), None)).collect(),
            ..NameTable::default()
        }
    }

    /// Puts the saved names back wherever no better ones were found, and drops the report's notes
    /// on the binaries that have been named.
    pub fn fill_in(self, found: &mut NameTable, report: &mut Report) {
        for (code, (saved, _)) in self.names.into_iter().filter(|(_, it)| it.1) {
            let name = found.name(Some(&code));
            if let (Code::File { file, .. }, Some(_)) = (&code, &name.source) {
                let own = report
                    .binaries
                    .iter_mut()
                    .filter(|it| it.build_id.as_deref() == file.build_id.as_ref());
                for reason in own.filter_map(|binary| binary.unnamed.take()) {
                    report.notes.retain(|note| !note.contains(&*reason));
                }
            } else if name.symbol.is_none() || saved.symbol.is_some() {
                found.code.insert(code, saved);
            }
        }
    }

    fn line(&mut self, line: Line, number: u64) -> LineEvidence {
        let (mut paths, mut known) = (Vec::new(), FxHashMap::default());
        let path_indexes = line.accesses.iter().map(|access| {
            let (frames, offset, size) =
                (self.frames(access), access.offset.cast_signed(), access.size);
            *known.entry((frames.clone(), offset, access.deferred)).or_insert_with(|| {
                let asked =
                    line.deferred.iter().flat_map(|it| it.accesses.get(access.deferred? as usize));
                let deferred = asked.map(|it| self.field_query(it)).next();
                let (offset, size) =
                    deferred.as_ref().map_or((offset, size), |it| (it.offset, it.size));
                paths.push(AccessPath { offset, size, frames, deferred });
                paths.len() as u32 - 1
            })
        });
        let path_indexes = path_indexes.collect();
        let image = line.deferred.iter().find_map(|it| {
            let &(BinaryOffset { ref build_id, offset }, start) = it.image.as_ref()?;
            let (offset, memory) = (offset.0, Memory::File(Arc::clone(self.files.get(build_id)?)));
            Some(Arc::new(Mapping {
                start,
                end: start,
                offset,
                shared: false,
                executable: true,
                memory,
            }))
        });
        let (place, with_data) = (DataPlace::Private { image }, line.deferred.is_some());
        let query = LineQuery {
            line: line.address,
            place,
            pid: None,
            is_anonymous: false,
            paths,
            with_data,
        };
        let owner = match (line.storage, line.accesses.iter().find_map(|access| access.pid)) {
            (Storage::Kernel, _) => Owner::Kernel,
            (Storage::Shared, _) | (_, None) => Owner::File(0),
            (_, Some(pid)) => Owner::Process(pid, Time::default()),
        };
        // The id and the time only rank a line here, and these keep the saved order.
        let id = MemoryLine { owner, offset: number, generation: Generation::default() };
        let (time, is_tabled) =
            (-(number as f64), line.finding.is_none() || line.hardware.is_some());
        LineEvidence { id, time, line, query, path_indexes, is_tabled }
    }

    fn part(&mut self, sum: Part, own: Vec<usize>, lines: &[LineEvidence]) -> PartEvidence {
        let mut paths = FxHashMap::<Vec<Site>, u64>::default();
        for LineEvidence { line, query, path_indexes, .. } in own.iter().map(|index| &lines[*index])
        {
            for (access, index) in line.accesses.iter().zip(path_indexes) {
                let path = query.paths[*index as usize].frames.iter().map(|(_, site)| site.clone());
                *paths.entry(path.collect()).or_default() += access.samples + access.watch_hits;
            }
        }
        let pool = sum.pool.as_ref().filter(|pool| !pool.path.is_empty()).map(|pool| {
            let path = pool
                .path
                .iter()
                .map(|frame| self.call(frame, name_of(frame, Author::User), false).1);
            (pool.class, Vec::from_iter(path))
        });
        pool.iter().for_each(|(_, path)| *paths.entry(path.clone()).or_default() += 1);
        PartEvidence {
            sum,
            lines: own,
            paths: paths.into_iter().collect(),
            pool,
            ..Default::default()
        }
    }

    /// Rebuilds an access's call chain from its saved symbols.
    fn frames(&mut self, access: &Access) -> Vec<Call> {
        let addressed = Access {
            code_address: access.code_address.or(Some(Address::default())),
            ..access.clone()
        };
        let shown = addressed.frame().unwrap_or_default();
        let mut frames = Vec::from_iter(
            addressed.called().map(|it| self.call(it, name_of(it, Author::Primitive), false)),
        );
        let inlined =
            access.via.iter().flat_map(|via| via.iter()).find(|it| it.address == shown.address);
        let name = CodeName {
            inlined_into: access.inlined_into.clone(),
            inlined_lock: inlined.and_then(|lock| lock.symbol.clone()),
            location: access.location.clone(),
            source_is_near: access.source_is_near,
            ..name_of(&shown, Author::User)
        };
        // Had any caller been the user's own, an access in other code would be shown at that one.
        let of_callers = if name.author == Author::User { Author::User } else { Author::Library };
        frames.push(self.call(&shown, name, true));
        let callers = access.callers.iter().flat_map(|all| all.iter());
        frames.extend(callers.map(|it| self.call(it, name_of(it, of_callers), false)));
        frames
    }

    /// Returns a frame's site, and notes its name. The frame that an access is shown at has the
    /// fullest name.
    fn call(&mut self, frame: &Frame, name: CodeName, is_shown: bool) -> Call {
        let placed = frame.place.as_ref().and_then(|place| self.code(place));
        // A library's lines would add nothing to a caller's, and this machine has other libraries.
        let may_improve = placed.is_some()
            && frame.source.is_none()
            && (is_shown || name.author != Author::Library);
        let site = self.sites.entry(Frame { address: Address::default(), ..frame.clone() });
        let site = site.or_insert_with(|| {
            // Code that no debug file can be matched to only has to be told from other code.
            let serial = Address(self.last_serial | 1 << 63);
            let code =
                placed.or_else(|| match (frame.object_file.as_deref()?, frame.code_offset) {
                    (path, Some(offset)) => Some(code_in(path, offset)),
                    ("[JIT]", None) => Some(Code::Jit { pid: Pid::default(), address: serial }),
                    ("[kernel]", None) => Some(Code::Kernel(serial)),
                    (path, None) => frame.symbol.as_ref().map(|_| code_in(path, serial)),
                });
            let place = CodePlace { owner: Owner::Kernel, offset: self.last_serial };
            Site::new(&mut self.last_serial, SiteCode { place, code, executable: Text::default() })
        });
        if let Some(code) = site.code.clone().filter(|it| is_shown || !self.names.contains_key(it))
        {
            self.names.insert(code, (name, may_improve));
        }
        (frame.address, site.clone())
    }

    fn field_query(&self, access: &DeferredAccess) -> FieldQuery {
        let own_code = |place: &BinaryOffset| {
            let name = self.files.get(&place.build_id)?.name();
            self.code(place).filter(|_| Author::of(None, Some(&name)) == Author::User)
        };
        let origin = |(call, argument): &_| {
            Some(ArgumentOrigin { call: own_code(call)?, argument: *argument })
        };
        FieldQuery {
            offset: access.offset,
            size: access.size,
            code: access.instruction.as_ref().and_then(own_code),
            origins: access.origins.iter().filter_map(origin).collect(),
        }
    }

    fn code(&self, place: &BinaryOffset) -> Option<Code> {
        Some(Code::File {
            file: Arc::clone(self.files.get(&place.build_id)?),
            offset: place.offset.0,
        })
    }
}

fn code_in(path: &str, offset: Address) -> Code {
    let file = MappedFile { id: FileId::default(), path: path.into(), build_id: None };
    Code::File { file: Arc::new(file), offset: offset.0 }
}

/// `otherwise` is the frame's author unless its symbol or its file shows it to be a library's or a
/// lock's.
fn name_of(Frame { symbol, source, object_file, .. }: &Frame, otherwise: Author) -> CodeName {
    let author = Some(Author::of(symbol.as_deref(), object_file.as_deref()));
    let author = author.filter(|it| *it != Author::User).unwrap_or(otherwise);
    let is_lock = author != Author::User && symbol.as_deref().is_some_and(mentions_lock);
    CodeName {
        symbol: symbol.clone(),
        source: source.clone(),
        author,
        is_lock,
        ..CodeName::default()
    }
}
