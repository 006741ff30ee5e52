//! A new layout for one struct: which members go together, in what order, and at which offsets.

use std::collections::{BTreeMap, BTreeSet};

use c2c_model::{Container, Language, Member, MemberKind, Record};

use super::facts::Facts;
use super::parts::{LinePart, record};

/// What the new layout of one struct has to achieve. Members are given by their indexes.
pub struct StructPlan<'a> {
    pub record: &'a Record,
    /// The pairs of members that conflict, each both ways round.
    apart: BTreeSet<[usize; 2]>,
    /// Whether each of its objects needs lines of its own.
    pub stands_alone: bool,
    /// Whether padding goes before its first member.
    pub pads_start: bool,
    /// The parts in each of its objects, with their members.
    pub objects: BTreeMap<Object, Vec<(usize, &'a LinePart<'a>)>>,
}

/// One object of the struct, by the index of its line and by where it starts.
type Object = (usize, Option<i64>);

/// The new layout of one struct.
pub struct Arrangement {
    /// Each group has used members that may share a line. There are no groups if they all may.
    pub groups: Vec<Vec<usize>>,
    pub places: Vec<MemberPlace>,
    /// Whether the struct itself has to be aligned, or padded at its end.
    pub needs_own_lines: bool,
    pub bytes: u64,
}

/// Where one member lies in the new layout.
pub struct MemberPlace {
    pub member: usize,
    pub offset: u64,
    pub spacer: Option<Spacer>,
    pub is_moved: bool,
}

/// What pushes a member beyond the offset that it would otherwise have.
#[derive(Clone, Copy, PartialEq)]
pub enum Spacer {
    Alignment(u64),
    /// The padding is as long as the advised spacing.
    Padding,
}

/// What is known of how a member is used.
#[derive(Clone, Copy, PartialEq)]
enum MemberUse {
    /// It was used, and belongs to the group with this index.
    Group(usize),
    /// It was in a contended line, and nothing was seen to use it.
    Idle,
    /// It was in another line, where anything may use it.
    Unseen,
}

impl<'a> StructPlan<'a> {
    pub fn new(of: &'a Record, facts: &'a Facts<'a>) -> Self {
        let mut objects = BTreeMap::<_, Vec<_>>::new();
        for (index, line) in facts.lines.iter().enumerate() {
            let held = |part: &'a LinePart<'a>| part.holders().iter().map(move |it| (part, it));
            for (part, holder) in line.parts.iter().flat_map(held) {
                if let Some((_, member)) = record(line.line, holder).filter(|(its, _)| *its == of) {
                    // A wide access uses the members that follow, too.
                    let covered =
                        (0..of.members.len()).filter(|it| covers(part, holder, &of.members[*it]));
                    let members = BTreeSet::from_iter(covered.chain([member]));
                    let object = objects.entry((index, holder.start)).or_default();
                    object.extend(members.into_iter().map(|it| (it, part)));
                }
            }
        }
        Self { record: of, apart: BTreeSet::new(), stands_alone: false, pads_start: false, objects }
    }

    pub fn separate(&mut self, [one, other]: [usize; 2]) {
        self.apart.extend([[one, other], [other, one]]);
    }

    pub fn parts_in(&self, member: usize) -> impl Iterator<Item = &'a LinePart<'a>> {
        let all = self.objects.values().flatten();
        all.filter(move |(its, _)| *its == member).map(|(_, part)| *part)
    }

    pub fn is_written(&self, member: usize) -> bool {
        self.parts_in(member).any(LinePart::is_written)
    }

    /// Lays the members out, so that those which conflict are `spacing` bytes apart.
    pub fn arrange(&self, facts: &Facts, spacing: u64) -> Arrangement {
        let (members, groups) = (&self.record.members, self.groups());
        let (can_align, order) = (facts.dialect.can_align(), self.order(&groups));
        let (mut places, mut end) = (Vec::<MemberPlace>::new(), 0u64);
        // These are the members so far that are not idle, each with its end.
        let mut earlier: Vec<(MemberUse, u64)> = Vec::new();
        for (member, is_moved) in order {
            let Member { kind, bytes, alignment, .. } = members[member];
            let natural = self.natural_offset(member, places.last(), end);
            let own = self.use_of(member, &groups, facts);
            let is_near = |&(its, end): &(MemberUse, u64)| {
                // What was in another line only has to stay in another.
                let reach = if [own, its].contains(&MemberUse::Unseen) {
                    facts.size.bytes()
                } else {
                    spacing
                };
                match can_align {
                    true => end.saturating_sub(1) / reach == natural / reach,
                    false => natural < end.saturating_add(reach),
                }
            };
            let conflicts =
                own != MemberUse::Idle && earlier.iter().any(|it| it.0 != own && is_near(it));
            let straddles =
                bytes.is_power_of_two() && self.parts_in(member).any(LinePart::straddles);
            let spacer = match kind {
                MemberKind::Implicit => None,
                _ if self.pads_start && places.is_empty() => Some(Spacer::Padding),
                MemberKind::Field if conflicts && can_align => Some(Spacer::Alignment(spacing)),
                _ if conflicts => Some(Spacer::Padding),
                MemberKind::Field if straddles && can_align && bytes > alignment => {
                    Some(Spacer::Alignment(bytes))
                }
                _ => None,
            };
            let offset = match spacer {
                Some(Spacer::Alignment(bytes)) => round_up(natural, bytes),
                Some(Spacer::Padding) => round_up(end.saturating_add(spacing), alignment),
                None => natural,
            };
            end = end.max(offset.saturating_add(bytes));
            earlier.extend((own != MemberUse::Idle && bytes > 0).then_some((own, end)));
            places.push(MemberPlace { member, offset, spacer, is_moved });
        }
        let is_aligned = places.iter().any(|it| it.spacer == Some(Spacer::Alignment(spacing)));
        // Its members may conflict only because it starts in the middle of a line.
        let needs_own_lines = !is_aligned && (self.stands_alone || !groups.is_empty() && can_align);
        let bytes = match (is_aligned || needs_own_lines, can_align) {
            (true, true) => round_up(end, spacing),
            (true, false) => end.saturating_add(spacing),
            (false, _) => end,
        };
        Arrangement {
            groups,
            places,
            needs_own_lines,
            bytes: round_up(bytes, self.record.alignment),
        }
    }

