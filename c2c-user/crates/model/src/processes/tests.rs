use std::sync::Arc;

use crate::*;

fn event(time: u64, pid: u32, kind: EventKind) -> Event {
    Event { time: Time(time), pid: Pid(pid), tid: Tid(pid), kind }
}

fn map(start: u64, pages: u64, inode: u64, shared: bool) -> EventKind {
    let memory =
        Memory::named(format!("/{inode}").into(), FileId { inode, ..FileId::default() }, None);
    let (start, end) = (Address(start), Address(start + 4096 * pages));
    EventKind::Map(Arc::new(Mapping { start, end, offset: 0, shared, executable: !shared, memory }))
}

fn processes(events: &[Event]) -> Processes {
    let mut processes = Processes::default();
    events.iter().for_each(|event| processes.apply(event));
    processes
}

#[test]
fn a_line_is_its_memory_and_not_its_address() {
    let processes = processes(&[
        event(1, 1, map(0x1000, 1, 7, true)),
        event(1, 1, map(0x5000, 1, 8, false)),
        event(2, 2, EventKind::Fork { parent: Pid(1), parent_thread: Tid(1) }),
        event(3, 3, map(0x9000, 1, 7, true)),
        event(3, 3, map(0xb000, 1, 7, true)),
    ]);
    let line = |pid, address| processes.line(Pid(pid), Address(address), Time(9));
    assert_eq!(line(1, 0x1048), line(3, 0x9040));
    assert_eq!(line(1, 0x1040), line(2, 0x1040));
    assert_ne!(line(1, 0x5040), line(2, 0x5040));
    assert_eq!(processes.addresses_of(line(1, 0x1040), Pid(3)), [0x9040, 0xb040].map(Address));
    assert_eq!(processes.addresses_of(line(1, 0x5040), Pid(2)), []);
}

#[test]
fn the_variables_of_the_next_library_at_an_address_are_new_memory() {
    let changed = |kind, change: fn(&mut Mapping)| {
        let EventKind::Map(mut mapping) = kind else { unreachable!() };
        change(Arc::make_mut(&mut mapping));
        EventKind::Map(mapping)
    };
    // The kernel reports the zeroed data as one mapping with the heap above it.
    let zeroed = || changed(map(0x3000, 2, 0, false), |it| it.memory = Memory::Anonymous);
    let processes = processes(&[
        event(1, 1, changed(map(0x4000, 1, 0, false), |it| it.memory = Memory::Anonymous)),
        event(10, 1, map(0x1000, 3, 7, false)),
        event(11, 1, zeroed()),
        event(20, 1, changed(map(0x1000, 2, 7, false), |it| it.executable = false)),
        event(21, 1, zeroed()),
        event(30, 1, map(0x1000, 3, 8, false)),
        event(31, 1, zeroed()),
        event(40, 1, changed(map(0x3000, 1, 9, false), |it| it.executable = false)),
    ]);
    let stays = |address, times: [u64; 2]| {
        let [one, other] = times.map(|time| processes.line(Pid(1), Address(address), Time(time)));
        one == other
    };
    let (data, zeroed, heap) = (0x2000, 0x3000, 0x4000);
    assert_eq!([data, zeroed, heap].map(|it| stays(it, [15, 25])), [true; 3], "after an mprotect");
    assert_eq!([data, zeroed, heap].map(|it| stays(it, [25, 35])), [false, false, true]);
    let space = &processes.at(Pid(1), Time(0)).unwrap().space;
    let image = |time| Some(space.image_below(Address(zeroed), Time(time))?.file()?.id.inode);
    assert_eq!([15, 35, 45].map(image), [Some(7), Some(8), None]);
    let layout = |time| processes.view(Pid(1), Time(time)).code_layout();
    assert_ne!(layout(25), layout(35));
}

#[test]
fn replaced_code_and_reused_pids_keep_their_own_times() {
    let processes = processes(&[
        event(10, 1, map(0x1000, 3, 7, false)),
        event(20, 1, map(0x2000, 1, 8, false)),
        event(30, 1, EventKind::Exec { name: "next".into() }),
        event(31, 1, map(0x1000, 3, 9, false)),
        event(40, 1, EventKind::Exit),
        event(50, 1, EventKind::Fork { parent: Pid(5), parent_thread: Tid(5) }),
    ]);
    let inode = |address, time| {
        Some(processes.mapping(Pid(1), Address(address), Time(time))?.file()?.id.inode)
    };
    assert_eq!([15, 25, 35, 55].map(|time| inode(0x2000, time)), [Some(7), Some(8), Some(9), None]);
    assert_eq!([inode(0x1fff, 25), inode(0x3000, 25)], [Some(7); 2]);
    let heap = |time| processes.line(Pid(1), Address(0x8000), Time(time));
    assert!(heap(15) == heap(25) && heap(25) != heap(35) && heap(35) != heap(55));
}

#[test]
fn mappings_that_are_gone_are_forgotten_once_they_have_piled_up() {
    let start = |index: u64| 0x10_0000 * (index + 1);
    let events: Vec<_> = (0..1000).map(|it| event(it, 1, map(start(it), 2, it, false))).collect();
    assert_eq!(processes(&events[..100]).in_need_of_check().count(), 0);
    let mut processes = processes(&events);
    assert_eq!(Vec::from_iter(processes.in_need_of_check()), [Pid(1)]);

    let second_page = Address(start(5) + 4096)..Address(start(6));
    processes.apply(&event(2000, 1, EventKind::StillMapped(vec![second_page])));
    let has = |processes: &Processes, index, time| {
        processes.mapping(Pid(1), Address(start(index) + 4096), Time(time)).is_some()
    };
    assert_eq!([4, 5, 6].map(|index| has(&processes, index, 1999)), [true; 3]);
    assert_eq!([4, 5, 6].map(|index| has(&processes, index, 2001)), [false, true, false]);
    assert_eq!(processes.in_need_of_check().count(), 0);
    processes.forget_before(Time(3000));
    assert!(!has(&processes, 4, 1999));
}

#[test]
fn the_machine_says_how_long_a_line_is() {
    let shares_a_line = |bytes: u64, distance: u64| {
        let processes = Processes::new(bytes.try_into().unwrap());
        let line = |address| processes.line(Pid(1), Address(address), Time(0));
        line(0x1000) == line(0x1000 + distance)
    };
    assert!(shares_a_line(64, 63) && !shares_a_line(64, 64));
    assert!(shares_a_line(128, 127) && !shares_a_line(128, 128));
}
