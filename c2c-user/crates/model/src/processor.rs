//! What particular processors cannot do.

/// The note that every report from an Arm machine has.
pub const UNCHECKED_ON_ARM: &str = "Verdicts and costs have not been checked on real Arm hardware, \
    only in emulation and simulation. To help, run with --journal run.c2c, and attach that file to \
    a report in c2c-live's issue tracker, with what padding gained. docs/journal.md says what it holds.";

/// Returns whether IBS on such a CPU never marks a HITM, as on Zen 3.
pub fn cannot_report_hitm(vendor: &str, family: u32, model: u32) -> bool {
    vendor == "AuthenticAMD" && family == 0x19 && matches!(model, 0x00..=0x0f | 0x20..=0x5f)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_zen3_cannot_report_hitm() {
        let amd = |(family, model)| cannot_report_hitm("AuthenticAMD", family, model);
        assert_eq!([(0x19, 0x01), (0x19, 0x21), (0x19, 0x50)].map(amd), [true; 3]);
        assert_eq!([(0x17, 0x31), (0x19, 0x11), (0x19, 0x61), (0x1a, 0x02)].map(amd), [false; 4]);
    }
}