    fn groups(&self) -> Vec<Vec<usize>> {
        let used = self.objects.values().flatten().map(|(member, _)| *member);
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for member in BTreeSet::from_iter(used.filter(|_| !self.apart.is_empty())) {
            let fits = |group: &&mut Vec<_>| group.iter().all(|it| self.may_share([member, *it]));
            let are_together =
                |[one, other]: [&LinePart; 2]| one.advised_line == other.advised_line;
            let is_advised = |it: &usize| self.parts_together([member, *it]).any(are_together);
            match groups.iter_mut().filter(fits).max_by_key(|group| group.iter().any(is_advised)) {
                Some(group) => group.push(member),
                None => groups.push(vec![member]),
            }
        }
        groups
    }

    /// Returns whether two members may share a line. If they were never seen in one, they may only
    /// if neither is written.
    fn may_share(&self, pair: [usize; 2]) -> bool {
        !self.apart.contains(&pair)
            && (self.parts_together(pair).next().is_some()
                || !pair.iter().any(|it| self.is_written(*it)))
    }

    /// Returns the parts of two members, wherever both are in one line of one object.
    fn parts_together(&self, pair: [usize; 2]) -> impl Iterator<Item = [&LinePart<'a>; 2]> {
        self.objects.values().filter_map(move |parts| {
            let [one, other] = pair.map(|member| parts.iter().find(|(its, _)| *its == member));
            Some([one?.1, other?.1])
        })
    }

    /// Orders the members as declared, but moves one up to its group if another group lies between.
    /// Each comes with whether it was moved.
    fn order(&self, groups: &[Vec<usize>]) -> Vec<(usize, bool)> {
        let group = |member: usize| groups.iter().position(|group| group.contains(&member));
        let mut order: Vec<(usize, bool)> = Vec::new();
        for (index, member) in self.record.members.iter().enumerate() {
            let own = group(index).filter(|_| member.kind == MemberKind::Field);
            let last = own.and_then(|_| order.iter().rposition(|(it, _)| group(*it) == own));
            let is_parted =
                |last: &usize| order[last + 1..].iter().any(|(it, _)| group(*it).is_some());
            // A JVM orders fields by itself, and a flexible array has to stay last.
            let may_move = self.record.language != Language::Java && member.bytes > 0;
            match last.filter(|last| may_move && is_parted(last)) {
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

    /// Returns a member's offset without any spacer. Bit fields, and members in a base's padding,
    /// keep their distance from what they overlap.
    fn natural_offset(&self, member: usize, previous: Option<&MemberPlace>, end: u64) -> u64 {
        let own = &self.record.members[member];
        let overlap = previous.filter(|it| it.member + 1 == member).and_then(|place| {
            let before = &self.record.members[place.member];
            let distance = own.offset.checked_sub(before.offset).filter(|it| *it < before.bytes)?;
            Some(place.offset.saturating_add(distance))
        });
        overlap.unwrap_or_else(|| round_up(end, own.alignment))
    }

    fn use_of(&self, member: usize, groups: &[Vec<usize>], facts: &Facts) -> MemberUse {
        let Member { offset, bytes, .. } = self.record.members[member];
        let was_in_view = |&(_, start): &(usize, Option<i64>)| {
            let from = start.map(|start| i128::from(start) + i128::from(offset));
            from.is_none_or(|from| from < facts.size.bytes().into() && from + i128::from(bytes) > 0)
        };
        match groups.iter().position(|group| group.contains(&member)) {
            Some(group) => MemberUse::Group(group),
            // Padding moves what follows it by whole lines.
            None if groups.is_empty() || !facts.dialect.can_align() => MemberUse::Idle,
            None if bytes == 0 || self.objects.keys().any(was_in_view) => MemberUse::Idle,
            None => MemberUse::Unseen,
        }
    }
}

fn covers(part: &LinePart, record: &Container, member: &Member) -> bool {
    let start = record.start.and_then(|start| start.checked_add_unsigned(member.offset));
    let bytes = i64::from(part.offset)..i64::from(part.offset) + i64::from(part.size);
    member.bytes > 0 && start.is_some_and(|start| bytes.contains(&start))
}

fn round_up(offset: u64, alignment: u64) -> u64 {
    offset.checked_next_multiple_of(alignment).unwrap_or(offset)
}
