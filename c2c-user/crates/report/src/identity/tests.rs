use c2c_model::Address;
use c2c_model::Verdict::FalseSharing;

use super::{Identity, IdentityIndex};
use crate::sample::{healthy, in_a_lock};
use crate::{FindingId, Report, Storage};

fn identity(run: &Report) -> Identity {
    Identity::all(run).remove(0)
}

fn id(run: &Report) -> Option<FindingId> {
    run.findings[0].id.clone()
}

fn bug(object: &str, uses: &[&str]) -> Report {
    healthy().with(FalseSharing, 27.0, object, uses)
}

#[test]
fn locks_are_told_apart_by_their_callers_or_not_at_all() {
    let [old, again, new, unknown] = ["old_bug", "old_bug", "new_bug", ""].map(in_a_lock);
    assert!(identity(&old).covers(&identity(&again)) && id(&old) == id(&again));
    assert!(!identity(&old).covers(&identity(&new)) && id(&old) != id(&new));
    assert!(!identity(&unknown).is_named() && id(&unknown).is_none());
    assert!(!identity(&unknown).covers(&identity(&new)));
    assert!(!identity(&old).covers(&identity(&unknown)));
}

#[test]
fn a_programs_own_lock_names_a_finding_only_as_a_variable() {
    let lock = |storage| {
        let mut run = bug("spinlock", &["spinlock.word@spin_lock", "spinlock.word@spin_unlock"]);
        run.lines[0].storage = storage;
        identity(&run).is_named()
    };
    assert_eq!([Storage::Global, Storage::Heap].map(lock), [true, false]);
}

#[test]
fn a_run_without_callers_covers_by_the_functions_that_it_has() {
    let run = |caller| {
        let mut run = in_a_lock(caller);
        let access = &mut run.lines[0].accesses[0];
        (access.symbol, access.object_file) = (Some("insert".into()), Some("server".into()));
        identity(&run)
    };
    assert!(run("").covers(&run("helper")) && !run("other").covers(&run("helper")));
}

#[test]
fn an_id_outlasts_addresses_indices_costs_and_lesser_names() {
    let first = bug("stats", &["stats[0].read@get", "stats[1].sent@send"]);
    let uses = ["stats[5].read@get.isra.0", "stats[6].sent@flush", "stats[6].age@log"];
    let mut later = healthy().with(FalseSharing, 9.0, "stats", &uses);
    let rare = &mut later.lines[0].accesses[2];
    (rare.samples, rare.watch_hits, later.findings[0].id) = (1, 1, None);
    later.lines[0].address = Address(0x7f00_0000_1000);
    super::add_ids(&mut later);
    assert_eq!(id(&later), id(&first));
    // Other releases must arrive at the same id.
    assert_eq!(id(&first).map(c2c_model::Text::from).as_deref(), Some("63a7e75d20b4be00"));
    assert_ne!(id(&bug("stats", &["stats[0].read@get", "stats[1].lost@send"])), id(&first));
}

#[test]
fn the_index_finds_what_comparing_each_pair_would() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut identities = Vec::new();
    for _ in 0..300 {
        let mut pick = |names: [&'static str; 4]| random.choice(names).unwrap();
        let uses = [(); 2].map(|()| {
            format!("{}@{}", pick(["", "", "x", "y"]), pick(["", "get", "put", "spin_lock"]))
        });
        let mut run = bug(pick(["", "a", "a, b", "Mutex"]), &[&uses[0], &uses[1]]);
        run.lines[0].storage = Storage::Heap;
        run.lines[0].accesses[0].inlined_into = vec![pick(["f", "g", "lock", "lock"]).into()];
        identities.push(identity(&run));
    }
    let (index, mut matches) = (IdentityIndex::new(&identities), 0);
    for other in &identities {
        let mut found: Vec<_> = index.covering(other).map(|(at, _)| at).collect();
        found.sort_unstable();
        found.dedup();
        assert_eq!(found, Vec::from_iter((0..300).filter(|at| identities[*at].covers(other))));
        matches += found.len();
    }
    assert!(matches > 600, "{matches}");
}
