//! Hardware that cannot see contention must not pass for hardware that saw none.

use c2c_model::{Counters, Run, SampleSource};
use c2c_report::Report;

/// With fewer loads, the absence of a HITM says little.
const MIN_LOADS: u64 = 200;
/// The kernel stops a throttled event until the next tick, and has 100 to 1,000 ticks a second.
const HEAVY_THROTTLES_A_SECOND: f64 = 25.0;

/// Makes a report blind, or adds a note to it, if its hardware samples cannot show contention.
pub fn check(report: &mut Report, run: &Run) {
    let Some(counters) = report.hardware.clone() else { return };
    let useless = uselessness(&counters, run).filter(|_| counters.transfers() == 0);
    let throttled = throttling(run, &counters, report.duration_s);
    if !report.has_timer() {
        let why = useless.map(String::from).or(throttled).or_else(|| too_few_loads(&counters));
        report.blind = why.map(|why| format!("{why} The timer and watchpoints do not depend on that: run c2c-live with --source auto.").into());
    } else if let Some(why) = useless.map(String::from).or(throttled) {
        report.notes.push(format!("{why} The verdicts rest on the timer and watchpoints.").into());
        if useless.is_some() {
            // No table may show a HITM count of zero.
            report.sources.retain(|source| !source.is_hardware());
            (report.hardware, report.events) = (None, Vec::new());
        }
    }
}

fn uselessness(c: &Counters, run: &Run) -> Option<&'static str> {
    let addressed = (c.loads + c.stores).saturating_sub(c.ld_noadrs + c.st_noadrs);
    if run.cannot_report_hitm {
        Some("AMD Zen 3 cannot report HITMs.")
    } else if c.records == 0 {
        Some("The hardware events gave no samples, because the target was idle or this is a VM.")
    } else if addressed > 0 && addressed >= c.ld_noadrs + c.st_noadrs {
        None
    } else if run.sources.contains(&SampleSource::Ibs) {
        Some("The IBS samples carry no data addresses. The kernel gives those from Linux 6.1 on.")
    } else {
        Some("The hardware samples carry no data addresses, as is usual in a VM.")
    }
}

fn throttling(run: &Run, counters: &Counters, seconds: f64) -> Option<String> {
    let throttles = run.throttles;
    let is_frequent = throttles as f64 >= HEAVY_THROTTLES_A_SECOND * seconds.max(1.0);
    (is_frequent || run.throttled.hardware > counters.records).then(|| {
        format!(
            "The kernel throttled a hardware event at least {throttles} times, so its counts are \
             too low, and unevenly so. Lower -F, or raise kernel.perf_event_max_sample_rate."
        )
    })
}

fn too_few_loads(counters: &Counters) -> Option<String> {
    (counters.loads < MIN_LOADS && counters.transfers() == 0).then(|| {
        format!(
            "Only {} loads were sampled, too few to rule out HITMs. Sample loads for longer.",
            counters.loads
        )
    })
}
