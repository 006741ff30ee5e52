//! Finds the offsets of the kernel fields that the BPF programs read, in the running kernel's type
//! information (BTF). Vendors backport changes, so the version number does not tell.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use c2c_ebpf::layout::KernelOffsets;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

pub fn kernel_offsets(path: &Path) -> Result<KernelOffsets> {
    let bytes = std::fs::read(path).map_err(|error| {
        anyhow::anyhow!(
            "cannot read the kernel's type information (BTF) at {}: {error}. Use a kernel built \
             with CONFIG_DEBUG_INFO_BTF=y, as the main distributions' are; in a container, mount /sys.",
            path.display()
        )
    })?;
    let btf = Btf::parse(&bytes).with_context(|| {
        format!("{} is not BTF that this version can read; upgrade c2c-live", path.display())
    })?;
    let at = |structure: &str, field: &str| {
        btf.offset(structure, field).with_context(|| {
            format!("this kernel has no {structure}.{field}; use Linux 5.10 or later")
        })
    };
    let sample = |field| at("perf_sample_data", field);
    let task = |field| at("task_struct", field);
    Ok(KernelOffsets {
        sample_flags: sample("sample_flags").unwrap_or(KernelOffsets::ABSENT),
        sample_address: sample("addr")?,
        sample_source: sample("data_src").unwrap_or(KernelOffsets::ABSENT),
        sample_weight: sample("weight").unwrap_or(KernelOffsets::ABSENT),
        sample_physical: sample("phys_addr").unwrap_or(KernelOffsets::ABSENT),
        task_comm: task("comm")?,
        task_exec_id: task("self_exec_id").unwrap_or(KernelOffsets::ABSENT),
        task_exit_code: task("exit_code")?,
        task_thread_pointer: task("thread")?
            + at("thread_struct", c2c_isa::NATIVE.sampling().thread_pointer)?,
        task_leader: task("group_leader")?,
        task_mm: task("mm")?,
        task_pid: task("thread_pid")?,
        task_signal: task("signal")?,
        task_start_time: task("start_time")?,
        task_switches: [task("nvcsw")?, task("nivcsw")?],
        mm_executable: at("mm_struct", "exe_file")?,
        file_inode: at("file", "f_inode")?,
        pid_level: at("pid", "level")?,
        pid_numbers: at("pid", "numbers")?,
        namespace_inode: at("pid_namespace", "ns")? + at("ns_common", "inum")?,
        signal_live: at("signal_struct", "live")?,
    })
}

/// Fails if the kernel lacks a field that only hardware samples need.
pub fn check_hardware_fields(kernel: &KernelOffsets) -> Result<()> {
    let fields = [kernel.sample_source, kernel.sample_weight, kernel.sample_physical];
    ensure!(
        !fields.contains(&KernelOffsets::ABSENT),
        "this kernel's perf_sample_data lacks data_src, weight or phys_addr. Upgrade c2c-live, or \
         use --source timer."
    );
    Ok(())
}

/// The structures and unions in a BTF file. aya reads BTF too, but does not expose their members.
struct Btf<'a> {
    strings: &'a [u8],
    /// These are in order of id.
    composites: Vec<Composite<'a>>,
}

struct Composite<'a> {
    id: u32,
    name: u32,
    members: &'a [u8],
}

impl<'a> Btf<'a> {
    fn parse(file: &'a [u8]) -> Option<Self> {
        let mut header = file.strip_prefix(&[0x9f, 0xeb, 1])?.get(1..)?;
        let mut word = || header.try_get_u32_le().ok().map(|word| word as usize);
        let body = file.get(word()?..)?;
        let mut types = body.get(word()?..)?.get(..word()?)?;
        let strings = body.get(word()?..)?.get(..word()?)?;

        let mut composites = Vec::new();
        for id in 1.. {
            let Ok(name) = types.try_get_u32_le() else { break };
            let (info, _size) = (types.try_get_u32_le().ok()?, types.try_get_u32_le().ok()?);
            let (kind, count) = (info >> 24 & 0x1f, (info & 0xff_ffff) as usize);
            let extra = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 4,
                3 => 12,
                6 | 13 => 8 * count,
                4 | 5 | 15 | 19 => 12 * count,
                // The length of a newer kind is unknown, and what we need comes before any.
                _ => break,
            };
            let members = types.split_off(..extra)?;
            if let 4 | 5 = kind {
                composites.push(Composite { id, name, members });
            }
        }
        Some(Self { strings, composites })
    }

    fn is_named(&self, name: u32, wanted: &str) -> bool {
        let rest =
            self.strings.get(name as usize..).and_then(|text| text.strip_prefix(wanted.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }

    fn offset(&self, structure: &str, field: &str) -> Option<u32> {
        let mut named = self.composites.iter().filter(|it| self.is_named(it.name, structure));
        named.find_map(|composite| self.offset_in(composite, field, 8))
    }

    /// Finds a field's byte offset, and looks up to `depth` levels into anonymous members.
    fn offset_in(&self, composite: &Composite, field: &str, depth: u8) -> Option<u32> {
        composite.members.chunks_exact(12).find_map(|mut member| {
            let (name, id, bits) = (member.get_u32_le(), member.get_u32_le(), member.get_u32_le());
            let offset = (bits & 0xff_ffff) / 8;
            if name != 0 {
                return self.is_named(name, field).then_some(offset);
            }
            let anonymous = self.composites.binary_search_by_key(&id, |it| it.id).ok()?;
            let inner = self.composites.get(anonymous)?;
            Some(offset + self.offset_in(inner, field, depth.checked_sub(1)?)?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn btf(types: &[u32], strings: &[u8]) -> Vec<u8> {
        let length = size_of_val(types) as u32;
        let header = [0x0001_eb9f, 24, 0, length, length, strings.len() as u32];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(types), strings].concat()
    }

    #[test]
    fn finds_a_field_inside_an_anonymous_member_and_survives_any_cut() {
        let int = [0, 1 << 24, 4, 32];
        let anonymous = [0, 4 << 24 | 1, 8, 4, 1, 32];
        let outer = [1, 4 << 24 | 1, 24, 0, 2, 128];
        let file = btf(&[&int[..], &anonymous, &outer].concat(), b"\0mm\0exe\0");
        assert_eq!(Btf::parse(&file).unwrap().offset("mm", "exe"), Some(20));
        assert_eq!(Btf::parse(&file).unwrap().offset("mm", "ex"), None);
        assert!((0..file.len()).all(|length| Btf::parse(&file[..length]).is_none()));
    }

    #[test]
    fn a_kernel_without_btf_is_told_what_to_build_with() {
        let error = kernel_offsets(Path::new("/no/such/vmlinux")).unwrap_err();
        assert!(error.to_string().contains("CONFIG_DEBUG_INFO_BTF=y"));
    }
}
