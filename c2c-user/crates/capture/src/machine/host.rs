//! Which machine this is, and of what kind.

use c2c_model::{Host, Machine, Text};
use procfs::{CpuInfo, Current};

pub fn read() -> Host {
    let setting = |name| {
        let text = std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?;
        Some(Text::from(text.trim()))
    };
    let cpus = CpuInfo::current().ok();
    let machine = Machine {
        processor: cpus.as_ref().and_then(|cpus| cpus.model_name(0)).map(Text::from),
        cpus: cpus.and_then(|cpus| cpus.num_cores().try_into().ok()),
        kernel: setting("osrelease"),
    };
    Host { name: setting("hostname"), machine }
}
