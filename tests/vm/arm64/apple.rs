//! With 128-byte lines, 16 KB pages and signed return addresses.

use super::{assert_found, items, profile, worst_line};

#[test]
#[ignore = "runs in the guest"]
fn counters_72_bytes_apart_share_a_line() {
    let (snapshot, _) = profile("distant", &[]);
    assert_eq!((procfs::page_size(), &snapshot["line_bytes"]), (16_384, &128.into()));
    assert_found(
        &snapshot,
        &["0 8 rmw Distant.first count_first", "72 8 rmw Distant.second count_second"],
    );
    let advice = snapshot["findings"][0]["advice"].to_string();
    assert!(advice.contains("128") && !advice.contains("64"), "{advice}");
}

#[test]
#[ignore = "runs in the guest"]
fn a_stack_is_unwound_through_signed_return_addresses() {
    let (snapshot, _) = profile("locks", &["--call-graph", "dwarf"]);
    let accesses =
        Vec::from_iter(items(&worst_line(&snapshot)["accesses"]).map(ToString::to_string));
    for outermost in ["serve_loans", "serve_savings"] {
        assert!(accesses.iter().any(|it| it.contains(outermost)), "{accesses:?}");
    }
}
