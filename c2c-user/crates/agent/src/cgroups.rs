//! Finds a process's container, pod and systemd unit in the path of its cgroup. No API is asked.

use c2c_model::{EventKind, Observation, Pid, Text};
use c2c_views::metrics::label;
use rustc_hash::FxHashMap;

/// A process that has ended is taken to be in an ancestor's cgroup. This many ancestors are tried.
const MAX_ANCESTORS: usize = 8;
const CONTAINER_DIGITS: usize = 64;

/// Where a process runs. Each label is empty if it does not apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CgroupLabels {
    pub container: Text,
    /// The pod's uid.
    pub pod: Text,
    pub unit: Text,
}

/// The cgroups of one spell's processes. They are read during the spell, since the processes may be
/// gone by its end.
#[derive(Default)]
pub struct Cgroups {
    /// They are unset for a process that had already ended.
    labels: FxHashMap<Pid, Option<CgroupLabels>>,
    parents: FxHashMap<Pid, Pid>,
}

impl Cgroups {
    pub fn observe(&mut self, observation: &Observation) {
        let Observation::Batch(batch) = observation else { return };
        for event in &batch.events {
            if let EventKind::Fork { parent, .. } = event.kind
                && parent != event.pid
            {
                self.parents.insert(event.pid, parent);
            }
        }
        for row in &batch.rows {
            for pid in ancestry(&self.parents, row.pid) {
                if self.labels.entry(pid).or_insert_with(|| read(pid)).is_some() {
                    break;
                }
            }
        }
    }

    pub fn cgroup(&self, pid: Pid) -> CgroupLabels {
        let known = ancestry(&self.parents, pid).find_map(|pid| self.labels.get(&pid)?.clone());
        known.unwrap_or_default()
    }
}

fn ancestry(parents: &FxHashMap<Pid, Pid>, pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(Some(pid), |pid| parents.get(pid).copied()).take(1 + MAX_ANCESTORS)
}

fn read(pid: Pid) -> Option<CgroupLabels> {
    Some(CgroupLabels::of(&String::from_utf8_lossy(
        &std::fs::read(format!("/proc/{pid}/cgroup")).ok()?,
    )))
}

impl CgroupLabels {
    /// Parses `/proc/PID/cgroup`, which has a line for each hierarchy. With version 1 of cgroups,
    /// not all of them name a container.
    fn of(listing: &str) -> Self {
        let paths = listing.lines().rev().filter_map(|line| line.splitn(3, ':').nth(2));
        let innermost = |read: fn(&str) -> Option<String>| {
            let found = paths.clone().find_map(|path| path.rsplit('/').find_map(read));
            label(&found.unwrap_or_default())
        };
        Self { container: innermost(container), pod: innermost(pod), unit: innermost(unit) }
    }
}

/// Returns the container's id in a cgroup's name. The monitor of CRI-O and Podman is left out,
/// though it has the id of the container that it runs beside.
fn container(name: &str) -> Option<String> {
    let id = name.strip_suffix(".scope").unwrap_or(name).rsplit(['-', ':']).next()?;
    let is_id = id.len() == CONTAINER_DIGITS && id.bytes().all(|it| it.is_ascii_hexdigit());
    (is_id && !name.contains("-conmon-")).then(|| id.into())
}

/// Returns the pod's uid in a cgroup's name. A slice's name has underscores for the uid's dashes,
/// and a static pod's uid has neither.
fn pod(name: &str) -> Option<String> {
    let (_, after) = name.split(".slice").next()?.rsplit_once("pod")?;
    let uid = after.replace('_', "-");
    let digits = uid.replace('-', "");
    (digits.len() == 32 && digits.bytes().all(|it| it.is_ascii_hexdigit())).then_some(uid)
}

fn unit(name: &str) -> Option<String> {
    (name.ends_with(".service") || name.ends_with(".scope")).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_path_gives_its_container_pod_and_unit() {
        let (id, uid) = ("0123456789abcdef".repeat(4), "1b2c3d4e-0000-4a5b-8c7d-9e0f1a2b3c4d");
        let fill = |text: &str| {
            text.replace("ID_", &uid.replace('-', "_")).replace("UID", uid).replace("ID", &id)
        };
        for (listing, expected) in [
            ("0::/system.slice/nginx.service", "||nginx.service"),
            ("0::/user.slice/user@1000.service/app.slice/db.service/workers", "||db.service"),
            ("0::/system.slice/docker-ID.scope", "ID||docker-ID.scope"),
            ("0::/docker/ID/init", "ID||"),
            ("0::/kubepods/burstable/podUID/ID", "ID|UID|"),
            (
                "0::/kubepods.slice/kubepods-podID_.slice/crio-ID.scope/container",
                "ID|UID|crio-ID.scope",
            ),
            (
                "0::/../../kubepods-besteffort-podID_.slice/cri-containerd-ID.scope",
                "ID|UID|cri-containerd-ID.scope",
            ),
            (
                "0::/k3s.service/kubepods-burstable-podID_.slice:cri-containerd:ID",
                "ID|UID|k3s.service",
            ),
            ("0::/machine.slice/libpod-conmon-ID.scope", "||libpod-conmon-ID.scope"),
            ("3:cpu,cpuacct:/kubepods/podUID/ID\n2:rdma:/\n0::/", "ID|UID|"),
            ("0::/tripod/podcast/abc", "||"),
            ("", "||"),
        ] {
            let CgroupLabels { container, pod, unit } = CgroupLabels::of(&fill(listing));
            assert_eq!(format!("{container}|{pod}|{unit}"), fill(expected));
        }
    }

    #[test]
    fn a_process_that_has_ended_is_where_its_parent_is() {
        let cgroup = CgroupLabels { unit: "make.service".into(), ..CgroupLabels::default() };
        let parents = [(3, 2), (2, 1), (8, 9), (9, 8)].map(|(a, b)| (Pid(a), Pid(b)));
        let cgroups = Cgroups {
            labels: [(Pid(1), Some(cgroup.clone())), (Pid(3), None)].into_iter().collect(),
            parents: parents.into_iter().collect(),
        };
        assert_eq!([3, 8].map(|pid| cgroups.cgroup(Pid(pid))), [cgroup, CgroupLabels::default()]);
    }
}
