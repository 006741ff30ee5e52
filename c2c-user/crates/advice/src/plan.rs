//! A new layout for one struct: which members go together, in what order, and at which offsets.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{Container, Language, Member, MemberKind, Record};

use super::Case;
use super::parts::{Part, record};

/// Members are given by their indexes.
pub struct Plan<'a> {
    pub record: &'a Record,
    /// The pairs that clash, each both ways round.
    apart: BTreeSet<[usize; 2]>,
    /// Whether each of its objects needs lines of its own.
    pub stands_alone: bool,
    pub pads_start: bool,
    /// The parts in each of its objects, with their members.
    pub objects: BTreeMap<Object, Vec<(usize, &'a Part<'a>)>>,
}

/// By its line's index, and its start.
type Object = (usize, Option<i64>);

pub struct Arrangement {
    /// The used members that may share a line. Empty if they all may.
    pub groups: Vec<Vec<usize>>,
    pub places: Vec<Place>,
    /// Whether the struct itself has to be aligned, or padded at its end.
    pub is_marked: bool,
    pub bytes: u64,
}

pub struct Place {
    pub member: usize,
    pub offset: u64,
    pub lead: Option<Lead>,
    pub is_moved: bool,
}

/// What keeps a member from where it would otherwise be.
#[derive(Clone, Copy, PartialEq)]
pub enum Lead {
    Alignment(u64),
    /// As long as the spacing.
    Padding,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Group(usize),
    /// It was in a contended line, and nothing was seen to use it.
    Idle,
    /// It was in another line, where anything may use it.
    Unseen,
}

impl<'a> Plan<'a> {
    pub fn new(of: &'a Record, case: &'a Case<'a>) -> Self {
        let mut objects = BTreeMap::<_, Vec<_>>::new();
        for (index, line) in case.lines.iter().enumerate() {
            for (part, holder) in
                line.parts.iter().flat_map(|it| it.holders().iter().map(move |h| (it, h)))
            {
                if let Some((_, member)) = record(line.line, holder).filter(|(its, _)| *its == of) {
                    // A wide access uses the members that follow, too.
                    let covered =
                        (0..of.members.len()).filter(|it| covers(part, holder, &of.members[*it]));
                    let members = BTreeSet::from_iter(covered.chain([member]));
                    objects
                        .entry((index, holder.start))
                        .or_default()
                        .extend(members.into_iter().map(|it| (it, part)));
                }
            }
        }
        Self { record: of, apart: BTreeSet::new(), stands_alone: false, pads_start: false, objects }
    }

    pub fn part(&mut self, [one, other]: [usize; 2]) {
        self.apart.extend([[one, other], [other, one]]);
    }

    pub fn parts_in(&self, member: usize) -> impl Iterator<Item = &'a Part<'a>> {
        self.objects
            .values()
            .flatten()
            .filter(move |(its, _)| *its == member)
            .map(|(_, part)| *part)
    }

    pub fn is_written(&self, member: usize) -> bool {
        self.parts_in(member).any(Part::is_written)
    }

    pub fn arrange(&self, case: &Case, spacing: u64) -> Arrangement {
        let (members, groups) = (&self.record.members, self.groups());
        let (can_align, order) = (case.dialect.can_align(), self.order(&groups));
        let (mut places, mut end) = (Vec::<Place>::new(), 0u64);
        // Those that matter, each with its end.
        let mut earlier: Vec<(Use, u64)> = Vec::new();
        for (member, is_moved) in order {
            let Member { kind, bytes, alignment, .. } = members[member];
            let natural = self.natural_offset(member, places.last(), end);
            let own = self.use_of(member, &groups, case);
            let is_near = |&(its, end): &(Use, u64)| {
                // What was in another line only has to stay in another.
                let reach =
                    if [own, its].contains(&Use::Unseen) { case.size.bytes() } else { spacing };
                match can_align {
                    true => end.saturating_sub(1) / reach == natural / reach,
                    false => natural < end.saturating_add(reach),
                }
            };
            let clashes = own != Use::Idle && earlier.iter().any(|it| it.0 != own && is_near(it));
            let straddles = bytes.is_power_of_two() && self.parts_in(member).any(Part::straddles);
            let lead = match kind {
                MemberKind::Implicit => None,
                _ if self.pads_start && places.is_empty() => Some(Lead::Padding),
                MemberKind::Field if clashes && can_align => Some(Lead::Alignment(spacing)),
                _ if clashes => Some(Lead::Padding),
                MemberKind::Field if straddles && can_align && bytes > alignment => {
                    Some(Lead::Alignment(bytes))
                }
                _ => None,
            };
            let offset = match lead {
                Some(Lead::Alignment(bytes)) => round_up(natural, bytes),
                Some(Lead::Padding) => round_up(end.saturating_add(spacing), alignment),
                None => natural,
            };
            end = end.max(offset.saturating_add(bytes));
            earlier.extend((own != Use::Idle && bytes > 0).then_some((own, end)));
            places.push(Place { member, offset, lead, is_moved });
        }
        let is_aligned = places.iter().any(|it| it.lead == Some(Lead::Alignment(spacing)));
        // Its members may clash only because it starts in mid-line.
        let is_marked = !is_aligned && (self.stands_alone || !groups.is_empty() && can_align);
        let bytes = match (is_aligned || is_marked, can_align) {
            (true, true) => round_up(end, spacing),
            (true, false) => end.saturating_add(spacing),
            (false, _) => end,
        };
        Arrangement { groups, places, is_marked, bytes: round_up(bytes, self.record.alignment) }
    }

