use c2c_model::AddResult;

use super::*;

/// Makes a line on which two threads do the same to one field. Each use has its kind, the fate of
/// its result, and its hits.
fn shared(field: &'static str, uses: &[(AccessKind, Option<AddResult>, u64)]) -> Line {
    let all = [1, 2].into_iter().flat_map(|tid| {
        uses.iter().zip(1..).map(move |((kind, ..), code)| (tid, 0, *kind, code, field))
    });
    let mut line = line(Heap, "", 0, &Vec::from_iter(all));
    for (access, (_, sum, hits)) in line.accesses.iter_mut().zip(uses.iter().cycle()) {
        (access.sum, access.watch_hits) = (*sum, *hits);
    }
    line
}

#[test]
fn only_a_statistic_is_told_to_shard_and_sum() {
    let (counts, draws) = ((Rmw, Some(AddResult::Ignored), 100), (Rmw, Some(AddResult::Used), 100));
    let (swaps, stores) = ((Rmw, None, 100), (Store, None, 100));
    for (field, uses, remedy) in [
        ("S.x", &[counts][..], Remedy::ShardStatistic),
        ("Queue.pushed", &[counts], Remedy::ShardStatistic),
        ("S.x", &[counts, (Load, None, 500)], Remedy::ShareLess),
        ("S.x", &[draws], Remedy::TakeBlocks),
        ("S.x", &[draws, stores], Remedy::MeetLessOften),
        ("Barrier.left", &[swaps], Remedy::MeetLessOften),
        ("S.x", &[swaps, stores], Remedy::SplitLock),
        ("Table.lock", &[counts], Remedy::SplitLock),
        ("Arc<Table>.strong", &[counts], Remedy::Borrow),
        ("Ring.head", &[swaps], Remedy::BatchQueue),
        ("S.x", &[stores], Remedy::RemoveWrite),
    ] {
        let [cure] = &cures(Verdict::TrueSharing, &shared(field, uses))[..] else { panic!() };
        assert_eq!(cure.remedy, remedy, "{field} {uses:?}");
        assert!(cure.text.starts_with("Padding will not help") && cure.text.contains(field));
        assert_eq!(cure.text.contains("sum on reading"), remedy == Remedy::ShardStatistic);
    }
}

#[test]
fn what_one_thread_publishes_is_written_less_often() {
    let line = line(Heap, "", 0, &[(1, 0, Store, 1, "now"), (2, 0, Load, 2, "now")]);
    assert_eq!(cures(Verdict::TrueSharing, &line)[0].remedy, Remedy::WriteLessOften);
}

#[test]
fn a_store_of_what_is_there_leads_and_the_layout_follows() {
    let remedies = |unchanged_hits, changed_hits| {
        let uses = [(1, 0, Store, 1, "S.seen"), (2, 8, Load, 2, "S.limit")];
        let mut line = line(Global, "s", 16, &uses);
        line.accesses[0] =
            Access { watch_hits: 100, unchanged_hits, changed_hits, ..line.accesses[0].clone() };
        Vec::from_iter(cures(FalseSharing, &line).iter().map(|cure| cure.remedy))
    };
    assert_eq!(remedies(90, 2), [Remedy::TestFirst, Remedy::SeparateFields]);
    assert_eq!(remedies(45, 45), [Remedy::SeparateFields, Remedy::RemoveWrite]);
    assert_eq!(remedies(3, 0), [Remedy::SeparateFields, Remedy::RemoveWrite]);
}

#[test]
fn sharding_leads_where_it_ends_the_false_sharing_too() {
    let mut line = shared("S.total", &[(Rmw, Some(AddResult::Ignored), 100)]);
    let reader = super::line(Heap, "", 0, &[(3, 8, Load, 9, "S.limit")]);
    line.accesses.extend(reader.accesses);
    let cures = cures(Verdict::Mixed, &line);
    let saved = Vec::from_iter(cures.iter().map(|cure| (cure.remedy, cure.saves_percent)));
    assert_eq!(saved, [(Remedy::ShardStatistic, Some(20.0)), (Remedy::SeparateFields, Some(5.0))]);
}
