//! Advice in live runs. `cargo xtask accuracy` measures what following it wins.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::names::profile;
use crate::support::patient::{PatientRun, UNTIL_ENDED, Until};
use crate::support::running::compile;
use crate::support::{have_program, in_repository, live, succeed};
use crate::verdicts::{assert_could_see, false_percent, items, own_findings};
use crate::workloads::{Followed, Layout, Program, Workload};

fn profile_workload(program: &Program, until: Until) -> Value {
    PatientRun::start(|run| run.args(["--json", "--"]).args(program.command_line(UNTIL_ENDED)))
        .json(until)
}

#[track_caller]
fn first_cure<'a>(snapshot: &'a Value, remedy: &str) -> &'a Value {
    let finding = own_findings(snapshot).next().unwrap_or_else(|| panic!("{snapshot:#}"));
    assert_eq!(finding["cures"][0]["remedy"], remedy, "{finding:#}");
    &finding["cures"][0]
}

fn code(draft: &Value) -> String {
    String::from_iter(items(&draft["rows"]).flat_map(|row| [row["text"].as_str().unwrap(), "\n"]))
}

/// Compiles the advised struct, and checks each offset and the size against the compiler's.
fn assert_gcc_agrees(edit: &Value) {
    let (name, after) = (edit["name"].as_str().unwrap(), &edit["after"]);
    let mut source = format!("#include <stddef.h>\n#include <stdint.h>\n{}", code(after));
    for row in items(&after["rows"]).filter(|row| !row["offset"].is_null()) {
        let (member, offset) = (row["member"].as_str().unwrap(), &row["offset"]);
        source +=
            &format!("_Static_assert(offsetof(struct {name}, {member}) == {offset}, \"\");\n");
    }
    source += &format!("_Static_assert(sizeof(struct {name}) == {}, \"\");\n", after["bytes"]);
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    succeed(Command::new("gcc").arg("-fsyntax-only").arg(file.path()));
}

#[test]
fn an_advised_layout_compiles_as_drawn_and_ends_the_false_sharing() {
    for (name, remedy) in [
        ("interleaved-fields", "separate-fields"),
        ("mid-line-records", "align-array"),
        ("separate-variables", "separate-variables"),
    ] {
        let Some(_alone) = live() else { return };
        let workload = Workload::named(name).unwrap();
        let before =
            profile_workload(&workload.build(Layout::AsWritten).unwrap(), Until::Confirmed);
        let edits = items(&first_cure(&before, remedy)["edits"]);
        edits.filter(|_| remedy != "separate-variables").for_each(assert_gcc_agrees);

        let Followed::Built(edited) = workload.follow(&before).unwrap() else {
            panic!("{before:#}")
        };
        let after = profile_workload(&edited, Until::Sampled);
        assert_could_see(name, &after);
        assert_eq!(false_percent(&after), 0.0, "{name}: {:#}", after["findings"]);
    }
}

#[test]
fn a_struct_is_drafted_in_its_own_language_and_found_in_its_source() {
    for (name, advised) in [
        ("counters-cpp", "alignas(128)"),
        ("counters-rust", "#[repr(align(128))]"),
        ("counters-go", "_ [128]byte"),
    ] {
        let workload = Workload::named(name).unwrap();
        let Some(_alone) = live().filter(|_| have_program(workload.compiler())) else { return };
        let snapshot =
            profile_workload(&workload.build(Layout::AsWritten).unwrap(), Until::Confirmed);
        let edit = &own_findings(&snapshot).next().unwrap()["cures"][0]["edits"][0];
        assert!(code(&edit["after"]).contains(advised), "{name}: {edit:#}");
        let source = fs::read_to_string(edit["declared"]["path"].as_str().unwrap()).unwrap();
        let line = source.lines().nth(edit["declared"]["line"].as_u64().unwrap() as usize - 1);
        assert!(line.unwrap().contains(edit["name"].as_str().unwrap()), "{name}: {edit:#}");
    }
}

#[test]
fn an_openmp_loop_is_advised_in_openmps_terms() {
    for (kind, remedy, words) in [
        ("-DDEALT", "deal-blocks", "schedule(static)"),
        ("-DBINNED", "swap-dimensions", "bins[2][16]"),
        ("-DSUMMED", "reduce", "reduction(+:"),
        ("-DFLAGGED", "test-first", "loops.c:27"),
    ] {
        let Some(_alone) = live() else { return };
        let directory = tempfile::tempdir().unwrap();
        let snapshot =
            profile(&compile("loops", &["-fopenmp", kind], directory.path()), Until::Windows(12));
        let cure = first_cure(&snapshot, remedy);
        assert!(cure.to_string().contains(words), "{cure:#}");
    }
}

#[test]
fn a_fortran_array_has_its_dimensions_swapped() {
    let Some(_alone) = live().filter(|_| have_program("gfortran")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let mut compiler = Command::new("gfortran");
    compiler.current_dir(&directory).args(["-O2", "-g", "-fopenmp", "-o", "bins"]);
    succeed(compiler.arg(in_repository("tests/programs/bins.f90")));
    let snapshot = profile(&directory.path().join("bins"), Until::Windows(12));
    let edit = &first_cure(&snapshot, "swap-dimensions")["edits"][0];
    assert!(code(&edit["before"]).contains(":: bins(2, 16)"), "{edit:#}");
    assert!(code(&edit["after"]).contains(":: bins(32, 2)"), "{edit:#}");
}