    fn groups(&self) -> Vec<Vec<usize>> {
        let used = self.objects.values().flatten().map(|(member, _)| *member);
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for member in BTreeSet::from_iter(used.filter(|_| !self.apart.is_empty())) {
            let fits = groups
                .iter_mut()
                .filter(|group| group.iter().all(|it| self.may_share([member, *it])));
            let is_advised = |it: &usize| {
                self.meetings([member, *it])
                    .any(|[one, other]| one.advised_line == other.advised_line)
            };
            match fits.max_by_key(|group| group.iter().any(is_advised)) {
                Some(group) => group.push(member),
                None => groups.push(vec![member]),
            }
        }
        groups
    }

    /// Two that were never in one line are not known to get on.
    fn may_share(&self, pair: [usize; 2]) -> bool {
        !self.apart.contains(&pair)
            && (self.meetings(pair).next().is_some() || !pair.iter().any(|it| self.is_written(*it)))
    }

    /// The parts of two members that are in one line of one object.
    fn meetings(&self, pair: [usize; 2]) -> impl Iterator<Item = [&Part<'a>; 2]> {
        self.objects.values().filter_map(move |parts| {
            let [one, other] = pair.map(|member| parts.iter().find(|(its, _)| *its == member));
            Some([one?.1, other?.1])
        })
    }

    /// As declared, but a member joins its group if another group lies between. Each comes with
    /// whether it did.
    fn order(&self, groups: &[Vec<usize>]) -> Vec<(usize, bool)> {
        let group = |member: usize| groups.iter().position(|group| group.contains(&member));
        let mut order: Vec<(usize, bool)> = Vec::new();
        for (index, member) in self.record.members.iter().enumerate() {
            let own = group(index).filter(|_| member.kind == MemberKind::Field);
            let last = own.and_then(|_| order.iter().rposition(|(it, _)| group(*it) == own));
            let is_parted =
                |last: &usize| order[last + 1..].iter().any(|(it, _)| group(*it).is_some());
            // A JVM orders fields by itself, and a flexible array has to stay last.
            match last
                .filter(is_parted)
                .filter(|_| self.record.language != Language::Java && member.bytes > 0)
            {
                Some(last) => order.insert(last + 1, (index, true)),
                None => order.push((index, false)),
            }
        }
        // Unless it is told otherwise, rustc keeps the order that it chose.
        if groups.is_empty() && self.record.language == Language::Rust {
            order.sort_by_key(|(index, _)| self.record.members[*index].offset);
        }
        order
    }

    /// Bit fields, and members in a base's padding, keep their distance from what they overlap.
    fn natural_offset(&self, member: usize, previous: Option<&Place>, end: u64) -> u64 {
        let own = &self.record.members[member];
        let overlap = previous.filter(|it| it.member + 1 == member).and_then(|place| {
            let before = &self.record.members[place.member];
            let distance = own.offset.checked_sub(before.offset).filter(|it| *it < before.bytes)?;
            Some(place.offset.saturating_add(distance))
        });
        overlap.unwrap_or_else(|| round_up(end, own.alignment))
    }

    fn use_of(&self, member: usize, groups: &[Vec<usize>], case: &Case) -> Use {
        let Member { offset, bytes, .. } = self.record.members[member];
        let was_in_view = |&(_, start): &(usize, Option<i64>)| {
            let from = start.map(|start| i128::from(start) + i128::from(offset));
            from.is_none_or(|from| from < case.size.bytes().into() && from + i128::from(bytes) > 0)
        };
        match groups.iter().position(|group| group.contains(&member)) {
            Some(group) => Use::Group(group),
            // Padding moves what follows it by whole lines.
            None if groups.is_empty() || !case.dialect.can_align() => Use::Idle,
            None if bytes == 0 || self.objects.keys().any(was_in_view) => Use::Idle,
            None => Use::Unseen,
        }
    }
}

fn covers(part: &Part, record: &Container, member: &Member) -> bool {
    let start = record.start.and_then(|start| start.checked_add_unsigned(member.offset));
    let bytes = i64::from(part.offset)..i64::from(part.offset) + i64::from(part.size);
    member.bytes > 0 && start.is_some_and(|start| bytes.contains(&start))
}

fn round_up(offset: u64, alignment: u64) -> u64 {
    offset.checked_next_multiple_of(alignment).unwrap_or(offset)
}
