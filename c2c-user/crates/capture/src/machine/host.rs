//! Identifies this machine and its kind of processor.

use std::fmt;

use c2c_model::{Host, Machine, Text, cannot_report_hitm};
use procfs::{CpuInfo, Current};

use super::privileges::kernel_text;

/// The contents of `/proc/cpuinfo`. That file grows with the CPUs, so it is read only once.
pub struct Processors(Option<CpuInfo>);

impl Processors {
    pub fn read() -> Self {
        Self(CpuInfo::current().ok())
    }

    pub fn host(&self) -> Host {
        let setting = |name| kernel_text(name).map(Text::from);
        let info = self.0.as_ref();
        let machine = Machine {
            processor: (ArmCore::read().map(|core| core.to_string().into()))
                .or_else(|| info?.model_name(0).map(Text::from)),
            cpus: info.and_then(|info| info.num_cores().try_into().ok()),
            kernel: setting("osrelease"),
        };
        Host { name: setting("hostname"), machine }
    }

    pub fn cannot_report_hitm(&self) -> bool {
        let ask = |info: &CpuInfo| {
            let number = |field| info.get_field(0, field)?.parse().ok();
            Some(cannot_report_hitm(info.vendor_id(0)?, number("cpu family")?, number("model")?))
        };
        self.0.as_ref().and_then(ask).unwrap_or(false)
    }
}

/// The kind of an Arm CPU. It has numbers for its maker and its design, but no model name.
#[derive(Clone, Copy)]
pub struct ArmCore {
    implementer: u8,
    part: u16,
}

impl ArmCore {
    const APPLE: u8 = 0x61;

    /// Identifies the first CPU, or returns `None` on another architecture.
    pub fn read() -> Option<Self> {
        let path = "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1";
        let text = std::fs::read_to_string(path).ok()?;
        let id = u64::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok()?;
        Some(Self { implementer: (id >> 24) as u8, part: (id >> 4) as u16 & 0xfff })
    }

    /// Returns the size of the lines that move between cores, if the CPU reports a smaller one.
    pub fn line_bytes(self) -> Option<u64> {
        (self.implementer == Self::APPLE).then_some(128)
    }
}

impl fmt::Display for ArmCore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Arm64, implementer {:#04x}, part {:#05x}", self.implementer, self.part)
    }
}
