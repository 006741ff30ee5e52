//! Which machine this is, and of what kind.

use c2c_model::{Host, Machine, Text, cannot_report_hitm};
use procfs::{CpuInfo, Current};

/// `/proc/cpuinfo`, which grows with the CPUs and so is read once.
pub struct Processors(Option<CpuInfo>);

impl Processors {
    pub fn read() -> Self {
        Self(CpuInfo::current().ok())
    }

    pub fn host(&self) -> Host {
        let setting = |name| {
            let text = std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?;
            Some(Text::from(text.trim()))
        };
        let info = self.0.as_ref();
        let machine = Machine {
            processor: info.and_then(|info| info.model_name(0)).map(Text::from),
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
