//! Pools the colder lines by the place in the user's code that reaches them. One lock's function
//! serves every lock, so it is the calls of it that tell one cause from another.

use c2c_analysis::constants::CONFIRMING_HITMS;
use c2c_analysis::{Evidence, PartEvidence, importance};
use c2c_model::{Author, NameTable, Site, Verdict, responsible};
use rustc_hash::FxHashMap;

use crate::group::{self, Group};

/// Takes the parts out of the evidence, and returns the groups that are worth reporting, worst
/// first.
pub fn pool(evidence: &mut Evidence, names: &NameTable) -> Vec<Group> {
    let (mut groups, mut pools) = (Vec::new(), Vec::<(Site, Group)>::new());
    let mut index_of = FxHashMap::default();
    for part in std::mem::take(&mut evidence.parts) {
        let pool = part.pool.as_ref().map(|(class, path)| (*class, author(&part, &path[0], names)));
        let paths = part.paths.iter().map(|(path, _)| path);
        let sites =
            paths.flat_map(|path| responsible_call(path, names).into_iter().chain(&path[..1]));
        let (sum, lines, sites) = (part.sum.clone(), part.lines.clone(), sites.cloned().collect());
        let group = Group { sum, lines, sites, parts: vec![part], lost_gain: 0.0 };
        let Some((class, author)) = pool else {
            groups.push(group);
            continue;
        };
        match *index_of.entry((class, author.clone())).or_insert(pools.len()) {
            index if index < pools.len() => pools[index].1.absorb(group),
            _ => pools.push((author, group)),
        }
    }
    let (unlisted, listed): (Vec<_>, _) = pools.into_iter().partition(|it| it.1.lines.is_empty());
    groups.extend(listed.into_iter().map(|(_, pool)| pool));
    group::sort(&mut groups, &evidence.lines);
    unlisted.into_iter().for_each(|(author, pool)| place(pool, &author, &mut groups, evidence));
    groups
        .retain(|it| it.undivided(&evidence.summary.findings).is_some() || is_worth_reporting(it));
    group::sort(&mut groups, &evidence.lines);
    groups.iter_mut().for_each(|group| choose_lines(group, evidence.max_lines, names));
    groups
}

/// Finds a place for a pool whose lines were charged by the windows on their instruction's other
/// lines.
fn place(mut pool: Group, author: &Site, groups: &mut Vec<Group>, evidence: &Evidence) {
    let saved_in = pool.parts[0].saved_in;
    let was_together =
        |it: &Group| saved_in.is_some() && it.parts.iter().any(|part| part.saved_in == saved_in);
    let host = groups.iter().position(|group| group.sites.contains(author));
    if let Some(host) = host.or_else(|| groups.iter().position(was_together)) {
        return groups[host].absorb(pool);
    }
    // The other lines had their windows before this stretch of time.
    let stand_ins = pool.parts.iter().filter_map(|part| part.stand_in);
    let worst = stand_ins.min_by(|a, b| evidence.lines[a.0].worst_first(&evidence.lines[b.0]));
    let Some((line, was_confirmed)) = worst.filter(|_| pool.verdict() != Verdict::Unconfirmed)
    else {
        return;
    };
    // A lock's function has windows on every lock that it takes, and those of one caller's lock say
    // nothing of another's.
    let mut calls = evidence.lines[line].query.paths.iter().flat_map(|path| &path.frames[1..]);
    if !was_confirmed && calls.any(|(_, call)| call == author) {
        pool.change_costs(|it| {
            (it.waste.removable, it.waste.undecided) = (0.0, it.waste.all.estimate)
        });
    }
    pool.lines.push(line);
    groups.push(pool);
}

fn is_worth_reporting(group: &Group) -> bool {
    let cost = &group.sum.cost;
    let is_large = importance(cost, cost.false_share().is_some()) >= 1.0 && cost.samples > 1.0;
    is_large || cost.hitms.all.estimate >= CONFIRMING_HITMS as f64
}

/// Keeps a group's worst lines. Where names are missing, each part keeps its own worst line too,
/// since those names may make it a finding by itself.
fn choose_lines(group: &mut Group, count: usize, names: &NameTable) {
    let lacks_name = |site: &Site| {
        let name = names.name(site.code.as_ref());
        name.symbol.is_none() && name.build.is_some() && name.author == Author::User
    };
    let may_part = |part: &&PartEvidence| part.pool.iter().flat_map(|it| &it.1).any(lacks_name);
    let own = Vec::from_iter(group.parts.iter().filter(may_part).filter_map(|it| it.lines.first()));
    let rest = group.lines.split_off(count.min(group.lines.len()));
    group.lines.extend(rest.into_iter().filter(|line| own.contains(&line)).take(count));
}

/// Returns the commonest call that is responsible for one of a part's instructions, or else that
/// instruction.
fn author(part: &PartEvidence, instruction: &Site, names: &NameTable) -> Site {
    let mut calls = FxHashMap::<&Site, u64>::default();
    for (path, seen) in part.paths.iter().filter(|(path, _)| path[0] == *instruction) {
        responsible_call(path, names)
            .into_iter()
            .for_each(|it| *calls.entry(it).or_default() += seen);
    }
    let commonest = calls.into_iter().max_by_key(|(call, seen)| (*seen, call.serial()));
    commonest.map_or(instruction, |(call, _)| call).clone()
}

/// Returns `None` if the path's instruction is the user's own, or no caller tells its uses apart.
fn responsible_call<'a>(path: &'a [Site], names: &NameTable) -> Option<&'a Site> {
    let name = |site: &Site| names.name(site.code.as_ref());
    let depth = responsible(path.iter().map(name));
    path.get(depth).filter(|call| depth > 0 && name(call).is_particular())
}
